/* Reads `dequantize` nodes, and the `conv` or `matmul` after them, as a layer. */
#include "layer.h"

/* A longer sum could leave i32, and a wider window would make staging it the larger job. */
enum { DEEPEST = INT32_MAX / (UINT8_MAX * UINT8_MAX), MOST_WINDOW_BYTES = 1 << 22 };

static const int8_axis single = {1, 1, 1, 1, 1, 0, 1, 1, 0};

static bool varies(const graft_node *widens) {
    for (size_t i = 1; i < widens->input_count; i++)
        if (widens->inputs[i] && graft_element_count(widens->inputs[i]) != 1)
            return true;
    return false;
}

static bool varies_by_column(const graft_node *widens, int column_axis) {
    return !varies(widens) || graft_attr_int(widens, "axis") == column_axis;
}

static bool read_matmul(int8_layer *layer) {
    const graft_tensor *a = layer->x, *b = layer->weights, *y = layer->node->outputs[0];
    if (a->rank < 2 || b->rank < 2)
        return false;
    const bool turned = graft_attr_int(layer->node, "transpose_b");
    const size_t rows = y->shape[y->rank - 2];
    layer->columns = y->shape[y->rank - 1];
    layer->channels = b->shape[b->rank - 2 + turned];
    layer->samples = graft_element_count(y) / (rows * layer->columns);
    layer->matrix_stride = layer->channels * layer->columns;
    layer->matrices = graft_element_count(b) / layer->matrix_stride;
    layer->channel_stride = turned ? 1 : layer->columns;
    layer->column_stride = turned ? layer->channels : 1;
    layer->kind = layer->matrices > 1 ? INT8_BY_SAMPLE : INT8_BY_GROUP;
    if (graft_element_count(a) / (rows * layer->channels) != layer->samples ||
        (layer->matrices > 1 && layer->matrices != layer->samples))
        return false;
    const bool joins = layer->matrices == 1 && !graft_attr_int(layer->node, "transpose_a");
    layer->axes[INT8_X].size = layer->axes[INT8_X].outputs = joins ? rows * layer->samples : rows;
    layer->samples = joins ? 1 : layer->samples;
    return varies_by_column(layer->widens_weights, b->rank - 1 - turned);
}

/* A transposed convolution must have windows that neither overlap nor leave gaps. Each tap is then
 * a matrix that gives one phase of the output. */
static bool read_axis(const int8_layer *layer, int spatial, int8_axis *axis) {
    const graft_node *node = layer->node;
    *axis = (int8_axis){layer->x->shape[2 + spatial],
                        node->outputs[0]->shape[2 + spatial],
                        layer->weights->shape[2 + spatial],
                        graft_attr_ints(node, "stride")[spatial],
                        graft_attr_ints(node, "dilation")[spatial],
                        graft_attr_ints(node, "padding")[spatial],
                        1,
                        1,
                        0};
    const int8_axis given = *axis;
    const bool transposed = layer->kind == INT8_BY_PHASE;
    if (transposed || (given.kernel == 1 && !given.before)) {
        *axis = single;
        axis->size = transposed ? given.size : simd_divide_up(given.size, given.stride);
        axis->outputs = transposed ? given.size : given.outputs;
        *(transposed ? &axis->spread : &axis->skip) = given.stride;
    }
    if (transposed)
        return given.kernel == given.stride && given.dilation == 1 && !given.before &&
               given.outputs == given.size * given.stride;
    return axis->stride < MOST_WINDOW_BYTES && given.before < MOST_WINDOW_BYTES &&
           (double)axis->kernel * (double)axis->dilation < MOST_WINDOW_BYTES;
}

static bool is_pointwise(const int8_axis *axis) {
    return axis->kernel * axis->stride * axis->skip * axis->spread == 1 &&
           axis->size == axis->outputs;
}

