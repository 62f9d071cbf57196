/* Judging a step's result, or a whole run's, by the measure and bounds of docs/accuracy.md. */
#include "verify.h"

#include <float.h>
#include <math.h>

#define F32_BOUND 1e-5
#define WINOGRAD_BOUND 5e-5
#define F32_MODEL_BOUND 1e-4
#define F16_BOUND 2e-3
#define F16_MODEL_BOUND 1e-2
#define F16_STEP 0x1p-24 /* between its smallest numbers */

typedef struct step_check {
    graft_executor *executor;
    const step *step;
    const graft_tensor *seen;
    size_t count;
    region *scratch;
} step_check;

typedef struct distance {
    double absolute, norm; /* of the difference, and of the reference */
    size_t worst;          /* element */
} distance;

/* ---- The measure and the bounds ---- */

static bool is_custom(const graft_node *each) {
    return strchr(each->op, '.');
}

static bool is_product(const graft_node *each) {
    return graft_is_op(each, "conv") || graft_is_op(each, "matmul");
}

/* A custom op may, for all that is known of it. */
static bool sums_floats(const graft_node *each) {
    return is_custom(each) ||
           graft_choice_index("conv|matmul|reduce|pool|resize|batch_norm|group_norm|layer_norm",
                              each->op, strlen(each->op)) >= 0;
}

static bool has_low_precision(const step *judged) {
    bool low = judged->accuracy == GRAFT_ACCURACY_TF32;
    for (const operand *each = judged->operands; each; each = each->next)
        low |= each->tensor.dtype == GRAFT_F16;
    return low;
}

/* One op's bound for each node that sums, up to the bound of a whole model. */
static double bound_for(const step *judged) {
    bool low = has_low_precision(judged);
    double sums = 0;
    for (size_t i = 0; i < judged->call.node_count; i++)
        sums += sums_floats(judged->call.nodes[i]);
    double one = low                                           ? F16_BOUND
                 : judged->accuracy == GRAFT_ACCURACY_WINOGRAD ? WINOGRAD_BOUND
                                                               : F32_BOUND;
    return fmin(one * fmax(sums, 1), low ? F16_MODEL_BOUND : F32_MODEL_BOUND);
}

static size_t count_of(const graft_tensor *tensor) {
    return (size_t)graft_element_count(tensor);
}

static double element_of(const graft_tensor *tensor, size_t index) {
    return graft_element_get(tensor->data, tensor->dtype, index);
}

/* Infinite where only one of the two is finite. */
static double gap_at(const graft_tensor *result, const graft_tensor *reference, size_t i) {
    double got = element_of(result, i), wanted = element_of(reference, i);
    if (result->dtype == GRAFT_I64)
        return ((const int64_t *)result->data)[i] == ((const int64_t *)reference->data)[i]
                   ? 0
                   : fmax(fabs(got - wanted), 1);
    if (result->dtype == GRAFT_F16)
        wanted = graft_f16_to_f32(graft_f32_to_f16((float)wanted));
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    double gap = fabs(got - wanted);
    /* A backend may flush the denormals of f32, and round those of f16 the other way. */
    return isnan(gap)                                                ? INFINITY
           : gap > (result->dtype == GRAFT_F16 ? F16_STEP : FLT_MIN) ? gap
                                                                     : 0;
}

