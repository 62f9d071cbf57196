/* A copy of an executor's placement, for the host to read at leisure. */
#include "api/executor.h"
#include "loader/terms.h"
#include "plan/select.h"

typedef struct report {
    graft_report public; /* first */
    graft_runtime *runtime;
    const plan *planned; /* while the report is being made */
    region memory;
    list nodes;
    size_t fallback_count;
    int32_t step_count;
    bool failed; /* an allocation did */
} report;

static void *checked(report *into, void *allocated) {
    into->failed |= !allocated;
    return allocated;
}

static const char *keep(report *into, const char *text) {
    return checked(into, graft_region_string(&into->memory, text ? text : ""));
}

static graft_node_info *add_entry(report *into, const char *name, const char *op, graft_fate fate) {
    graft_node_info *entry = checked(into, NEW(&into->memory, graft_node_info, 1));
    if (!entry || !graft_list_add(&into->nodes, &into->memory, entry))
        return checked(into, NULL);
    *entry = (graft_node_info){.size = sizeof *entry,
                               .name = keep(into, name),
                               .op = keep(into, op),
                               .fate = fate,
                               .attributes = "",
                               .kernel = "",
                               .row = -1,
                               .step = -1};
    return entry;
}

static const char *const *keep_names(report *into, graft_tensor *const *values, size_t count) {
    const char **names = checked(into, NEW(&into->memory, const char *, count));
    for (size_t i = 0; names && i < count; i++)
        names[i] = keep(into, values[i] ? ((const value *)values[i])->name : "");
    return names;
}

static const char *const *keep_graph_names(report *into, graph_value *const *values, size_t count) {
    const char **names = checked(into, NEW(&into->memory, const char *, count));
    for (size_t i = 0; names && i < count; i++)
        names[i] = keep(into, values[i] ? values[i]->name : "");
    return names;
}

static void describe_output(graft_node_info *entry, const graft_tensor *output) {
    entry->dtype = output->dtype;
    entry->layout = output->layout;
    entry->rank = output->rank;
    memcpy(entry->shape, output->shape, sizeof entry->shape);
}

static void describe_refusals(report *into, graft_node_info *entry, const list *refusals) {
    const graft_refusal **copies =
        checked(into, NEW(&into->memory, const graft_refusal *, refusals->count));
    bool fell_back = false;
    for (size_t i = 0; copies && i < refusals->count; i++) {
        graft_refusal copy = *(const graft_refusal *)refusals->items[i];
        copy.backend = keep(into, copy.backend);
        copy.attribute = keep(into, copy.attribute);
        copy.reason = keep(into, copy.reason);
        copies[i] = checked(into, graft_region_copy(&into->memory, &copy, sizeof copy));
        fell_back |= graft_is_failure(copy.status);
    }
    into->fallback_count += fell_back;
    entry->refusals = copies;
    entry->refusal_count = refusals->count;
}

/* A plan that could not be made may have none. */
static const placement *placement_of(const report *into, const node *each) {
    static const placement unplaced = {0};
    return into->planned->placements ? &into->planned->placements[each->index] : &unplaced;
}

static graft_node_info *add_node(report *into, const graft_graph *graph, const node *described,
                                 const list *refusals, graft_fate fate) {
    const graft_node *bound = &described->bound;
    const char *op =
        described->origin == NONE ? bound->op : graph->nodes[described->origin]->spelling;
    if (described->origin == NONE && has_trait(described, OP_ELEMENTWISE))
        op = graft_attr_string(bound, "function");
    graft_node_info *entry = add_entry(into, bound->name, op, fate);
    if (!entry)
        return NULL;
    char attributes[1024] = "";
    for (size_t i = 0; i < bound->attr_count; i++) {
        const graft_attr *attr = &bound->attrs[i];
        if (!attr->is_default &&
            !(attr->type == GRAFT_ATTR_STRING && strcmp(attr->string, op) == 0))
            graft_append(attributes, sizeof attributes, "%s%s", attributes[0] ? " " : "",
                         graft_attr_text(attr).text);
    }
    entry->added = described->origin == NONE;
    entry->attributes = keep(into, attributes);
    entry->inputs = keep_names(into, bound->inputs, entry->input_count = bound->input_count);
    entry->outputs = keep_names(into, bound->outputs, entry->output_count = bound->output_count);
    describe_output(entry, bound->outputs[0]);
    describe_refusals(into, entry, refusals);
    return entry;
}

