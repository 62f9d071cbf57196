/* The ops whose outputs blend a few pixels of each channel. */
#include "chain.h"
#include "reduce.h"
#include "rows.h"

extern const vulkan_shader vulkan_pool_shader, vulkan_resize_shader, vulkan_grid_sample_shader,
    vulkan_roi_align_shader;

enum { AXES = 4, BATCH = AXES - 1, MAX_COORDINATE = 1 << 29, MAX_TABLE_TAPS = 16 << 20 };

/* The first constants of a shader that includes channels.glsl. */
typedef struct channel_constants {
    uint32_t chain[CHAIN_CONSTANTS], x_form, rows_inner, inner_count;
} channel_constants;

/* Ends such a dispatch in a chain, and adds it. `axis` is that of the channels, or -1. */
static graft_status plan_channels(vulkan_kernel *kernel, vulkan_dispatch *dispatch,
                                  channel_constants *constants, int axis) {
    const graft_tensor *x = first_node(kernel)->inputs[0];
    uint32_t channel_axes = axis < 0 ? 0 : GRAFT_BIT(axis);
    vulkan_chain chain;
    graft_status status =
        plan_chain(kernel, &(chain_links){0}, channel_axes, is_channels_last(x), &chain);
    if (status != GRAFT_OK)
        return status;
    joined_axes rows = join_axes(x, ~channel_axes, false, &x, 1);
    int64_t stride = axis < 0 ? 0 : broadcast_stride(x, x, axis);
    uint32_t quads = vulkan_ceil_div(chain.columns, QUAD);
    constants->x_form = form_of(x->dtype, stride, rows.strides[0], rows.count);
    constants->rows_inner = stride > 1 || chain.args.strides[0][0] > 1;
    constants->inner_count = constants->rows_inner ? (uint32_t)chain.rows : quads;
    struct {
        chain_args chain;
        uint32_t count, channel_stride;
    } push = {chain.args, (uint32_t)chain.rows * quads, (uint32_t)stride};
    vulkan_dispatch whole = *dispatch;
    whole.push = &push;
    whole.push_bytes = sizeof push;
    whole.bindings[CHAIN_BINDINGS] = vulkan_read(x);
    chain_attach(&chain, &whole, constants->chain);
    return launch(kernel, &whole, chain.rows * quads);
}

/* The sizes and strides of an image's spatial axes, the last first, and then of its batch. */
static void put_image(const graft_tensor *x, uint32_t *sizes, uint32_t *strides) {
    for (int i = 0; i < AXES; i++) {
        int axis = i == BATCH ? 0 : x->rank - 1 - i;
        bool present = i == BATCH || axis >= 2;
        sizes[i] = i == BATCH ? MAX_COORDINATE : present ? (uint32_t)x->shape[axis] : 1;
        if (strides)
            strides[i] = present ? (uint32_t)broadcast_stride(x, x, axis) : 0;
    }
}

/* ---- pool ---- */

static bool covers_whole_images(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    int count = x->rank - 2;
    const int64_t *padding = graft_attr_ints(node, "padding");
    for (int i = 0; i < count; i++)
        if (graft_attr_ints(node, "kernel")[i] != x->shape[2 + i] || padding[i] ||
            padding[count + i] || graft_attr_ints(node, "dilation")[i] != 1)
            return false;
    return true;
}

