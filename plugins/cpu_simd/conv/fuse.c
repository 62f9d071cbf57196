/* Which of the offered nodes around a conv or a matmul its layer takes in. */
#include "layer.h"

/* BORDER_ZERO unless the node reflects or repeats the edges of an image, and does no more. */
static conv_border border_of(const graft_node *node) {
    if (!node_is(node, "pad"))
        return BORDER_ZERO;
    const graft_tensor *x = node->inputs[0];
    const int64_t *padding = graft_attr_ints(node, "padding");
    for (int i = 0; i < 2 * x->rank; i++) {
        const int axis = i % x->rank;
        if (padding[i] < 0 || padding[i] >= (axis < 2 ? 1 : x->shape[axis]))
            return BORDER_ZERO;
    }
    const char *mode = graft_attr_string(node, "mode");
    if (strcmp(mode, "reflect") == 0)
        return BORDER_REFLECT;
    return strcmp(mode, "edge") == 0 ? BORDER_EDGE : BORDER_ZERO;
}

static bool varies_by_pixel(const conv_operand *operand) {
    for (int axis = AXIS_Z; operand->tensor && axis <= AXIS_X; axis++)
        if (operand_size(operand, axis) > 1)
            return true;
    return false;
}

/* The input that an elementwise node at the start of a prologue passes on. */
static graft_tensor *main_input(const graft_node *node) {
    const bool second = graft_node_input(node, 1) &&
                        graft_element_count(node->inputs[1]) > graft_element_count(node->inputs[0]);
    return node->inputs[second];
}

/* Reads the nodes before the conv into a source whose operand has its axes. Windows overlap, so
 * only what is cheap to repeat is taken. */
static bool read_prologue(conv_source *source, const graft_step *step, size_t conv) {
    const int rank = step->nodes[conv]->inputs[0]->rank;
    conv_operand value = source->operand;
    value.tensor = source->operand.tensor = main_input(step->nodes[0]);
    for (size_t i = 0; i < conv; i++) {
        const graft_node *node = step->nodes[i];
        pointwise_list *list = &source->prologue;
        if (value.tensor->rank != rank || !feeds_next_alone(step, i))
            return false;
        if (i + 1 == conv && node->inputs[0] == value.tensor && border_of(node) != BORDER_ZERO) {
            source->border = border_of(node);
            for (int axis = 0; axis < CONV_AXES; axis++)
                if (value.axes[axis] != NO_AXIS)
                    source->border_before[axis] =
                        (size_t)graft_attr_ints(node, "padding")[value.axes[axis]];
        } else if (!simd_pointwise_add(list, node, &value) ||
                   varies_by_pixel(&list->ops[list->count - 1].operand)) {
            return false;
        }
        value.tensor = node->outputs[0];
    }
    const graft_node *node = step->nodes[conv];
    return node->inputs[0] == value.tensor && node->inputs[1] != value.tensor;
}

size_t simd_find_prologue(const graft_step *step) {
    size_t conv = 0;
    while (!node_is(step->nodes[conv], "conv")) {
        if (conv == MAX_POINTWISE || !feeds_next_alone(step, conv))
            return 0;
        conv++;
    }
    pointwise_op ops[MAX_POINTWISE];
    conv_source trial = {.prologue.ops = ops,
                         .operand = simd_image_operand(step->nodes[conv]->inputs[0])};
    return conv && read_prologue(&trial, step, conv) ? conv : 0;
}

void simd_fuse_prologue(conv_layer *layer, const graft_step *step, size_t node) {
    if (node)
        read_prologue(&layer->source, step, node);
}

static bool is_channel_constant(const conv_operand *operand) {
    return operand->tensor->constant && operand_size(operand, AXIS_N) == 1 &&
           !varies_by_pixel(operand);
}

static void read_channels(const conv_layer *layer, const conv_operand *operand, float *array) {
    const conv_view view = view_of(operand);
    const strip_source source = view_row(&view, (ptrdiff_t[VIEW_AXES]){0});
    layer->isa->strip->read(&(simd_strip){array, 0, 1, layer->groups * layer->columns}, &source);
}

