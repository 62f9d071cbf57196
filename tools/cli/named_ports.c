#include "named_ports.h"

#include "../common/files.h"
#include "../common/text.h"
#include "../formats/npy.h"
#include "ports.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_NPY_HEADER = 4096 };

typedef struct named_ports {
    const graft_graph *own; /* the model with its own ports, or NULL if that is not loaded */
    bool needs_own;         /* the rest is only a guess without it */
    bool lacks_memory;
    graft_port *inputs;
    const char **outputs;
    graft_onnx_shape *shapes; /* of the inputs, named or not, that show theirs */
    size_t input_count, output_count, shape_count;
} named_ports;

static char *copy_name(named_ports *named, const char *name, size_t length) {
    char *copy = calloc(length + 1, 1);
    if (copy)
        memcpy(copy, name, length);
    named->lacks_memory |= !copy;
    return copy;
}

static bool is_named(const char *known, const char *name, size_t length) {
    return strncmp(known, name, length) == 0 && !known[length];
}

static void add_output(named_ports *named, const char *name, size_t length) {
    for (size_t i = 0; i < named->output_count; i++) {
        if (is_named(named->outputs[i], name, length))
            return;
    }
    if ((named->outputs[named->output_count] = copy_name(named, name, length)))
        named->output_count++;
}

/* Only the command line can tell the type of a node's output. Until it does, an image is assumed.
 */
static graft_port *add_input(named_ports *named, const char *name, size_t length) {
    graft_port *port = named->inputs;
    while (port < named->inputs + named->input_count && !is_named(port->name, name, length))
        port++;
    if (!port->name) {
        *port = (graft_port){sizeof *port, copy_name(named, name, length), GRAFT_F32, 4,
                             .shape = {1, -1, -1, -1}};
        named->input_count += port->name != NULL;
    }
    return port;
}

/* What follows NAME=, or the whole argument if it has no name. */
static const char *split(named_ports *named, port_fn *port_at, const char *argument) {
    const char *first = strchr(argument, '=');
    size_t index;
    const char *value = named->own ? ports_find_value(named->own, port_at, argument, &index) : NULL;
    if (value || !first)
        return value ? value : argument;
    bool is_path = ports_is_path(argument);
    named->needs_own |= is_path || strchr(first + 1, '=');
    return is_path ? argument : first + 1;
}

/* `type` has what its value shows of the input's type, or is NULL. */
static void take_input(named_ports *named, const char *argument, const char *value,
                       const ndarray *type) {
    graft_port *port = value > argument ? add_input(named, argument, (size_t)(value - argument) - 1)
                                        : &(graft_port){0};
    if (!type)
        return;
    port->dtype = type->dtype;
    port->rank = type->rank;
    memcpy(port->shape, type->shape, sizeof port->shape);
    graft_onnx_shape *shape = named->shapes;
    while (shape < named->shapes + named->shape_count && shape->input != port->name)
        shape++;
    named->shape_count += shape == named->shapes + named->shape_count;
    *shape = (graft_onnx_shape){port->name, (size_t)type->rank, {0}};
    memcpy(shape->dims, type->shape, sizeof shape->dims);
}

/* Files and shapes that are bad are complained of later, when they are read in full. */
static void take_inputs(named_ports *named, const options *given) {
    graft_error error;
    ndarray type = {.dtype = GRAFT_F32};
    for (size_t i = 0; i < given->shapes.count; i++) {
        const char *argument = given->shapes.items[i];
        const char *value = split(named, graft_graph_input, argument);
        take_input(named, argument, value,
                   shape_parse(value, false, &type.rank, type.shape, &error) ? &type : NULL);
    }
    for (size_t i = 0; i < given->inputs.count; i++) {
        const char *argument = given->inputs.items[i];
        const char *value = split(named, graft_graph_input, argument);
        unsigned char start[LONGEST_NPY_HEADER];
        take_input(named, argument, value,
                   npy_describe(start, file_peek(value, start, sizeof start), &type) ? &type
                                                                                     : NULL);
    }
}