static bool read_conv(int8_layer *layer) {
    const graft_tensor *x = layer->x, *weights = layer->weights;
    const int spatial = x->rank - 2;
    const size_t groups = graft_attr_int(layer->node, "groups");
    const bool transposed = graft_attr_int(layer->node, "transposed");
    layer->kind = transposed ? INT8_BY_PHASE : INT8_BY_GROUP;
    if (spatial > INT8_AXES || (transposed && groups > 1))
        return false;
    for (int i = 0; i < spatial; i++)
        if (!read_axis(layer, i, &layer->axes[INT8_AXES - spatial + i]))
            return false;
    int8_axis *height = &layer->axes[INT8_Y], *width = &layer->axes[INT8_X];
    if (is_pointwise(height) && is_pointwise(width)) {
        width->size = width->outputs *= height->size;
        *height = single;
    }
    const size_t outputs = layer->node->outputs[0]->shape[1];
    const size_t taps = graft_element_count(weights) / (weights->shape[0] * weights->shape[1]);
    layer->depthwise = groups > 1 && weights->shape[1] == 1 && outputs == groups;
    layer->samples = x->shape[0];
    layer->matrices = transposed ? taps : layer->depthwise ? 1 : groups;
    layer->channels = layer->depthwise ? groups : x->shape[1] / groups;
    layer->columns = layer->depthwise ? groups : outputs / groups;
    layer->channel_stride = transposed ? outputs * taps : taps;
    layer->column_stride = transposed ? taps : weights->shape[1] * taps;
    layer->matrix_stride = transposed ? 1 : layer->columns * layer->column_stride;
    return (double)int8_reach(height, 1) * (double)int8_reach(width, 1) * (double)layer->channels <
               MOST_WINDOW_BYTES &&
           varies_by_column(layer->widens_weights, transposed);
}

static bool dequantizes_constants(const graft_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return false;
    return !graft_attr_int(node, "block");
}

/* The `dequantize` nodes come in the order of the inputs that they give. */
static bool read_nodes(const graft_step *step, size_t first, int8_layer *layer) {
    enum { OPERANDS = 2, WITH_BIAS };
    size_t count = 0;
    while (count < WITH_BIAS && first + count < step->node_count &&
           node_is(step->nodes[first + count], "dequantize"))
        count++;
    const size_t at = first + count;
    if (count < OPERANDS || at == step->node_count)
        return false;
    const graft_node *node = step->nodes[at];
    if (!node_is(node, "conv") && !node_is(node, "matmul"))
        return false;
    for (size_t i = 0; i < count; i++) {
        const graft_tensor *output = step->nodes[first + i]->outputs[0];
        if (output->last_use != at || output->readers != 1U << at ||
            output != graft_node_input(node, i))
            return false;
    }
    *layer = (int8_layer){.node = node,
                          .widens_x = step->nodes[first],
                          .widens_weights = step->nodes[first + 1],
                          .widens_bias = count == WITH_BIAS ? step->nodes[at - 1] : NULL,
                          .axes = {single, single},
                          .is_conv = node_is(node, "conv")};
    layer->x = layer->widens_x->inputs[0];
    layer->weights = layer->widens_weights->inputs[0];
    layer->chain.result = node->outputs[0];
    layer->chain.axis = layer->is_conv ? 1 : node->outputs[0]->rank - 1;
    layer->chain.end = at + 1;
    return true;
}

static bool has_usable_bias(const int8_layer *layer) {
    const graft_tensor *bias = graft_node_input(layer->node, 2);
    if (bias == layer->node->inputs[0] || bias == layer->node->inputs[1])
        return false;
    const int8_extent extent =
        !bias || layer->is_conv ? INT8_PER_COLUMN : int8_extent_of(&layer->chain, bias);
    return layer->widens_bias
               ? extent <= INT8_PER_COLUMN && dequantizes_constants(layer->widens_bias)
               : extent != INT8_OTHER;
}

bool int8_match_layer(const graft_step *step, size_t first, int8_layer *layer) {
    return read_nodes(step, first, layer) && int8_converts(layer->widens_x, "dequantize") &&
           int8_converts(layer->widens_weights, "dequantize") && !varies(layer->widens_x) &&
           graft_element_count(layer->x) && graft_element_count(layer->weights) &&
           graft_element_count(layer->chain.result) &&
           (layer->is_conv ? read_conv(layer) : read_matmul(layer)) &&
           int8_depth(layer) <= DEEPEST && has_usable_bias(layer);
}
