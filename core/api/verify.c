#include "api/verify.h"

#include "plan/arena.h"
#include "run/accuracy.h"
#include "run/buffers.h"
#include "run/compare.h"

#include <float.h>
#include <math.h>

/* Errors of the size that a right backend makes, to see how far the reference's result moves. */
typedef struct perturbation {
    uint64_t random;
    double at_thresholds; /* relative to a tensor's typical element */
    bool f16_products;
} perturbation;

/* Whether the smallest change of an input can make the result jump. Floats are equal only where
 * they are copies of each other, which no backend changes. */
static bool has_threshold(const node *each) {
    const graft_node *bound = &each->bound;
    bool jumps = each->op->numerics && (each->op->numerics(bound).sensitivity[0] & OP_STEP);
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
    bool f16 = input->dtype == GRAFT_F16 || (how->f16_products && reader->op->range == OP_LAYER);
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

/* An output whose shape varies does not use the caller's buffer. */
static graft_tensor output_tensor(const graft_executor *executor, size_t index,
                                  const graft_output *buffer) {
    const graft_port *facts = &executor->outputs[index];
    graft_tensor tensor = graft_tensor_make(facts->dtype, facts->rank, facts->shape);
    tensor.data = facts->shape_varies ? (void *)facts->data
                  : buffer->data      ? (char *)buffer->data + buffer->offset
                                      : NULL;
    return tensor;
}

/* The reference may take long, so it stops between parts if the check does not go on. */
static bool finish_step(const run_check *check, run_state *run, step *next) {
    if (!check->goes_on || next->location->device)
        return graft_step_finish(run, next);
    for (uint32_t part = 0; run->status == GRAFT_OK && part < next->part_count; part++) {
        if (check->goes_on(check->argument))
            graft_step_launch(run, next, part, part + 1);
        else
            graft_run_fail(run, GRAFT_CANCELLED, NULL, NULL, &(graft_reason){"", "time ran out"});
    }
    return run->status == GRAFT_OK;
}

static bool run_stage(run_check *check, stage *at, perturbation *how, fault *raised) {
    bool ran = true;
    at->run.status = GRAFT_OK;
    at->run.number = check->run_number;
    for (size_t i = 0; ran && i < at->plan.steps.count; i++) {
        step *next = at->plan.steps.items[i];
        region mark = check->memory;
        for (operand *used = next->operands; ran && used; used = used->next) {
            if (!used->storage)
                continue;
            graft_operand_point(at->run.ports, used);
            if (how && next->by && !next->location->device && !used->written &&
                graft_is_float(used->tensor.dtype))
                ran = perturb(&used->tensor, next->nodes[0]->node, how, &check->memory);
        }
        ran = ran && finish_step(check, &at->run, next);
        graft_region_rewind(&check->memory, mark);
    }
    graft_team_rest(&check->reference->team);
    return at->run.status == GRAFT_OK
               ? ran
               : RAISE(raised, at->run.status, "the reference failed: %s", at->run.why.text);
}

/* Copies those that lie in the executor, or `all`. */
static graft_tensor *keep_outputs(const graft_executor *executor, const graft_output *outputs,
                                  bool all, region *into) {
    graft_tensor *kept = NEW(into, graft_tensor, executor->graph->output_count);
    for (size_t i = 0; kept && i < executor->graph->output_count; i++) {
        kept[i] = output_tensor(executor, i, &outputs[i]);
        if ((all || executor->outputs[i].shape_varies) &&
            !(kept[i].data = graft_region_copy(into, kept[i].data, graft_tensor_bytes(&kept[i]))))
            return NULL;
    }
    return kept;
}

/* Gives copies of the reference's outputs, or NULL. `how` may be NULL. */
static graft_tensor *run_whole(run_check *check, perturbation *how, fault *raised) {
    graft_executor *executor = check->reference;
    size_t count = executor->graph->output_count;
    graft_output *outputs = NEW(&check->memory, graft_output, count);
    for (size_t i = 0; outputs && i < count; i++) {
        outputs[i].bytes = executor->outputs[i].bytes;
        if (!(outputs[i].data = graft_region_block(&check->memory, outputs[i].bytes)))
            return NULL;
    }
    stage *at = &executor->first;
    if (!outputs ||
        !graft_buffers_take(&at->run, check->inputs, at->program.input_count, outputs, count, NULL))
        return NULL;
    bool ran = run_stage(check, at, how, raised);
    while (ran && at->program.is_later)
        ran = (at = graft_stage_next(executor, at, raised)) && run_stage(check, at, how, raised);
    if (!ran)
        return NULL;
    graft_stage_publish(at, executor->outputs);
    return keep_outputs(executor, outputs, false, &check->memory);
}

/* Where a result cancels or passes a threshold, no backend can meet the bound. Then the error must
 * be no more than the reference's own under perturbation. A few numbers may be near zero by chance,
 * so they are allowed the rounding of f16 in products. Many are not: f16 has then spoilt them. */
static bool check_sensitivity(run_check *check, size_t index, const graft_tensor *wanted,
                              double error, bool *explained, fault *raised) {
    enum { FEW_ELEMENTS = 16 };
    for (uint64_t seed = 1;
         check->reference && !*explained && isfinite(error) && seed <= perturbations_for(wanted);
         seed++) {
        region mark = check->memory;
        perturbation how = {seed, check->bound,
                            check->low_precision && count_of(wanted) <= FEW_ELEMENTS};
        const graft_tensor *outputs = run_whole(check, &how, raised);
        if (!outputs && raised->status != GRAFT_INVALID)
            return false;
        /* A perturbed index may be out of range, which shows nothing. */
        raised->status = GRAFT_OK;
        if (outputs && graft_same_shape(&outputs[index], wanted)) {
            double moved = graft_measure(&outputs[index], wanted).absolute;
            *explained = isfinite(moved) && error <= moved;
        }
        graft_region_rewind(&check->memory, mark);
    }
    return true;
}

static bool has_low_precision(const graft_executor *executor) {
    bool found = false;
    for (const stage *at = &executor->first; at; at = at->later)
        for (size_t i = 0; i < at->plan.steps.count; i++)
            found |= graft_has_low_precision(at->plan.steps.items[i]);
    return found;
}

bool graft_check_outputs(run_check *check, const graft_executor *judged,
                         const graft_output *outputs, graft_comparison *worst, fault *raised) {
    check->low_precision = check->expects_low_precision || has_low_precision(judged);
    check->bound = check->low_precision ? F16_MODEL_BOUND : F32_MODEL_BOUND;
    *worst = (graft_comparison){.size = sizeof *worst, .bound = check->bound};
    for (size_t i = 0; i < judged->graph->output_count; i++) {
        const graft_port *facts = &judged->outputs[i];
        graft_tensor result = output_tensor(judged, i, &outputs[i]);
        graft_tensor wanted = check->expected[i];
        if (!graft_same_shape(&result, &wanted))
            return RAISE(raised, GRAFT_MISMATCH, "output '%.200s' has the shape %s, not %s",
                         facts->name, graft_shape_text(result.shape, (size_t)result.rank).text,
                         graft_shape_text(wanted.shape, (size_t)wanted.rank).text);
        if (!facts->bytes)
            continue;
        distance found = graft_measure(&result, &wanted);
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
        graft_mismatch(&result, &wanted, found.worst, relative(found), "", bound, &why);
        return RAISE(raised, GRAFT_MISMATCH, "%s", why.text);
    }
    return true;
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
    size_t capacity = (executor->order.candidates.count + 2) * (NAME_MAX_BYTES + 1);
    char *names = NEW(from, char, capacity);
    if (!names)
        return NULL;
    graft_append(names, capacity, ",%s,", executor->order.reference.plugin->name);
    for (stage *at = &executor->first; at; at = at->later) {
        for (const step *each = at->plan.prepared; each; each = each->prepared_before) {
            for (size_t j = 0; j < each->call.node_count; j++) {
                if (!has_trait(each->nodes[j]->node, OP_CUSTOM))
                    continue;
                const candidate *definer =
                    graft_find_definer(&at->plan, each, each->nodes[j]->node);
                add_name(names, capacity, definer ? definer : each->by);
            }
        }
    }
    for (size_t i = 0; i < executor->order.candidates.count; i++)
        add_name(names, capacity, executor->order.candidates.items[i]);
    return names;
}

static bool create_reference(run_check *check, graft_executor *judged, fault *raised) {
    if (!judged->order.reference.plugin)
        return RAISE(raised, GRAFT_UNSUPPORTED, "verifying needs the reference plugin, cpu_ref");
    if (judged->state)
        return RAISE(raised, GRAFT_UNSUPPORTED,
                     "a run that has changed its state cannot be verified afterwards");
    for (size_t i = 0; i < judged->options.binding_count; i++)
        if (judged->options.bindings[i].pixels || judged->options.bindings[i].domain)
            return RAISE(raised, GRAFT_UNSUPPORTED,
                         "'%s' must be a tensor in host memory to be verified",
                         judged->first.program.ports[i].name);
    graft_executor_options options = {.size = sizeof options,
                                      .backends = list_references(judged, &check->memory),
                                      .threads = judged->options.threads,
                                      .device_index = judged->options.device_index,
                                      .no_rewrites = true,
                                      .no_fusion = true,
                                      .inherited = true,
                                      .seed = judged->options.seed};
    check->run_number = judged->current->run.number;
    if (options.backends)
        raised->status = graft_executor_derive(judged, &options, &check->reference, &raised->error);
    return check->reference;
}

bool graft_expect_reference(run_check *check, graft_executor *judged, fault *raised) {
    return create_reference(check, judged, raised) &&
           (check->expected = run_whole(check, NULL, raised));
}

bool graft_expect_outputs(run_check *check, const graft_executor *executor,
                          const graft_output *outputs) {
    check->expects_low_precision = has_low_precision(executor);
    return (check->expected = keep_outputs(executor, outputs, true, &check->memory));
}

void graft_check_clear(run_check *check) {
    graft_executor_destroy(check->reference);
    graft_region_clear(&check->memory);
    check->reference = NULL;
    check->expected = NULL;
    check->expects_low_precision = false;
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
    graft_comparison worst = {.size = sizeof worst, .bound = F32_MODEL_BOUND};
    fault raised = {0};
    os_float_state floats = graft_os_enter_default_floats();
    bool right = create_reference(&check, executor, &raised);
    if (right && !graft_buffers_take(&check.reference->first.run, inputs, input_count, outputs,
                                     output_count, &raised.error))
        raised.status = GRAFT_INVALID;
    right = right && !raised.status && (check.expected = run_whole(&check, NULL, &raised)) &&
            graft_check_outputs(&check, executor, outputs, &worst, &raised);
    graft_os_leave_default_floats(floats);
    graft_check_clear(&check);
    if (comparison)
        graft_write_sized(comparison, &worst, sizeof worst);
    return graft_conclude(right, &raised, executor->memory.heap, error);
}
