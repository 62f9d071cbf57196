/* Unrolls Loop and Scan. */
#include "control.h"
#include "probe.h"

#include <inttypes.h>

enum {
    SCAN_WITHOUT_BATCH_OPSET = 9,
    MAX_STEPS = 50000,
    MAX_UNCERTAIN_STEPS = 256 /* data decides whether each is taken, so each is a stage */
};

/* One pass through the body. */
typedef struct step {
    onnx_value **before; /* the state that it starts from */
    onnx_value **after;  /* the state that it leaves, and then its slice of each stacked output */
    onnx_value *running; /* whether it is taken, or NULL if it surely is */
    onnx_value *taken;   /* with `running`: how many steps are taken, up to and with this one */
    struct step *earlier;
} step;

typedef struct loop {
    control *c;
    const Onnx__Graph *body;
    size_t state_count;
    onnx_value **state; /* after the last step */
    step *last;
    onnx_value **first_slices; /* kept if no step is taken, for their shapes */
    int64_t count;             /* of steps */
    size_t refusals;           /* the graph's count, before the body */
    onnx_value *as_unrolled;   /* true if the bound graph agrees with `count`; NULL if it must */
} loop;

static void *allocate(const loop *p, size_t count, size_t size) {
    onnx_spend(p->c->l.graph, count * size);
    return onnx_allocate(&p->c->l.graph->job, count, size);
}

/* A constant with a name, which a body can read. */
static onnx_value *emit_named(lowering *l, onnx_type type, const void *element) {
    onnx_value *constant = emit_constant(l, onnx_tensor_make(&l->graph->job, type, 0, 1, element));
    onnx_value *named = emit(l, "identity", constant, NULL);
    named->known = constant->known;
    return named;
}

/* Takes the ONNX node's inputs from `first` on as the state. */
static bool begin(loop *p, size_t first) {
    lowering *l = &p->c->l;
    p->refusals = l->graph->refusals.count;
    p->state = allocate(p, l->proto->n_input, sizeof(onnx_value *));
    for (size_t i = first; p->state && i < l->proto->n_input; i++) {
        p->state[i - first] = source_input(l, i);
        if (!p->state[i - first])
            lower_invalid(l, "input %zu is missing", i);
    }
    return l->graph->job.status == GRAFT_OK;
}

/* Lowers the body once. The state begins at its output `first`. Returns the outputs; or NULL, if
 * there is no use in going on. */
static onnx_value **take_step(loop *p, onnx_value **inputs, size_t first) {
    control *c = p->c;
    const char *number = onnx_format(&c->l.graph->job, "%" PRId64, p->count);
    const char *prefix = onnx_join(c->l.graph, c->l.name, number);
    step *added = allocate(p, 1, sizeof *added);
    onnx_value **outputs = added ? control_inline(c, p->body, prefix, inputs, NULL) : NULL;
    if (!outputs)
        return NULL;
    *added = (step){.before = p->state, .after = outputs + first, .earlier = p->last};
    p->last = added;
    p->state = added->after;
    if (!p->count++)
        p->first_slices = added->after + p->state_count;
    return c->l.refused || c->l.graph->refusals.count > p->refusals ? NULL : outputs;
}

static void drop_steps(loop *p, int64_t count) {
    for (; p->last && p->count > count; p->count--) {
        p->state = p->last->before;
        p->last = p->last->earlier;
    }
}

static probe_result find_number(loop *p, onnx_value *clamped, int64_t *number) {
    onnx_value *probe = emit_probe(&p->c->l, clamped);
    control_name_nodes(p->c);
    return onnx_probe(p->c->l.graph, probe, number);
}

/* Has the graph check, when it is bound, that a probed number still holds. */
static void rely_on(loop *p, onnx_value *clamped, int64_t number) {
    lowering *l = &p->c->l;
    onnx_value *same = emit_test(l, "equal", clamped, emit_index(l, number));
    p->as_unrolled = p->as_unrolled ? emit(l, "and", p->as_unrolled, same) : same;
}

static void refuse_count(loop *p, probe_result result) {
    if (result == PROBE_VARIES)
        lower_refuse(&p->c->l,
                     "its number of steps depends on a free axis or on data: " ONNX_GIVE_SHAPE
                     ", or export one step and repeat it in your program");
    p->c->l.refused = true;
}

/* The value of one i64, or 0 after a refusal. */
static int64_t count_steps(loop *p, onnx_value *count) {
    const onnx_tensor *known = source_small(count);
    if (known && known->count == 1 && known->type == ONNX_I64)
        return onnx_tensor_integer(known, 0) > 0 ? onnx_tensor_integer(known, 0) : 0;
    int64_t number = 0;
    onnx_value *clamped = emit_clamped(&p->c->l, count);
    probe_result result = find_number(p, clamped, &number);
    if (result == PROBE_KNOWN)
        rely_on(p, clamped, number);
    else
        refuse_count(p, result);
    return result == PROBE_KNOWN ? number : 0;
}

