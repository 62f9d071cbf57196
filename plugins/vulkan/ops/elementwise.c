/* The elementwise ops: as a chain where they are arithmetic on floats, and otherwise one by one. */
#include "chain.h"
#include "launch.h"
#include "rows.h"

extern const vulkan_shader vulkan_scalar_shader;

enum { OPERANDS = 3, Y = OPERANDS, FAULT };

/* A node for scalar.comp. `axes` has the strides of the inputs. */
static graft_status plan_scalar_over(vulkan_kernel *kernel, uint32_t function,
                                     const joined_axes *axes, int64_t block) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *y = node->outputs[0];
    struct {
        uint32_t sizes[GRAFT_MAX_RANK], strides[OPERANDS][GRAFT_MAX_RANK];
        uint32_t types[OPERANDS + 1], function, block;
    } constants = {.types[Y] = y->dtype, .function = function, .block = (uint32_t)block};
    struct {
        int64_t lowest, highest;
        uint32_t count, unused;
    } push = {.count = (uint32_t)graft_element_count(y)};
    vulkan_dispatch dispatch = {.shader = &vulkan_scalar_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {[Y] = vulkan_write(y), [FAULT] = vulkan_write(NULL)}};
    put_sizes(constants.sizes, GRAFT_MAX_RANK, axes);
    for (int i = 0; i < OPERANDS; i++) {
        put_strides(constants.strides[i], GRAFT_MAX_RANK, axes, i);
        constants.types[i] = type_of(graft_node_input(node, (size_t)i));
        dispatch.bindings[i] = vulkan_read(graft_node_input(node, (size_t)i));
    }
    if (function == LINK_clip) {
        bool relu = strcmp(graft_attr_string(node, "function"), "relu") == 0;
        push.lowest = to_integer(graft_attr_float(node, "alpha"), y->dtype);
        push.highest = relu ? INT64_MAX : to_integer(graft_attr_float(node, "beta"), y->dtype);
    }
    if (!is_float(y) && (function == LINK_div || function == LINK_mod || function == LINK_fmod ||
                         function == LINK_pow))
        dispatch.bindings[FAULT] = vulkan_fault(kernel, "integer division by zero");
    if (graft_element_count(y) > INT32_MAX)
        return REFUSE(kernel, NULL, "the output has more than %d elements", INT32_MAX);
    return launch(kernel, &dispatch,
                  vulkan_ceil_div(push.count, per_word(graft_dtype_size(y->dtype))));
}

/* `inputs` broadcast to the output, which has its channels last if one of them does. */
static graft_status plan_scalar_on(vulkan_kernel *kernel, uint32_t function,
                                   const graft_tensor *const *inputs) {
    graft_tensor *y = first_node(kernel)->outputs[0];
    bool channels_last = false;
    for (int i = 0; i < OPERANDS; i++)
        channels_last |= inputs[i] && inputs[i]->rank == y->rank && is_channels_last(inputs[i]);
    choose_layout(y, channels_last);
    joined_axes axes = join_axes(y, UINT32_MAX, is_channels_last(y), inputs, OPERANDS);
    return plan_scalar_over(kernel, function, &axes, 1);
}

static graft_status plan_scalar(vulkan_kernel *kernel, uint32_t function) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *inputs[] = {node->inputs[0], graft_node_input(node, 1),
                                    graft_node_input(node, 2)};
    return plan_scalar_on(kernel, function, inputs);
}

graft_status vulkan_prepare_elementwise(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    graft_tensor *x = node->inputs[0];
    for (size_t i = 0; i < node->input_count; i++)
        spare_conversion(node->inputs[i]);
    /* The output takes its layout from the larger operand, or from the one with channels last. */
    if (node_is(node, "binary")) {
        int64_t excess = graft_element_count(node->inputs[1]) - graft_element_count(x);
        if (excess > 0 || (excess == 0 && is_channels_last(node->inputs[1])))
            x = node->inputs[1];
    }
    chain_links links = links_of(kernel, match_elementwise(node, x));
    graft_status status = links.count > 0 ? plan_links(kernel, x, &links) : GRAFT_UNSUPPORTED;
    /* Only a binary node can have more axes than a chain, and then nothing has been claimed. */
    bool left = links.count == 0 || (node_is(node, "binary") && kernel->step->claimed_nodes == 0);
    return status == GRAFT_UNSUPPORTED && left ? plan_scalar(kernel, function_of(node)) : status;
}

graft_status vulkan_prepare_where(vulkan_kernel *kernel) {
    return plan_scalar(kernel, SCALAR_where);
}

graft_status vulkan_prepare_cast(vulkan_kernel *kernel) {
    graft_tensor *x = first_node(kernel)->inputs[0], *y = first_node(kernel)->outputs[0];
    if (!is_float(x) || !is_float(y))
        return plan_scalar(kernel, SCALAR_cast);
    choose_layout(y, is_channels_last(x));
    return vulkan_prepare_convert(kernel);
}

/* Scales in blocks see x as [outer, axis, inner], and those axes are not joined. */
static graft_status plan_blocks(vulkan_kernel *kernel, uint32_t function, int axis, int64_t block) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0];
    graft_set_layout(node->inputs[0], GRAFT_LAYOUT_PLAIN);
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i])
            graft_set_layout(node->inputs[i], GRAFT_LAYOUT_PLAIN);
    int64_t inner = span_of(x, axis + 1, x->rank), size = x->shape[axis];
    int64_t scales = node->inputs[1]->shape[axis] * inner;
    joined_axes axes = {3,
                        {inner, size, span_of(x, 0, axis)},
                        {{1, inner, size * inner}, {1, inner, scales}, {1, inner, scales}}};
    return plan_scalar_over(kernel, function, &axes, block < size ? block : size);
}

graft_status vulkan_prepare_quantization(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *x = node->inputs[0], *scale = graft_node_input(node, 1);
    uint32_t function = node_is(node, "quantize") ? SCALAR_quantize : SCALAR_dequantize;
    int axis = (int)graft_attr_int(node, "axis");
    if (graft_attr_int(node, "block"))
        return plan_blocks(kernel, function, axis, graft_attr_int(node, "block"));
    graft_tensor along = {.rank = x->rank - axis, .strides = {1}};
    for (int i = 0; i < along.rank; i++)
        along.shape[i] = i == 0 && scale ? graft_element_count(scale) : 1;
    return plan_scalar_on(kernel, function, (const graft_tensor *[]){x, &along, &along});
}
