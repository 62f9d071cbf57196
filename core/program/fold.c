#include "program/fold.h"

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

static void write_recipe(recipe *to, const graft_node *what, size_t index, size_t inputs_read) {
    const graft_tensor *output = what->outputs[index];
    to->used = 0;
    note(to, what->op, strlen(what->op) + 1);
    note(to, &index, sizeof index);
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

static size_t output_bytes(const graft_node *what) {
    size_t bytes = 0;
    for (size_t i = 0; i < what->output_count; i++)
        bytes += graft_tensor_bytes(what->outputs[i]);
    return bytes;
}

/* Pays for a node from the budget, if it can. Work counts too, or many nodes with small results
 * could keep an executor in the making for hours. */
static bool afford(program *built, const node *candidate) {
    const graft_node *what = &candidate->bound;
    double read = 0;
    for (size_t i = 0; i < what->input_count; i++)
        read += what->inputs[i] ? (double)graft_tensor_bytes(what->inputs[i]) : 0;
    double written = (double)output_bytes(what);
    double flops = graft_op_flops(candidate->op, what);
    double cost = written + (read + flops) / FLOPS_PER_BYTE;
    if (!built->reference.plugin || written > FREE_BYTES + GROWTH * read ||
        flops > FREE_FLOPS + FLOPS_PER_BYTE * read || cost > built->fold_budget)
        return false;
    built->fold_budget -= cost;
    return true;
}

/* Gives each output that is not empty a block of the heap as its `data`, even on failure. */
static bool compute(program *built, const node *from) {
    const graft_node *what = &from->bound;
    for (size_t i = 0; i < what->output_count; i++) {
        size_t bytes = graft_tensor_bytes(what->outputs[i]);
        if (bytes && !(what->outputs[i]->data = graft_heap_take(built->memory->heap, bytes)))
            return false;
    }
    if (from->op->kind == OP_SHAPE) {
        memcpy(what->outputs[0]->data, graft_attr_ints(what, "values"),
               graft_tensor_bytes(what->outputs[0]));
        return true;
    }
    graft_reason reason = {0};
    graft_status status = graft_reference_run(&built->reference, what, built->workers, &reason);
    return status == GRAFT_OK || RAISE(built->raised, status, "%s", reason.text);
}

/* Takes over the output's `data`. */
static constant *keep(const node *from, graft_tensor *output, store *into, const recipe *how) {
    static const int64_t nothing = 0;
    size_t bytes = graft_tensor_bytes(output);
    const void *values = !bytes          ? &nothing
                         : from->is_view ? input_of(from, 0)->constant->values
                                         : output->data;
    output->data = NULL;
    return graft_store_keep(into, how->bytes, how->used, (void *)values, from->is_view ? 0 : bytes);
}

static bool fix_outputs(program *built, const node *from, size_t inputs_read, bool per_executor) {
    const graft_node *what = &from->bound;
    bool computed = from->is_view || !output_bytes(what);
    bool done = true;
    for (size_t i = 0; i < what->output_count; i++) {
        value *output = (value *)what->outputs[i];
        recipe how;
        write_recipe(&how, what, i, inputs_read);
        if (how.used > sizeof how.bytes) {
            /* Too long to keep, so it gets one that nothing else has. */
            how.used = 0;
            note(&how, &output, sizeof(value *));
            per_executor = true;
        }
        store *into = per_executor ? built->constants : &built->graph->constants;
        output->constant = done ? graft_store_find(into, how.bytes, how.used) : NULL;
        if (done && !output->constant && (computed || (computed = compute(built, from))))
            output->constant = keep(from, &output->tensor, into, &how);
        done = output->constant;
    }
    for (size_t i = 0; i < what->output_count; i++) {
        value *output = (value *)what->outputs[i];
        graft_heap_give(built->memory->heap, output->tensor.data);
        if (done)
            graft_value_fix(output, output->constant);
    }
    return done;
}

static void note_if_from_constants(const node *candidate) {
    bool all = true;
    for (size_t i = 0; i < candidate->bound.input_count; i++) {
        const value *input = input_of(candidate, i);
        all &= !input || input->constant || input->from_constants;
    }
    for (size_t i = 0; i < candidate->bound.output_count; i++)
        ((value *)candidate->bound.outputs[i])->from_constants =
            all && !has_trait(candidate, OP_CUSTOM);
}

static bool check_size(const program *built, const node *candidate) {
    const value *output = output_of(candidate);
    size_t bytes = graft_tensor_bytes(&output->tensor);
    if (!output->from_constants || bytes <= ENORMOUS_BYTES)
        return true;
    double given = (double)built->graph->weight_bytes;
    for (size_t i = 0; i < built->input_count; i++)
        given += (double)built->ports[i].bytes;
    return (double)bytes <= ENORMOUS_BYTES + ENORMOUS_GROWTH * given ||
           INVALID(built->raised,
                   "it would make a constant of %zu bytes, which is too large: the limit is 1 GiB "
                   "plus %d times the weights and inputs",
                   bytes, ENORMOUS_GROWTH);
}

bool graft_fold(program *built, node *candidate, bool per_executor) {
    const graft_node *what = &candidate->bound;
    bool needs_values = output_bytes(what) && candidate->op->kind != OP_SHAPE;
    note_if_from_constants(candidate);
    if (needs_values && has_trait(candidate, OP_NEVER_FOLDED))
        return true;
    if (!check_size(built, candidate))
        return false;
    for (size_t i = 0; i < what->input_count; i++) {
        const value *input = input_of(candidate, i);
        if (input && !input->constant && needs_values)
            return true;
        /* What is kept with the graph must not multiply with the sizes that a host tries. */
        if (input)
            per_executor |= input->constant
                                ? input->constant->store != &built->graph->constants
                                : built->graph->has_symbols || built->constants->constants;
    }
    if (needs_values && candidate->op->kind == OP_KERNEL && !afford(built, candidate))
        return true;
    return fix_outputs(built, candidate, needs_values ? what->input_count : 0, per_executor);
}

constant *graft_constant_as_f16(const value *wide) {
    const uint64_t how[] = {0, wide->constant->id};
    store *into = wide->constant->store;
    constant *known = graft_store_find(into, how, sizeof how);
    if (known)
        return known;
    size_t count = (size_t)graft_element_count(&wide->tensor);
    size_t bytes = (count + 1) * sizeof(uint16_t); /* never 0, which would mean borrowed */
    uint16_t *halves = graft_heap_take(&into->runtime->heap, bytes);
    if (!halves)
        return NULL;
    for (size_t i = 0; i < count; i++)
        halves[i] = graft_f32_to_f16(((const float *)wide->constant->values)[i]);
    return graft_store_keep(into, how, sizeof how, halves, bytes);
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
