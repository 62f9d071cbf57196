#include "session.h"

#include "../common/files.h"
#include "../common/text.h"
#include "inputs.h"
#include "named_ports.h"
#include "ports.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int session_open(session *active) {
    size_t inputs = graft_graph_input_count(active->loaded.graph);
    size_t outputs = graft_graph_output_count(active->loaded.graph);
    active->inputs = calloc(inputs + 1, sizeof *active->inputs);
    active->outputs = calloc(outputs + 1, sizeof *active->outputs);
    active->input_buffers = calloc(inputs + 1, sizeof *active->input_buffers);
    active->output_buffers = calloc(outputs + 1, sizeof *active->output_buffers);
    active->input_states = calloc(inputs + outputs + 1, sizeof *active->input_states);
    active->files = calloc(2 * inputs + 1, sizeof *active->files);
    active->pictures = calloc(inputs + 1, sizeof *active->pictures);
    active->input_frames = calloc(inputs + outputs + 1, sizeof *active->input_frames);
    if (!active->files || !active->pictures || !active->input_frames || !active->input_states ||
        !active->inputs || !active->outputs || !active->input_buffers || !active->output_buffers)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    active->input_count = inputs;
    active->output_count = outputs;
    active->output_states = active->input_states + inputs;
    active->shapes = active->files + inputs;
    active->output_frames = active->input_frames + inputs;
    return ports_pair(active->loaded.graph, &active->given->states, active->input_states,
                      active->output_states);
}

/* A run is compared with the reference afterwards, so `verify` keeps the state's start as an
 * ordinary input. */
static const char *bound_state(const session *active, size_t input) {
    return active->given->command == FOR_VERIFY ? NULL : active->input_states[input];
}

static char *join_with_commas(const string_list *list) {
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + 1;
    char *text = calloc(size, 1);
    for (size_t i = 0; text && i < list->count; i++)
        text_append(text, size, "%s%s", i ? "," : "", list->items[i]);
    return text;
}

/* Returns the number of bindings. */
static size_t bind_ports(const session *active, graft_binding *bindings) {
    for (size_t i = 0; i < active->input_count; i++) {
        const graft_port *port = graft_graph_input(active->loaded.graph, i);
        const ndarray *tensor = &active->inputs[i];
        bool fixed = port->decides_shape && !active->input_states[i];
        bindings[i] = (graft_binding){.size = sizeof *bindings,
                                      .name = port->name,
                                      .rank = tensor->rank,
                                      .values = fixed ? tensor->data : NULL,
                                      .values_size = fixed ? tensor->bytes : 0,
                                      .state = bound_state(active, i)};
        memcpy(bindings[i].shape, tensor->shape, sizeof tensor->shape);
        if (active->input_frames[i].depth)
            frame_bind(&active->input_frames[i], &active->given->input_scale, &bindings[i]);
    }
    size_t count = active->input_count;
    for (size_t i = 0; i < active->output_count; i++) {
        if (!active->output_frames[i].depth)
            continue;
        bindings[count] = (graft_binding){.size = sizeof *bindings,
                                          .name = graft_graph_output(active->loaded.graph, i)->name,
                                          .output = true};
        frame_bind(&active->output_frames[i], &active->given->output_scale, &bindings[count++]);
    }
    return count;
}

static int refuse_for_memory(const session *active, double needed, const char *whose,
                             double limit) {
    return complain(
        EXIT_FAILED,
        "%s: out of memory: with its inputs and outputs it needs %.0f MB, and %s %.0f MB",
        active->given->model, ceil(needed / MEGABYTE), whose, limit / MEGABYTE);
}

/* Whether the executor would fit into so many bytes. */
static bool fits(const session *active, graft_graph *graph, const graft_executor_options *wanted,
                 size_t bytes) {
    graft_memory_info memory = {.size = sizeof memory};
    graft_runtime_set_memory_limit(active->loaded.runtime, bytes);
    return graft_executor_measure(graph, wanted, &memory, NULL) == GRAFT_OK &&
           memory.total <= bytes;
}

/* The runtime gets what the command's own buffers leave of --memory-limit, so that it can pick
 * kernels that fit. */
