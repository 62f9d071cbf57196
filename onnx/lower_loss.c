/* Lowers the losses that score a model's guess at a class. */
#include "lowering.h"

/* Output 0: the negative log likelihood of input 1's classes, with input 2's weights. */
static void emit_loss(lowering *l, onnx_value *log_chances) {
    static const char *const reductions[] = {SAME("mean"), SAME("sum"), SAME("none"), NULL};
    const char *reduction = source_word(l, "reduction", reductions);
    const Onnx__Attribute *ignore = source_attribute(l, "ignore_index", KIND_INT);
    onnx_value *zero = emit_number_like(l, 0, log_chances);
    onnx_value *classes = emit_cast(l, source_input(l, 1), ONNX_I64);
    onnx_value *ignored =
        ignore ? emit_test(l, "equal", classes, emit_integer(l, ignore->i)) : NULL;
    if (ignored)
        classes = emit_where(l, ignored, emit_integer(l, 0), classes);
    onnx_value *picked = emit(l, "gather_elements", log_chances, emit_unsqueeze(l, classes, 1));
    emit_int(l, "axis", 1);
    onnx_value *weights = source_input(l, 2);
    if (weights) {
        weights = emit_gather(l, weights, classes, 0);
    } else {
        onnx_value *one = emit_number_like(l, 1, log_chances);
        weights = emit(l, "expand", one, emit_shape(l, classes));
    }
    onnx_value *loss = emit(l, "mul", emit(l, "neg", emit_squeeze(l, picked, 1), NULL), weights);
    if (ignored) {
        weights = emit_where(l, ignored, zero, weights);
        loss = emit_where(l, ignored, zero, loss);
    }
    if (strcmp(reduction, "none") != 0)
        loss = emit_reduce_axis(l, "sum", emit_reshape(l, loss, INTS(-1)), 0);
    if (strcmp(reduction, "mean") == 0)
        loss =
            emit(l, "div", loss, emit_reduce_axis(l, "sum", emit_reshape(l, weights, INTS(-1)), 0));
    emit_result(l, 0, loss);
}

static void lower_likelihood(lowering *l) {
    emit_loss(l, source_input(l, 0));
}

static void lower_cross_entropy(lowering *l) {
    onnx_value *log_chances = emit_with_inputs(l, "softmax", 1);
    emit_int(l, "axis", 1);
    emit_flag(l, "log", true);
    emit_loss(l, emit_result(l, 1, log_chances));
}

const lowering_rule onnx_loss_rules[] = {
    {"NegativeLogLikelihoodLoss", lower_likelihood, NULL, FLOATS, 2, 3},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, NULL, FLOATS, 2, 3},
    {0},
};
