/* Computing in advance what depends on constants alone.
 *
 * A result is kept under its recipe: the op, its attributes and the ids of its inputs. So the next
 * executor of the graph finds the same constant, with the packs that were made of it. */
#include "program.h"

/* Past these a node is left to run time, where it is planned, counted and can be cancelled. */
enum { FREE_BYTES = 16 << 20, GROWTH = 4, FREE_FLOPS = 1 << 26, FLOPS_PER_BYTE = 16 };
/* Past this, beside a multiple of the weights and inputs, it is refused altogether. */
enum { ENORMOUS_BYTES = 1 << 30, ENORMOUS_GROWTH = 16 };
enum { MOST_RECIPE_BYTES = 2048 };

typedef struct recipe {
    char bytes[MOST_RECIPE_BYTES];
    size_t used; /* past the end if it did not fit */
} recipe;

static void note(recipe *to, const void *bytes, size_t count) {
    if (count && to->used + count <= sizeof to->bytes)
        memcpy(to->bytes + to->used, bytes, count);
    to->used += count;
}

static void write_recipe(recipe *to, const graft_node *what, size_t inputs_read) {
    const graft_tensor *output = what->outputs[0];
    to->used = 0;
    note(to, what->op, strlen(what->op) + 1);
    note(to, &output->dtype, sizeof output->dtype);
    note(to, &output->rank, sizeof output->rank);
    note(to, output->shape, (size_t)output->rank * sizeof(int64_t));
    for (size_t i = 0; i < what->attr_count; i++) {
        const graft_attr *attr = &what->attrs[i];
        if (attr->type == GRAFT_ATTR_STRING) {
            note(to, attr->string, strlen(attr->string) + 1);
            continue;
        }
        note(to, &attr->count, sizeof attr->count);
        note(to, attr->ints ? (const void *)attr->ints : attr->floats,
             attr->count * sizeof(int64_t));
    }
    for (size_t i = 0; i < inputs_read; i++)
        note(to, what->inputs[i] ? &what->inputs[i]->constant_id : &(uint64_t){0},
             sizeof(uint64_t));
}

typedef struct reference_step {
    graft_step step; /* first, so that `allocate` finds the rest */
    region memory;
} reference_step;

