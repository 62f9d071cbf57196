#include "api/options.h"

#include "graph/channels.h"

#include <math.h>

static const char *port_name(const graft_graph *graph, size_t index) {
    return index < graph->input_count ? graph->inputs[index].port.name
                                      : graph->outputs[index - graph->input_count].port.name;
}

static size_t find_port(const graft_graph *graph, const graft_binding *binding, fault *raised) {
    size_t first = binding->output ? graph->input_count : 0;
    size_t end = graph->input_count + graph->output_count;
    if (!binding->name) {
        size_t count = binding->output ? graph->output_count : graph->input_count;
        if (count != 1)
            graft_raise(raised, GRAFT_INVALID, "a binding needs a name, since the graph has %zu %s",
                        count, binding->output ? "outputs" : "inputs");
        return count == 1 ? first : NONE;
    }
    suggestion nearest = {.typed = binding->name};
    for (size_t i = first; i < end; i++)
        if (strcmp(port_name(graph, i), binding->name) == 0)
            return i;
    for (size_t i = first; i < end; i++)
        graft_suggest(&nearest, port_name(graph, i));
    graft_raise(raised, GRAFT_INVALID, "the graph has no input or output '%s'%s", binding->name,
                nearest.hint.text);
    return NONE;
}

/* The index of the port that one of the host's bindings names, or NONE. */
static size_t read_binding(const graft_graph *graph, const void *given, graft_binding *binding,
                           fault *raised) {
    if (graft_read_sized(binding, sizeof *binding, given))
        return find_port(graph, binding, raised);
    graft_raise(raised, GRAFT_INVALID, "graft_binding.size is not set");
    return NONE;
}

static bool has_valid_range(const graft_binding *binding) {
    for (size_t i = 0; i < COUNT_OF(binding->mean); i++)
        if (!isfinite(binding->mean[i]) || !isfinite(binding->deviation[i]))
            return false;
    return isfinite(binding->black) && isfinite(binding->white);
}

static bool check_binding(const graft_binding *binding, bool is_input, fault *raised) {
    if (binding->rank < 0 || binding->rank > GRAFT_MAX_RANK)
        return INVALID(raised, "its rank is %d, not 0 to %d", binding->rank, GRAFT_MAX_RANK);
    if (!is_input && (binding->rank || binding->values))
        return INVALID(raised, "only an input takes a shape or values");
    if ((uint32_t)binding->pixels > GRAFT_PIXELS_RGBA32F ||
        (binding->premultiplied && binding->pixels == GRAFT_PIXELS_R32F) ||
        !has_valid_range(binding))
        return INVALID(raised, "its pixel format or range is not valid");
    if (binding->channel_axis && binding->channel_axis != CHANNELS_FIRST &&
        binding->channel_axis != CHANNELS_LAST)
        return INVALID(raised, "its 'channel_axis' must be -3, -1 or 0");
    if (!!binding->values + (binding->domain || binding->pixels) + (is_input && binding->state) > 1)
        return INVALID(raised, "give only one of 'values', 'state', and 'domain' or 'pixels'");
    return !binding->image || (binding->domain && binding->pixels) ||
           INVALID(raised, "an image needs 'domain' and 'pixels'");
}

/* In `bindings`, only those that the host has given so far have a name. */
static bool apply_binding(const graft_graph *graph, const void *given, bool deriving,
                          graft_binding *bindings, fault *raised) {
    graft_binding binding;
    size_t index = read_binding(graph, given, &binding, raised);
    if (index == NONE)
        return false;
    graft_fault_about(raised, "binding", port_name(graph, index));
    if (bindings[index].name)
        return INVALID(raised, "it is given twice");
    if (deriving && !binding.inherited)
        return INVALID(raised, "to derive, edit what graft_executor_get_binding gives");
    graft_overlay_sized(&bindings[index], sizeof binding, given);
    bindings[index].name = port_name(graph, index);
    bool valid = check_binding(&bindings[index], index < graph->input_count, raised);
    graft_fault_about(raised, NULL, NULL);
    return valid;
}

/* Leaves each of a pair with the other's name as its `state`. */
static bool pair_state(const graft_graph *graph, graft_binding *bindings, fault *raised) {
    for (size_t i = 0; i < graph->output_count; i++)
        bindings[graph->input_count + i].state = NULL;
    for (size_t i = 0; i < graph->input_count; i++) {
        if (!bindings[i].state)
            continue;
        graft_fault_about(raised, "the state of", port_name(graph, i));
        size_t output =
            find_port(graph, &(graft_binding){.name = bindings[i].state, .output = true}, raised);
        if (output == NONE)
            return false;
        if (bindings[output].state || bindings[output].domain || bindings[output].pixels)
            return INVALID(raised, "the output '%s' is already state, or has a domain or pixels",
                           bindings[i].state);
        bindings[i].state = port_name(graph, output);
        bindings[output].state = port_name(graph, i);
    }
    graft_fault_about(raised, NULL, NULL);
    return true;
}

