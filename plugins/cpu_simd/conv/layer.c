/* From a conv or matmul node to a layer. */
#include "layer.h"

/* Beyond these, tables would be huge and offsets could overflow. */
enum { MAX_PHASES = 1 << 12, MAX_DISTANCE = 1 << 30 };

void simd_layer_set_kind(conv_layer *layer, product_kind kind) {
    const simd_product_kernels *kernels = layer->isa->product;
    const size_t lanes = layer->isa->lanes;
    const size_t vectors = simd_divide_up(layer->columns, lanes);
    layer->kind = kind;
    layer->vectors = vectors;
    layer->panels = 1;
    if (kind == PRODUCT_DOT) {
        layer->panel_columns = layer->packed_columns = layer->columns;
        return;
    }
    /* A matmul's weights mostly come from afar, and a tall, narrow tile reads them less often. */
    const size_t paired_vectors = layer_has_taps(layer) ? PAIRED_VECTORS : 2;
    const size_t usual = layer->paired ? paired_vectors : kernels->panel_vectors;
    /* One vector alone cannot keep the multipliers busy, and an even count divides better. */
    if (vectors > (layer->paired ? PAIRED_VECTORS : kernels->widest_panel_vectors))
        layer->panels = simd_min(simd_round_up(simd_divide_up(vectors, usual), 2), vectors / 2);
    layer->panel_columns = simd_divide_up(vectors, simd_max(layer->panels, 1)) * lanes;
    layer->packed_columns = vectors * lanes;
}

/* The spatial axes of a tensor of this rank fill the width, then the height, then the depth. */
static int spatial_axis(int rank, int axis) {
    const int index = rank - CONV_AXES + axis;
    return axis != AXIS_N && index >= 2 ? index : NO_AXIS;
}

conv_operand simd_image_operand(graft_tensor *tensor) {
    conv_operand operand = {tensor, {[AXIS_N] = 0, [AXIS_CHANNEL] = 1}};
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
        operand.axes[axis] = spatial_axis(tensor->rank, axis);
    return operand;
}

static void init_axis(conv_layer *layer, int axis, const axis_attributes *attributes,
                      conv_phase *phases) {
    layer->axes[axis].in_size = operand_size(&layer->source.operand, axis);
    layer->axes[axis].out_size = operand_size(&layer->output, axis);
    simd_axis_init(&layer->axes[axis], attributes, phases);
}

graft_status simd_layer_init_axes(conv_layer *layer, const axis_attributes attributes[CONV_AXES],
                                  graft_step *step, graft_reason *reason) {
    size_t phase_counts[CONV_AXES];
    size_t total = 0;
    for (int axis = 0; axis < CONV_AXES; axis++)
        total += phase_counts[axis] = attributes[axis].transposed ? attributes[axis].stride : 1;
    conv_phase *phases = step->allocate(step, total * sizeof *phases);
    if (!phases)
        return conv_out_of_memory(reason);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        init_axis(layer, axis, &attributes[axis], phases);
        phases += phase_counts[axis];
    }
    return GRAFT_OK;
}

static const axis_attributes no_window = {.kernel = 1, .stride = 1, .dilation = 1};

static graft_status read_attributes(const graft_node *node, int index, axis_attributes *attributes,
                                    graft_reason *reason) {
    *attributes = (axis_attributes){graft_attr_int(node, "transposed"),
                                    (size_t)node->inputs[1]->shape[index + 2],
                                    (size_t)graft_attr_ints(node, "stride")[index],
                                    (size_t)graft_attr_ints(node, "dilation")[index],
                                    (size_t)graft_attr_ints(node, "padding")[index]};
    if (attributes->stride > (attributes->transposed ? MAX_PHASES : MAX_DISTANCE))
        return graft_fail(reason, GRAFT_UNSUPPORTED, "stride", "a stride of %zu is too large",
                          attributes->stride);
    if (attributes->dilation > MAX_DISTANCE / attributes->kernel)
        return graft_fail(reason, GRAFT_UNSUPPORTED, "dilation", "a dilation of %zu is too large",
                          attributes->dilation);
    return GRAFT_OK;
}

