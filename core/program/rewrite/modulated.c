/* Modulated convolution, as in StyleGAN2: weights are scaled per sample, and the batch is convolved
 * as groups. That equals scaling each sample's input and output around one convolution with the
 * shared weights, which can then be packed, and no per-sample weights are ever written. */
#include "loader/deny.h"
#include "program/rewrite/rules.h"

enum { MOST_FACTORS = 4 };

/* Per-sample weights are [batch, A, B, kernel...]. A factor varies along the batch and one of
 * these. */
enum { AXIS_A = 1, AXIS_B = 2 };

typedef struct factor {
    value *scale;
    const char *function; /* mul or div */
    int axis;             /* as the final weights have it; 0 if it varies along neither */
    int64_t batch, channels;
} factor;

typedef struct modulation {
    value *shared;
    bool swapped; /* A and B are the other way round in `shared` */
    factor factors[MOST_FACTORS];
    size_t count;
} modulation;

/* A value's size along an axis, when it is broadcast to this rank. */
static int64_t size_along(const value *of, int rank, int axis) {
    int own = axis - (rank - of->tensor.rank);
    return own < 0 ? 1 : of->tensor.shape[own];
}

static bool has_all_but_batch(const value *of, const graft_tensor *whole) {
    for (int axis = 1; axis < whole->rank; axis++)
        if (size_along(of, whole->rank, axis) != whole->shape[axis])
            return false;
    return true;
}

static bool take_factor(modulation *found, int rank) {
    const node *product = graft_made_by(found->shared, "mul");
    bool divides = !product && (product = graft_made_by(found->shared, "div"));
    if (!product || found->count == MOST_FACTORS || found->shared->tensor.rank != rank)
        return false;
    for (size_t side = 0; side < (divides ? 1 : 2); side++) {
        value *scale = input_of(product, !side);
        int64_t batch = size_along(scale, rank, 0);
        int64_t channels = graft_element_count(&scale->tensor) / batch;
        int axis = channels == 1                                 ? 0
                   : channels == size_along(scale, rank, AXIS_A) ? AXIS_A
                                                                 : AXIS_B;
        if ((axis && channels != size_along(scale, rank, axis)) ||
            !has_all_but_batch(input_of(product, side), &found->shared->tensor))
            continue;
        found->factors[found->count++] =
            (factor){scale, divides ? "div" : "mul",
                     axis && found->swapped ? AXIS_A + AXIS_B - axis : axis, batch, channels};
        found->shared = input_of(product, side);
        return true;
    }
    return false;
}

static bool take_swap(modulation *found, int rank) {
    const node *transpose = graft_made_by(found->shared, "transpose");
    if (!transpose || found->swapped || found->shared->tensor.rank != rank)
        return false;
    const int64_t *perm = graft_attr_ints(&transpose->bound, "perm");
    for (int axis = 0; axis < rank; axis++)
        if (perm[axis] != (axis == AXIS_A ? AXIS_B : axis == AXIS_B ? AXIS_A : axis))
            return false;
    found->swapped = true;
    found->shared = input_of(transpose, 0);
    return true;
}

static bool take_apart(value *weights, modulation *found) {
    int rank = weights->tensor.rank;
    *found = (modulation){.shared = weights};
    if (rank < 4 || !graft_is_float(weights->tensor.dtype) ||
        !graft_element_count(&weights->tensor))
        return false;
    while (take_factor(found, rank) || take_swap(found, rank)) {
    }
    return found->count && size_along(found->shared, rank, 0) == 1;
}

/* The shared weights as [A, B, kernel...]. */
static value *shared_weights(rewriter *work, const modulation *found, const graft_tensor *whole) {
    int64_t shape[GRAFT_MAX_RANK];
    const int64_t perm[GRAFT_MAX_RANK] = {1, 0, 2, 3, 4, 5, 6, 7};
    int rank = whole->rank - 1;
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = whole->shape[1 + (found->swapped ? perm[axis] : axis)];
    value *weights = graft_view(work, found->shared, rank, shape);
    return found->swapped ? graft_make(work, "transpose", weights, NULL, NULL,
                                       &INTS("perm", rank, perm), 1, NULL)
                          : weights;
}

static value *per_sample(rewriter *work, value *of, int rank, int64_t batch, int64_t channels) {
    return graft_view(work, of, rank, (int64_t[GRAFT_MAX_RANK]){batch, channels, 1, 1, 1, 1, 1, 1});
}