static void take_outputs(named_ports *named, const options *given) {
    bool keeps_own = !given->outputs.count;
    for (size_t i = 0; i < given->outputs.count; i++) {
        const char *argument = given->outputs.items[i];
        const char *value = split(named, graft_graph_output, argument);
        keeps_own |= value == argument;
        if (value > argument)
            add_output(named, argument, (size_t)(value - argument) - 1);
    }
    for (size_t i = 0; i < given->states.count; i++) {
        const char *argument = given->states.items[i];
        const char *value = split(named, graft_graph_input, argument);
        take_input(named, argument, value, NULL);
        add_output(named, value, strlen(value));
    }
    named->needs_own |= keeps_own && named->output_count;
    const graft_port *port = NULL;
    for (size_t i = 0; keeps_own && named->own && (port = graft_graph_output(named->own, i)); i++)
        add_output(named, port->name, strlen(port->name));
}

static int collect(named_ports *named, const options *given, const graft_graph *own) {
    size_t inputs = given->inputs.count + given->shapes.count + given->states.count + 1;
    size_t outputs =
        given->outputs.count + given->states.count + 1 + (own ? graft_graph_output_count(own) : 0);
    *named = (named_ports){.own = own,
                           .inputs = calloc(inputs, sizeof *named->inputs),
                           .outputs = calloc(outputs, sizeof *named->outputs),
                           .shapes = calloc(inputs, sizeof *named->shapes)};
    named->lacks_memory = !named->inputs || !named->outputs || !named->shapes;
    if (!named->lacks_memory) {
        take_inputs(named, given);
        take_outputs(named, given);
    }
    return named->lacks_memory ? complain_of(GRAFT_OUT_OF_MEMORY, NULL) : EXIT_DONE;
}

static void release(const named_ports *named) {
    for (size_t i = 0; i < named->input_count; i++)
        free((char *)named->inputs[i].name);
    for (size_t i = 0; i < named->output_count; i++)
        free((char *)named->outputs[i]);
    free(named->inputs);
    free(named->outputs);
    free(named->shapes);
}

static bool has_port(const graft_graph *graph, port_fn *port_at, const char *name) {
    size_t index = 0;
    return ports_find(graph, port_at, name, &index);
}

/* If so, a second load would change nothing. */
static bool are_the_models_own(const named_ports *named) {
    bool same = !named->output_count || named->output_count == graft_graph_output_count(named->own);
    for (size_t i = 0; same && i < named->output_count; i++)
        same = has_port(named->own, graft_graph_output, named->outputs[i]);
    for (size_t i = 0; same && i < named->input_count; i++)
        same = has_port(named->own, graft_graph_input, named->inputs[i].name);
    return same;
}

static int load(model *loaded, const options *given, const named_ports *named, bool cut) {
    model_request request = {.graph = {.weights_path = given->weights_file},
                             .onnx = {.shapes = named->shapes, .shape_count = named->shape_count},
                             .shapes_only_if_needed = true};
    if (cut) {
        request.onnx.keep_inputs = true; /* --in may name one that nothing needs */
        request.graph.inputs = named->inputs;
        request.graph.input_count = named->input_count;
        request.graph.outputs = request.onnx.outputs = named->outputs;
        request.graph.output_count = request.onnx.output_count = named->output_count;
    }
    return model_load(loaded, given->model, &request);
}

int named_ports_load(model *loaded, const options *given) {
    named_ports named;
    int outcome = collect(&named, given, NULL);
    if (!outcome)
        outcome = load(loaded, given, &named, !named.needs_own);
    if (!outcome && named.needs_own) {
        release(&named);
        outcome = collect(&named, given, loaded->graph);
        if (!outcome && !are_the_models_own(&named)) {
            model_unload(loaded);
            outcome = load(loaded, given, &named, true);
        }
    }
    release(&named);
    return outcome;
}
