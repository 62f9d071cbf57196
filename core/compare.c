/* Judging a step's result against the reference, by the measure and bounds of docs/accuracy.md. */
#include "verify.h"

#include <float.h>
#include <math.h>

#define F32_BOUND 1e-5
#define WINOGRAD_BOUND 5e-5
#define F32_MODEL_BOUND 1e-4
#define F16_BOUND 2e-3
#define F16_MODEL_BOUND 1e-2
enum { SENSITIVITY_TRIALS = 8 };

typedef struct trial {
    graft_executor *executor;
    const step *step;
    const graft_tensor *seen;
    size_t count;
    region *scratch;
} trial;

typedef struct distance {
    double absolute, norm; /* of the difference, and of the reference */
    size_t worst;          /* element */
} distance;

static bool sums_floats(const graft_node *each) {
    return graft_choice_index("conv|matmul|reduce|pool|resize|batch_norm|group_norm|layer_norm",
                              each->op, strlen(each->op)) >= 0;
}

/* One op's bound for each node that sums, up to the bound of a whole model. */
static double bound_for(const step *judged) {
    bool coarse = judged->accuracy == GRAFT_ACCURACY_TF32;
    double sums = 0;
    for (const operand *each = judged->operands; each; each = each->next)
        coarse |= each->tensor.dtype == GRAFT_F16;
    for (size_t i = 0; i < judged->call.node_count; i++)
        sums += sums_floats(judged->call.nodes[i]);
    double one = coarse                                        ? F16_BOUND
                 : judged->accuracy == GRAFT_ACCURACY_WINOGRAD ? WINOGRAD_BOUND
                                                               : F32_BOUND;
    return fmin(one * fmax(sums, 1), coarse ? F16_MODEL_BOUND : F32_MODEL_BOUND);
}

/* A dense, plain copy. Floats may change their type, and be nudged by a random relative amount. */
static bool copy_plain(graft_tensor *to, const graft_tensor *from, graft_dtype dtype, double nudge,
                       uint64_t *random, region *scratch) {
    graft_tensor same = graft_tensor_make(from->dtype, from->rank, from->shape);
    *to = graft_tensor_make(dtype, from->rank, from->shape);
    to->data = graft_region_block(scratch, graft_tensor_bytes(to));
    same.data =
        dtype == from->dtype ? to->data : graft_region_block(scratch, graft_tensor_bytes(&same));
    if (!to->data || !same.data || !from->data)
        return to->data && same.data;
    graft_tensor_copy(&same, from);
    size_t count = graft_is_float(dtype) && (nudge != 0 || dtype != from->dtype)
                       ? (size_t)graft_element_count(to)
                       : 0;
    for (size_t i = 0; i < count; i++) {
        *random = *random * 6364136223846793005U + 1442695040888963407U;
        graft_element_set(to->data, dtype, i,
                          graft_element_get(same.data, same.dtype, i) *
                              (*random >> 63 ? 1 + nudge : 1 - nudge));
    }
    return true;
}

static size_t index_of(const trial *test, const graft_tensor *wanted) {
    size_t index = 0;
    for (const operand *each = test->step->operands; &each->tensor != wanted; each = each->next)
        index++;
    return index;
}

static graft_status run_node(const trial *test, const graft_node *shown, graft_tensor *tensors,
                             graft_reason *why) {
    size_t count = shown->input_count + shown->output_count;
    graft_tensor **links = NEW(test->scratch, graft_tensor *, count);
    if (!links)
        return GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const graft_tensor *wanted =
            i < shown->input_count ? shown->inputs[i] : shown->outputs[i - shown->input_count];
        links[i] = wanted ? &tensors[index_of(test, wanted)] : NULL;
    }
    graft_node own = *shown;
    own.inputs = links;
    own.outputs = links + shown->input_count;
    return graft_reference_run(&test->executor->program, &own, &test->executor->crew.workers, why);
}