static void *reference_allocate(graft_step *step, size_t bytes) {
    void *memory = graft_region_block(&((reference_step *)step)->memory, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

graft_status graft_reference_run(const program *built, const graft_node *what,
                                 const graft_workers *workers, graft_reason *reason) {
    const graft_plugin *plugin = &built->reference->module->plugin;
    graft_runtime *runtime = built->graph->runtime;
    reference_step offer = {{.size = sizeof offer.step,
                             .host = &runtime->host,
                             .workers = workers,
                             .nodes = &what,
                             .node_count = 1,
                             .insist = true,
                             .allocate = reference_allocate,
                             .claimed = 1},
                            {.heap = &runtime->heap}};
    graft_status status = plugin->prepare(built->reference_on->answer.state, &offer.step, reason);
    if (status == GRAFT_OK) {
        size_t bytes = offer.step.workspace_bytes;
        graft_call call = {
            .size = sizeof call,
            .nodes = &what,
            .node_count = 1,
            .workers = workers,
            .workspace = {.handle = graft_region_block(&offer.memory, bytes), .bytes = bytes},
            .end_part = offer.step.part_count ? offer.step.part_count : 1};
        status = call.workspace.handle ? plugin->run(offer.step.kernel, &call, reason)
                                       : GRAFT_OUT_OF_MEMORY;
        if (plugin->release)
            plugin->release(offer.step.kernel);
    }
    graft_region_clear(&offer.memory);
    graft_reason_complete(reason, status);
    return status;
}

/* Pays for a node from the budget, if it can. Work counts too, or many nodes with small results
 * could keep an executor in the making for hours. */
static bool afford(program *built, const graft_node *what) {
    double read = 0;
    for (size_t i = 0; i < what->input_count; i++)
        read += what->inputs[i] ? (double)graft_tensor_bytes(what->inputs[i]) : 0;
    double written = (double)graft_tensor_bytes(what->outputs[0]);
    double flops = graft_op_flops(what);
    double cost = written + (read + flops) / FLOPS_PER_BYTE;
    if (!built->reference || written > FREE_BYTES + GROWTH * read ||
        flops > FREE_FLOPS + FLOPS_PER_BYTE * read || cost > built->fold_budget)
        return false;
    built->fold_budget -= cost;
    return true;
}

static bool compute(program *built, const graft_node *what, const op_def *op, void *values) {
    if (op->kind == OP_SHAPE) {
        memcpy(values, graft_attr_ints(what, "values"), graft_tensor_bytes(what->outputs[0]));
        return true;
    }
    graft_reason reason = {0};
    what->outputs[0]->data = values;
    graft_status status = graft_reference_run(built, what, built->workers, &reason);
    return status == GRAFT_OK || RAISE(built->raised, status, "%s", reason.text);
}

static constant *make(program *built, const node *from, const op_def *op, store *into,
                      const recipe *how) {
    static const int64_t nothing = 0;
    heap *memory = &built->graph->runtime->heap;
    size_t bytes = graft_tensor_bytes(&output_of(from)->tensor);
    if (!bytes || from->is_view)
        return graft_store_keep(into, how->bytes, how->used,
                                (void *)(bytes ? input_of(from, 0)->constant->values : &nothing),
                                0);
    void *values = graft_heap_take(memory, bytes);
    if (values && compute(built, &from->bound, op, values))
        return graft_store_keep(into, how->bytes, how->used, values, bytes);
    graft_heap_give(memory, values);
    return NULL;
}

static bool check_size(const program *built, const node *candidate) {
    value *output = output_of(candidate);
    output->from_constants = true;
    for (size_t i = 0; i < candidate->bound.input_count; i++) {
        const value *input = input_of(candidate, i);
        output->from_constants &= !input || input->constant || input->from_constants;
    }
    size_t bytes = graft_tensor_bytes(&output->tensor);
    if (!output->from_constants || bytes <= ENORMOUS_BYTES)
        return true;
    double given = (double)built->graph->weight_bytes;
    for (size_t i = 0; i < built->graph->input_count; i++)
        given += (double)graft_tensor_bytes(&built->inputs[i]->tensor);
    return (double)bytes <= ENORMOUS_BYTES + ENORMOUS_GROWTH * given ||
           INVALID(built->raised,
                   "it would make a constant of %zu bytes, which is too large: the limit is 1 GiB "
                   "plus %d times the weights and inputs",
                   bytes, ENORMOUS_GROWTH);
}

bool graft_fold(program *built, node *candidate, const op_def *op, bool per_executor) {
    const graft_node *what = &candidate->bound;
    value *output = output_of(candidate);
    size_t bytes = graft_tensor_bytes(&output->tensor);
    bool needs_values = bytes && op->kind != OP_SHAPE;
    if (!check_size(built, candidate))
        return false;
    for (size_t i = 0; i < what->input_count; i++) {
        const value *input = input_of(candidate, i);
        if (input && !input->constant && needs_values)
            return true;
        /* What is kept with the graph must not multiply with the sizes that a host tries. */
        if (input)
            per_executor |= input->constant
                                ? input->constant->store == &built->constants
                                : built->graph->has_symbols || built->constants.constants;
    }
    if (needs_values && op->kind == OP_KERNEL && !afford(built, what))
        return true;

    recipe how;
    write_recipe(&how, what, needs_values ? what->input_count : 0);
    if (how.used > sizeof how.bytes) {
        /* Too long to keep, so it gets one that nothing else has. */
        how.used = 0;
        note(&how, &candidate, sizeof(node *));
        per_executor = true;
    }
    store *into = per_executor ? &built->constants : &built->graph->constants;
    constant *result = graft_store_find(into, how.bytes, how.used);
    if (!result)
        result = make(built, candidate, op, into, &how);
    if (result)
        graft_value_fix(output, result);
    return result;
}

constant *graft_constant_as_f16(program *built, value *wide) {
    const uint64_t how[] = {0, wide->constant->id};
    store *into = wide->constant->store;
    if (wide->as_f16 || (wide->as_f16 = graft_store_find(into, how, sizeof how)))
        return wide->as_f16;
    size_t count = (size_t)graft_element_count(&wide->tensor);
    size_t bytes = (count + 1) * sizeof(uint16_t); /* never 0, which would mean borrowed */
    uint16_t *halves = graft_heap_take(&built->graph->runtime->heap, bytes);
    if (!halves)
        return NULL;
    for (size_t i = 0; i < count; i++)
        halves[i] = graft_f32_to_f16(((const float *)wide->constant->values)[i]);
    return wide->as_f16 = graft_store_keep(into, how, sizeof how, halves, bytes);
}

value *graft_literal(program *built, float number) {
    uint64_t how[] = {0, 0, 0};
    memcpy(&how[2], &number, sizeof number);
    graft_tensor type = graft_tensor_make(GRAFT_F32, 0, NULL);
    value *literal = graft_value_new(built, "", &type);
    float *own = literal ? graft_heap_take(&built->graph->runtime->heap, sizeof number) : NULL;
    constant *kept = own ? graft_store_keep(&built->graph->constants, how, sizeof how,
                                            memcpy(own, &number, sizeof number), sizeof number)
                         : NULL;
    built->failed |= !kept;
    if (kept)
        graft_value_fix(literal, kept);
    return kept ? literal : NULL;
}
