#include "api/sizes.h"

#include "api/options.h"

bool graft_family_open(size_family *family, graft_graph *graph,
                       const graft_executor_options *options, fault *raised) {
    atomic_fetch_add(&graph->holds, 1);
    family->graph = graph;
    family->memory.heap = &graph->runtime->heap;
    family->port_count = graph->input_count + graph->output_count;
    family->states = NEW(&family->memory, const char *, family->port_count);
    if (!family->states ||
        !graft_options_settle(graph, options, NULL, &family->memory, &family->options, raised))
        return false;
    family->bindings = (graft_binding *)family->options.bindings;
    for (size_t i = 0; i < family->port_count; i++) {
        graft_binding *each = &family->bindings[i];
        bool is_input = i < graph->input_count;
        const graft_port *port =
            is_input ? &graph->inputs[i].port : &graph->outputs[i - graph->input_count].port;
        each->size = sizeof *each;
        each->name = port->name;
        each->output = !is_input;
        family->states[i] = each->state;
        each->state = NULL;
        bool is_fixed = is_input && !each->rank;
        for (int axis = 0; axis < port->rank; axis++)
            is_fixed &= !port->symbols[axis];
        if (is_fixed) {
            each->rank = port->rank;
            memcpy(each->shape, port->shape, sizeof each->shape);
        }
        if (each->domain)
            return RAISE(raised, GRAFT_UNSUPPORTED, "'%s' must lie in host memory", port->name);
        if (!graft_shape_is_sane(each->rank, each->shape))
            return INVALID(raised, "the shape of '%s' is negative or past 2^40 elements",
                           port->name);
    }
    return true;
}

void graft_family_close(size_family *family, void *holder) {
    graft_graph *graph = family->graph;
    graft_executor_destroy(family->tuned_for);
    graft_region_clear(&family->memory);
    graft_heap_give(&graph->runtime->heap, holder);
    graft_graph_destroy(graph);
}

void graft_family_resize(size_family *family, const int *axes, int64_t size) {
    for (size_t i = 0; i < family->graph->input_count; i++)
        if (axes[i] >= 0)
            family->bindings[i].shape[axes[i]] = size;
}

bool graft_family_take_tuning(size_family *family, fault *raised) {
    if (!family->options.tuning)
        return true;
    graft_executor *made;
    executor_request request = {&family->options, .extent = UP_TO_PROGRAM};
    if ((raised->status = graft_executor_make(family->graph, request, &made, &raised->error)))
        return false;
    if (made->tuned.ignored) {
        graft_executor_destroy(made);
    } else {
        family->tuned_for = made;
        family->inherited = made->tuned;
    }
    return true;
}

graft_executor *graft_family_make(size_family *family, extent how_far, graft_buffer lent,
                                  fault *raised) {
    graft_executor_options options = family->options;
    if (how_far == UP_TO_PROGRAM) {
        options.no_rewrites = true;
        options.tuning = NULL;
    }
    graft_executor *made;
    executor_request request = {&options, .tried = family->tuned_for ? &family->inherited : NULL,
                                .extent = how_far, .arena = lent};
    raised->status = graft_executor_make(family->graph, request, &made, &raised->error);
    return made;
}

bool graft_check_buffer(const graft_port *port, graft_input given, size_t needed, fault *raised) {
    size_t bytes = given.data ? given.bytes : 0;
    return bytes >= needed || INVALID(raised, "the buffer for '%s' has %zu bytes, but needs %zu",
                                      port->name, bytes, needed);
}
