/* Lowers the random ops. Their numbers come from the executor's seed, and not from a node's own. */
#include "lowering.h"

/* The newest node is then a `random` that draws f32 numbers. */
static onnx_value *emit_random(lowering *l, onnx_value *shape) {
    source_attribute(l, "seed", KIND_FLOAT);
    onnx_value *numbers = emit(l, "random", NULL, NULL);
    l->principal = l->node;
    numbers->type = ONNX_F32;
    emit_parameter(l, "shape", 0, shape);
    return numbers;
}

/* Without `dtype`, the type is that of the input, if there is one. */
static void cast_to_dtype(lowering *l, onnx_value *value) {
    onnx_type type = source_type(l, "dtype", source_input(l, 0) ? ONNX_UNKNOWN : ONNX_F32);
    if (type)
        emit_cast(l, value, type);
    else
        emit_cast_like(l, value, source_input(l, 0));
}

static void lower_random(lowering *l) {
    onnx_value *like = source_input(l, 0);
    const Onnx__Attribute *shape = like ? NULL : source_required(l, "shape", KIND_INTS);
    onnx_value *numbers =
        emit_random(l, like ? emit_shape(l, like) : emit_indices(l, shape->ints, shape->n_ints));
    emit_word(l, "distribution", l->rule->op);
    bool normal = strcmp(l->rule->op, "normal") == 0;
    const char *keys[] = {normal ? "mean" : "low", normal ? "scale" : "high"};
    for (size_t i = 0; i < ONNX_COUNT(keys); i++)
        pass_attribute(l, keys[i], KIND_FLOAT, keys[i]);
    cast_to_dtype(l, numbers);
}

static void lower_bernoulli(lowering *l) {
    onnx_value *chance = emit_cast(l, source_input(l, 0), ONNX_F32);
    cast_to_dtype(l, emit_test(l, "less", emit_random(l, emit_shape(l, chance)), chance));
}

/* The Gumbel-max trick: the largest of logit - log(-log(u)) is a sample of the logits' softmax. */
static void lower_multinomial(lowering *l) {
    const float above_zero = 1e-30F;
    onnx_value *logits = emit_unsqueeze(l, emit_cast(l, source_input(l, 0), ONNX_F32), 1);
    onnx_value *samples = emit_indices(l, INTS(1, source_int(l, "sample_size", 1), 1));
    onnx_value *uniform = emit_random(l, emit(l, "mul", emit_shape(l, logits), samples));
    emit_float(l, "low", above_zero);
    onnx_value *noise = emit(l, "log", emit(l, "neg", emit(l, "log", uniform, NULL), NULL), NULL);
    onnx_value *classes = emit(l, "argmax", emit(l, "sub", logits, noise), NULL);
    classes->type = ONNX_I64;
    emit_int(l, "axis", -1);
    emit_flag(l, "keep_dims", false);
    emit_cast(l, classes, source_type(l, "dtype", ONNX_I32));
}

const lowering_rule onnx_random_rules[] = {
    {"RandomNormal", lower_random, "normal", 0, 0, 0},
    {"RandomUniform", lower_random, "uniform", 0, 0, 0},
    {"RandomNormalLike", lower_random, "normal", ANY_TYPE, 1, 1},
    {"RandomUniformLike", lower_random, "uniform", ANY_TYPE, 1, 1},
    {"Bernoulli", lower_bernoulli, NULL, FLOATS, 1, 1},
    {"Multinomial", lower_multinomial, NULL, FLOATS, 1, 1},
    {0},
};
