/* Making, deriving and destroying executors. */
#include "api/options.h"
#include "program/build.h"
#include "run/replay.h"

/* Only deny rules need this, and finding it opens backends. */
static bool find_first_backend(backend_order *order, const char **name) {
    for (size_t i = 0; order->deny_rules.count && !*name && i < order->candidates.count; i++) {
        candidate *entry = order->candidates.items[i];
        if (!graft_candidate_reach(order, entry))
            return false;
        *name = entry->status == GRAFT_OK ? entry->name : NULL;
    }
    return true;
}

static bool build_program(graft_executor *made, fault *raised) {
    made->program = (program){.graph = made->graph,
                              .memory = &made->memory,
                              .options = &made->options,
                              .constants = &made->constants,
                              .reference = made->order.reference,
                              .workers = &made->team.workers,
                              .definers = &made->order.held,
                              .deny_rules = &made->order.deny_rules};
    return (made->options.no_rewrites ||
            find_first_backend(&made->order, &made->program.first_backend)) &&
           graft_program_build(&made->program, raised);
}

static bool locate_ports(graft_executor *made, fault *raised) {
    const program *bound = &made->program;
    location **found = NEW(&made->memory, location *, bound->port_count);
    for (size_t i = 0; found && i < bound->port_count; i++) {
        graft_fault_about(raised, i < bound->input_count ? "input" : "output",
                          bound->ports[i].name);
        if (!(found[i] =
                  graft_location_for(&made->order, made->options.bindings[i].domain, raised)))
            return false;
    }
    graft_fault_about(raised, NULL, NULL);
    made->plan.basis.port_locations = found;
    made->run.ports = NEW(&made->memory, port_buffer, bound->port_count);
    return found && made->run.ports;
}

static bool build(graft_executor *made, const graft_executor_options *options,
                  const graft_executor *parent, bool measure_only, fault *raised) {
    if (!graft_options_settle(made, options, parent, raised))
        return false;
    graft_team_init(&made->team, &made->runtime->pool, made->options.threads);
    made->team.alone = parent != NULL;
    if (!graft_order_build(&made->order, raised) || !build_program(made, raised) ||
        !locate_ports(made, raised) || !graft_plan_make(&made->plan, measure_only, raised))
        return false;
    if (!measure_only)
        graft_record_steps(&made->run);
    return true;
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
    made->graph = graph;
    made->runtime = graph->runtime;
    made->memory.heap = memory;
    graft_store_open(&made->constants, graph->runtime);
    made->order = (backend_order){
        .runtime = made->runtime, .memory = &made->memory, .options = &made->options};
    made->plan.basis = (plan_basis){.program = &made->program,
                                    .order = &made->order,
                                    .excluded = &made->excluded,
                                    .options = &made->options,
                                    .team = &made->team,
                                    .logs_choices = true};
    made->run.plan = &made->plan;

    os_float_state host = graft_os_enter_default_floats();
    graft_status status =
        graft_conclude(build(made, options, parent, measure_only, &raised), &raised, memory, error);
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
    graft_memory_info measured = graft_plan_memory(&trial->plan);
    graft_write_sized(memory, &measured, sizeof measured);
    graft_executor_destroy(trial);
    return GRAFT_OK;
}

void graft_executor_destroy(graft_executor *executor) {
    if (!executor)
        return;
    graft_graph *graph = executor->graph;
    os_float_state host = graft_os_enter_default_floats();
    graft_plan_release(&executor->plan);
    graft_store_close(&executor->constants);
    graft_order_release(&executor->order);
    graft_region_clear(&executor->memory);
    graft_heap_give(&graph->runtime->heap, executor);
    graft_graph_destroy(graph);
    graft_os_leave_default_floats(host);
}

const graft_port *graft_executor_input(const graft_executor *executor, size_t index) {
    return executor && index < executor->program.input_count ? &executor->program.ports[index]
                                                             : NULL;
}

const graft_port *graft_executor_output(const graft_executor *executor, size_t index) {
    return executor && index < executor->program.port_count - executor->program.input_count
               ? &executor->program.ports[executor->program.input_count + index]
               : NULL;
}