static int create_within_limit(session *active, graft_graph *graph,
                               const graft_executor_options *wanted) {
    graft_runtime *runtime = active->loaded.runtime;
    size_t limit = (size_t)active->given->memory_limit * MEGABYTE;
    graft_memory_info memory = {.size = sizeof memory};
    graft_error error;
    graft_runtime_set_memory_limit(runtime, limit);
    graft_status status = graft_executor_measure(graph, wanted, &memory, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    size_t outside = memory.ports;
    graft_runtime_set_memory_limit(runtime, limit > outside ? limit - outside : 1);
    status = graft_executor_create(graph, wanted, &active->executor, &error);
    if (status != GRAFT_OUT_OF_MEMORY) {
        graft_runtime_set_memory_limit(runtime, 0); /* reports and checks are not the model's */
        return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
    }
    /* Planning may need more than its result, but it is known to fit the whole limit. */
    size_t needed = (memory.total + outside + MEGABYTE - 1) / MEGABYTE * MEGABYTE;
    if (needed - outside < limit && !fits(active, graph, wanted, needed - outside))
        needed = limit + outside;
    return refuse_for_memory(active, (double)needed, "the limit is", (double)limit);
}

static int create_executor(session *active, graft_graph *graph,
                           const graft_executor_options *wanted) {
    double start = now_ms();
    graft_error error;
    int outcome = EXIT_DONE;
    if (active->given->memory_limit) {
        outcome = create_within_limit(active, graph, wanted);
    } else {
        graft_status status = graft_executor_create(graph, wanted, &active->executor, &error);
        outcome = status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
    }
    active->prepare_ms = now_ms() - start;
    return outcome;
}

/* One that cannot be read is ignored like one that is stale: it would only have saved time. */
static char *read_tuning(const options *given) {
    unsigned char *bytes = NULL;
    size_t size = 0;
    graft_error error;
    if (!given->tuning_file || given->command == FOR_TUNE)
        return NULL;
    if (!file_read(given->tuning_file, &bytes, &size, &error)) {
        complain(EXIT_DONE, "warning: the tuning is ignored: %s", error.message);
        return NULL;
    }
    char *text = calloc(size + 1, 1);
    if (text && size)
        memcpy(text, bytes, size);
    free(bytes);
    return text;
}

bool session_request(const session *active, executor_request *request) {
    const options *given = active->given;
    request->bindings =
        calloc(active->input_count + active->output_count + 1, sizeof *request->bindings);
    request->backends = join_with_commas(&given->backends);
    request->deny = join_with_commas(&given->deny);
    request->tuning = read_tuning(given);
    size_t count = request->bindings ? bind_ports(active, request->bindings) : 0;
    request->options = (graft_executor_options){.size = sizeof request->options,
                                                .bindings = request->bindings,
                                                .binding_count = count,
                                                .backends = request->backends,
                                                .deny = request->deny,
                                                .precision = given->precision,
                                                .device_index = given->device,
                                                .no_rewrites = given->no_rewrites,
                                                .no_fusion = given->no_fusion,
                                                .seed = given->seed,
                                                .tuning = request->tuning};
    return request->bindings && request->backends && request->deny;
}

void session_request_free(const executor_request *request) {
    free(request->bindings);
    free(request->backends);
    free(request->deny);
    free(request->tuning);
}

graft_status session_measure(const session *active, graft_memory_info *memory) {
    *memory = (graft_memory_info){.size = sizeof *memory};
    executor_request request;
    graft_runtime_set_memory_limit(active->loaded.runtime, 0);
    graft_status status =
        session_request(active, &request)
            ? graft_executor_measure(active->loaded.graph, &request.options, memory, NULL)
            : GRAFT_OUT_OF_MEMORY;
    session_request_free(&request);
    return status;
}

int session_create_executor(session *active, graft_graph *graph, graft_verify verify) {
    graft_executor_destroy(active->executor);
    active->executor = NULL;
    executor_request request;
    bool has_memory = session_request(active, &request);
    request.options.verify = verify;
    int outcome = has_memory ? create_executor(active, graph, &request.options)
                             : complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    session_request_free(&request);
    return outcome;
}

int session_prepare(session *active, bool need_files, graft_verify verify) {
    int outcome = inputs_assign(active);
    if (!outcome)
        outcome = inputs_read(active, need_files);
    if (!outcome)
        outcome = inputs_convert(active, false);
    return outcome ? outcome : session_create_executor(active, active->loaded.graph, verify);
}

bool session_executor_fits(const session *active) {
    bool fits = active->executor;
    for (size_t i = 0; fits && i < active->input_count; i++) {
        const graft_port *port = graft_executor_input(active->executor, i);
        const ndarray *tensor = &active->inputs[i];
        fits = !graft_graph_input(active->loaded.graph, i)->decides_shape &&
               port->rank == tensor->rank &&
               memcmp(port->shape, tensor->shape, (size_t)port->rank * sizeof *port->shape) == 0;
    }
    return fits;
}

void session_unbind(session *active) {
    graft_report_destroy(active->report);
    graft_executor_destroy(active->executor);
    graft_tiles_destroy(active->tiles);
    active->report = NULL;
    active->executor = NULL;
    active->tiles = NULL;
    active->run_limit = 0;
    for (size_t i = 0; i < active->input_count + active->output_count; i++)
        frame_free(&active->input_frames[i]);
}

int session_bind(session *active) {
    int outcome;
    if (session_executor_fits(active)) {
        graft_error error;
        graft_status status = graft_state_reset(active->executor, &error);
        outcome = status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
    } else {
        session_unbind(active);
        outcome = session_create_executor(active, active->loaded.graph, GRAFT_VERIFY_OFF);
    }
    if (!outcome)
        session_describe_outputs(active);
    return outcome;
}

const graft_port *session_output(const session *active, size_t index) {
    return active->tiles ? graft_tiles_output(active->tiles, index)
                         : graft_executor_output(active->executor, index);
}

const source_image *session_original(const session *active) {
    size_t index = 0; /* there is one more than there are inputs */
    while (index < active->input_count && !active->pictures[index].picture.width)
        index++;
    return &active->pictures[index];
}

void session_describe_outputs(session *active) {
    for (size_t i = 0; i < active->output_count; i++) {
        const graft_port *port = session_output(active, i);
        ndarray *tensor = &active->outputs[i];
        ndarray_free(tensor);
        *tensor = (ndarray){.dtype = port->dtype, .rank = port->shape_varies ? 0 : port->rank};
        memcpy(tensor->shape, port->shape, sizeof port->shape);
        if (!port->shape_varies)
            shape_count(port->rank, port->shape, &tensor->count);
    }
}

static int allocate_for(const graft_port *port, ndarray *tensor) {
    graft_error error;
    return ndarray_create(tensor, port->dtype, port->rank, port->shape, &error)
               ? EXIT_DONE
               : complain(EXIT_FAILED, "'%s': %s", port->name, error.message);
}

bool session_shapes_vary(const session *active) {
    for (size_t i = 0; i < active->output_count; i++) {
        if (session_output(active, i)->shape_varies)
            return true;
    }
    return false;
}

/* The system may promise more memory than it has, and then kill whoever touches it. */
static int check_memory(session *active) {
    if (active->tiles) {
        double bytes = 0;
        for (size_t i = 0; i < active->output_count; i++)
            bytes += (double)session_output(active, i)->bytes;
        return bytes <= system_memory_bytes()
                   ? EXIT_DONE
                   : refuse_for_memory(active, bytes, "the machine has", system_memory_bytes());
    }
    int outcome = session_report(active);
    if (outcome)
        return outcome;
    double needed = (double)active->memory.total + (double)active->memory.ports;
    double limit = system_memory_bytes();
    double allowed = (double)active->given->memory_limit * MEGABYTE;
    if (!allowed || active->given->command == FOR_VERIFY) /* its checks are not the model's */
        allowed = limit;
    if (session_shapes_vary(active))
        active->run_limit = (size_t)fmax(fmin(allowed, limit) - (double)active->memory.ports, 1);
    return needed <= limit ? EXIT_DONE
                           : refuse_for_memory(active, needed, "the machine has", limit);
}

int session_start_state(session *active) {
    for (size_t i = 0; i < active->input_count; i++) {
        const ndarray *tensor = &active->inputs[i];
        graft_error error;
        if (bound_state(active, i) &&
            graft_state_write(active->executor, i, tensor->data, tensor->bytes, &error) != GRAFT_OK)
            return complain(EXIT_FAILED, "%s", error.message);
    }
    return EXIT_DONE;
}

static graft_output buffer_of(const ndarray *tensor, const rgba_frame *frame) {
    return frame->depth ? (graft_output){frame->pixels, .bytes = frame_bytes(frame)}
                        : (graft_output){tensor->data, .bytes = tensor->bytes};
}

int session_allocate(session *active) {
    if (check_memory(active))
        return EXIT_FAILED;
    uint64_t random_state = active->given->seed;
    for (size_t i = 0; i < active->input_count; i++) {
        ndarray *tensor = &active->inputs[i];
        if (!tensor->data && !active->input_frames[i].depth) {
            if (allocate_for(graft_executor_input(active->executor, i), tensor))
                return EXIT_FAILED;
            if (!active->input_states[i])
                ndarray_randomize(tensor, &random_state);
        }
        graft_output buffer = buffer_of(tensor, &active->input_frames[i]);
        active->input_buffers[i] = (graft_input){buffer.data, .bytes = buffer.bytes};
    }
    for (size_t i = 0; i < active->output_count; i++) {
        ndarray *tensor = &active->outputs[i];
        rgba_frame *frame = &active->output_frames[i];
        const graft_port *port = session_output(active, i);
        graft_error error;
        if (frame->depth && !frame_allocate(frame, &error))
            return complain(EXIT_FAILED, "'%s': %s", port->name, error.message);
        if (!frame->depth && !port->shape_varies && allocate_for(port, tensor))
            return EXIT_FAILED;
        active->output_buffers[i] = buffer_of(tensor, frame);
    }
    return session_start_state(active);
}

int session_run(session *active) {
    graft_error error;
    if (active->run_limit)
        graft_runtime_set_memory_limit(active->loaded.runtime, active->run_limit);
    graft_status status = graft_run(active->executor, active->input_buffers, active->input_count,
                                    active->output_buffers, active->output_count, &error);
    if (active->run_limit)
        graft_runtime_set_memory_limit(active->loaded.runtime, 0);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
}

static int read_state(session *active, size_t output) {
    size_t input = 0;
    while (graft_graph_input(active->loaded.graph, input)->name != active->output_states[output])
        input++;
    ndarray *tensor = &active->outputs[output];
    graft_error error;
    return !bound_state(active, input) || graft_state_read(active->executor, input, tensor->data,
                                                           tensor->bytes, &error) == GRAFT_OK
               ? EXIT_DONE
               : complain(EXIT_FAILED, "%s", error.message);
}

int session_collect(session *active, bool with_state) {
    for (size_t i = 0; i < active->output_count; i++) {
        const graft_port *port = session_output(active, i);
        ndarray *tensor = &active->outputs[i];
        if (port->shape_varies) {
            ndarray_free(tensor);
            if (allocate_for(port, tensor))
                return EXIT_FAILED;
            if (tensor->bytes)
                memcpy(tensor->data, port->data, tensor->bytes);
        } else if (with_state && active->output_states[i] && read_state(active, i)) {
            return EXIT_FAILED;
        }
    }
    return EXIT_DONE;
}

int session_report(session *active) {
    graft_report_destroy(active->report);
    active->report = NULL;
    graft_error error;
    graft_status status = graft_report_create(active->executor, &active->report, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    active->memory = *active->report->memory;
    active->memory.weights += active->loaded.lent_bytes;
    return EXIT_DONE;
}

void session_close(session *active) {
    session_unbind(active);
    model_close(&active->loaded);
    for (size_t i = 0; i < active->input_count; i++) {
        ndarray_free(&active->inputs[i]);
        image_free(&active->pictures[i].picture);
    }
    for (size_t i = 0; i < active->output_count; i++)
        ndarray_free(&active->outputs[i]);
    free(active->files);
    free(active->pictures);
    free(active->input_frames);
    free(active->input_states);
    free(active->inputs);
    free(active->outputs);
    free(active->input_buffers);
    free(active->output_buffers);
}

int session_with(const options *given, int (*use)(session *active)) {
    session active = {.given = given};
    int outcome = model_open_runtime(&active.loaded, given);
    if (!outcome)
        outcome = named_ports_load(&active.loaded, given);
    if (!outcome)
        outcome = session_open(&active);
    if (!outcome)
        outcome = use(&active);
    session_close(&active);
    return outcome;
}
