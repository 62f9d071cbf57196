/* Recognising what an exporter has spelled out with `reduce`. */
#include "program/rewrite/rules.h"

/* What a value is the mean of, over `*axis` and all after it. An axis below 0 admits any, and is
 * set. */
static value *averaged(const value *of, int64_t *axis) {
    const node *mean = graft_made_by(of, "reduce");
    if (!mean || !graft_has_function(&mean->bound, "mean") ||
        !graft_attr_int(&mean->bound, "keep_dims"))
        return NULL;
    const graft_attr *axes = graft_attr_find(&mean->bound, "axes");
    int64_t first = of->tensor.rank - (int64_t)axes->count;
    if (!axes->count || axes->ints[0] != first || (*axis >= 0 && *axis != first))
        return NULL;
    *axis = first;
    return input_of(mean, 0);
}

/* x, if the value is x less its mean. */
static value *centred(const value *of, int64_t *axis) {
    value *x = graft_argument_of(of, "sub");
    return x && averaged(input_of(of->producer, 1), axis) == x ? x : NULL;
}

static value *squared(const value *of) {
    double exponent = 0;
    value *base = graft_beside_scalar(of, "pow", &exponent);
    if (base)
        return exponent == 2 ? base : NULL;
    base = graft_argument_of(of, "mul");
    return base && input_of(of->producer, 1) == base ? base : NULL;
}

static value *normalise(rewriter *work, const value *dividend, const value *divisor) {
    int64_t axis = -1;
    double epsilon = 0;
    value *x = centred(dividend, &axis);
    const value *variance =
        graft_beside_scalar(graft_argument_of(divisor, "sqrt"), "add", &epsilon);
    if (!x || !(epsilon > 0 && epsilon <= 1) || !graft_element_count(&x->tensor) ||
        centred(squared(averaged(variance, &axis)), &axis) != x)
        return NULL;
    graft_attr attrs[] = {INT("axis", axis), FLOAT("epsilon", epsilon)};
    return graft_make(work, "layer_norm", x, NULL, NULL, attrs, COUNT_OF(attrs), work->at);
}

value *graft_recognise_layer_norm(rewriter *work) {
    const value *output = output_of(work->at);
    if (graft_made_by(output, "div"))
        return normalise(work, input_of(work->at, 0), input_of(work->at, 1));
    value *result = NULL;
    for (size_t side = 0; graft_made_by(output, "mul") && !result && side < 2; side++)
        result = normalise(work, input_of(work->at, side),
                           graft_argument_of(input_of(work->at, !side), "reciprocal"));
    return result;
}

/* A layer norm takes a constant of its rows' shape as its scale, and then another as its bias. */
value *graft_absorb_norm_affine(rewriter *work) {
    const value *output = output_of(work->at);
    bool scales = graft_made_by(output, "mul");
    for (size_t side = 0; (scales || graft_made_by(output, "add")) && side < 2; side++) {
        const value *rows = input_of(work->at, side);
        value *operand = input_of(work->at, !side);
        node *norm = graft_made_by(rows, "layer_norm");
        if (!norm || rows->readers != 1 || !operand->constant || input_of(norm, 2) ||
            scales != !input_of(norm, 1))
            continue;
        int64_t axis = graft_attr_int(&norm->bound, "axis");
        if (operand->tensor.rank == rows->tensor.rank - axis &&
            memcmp(operand->tensor.shape, rows->tensor.shape + axis,
                   (size_t)operand->tensor.rank * sizeof axis) == 0)
            return graft_make(work, "layer_norm", input_of(norm, 0),
                              scales ? operand : input_of(norm, 1), scales ? NULL : operand,
                              norm->bound.attrs, norm->bound.attr_count, norm);
    }
    return NULL;
}

/* A sum over the first axis of tensors, each times a number, is a row times a matrix. That is how
 * the weights of experts are blended, and the terms then need no memory. */
value *graft_recognise_blend(rewriter *work) {
    enum { FEWEST_ELEMENTS = 1024 };
    const graft_node *sum = &work->at->bound;
    const graft_tensor *result = sum->outputs[0];
    const value *terms = input_of(work->at, 0);
    if (!graft_is_op(sum, "reduce") || !graft_has_function(sum, "sum") ||
        result->dtype != GRAFT_F32 || !graft_made_by(terms, "mul") || terms->readers != 1 ||
        graft_attr_find(sum, "axes")->count != 1)
        return NULL;
    int64_t axis = graft_attr_int(sum, "axes"), count = terms->tensor.shape[axis];
    int64_t inner = 1, size = graft_element_count(result);
    for (int64_t later = axis + 1; later < terms->tensor.rank; later++)
        inner *= terms->tensor.shape[later];
    for (size_t side = 0; inner == size && size >= FEWEST_ELEMENTS && count && side < 2; side++) {
        value *factors = input_of(terms->producer, side), *parts = input_of(terms->producer, !side);
        int64_t own_axis = axis - (terms->tensor.rank - factors->tensor.rank);
        if (own_axis < 0 || factors->tensor.shape[own_axis] != count ||
            graft_element_count(&factors->tensor) != count ||
            graft_element_count(&parts->tensor) != count * size)
            continue;
        value *row = graft_view(work, factors, 2, (int64_t[]){1, count});
        value *matrix = graft_view(work, parts, 2, (int64_t[]){count, size});
        return graft_view(work, graft_make(work, "matmul", row, matrix, NULL, NULL, 0, work->at),
                          result->rank, result->shape);
    }
    return NULL;
}