/* One tensor for each operand. A fused step may keep its own values in f32, and so does this. */
static graft_status run_reference(const trial *test, double nudge, uint64_t seed,
                                  graft_tensor **results, graft_reason *why) {
    graft_tensor *tensors = *results = NEW(test->scratch, graft_tensor, test->count);
    const operand *each = test->step->operands;
    for (size_t i = 0; tensors && i < test->count; i++, each = each->next) {
        graft_tensor given = test->seen[i];
        bool widened = given.dtype == GRAFT_F16 && (test->step->call.node_count > 1 || nudge != 0);
        given.data = each->written ? NULL : given.data;
        if (!copy_plain(&tensors[i], &given, widened ? GRAFT_F32 : given.dtype, nudge, &seed,
                        test->scratch))
            return GRAFT_OUT_OF_MEMORY;
        tensors[i].constant = each->constant ? tensors[i].data : NULL;
    }
    graft_status status = tensors ? GRAFT_OK : GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; status == GRAFT_OK && i < test->step->call.node_count; i++)
        status = run_node(test, test->step->call.nodes[i], tensors, why);
    return status;
}

/* `rounded_as` is the type that the reference's values would have been stored in. */
static distance measure(const graft_tensor *result, const graft_tensor *reference,
                        graft_dtype rounded_as) {
    distance found = {0, 0, 0};
    double largest = 0;
    for (size_t i = 0; i < (size_t)graft_element_count(result); i++) {
        double got = graft_element_get(result->data, result->dtype, i);
        double wanted = graft_element_get(reference->data, reference->dtype, i);
        if (rounded_as == GRAFT_F16)
            wanted = graft_f16_to_f32(graft_f32_to_f16((float)wanted));
        bool same = result->dtype == GRAFT_I64 ? ((const int64_t *)result->data)[i] ==
                                                     ((const int64_t *)reference->data)[i]
                                               : got == wanted || (isnan(got) && isnan(wanted));
        double gap = same ? 0 : fabs(got - wanted);
        if (!same && (!graft_is_float(result->dtype) || isnan(gap)))
            gap = INFINITY;
        /* A backend may flush denormals. */
        gap = gap < FLT_MIN ? 0 : gap;
        found.absolute += gap * gap;
        found.norm += isfinite(wanted) ? wanted * wanted : 0;
        found.worst = gap > largest ? i : found.worst;
        largest = fmax(gap, largest);
    }
    return (distance){sqrt(found.absolute), sqrt(found.norm), found.worst};
}

static double relative(distance found) {
    return found.norm > 0 ? found.absolute / found.norm : found.absolute;
}

static bool adds_terms(const graft_node *each) {
    return graft_is_op(each, "conv") || graft_is_op(each, "matmul") ||
           graft_has_function(each, "sum") || graft_has_function(each, "mean") ||
           graft_has_function(each, "average");
}

/* A sum that is zero, but for rounding, has no size to measure an error against. If the step's last
 * node makes one, then it and the error must both be within the bound of the sum of its terms'
 * magnitudes. */
static graft_status is_zero_among_terms(const trial *test, size_t index, distance found,
                                        graft_reason *why) {
    const graft_node *last = test->step->call.nodes[test->step->call.node_count - 1];
    if (!adds_terms(last) || index_of(test, last->outputs[0]) != index)
        return GRAFT_MISMATCH;
    graft_tensor *tensors;
    graft_status status = run_reference(test, 0, 0, &tensors, why);
    for (size_t i = 0; status == GRAFT_OK && i < last->input_count; i++) {
        const graft_tensor *term =
            last->inputs[i] ? &tensors[index_of(test, last->inputs[i])] : NULL;
        for (size_t j = 0; term && j < (size_t)graft_element_count(term); j++)
            graft_element_set(term->data, term->dtype, j,
                              fabs(graft_element_get(term->data, term->dtype, j)));
    }
    if (status != GRAFT_OK || (status = run_node(test, last, tensors, why)) != GRAFT_OK)
        return status;
    double allowed = F32_BOUND * measure(&tensors[index], &tensors[index], GRAFT_F32).norm;
    return found.norm <= allowed && found.absolute <= allowed ? GRAFT_OK : GRAFT_MISMATCH;
}

