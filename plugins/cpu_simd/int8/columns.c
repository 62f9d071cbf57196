/* Folds the nodes after a layer into one offset, scale and shift for each column. */
#include "../dequantize.h"
#include "layer.h"

enum { SCALE = 1, ZERO };

/* Element `column` of a tensor that has one for each column, or one for all. */
typedef struct column_values {
    const void *data; /* NULL if there is no such tensor */
    graft_dtype dtype;
    size_t step;
} column_values;

static column_values values_of(const graft_tensor *tensor) {
    if (!tensor)
        return (column_values){0};
    return (column_values){tensor->constant ? tensor->constant : tensor->data, tensor->dtype,
                           graft_element_count(tensor) > 1};
}

static column_values input_values(const graft_node *node, size_t input) {
    return values_of(graft_node_input(node, input));
}

static float float_at(column_values values, size_t column, float absent) {
    return values.data ? ((const float *)values.data)[column * values.step] : absent;
}

/* The zero point of bytes of type `from`, once they are shifted to the type `to`. */
static int32_t zero_at(column_values values, size_t column, graft_dtype from, graft_dtype to) {
    int32_t zero = values.data ? int8_byte_at(values.data, from, column * values.step) : 0;
    return zero + (from == to ? 0 : to == GRAFT_U8 ? INT8_SIGN : -INT8_SIGN);
}

static bool is_constant(const graft_tensor *tensor) {
    return !tensor || tensor->constant;
}

static bool has_constant_scales(const int8_layer *layer) {
    return is_constant(graft_node_input(layer->widens_x, SCALE)) &&
           is_constant(graft_node_input(layer->widens_weights, SCALE));
}

static size_t output_columns(const int8_layer *layer) {
    return layer->chain.result->shape[layer->chain.axis];
}

/* What the layer's own node gives for a sum of 1. */
static float unit_of_sums(const int8_layer *layer, size_t column) {
    return float_at(input_values(layer->widens_x, SCALE), 0, 1) *
           float_at(input_values(layer->widens_weights, SCALE), column, 1);
}

static float bias_at(const int8_layer *layer, size_t column) {
    float bias = 0;
    if (!layer->widens_bias)
        return float_at(values_of(layer->bias), column, 0);
    simd_dequantize(layer->isas.floats, layer->widens_bias,
                    graft_element_count(layer->bias) > 1 ? column : 0, 1, &bias);
    return bias;
}

/* A constant bias in the sums' unit, or NaN if it is not given in that unit. */
static double bias_in_units(const int8_layer *layer, size_t column) {
    const graft_node *widens = layer->widens_bias;
    const float unit = unit_of_sums(layer, column);
    if (!widens)
        return unit == 1 ? bias_at(layer, column) : NAN;
    const column_values whole = input_values(widens, 0), zero = input_values(widens, ZERO);
    if (whole.dtype != GRAFT_I32 || float_at(input_values(widens, SCALE), column, 1) != unit)
        return NAN;
    return (double)((const int32_t *)whole.data)[column * whole.step] -
           (zero.data ? ((const int32_t *)zero.data)[column * zero.step] : 0);
}

static bool has_whole_bias(const int8_layer *layer) {
    const double room = INT32_MAX - (double)int8_depth(layer) * UINT8_MAX * UINT8_MAX;
    if (!layer->bias || !has_constant_scales(layer) ||
        !(layer->widens_bias || layer->bias->constant))
        return false;
    for (size_t column = 0; column < output_columns(layer); column++) {
        double units = bias_in_units(layer, column);
        if (!(fabs(units) <= room) || units != (int32_t)units)
            return false;
    }
    return true;
}

static void take(int8_chain *chain, const graft_node *node) {
    chain->result = node->outputs[0];
    chain->end++;
}

/* The operand of the next node, if that applies this function with one value for each column. */
static const graft_tensor *take_operand(int8_chain *chain, const graft_step *step,
                                        const char *function) {
    const graft_node *node = int8_sole_reader(chain, step, chain->end);
    const elementwise_match match =
        node ? match_chained(node, chain->result) : (elementwise_match){0};
    if (!function_is(&match, function) || match.operand == chain->result ||
        int8_extent_of(chain, match.operand) > INT8_PER_COLUMN)
        return NULL;
    take(chain, node);
    return match.operand;
}

static void take_clip(int8_layer *layer, const graft_step *step) {
    const graft_node *node = int8_sole_reader(&layer->chain, step, layer->chain.end);
    const elementwise_match match =
        node ? match_chained(node, layer->chain.result) : (elementwise_match){0};
    if (!(function_is(&match, "relu") || function_is(&match, "clip")) ||
        !(match.alpha <= match.beta))
        return;
    layer->low = match.alpha;
    layer->high = match.beta;
    take(&layer->chain, node);
}

/* The scale and the shift of a column, where they give floats. */
static int8_unit float_scaling(const int8_layer *layer, size_t column) {
    const float factor = float_at(values_of(layer->factor), column, 1);
    const bool has_bias = layer->bias && !layer->whole_bias;
    return (int8_unit){unit_of_sums(layer, column) * factor,
                       has_bias ? bias_at(layer, column)
                                : float_at(values_of(layer->addend), column, 0)};
}