static void check_length(loop *p, int64_t count) {
    if (count > MAX_STEPS)
        lower_refuse(&p->c->l,
                     "it takes more than %d steps: export one step and repeat it in your program",
                     MAX_STEPS);
}

/* ---- The outputs ---- */

static onnx_value *emit_no_slices(loop *p, size_t index, int64_t axis) {
    lowering *l = &p->c->l;
    if (!p->first_slices)
        return &l->spare;
    return emit_slice_at(l, emit_unsqueeze(l, p->first_slices[index], axis), axis, 0, 0);
}

static onnx_value *emit_stack(loop *p, size_t index, int64_t axis, bool reversed) {
    lowering *l = &p->c->l;
    size_t count = (size_t)p->count;
    onnx_value **parts = allocate(p, count, sizeof(onnx_value *));
    if (!count || !parts)
        return emit_no_slices(p, index, axis);
    size_t at = count;
    for (const step *s = p->last; s; s = s->earlier, at--)
        parts[reversed ? count - at : at - 1] =
            emit_unsqueeze(l, s->after[p->state_count + index], axis);
    return emit_concat(l, axis, parts, count);
}

/* The output of a Loop that may stop before any step: each step either adds to what the later ones
 * give, or is the end. */
static onnx_value *emit_uncertain(loop *p, size_t output) {
    lowering *l = &p->c->l;
    bool stacked = output >= p->state_count;
    onnx_value *none = stacked ? emit_no_slices(p, output - p->state_count, 0) : NULL;
    onnx_value *rest = stacked ? none : p->state[output];
    for (const step *s = p->last; s; s = s->earlier) {
        if (stacked)
            rest = emit_concat(l, 0, VALUES(emit_unsqueeze(l, s->after[output], 0), rest));
        if (s->running)
            rest = control_select(p->c, s->running, rest, stacked ? none : s->before[output]);
    }
    return rest;
}

/* A node that cannot be bound, with a name that says why. */
static onnx_value *emit_failure(loop *p) {
    lowering *l = &p->c->l;
    control_name_nodes(p->c);
    const char *own = l->name;
    l->name = onnx_join(l->graph, own,
                        "takes another number of steps than at import: import it for these shapes");
    onnx_value *failure = emit_reshape(l, emit_index(l, 0), INTS(2));
    control_name_nodes(p->c);
    l->name = own;
    return failure;
}

static int64_t element_of(const Onnx__Attribute *list, size_t index) {
    return list && index < list->n_ints ? list->ints[index] : 0;
}

static void give_outputs(loop *p, bool uncertain) {
    lowering *l = &p->c->l;
    const Onnx__Attribute *axes = source_attribute(l, "scan_output_axes", KIND_INTS);
    const Onnx__Attribute *directions = source_attribute(l, "scan_output_directions", KIND_INTS);
    onnx_value *failure = p->as_unrolled ? emit_failure(p) : NULL;
    for (size_t i = 0; i < l->proto->n_output && l->graph->job.status == GRAFT_OK; i++) {
        if (!source_output_wanted(l, i))
            continue;
        size_t index = i - p->state_count;
        onnx_value *result = uncertain            ? emit_uncertain(p, i)
                             : i < p->state_count ? p->state[i]
                                                  : emit_stack(p, index, element_of(axes, index),
                                                               element_of(directions, index) != 0);
        control_give(p->c, i, failure ? emit_guarded(l, result, p->as_unrolled, failure) : result);
    }
}

/* ---- Loop ---- */

/* How a Loop's condition is followed. */
typedef struct watch {
    onnx_value *condition; /* for the next step */
    onnx_value *running;   /* whether the next step is taken, or NULL if it surely is */
    bool uncertain;        /* data decides */
} watch;

static onnx_value **take_loop_step(loop *p, const watch *w) {
    lowering *l = &p->c->l;
    onnx_value **inputs = allocate(p, 2 + p->state_count, sizeof(onnx_value *));
    if (!inputs)
        return NULL;
    inputs[0] = emit_named(l, ONNX_I64, &p->count);
    inputs[1] = emit_named(l, ONNX_BOOL, &(bool){true});
    memcpy(inputs + 2, p->state, p->state_count * sizeof(onnx_value *));
    onnx_value **outputs = take_step(p, inputs, 1);
    if (!outputs || !w->running)
        return outputs;
    const step *earlier = p->last->earlier;
    onnx_value *before = earlier && earlier->running ? earlier->taken : emit_index(l, p->count - 1);
    p->last->running = w->running;
    p->last->taken = emit(l, "add", before, emit_cast(l, w->running, ONNX_I64));
    return outputs;
}