static bool settle_bindings(const graft_graph *graph, const graft_executor *parent, region *memory,
                            graft_executor_options *options, fault *raised) {
    size_t port_count = graph->input_count + graph->output_count;
    graft_binding *bindings = NEW(memory, graft_binding, port_count);
    if (!bindings)
        return false;
    for (size_t i = 0; parent && i < port_count; i++) {
        bindings[i] = parent->options.bindings[i];
        bindings[i].name = NULL;
    }
    if (options->binding_count && !options->bindings)
        return INVALID(raised, "'bindings' is NULL, but 'binding_count' is not 0");
    for (size_t i = 0; i < options->binding_count; i++)
        if (!apply_binding(graph, graft_sized_at(options->bindings, i), parent, bindings, raised))
            return false;
    for (graft_binding *each = bindings; each < bindings + port_count; each++) {
        if (each->domain && !(each->domain = graft_region_string(memory, each->domain)))
            return false;
        if (each->values &&
            !(each->values = graft_region_copy(memory, each->values, each->values_size)))
            return false;
    }
    options->bindings = bindings;
    options->binding_count = port_count;
    return pair_state(graph, bindings, raised);
}

bool graft_options_settle(const graft_graph *graph, const graft_executor_options *given,
                          const graft_executor *parent, region *memory,
                          graft_executor_options *options, fault *raised) {
    if (!graft_read_sized(options, sizeof *options, given))
        return INVALID(raised, "graft_executor_options.size is not set");
    if (parent && given && !options->inherited)
        return INVALID(raised, "to derive, edit the options that graft_executor_get_options gives");
    options->size = sizeof *options;
    /* Members that an older host does not know are among those that it has not edited. */
    graft_executor_get_options(parent, options);
    graft_overlay_sized(options, sizeof *options, given);
    if ((uint32_t)options->precision > GRAFT_PRECISION_TF32 ||
        (uint32_t)options->verify > GRAFT_VERIFY_MEMORY)
        return INVALID(raised, "the option 'precision' or 'verify' has an unknown value");
    options->backends = graft_region_string(memory, options->backends ? options->backends : "");
    options->deny = graft_region_string(memory, options->deny ? options->deny : "");
    if (options->queue_domain &&
        !(options->queue_domain = graft_region_string(memory, options->queue_domain)))
        return false;
    if (options->device) {
        uint32_t size = *(const uint32_t *)options->device;
        if (!options->queue_domain || size < sizeof size)
            return INVALID(raised, "the option 'device' needs its size, and 'queue_domain'");
        if (!(options->device = graft_region_copy(memory, options->device, size)))
            return false;
    }
    if (options->tuning && !(options->tuning = graft_region_string(memory, options->tuning)))
        return false;
    if (!options->threads || options->threads > graph->runtime->options.threads)
        options->threads = graph->runtime->options.threads;
    return options->backends && options->deny &&
           settle_bindings(graph, parent, memory, options, raised);
}

void graft_executor_get_options(const graft_executor *executor, graft_executor_options *options) {
    if (!executor || !options)
        return;
    graft_executor_options own = executor->options;
    own.bindings = NULL;
    own.binding_count = 0;
    own.inherited = true;
    graft_write_sized(options, &own, sizeof own);
}

graft_binding graft_binding_of(const graft_executor *executor, size_t index) {
    const graft_port *facts = &executor->first.program.ports[index];
    graft_binding own = executor->options.bindings[index];
    own.size = sizeof own;
    own.name = facts->name;
    own.output = index >= executor->first.program.input_count;
    own.rank = own.output ? 0 : facts->rank;
    memcpy(own.shape, facts->shape, (size_t)own.rank * sizeof *own.shape);
    own.inherited = true;
    return own;
}

graft_status graft_executor_get_binding(const graft_executor *executor, graft_binding *binding,
                                        graft_error *error) {
    if (!executor || !binding)
        return graft_null_argument(__func__, error);
    fault raised = {.file = executor->graph->name};
    graft_binding own;
    size_t index = read_binding(executor->graph, binding, &own, &raised);
    if (index == NONE)
        return graft_conclude(false, &raised, NULL, error);
    own = graft_binding_of(executor, index);
    graft_write_sized(binding, &own, sizeof own);
    return GRAFT_OK;
}