/* Dividing the scales in advance is safe if no product can overflow, and so become NaN. */
static void take_quantize(int8_layer *layer, const graft_step *step) {
    const float largest = 0x1p90F;
    const graft_node *node = int8_sole_reader(&layer->chain, step, layer->chain.end);
    int8_unit unit;
    if (!node || !int8_constant_unit(node, "quantize", &unit))
        return;
    for (size_t column = 0; column < output_columns(layer); column++) {
        const int8_unit scaling = float_scaling(layer, column);
        if (!(fabsf(scaling.scale) + fabsf(scaling.zero) < largest * fminf(unit.scale, 1)))
            return;
    }
    const float least = (node->outputs[0]->dtype == GRAFT_I8 ? INT8_MIN : 0) - unit.zero;
    layer->low = fminf(fmaxf(layer->low / unit.scale, least), least + UINT8_MAX);
    layer->high = fminf(fmaxf(layer->high / unit.scale, least), least + UINT8_MAX);
    layer->unit = unit;
    take(&layer->chain, node);
}

bool int8_fuse(int8_layer *layer, const graft_step *step) {
    int8_chain *chain = &layer->chain;
    graft_tensor *bias = graft_node_input(layer->node, 2);
    layer->low = -INFINITY;
    layer->high = INFINITY;
    if (bias && !layer->is_conv && int8_extent_of(chain, bias) == INT8_WHOLE)
        int8_add_operation(chain, INT8_ADD, bias, (int8_unit){1, 0});
    else
        layer->bias = bias;
    layer->whole_bias = has_whole_bias(layer);
    if (!bias || layer->whole_bias) {
        layer->factor = take_operand(chain, step, "mul");
        layer->addend = take_operand(chain, step, "add");
    }
    const bool fixed = has_constant_scales(layer) && is_constant(layer->factor) &&
                       is_constant(layer->addend) &&
                       (layer->widens_bias || is_constant(layer->bias));
    if (!chain->count)
        take_clip(layer, step);
    if (!chain->count && fixed)
        take_quantize(layer, step);
    int8_extend_chain(chain, step);
    return fixed && is_constant(graft_node_input(layer->widens_x, ZERO)) &&
           is_constant(graft_node_input(layer->widens_weights, ZERO));
}

bool int8_may_have_weight_zeros(const int8_layer *layer) {
    const graft_tensor *zeros = graft_node_input(layer->widens_weights, ZERO);
    const column_values values = values_of(zeros);
    bool may = !is_constant(zeros);
    for (size_t column = 0; !may && column < output_columns(layer); column++)
        may = zero_at(values, column, layer->weights->dtype, GRAFT_I8);
    return may;
}

/* Only groups have columns of their own. */
static size_t column_sets(const int8_layer *layer) {
    return layer->kind == INT8_BY_GROUP ? layer->matrices : 1;
}

size_t int8_columns_bytes(const int8_layer *layer) {
    return sizeof(int8_columns) +
           column_sets(layer) * layer->padded_columns * 2 * (sizeof(int32_t) + sizeof(float));
}

static bool only_saturates(const int8_layer *layer, const int8_columns *made, size_t count) {
    const float least = (layer->chain.result->dtype == GRAFT_I8 ? INT8_MIN : 0) - layer->unit.zero;
    bool holds = layer->unit.scale != 0 && rintf(layer->low) == least &&
                 rintf(layer->high) == least + UINT8_MAX;
    for (size_t at = 0; holds && at < count; at++)
        holds = made->shifts[at] == 0 && fabsf(made->scales[at]) <= 0.5F;
    return holds;
}

int8_columns *int8_fill_columns(const int8_layer *layer, void *memory) {
    const size_t count = column_sets(layer) * layer->padded_columns;
    int8_columns *made = memset(memory, 0, int8_columns_bytes(layer));
    int32_t *offsets = made->offsets = (int32_t *)(made + 1);
    int32_t *zeros = made->weight_zeros = offsets + count;
    float *scales = made->scales = (float *)(zeros + count);
    float *shifts = made->shifts = scales + count;
    made->input_zero = zero_at(input_values(layer->widens_x, ZERO), 0, layer->x->dtype,
                               layer->isas.bytes->input_type);
    const int32_t input_zeros = made->input_zero * (int32_t)int8_depth(layer);
    const column_values weight_zeros = input_values(layer->widens_weights, ZERO),
                        weight_scales = input_values(layer->widens_weights, SCALE),
                        factors = values_of(layer->factor), addends = values_of(layer->addend);
    const float input_scale = float_at(input_values(layer->widens_x, SCALE), 0, 1);
    const graft_dtype weight_type = layer->weights->dtype;
    int32_t any_zero = 0;
    for (size_t first = 0, column = 0; first < count; first += layer->padded_columns)
        for (size_t at = first, end = first + layer->columns; at < end; at++, column++) {
            any_zero |= zeros[at] = zero_at(weight_zeros, column, weight_type, GRAFT_I8);
            offsets[at] = input_zeros * zeros[at];
            scales[at] =
                input_scale * float_at(weight_scales, column, 1) * float_at(factors, column, 1);
            shifts[at] = float_at(addends, column, 0);
            if (layer->whole_bias)
                offsets[at] += (int32_t)bias_in_units(layer, column);
            else if (layer->bias)
                shifts[at] = bias_at(layer, column);
            if (layer->unit.scale != 0) {
                scales[at] /= layer->unit.scale;
                shifts[at] /= layer->unit.scale;
            }
        }
    made->has_weight_zeros = any_zero;
    made->only_saturates = !any_zero && only_saturates(layer, made, count);
    return made;
}