/* Both are dense and plain. */
static distance measure(const graft_tensor *result, const graft_tensor *reference) {
    distance found = {0, 0, 0};
    double largest = 0;
    for (size_t i = 0, count = count_of(result); i < count; i++) {
        double gap = gap_at(result, reference, i), wanted = element_of(reference, i);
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

/* Integers must be exact. */
static double bound_in(const graft_tensor *result, double for_floats) {
    return graft_is_float(result->dtype) ? for_floats : 0;
}

/* Ends a sentence that `why` has begun with its subject. */
static graft_status mismatch(const graft_tensor *result, const graft_tensor *reference,
                             size_t worst, double error, const char *unit, double bound,
                             graft_reason *why) {
    int64_t position[GRAFT_MAX_RANK] = {0};
    int64_t rest = (int64_t)worst;
    for (int axis = 0; axis < result->rank && result->strides[axis]; axis++) {
        position[axis] = rest / result->strides[axis];
        rest %= result->strides[axis];
    }
    graft_append(why->text, sizeof why->text,
                 " is off by %.3g%s where %.2g is allowed; element %s is %.9g, not %.9g", error,
                 unit, bound, graft_shape_phrase(position, (size_t)result->rank).text,
                 element_of(result, worst), element_of(reference, worst));
    return GRAFT_MISMATCH;
}

static bool flip_coin(uint64_t *random) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return *random >> 63;
}

/* How often to perturb the reference. Many elements average out, so for them once is enough. */
static uint64_t perturbations_for(const graft_tensor *result) {
    return count_of(result) > 4096 ? 1 : 8;
}

/* ---- One step ---- */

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
    size_t count = graft_is_float(dtype) && (nudge != 0 || dtype != from->dtype) ? count_of(to) : 0;
    for (size_t i = 0; i < count; i++)
        graft_element_set(to->data, dtype, i,
                          element_of(&same, i) * (flip_coin(random) ? 1 + nudge : 1 - nudge));
    return true;
}

static size_t index_of(const step_check *test, const graft_tensor *wanted) {
    size_t index = 0;
    for (const operand *each = test->step->operands; &each->tensor != wanted; each = each->next)
        index++;
    return index;
}

static graft_tensor *tensor_at(const graft_node *of, size_t index) {
    return index < of->input_count ? of->inputs[index] : of->outputs[index - of->input_count];
}

/* The reference for a custom op: a plugin on the host that defines it and has a row for the node,
 * other than the one that runs it or one that has failed at it. NULL if there is none. */
static candidate *find_definer(graft_executor *executor, const step *runs, const node *custom) {
    for (size_t i = 0; i < executor->candidates.count; i++) {
        candidate *entry = executor->candidates.items[i];
        const ban *failed = custom->bans;
        while (failed && failed->of != entry)
            failed = failed->next;
        void *only = entry->backend;
        graft_op_definition op;
        if (only && entry != runs->by && !failed && !plugin_of(only)->domain &&
            graft_find_custom_op(&(list){.items = &only, .count = 1}, custom->bound.op, &op) &&
            graft_candidate_reach(executor, entry) && entry->status == GRAFT_OK &&
            graft_table_admits(&entry->session->answer, &custom->bound, false, NULL) >= 0)
            return entry;
    }
    return NULL;
}

/* Runs a prepared step of one node on the plain tensors of `given`, through copies in the types and
 * layouts that the step wants. */
static graft_status run_prepared(step *prepared, const graft_node *given, region *scratch,
                                 graft_reason *why) {
    const graft_node *own = prepared->call.nodes[0];
    graft_tensor plain;
    for (size_t i = 0; i < own->input_count + own->output_count; i++) {
        graft_tensor *wanted = tensor_at(own, i);
        if (!wanted)
            continue;
        size_t bytes = graft_tensor_bytes(wanted);
        wanted->data = graft_region_block(scratch, bytes);
        wanted->buffer = (graft_buffer){.handle = wanted->data, .bytes = bytes};
        if (!wanted->data)
            return GRAFT_OUT_OF_MEMORY;
        if (i >= own->input_count)
            continue;
        if (!copy_plain(&plain, given->inputs[i], wanted->dtype, 0, &(uint64_t){0}, scratch))
            return GRAFT_OUT_OF_MEMORY;
        graft_tensor_copy(wanted, &plain);
    }
    graft_call *call = &prepared->call;
    call->end_part = prepared->part_count;
    if (!(call->workspace.handle = graft_region_block(scratch, call->workspace.bytes)))
        return GRAFT_OUT_OF_MEMORY;
    graft_status status = plugin_of(prepared->by->backend)->run(prepared->kernel, call, why);
    graft_reason_complete(why, status);
    for (size_t i = 0; status == GRAFT_OK && i < own->output_count; i++) {
        if (!copy_plain(&plain, own->outputs[i], given->outputs[i]->dtype, 0, &(uint64_t){0},
                        scratch))
            return GRAFT_OUT_OF_MEMORY;
        graft_tensor_copy(given->outputs[i], &plain);
    }
    return status;
}

