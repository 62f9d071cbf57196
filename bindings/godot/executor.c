/* The class GraftExecutor: an executor or a crowd, which `prepare` replaces with the next. */
#include "extension.h"

#include <graft/crowd.h>
#include <graft/vulkan.h>
#include <string.h>

typedef struct instance {
    graft_executor *executor; /* at most one of the two */
    graft_crowd *crowd;
    size_t most_rows;
} instance;

static const graft_executor *current(const instance *self) {
    return self->crowd ? graft_crowd_executor(self->crowd) : self->executor;
}

static void destroy(void *pointer) {
    instance *self = pointer;
    graft_executor_destroy(self->executor);
    graft_crowd_destroy(self->crowd);
}

static int64_t get_int(gd_call *call, const gd_value *dictionary, const char *key) {
    return gd_to_int(gd_get(call, dictionary, key));
}

static const char *get_text(gd_call *call, const gd_value *dictionary, const char *key) {
    return gd_to_text(call, gd_get(call, dictionary, key));
}

/* A Vulkan handle, which Godot gives as an integer. */
static void *get_handle(gd_call *call, const gd_value *dictionary, const char *key) {
    return (void *)(intptr_t)get_int(call, dictionary, key); // NOLINT(performance-no-int-to-ptr)
}

/* ---- Preparing ---- */

static graft_binding read_binding(gd_call *call, const gd_value *given, bool inherited) {
    graft_binding binding = {.size = sizeof binding,
                             .name = get_text(call, given, "name"),
                             .output = get_int(call, given, "output"),
                             .pixels = (graft_pixels)get_int(call, given, "pixels"),
                             .black = (float)gd_to_float(gd_get(call, given, "black")),
                             .white = (float)gd_to_float(gd_get(call, given, "white")),
                             .inherited = inherited,
                             .channel_axis = get_int(call, given, "channel_axis"),
                             .state = get_text(call, given, "state"),
                             .image = get_int(call, given, "image")};
    binding.domain = binding.image ? GRAFT_VULKAN : NULL;
    binding.rank = (int32_t)read_shape(call, gd_get(call, given, "shape"), binding.shape);
    for (size_t c = 0; c < 4; c++) {
        binding.mean[c] = (float)gd_to_float(gd_at(call, gd_get(call, given, "mean"), c));
        binding.deviation[c] = (float)gd_to_float(gd_at(call, gd_get(call, given, "deviation"), c));
    }
    return binding;
}

static const graft_vulkan_device *read_device(gd_call *call, const gd_value *given) {
    if (!gd_size(call, given))
        return NULL;
    graft_vulkan_device *device = gd_zeros(call, 1, sizeof *device);
    device->size = sizeof *device;
    device->instance = get_handle(call, given, "instance");
    device->physical_device = get_handle(call, given, "physical_device");
    device->device = get_handle(call, given, "device");
    device->queue = get_handle(call, given, "queue");
    device->queue_family = (uint32_t)get_int(call, given, "queue_family");
    return device;
}

/* A crowd's state for an input, as `blocks` blocks that each have all the rows, of `each` bytes. */
typedef struct rows {
    char *data;
    size_t blocks, count, each;
} rows;

static rows rows_of(const instance *self, size_t input) {
    const graft_port *port = graft_executor_input(current(self), input);
    int32_t axis = graft_crowd_axis(self->crowd, false, input);
    rows state = {graft_crowd_state(self->crowd, input), 1, axis < 0 ? 1 : self->most_rows, 0};
    for (int32_t before = 0; before < axis; before++)
        state.blocks *= (size_t)port->shape[before];
    state.each = port->bytes ? port->bytes / state.blocks / state.count : 0;
    return state;
}

/* What deriving does for an executor. Rows that both crowds have keep their state. */
static void carry_state(const instance *from, const instance *to) {
    for (size_t i = 0; graft_executor_input(current(to), i); i++) {
        rows old = rows_of(from, i), next = rows_of(to, i);
        if (!old.data || !next.data || old.blocks != next.blocks || old.each != next.each)
            continue;
        size_t bytes = (old.count < next.count ? old.count : next.count) * old.each;
        for (size_t block = 0; block < old.blocks; block++)
            memcpy(next.data + block * next.count * next.each,
                   old.data + block * old.count * old.each, bytes);
    }
}

/* prepare(graph, options) gives the outputs' ports. The options are whole, with a binding for every
 * port, so deriving inherits nothing but the state. A failure changes nothing. */
