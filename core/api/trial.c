#include "api/trial.h"

#include "api/options.h"
#include "run/accuracy.h"

enum { DEFAULT_MILLISECONDS = 10000, POLL_MICROSECONDS = 5000, SHORTEST_TIMING = 2000 };

static size_t tensor_bytes_of(const graft_port *port) {
    graft_tensor type = graft_tensor_make(port->dtype, port->rank, port->shape);
    return graft_tensor_bytes(&type);
}

static void *invent_values(const graft_port *port, uint64_t random, region *from) {
    size_t bytes = tensor_bytes_of(port);
    void *values = graft_region_block(from, bytes);
    for (size_t i = 0; values && i * graft_dtype_size(port->dtype) < bytes; i++) {
        bool coin = flip_coin(&random);
        double share = (double)(random >> 40) / (1 << 24);
        graft_element_set(values, port->dtype, i,
                          graft_is_float(port->dtype) ? share
                          : port->dtype == GRAFT_U8   ? 255 * share
                                                      : coin);
    }
    return values;
}

bool graft_bed_open(test_bed *bed, fault *raised) {
    const graft_tune_options *options = &bed->options;
    size_t count = bed->like->graph->input_count;
    bed->start = graft_os_microseconds();
    bed->budget = 1e3 * (options->milliseconds ? options->milliseconds : DEFAULT_MILLISECONDS);
    if (options->input_count && (!options->inputs || options->input_count != count))
        return INVALID(raised, "give tuning all %zu inputs, or none", count);
    bed->tensors = NEW(&bed->memory, graft_input, count);
    for (size_t i = 0; bed->tensors && i < count; i++) {
        const graft_port *port = graft_executor_input(bed->like, i);
        graft_input *tensor = &bed->tensors[i];
        if (options->input_count && options->inputs[i].data)
            *tensor = options->inputs[i];
        else if (!(*tensor = (graft_input){invent_values(port, i, &bed->memory),
                                           .bytes = tensor_bytes_of(port)})
                      .data)
            return false;
        if (tensor->bytes < tensor_bytes_of(port))
            return INVALID(raised, "the input '%s' needs a tensor of %zu bytes", port->name,
                           tensor_bytes_of(port));
    }
    return bed->tensors;
}

bool graft_bed_goes_on(void *argument) {
    test_bed *bed = argument;
    double now = graft_os_microseconds(), share = (now - bed->start) / bed->budget;
    if (!bed->cancelled && bed->options.progress)
        bed->cancelled = !bed->options.progress(bed->options.user, share < 1 ? share : 1);
    return !bed->cancelled && now < bed->deadline;
}

static bool create_executor(test_bed *bed, trial_kind kind, const tuning *tried, trial *made,
                            fault *raised) {
    const graft_executor *like = bed->like;
    graft_executor_options options = like->options;
    graft_binding *bindings = NEW(&made->memory, graft_binding, options.binding_count);
    for (size_t i = 0; bindings && i < options.binding_count; i++) {
        graft_binding own = graft_binding_of(like, i);
        bindings[i] = kind != TRIAL_CHECKED
                          ? own
                          : (graft_binding){sizeof own,           own.name,
                                            own.output,           own.rank,
                                            .values = own.values, .values_size = own.values_size};
        bindings[i].image = false; /* only the host can make one, so a buffer stands in */
        memcpy(bindings[i].shape, own.shape, sizeof own.shape);
    }
    options.bindings = bindings;
    options.queue = NULL; /* another thread may be using it */
    options.verify = GRAFT_VERIFY_OFF;
    options.profile = kind == TRIAL_PROFILED;
    options.tuning = NULL;
    executor_request request = {&options, .tried = tried,
                                .extent = kind == TRIAL_SURVEYED ? UP_TO_PROGRAM : WHOLE};
    if (bindings)
        raised->status = graft_executor_make(like->graph, request, &made->executor, &raised->error);
    return made->executor;
}

static const location *location_of(const trial *of, size_t port) {
    return of->executor->first.plan.basis.port_locations[port];
}