static graft_status run_definer(const step_check *test, const node *custom, const graft_node *given,
                                graft_reason *why) {
    graft_executor *executor = test->executor;
    candidate *definer = find_definer(executor, test->step, custom);
    node offered = *custom;
    offered.row = graft_table_admits(&definer->session->answer, &custom->bound, false, NULL);
    offered.as_f16 = false;
    region mark = executor->plan.memory;
    step *prepared;
    graft_status status =
        graft_offer(executor, definer, &(node *){&offered}, 1, true, &prepared, why);
    if (status != GRAFT_OK)
        return status;
    status = run_prepared(prepared, given, test->scratch, why);
    executor->plan.prepared = prepared->prepared_before;
    graft_step_release(prepared);
    graft_region_rewind(&executor->plan.memory, mark);
    return status;
}

/* Runs one of the step's nodes on its reference. `tensors` has one for each operand. */
static graft_status run_node(const step_check *test, size_t index, graft_tensor *tensors,
                             graft_reason *why) {
    const graft_node *shown = test->step->call.nodes[index];
    size_t count = shown->input_count + shown->output_count;
    graft_tensor **links = NEW(test->scratch, graft_tensor *, count);
    if (!links)
        return GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        links[i] = tensor_at(shown, i) ? &tensors[index_of(test, tensor_at(shown, i))] : NULL;
    graft_node own = *shown;
    own.inputs = links;
    own.outputs = links + shown->input_count;
    graft_executor *executor = test->executor;
    return is_custom(shown)
               ? run_definer(test, test->step->nodes[index], &own, why)
               : graft_reference_run(&executor->program, &own, &executor->crew.workers, why);
}

/* One tensor for each operand. A fused step may keep its own values in f32, and so does this. */
static graft_status run_reference(const step_check *test, double nudge, uint64_t seed,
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
        status = run_node(test, i, tensors, why);
    return status;
}

static bool adds_terms(const graft_node *each) {
    return is_product(each) || graft_has_function(each, "sum") ||
           graft_has_function(each, "mean") || graft_has_function(each, "average");
}

/* What the step's last node gives for the magnitudes of its inputs in `reference`. */
static graft_status sum_magnitudes(const step_check *test, const graft_tensor *reference,
                                   graft_tensor *sums, graft_reason *why) {
    size_t last = test->step->call.node_count - 1;
    const graft_node *adder = test->step->call.nodes[last];
    graft_tensor *tensors = NEW(test->scratch, graft_tensor, test->count);
    if (!tensors)
        return GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; i <= adder->input_count; i++) {
        if (!tensor_at(adder, i))
            continue;
        size_t index = index_of(test, tensor_at(adder, i));
        graft_tensor *copy = &tensors[index];
        if (!copy_plain(copy, &reference[index], GRAFT_F32, 0, &(uint64_t){0}, test->scratch))
            return GRAFT_OUT_OF_MEMORY;
        for (size_t j = 0, count = count_of(copy); j < count; j++)
            ((float *)copy->data)[j] = fabsf(((float *)copy->data)[j]);
        *sums = *copy; /* the last is the output */
    }
    return run_node(test, last, tensors, why);
}

/* A sum that is zero, but for rounding, has no size to measure an error against. If the step's last
 * node makes one, then it and the error must both be within the bound of the sum of its terms'
 * magnitudes. */
static graft_status is_zero_among_terms(const step_check *test, size_t index,
                                        const graft_tensor *reference, distance found,
                                        graft_reason *why) {
    const graft_node *last = test->step->call.nodes[test->step->call.node_count - 1];
    if (!adds_terms(last) || index_of(test, last->outputs[0]) != index)
        return GRAFT_MISMATCH;
    graft_tensor sums;
    graft_status status = sum_magnitudes(test, reference, &sums, why);
    if (status != GRAFT_OK)
        return status;
    double allowed = F32_BOUND * measure(&sums, &sums).norm;
    return found.norm <= allowed && found.absolute <= allowed ? GRAFT_OK : GRAFT_MISMATCH;
}

/* Where sums cancel, the result is small against its terms and no backend can meet the relative
 * bound. Then the error must instead be no more than what the reference itself gives for inputs
 * that are off by a quarter of the bound. For a result that does not cancel, this allows less. */