static graft_node_info *add_copy(report *into, const step *copy) {
    const operand *from = copy->operands;
    const location *source = from->storage->location;
    const location *target = from->next->storage->location;
    short_text name = {""};
    short_text route = {""};
    graft_append(name.text, sizeof name, "%.200s/copy", from->value->name);
    graft_append(route.text, sizeof route, "from=%s to=%s",
                 source->device ? source->domain : "host",
                 target->device ? target->domain : "host");
    graft_node_info *entry = add_entry(into, name.text, "copy", GRAFT_FATE_COPY);
    if (!entry)
        return NULL;
    entry->added = true;
    entry->attributes = keep(into, route.text);
    entry->inputs = entry->outputs =
        keep_names(into, &(graft_tensor *){(graft_tensor *)&from->value->tensor}, 1);
    entry->input_count = entry->output_count = 1;
    describe_output(entry, &from->tensor);
    return entry;
}

static void add_step(report *into, const graft_graph *graph, const step *described, int32_t index) {
    graft_node_info *first = described->by ? NULL : add_copy(into, described);
    for (size_t i = 0; described->by && i < described->call.node_count; i++) {
        const placement *placed = described->nodes[i];
        const node *each = placed->node;
        bool by_core = !described->by->backend;
        graft_node_info *entry = add_node(into, graph, each, &placed->refusals,
                                          by_core ? GRAFT_FATE_COPY : GRAFT_FATE_RUNS);
        if (!entry)
            return;
        first = first ? first : entry;
        first->flops += graft_op_flops(each->op, &each->bound);
        entry->backend = by_core ? NULL : keep(into, described->by->name);
        entry->row = by_core ? -1 : placed->row;
        entry->step = index;
        const plan_basis *basis = &into->planned->basis;
        const choice *chosen = graft_choice_for(basis->tuned, basis->program, each);
        entry->measured = chosen ? keep(into, chosen->reason) : NULL;
        if (described->by->plugin->flags & GRAFT_PLUGIN_FAST_F16)
            entry->f32_reason = each->f32_reason ? keep(into, each->f32_reason) : NULL;
        describe_output(entry, described->call.nodes[i]->outputs[0]);
    }
    if (!first)
        return;
    for (const operand *each = described->operands; each; each = each->next)
        first->bytes +=
            each->storage || each->constant ? (double)graft_tensor_bytes(&each->tensor) : 0;
    first->step = index;
    first->kernel = keep(into, described->kernel_name);
    first->accuracy = described->accuracy;
    first->milliseconds = described->milliseconds;
    first->error = described->error;
    first->not_finite = described->not_finite;
    first->compared_with = described->compared_with ? keep(into, described->compared_with) : NULL;
}

/* One of the graph's nodes that is not in any step. */
static void add_idle(report *into, const program *bound, size_t origin) {
    const graph_node *source = bound->graph->nodes[origin];
    const outcome *became = &bound->outcomes[origin];
    const node *own = became->node;
    if (own && own->live) {
        const placement *placed = placement_of(into, own);
        /* Without a step it is one that a failed recovery could not place. */
        if (!placed->step || placed->step->dropped)
            add_node(into, bound->graph, own, &placed->refusals,
                     own->is_view || placed->step ? GRAFT_FATE_VIEW : GRAFT_FATE_RUNS);
        return;
    }
    const node *merged_into = own && !own->is_view ? own->merged_into : NULL;
    graft_node_info *entry =
        add_entry(into, source->name, source->spelling,
                  merged_into                                  ? GRAFT_FATE_MERGED
                  : bound->is_later && bound->is_later[origin] ? GRAFT_FATE_LATER
                                                               : became->fate);
    if (!entry)
        return;
    entry->inputs =
        keep_graph_names(into, source->inputs, entry->input_count = source->input_count);
    entry->outputs =
        keep_graph_names(into, source->outputs, entry->output_count = source->output_count);
    if (merged_into) {
        entry->merged_into = keep(into, merged_into->bound.name);
        const step *runs = placement_of(into, merged_into)->step;
        entry->backend = runs && runs->by ? keep(into, runs->by->name) : NULL;
    }
}