static const gd_value *prepare(gd_call *call) {
    instance *self = call->self;
    graft_graph **graph = gd_to_instance(call->arguments[0], &graph_class);
    const gd_value *given = call->arguments[1], *list = gd_get(call, given, "bindings");
    if (!graph || !*graph)
        return gd_string(call, "no graph is loaded");

    instance next = {.most_rows = (size_t)get_int(call, given, "most_rows")};
    graft_executor_options options = {.size = sizeof options,
                                      .binding_count = gd_size(call, list),
                                      .backends = get_text(call, given, "backends"),
                                      .deny = get_text(call, given, "deny"),
                                      .precision =
                                          (graft_precision)get_int(call, given, "precision"),
                                      .threads = (uint32_t)get_int(call, given, "threads"),
                                      .inherited = self->executor && !next.most_rows,
                                      .seed = (uint64_t)get_int(call, given, "seed"),
                                      .device = read_device(call, gd_get(call, given, "device"))};
    options.queue_domain = options.device ? GRAFT_VULKAN : NULL;
    graft_binding *bindings = gd_zeros(call, options.binding_count, sizeof *bindings);
    for (size_t i = 0; i < options.binding_count; i++)
        bindings[i] = read_binding(call, gd_at(call, list, i), options.inherited);
    options.bindings = bindings;

    graft_error error;
    graft_status status;
    if (next.most_rows)
        status = graft_crowd_create(*graph, &options, next.most_rows, &next.crowd, &error);
    else if (options.inherited)
        status = graft_executor_derive(self->executor, &options, &next.executor, &error);
    else
        status = graft_executor_create(*graph, &options, &next.executor, &error);
    if (status != GRAFT_OK)
        return gd_string(call, error.message);
    if (self->crowd && next.crowd)
        carry_state(self, &next);
    destroy(self);
    *self = next;

    gd_value *ports = gd_array(call);
    for (size_t i = 0; graft_executor_output(current(self), i); i++)
        gd_append(call, ports, describe_port(call, graft_executor_output(current(self), i)));
    return ports;
}

/* ---- Running ---- */

/* filter.gd sees to it that Godot leaves its images in these layouts, and expects them so. */
static graft_vulkan_image *read_image(gd_call *call, const gd_value *given, bool output) {
    graft_vulkan_image *image = gd_zeros(call, 1, sizeof *image);
    *image = (graft_vulkan_image){.size = sizeof *image,
                                  .image = get_handle(call, given, "image"),
                                  .format = VK_FORMAT_R8G8B8A8_UNORM,
                                  .width = (uint32_t)get_int(call, given, "width"),
                                  .height = (uint32_t)get_int(call, given, "height"),
                                  .layout = output ? VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
                                                   : VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
    return image;
}

/* An output's port, as a run of this many rows has it. */
static graft_port output_port(const instance *self, size_t index, size_t row_count) {
    graft_port port = *graft_executor_output(current(self), index);
    int32_t axis = self->crowd ? graft_crowd_axis(self->crowd, true, index) : -1;
    if (axis >= 0) {
        port.shape[axis] = (int64_t)row_count;
        port.bytes = port.bytes / self->most_rows * row_count;
    }
    return port;
}

/* run(inputs, outputs, rows) takes an entry for each port. An input is bytes, and an output `true`.
 * Either may be a Vulkan image as {image, width, height}, or null for state. It gives a port with
 * `data` for each `true`. */
static const gd_value *run(gd_call *call) {
    instance *self = call->self;
    size_t input_count = gd_size(call, call->arguments[0]);
    size_t output_count = gd_size(call, call->arguments[1]);
    size_t row_count = (size_t)gd_to_int(call->arguments[2]);
    if (!current(self) || !graft_executor_output(current(self), output_count - 1))
        return gd_string(call, "the executor is not prepared for these outputs");

    graft_input *inputs = gd_zeros(call, input_count, sizeof *inputs);
    for (size_t i = 0; i < input_count; i++) {
        const gd_value *given = gd_at(call, call->arguments[0], i);
        inputs[i].data = gd_is_dictionary(given) ? read_image(call, given, false)
                                                 : gd_to_bytes(call, given, &inputs[i].bytes);
    }
    graft_output *outputs = gd_zeros(call, output_count, sizeof *outputs);
    gd_value **data = gd_zeros(call, output_count, sizeof(gd_value *));
    for (size_t i = 0; i < output_count; i++) {
        const gd_value *given = gd_at(call, call->arguments[1], i);
        graft_port port = output_port(self, i, row_count);
        if (gd_is_dictionary(given)) {
            outputs[i].data = read_image(call, given, true);
        } else if (gd_to_int(given)) {
            outputs[i].bytes = port.shape_varies ? 0 : port.bytes;
            data[i] = gd_bytes(call, outputs[i].bytes, &outputs[i].data);
            if (!data[i])
                return gd_string(call, NO_MEMORY);
        }
    }

    graft_error error;
    graft_status status = self->crowd ? graft_crowd_run(self->crowd, row_count, inputs, input_count,
                                                        outputs, output_count, &error)
                                      : graft_enqueue(self->executor, inputs, input_count, outputs,
                                                      output_count, &error);
    if (status != GRAFT_OK)
        return gd_string(call, error.message);

    gd_value *results = gd_array(call);
    for (size_t i = 0; i < output_count; i++) {
        if (!data[i])
            continue;
        graft_port port = output_port(self, i, row_count);
        gd_value *result = describe_port(call, &port);
        gd_value *bytes = port.shape_varies ? gd_copy_bytes(call, port.data, port.bytes) : data[i];
        if (!bytes)
            return gd_string(call, NO_MEMORY);
        gd_set(call, result, "data", bytes);
        gd_append(call, results, result);
    }
    return results;
}

/* explain() gives {name, op, backend, refusals} for each node that a backend runs. */
static const gd_value *explain(gd_call *call) {
    graft_report *report;
    graft_error error;
    if (graft_report_create(current(call->self), &report, &error) != GRAFT_OK)
        return gd_string(call, error.message);
    gd_value *nodes = gd_array(call);
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        if (!node->backend)
            continue;
        gd_value *described = gd_dictionary(call), *refusals = gd_dictionary(call);
        for (size_t r = 0; r < node->refusal_count; r++)
            gd_set(call, refusals, node->refusals[r]->backend,
                   gd_string(call, node->refusals[r]->reason));
        gd_set(call, described, "name", gd_string(call, node->name));
        gd_set(call, described, "op", gd_string(call, node->op));
        gd_set(call, described, "backend", gd_string(call, node->backend));
        gd_set(call, described, "refusals", refusals);
        gd_append(call, nodes, described);
    }
    graft_report_destroy(report);
    return nodes;
}

