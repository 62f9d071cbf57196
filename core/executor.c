/* Making, deriving and destroying executors. */
#include "executor.h"

#include "channels.h"

/* Sizes decide only where just one end could hold the channels. */
static bool find_frame(port *of, const graft_tensor *type, int64_t stated_axis, fault *raised) {
    frame first;
    frame last;
    bool may_be_first =
        stated_axis != CHANNELS_LAST && graft_frame_of(type, CHANNELS_FIRST, &first);
    bool may_be_last = stated_axis != CHANNELS_FIRST && graft_frame_of(type, CHANNELS_LAST, &last);
    phrase shape = graft_shape_phrase(type->shape, (size_t)type->rank);
    if (!may_be_first && !may_be_last)
        return INVALID(raised,
                       "it is %s %s, but pixels need one image of 1, 3 or 4 channels%s, in "
                       "f32, f16 or u8",
                       graft_dtype_name(type->dtype), shape.text,
                       stated_axis ? " on its 'channel_axis'" : "");
    if (may_be_first != may_be_last)
        of->public.channel_axis = may_be_first ? CHANNELS_FIRST : CHANNELS_LAST;
    if (!of->public.channel_axis && graft_element_count(type) > 1)
        return INVALID(raised,
                       "the graph does not show whether %s has its channels first or last: set "
                       "the binding's 'channel_axis' to -3 or -1",
                       shape.text);
    of->image = of->public.channel_axis == CHANNELS_LAST ? last : first;
    of->row_bytes = (size_t)of->image.width * PIXEL_BYTES;
    of->public.bytes = (size_t)of->image.height * of->row_bytes;
    return true;
}

static bool describe_port(graft_executor *made, size_t index, fault *raised) {
    bool is_input = index < made->input_count;
    size_t own_index = is_input ? index : index - made->input_count;
    const graft_binding *binding = &made->options.bindings[index];
    const graft_tensor *type =
        &(is_input ? made->program.inputs : made->program.outputs)[own_index]->tensor;
    port *described = &made->ports[index];
    graft_port *facts = &described->public;
    *facts = (is_input ? made->graph->inputs : made->graph->outputs)[own_index].port;
    facts->dtype = type->dtype;
    facts->rank = type->rank;
    memcpy(facts->shape, type->shape, sizeof facts->shape);
    facts->bytes = graft_tensor_bytes(type);

    graft_fault_about(raised, is_input ? "input" : "output", facts->name);
    if (binding->pixels && !find_frame(described, type, binding->channel_axis, raised))
        return false;
    described->site = graft_site_for(made, binding->domain, raised);
    graft_fault_about(raised, NULL, NULL);
    if (described->site)
        described->site->has_ports = true;
    return described->site;
}

static bool rewrite(graft_executor *made) {
    const char *first_usable = NULL;
    for (size_t i = 0; made->deny_rules.count && !first_usable && i < made->candidates.count; i++) {
        candidate *entry = made->candidates.items[i];
        if (!graft_candidate_reach(made, entry))
            return false;
        first_usable = entry->status == GRAFT_OK ? entry->name : NULL;
    }
    return graft_rewrite(&made->program, &made->deny_rules, first_usable);
}

static bool build(graft_executor *made, const graft_executor_options *options,
                  const graft_executor *parent, bool measure_only, fault *raised) {
    program *bound = &made->program;
    bound->raised = raised;
    made->ports = NEW(&made->memory, port, made->port_count);
    if (!made->ports || !graft_options_settle(made, options, parent, raised))
        return false;
    graft_crew_init(&made->crew, &made->runtime->pool, made->options.threads);
    made->crew.alone = parent != NULL;
    bound->prefers_f16 = made->options.precision == GRAFT_PRECISION_F16;
    bound->workers = &made->crew.workers;
    if (!graft_order_build(made, raised) || !graft_bind(bound, made->options.bindings) ||
        (!made->options.no_rewrites && !rewrite(made)) || !graft_schedule(bound))
        return false;
    graft_choose_precision(bound);
    bound->raised = NULL;
    for (size_t i = 0; i < made->port_count; i++)
        if (!describe_port(made, i, raised))
            return false;
    return graft_plan_make(made, measure_only, raised);
}

static graft_status create(graft_graph *graph, const graft_executor_options *options,
                           const graft_executor *parent, bool measure_only,
                           graft_executor **executor, graft_error *error) {
    heap *memory = &graph->runtime->heap;
    fault raised = {.file = graph->name};
    graft_executor *made = *executor = graft_heap_take_zeroed(memory, sizeof *made);
    if (!made)
        return graft_conclude(false, &raised, memory, error);
    atomic_fetch_add(&graph->holds, 1);
    made->graph = made->program.graph = graph;
    made->runtime = graph->runtime;
    made->memory.heap = made->plan.memory.heap = memory;
    made->program.memory = &made->memory;
    graft_store_open(&made->program.constants, graph->runtime);
    made->input_count = graph->input_count;
    made->port_count = graph->input_count + graph->output_count;

    os_float_state host = graft_os_enter_default_floats();
    graft_status status =
        graft_conclude(build(made, options, parent, measure_only, &raised), &raised, memory, error);
    graft_os_leave_default_floats(host);
    graft_crew_rest(&made->crew);
    made->crew.alone = false;
    if (status != GRAFT_OK) {
        graft_executor_destroy(made);
        *executor = NULL;
    }
    return status;
}

graft_status graft_executor_create(graft_graph *graph, const graft_executor_options *options,
                                   graft_executor **executor, graft_error *error) {
    if (executor)
        *executor = NULL;
    return graph && executor ? create(graph, options, NULL, false, executor, error)
                             : graft_null_argument(__func__, error);
}

graft_status graft_executor_derive(const graft_executor *from,
                                   const graft_executor_options *options, graft_executor **executor,
                                   graft_error *error) {
    if (executor)
        *executor = NULL;
    return from && executor ? create(from->graph, options, from, false, executor, error)
                            : graft_null_argument(__func__, error);
}

graft_status graft_executor_measure(graft_graph *graph, const graft_executor_options *options,
                                    graft_memory_info *memory, graft_error *error) {
    if (!graph || !memory)
        return graft_null_argument(__func__, error);
    if (memory->size < sizeof memory->size)
        return graft_misuse("graft_memory_info.size is not set", error);
    graft_executor *trial;
    graft_status status = create(graph, options, NULL, true, &trial, error);
    if (status != GRAFT_OK)
        return status;
    graft_memory_info measured = graft_memory_of(trial);
    graft_write_sized(memory, &measured, sizeof measured);
    graft_executor_destroy(trial);
    return GRAFT_OK;
}

void graft_executor_destroy(graft_executor *executor) {
    if (!executor)
        return;
    graft_graph *graph = executor->graph;
    os_float_state host = graft_os_enter_default_floats();
    graft_plan_release(executor);
    graft_store_close(&executor->program.constants);
    graft_order_release(executor);
    graft_region_clear(&executor->memory);
    graft_heap_give(&graph->runtime->heap, executor);
    graft_graph_destroy(graph);
    graft_os_leave_default_floats(host);
}

const graft_port *graft_executor_input(const graft_executor *executor, size_t index) {
    return executor && index < executor->input_count ? &executor->ports[index].public : NULL;
}

const graft_port *graft_executor_output(const graft_executor *executor, size_t index) {
    return executor && index < executor->port_count - executor->input_count
               ? &executor->ports[executor->input_count + index].public
               : NULL;
}