static void drop_first(pointwise_list *list) {
    memmove(list->ops, list->ops + 1, --list->count * sizeof *list->ops);
}

static void set_clamp(product_finish *finish, float low, float high) {
    finish->low = low;
    finish->high = high;
    finish->has_low = low != -INFINITY;
    finish->has_high = high != INFINITY;
}

bool simd_extract_finish(conv_layer *layer, graft_step *step) {
    pointwise_list *list = &layer->epilogue;
    pointwise_op *first = list->ops;
    product_finish *finish = &layer->finish;
    float *bias = step->allocate(step, layer_channel_floats(layer) * sizeof(float));
    if (!(finish->bias = bias))
        return false;
    /* Sums start from the bias, which a maximum cannot. */
    if (list->count && layer->slide != SLIDE_MAX && first->operand.tensor &&
        first->operation == STRIP_ADD && is_channel_constant(&first->operand)) {
        read_channels(layer, &first->operand, bias);
        set_clamp(finish, first->low, first->high);
        drop_first(list);
    }
    if (!list->count || finish->has_low || finish->has_high)
        return true;
    if (first->operand.tensor ? first->operation == STRIP_PRELU && !pointwise_clamps(first) &&
                                    is_channel_constant(&first->operand)
                              : first->activation.function == SIMD_LEAKY_RELU) {
        float *slope = step->allocate(step, layer_channel_floats(layer) * sizeof(float));
        if (!(finish->slope = slope))
            return false;
        for (size_t i = 0; i < layer->groups * layer->columns; i++)
            slope[i] = first->activation.alpha;
        if (first->operand.tensor)
            read_channels(layer, &first->operand, slope);
        drop_first(list);
    } else if (first->activation.function == SIMD_HARD_SWISH) {
        finish->hard_swish = true;
        drop_first(list);
    } else if (simd_is_clamp(&first->activation, &finish->low, &finish->high)) {
        set_clamp(finish, finish->low, finish->high);
        drop_first(list);
    }
    return true;
}

bool simd_finish_with_sum(const conv_layer *layer, const conv_box *box, const conv_patch *out,
                          product_finish *finish) {
    const pointwise_op *sum = layer->epilogue.ops;
    if (!layer->epilogue.count || layer->kind != PRODUCT_PANEL || finish_activates(finish) ||
        !sum->operand.tensor || sum->operation != STRIP_ADD)
        return false;
    const conv_view view = view_of(&sum->operand);
    /* A paired matmul's narrow tiles would wait for each line of a large addend. */
    const bool waits = layer->paired && !layer_has_taps(layer) &&
                       2 * (size_t)graft_element_count(sum->operand.tensor) * sizeof(float) >
                           layer->isa->caches.second;
    if (waits || view.dtype != GRAFT_F32 || view.steps[AXIS_CHANNEL] != 1)
        return false;
    for (int axis = 0; axis < CONV_AXES; axis++)
        if (box->count[axis] > 1 && view.steps[axis] != out->steps[axis])
            return false;
    finish->adds = true;
    finish->addend_distance = (uintptr_t)view_patch(&view, box).data - (uintptr_t)out->data;
    set_clamp(finish, sum->low, sum->high);
    return true;
}

void simd_fuse_epilogue(conv_layer *layer, const graft_step *step, size_t node,
                        graft_tensor *bias) {
    if (bias && node_is(step->nodes[node], "conv"))
        simd_pointwise_add_bias(&layer->epilogue,
                                (conv_operand){bias, {NO_AXIS, NO_AXIS, NO_AXIS, NO_AXIS, 0}});
    else if (bias)
        simd_pointwise_add_bias(&layer->epilogue, simd_broadcast_operand(bias, &layer->output));
    while (feeds_next_alone(step, node) &&
           simd_pointwise_add(&layer->epilogue, step->nodes[node + 1], &layer->output))
        layer->output.tensor = step->nodes[++node]->outputs[0];
    layer->end_node = node + 1;
}
