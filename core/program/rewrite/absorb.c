/* Absorbing a neighbour into a convolution or a matrix product. */
#include "program/fold.h"
#include "program/precision.h"
#include "program/rewrite/rules.h"

#include <math.h>

value *graft_absorb_padding(rewriter *work) {
    node *conv = work->at;
    const node *pad =
        graft_is_op(&conv->bound, "conv") ? graft_made_by(input_of(conv, 0), "pad") : NULL;
    if (!pad || graft_attr_int(&conv->bound, "transposed") ||
        strcmp(graft_attr_string(&pad->bound, "mode"), "constant") != 0 ||
        graft_attr_float(&pad->bound, "value") != 0 || !graft_element_count(pad->bound.inputs[0]))
        return NULL;
    int rank = output_of(pad)->tensor.rank;
    const int64_t *added = graft_attr_ints(&pad->bound, "padding");
    const int64_t *own = graft_attr_ints(&conv->bound, "padding");
    int64_t padding[2 * GRAFT_MAX_RANK];
    int count = 0;
    for (int i = 0; i < 2 * rank; i++) {
        bool is_spatial = i % rank >= 2;
        if (added[i] < 0 || (added[i] && !is_spatial) || added[i] > INT16_MAX)
            return NULL;
        if (is_spatial) {
            padding[count] = own[count] + added[i];
            count++;
        }
    }
    return graft_remake_conv(work, conv, input_of(pad, 0), input_of(conv, 1), input_of(conv, 2),
                             &INTS("padding", count, padding));
}

/* The conv that computes a value for this reader alone, if its weights and bias are constants. */
static node *sole_constant_conv(const program *built, const value *of) {
    node *conv = graft_made_by(of, "conv");
    return conv && built->reference.plugin && of->readers == 1 && input_of(conv, 1)->constant &&
                   (!input_of(conv, 2) || input_of(conv, 2)->constant)
               ? conv
               : NULL;
}

/* As a bias, a mask or a large offset would keep the whole layer out of f16. */
static bool stays_apart(const rewriter *work, const value *addend) {
    return !addend->constant || (prefers_f16(work->built) && graft_swamps_f16(addend));
}

/* A finite constant that varies along the channels at most, as f32 of shape [channels]. */
static value *per_channel(rewriter *work, value *of, const graft_tensor *output) {
    int64_t count = graft_element_count(&of->tensor);
    int axis = of->tensor.rank - output->rank + 1;
    if (stays_apart(work, of) || of->tensor.rank > output->rank ||
        (count != 1 && (axis < 0 || of->tensor.shape[axis] != count || count != output->shape[1])))
        return NULL;
    for (size_t i = 0; i < (size_t)count; i++)
        if (!isfinite(graft_element_get(of->constant->values, of->tensor.dtype, i)))
            return NULL;
    value *flat = graft_view(work, graft_cast(work, of, GRAFT_F32), 1, &count);
    return graft_make(work, "expand", flat, NULL, NULL, &INT("shape", output->shape[1]), 1, NULL);
}

/* Output channels are axis 0 of forward weights, and axis 1 within each group of transposed ones.
 */
static value *scale_weights(rewriter *work, const node *conv, value *scale) {
    value *weights = input_of(conv, 1);
    const graft_tensor *type = &weights->tensor;
    int64_t groups = graft_attr_int(&conv->bound, "groups");
    bool transposed = graft_attr_int(&conv->bound, "transposed");
    int64_t out = output_of(conv)->tensor.shape[1] / groups;
    int64_t before = transposed ? type->shape[0] / groups : 1;
    int64_t split[] = {groups, before, out, graft_element_count(type) / (groups * before * out)};
    value *scaled =
        graft_apply(work, "mul", graft_view(work, graft_cast(work, weights, GRAFT_F32), 4, split),
                    graft_view(work, scale, 4, (int64_t[]){groups, 1, out, 1}));
    return graft_view(work, graft_cast(work, scaled, type->dtype), type->rank, type->shape);
}

/* conv * scale + shift, either of which may be NULL. */
static value *absorb(rewriter *work, node *conv, value *scale, value *shift) {
    value *weights = scale ? scale_weights(work, conv, scale) : input_of(conv, 1);
    value *bias = graft_cast(work, input_of(conv, 2), GRAFT_F32);
    bias = bias && scale ? graft_apply(work, "mul", bias, scale) : bias;
    bias = bias && shift ? graft_apply(work, "add", bias, shift) : bias ? bias : shift;
    return graft_remake_conv(work, conv, input_of(conv, 0), weights,
                             graft_cast(work, bias, output_of(conv)->tensor.dtype), NULL);
}