static graft_status is_within_sensitivity(const step_check *test, size_t index,
                                          const graft_tensor *reference, double error,
                                          graft_reason *why) {
    const step *judged = test->step;
    if (judged->call.node_count == 1 && !sums_floats(judged->call.nodes[0]))
        return GRAFT_MISMATCH;
    graft_status status = GRAFT_MISMATCH;
    for (uint64_t seed = 1; status == GRAFT_MISMATCH && seed <= perturbations_for(reference);
         seed++) {
        region mark = *test->scratch;
        graft_tensor *nudged;
        status = run_reference(test, bound_for(judged) / 4, seed, &nudged, why);
        double moved = status == GRAFT_OK ? measure(&nudged[index], reference).absolute : 0;
        if (status == GRAFT_OK && !(isfinite(moved) && error <= moved))
            status = GRAFT_MISMATCH;
        graft_region_rewind(test->scratch, mark);
    }
    return status;
}

/* The first element whose error is above `bound` times its scale, or NONE. */
static size_t find_outlier(const graft_tensor *result, const graft_tensor *reference,
                           const graft_tensor *scales, double least_scale, double bound) {
    for (size_t i = 0, count = count_of(result); i < count; i++)
        if (gap_at(result, reference, i) > bound * fmax(fabs(element_of(scales, i)), least_scale))
            return i;
    return NONE;
}

/* One wrong element among many hides in the norm, so each is held to its own sum of |x||w|. */
static graft_status check_elements(const step_check *test, size_t index, const graft_tensor *result,
                                   const graft_tensor *reference, graft_reason *why) {
    const graft_tensor *wanted = &reference[index];
    double bound = bound_for(test->step), largest = 0;
    /* A sum is at most the sum of its terms' magnitudes, so this may settle it. */
    if (find_outlier(result, wanted, wanted, 0, bound) == NONE)
        return GRAFT_OK;
    graft_tensor sums;
    graft_status status = sum_magnitudes(test, reference, &sums, why);
    if (status != GRAFT_OK)
        return status;
    for (size_t i = 0, count = count_of(&sums); i < count; i++)
        largest = isfinite(element_of(&sums, i)) ? fmax(largest, element_of(&sums, i)) : largest;
    /* Winograd shares rounding errors between neighbours, and any kernel may flush tiny terms. */
    double least = largest * (test->step->accuracy == GRAFT_ACCURACY_WINOGRAD ? 0.25 : FLT_EPSILON);
    size_t at = find_outlier(result, wanted, &sums, least, bound);
    if (at == NONE)
        return GRAFT_OK;
    graft_fail(why, GRAFT_MISMATCH, NULL, "an element");
    return mismatch(result, wanted, at,
                    gap_at(result, wanted, at) / fmax(element_of(&sums, at), least),
                    " of its sum of |x||w|", bound, why);
}

static graft_status check_result(const step_check *test, size_t index, const graft_tensor *result,
                                 const graft_tensor *reference, distance found, graft_reason *why) {
    const graft_call *call = &test->step->call;
    double bound = bound_in(result, bound_for(test->step));
    graft_status status = found.absolute <= bound * found.norm ? GRAFT_OK : GRAFT_MISMATCH;
    bool may_cancel = bound > 0 && isfinite(found.absolute);
    if (status == GRAFT_MISMATCH && may_cancel)
        status = is_zero_among_terms(test, index, reference, found, why);
    if (status == GRAFT_MISMATCH && may_cancel)
        status = is_within_sensitivity(test, index, &reference[index], found.absolute, why);
    if (status == GRAFT_MISMATCH) {
        graft_fail(why, status, NULL, "its result%s",
                   call->node_count > 1 ? ", when fused with the nodes after it," : "");
        return mismatch(result, &reference[index], found.worst, relative(found), "", bound, why);
    }
    return status == GRAFT_OK && call->node_count == 1 && is_product(call->nodes[0])
               ? check_elements(test, index, result, reference, why)
               : status;
}