static slide_kind slide_for(const conv_layer *layer) {
    const size_t lanes = layer->isa->lanes;
    if (layer->groups == 1 || layer->depth != layer->columns || lanes % layer->depth)
        return SLIDE_NONE;
    const slide_kind kind = layer->depth == 1       ? SLIDE_DEPTHWISE
                            : layer->depth == lanes ? SLIDE_GROUP
                                                    : SLIDE_GROUPS;
    return simd_may_slide(layer, kind) ? kind : SLIDE_NONE;
}

static void choose_conv_kind(conv_layer *layer) {
    const size_t lanes = layer->isa->lanes;
    layer->slide = slide_for(layer);
    const bool depthwise =
        layer->slide || (layer->groups > 1 && layer->columns < lanes && layer->depth <= lanes);
    if (depthwise) {
        layer->run_columns = layer->columns;
        layer->columns *= layer->groups;
        layer->groups = 1;
    }
    simd_layer_set_kind(layer, depthwise ? PRODUCT_DEPTHWISE : PRODUCT_PANEL);
    if (depthwise && !layer_is_narrow(layer)) {
        layer->weights.in_axis = 1;
        layer->weights.out_axis = 0;
    }
}

static graft_status from_conv(conv_layer *layer, const graft_node *node, graft_step *step,
                              graft_reason *reason) {
    const bool transposed = graft_attr_int(node, "transposed");
    layer->source.operand = simd_image_operand(node->inputs[0]);
    layer->output = simd_image_operand(node->outputs[0]);
    layer->weights =
        (conv_weights){node->inputs[1], .in_axis = !transposed, .out_axis = transposed};
    layer->groups = (size_t)graft_attr_int(node, "groups");
    layer->depth = (size_t)node->inputs[0]->shape[1] / layer->groups;
    layer->columns = (size_t)node->outputs[0]->shape[1] / layer->groups;

    axis_attributes attributes[CONV_AXES];
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const int index = spatial_axis(node->inputs[0]->rank, axis);
        layer->weights.tap_axes[axis] = index;
        layer->weights.set_axes[axis] = NO_AXIS;
        attributes[axis] = no_window;
        graft_status status = index == NO_AXIS
                                  ? GRAFT_OK
                                  : read_attributes(node, index - 2, &attributes[axis], reason);
        if (status != GRAFT_OK)
            return status;
    }
    const graft_status status = simd_layer_init_axes(layer, attributes, step, reason);
    if (status == GRAFT_OK)
        choose_conv_kind(layer);
    return status;
}

/* A mean is a depthwise layer whose weights are all the same. */
static void read_pool(conv_layer *layer, const graft_node *node,
                      axis_attributes attributes[CONV_AXES]) {
    const graft_tensor *x = node->inputs[0];
    layer->slide =
        strcmp(graft_attr_string(node, "function"), "max") == 0 ? SLIDE_MAX : SLIDE_DEPTHWISE;
    layer->source.operand = simd_image_operand(node->inputs[0]);
    layer->output = simd_image_operand(node->outputs[0]);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        const int index = spatial_axis(x->rank, axis) - 2;
        layer->weights.tap_axes[axis] = layer->weights.set_axes[axis] = NO_AXIS;
        attributes[axis] = no_window;
        if (index >= 0)
            attributes[axis] =
                (axis_attributes){false, (size_t)graft_attr_ints(node, "kernel")[index],
                                  (size_t)graft_attr_ints(node, "stride")[index],
                                  (size_t)graft_attr_ints(node, "dilation")[index],
                                  (size_t)graft_attr_ints(node, "padding")[index]};
    }
}

/* Whether every window of a mean is divided by all its taps. */
static bool counts_whole_windows(const conv_layer *layer, const graft_node *node) {
    const int rank = node->inputs[0]->rank;
    const int64_t *padding = graft_attr_ints(node, "padding");
    const bool counts_padding = graft_attr_int(node, "count_include_pad");
    for (int i = 0; i < rank - 2; i++) {
        const conv_axis *axis = &layer->axes[CONV_AXES + 2 - rank + i];
        const size_t reach = (axis->out_size - 1) * axis->input_step + axis->phases->taps;
        if (counts_padding ? reach > axis->in_size + (size_t)(padding[i] + padding[rank - 2 + i])
                           : padding[i] || reach > axis->in_size)
            return false;
    }
    return true;
}

