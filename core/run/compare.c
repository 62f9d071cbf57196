#include "run/compare.h"

#include "loader/table.h"
#include "plan/converter.h"
#include "plan/offer.h"
#include "run/accuracy.h"

#include <float.h>
#include <math.h>

typedef struct step_check {
    plan *planned;
    const step *step;
    const graft_tensor *seen;
    size_t count;
    region *scratch;
} step_check;

/* One op's bound for each node that sums, up to the bound of a whole model. */
static double bound_for(const step *judged) {
    bool low = graft_has_low_precision(judged);
    double sums = 0;
    for (size_t i = 0; i < judged->call.node_count; i++)
        sums += has_trait(judged->nodes[i]->node, OP_SUMS_FLOATS);
    double one = low                                           ? F16_BOUND
                 : judged->accuracy == GRAFT_ACCURACY_WINOGRAD ? WINOGRAD_BOUND
                                                               : F32_BOUND;
    return fmin(one * fmax(sums, 1), low ? F16_MODEL_BOUND : F32_MODEL_BOUND);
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

candidate *graft_find_definer(plan *planned, const step *runs, const node *custom) {
    backend_order *order = planned->basis.order;
    for (size_t i = 0; i < order->candidates.count; i++) {
        candidate *entry = order->candidates.items[i];
        const exclusion *failed = exclusions_of(planned->basis.excluded, custom);
        while (failed && failed->of != entry)
            failed = failed->next;
        graft_op_definition op;
        if (entry->backend && entry != runs->by && !failed && !entry->plugin->domain &&
            graft_module_defines(entry->backend->module, custom->bound.op, &op) &&
            graft_candidate_reach(order, entry) && entry->status == GRAFT_OK &&
            graft_table_admits(&entry->session->answer, custom->op, &custom->bound, false, NULL) >=
                0)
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
        graft_tensor *wanted = graft_tensor_at(own, i);
        if (i < own->input_count && !wanted)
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
    graft_status status = prepared->by->plugin->run(prepared->kernel, call, why);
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
    candidate *definer = graft_find_definer(test->planned, test->step, custom);
    placement offered = {.node = custom,
                         .row = graft_table_admits(&definer->session->answer, custom->op,
                                                   &custom->bound, false, NULL)};
    const plan before = *test->planned;
    step *prepared;
    graft_status status =
        graft_offer(test->planned, definer, &(placement *){&offered}, 1, true, &prepared, why);
    if (status == GRAFT_OK)
        status = run_prepared(prepared, given, test->scratch, why);
    graft_offers_undo(test->planned, &before);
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
        links[i] =
            graft_tensor_at(shown, i) ? &tensors[index_of(test, graft_tensor_at(shown, i))] : NULL;
    graft_node own = *shown;
    own.inputs = links;
    own.outputs = links + shown->input_count;
    const node *each = test->step->nodes[index]->node;
    if (has_trait(each, OP_CUSTOM))
        return run_definer(test, each, &own, why);
    reference_plugin judge = test->planned->basis.order->reference;
    judge.seed = test->step->call.seed;
    judge.run_number = test->step->call.run_number;
    judge.plugin = each->op == &graft_op_pixels ? &graft_converter : judge.plugin;
    return graft_reference_run(&judge, &own, &test->planned->basis.team->workers, why);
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
        if (each->tensor.view_of)
            tensors[i].data = tensors[index_of(test, each->tensor.view_of)].data;
    }
    graft_status status = tensors ? GRAFT_OK : GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; status == GRAFT_OK && i < test->step->call.node_count; i++)
        status = run_node(test, i, tensors, why);
    return status;
}

static bool adds_terms(const node *last) {
    const graft_node *each = &last->bound;
    return last->op->range == OP_LAYER || graft_has_function(each, "sum") ||
           graft_has_function(each, "mean") || graft_has_function(each, "average");
}

