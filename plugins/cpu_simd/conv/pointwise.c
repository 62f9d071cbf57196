#include "pointwise.h"

enum { CHUNK_FLOATS = 2048 }; /* go through every op at once, and so stay in the nearest cache */

conv_operand simd_broadcast_operand(graft_tensor *tensor, const conv_operand *value) {
    conv_operand operand = {tensor, {0}};
    const int missing = value->tensor->rank - tensor->rank;
    for (int axis = 0; axis < VIEW_AXES; axis++)
        operand.axes[axis] = value->axes[axis] < missing ? NO_AXIS : value->axes[axis] - missing;
    return operand;
}

bool simd_is_clamp(const simd_activation *activation, float *low, float *high) {
    if (activation->function != SIMD_RELU && activation->function != SIMD_CLIP)
        return false;
    *low = activation->function == SIMD_RELU ? 0 : activation->alpha;
    *high = activation->function == SIMD_RELU ? INFINITY : activation->beta;
    return true;
}

static void add_binary(pointwise_list *list, strip_operation operation, conv_operand operand) {
    list->ops[list->count++] = (pointwise_op){
        .operand = operand, .operation = operation, .low = -INFINITY, .high = INFINITY};
}

void simd_pointwise_add_bias(pointwise_list *list, conv_operand bias) {
    add_binary(list, STRIP_ADD, bias);
}

static void add_activation(pointwise_list *list, const simd_activation *activation) {
    if (list->count) {
        pointwise_op *last = &list->ops[list->count - 1];
        if (last->operand.tensor && !pointwise_clamps(last) &&
            simd_is_clamp(activation, &last->low, &last->high))
            return;
    }
    list->ops[list->count++] = (pointwise_op){.activation = *activation};
}

/* STRIP_OPERATIONS if there is none. */
static strip_operation operation_of(const char *function, bool value_is_second) {
    static const struct {
        const char *function;
        strip_operation operations[2];
    } known[] = {{"add", {STRIP_ADD, STRIP_ADD}},
                 {"sub", {STRIP_SUBTRACT, STRIP_SUBTRACT_FROM}},
                 {"mul", {STRIP_MULTIPLY, STRIP_MULTIPLY}},
                 {"div", {STRIP_DIVIDE, STRIP_OPERATIONS}},
                 {"prelu", {STRIP_PRELU, STRIP_OPERATIONS}}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(function, known[i].function) == 0)
            return known[i].operations[value_is_second];
    return STRIP_OPERATIONS;
}

bool simd_pointwise_add(pointwise_list *list, const graft_node *node, const conv_operand *value) {
    const elementwise_match match = match_chained(node, value->tensor);
    if (!match.op || list->count == MAX_POINTWISE ||
        node->outputs[0]->dtype != value->tensor->dtype)
        return false;
    simd_activation activation;
    if (simd_activation_of(node, &activation)) {
        add_activation(list, &activation);
        return true;
    }
    if (match.op != ELEMENTWISE_BINARY)
        return false;
    const strip_operation operation = operation_of(match.function, match.swapped);
    if (match.operand == value->tensor || match.operand->dtype != value->tensor->dtype ||
        operation == STRIP_OPERATIONS)
        return false;
    add_binary(list, operation, simd_broadcast_operand(match.operand, value));
    return true;
}

static void activate(const simd_isa *isa, const simd_activation *activation, simd_strip strip) {
    if (strip.pixel_step == (ptrdiff_t)strip.channels) {
        strip.channels *= strip.pixels;
        strip.pixels = 1;
    }
    for (size_t pixel = 0; pixel < strip.pixels; pixel++) {
        float *values = strip.data + (ptrdiff_t)pixel * strip.pixel_step;
        isa->activation->apply(activation, values, values, strip.channels);
    }
}

static void combine(const simd_isa *isa, const pointwise_op *op, const simd_strip *strip,
                    const ptrdiff_t at[VIEW_AXES]) {
    _Alignas(64) float copy[CHUNK_FLOATS];
    const conv_view view = view_of(&op->operand);
    strip_source operand = view_row(&view, at);
    if (!view_is_patch(&view)) {
        const size_t channels = operand.channel_step ? strip->channels : 1;
        const simd_strip floats = {copy, (ptrdiff_t)channels,
                                   operand.pixel_step ? strip->pixels : 1, channels};
        isa->strip->read(&floats, &operand);
        operand = (strip_source){copy, GRAFT_F32, operand.pixel_step ? floats.pixel_step : 0,
                                 operand.channel_step != 0};
    }
    isa->strip->combine(strip, op->operation, &operand, op->low, op->high);
}

void simd_pointwise_apply(const simd_isa *isa, const pointwise_list *list, const simd_strip *strip,
                          const ptrdiff_t at[VIEW_AXES]) {
    if (!list->count)
        return;
    const size_t channels = simd_min(strip->channels, CHUNK_FLOATS);
    const size_t pixels = CHUNK_FLOATS / channels;
    for (size_t pixel = 0; pixel < strip->pixels; pixel += pixels)
        for (size_t channel = 0; channel < strip->channels; channel += channels) {
            const simd_strip chunk = {strip->data + (ptrdiff_t)pixel * strip->pixel_step + channel,
                                      strip->pixel_step, simd_min(pixels, strip->pixels - pixel),
                                      simd_min(channels, strip->channels - channel)};
            const ptrdiff_t here[VIEW_AXES] = {at[AXIS_N], at[AXIS_Z], at[AXIS_Y],
                                               at[AXIS_X] + (ptrdiff_t)pixel,
                                               at[AXIS_CHANNEL] + (ptrdiff_t)channel};
            for (const pointwise_op *op = list->ops; op < list->ops + list->count; op++)
                if (op->operand.tensor)
                    combine(isa, op, &chunk, here);
                else
                    activate(isa, &op->activation, chunk);
        }
}
