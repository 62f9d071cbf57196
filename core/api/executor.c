/* Making, deriving and destroying executors. */
#include "api/options.h"

static bool apply_tuning(graft_executor *made, const tuning *tried, fault *raised) {
    if (tried)
        made->tuned = *tried;
    else if (made->options.tuning && !graft_tuning_read(made->options.tuning, &made->order,
                                                        &made->first.program, &made->tuned))
        return false;
    return graft_tuning_reject(&made->tuned, &made->order, raised);
}

static bool build(graft_executor *made, executor_request request, fault *raised) {
    const graft_executor *parent = request.parent;
    if (!graft_options_settle(made->graph, request.options, parent, &made->memory, &made->options,
                              raised))
        return false;
    graft_team_init(&made->team, &made->runtime->pool, made->options.threads);
    made->team.alone = parent != NULL;
    const program *bound = &made->first.program;
    made->order.is_tuned = request.tried || made->options.tuning;
    if (!graft_order_build(&made->order, raised) ||
        !graft_stage_bind(made, &made->first, NULL, raised) ||
        !apply_tuning(made, request.tried, raised))
        return false;
    if (request.extent == UP_TO_PROGRAM)
        return true;
    if (made->tuned.ignored)
        graft_log(made->runtime, GRAFT_LOG_WARNING, "the tuning is ignored: %s",
                  made->tuned.ignored);
    made->first.plan.basis.lent_arena = request.arena;
    made->run_count = parent ? atomic_load(&parent->run_count) : 0;
    made->outputs = graft_region_copy(&made->memory, bound->ports + bound->input_count,
                                      made->graph->output_count * sizeof(graft_port));
    return made->outputs &&
           graft_state_create(&made->first.plan.basis, parent ? parent->state : NULL, &made->state,
                              raised) &&
           graft_stage_plan(&made->first, request.extent == UP_TO_PLAN, raised);
}

graft_status graft_executor_make(graft_graph *graph, executor_request request,
                                 graft_executor **executor, graft_error *error) {
    heap *memory = &graph->runtime->heap;
    fault raised = {.file = graph->name};
    graft_executor *made = *executor = graft_heap_take_zeroed(memory, sizeof *made);
    if (!made)
        return graft_conclude(false, &raised, memory, error);
    atomic_fetch_add(&graph->holds, 1);
    made->graph = graph;
    made->runtime = graph->runtime;
    made->memory.heap = memory;
    made->current = &made->first;
    made->order = (backend_order){
        .runtime = made->runtime, .memory = &made->memory, .options = &made->options};

    os_float_state host = graft_os_enter_default_floats();
    graft_status status = graft_conclude(build(made, request, &raised), &raised, memory, error);
    graft_os_leave_default_floats(host);
    graft_team_rest(&made->team);
    made->team.alone = false;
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
    return graph && executor
               ? graft_executor_make(graph, (executor_request){options, .extent = WHOLE}, executor,
                                     error)
               : graft_null_argument(__func__, error);
}

graft_status graft_executor_derive(const graft_executor *from,
                                   const graft_executor_options *options, graft_executor **executor,
                                   graft_error *error) {
    if (executor)
        *executor = NULL;
    return from && executor
               ? graft_executor_make(from->graph,
                                     (executor_request){options, from, .extent = WHOLE}, executor,
                                     error)
               : graft_null_argument(__func__, error);
}

graft_status graft_executor_measure(graft_graph *graph, const graft_executor_options *options,
                                    graft_memory_info *memory, graft_error *error) {
    if (!graph || !memory)
        return graft_null_argument(__func__, error);
    if (memory->size < sizeof memory->size)
        return graft_misuse("graft_memory_info.size is not set", error);
    graft_executor *trial;
    graft_status status = graft_executor_make(
        graph, (executor_request){options, .extent = UP_TO_PLAN}, &trial, error);
    if (status != GRAFT_OK)
        return status;
    graft_memory_info measured = graft_plan_memory(&trial->first.plan);
    graft_write_sized(memory, &measured, sizeof measured);
    graft_executor_destroy(trial);
    return GRAFT_OK;
}

void graft_executor_destroy(graft_executor *executor) {
    if (!executor)
        return;
    graft_graph *graph = executor->graph;
    os_float_state host = graft_os_enter_default_floats();
    graft_stage_release(&executor->first);
    graft_state_release(executor->state);
    graft_order_release(&executor->order);
    graft_region_clear(&executor->memory);
    graft_heap_give(&graph->runtime->heap, executor);
    graft_graph_destroy(graph);
    graft_os_leave_default_floats(host);
}

const graft_port *graft_executor_input(const graft_executor *executor, size_t index) {
    return executor && index < executor->graph->input_count ? &executor->first.program.ports[index]
                                                            : NULL;
}

const graft_port *graft_executor_output(const graft_executor *executor, size_t index) {
    return executor && index < executor->graph->output_count ? &executor->outputs[index] : NULL;
}
