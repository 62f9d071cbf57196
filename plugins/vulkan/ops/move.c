/* The ops that move data, and changes of layout and of float type. */
#include "chain.h"
#include "common/box.h"
#include "launch.h"
#include "rows.h"

extern const vulkan_shader vulkan_move_shader, vulkan_convert_shader;

enum { X, Y, INDICES, FAULT, WIDEST_UNIT = 16, TILE_QUADS = 8 };

/* The sizes and strides of the axes of a box whose bits are in `kept`. */
static joined_axes axes_of(const box *b, uint32_t kept) {
    joined_axes axes = {0};
    for (int i = 0; i < b->rank; i++) {
        if (!(kept & GRAFT_BIT(i)))
            continue;
        axes.strides[X][axes.count] = b->axes[i].x_stride;
        axes.strides[Y][axes.count] = b->axes[i].y_stride;
        axes.sizes[axes.count++] = b->axes[i].size;
    }
    return axes;
}

/* ---- convert.comp ---- */

/* The axis along which the input of a simplified box has neighbours, or else the first. */
static int innermost_in_input(const box *b) {
    for (int i = 0; i < b->rank; i++)
        if (b->axes[i].x_stride == 1)
            return i;
    return 0;
}

static uint32_t form_along(const box *b, int tensor, graft_dtype dtype, int axis) {
    joined_axes others = axes_of(b, ~GRAFT_BIT(axis));
    int64_t step = tensor == X ? b->axes[axis].x_stride : b->axes[axis].y_stride;
    uint32_t form = form_of(dtype, step, others.strides[tensor], others.count);
    bool spills = tensor == Y && others.count > 0 && b->axes[axis].size % QUAD != 0;
    return spills ? (uint32_t)dtype : form;
}

/* For a simplified box with no border and no start. */
static graft_status plan_floats(vulkan_kernel *kernel, const box *b, graft_dtype from,
                                graft_dtype to, vulkan_binding source, vulkan_binding target) {
    int turned = innermost_in_input(b);
    const box_axis *across = &b->axes[0], down = turned ? b->axes[turned] : (box_axis){.size = 1};
    joined_axes others = axes_of(b, ~(1 | GRAFT_BIT(turned)));
    uint32_t quads[] = {vulkan_ceil_div(across->size, QUAD), vulkan_ceil_div(down.size, QUAD)};
    uint32_t wide = turned ? power_of_two_from(quads[0], TILE_QUADS) : 1;
    uint32_t high = power_of_two_from(quads[1], TILE_QUADS);
    struct {
        uint32_t sizes[GRAFT_MAX_RANK], strides[2][GRAFT_MAX_RANK], tiles[4], steps[4];
        uint32_t x_form, y_form, turns;
    } constants = {
        .tiles = {wide, high, vulkan_ceil_div(quads[0], wide), vulkan_ceil_div(quads[1], high)},
        .steps = {(uint32_t)across->x_stride, (uint32_t)down.x_stride, (uint32_t)across->y_stride,
                  (uint32_t)down.y_stride},
        .x_form = form_along(b, X, from, turned),
        .y_form = form_along(b, Y, to, 0),
        .turns = turned > 0};
    int64_t count = 1;
    for (int i = 0; i < 4; i++)
        count *= constants.tiles[i];
    for (int i = 0; i < others.count; i++)
        count *= others.sizes[i];
    if (b->rank <= 1)
        constants.tiles[2] = UNBOUNDED;
    put_sizes(constants.sizes, GRAFT_MAX_RANK, &others);
    put_strides(constants.strides[X], GRAFT_MAX_RANK, &others, X);
    put_strides(constants.strides[Y], GRAFT_MAX_RANK, &others, Y);
    uint32_t push[] = {(uint32_t)count, (uint32_t)across->size, (uint32_t)down.size};
    source.written = false;
    vulkan_dispatch dispatch = {.shader = &vulkan_convert_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {source, vulkan_written(target)},
                                .work = turned ? 2 * QUAD * QUAD : 0};
    return launch(kernel, &dispatch, count);
}

graft_status plan_conversion(vulkan_kernel *kernel, const graft_tensor *from,
                             const graft_tensor *to, vulkan_binding source, vulkan_binding target) {
    box b = box_between(from, to);
    b = box_simplified(&b);
    return plan_floats(kernel, &b, from->dtype, to->dtype, source, target);
}

/* ---- move.comp ---- */

static bool moves_in(const box *b, int64_t elements) {
    bool whole = b->axes[0].x_stride == 1 && b->axes[0].y_stride == 1 && !b->axes[0].extent &&
                 (b->axes[0].size | b->x_start | b->y_start) % elements == 0;
    for (int i = 1; i < b->rank; i++)
        whole = whole && (b->axes[i].x_stride | b->axes[i].y_stride) % elements == 0;
    return whole;
}

/* Makes a simplified box count in the widest units that it can, and returns their bytes. */
static uint32_t widen_units(box *b, uint32_t element_bytes) {
    int64_t elements = 1;
    while (elements * element_bytes < WIDEST_UNIT && moves_in(b, 2 * elements))
        elements *= 2;
    b->axes[0].size /= elements;
    b->x_start /= elements;
    b->y_start /= elements;
    for (int i = 1; i < b->rank; i++) {
        b->axes[i].x_stride /= elements;
        b->axes[i].y_stride /= elements;
    }
    return (uint32_t)elements * element_bytes;
}