/* NULL if the step runs on its own reference, or has a custom op without one. */
static const char *name_reference(graft_executor *executor, const step *judged) {
    const char *name = plugin_of(executor->program.reference)->name;
    for (size_t i = 0; i < judged->call.node_count; i++) {
        if (!is_custom(judged->call.nodes[i]))
            continue;
        const candidate *definer = find_definer(executor, judged, judged->nodes[i]);
        if (!definer)
            return NULL;
        name = definer->name;
    }
    return judged->by->backend == executor->program.reference ? NULL : name;
}

graft_status graft_compare_step(graft_executor *executor, step *judged, const graft_tensor *seen,
                                size_t count, region *scratch, graft_reason *why) {
    step_check test = {executor, judged, seen, count, scratch};
    graft_tensor *reference = NULL;
    const char *name = name_reference(executor, judged);
    graft_status status = name ? run_reference(&test, 0, 0, &reference, why) : GRAFT_OK;
    /* A plugin that defines an op may still refuse this node. */
    if (status == GRAFT_UNSUPPORTED || status == GRAFT_DEFERRED) {
        status = GRAFT_OK;
        reference = NULL;
    }
    judged->compared_with = reference ? name : NULL;
    judged->error = 0;
    judged->not_finite = false;
    const operand *each = judged->operands;
    for (size_t i = 0; status == GRAFT_OK && i < count; i++, each = each->next) {
        graft_tensor result;
        if (!each->written || !seen[i].data)
            continue;
        if (!copy_plain(&result, &seen[i], seen[i].dtype, 0, &(uint64_t){0}, scratch))
            return GRAFT_OUT_OF_MEMORY;
        for (size_t j = 0, elements = count_of(&result); j < elements; j++)
            judged->not_finite |= !isfinite(element_of(&result, j));
        if (!reference)
            continue;
        distance found = measure(&result, &reference[i]);
        judged->error = fmax(judged->error, relative(found));
        status = check_result(&test, i, &result, reference, found, why);
    }
    return status;
}

/* ---- A whole run ---- */

typedef struct run_check {
    graft_executor *reference;
    const graft_input *inputs;
    bool low_precision; /* of the run that is judged */
    double bound;
    region memory;
} run_check;

/* Errors of the size that a right backend makes, to see how far they move the reference's result.
 */
typedef struct perturbation {
    uint64_t random;
    double at_thresholds; /* relative to a tensor's typical element */
    bool f16_products;
} perturbation;

/* Whether the smallest change of an input can make the result jump. Floats are equal only where
 * they are copies of each other, which no backend changes. */
static bool has_threshold(const node *each) {
    const graft_node *bound = &each->bound;
    bool jumps =
        each->op && each->op->numerics && (each->op->numerics(bound).sensitivity[0] & OP_STEP);
    return (jumps || !graft_is_float(bound->outputs[0]->dtype)) &&
           !graft_has_function(bound, "equal");
}

/* Whole numbers, such as masks and counts, are taken as exact. */
static bool is_inexact(double number) {
    return isfinite(number) && number != floor(number);
}

static double typical_element(const graft_tensor *tensor) {
    double squares = 0, inexact = 0;
    for (size_t i = 0, count = count_of(tensor); i < count; i++) {
        double number = element_of(tensor, i);
        squares += is_inexact(number) ? number * number : 0;
        inexact += is_inexact(number);
    }
    return sqrt(squares / fmax(inexact, 1));
}

/* Points a dense input at a perturbed copy. The errors lean upwards, since those of a real kernel
 * do not all cancel in a long sum either. */
static bool perturb(graft_tensor *input, const node *reader, perturbation *how, region *from) {
    void *copy = graft_region_block(from, graft_tensor_bytes(input));
    if (!copy)
        return false;
    bool f16 = input->dtype == GRAFT_F16 || (how->f16_products && is_product(&reader->bound));
    double rounding = f16 ? F16_BOUND / 4 : 4 * FLT_EPSILON;
    double shift = has_threshold(reader) ? how->at_thresholds * typical_element(input) : 0;
    for (size_t i = 0, count = count_of(input); i < count; i++) {
        double number = element_of(input, i), error = rounding * fabs(number);
        if (is_inexact(number))
            number += flip_coin(&how->random) ? 2 * error + shift : -error - shift;
        graft_element_set(copy, input->dtype, i, number);
    }
    input->data = copy;
    input->buffer = (graft_buffer){.handle = copy, .bytes = graft_tensor_bytes(input)};
    return true;
}