static value *scale_by(rewriter *work, value *x, const modulation *found, int in_axis, bool inputs,
                       int rank) {
    for (size_t i = found->count; i-- > 0;) {
        const factor *each = &found->factors[i];
        if ((each->axis == in_axis) == inputs)
            x = graft_apply(work, each->function, x,
                            per_sample(work, each->scale, rank, each->batch, each->channels));
    }
    return x;
}

value *graft_share_modulated_weights(rewriter *work) {
    node *conv = work->at;
    /* The host knows this node as a grouped one, and expects a rule on `groups` to move it. */
    if (!graft_is_op(&conv->bound, "conv") ||
        (work->built->first_backend &&
         graft_denies(work->built->deny_rules, work->built->first_backend, conv->op, &conv->bound,
                      NULL)))
        return NULL;
    const graft_tensor *x = conv->bound.inputs[0];
    const graft_tensor *stacked = conv->bound.inputs[1];
    const graft_tensor *y = conv->bound.outputs[0];
    value *weights = viewed(input_of(conv, 1));
    const graft_tensor *whole = &weights->tensor;
    int64_t batch = graft_attr_int(&conv->bound, "groups");
    modulation found;
    if (x->shape[0] != 1 || whole->rank != stacked->rank + 1 || whole->shape[0] != batch ||
        memcmp(whole->shape + AXIS_B, stacked->shape + 1,
               (size_t)(stacked->rank - 1) * sizeof(int64_t)) != 0 ||
        !take_apart(weights, &found))
        return NULL;

    int in_axis = graft_attr_int(&conv->bound, "transposed") ? AXIS_A : AXIS_B;
    graft_tensor samples = *x;
    samples.shape[0] = batch;
    samples.shape[1] /= batch;
    value *shared = shared_weights(work, &found, whole);
    value *result = graft_view(work, input_of(conv, 0), x->rank, samples.shape);
    result = scale_by(work, result, &found, in_axis, true, x->rank);
    result = graft_remake_conv(work, conv, result, shared, NULL, &INT("groups", 1));
    result = scale_by(work, result, &found, in_axis, false, x->rank);
    if (input_of(conv, 2))
        result =
            graft_apply(work, "add", result,
                        per_sample(work, input_of(conv, 2), x->rank, batch, y->shape[1] / batch));
    return graft_view(work, result, y->rank, y->shape);
}

static value *squared_value(const value *of) {
    double exponent;
    const node *mul = graft_made_by(of, "mul");
    const node *pow = graft_made_by(of, "pow");
    if (mul && input_of(mul, 0) == input_of(mul, 1))
        return input_of(mul, 0);
    return pow && graft_scalar_of(input_of(pow, 1), input_of(pow, 0), &exponent) && exponent == 2
               ? input_of(pow, 0)
               : NULL;
}

/* The sum of (weights * style)^2 over the inputs and the kernel is style^2 times a matrix that the
 * shared weights alone decide. */
value *graft_simplify_demodulation(rewriter *work) {
    node *sum = work->at;
    bool sums = graft_is_op(&sum->bound, "reduce") && graft_has_function(&sum->bound, "sum");
    value *weights = sums ? squared_value(input_of(sum, 0)) : NULL;
    modulation found;
    if (!weights || !take_apart(weights, &found) || found.count != 1 || found.swapped)
        return NULL;
    const graft_tensor *whole = &weights->tensor;
    const factor *style = &found.factors[0];
    const graft_attr *axes = graft_attr_find(&sum->bound, "axes");
    if (axes->count != (size_t)whole->rank - 2 || axes->ints[0] != style->axis || !style->axis ||
        axes->ints[1] != AXIS_B + 1 || strcmp(style->function, "mul") != 0)
        return NULL;

    int64_t flat[] = {whole->shape[AXIS_A], whole->shape[AXIS_B], -1};
    flat[2] = graft_element_count(whole) / (whole->shape[0] * flat[0] * flat[1]);
    graft_attr over_kernel[] = {WORD("function", "l2"), INT("axes", 2), INT("keep_dims", 0)};
    value *norms = graft_make(work, "reduce", graft_view(work, found.shared, 3, flat), NULL, NULL,
                              over_kernel, COUNT_OF(over_kernel), NULL);
    value *energies = graft_apply(work, "mul", norms, norms);
    value *styles = per_sample(work, style->scale, 2, style->batch, style->channels);
    value *sums_of_squares =
        graft_make(work, "matmul", graft_apply(work, "mul", styles, styles), energies, NULL,
                   &INT("transpose_b", style->axis == AXIS_B), 1, sum);
    return graft_view(work, sums_of_squares, output_of(sum)->tensor.rank,
                      output_of(sum)->tensor.shape);
}