/* Asks how many of the steps so far are taken, and returns whether the loop has ended. */
static bool has_ended(loop *p, watch *w, int64_t limit) {
    int64_t taken = 0;
    probe_result result = find_number(p, emit_clamped(&p->c->l, p->last->taken), &taken);
    if (result != PROBE_KNOWN) {
        w->uncertain = true;
        if (result == PROBE_BROKEN || limit > MAX_UNCERTAIN_STEPS)
            refuse_count(p, result);
        return p->c->l.refused;
    }
    if (taken == p->count && taken < limit)
        return false;
    drop_steps(p, taken + 1);
    if (p->last && p->last->running)
        rely_on(p, emit_clamped(&p->c->l, p->last->taken), taken);
    drop_steps(p, taken);
    return true;
}

/* A probe costs as much as the graph, so there is one each time the steps have doubled. */
static void unroll_loop(loop *p, watch *w, int64_t limit) {
    while (p->count < limit && !(w->condition && control_truth(w->condition) == 0)) {
        if (w->condition && control_truth(w->condition) < 0)
            w->running = w->running ? control_select(p->c, w->running, w->condition, w->running)
                                    : w->condition;
        check_length(p, w->condition ? p->count + 1 : limit);
        onnx_value **outputs = take_loop_step(p, w);
        if (!outputs)
            return;
        w->condition = w->condition ? outputs[0] : NULL;
        bool is_last = p->count == limit || control_truth(w->condition) == 0;
        if (w->running && !w->uncertain && (is_last || !(p->count & (p->count - 1))) &&
            has_ended(p, w, is_last ? p->count : limit))
            return;
    }
}

static bool is_unrolled(const loop *p) {
    const onnx_graph *graph = p->c->l.graph;
    return graph->job.status == GRAFT_OK && !p->c->l.refused &&
           graph->refusals.count == p->refusals;
}

void control_loop(control *c) {
    lowering *l = &c->l;
    loop p = {.c = c, .state_count = l->proto->n_input > 2 ? l->proto->n_input - 2 : 0};
    const Onnx__Graph *body = source_required(l, "body", KIND_GRAPH)->g;
    size_t outputs = l->proto->n_output > p.state_count ? l->proto->n_output : p.state_count;
    p.body = control_body(c, "body", 2 + p.state_count,
                          body && body->n_output > outputs ? body->n_output : 1 + outputs);
    if (!begin(&p, 2))
        return;
    watch w = {.condition = source_input(l, 1)};
    unroll_loop(&p, &w, source_input(l, 0) ? count_steps(&p, source_input(l, 0)) : INT64_MAX);
    /* The body gives the shapes of empty outputs, and may hold further causes of a refusal. */
    if (!p.first_slices && (l->refused || l->proto->n_output > p.state_count)) {
        take_loop_step(&p, &w);
        drop_steps(&p, 0);
    }
    if (is_unrolled(&p))
        give_outputs(&p, w.uncertain);
}

/* ---- Scan ---- */

void control_scan(control *c) {
    lowering *l = &c->l;
    size_t input_count = l->proto->n_input;
    int64_t scanned = source_required(l, "num_scan_inputs", KIND_INT)->i;
    if (l->opset < SCAN_WITHOUT_BATCH_OPSET) {
        lower_refuse(l, "opset 8's form is not supported: export with opset 9 or later");
        return;
    }
    loop p = {.c = c, .state_count = input_count - (size_t)scanned};
    if (scanned < 1 || (uint64_t)scanned > input_count || l->proto->n_output < p.state_count)
        lower_invalid(l, "\"num_scan_inputs\" does not match its inputs and outputs");
    p.body = control_body(c, "body", input_count, l->proto->n_output);
    const Onnx__Attribute *axes = source_attribute(l, "scan_input_axes", KIND_INTS);
    const Onnx__Attribute *directions = source_attribute(l, "scan_input_directions", KIND_INTS);
    if (!begin(&p, 0))
        return;
    onnx_value **sequences = p.state + p.state_count;
    int64_t count = count_steps(&p, emit_size(l, sequences[0], element_of(axes, 0)));
    check_length(&p, count);
    onnx_value **inputs = NULL;
    do {
        inputs = allocate(&p, input_count, sizeof(onnx_value *));
        if (!inputs)
            return;
        memcpy(inputs, p.state, p.state_count * sizeof(onnx_value *));
        for (size_t i = 0; i < (size_t)scanned; i++) {
            int64_t at = element_of(directions, i) ? -1 - p.count : p.count;
            inputs[p.state_count + i] =
                emit_gather(l, sequences[i], emit_integer(l, at), element_of(axes, i));
        }
    } while (take_step(&p, inputs, 0) && p.count < count);
    drop_steps(&p, count);
    if (is_unrolled(&p))
        give_outputs(&p, false);
}