/* Where sums cancel, the result is small against its terms and no backend can meet the relative
 * bound. Then the error must instead be no more than what the reference itself gives for inputs
 * that are off by a quarter of the bound. For a result that does not cancel, this allows less. */
static graft_status is_within_sensitivity(const trial *test, size_t index,
                                          const graft_tensor *reference, double error,
                                          graft_reason *why) {
    const step *judged = test->step;
    if (judged->call.node_count == 1 && !sums_floats(judged->call.nodes[0]))
        return GRAFT_MISMATCH;
    graft_status status = GRAFT_MISMATCH;
    for (uint64_t seed = 1; status == GRAFT_MISMATCH && seed <= SENSITIVITY_TRIALS; seed++) {
        region mark = *test->scratch;
        graft_tensor *nudged;
        status = run_reference(test, bound_for(judged) / 4, seed, &nudged, why);
        double moved =
            status == GRAFT_OK ? measure(&nudged[index], reference, GRAFT_F32).absolute : 0;
        if (status == GRAFT_OK && !(isfinite(moved) && error <= moved))
            status = GRAFT_MISMATCH;
        graft_region_rewind(test->scratch, mark);
        /* Many elements average out, so for them one trial is as good as any number. */
        if (graft_element_count(reference) > 4096)
            break;
    }
    return status;
}

static void describe(const step *judged, const graft_tensor *result, const graft_tensor *reference,
                     distance found, graft_reason *why) {
    int64_t position[GRAFT_MAX_RANK] = {0};
    int64_t rest = (int64_t)found.worst;
    for (int axis = 0; axis < result->rank && result->strides[axis]; axis++) {
        position[axis] = rest / result->strides[axis];
        rest %= result->strides[axis];
    }
    graft_fail(why, GRAFT_MISMATCH, NULL,
               "its result%s is off by %.3g where %.0e is allowed; element %s is %.9g, not %.9g",
               judged->call.node_count > 1 ? ", when fused with the nodes after it," : "",
               relative(found), bound_for(judged),
               graft_shape_phrase(position, (size_t)result->rank).text,
               graft_element_get(result->data, result->dtype, found.worst),
               graft_element_get(reference->data, reference->dtype, found.worst));
}

static bool has_oracle(const graft_executor *executor, const step *judged) {
    for (size_t i = 0; i < judged->call.node_count; i++)
        if (strchr(judged->call.nodes[i]->op, '.'))
            return false;
    return judged->by->backend != executor->program.reference;
}

graft_status graft_compare_step(graft_executor *executor, step *judged, const graft_tensor *seen,
                                size_t count, region *scratch, graft_reason *why) {
    trial test = {executor, judged, seen, count, scratch};
    graft_tensor *reference = NULL;
    graft_status status =
        has_oracle(executor, judged) ? run_reference(&test, 0, 0, &reference, why) : GRAFT_OK;
    judged->error = 0;
    judged->not_finite = false;
    const operand *each = judged->operands;
    for (size_t i = 0; status == GRAFT_OK && i < count; i++, each = each->next) {
        graft_tensor result;
        if (!each->written || !seen[i].data)
            continue;
        if (!copy_plain(&result, &seen[i], seen[i].dtype, 0, &(uint64_t){0}, scratch))
            return GRAFT_OUT_OF_MEMORY;
        for (size_t j = 0; j < (size_t)graft_element_count(&result); j++)
            judged->not_finite |= !isfinite(graft_element_get(result.data, result.dtype, j));
        if (!reference)
            continue;
        distance found = measure(&result, &reference[i], result.dtype);
        judged->error = fmax(judged->error, relative(found));
        if (found.absolute <= bound_for(judged) * found.norm)
            continue;
        status =
            isfinite(found.absolute) ? is_zero_among_terms(&test, i, found, why) : GRAFT_MISMATCH;
        if (status == GRAFT_MISMATCH && isfinite(found.absolute))
            status = is_within_sensitivity(&test, i, &reference[i], found.absolute, why);
        if (status == GRAFT_MISMATCH)
            describe(judged, &result, &reference[i], found, why);
    }
    return status;
}
