/* The class GraftGraph: converts ONNX, and holds a loaded graph. */
#include "extension.h"

#include <graft/half.h>
#include <graft/onnx.h>

gd_value *describe_port(gd_call *call, const graft_port *port) {
    gd_value *described = gd_dictionary(call), *shape = gd_array(call);
    for (int32_t axis = 0; axis < port->rank; axis++)
        gd_append(call, shape, gd_int(call, port->shape[axis]));
    gd_set(call, described, "name", gd_string(call, port->name));
    gd_set(call, described, "dtype", gd_string(call, graft_dtype_name(port->dtype)));
    gd_set(call, described, "shape", shape);
    gd_set(call, described, "channel_axis", gd_int(call, port->channel_axis));
    return described;
}

size_t read_shape(gd_call *call, const gd_value *sizes, int64_t *shape) {
    size_t rank = gd_size(call, sizes);
    for (size_t axis = 0; axis < rank && axis < GRAFT_MAX_RANK; axis++)
        shape[axis] = gd_to_int(gd_at(call, sizes, axis));
    return rank;
}

/* convert(path, [{input, dims}], outputs, weight_type) gives {json, weights}. */
static const gd_value *convert(gd_call *call) {
    const gd_value *given = call->arguments[1], *names = call->arguments[2];
    graft_onnx_options options = {.size = sizeof options,
                                  .shape_count = gd_size(call, given),
                                  .output_count = gd_size(call, names),
                                  .weight_type = (graft_dtype)gd_to_int(call->arguments[3])};
    graft_onnx_shape *shapes = gd_zeros(call, options.shape_count, sizeof *shapes);
    for (size_t i = 0; i < options.shape_count; i++) {
        const gd_value *shape = gd_at(call, given, i);
        shapes[i].input = gd_to_text(call, gd_get(call, shape, "input"));
        shapes[i].rank = read_shape(call, gd_get(call, shape, "dims"), shapes[i].dims);
    }
    const char **outputs = gd_zeros(call, options.output_count, sizeof *outputs);
    for (size_t i = 0; i < options.output_count; i++)
        outputs[i] = gd_to_text(call, gd_at(call, names, i));
    options.shapes = shapes;
    options.outputs = outputs;

    graft_onnx_files *files;
    graft_error error;
    if (graft_onnx_convert(extension_runtime, gd_to_text(call, call->arguments[0]), &options,
                           &files, &error) != GRAFT_OK)
        return gd_string(call, error.message);
    gd_value *json = gd_copy_bytes(call, files->json, files->json_size);
    gd_value *weights = gd_copy_bytes(call, files->weights, files->weights_size);
    graft_onnx_files_destroy(files);
    if (!json || !weights)
        return gd_string(call, NO_MEMORY);
    gd_value *result = gd_dictionary(call);
    gd_set(call, result, "json", json);
    gd_set(call, result, "weights", weights);
    return result;
}

static void destroy(void *self) {
    graft_graph **graph = self;
    graft_graph_destroy(*graph);
    *graph = NULL;
}

/* open(name, json, weights) gives {inputs, outputs}, each a list of ports. */
static const gd_value *open_graph(gd_call *call) {
    graft_graph **graph = call->self;
    graft_graph_options options = {.size = sizeof options,
                                   .name = gd_to_text(call, call->arguments[0])};
    size_t json_size;
    const void *json = gd_to_bytes(call, call->arguments[1], &json_size);
    options.weights = gd_to_bytes(call, call->arguments[2], &options.weights_size);
    if (!json)
        return gd_string(call, "the model is empty");
    graft_error error;
    destroy(graph);
    if (graft_graph_load_memory(extension_runtime, json, json_size, &options, graph, &error) !=
        GRAFT_OK)
        return gd_string(call, error.message);

    gd_value *ports = gd_dictionary(call), *inputs = gd_array(call), *outputs = gd_array(call);
    for (size_t i = 0; i < graft_graph_input_count(*graph); i++)
        gd_append(call, inputs, describe_port(call, graft_graph_input(*graph, i)));
    for (size_t i = 0; i < graft_graph_output_count(*graph); i++)
        gd_append(call, outputs, describe_port(call, graft_graph_output(*graph, i)));
    gd_set(call, ports, "inputs", inputs);
    gd_set(call, ports, "outputs", outputs);
    return ports;
}

/* Godot has no array of halves, and a script would convert them slowly. */
static const gd_value *to_f16(gd_call *call) {
    size_t bytes;
    const float *from = gd_to_bytes(call, call->arguments[0], &bytes);
    void *to;
    gd_value *result = gd_bytes(call, bytes / 2, &to);
    for (size_t i = 0; to && i < bytes / sizeof *from; i++)
        ((uint16_t *)to)[i] = graft_f32_to_f16(from[i]);
    return result;
}

static const gd_value *to_f32(gd_call *call) {
    size_t bytes;
    const uint16_t *from = gd_to_bytes(call, call->arguments[0], &bytes);
    void *to;
    gd_value *result = gd_bytes(call, bytes * 2, &to);
    for (size_t i = 0; to && i < bytes / sizeof *from; i++)
        ((float *)to)[i] = graft_f16_to_f32(from[i]);
    return result;
}

static const gd_method methods[] = {{"convert", 4, convert},
                                    {"open", 3, open_graph},
                                    {"to_f16", 1, to_f16},
                                    {"to_f32", 1, to_f32},
                                    {0}};

const gd_class graph_class = {"GraftGraph", sizeof(graft_graph *), destroy, methods};