/* What the step's node `last` gives for the magnitudes of its inputs in `reference`. */
static graft_status sum_magnitudes(const step_check *test, size_t last,
                                   const graft_tensor *reference, graft_tensor *sums,
                                   graft_reason *why) {
    const graft_node *adder = test->step->call.nodes[last];
    graft_tensor *tensors = NEW(test->scratch, graft_tensor, test->count);
    if (!tensors)
        return GRAFT_OUT_OF_MEMORY;
    for (size_t i = 0; i <= adder->input_count; i++) {
        if (i < adder->input_count && !adder->inputs[i])
            continue;
        size_t index = index_of(test, graft_tensor_at(adder, i));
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
 * magnitudes. A relu after it enlarges neither. */
static graft_status is_zero_among_terms(const step_check *test, size_t index,
                                        const graft_tensor *reference, distance found,
                                        graft_reason *why) {
    const graft_node *const *nodes = test->step->call.nodes;
    size_t last = test->step->call.node_count - 1;
    if (last && graft_has_function(nodes[last], "relu") &&
        index_of(test, nodes[last]->outputs[0]) == index)
        index = index_of(test, nodes[last--]->inputs[0]);
    if (!adds_terms(test->step->nodes[last]->node) ||
        index_of(test, nodes[last]->outputs[0]) != index)
        return GRAFT_MISMATCH;
    graft_tensor sums;
    graft_status status = sum_magnitudes(test, last, reference, &sums, why);
    if (status != GRAFT_OK)
        return status;
    double allowed = F32_BOUND * graft_measure(&sums, &sums).norm;
    return found.norm <= allowed && found.absolute <= allowed ? GRAFT_OK : GRAFT_MISMATCH;
}

/* Whether the step quantises a value of its own, whose last bit can then decide a near tie. */
static bool rounds_own_values(const step *judged) {
    for (size_t i = 1; i < judged->call.node_count; i++)
        if (has_trait(judged->nodes[i]->node, OP_QUANTIZES))
            return true;
    return false;
}

/* Where sums cancel, the result is small against its terms and no backend can meet the relative
 * bound. Then the error must instead be no more than what the reference itself gives for inputs
 * that are off by a quarter of the bound. For a result that does not cancel, this allows less. */
static graft_status is_within_sensitivity(const step_check *test, size_t index,
                                          const graft_tensor *reference, double error,
                                          graft_reason *why) {
    const step *judged = test->step;
    if (judged->call.node_count == 1 && !has_trait(judged->nodes[0]->node, OP_SUMS_FLOATS))
        return GRAFT_MISMATCH;
    /* Near ties are few, and only every other try moves one of them the right way. */
    enum { TRIES_FOR_TIES = 32 };
    uint64_t tries = rounds_own_values(judged) ? TRIES_FOR_TIES : perturbations_for(reference);
    graft_status status = GRAFT_MISMATCH;
    for (uint64_t seed = 1; status == GRAFT_MISMATCH && seed <= tries; seed++) {
        region mark = *test->scratch;
        graft_tensor *nudged;
        status = run_reference(test, bound_for(judged) / 4, seed, &nudged, why);
        double moved = status == GRAFT_OK ? graft_measure(&nudged[index], reference).absolute : 0;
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
        if (graft_gap_at(result, reference, i) >
            bound * fmax(fabs(element_of(scales, i)), least_scale))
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
    graft_status status = sum_magnitudes(test, 0, reference, &sums, why);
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
    return graft_mismatch(result, wanted, at,
                          graft_gap_at(result, wanted, at) / fmax(element_of(&sums, at), least),
                          " of its sum of |x||w|", bound, why);
}

static graft_status check_result(const step_check *test, size_t index, const graft_tensor *result,
                                 const graft_tensor *reference, distance found, graft_reason *why) {
    const graft_call *call = &test->step->call;
    double bound = bound_in(result, bound_for(test->step));
    graft_status status = found.absolute <= bound * found.norm ? GRAFT_OK : GRAFT_MISMATCH;
    bool may_cancel = (bound > 0 || rounds_own_values(test->step)) && isfinite(found.absolute);
    if (status == GRAFT_MISMATCH && may_cancel)
        status = is_zero_among_terms(test, index, reference, found, why);
    if (status == GRAFT_MISMATCH && may_cancel)
        status = is_within_sensitivity(test, index, &reference[index], found.absolute, why);
    if (status == GRAFT_MISMATCH) {
        graft_fail(why, status, NULL, "its result%s",
                   call->node_count > 1 ? ", when fused with the nodes after it," : "");
        return graft_mismatch(result, &reference[index], found.worst, relative(found), "", bound,
                              why);
    }
    return status == GRAFT_OK && call->node_count == 1 &&
                   test->step->nodes[0]->node->op->range == OP_LAYER
               ? check_elements(test, index, result, reference, why)
               : status;
}

/* NULL if the step runs on its own reference, or has a custom op without one. */
static const char *name_reference(plan *planned, const step *judged) {
    const char *name = planned->basis.order->reference.plugin->name;
    for (size_t i = 0; i < judged->call.node_count; i++) {
        if (!has_trait(judged->nodes[i]->node, OP_CUSTOM))
            continue;
        const candidate *definer = graft_find_definer(planned, judged, judged->nodes[i]->node);
        if (!definer)
            return NULL;
        name = definer->name;
    }
    return judged->by->plugin == planned->basis.order->reference.plugin ||
                   judged->by->plugin == &graft_converter
               ? NULL
               : name;
}

graft_status graft_compare_step(plan *planned, step *judged, const graft_tensor *seen, size_t count,
                                region *scratch, graft_reason *why) {
    step_check test = {planned, judged, seen, count, scratch};
    graft_tensor *reference = NULL;
    const char *name = name_reference(planned, judged);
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
        distance found = graft_measure(&result, &reference[i]);
        judged->error = fmax(judged->error, relative(found));
        status = check_result(&test, i, &result, reference, found, why);
    }
    return status;
}