static graft_tensor output_tensor(const graft_executor *executor, size_t index, const void *data) {
    const graft_port *facts = graft_executor_output(executor, index);
    graft_tensor tensor = graft_tensor_make(facts->dtype, facts->rank, facts->shape);
    tensor.data = (void *)data;
    return tensor;
}

/* Gives the reference's outputs, or NULL. `how` may be NULL. */
static graft_output *run_whole(run_check *check, perturbation *how, fault *raised) {
    graft_executor *executor = check->reference;
    size_t count = executor->port_count - executor->input_count;
    graft_output *outputs = NEW(&check->memory, graft_output, count);
    for (size_t i = 0; outputs && i < count; i++) {
        outputs[i].bytes = graft_executor_output(executor, i)->bytes;
        if (!(outputs[i].data = graft_region_block(&check->memory, outputs[i].bytes)))
            return NULL;
    }
    bool ran = outputs && graft_buffers_take(executor, check->inputs, executor->input_count,
                                             outputs, count, NULL);
    for (size_t i = 0; ran && i < executor->plan.steps.count; i++) {
        step *next = executor->plan.steps.items[i];
        region mark = check->memory;
        for (operand *used = next->operands; ran && used; used = used->next) {
            if (!used->storage)
                continue;
            graft_operand_point(executor, used);
            if (how && next->kind == STEP_KERNEL && !next->site->device && !used->written &&
                graft_is_float(used->tensor.dtype))
                ran = perturb(&used->tensor, next->nodes[0], how, &check->memory);
        }
        ran = ran && graft_step_finish(executor, next);
        graft_region_rewind(&check->memory, mark);
    }
    graft_crew_rest(&executor->crew);
    if (executor->run.status != GRAFT_OK)
        graft_raise(raised, executor->run.status, "the reference failed: %s",
                    executor->run.why.text);
    return ran ? outputs : NULL;
}

/* Where a result cancels or passes a threshold, no backend can meet the bound. Then the error must
 * be no more than the reference's own under perturbation. A few numbers may be near zero by chance,
 * so they are allowed the rounding of f16 in products. Many are not: f16 has then spoilt them. */
static bool check_sensitivity(run_check *check, size_t index, const graft_tensor *wanted,
                              double error, bool *explained, fault *raised) {
    enum { FEW_ELEMENTS = 16 };
    for (uint64_t seed = 1; !*explained && isfinite(error) && seed <= perturbations_for(wanted);
         seed++) {
        region mark = check->memory;
        perturbation how = {seed, check->bound,
                            check->low_precision && count_of(wanted) <= FEW_ELEMENTS};
        const graft_output *outputs = run_whole(check, &how, raised);
        if (!outputs && raised->status != GRAFT_INVALID)
            return false;
        /* A perturbed index may be out of range, which shows nothing. */
        raised->status = check->reference->run.status = GRAFT_OK;
        if (outputs) {
            graft_tensor perturbed = output_tensor(check->reference, index, outputs[index].data);
            double moved = measure(&perturbed, wanted).absolute;
            *explained = isfinite(moved) && error <= moved;
        }
        graft_region_rewind(&check->memory, mark);
    }
    return true;
}

static bool check_outputs(run_check *check, const graft_output *outputs, size_t count,
                          graft_comparison *worst, fault *raised) {
    const graft_output *expected = run_whole(check, NULL, raised);
    for (size_t i = 0; expected && i < count; i++) {
        const graft_port *facts = graft_executor_output(check->reference, i);
        if (!facts->bytes)
            continue;
        graft_tensor result =
            output_tensor(check->reference, i, (const char *)outputs[i].data + outputs[i].offset);
        graft_tensor wanted = output_tensor(check->reference, i, expected[i].data);
        distance found = measure(&result, &wanted);
        double bound = bound_in(&result, check->bound);
        bool right = found.absolute <= bound * found.norm;
        if (!check_sensitivity(check, i, &wanted, found.absolute, &right, raised))
            return false;
        if (!right || relative(found) > worst->error)
            *worst = (graft_comparison){sizeof *worst, i, relative(found), bound};
        if (right)
            continue;
        graft_reason why;
        graft_fail(&why, GRAFT_MISMATCH, NULL, "output '%.200s'", facts->name);
        mismatch(&result, &wanted, found.worst, relative(found), "", bound, &why);
        return RAISE(raised, GRAFT_MISMATCH, "%s", why.text);
    }
    return expected;
}