graft_status vulkan_prepare_pool(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    graft_tensor *x = node->inputs[0];
    bool average = strcmp(graft_attr_string(node, "function"), "average") == 0;
    if (covers_whole_images(node))
        return plan_node_reduction(kernel, average ? REDUCE_MEAN : REDUCE_MAX,
                                   axes_between(2, x->rank));
    struct {
        channel_constants channels;
        uint32_t output_sizes[AXES], input_sizes[AXES], x_strides[AXES];
        uint32_t kernel[AXES], stride[AXES], dilation[AXES], padding[AXES], padded_sizes[AXES];
        uint32_t average, count_padding;
    } constants = {.kernel = {1, 1, 1, 1},
                   .stride = {1, 1, 1, 1},
                   .dilation = {1, 1, 1, 1},
                   .padded_sizes = {1, 1, 1, 1},
                   .average = average,
                   .count_padding = graft_attr_int(node, "count_include_pad") != 0};
    put_image(x, constants.input_sizes, constants.x_strides);
    put_image(node->outputs[0], constants.output_sizes, NULL);
    const int64_t *padding = graft_attr_ints(node, "padding");
    int64_t taps = 1;
    for (int count = x->rank - 2, i = 0; i < count; i++) {
        int axis = count - 1 - i;
        int64_t size = x->shape[2 + axis], span = graft_attr_ints(node, "kernel")[axis];
        int64_t padded = padding[axis] + size + padding[count + axis];
        if (padded > MAX_COORDINATE)
            return REFUSE(kernel, "padding", "a padded axis of %lld is more than the kernel's %d",
                          (long long)padded, MAX_COORDINATE);
        constants.kernel[i] = (uint32_t)span;
        constants.stride[i] = (uint32_t)graft_attr_ints(node, "stride")[axis];
        constants.dilation[i] = (uint32_t)graft_attr_ints(node, "dilation")[axis];
        constants.padding[i] = (uint32_t)padding[axis];
        constants.padded_sizes[i] = (uint32_t)padded;
        taps *= span < size ? span : size;
    }
    if (taps > MAX_ROUNDS)
        return REFUSE(kernel, "kernel", "a window has %lld pixels, and the kernel takes %d",
                      (long long)taps, MAX_ROUNDS);
    spare_conversion(x);
    vulkan_dispatch dispatch = {
        .shader = &vulkan_pool_shader, CONSTANTS(constants), .work = QUAD * (uint64_t)taps};
    return plan_channels(kernel, &dispatch, &constants.channels, 1);
}

/* ---- resize ---- */

typedef struct resize_tap {
    uint32_t offset;
    float weight;
} resize_tap;

typedef struct resize_constants {
    channel_constants channels;
    uint32_t output_sizes[AXES], taps[AXES], table_starts[AXES], crops, extrapolation;
} resize_constants;

static void fill_taps(const resize_strided_sampler *s, resize_tap *table) {
    for (int64_t output = 0; output < s->along.output; output++) {
        resize_window window = resize_window_of(&s->along, output);
        for (int64_t i = 0; i < (int64_t)s->along.taps; i++)
            *table++ = (resize_tap){
                window.outside ? UINT32_MAX
                               : (uint32_t)(resize_tap_input(&s->along, &window, i) * s->stride),
                (float)resize_tap_weight(&s->along, &window, i)};
    }
}