vulkan_binding index_fault(vulkan_kernel *kernel, int axis) {
    enum { MESSAGE_BYTES = 96 };
    char *message = kernel->step->allocate(kernel->step, MESSAGE_BYTES);
    if (message)
        (void)snprintf(message, MESSAGE_BYTES, "an index is out of range for axis %d of size %lld",
                       axis, (long long)first_node(kernel)->inputs[0]->shape[axis]);
    return vulkan_fault(kernel, message ? message : "an index is out of range");
}

static graft_status plan_box(vulkan_kernel *kernel, box described) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *y = node->outputs[0];
    box b = box_simplified(&described);
    uint32_t bytes = (uint32_t)graft_dtype_size(y->dtype);
    bool per_element = node_is(node, "gather_elements");
    struct {
        uint32_t sizes[GRAFT_MAX_RANK], strides[2][GRAFT_MAX_RANK];
        uint32_t before[GRAFT_MAX_RANK], extents[GRAFT_MAX_RANK];
        uint32_t unit_bytes, packed, border, index_type, per_element;
    } constants = {.unit_bytes = per_element ? bytes : widen_units(&b, bytes),
                   .border = b.border,
                   .index_type = type_of(b.indices),
                   .per_element = per_element};
    joined_axes axes = axes_of(&b, UINT32_MAX);
    put_sizes(constants.sizes, GRAFT_MAX_RANK, &axes);
    put_strides(constants.strides[X], GRAFT_MAX_RANK, &axes, X);
    put_strides(constants.strides[Y], GRAFT_MAX_RANK, &axes, Y);
    int64_t count = 1;
    for (int i = 0; i < b.rank; i++) {
        constants.before[i] = (uint32_t)b.axes[i].before;
        constants.extents[i] = (uint32_t)b.axes[i].extent;
        count *= b.axes[i].size;
    }
    if (count > INT32_MAX)
        return REFUSE(kernel, NULL, "the output has more than %d elements", INT32_MAX);
    bool whole_output = count * constants.unit_bytes == graft_element_count(y) * bytes;
    constants.packed = whole_output ? per_word(constants.unit_bytes) : 1;
    uint32_t push[] = {(uint32_t)b.fill, (uint32_t)(b.fill >> 32), (uint32_t)count,
                       (uint32_t)b.x_start, (uint32_t)b.y_start};
    vulkan_dispatch dispatch = {.shader = &vulkan_move_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {vulkan_read(b.x), vulkan_write(y),
                                             vulkan_read(b.indices), vulkan_write(NULL)}};
    if (b.indices)
        dispatch.bindings[FAULT] = index_fault(kernel, (int)graft_attr_int(node, "axis"));
    return launch(kernel, &dispatch, vulkan_ceil_div(count, constants.packed));
}

/* A box that only reorders its input. */
static graft_status plan_permutation(vulkan_kernel *kernel, box described) {
    const graft_tensor *x = described.x, *y = first_node(kernel)->outputs[0];
    box b = box_simplified(&described);
    bool turns = innermost_in_input(&b) > 0 && b.axes[0].size >= QUAD;
    if (is_float(x) && (turns || x->dtype != y->dtype))
        return plan_floats(kernel, &b, x->dtype, y->dtype, vulkan_read(x), vulkan_write(y));
    return plan_box(kernel, described);
}

graft_status vulkan_prepare_convert(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    box b = box_between(node->inputs[0], node->outputs[0]);
    b.x = node->inputs[0];
    return plan_permutation(kernel, b);
}

graft_status vulkan_prepare_transpose(vulkan_kernel *kernel) {
    return plan_permutation(kernel, box_of_transpose(first_node(kernel)));
}

graft_status vulkan_prepare_depth_to_space(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_depth_to_space(first_node(kernel)));
}

graft_status vulkan_prepare_space_to_depth(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_space_to_depth(first_node(kernel)));
}

graft_status vulkan_prepare_expand(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_expand(first_node(kernel)));
}

graft_status vulkan_prepare_slice(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_slice(first_node(kernel)));
}

graft_status vulkan_prepare_tile(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_tile(first_node(kernel)));
}

graft_status vulkan_prepare_pad(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_pad(first_node(kernel)));
}

graft_status vulkan_prepare_gather(vulkan_kernel *kernel) {
    return plan_box(kernel, box_of_gather(first_node(kernel)));
}

graft_status vulkan_prepare_gather_elements(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    int axis = (int)graft_attr_int(node, "axis");
    box b = box_of_output(node, false);
    b.indices = node->inputs[1];
    b.axes[axis].extent = node->inputs[0]->shape[axis];
    return plan_box(kernel, b);
}

graft_status vulkan_prepare_concat(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    box b = box_of_concat(node);
    graft_status status = GRAFT_OK;
    for (size_t i = 0; i < node->input_count && status == GRAFT_OK; i++) {
        box_next_part(&b, node, node->inputs[i]);
        if (graft_element_count(b.x) > 0)
            status = plan_box(kernel, b);
    }
    return status;
}