static void add_name(char *names, size_t capacity, const candidate *entry) {
    char item[NAME_MAX_BYTES + 2] = "";
    graft_append(item, sizeof item, ",%s,", entry->name);
    if (entry->backend && !strstr(names, item))
        graft_append(names, capacity, "%s", item + 1);
}

/* The reference, then for each custom op its own or else whoever runs it, and then all others,
 * which may hold definitions. */
static const char *list_references(graft_executor *executor, region *from) {
    size_t capacity = (executor->candidates.count + 2) * (NAME_MAX_BYTES + 1);
    char *names = NEW(from, char, capacity);
    if (!names)
        return NULL;
    graft_append(names, capacity, ",%s,", plugin_of(executor->program.reference)->name);
    for (size_t i = 0; i < executor->plan.steps.count; i++) {
        const step *each = executor->plan.steps.items[i];
        for (size_t j = 0; j < each->call.node_count; j++) {
            if (!is_custom(each->call.nodes[j]))
                continue;
            const candidate *definer = find_definer(executor, each, each->nodes[j]);
            add_name(names, capacity, definer ? definer : each->by);
        }
    }
    for (size_t i = 0; i < executor->candidates.count; i++)
        add_name(names, capacity, executor->candidates.items[i]);
    return names;
}

static bool create_reference(run_check *check, graft_executor *judged, fault *raised) {
    if (!judged->program.reference)
        return RAISE(raised, GRAFT_UNSUPPORTED, "verifying needs the reference plugin, cpu_ref");
    for (size_t i = 0; i < judged->port_count; i++)
        if (judged->options.bindings[i].pixels || judged->options.bindings[i].domain)
            return RAISE(raised, GRAFT_UNSUPPORTED,
                         "'%s' must be a tensor in host memory to be verified",
                         judged->ports[i].public.name);
    graft_executor_options options = {.size = sizeof options,
                                      .backends = list_references(judged, &check->memory),
                                      .threads = judged->options.threads,
                                      .device_index = judged->options.device_index,
                                      .no_rewrites = true,
                                      .no_fusion = true,
                                      .inherited = true};
    if (options.backends)
        raised->status = graft_executor_derive(judged, &options, &check->reference, &raised->error);
    return check->reference;
}

graft_status graft_verify_outputs(graft_executor *executor, const graft_input *inputs,
                                  size_t input_count, const graft_output *outputs,
                                  size_t output_count, graft_comparison *comparison,
                                  graft_error *error) {
    if (!executor)
        return graft_null_argument(__func__, error);
    if (comparison && comparison->size < sizeof comparison->size)
        return graft_misuse("graft_comparison.size is not set", error);
    run_check check = {.inputs = inputs, .memory.heap = executor->memory.heap};
    for (size_t i = 0; i < executor->plan.steps.count; i++)
        check.low_precision |= has_low_precision(executor->plan.steps.items[i]);
    check.bound = check.low_precision ? F16_MODEL_BOUND : F32_MODEL_BOUND;
    graft_comparison worst = {.size = sizeof worst, .bound = check.bound};
    fault raised = {0};
    os_float_state floats = graft_os_enter_default_floats();
    bool right = create_reference(&check, executor, &raised);
    if (right && !graft_buffers_take(check.reference, inputs, input_count, outputs, output_count,
                                     &raised.error))
        raised.status = GRAFT_INVALID;
    right =
        right && !raised.status && check_outputs(&check, outputs, output_count, &worst, &raised);
    graft_os_leave_default_floats(floats);
    graft_executor_destroy(check.reference);
    graft_region_clear(&check.memory);
    if (comparison)
        graft_write_sized(comparison, &worst, sizeof worst);
    return graft_conclude(right, &raised, executor->memory.heap, error);
}