/* Frames hold a pattern, since only their timing counts. */
static void *make_buffer(test_bed *bed, trial *made, size_t port, fault *raised) {
    const program *bound = &made->executor->first.program;
    size_t bytes = bound->ports[port].bytes;
    bool is_tensor = port < bound->input_count && !bound->bindings[port].pixels;
    void *host = is_tensor ? (char *)bed->tensors[port].data + bed->tensors[port].offset
                           : graft_region_block(&made->memory, bytes);
    if (host && !is_tensor)
        memset(host, 0x3c, bytes);
    const device *on = location_of(made, port)->device;
    if (!host || !on)
        return host;
    void *handle = NULL;
    graft_reason why = {0};
    graft_status status = on->calls.allocate(on->state, bytes, host, &handle, &why);
    /* Such a device may put off the upload until `reserve`. */
    if (status == GRAFT_OK && on->calls.flush && on->calls.reserve &&
        (status = on->calls.reserve(location_of(made, port)->queue, 0, 0, &why)) != GRAFT_OK)
        on->calls.release(on->state, handle);
    return status == GRAFT_OK || RAISE(raised, status, "%s", why.text) ? handle : NULL;
}

bool graft_trial_open(test_bed *bed, trial_kind kind, const tuning *tried, trial *made,
                      fault *raised) {
    const graft_graph *graph = bed->like->graph;
    made->memory.heap = bed->memory.heap;
    made->inputs = NEW(&made->memory, graft_input, graph->input_count);
    made->outputs = NEW(&made->memory, graft_output, graph->output_count);
    if (!made->inputs || !made->outputs || !create_executor(bed, kind, tried, made, raised))
        return false;
    for (size_t i = 0; kind != TRIAL_SURVEYED && i < graph->input_count + graph->output_count;
         i++) {
        size_t bytes = made->executor->first.program.ports[i].bytes;
        void *buffer = make_buffer(bed, made, i, raised);
        if (!buffer)
            return false;
        if (i < graph->input_count)
            made->inputs[i] = (graft_input){buffer, .bytes = bytes};
        else
            made->outputs[i - graph->input_count] = (graft_output){buffer, .bytes = bytes};
    }
    return true;
}

void graft_trial_close(trial *gone) {
    const graft_graph *graph = gone->executor ? gone->executor->graph : NULL;
    for (size_t i = 0; graph && i < graph->input_count + graph->output_count; i++) {
        const device *on = location_of(gone, i)->device;
        void *buffer = i < graph->input_count ? (void *)gone->inputs[i].data
                                              : gone->outputs[i - graph->input_count].data;
        if (on && buffer)
            on->calls.release(on->state, buffer);
    }
    graft_executor_destroy(gone->executor);
    graft_region_clear(&gone->memory);
    *gone = (trial){0};
}

static graft_status submit(const trial *tried, fault *raised) {
    const graft_graph *graph = tried->executor->graph;
    return graft_submit(tried->executor, tried->inputs, graph->input_count, tried->outputs,
                        graph->output_count, &raised->error);
}

bool graft_trial_run(test_bed *bed, const trial *tried, fault *raised) {
    graft_status status = submit(tried, raised);
    for (unsigned turn = 0; status == GRAFT_OK; turn++) {
        status = graft_poll(tried->executor, POLL_MICROSECONDS, &raised->error);
        if (status != GRAFT_PENDING)
            break;
        if (!graft_bed_goes_on(bed))
            graft_cancel(tried->executor);
        graft_os_spin(turn);
        status = GRAFT_OK;
    }
    atomic_store(&tried->executor->cancelled, false); /* in case it came too late */
    return (raised->status = status) == GRAFT_OK;
}

bool graft_trial_time(const trial *tried, double *milliseconds, fault *raised) {
    double start = graft_os_microseconds(), spent = 0, runs = 0;
    while (!raised->status && spent < SHORTEST_TIMING) {
        if (!(raised->status = submit(tried, raised)))
            raised->status = graft_wait(tried->executor, &raised->error);
        spent = graft_os_microseconds() - start;
        runs++;
    }
    *milliseconds = spent / runs / 1e3;
    return !raised->status;
}