static void add_stage(report *into, const stage *described) {
    const program *bound = &described->program;
    into->planned = &described->plan;
    for (size_t i = 0; i < described->plan.steps.count; i++)
        add_step(into, bound->graph, described->plan.steps.items[i], into->step_count++);
    for (size_t i = 0; i < bound->graph->node_count; i++)
        if ((!bound->previous || bound->previous->is_later[i]) &&
            !(described->later && bound->is_later[i]))
            add_idle(into, bound, i);
    for (size_t i = 0; i < bound->nodes.count; i++) {
        const node *each = bound->nodes.items[i];
        /* One that took over a value's name tells where that value now comes from. */
        bool named = strcmp(output_of(each)->name, each->bound.name) != 0;
        if ((each->live || named) && each->is_view && each->origin == NONE)
            add_node(into, bound->graph, each, &(list){0}, GRAFT_FATE_VIEW);
    }
}

/* Of the stages that the latest runs have used. */
static graft_memory_info memory_of(const graft_executor *executor) {
    graft_memory_info sum = graft_plan_memory(&executor->first.plan);
    for (const stage *at = executor->first.later; at; at = at->later) {
        graft_memory_info own = graft_plan_memory(&at->plan);
        sum.arena += own.arena;
        sum.packed += own.packed;
        sum.device += own.device;
    }
    return sum;
}

static void add_unknown_backends(report *into, const list *order) {
    const graft_refusal **unknown =
        checked(into, NEW(&into->memory, const graft_refusal *, order->count));
    for (size_t i = 0; unknown && i < order->count; i++) {
        const candidate *entry = order->items[i];
        if (entry->backend)
            continue;
        graft_refusal said = {sizeof said, keep(into, entry->name),     entry->status,
                              "",          keep(into, entry->why.text), GRAFT_CAUSE_UNAVAILABLE};
        unknown[into->public.unknown_backend_count++] =
            checked(into, graft_region_copy(&into->memory, &said, sizeof said));
    }
    into->public.unknown_backends = unknown;
}

graft_status graft_report_create(const graft_executor *executor, graft_report **result,
                                 graft_error *error) {
    if (result)
        *result = NULL;
    if (!executor || !result)
        return graft_null_argument(__func__, error);
    fault raised = {0};
    heap *memory = &executor->runtime->heap;
    graft_memory_info used = memory_of(executor);
    report *made = graft_heap_take_zeroed(memory, sizeof *made);
    if (!made)
        return graft_conclude(false, &raised, memory, error);
    made->runtime = executor->runtime;
    made->memory.heap = memory;
    graft_runtime_hold(made->runtime);

    os_float_state host = graft_os_enter_default_floats();
    for (const stage *at = &executor->first; at; at = at->later)
        add_stage(made, at);
    graft_os_leave_default_floats(host);
    made->public = (graft_report){
        .size = sizeof made->public,
        .nodes = (const graft_node_info *const *)made->nodes.items,
        .node_count = made->nodes.count,
        .memory = checked(made, graft_region_copy(&made->memory, &used, sizeof used)),
        .recoveries = executor->recoveries,
        .fallback_count = made->fallback_count,
        .tuning_ignored = executor->tuned.ignored ? keep(made, executor->tuned.ignored) : NULL};
    add_unknown_backends(made, &executor->order.candidates);
    if (!made->failed) {
        *result = &made->public;
        return GRAFT_OK;
    }
    graft_report_destroy(&made->public);
    return graft_conclude(false, &raised, memory, error);
}

void graft_report_destroy(graft_report *result) {
    report *made = (report *)result;
    if (!made)
        return;
    graft_runtime *runtime = made->runtime;
    graft_region_clear(&made->memory);
    graft_heap_give(&runtime->heap, made);
    graft_runtime_destroy(runtime);
}