static value *absorb_batch_norm(rewriter *work, node *conv) {
    enum { SCALE = 1, BIAS, MEAN, VARIANCE, INPUTS };
    value *wide[INPUTS];
    for (size_t i = SCALE; i < INPUTS; i++)
        if (!input_of(work->at, i)->constant)
            return NULL;
    for (size_t i = SCALE; i < INPUTS; i++)
        wide[i] = graft_cast(work, input_of(work->at, i), GRAFT_F32);
    value *epsilon =
        graft_literal(work->built, (float)graft_attr_float(&work->at->bound, "epsilon"));
    value *deviation =
        graft_apply(work, "sqrt", graft_apply(work, "add", wide[VARIANCE], epsilon), NULL);
    value *scale = graft_apply(work, "div", wide[SCALE], deviation);
    return absorb(
        work, conv, scale,
        graft_apply(work, "sub", wide[BIAS], graft_apply(work, "mul", wide[MEAN], scale)));
}

value *graft_absorb_affine(rewriter *work) {
    const value *output = output_of(work->at);
    /* A factor alone could push f16 weights out of their narrow range. */
    bool scales = graft_made_by(output, "mul") && output->tensor.dtype == GRAFT_F32 &&
                  !prefers_f16(work->built);
    bool normalises = graft_is_op(&work->at->bound, "batch_norm");
    if (!scales && !normalises && !graft_made_by(output, "add"))
        return NULL;
    for (size_t side = 0; side < (normalises ? 1 : 2); side++) {
        node *conv = sole_constant_conv(work->built, input_of(work->at, side));
        if (!conv || !graft_element_count(conv->bound.inputs[1]))
            continue;
        if (normalises)
            return absorb_batch_norm(work, conv);
        value *operand = per_channel(work, input_of(work->at, !side), &output_of(conv)->tensor);
        if (operand)
            return absorb(work, conv, scales ? operand : NULL, scales ? NULL : operand);
    }
    return NULL;
}

/* A positive factor or an offset, of one number, passes back through a clamp by moving its bounds.
 */
value *graft_absorb_through_clamp(rewriter *work) {
    const value *output = output_of(work->at);
    double number = 0, factor = 1, offset = 0;
    const value *clamped = graft_beside_scalar(output, "add", &offset);
    if (!clamped && !(clamped = graft_beside_scalar(output, "mul", &factor)) &&
        (clamped = graft_beside_scalar(output, "div", &number)))
        factor = 1 / number;
    if (!clamped)
        return NULL;
    const node *relu = graft_made_by(clamped, "relu");
    const node *clamp = relu ? relu : graft_made_by(clamped, "clip");
    node *conv = clamp ? sole_constant_conv(work->built, input_of(clamp, 0)) : NULL;
    if (!conv || clamped->readers != 1 || output->tensor.dtype != GRAFT_F32 ||
        prefers_f16(work->built) || !(factor > 1e-4 && factor < 1e4) || !(fabs(offset) < 1e4) ||
        !graft_element_count(conv->bound.inputs[1]))
        return NULL;
    bool adds = graft_made_by(output, "add");
    value *literal = graft_literal(work->built, (float)(adds ? offset : factor));
    value *operand = literal ? per_channel(work, literal, &output->tensor) : NULL;
    double low = relu ? 0 : graft_attr_float(&clamp->bound, "alpha");
    double high = relu ? INFINITY : graft_attr_float(&clamp->bound, "beta");
    graft_attr bounds[] = {FLOAT("alpha", (float)(low * factor + offset)),
                           FLOAT("beta", (float)(high * factor + offset))};
    value *moved = absorb(work, conv, adds ? NULL : operand, adds ? operand : NULL);
    if (moved)
        moved->readers = 1; /* the clip, so that the next factor or offset can pass it too */
    return graft_make(work, "clip", moved, NULL, NULL, bounds, COUNT_OF(bounds), work->at);
}

value *graft_absorb_matmul_bias(rewriter *work) {
    const value *output = output_of(work->at);
    for (size_t side = 0; graft_made_by(output, "add") && side < 2; side++) {
        const value *product = input_of(work->at, side);
        value *bias = input_of(work->at, !side);
        node *matmul = graft_made_by(product, "matmul");
        if (matmul && product->readers == 1 && !input_of(matmul, 2) && !stays_apart(work, bias) &&
            graft_same_shape(&product->tensor, &output->tensor))
            return graft_make(work, "matmul", input_of(matmul, 0), input_of(matmul, 1), bias,
                              matmul->bound.attrs, matmul->bound.attr_count, matmul);
    }
    return NULL;
}
