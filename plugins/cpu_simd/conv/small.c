/* Packs of weights that a dequantize node gives. A small pack is laid out as pack.h says, but in
 * the small type and with no mark at its end. Each packed column's scale, and then its zero point,
 * come before it. */
#include "small.h"

enum { FEWEST_COLUMNS = 16, SCANNED = 256 };

/* Padding times such a weight would be NaN, which only a pack of floats can mend. */
static bool has_wild_weights(const conv_layer *layer) {
    const graft_node *node = layer->weights.dequantize;
    const size_t count = (size_t)graft_element_count(layer->weights.tensor);
    float values[SCANNED];
    for (size_t first = 0; first < count; first += SCANNED) {
        simd_dequantize(layer->isa, node, first, simd_min(SCANNED, count - first), values);
        if (!layer->isa->transform->are_moderate(values, simd_min(SCANNED, count - first)))
            return true;
    }
    return false;
}

void simd_take_dequantize(conv_layer *layer, const graft_node *node) {
    conv_weights *weights = &layer->weights;
    const graft_dtype dtype = simd_small_dtype(node, weights->out_axis);
    weights->dequantize = node;
    if (dtype != GRAFT_F32 && layer->kind == PRODUCT_PANEL && layer->columns >= FEWEST_COLUMNS &&
        layer_set_count(layer) == 1 && !(layer_has_taps(layer) && has_wild_weights(layer)))
        weights->small_dtype = dtype;
}

static size_t scale_count(const conv_layer *layer) {
    return layer->groups * layer->packed_columns;
}

static size_t header_bytes(const conv_layer *layer) {
    return simd_round_up(2 * scale_count(layer), LINE_FLOATS) * sizeof(float);
}

size_t simd_small_pack_bytes(const conv_layer *layer) {
    return header_bytes(layer) +
           layer_set_floats(layer) * graft_dtype_size(layer->weights.small_dtype);
}

small_panel simd_small_panel(const conv_layer *layer, size_t first, size_t packed_column,
                             float *scratch) {
    const graft_dtype dtype = layer->weights.small_dtype;
    const float *scales = layer->packed + packed_column;
    return (small_panel){(const char *)layer->packed + header_bytes(layer) +
                             first * graft_dtype_size(dtype),
                         dtype, scales, scales + scale_count(layer), scratch};
}

typedef struct small_job {
    const conv_layer *layer;
    char *pack;
} small_job;

static void pack_phase(const small_job *job, const conv_phase *const phases[CONV_AXES],
                       size_t group, size_t panel, small_columns from) {
    const conv_layer *layer = job->layer;
    const conv_weights *weights = &layer->weights;
    const phase_weights phase = simd_phase_weights(layer, NULL, phases);
    const size_t counts[] = {phases[AXIS_Z]->taps, phases[AXIS_Y]->taps, phases[AXIS_X]->taps};
    const size_t width = panel_packed_columns(layer, panel), first = from.first;
    const size_t bytes = graft_dtype_size(weights->small_dtype);
    char *to =
        job->pack + header_bytes(layer) + panel_weights(layer, &phase, group, panel, 0) * bytes;
    size_t tap[AXIS_X] = {0};
    do {
        from.first = first;
        for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
            from.first +=
                weight_of_tap(layer, axis, phases[axis], tap[axis - AXIS_Z], &(size_t){0}) *
                weights_step(weights, weights->tap_axes[axis]);
        if (from.columns < width)
            memset(to, 0, layer->depth * width * bytes);
        simd_copy_small(layer->isa, weights->dequantize, &from, to, width);
        to += layer->depth * width * bytes;
    } while (next_row(tap, counts));
}

static void pack_panel(void *argument, size_t piece, uint32_t worker) {
    const small_job *job = argument;
    const conv_layer *layer = job->layer;
    const conv_weights *weights = &layer->weights;
    const size_t group = piece / layer->panels, panel = piece % layer->panels;
    const size_t column = panel_start(layer, panel);
    const small_columns from = {
        weights_offset(layer, group, column), layer->depth, panel_start(layer, panel + 1) - column,
        weights_step(weights, weights->in_axis), weights_step(weights, weights->out_axis)};
    /* A transposed convolution's groups lie along its inputs, and so share their scales. */
    const size_t place = (weights->group_axis == weights->out_axis ? group * layer->columns : 0);
    float *scales = (float *)job->pack + group * layer->packed_columns + column;
    (void)worker;
    for (size_t i = 0; i < from.columns; i++)
        simd_small_scale(layer->isa, weights->dequantize, place + column + i, scales + i,
                         scales + scale_count(layer) + i);
    const conv_phase *phases[CONV_AXES] = {NULL};
    while (simd_next_tapped_phases(layer, phases))
        pack_phase(job, phases, group, panel, from);
}

void simd_pack_small(const conv_layer *layer, const graft_workers *workers, void *pack) {
    memset(pack, 0, header_bytes(layer));
    simd_parallel(workers, layer->groups * layer->panels, pack_panel, &(small_job){layer, pack});
}