/* ---- State ---- */

/* read_state(input) gives the port with `data`. */
static const gd_value *read_state(gd_call *call) {
    instance *self = call->self;
    size_t input = (size_t)gd_to_int(call->arguments[0]);
    const graft_port *port = current(self) ? graft_executor_input(current(self), input) : NULL;
    const void *state = port && self->crowd ? graft_crowd_state(self->crowd, input) : NULL;
    if (!port || (self->crowd && !state))
        return gd_string(call, "there is no such state before a run has made it");
    void *data;
    gd_value *bytes = gd_bytes(call, port->bytes, &data), *result = describe_port(call, port);
    graft_error error;
    if (!bytes)
        return gd_string(call, NO_MEMORY);
    if (state && data)
        memcpy(data, state, port->bytes);
    else if (!state &&
             graft_state_read(self->executor, input, data, port->bytes, &error) != GRAFT_OK)
        return gd_string(call, error.message);
    gd_set(call, result, "data", bytes);
    return result;
}

/* write_state(input, bytes) */
static const gd_value *write_state(gd_call *call) {
    instance *self = call->self;
    size_t input = (size_t)gd_to_int(call->arguments[0]), bytes;
    const void *data = gd_to_bytes(call, call->arguments[1], &bytes);
    graft_error error;
    if (!self->crowd)
        return graft_state_write(self->executor, input, data, bytes, &error) == GRAFT_OK
                   ? NULL
                   : gd_string(call, error.message);
    void *state = graft_crowd_state(self->crowd, input);
    if (!state || !data || bytes != graft_executor_input(current(self), input)->bytes)
        return gd_string(call, "a crowd's state must be given for most_rows rows");
    memcpy(state, data, bytes);
    return NULL;
}

static const gd_value *reset_state(gd_call *call) {
    instance *self = call->self;
    graft_error error;
    if (self->executor && graft_state_reset(self->executor, &error) != GRAFT_OK)
        return gd_string(call, error.message);
    for (size_t i = 0; self->crowd && graft_executor_input(current(self), i); i++) {
        rows state = rows_of(self, i);
        if (state.data)
            memset(state.data, 0, state.blocks * state.count * state.each);
    }
    return NULL;
}

/* copy_row(from, to) gives a crowd's row the state of another, or zeros if there is no such. */
static const gd_value *copy_row(gd_call *call) {
    instance *self = call->self;
    size_t from = (size_t)gd_to_int(call->arguments[0]), to = (size_t)gd_to_int(call->arguments[1]);
    for (size_t i = 0; to < self->most_rows && graft_executor_input(current(self), i); i++) {
        rows state = rows_of(self, i);
        if (!state.data || graft_crowd_axis(self->crowd, false, i) < 0)
            continue;
        for (size_t block = 0; block < state.blocks; block++) {
            char *first = state.data + block * state.count * state.each;
            if (from < state.count)
                memmove(first + to * state.each, first + from * state.each, state.each);
            else
                memset(first + to * state.each, 0, state.each);
        }
    }
    return NULL;
}

static const gd_method methods[] = {
    {"prepare", 2, prepare},         {"run", 3, run},
    {"explain", 0, explain},         {"read_state", 1, read_state},
    {"write_state", 2, write_state}, {"reset_state", 0, reset_state},
    {"copy_row", 2, copy_row},       {0}};

const gd_class executor_class = {"GraftExecutor", sizeof(instance), destroy, methods};