static graft_status plan_taps(vulkan_kernel *kernel, const resize_strided_sampler *samplers,
                              resize_constants *constants, vulkan_binding *binding) {
    int64_t count = 0;
    for (int i = 0; i < AXES; i++) {
        constants->output_sizes[i] = (uint32_t)samplers[i].along.output;
        constants->taps[i] = (uint32_t)samplers[i].along.taps;
        constants->table_starts[i] = (uint32_t)count;
        count += samplers[i].along.output * constants->taps[i];
    }
    if (count > MAX_TABLE_TAPS)
        return REFUSE(kernel, "scales", "the axes need %lld weights, and the kernel takes %d",
                      (long long)count, MAX_TABLE_TAPS);
    const graft_host *host = kernel->step->host;
    size_t bytes = (size_t)count * sizeof(resize_tap);
    resize_tap *table = host->allocate(host, bytes);
    if (!table)
        return graft_fail(kernel->reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the weights");
    for (int i = 0; i < AXES; i++)
        fill_taps(&samplers[i], table + constants->table_starts[i]);
    graft_status status = vulkan_table(kernel, table, bytes, binding);
    host->release(host, table);
    return status;
}

graft_status vulkan_prepare_resize(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    int channel_axis = resize_copied_axis(node);
    resize_strided_sampler samplers[AXES];
    if (!resize_samplers_of(node, channel_axis, samplers, AXES))
        return REFUSE(kernel, "rank", "rank %d has more than the kernel's %d axes and channels",
                      node->inputs[0]->rank, AXES);
    double taps = 1;
    for (int i = 0; i < AXES; i++)
        taps *= samplers[i].along.taps;
    if (taps > MAX_ROUNDS)
        return REFUSE(kernel, "antialias", "an output blends %.0f inputs, and the kernel takes %d",
                      taps, MAX_ROUNDS);
    resize_constants constants = {
        .crops = CHOICE_OF(node, "coordinates", RESIZE_COORDINATES) == RESIZE_TF_CROP,
        .extrapolation = bits_of(graft_attr_float(node, "extrapolation"))};
    vulkan_dispatch dispatch = {
        .shader = &vulkan_resize_shader, CONSTANTS(constants), .work = QUAD * (uint64_t)taps};
    graft_status status =
        plan_taps(kernel, samplers, &constants, &dispatch.bindings[CHAIN_BINDINGS + 1]);
    spare_conversion(node->inputs[0]);
    return status == GRAFT_OK ? plan_channels(kernel, &dispatch, &constants.channels, channel_axis)
                              : status;
}

/* ---- grid_sample and roi_align ---- */

graft_status vulkan_prepare_grid_sample(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    graft_set_layout(node->inputs[1], GRAFT_LAYOUT_PLAIN);
    struct {
        channel_constants channels;
        uint32_t input_sizes[AXES], x_strides[AXES], axes, points, taps, padding, align_corners;
    } constants = {.axes = (uint32_t)x->rank - 2,
                   .points = (uint32_t)span_of(y, 2, y->rank),
                   .taps = GRAFT_BIT(CHOICE_OF(node, "mode", RESIZE_FILTERS)),
                   .padding = (uint32_t)CHOICE_OF(node, "padding_mode", GRID_PADDINGS),
                   .align_corners = graft_attr_int(node, "align_corners") != 0};
    put_image(x, constants.input_sizes, constants.x_strides);
    vulkan_dispatch dispatch = {.shader = &vulkan_grid_sample_shader,
                                CONSTANTS(constants),
                                .bindings[CHAIN_BINDINGS + 1] = vulkan_read(node->inputs[1]),
                                .work = QUAD * (uint64_t)pow(constants.taps, constants.axes)};
    return plan_channels(kernel, &dispatch, &constants.channels, 1);
}

graft_status vulkan_prepare_roi_align(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    graft_tensor *const *in = node->inputs;
    const graft_tensor *x = in[0], *y = node->outputs[0];
    int64_t ratio = graft_attr_int(node, "sampling_ratio");
    /* Without a ratio, a box as large as the image has about a sample for each pixel. */
    double samples =
        ratio ? (double)ratio * (double)ratio : (double)span_of(x, 2, 4) / (double)span_of(y, 2, 4);
    if (samples > MAX_ROUNDS)
        return REFUSE(kernel, "sampling_ratio",
                      "a bin may have %.0f samples, and the kernel takes %d", samples, MAX_ROUNDS);
    uint32_t constants[] = {(uint32_t)y->shape[3],
                            (uint32_t)y->shape[2],
                            (uint32_t)y->shape[1],
                            UNBOUNDED,
                            x->dtype,
                            in[2]->dtype,
                            strcmp(graft_attr_string(node, "mode"), "max") == 0,
                            strcmp(graft_attr_string(node, "coordinates"), "half_pixel") == 0};
    uint32_t push[] = {(uint32_t)x->strides[3],
                       (uint32_t)x->strides[2],
                       (uint32_t)x->strides[1],
                       (uint32_t)x->strides[0],
                       (uint32_t)x->shape[3],
                       (uint32_t)x->shape[2],
                       (uint32_t)graft_element_count(y),
                       (uint32_t)x->shape[0],
                       (uint32_t)ratio,
                       bits_of(graft_attr_float(node, "spatial_scale"))};
    vulkan_dispatch dispatch = {
        .shader = &vulkan_roi_align_shader,
        CONSTANTS(constants),
        PUSH(push),
        .bindings = {vulkan_read(x), vulkan_read(in[1]), vulkan_read(in[2]), vulkan_write(y),
                     vulkan_fault(kernel, "a batch index is out of range, or a box is not finite "
                                          "or needs more than 4096 samples along a bin")},
        .work = QUAD * (uint64_t)samples};
    return launch(kernel, &dispatch, graft_element_count(y));
}
