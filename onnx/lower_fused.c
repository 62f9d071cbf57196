/* Takes apart the layers that ONNX Runtime's optimiser fuses. Backends fuse them again. */
#include "lowering.h"

static const float default_epsilon = 1e-12F;

/* Starts the node of the attribute "activation". */
static void emit_activation(lowering *l, onnx_value *x) {
    static const char *const functions[] = {
        "",          "identity",   "Relu",       "relu", "Tanh",     "tanh",        "Sigmoid",
        "sigmoid",   "LeakyRelu",  "leaky_relu", "Clip", "clip",     "HardSigmoid", "hard_sigmoid",
        "HardSwish", "hard_swish", "Elu",        "elu",  "Softplus", "softplus",    NULL};
    emit(l, source_word(l, "activation", functions), x, NULL);
}

static void lower_fused_conv(lowering *l) {
    onnx_value *y = emit_conv(l, source_input(l, 0), source_input(l, 1), source_input(l, 2));
    emit_activation(l, emit_plus(l, y, source_input(l, 3)));
    const Onnx__Attribute *numbers = source_attribute(l, "activation_params", KIND_FLOATS);
    if (!numbers || (l->node && strcmp(l->node->op, "hard_swish") == 0))
        return;
    for (size_t i = 0; i < numbers->n_floats && i < 2; i++)
        emit_float(l, i ? "beta" : "alpha", numbers->floats[i]);
}

static void lower_fused_gemm(lowering *l) {
    emit_activation(l, emit_gemm(l, source_input(l, 0), source_input(l, 1), source_input(l, 2)));
    pass_attribute(l, "activation_alpha", KIND_FLOAT, "alpha");
    pass_attribute(l, "activation_beta", KIND_FLOAT, "beta");
}

/* Moves the first axis to just before the last. */
static onnx_value *batch_transposed(lowering *l, onnx_value *x, const char *flag) {
    if (!source_int(l, flag, 0))
        return x;
    onnx_value *first = emit_size(l, x, 0);
    onnx_value *middle = emit_sizes(l, x, 1, -1);
    onnx_value *last = emit_size(l, x, -1);
    onnx_value *three = emit_reshape_to(l, x, VALUES(first, emit_product(l, middle), last));
    return emit_reshape_to(l, emit_transpose(l, three, INTS(1, 0, 2)), VALUES(middle, first, last));
}

static void lower_fused_matmul(lowering *l) {
    onnx_value *a = batch_transposed(l, source_input(l, 0), "transBatchA");
    emit_gemm(l, a, batch_transposed(l, source_input(l, 1), "transBatchB"), NULL);
}

static void lower_bias_gelu(lowering *l) {
    emit(l, l->rule->op, emit_plus(l, source_input(l, 0), source_input(l, 1)), NULL);
}

static void emit_layer_norm(lowering *l, onnx_value *x, onnx_value *scale, onnx_value *bias) {
    emit(l, "layer_norm", x, scale);
    l->principal = l->node;
    emit_input(l, 2, bias);
    emit_float(l, "epsilon", source_float(l, "epsilon", default_epsilon));
    emit_output(l, 0);
}

/* The bias is the rule's last input. */
static onnx_value *skip_sum(lowering *l) {
    if (source_output_wanted(l, 1) || source_output_wanted(l, 2))
        lower_refuse(l, "its statistics are not supported: call model.eval() before exporting");
    onnx_value *biased = emit_plus(l, source_input(l, 0), source_input(l, l->rule->max_inputs - 1));
    return emit_result(l, 3, emit(l, "add", biased, source_input(l, 1)));
}

static void lower_skip_layer_norm(lowering *l) {
    emit_layer_norm(l, skip_sum(l), source_input(l, 2), source_input(l, 3));
}

static void lower_skip_rms_norm(lowering *l) {
    emit_rms_norm(l, skip_sum(l), source_input(l, 2), -1,
                  source_float(l, "epsilon", default_epsilon));
    emit_output(l, 0);
}

/* The inputs of EmbedLayerNormalization. The quantised one has no positions, and ends in a scale
 * for each of the five weights and then a zero point for each. */
enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, BIAS, MASK, POSITIONS };
enum { WEIGHT_COUNT = MASK - WORD_TABLE, QUANTIZED_INPUTS = POSITIONS + 2 * WEIGHT_COUNT };

static bool is_quantized(const lowering *l) {
    return l->rule->max_inputs == QUANTIZED_INPUTS;
}

static onnx_value *embedding_weights(lowering *l, size_t index) {
    size_t scale = POSITIONS + index - WORD_TABLE;
    onnx_value *weights = source_needed(l, index);
    if (!is_quantized(l))
        return weights;
    return emit_dequantize(l, weights, source_needed(l, scale),
                           source_input(l, scale + WEIGHT_COUNT));
}

static void lower_embed_layer_norm(lowering *l) {
    onnx_value *words = source_input(l, WORDS);
    onnx_value *mask = source_input(l, MASK);
    source_attribute(l, "mask_index_type", KIND_INT);
    /* Output 1 counts each row's tokens, and is zero without a mask. */
    mask = mask ? emit_cast(l, emit_test(l, "equal", mask, emit_number_like(l, 1, mask)), ONNX_I32)
                : emit_with_number(l, "mul", words, 0);
    emit_result(l, 1, emit_reduce_axis(l, "sum", mask, 1));
    onnx_value *positions = is_quantized(l) ? NULL : source_input(l, POSITIONS);
    positions = positions ? positions : emit_iota(l, emit_size(l, words, 1));
    onnx_value *sum = emit_gather(l, embedding_weights(l, WORD_TABLE), words, 0);
    sum = emit(l, "add", sum, emit_gather(l, embedding_weights(l, POSITION_TABLE), positions, 0));
    onnx_value *segments = source_input(l, SEGMENTS);
    if (segments)
        sum = emit(l, "add", sum, emit_gather(l, embedding_weights(l, SEGMENT_TABLE), segments, 0));
    sum = emit_result(l, 2, sum);
    onnx_value *scale = embedding_weights(l, SCALE);
    emit_layer_norm(l, sum, scale, embedding_weights(l, BIAS));
}

const lowering_rule onnx_fused_rules[] = {
    {MICROSOFT "FusedConv", lower_fused_conv, NULL, FLOATS, 2, 4},
    {MICROSOFT "FusedGemm", lower_fused_gemm, NULL, FLOATS, 2, 3},
    {MICROSOFT "FusedMatMul", lower_fused_matmul, NULL, FLOATS, 2, 2},
    {MICROSOFT "Gelu", lower_bias_gelu, "gelu", FLOATS, 1, 1},
    {MICROSOFT "BiasGelu", lower_bias_gelu, "gelu", FLOATS, 2, 2},
    {MICROSOFT "FastGelu", lower_bias_gelu, "gelu_tanh", FLOATS, 1, 2},
    {MICROSOFT "SkipLayerNormalization", lower_skip_layer_norm, NULL, FLOATS, 3, 5},
    {MICROSOFT "SkipSimplifiedLayerNormalization", lower_skip_rms_norm, NULL, FLOATS, 3, 4},
    {MICROSOFT "EmbedLayerNormalization", lower_embed_layer_norm, NULL, INDICES, 1, 9},
    {MICROSOFT "QEmbedLayerNormalization", lower_embed_layer_norm, NULL, INDICES, 1,
     QUANTIZED_INPUTS},
    {0},
};
