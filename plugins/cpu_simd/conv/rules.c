#include "rules.h"

#include "balance.h"
#include "transform.h"

enum {
    /* With fewer products than this in an output, a transform's error could be large beside it. */
    MIN_WINOGRAD_TERMS = 24,
    /* Running sums of this many terms have about a third of the error of ones of several hundred.
     */
    SHORT_SUM_TERMS = 32
};

static double fewest_terms(const conv_layer *layer) {
    double terms = (double)layer->depth;
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
        terms *= (double)simd_axis_fewest_taps(&layer->axes[axis]);
    return terms;
}

/* A blur or a count. What follows it may rely on the sign of the result, and on its zeros. */
static bool has_one_sign(const graft_tensor *weights) {
    const size_t count = (size_t)graft_element_count(weights);
    bool positive = false, negative = false;
    for (size_t i = 0; i < count && !(positive && negative); i++) {
        positive = positive || constant_at(weights, i) > 0;
        negative = negative || constant_at(weights, i) < 0;
    }
    return !(positive && negative);
}

/* A tap that is zero in every filter is there to hide an input, as in a masked convolution. */
static bool masks_a_tap(const conv_layer *layer) {
    const graft_tensor *weights = layer->weights.tensor;
    const size_t count = (size_t)graft_element_count(weights);
    for (size_t tap = 0, taps = layer_taps(layer); tap < taps; tap++) {
        size_t i = tap;
        while (i < count && constant_at(weights, i) == 0)
            i += taps;
        if (i >= count)
            return true;
    }
    return false;
}

static size_t padding_before(const conv_layer *layer, const graft_node *node, int axis) {
    return (size_t)graft_attr_ints(node, "padding")[layer->weights.tap_axes[axis] - 2] +
           layer->source.border_before[axis];
}

/* Whether the axis may be time in a causal network, where no bit of an output may depend on a later
 * input. Such a layer is padded in front by its whole window, or is not padded because its past is
 * concatenated or its end cut off. An image may be unpadded too, but then on both axes alike. */
static bool may_be_causal(const conv_layer *layer, const graft_node *node, int axis) {
    const conv_axis *along = &layer->axes[axis];
    const size_t kernel = layer_kernel(layer, axis);
    const size_t before = padding_before(layer, node, axis);
    const bool forward = !graft_attr_int(node, "transposed");
    const size_t window = (kernel - 1) * along->tap_step + 1;
    if (forward && before + 1 >= window)
        return true;
    const int other = AXIS_Y + AXIS_X - axis;
    if (layer_kernel(layer, other) == kernel && padding_before(layer, node, other) == before)
        return false;
    return before == 0 || (forward && before + along->input_step >= window);
}

/* The rounding error that a layer may have, over that of a direct sum, and squared. Below 1 even a
 * direct sum must be taken with care.
 *
 * In a normalised network each layer can magnify the errors before it by a fifth. A layer's error
 * is harmless if few layers follow, or if so many came before that their own errors hide it. The
 * constants are fitted to chains of convs, instance norms and ReLUs, for a model bound of 1e-4. */
static double growth_for_depth(const conv_layer *layer) {
    static const double harmless_after = 27, hidden_after = 9;
    /* In a deeper network more layers share the bound, so each gets less of it. */
    static const double shallow = 18, most_crowding = 6;
    const double before = (double)layer->layers_before, after = (double)layer->layers_after;
    const double crowding = fmin(fmax(before + after - shallow, 0), most_crowding);
    return fmax(pow(1.41, harmless_after - after - crowding), pow(1.2, before - hidden_after));
}

void simd_apply_rules(conv_layer *layer, const graft_node *node) {
    const graft_tensor *weights = layer->weights.tensor;
    layer->may_pair = layer->isa->pairs && weights->constant && !layer->lean &&
                      !layer->weights.dequantize && layer->groups == 1 &&
                      layer_set_count(layer) == 1 && !(node->outputs[0]->hints & GRAFT_HINT_EXACT);
    if (!layer_has_taps(layer)) {
        const size_t rows = (size_t)graft_element_count(node->outputs[0]) / layer->columns;
        layer->may_pair = layer->may_pair && pairing_pays(rows, layer->depth, layer->columns);
    }
    if (layer_taps(layer) == 1 || layer->kind == PRODUCT_DEPTHWISE ||
        fewest_terms(layer) < MIN_WINOGRAD_TERMS)
        return;
    if (growth_for_depth(layer) < 1)
        layer->most_terms = SHORT_SUM_TERMS;
    if (layer->lean || layer->weights.dequantize || node->outputs[0]->hints & GRAFT_HINT_EXACT ||
        (weights->constant && (has_one_sign(weights) || masks_a_tap(layer))))
        return;
    for (int axis = AXIS_Y; axis <= AXIS_X; axis++)
        layer->axes[axis].may_transform =
            layer_kernel(layer, axis) > 1 && !may_be_causal(layer, node, axis);
}

static size_t most_points(const conv_axis *axis) {
    size_t points = 1;
    for (size_t i = 0; i < axis->phase_count; i++)
        points = simd_max(points, axis->phases[i].points);
    return points;
}

bool simd_can_pair(const conv_layer *layer) {
    if (!layer->may_pair || layer->kind != PRODUCT_PANEL || layer->vectors < 2 ||
        layer->most_terms < PRODUCT_MAX_DEPTH || layer->weights.merged_columns)
        return false;
    /* A transformed layer's points are held in place, so no two rows may share one. */
    for (int i = AXIS_Z; i <= AXIS_X && layer_is_transformed(layer); i++)
        for (size_t phase = 0; phase < layer->axes[i].phase_count; phase++)
            if (layer->axes[i].phases[phase].windows > 1 || layer->axes[i].input_step > 1)
                return false;
    return true;
}

/* A transform magnifies the rounding error of the sums, which grows with their length. */
bool simd_accurate_enough(const conv_layer *layer) {
    static const double growth[TRANSFORM_MAX_POINTS + 1] = {1, 1, 1, 1.5, 1.6, 3, 3.2, 7, 7.5};
    static const double most_growth = 1300, paired_growth = 1.5;
    double terms = (double)layer->depth;
    const double pairing = layer->paired ? paired_growth : 1;
    double total = pairing;
    for (int i = AXIS_Z; i <= AXIS_X; i++) {
        const conv_axis *axis = &layer->axes[i];
        total *= growth[most_points(axis)];
        terms *= fmax((double)axis->slots / (double)(most_points(axis) * axis->phase_count), 1);
    }
    return total * sqrt(fmin(terms, PRODUCT_MAX_DEPTH) / pairing) <= most_growth &&
           (!layer_has_taps(layer) || total <= growth_for_depth(layer));
}