bool simd_is_sliding_pool(const graft_node *node) {
    enum { FEWEST_CHANNELS = 8, MOST_ROWS = 16 };
    conv_layer layer = {0};
    axis_attributes attributes[CONV_AXES];
    conv_phase phases[CONV_AXES] = {0};
    if (!node_is(node, "pool") || !simd_is_float(node->inputs[0]->dtype) ||
        node->inputs[0]->rank > 4 || node->inputs[0]->shape[1] < FEWEST_CHANNELS)
        return false;
    read_pool(&layer, node, attributes);
    for (int axis = 0; axis < CONV_AXES; axis++)
        init_axis(&layer, axis, &attributes[axis], &phases[axis]);
    const conv_axis *y = &layer.axes[AXIS_Y];
    return simd_may_slide(&layer, layer.slide) && y->phases->taps <= MOST_ROWS &&
           y->out_size * layer.axes[AXIS_X].out_size > 1 && simd_axis_fewest_taps(y) > 0 &&
           (layer.slide == SLIDE_MAX || counts_whole_windows(&layer, node));
}

static graft_status from_pool(conv_layer *layer, const graft_node *node, graft_step *step,
                              graft_reason *reason) {
    axis_attributes attributes[CONV_AXES];
    read_pool(layer, node, attributes);
    layer->groups = layer->depth = layer->run_columns = 1;
    layer->columns = (size_t)node->inputs[0]->shape[1];
    simd_layer_set_kind(layer, PRODUCT_DEPTHWISE);
    return simd_layer_init_axes(layer, attributes, step, reason);
}

/* Rows are the width and columns the channels; up to three axes before them are the batch. */
static conv_operand matrix_operand(graft_tensor *tensor, bool has_rows, bool has_columns,
                                   bool transposed) {
    conv_operand operand = {tensor, {0}};
    int next = tensor->rank - 1;
    const int columns = has_columns ? next-- : NO_AXIS;
    const int rows = has_rows ? next-- : NO_AXIS;
    transposed = transposed && has_rows && has_columns;
    operand.axes[AXIS_CHANNEL] = transposed ? rows : columns;
    operand.axes[AXIS_X] = transposed ? columns : rows;
    for (int axis = AXIS_Y; axis >= 0; axis--)
        operand.axes[axis] = next >= 0 ? next-- : NO_AXIS;
    return operand;
}

static graft_status from_matmul(conv_layer *layer, const graft_node *node, graft_step *step,
                                graft_reason *reason) {
    graft_tensor *a = node->inputs[0];
    graft_tensor *b = node->inputs[1];
    const conv_operand weights =
        matrix_operand(b, true, b->rank > 1, graft_attr_int(node, "transpose_b"));
    layer->source.operand =
        matrix_operand(a, a->rank > 1, true, graft_attr_int(node, "transpose_a"));
    layer->output = matrix_operand(node->outputs[0], a->rank > 1, b->rank > 1, false);
    layer->weights =
        (conv_weights){b, weights.axes[AXIS_X], weights.axes[AXIS_CHANNEL], .group_axis = NO_AXIS};
    layer->groups = 1;
    layer->depth = operand_size(&weights, AXIS_X);
    layer->columns = operand_size(&weights, AXIS_CHANNEL);
    simd_layer_set_kind(layer, PRODUCT_PANEL);

    const axis_attributes attributes[CONV_AXES] = {no_window, no_window, no_window, no_window};
    graft_status status = simd_layer_init_axes(layer, attributes, step, reason);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        layer->weights.tap_axes[axis] = NO_AXIS;
        layer->weights.set_axes[axis] = axis == AXIS_X ? NO_AXIS : weights.axes[axis];
        layer->axes[axis].in_size = layer->axes[axis].out_size; /* `a` repeats where it is 1 */
    }
    return status;
}

graft_status simd_layer_from_node(conv_layer *layer, const graft_node *node, graft_step *step,
                                  graft_reason *reason) {
    layer->lean = simd_is_lean(step);
    layer->most_terms = PRODUCT_MAX_DEPTH;
    layer->layers_before = node->layers_before;
    layer->layers_after = node->layers_after;
    if (node_is(node, "pool"))
        return from_pool(layer, node, step, reason);
    return (node_is(node, "conv") ? from_conv : from_matmul)(layer, node, step, reason);
}
