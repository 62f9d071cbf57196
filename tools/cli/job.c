#define _POSIX_C_SOURCE 200809L
#include "job.h"

#include "../common/text.h"
#include "inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int job_load(job *work, const options *given) {
    *work = (job){.given = given};
    int outcome = model_open_runtime(&work->loaded, given);
    if (!outcome)
        outcome = model_load(&work->loaded, given->model);
    if (outcome)
        return outcome;
    size_t inputs = graft_graph_input_count(work->loaded.graph);
    size_t outputs = graft_graph_output_count(work->loaded.graph);
    work->inputs = calloc(inputs + 1, sizeof *work->inputs);
    work->outputs = calloc(outputs + 1, sizeof *work->outputs);
    work->input_buffers = calloc(inputs + 1, sizeof *work->input_buffers);
    work->output_buffers = calloc(outputs + 1, sizeof *work->output_buffers);
    if (!work->inputs || !work->outputs || !work->input_buffers || !work->output_buffers)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    work->input_count = inputs;
    work->output_count = outputs;
    return EXIT_DONE;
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

static graft_binding *bind_inputs(const job *work) {
    graft_binding *bindings = calloc(work->input_count + 1, sizeof *bindings);
    for (size_t i = 0; bindings && i < work->input_count; i++) {
        const graft_port *port = graft_graph_input(work->loaded.graph, i);
        const ndarray *tensor = &work->inputs[i];
        bindings[i] = (graft_binding){.size = sizeof *bindings,
                                      .name = port->name,
                                      .rank = tensor->rank,
                                      .values = port->decides_shape ? tensor->data : NULL,
                                      .values_size = port->decides_shape ? tensor->bytes : 0};
        memcpy(bindings[i].shape, tensor->shape, sizeof tensor->shape);
    }
    return bindings;
}

static int refuse_for_memory(const job *work, double needed, const char *whose, double limit) {
    return complain(
        EXIT_FAILED,
        "%s: out of memory: with its inputs and outputs it needs %.0f MB, and %s %.0f MB",
        work->given->model, ceil(needed / MEGABYTE), whose, limit / MEGABYTE);
}

/* Whether the executor would fit into so many bytes. */
static bool fits(const job *work, const graft_executor_options *wanted, size_t bytes) {
    graft_memory_info memory = {.size = sizeof memory};
    graft_runtime_set_memory_limit(work->loaded.runtime, bytes);
    return graft_executor_measure(work->loaded.graph, wanted, &memory, NULL) == GRAFT_OK &&
           memory.total <= bytes;
}

/* The runtime gets what the command's own buffers leave of --memory-limit, so that it can pick
 * kernels that fit. */
static int create_within_limit(job *work, const graft_executor_options *wanted) {
    graft_runtime *runtime = work->loaded.runtime;
    size_t limit = (size_t)work->given->memory_limit * MEGABYTE;
    graft_memory_info memory = {.size = sizeof memory};
    graft_error error;
    graft_status status = graft_executor_measure(work->loaded.graph, wanted, &memory, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    size_t outside = memory.ports;
    graft_runtime_set_memory_limit(runtime, limit > outside ? limit - outside : 1);
    status = graft_executor_create(work->loaded.graph, wanted, &work->executor, &error);
    if (status != GRAFT_OUT_OF_MEMORY) {
        graft_runtime_set_memory_limit(runtime, 0); /* reports and checks are not the model's */
        return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
    }
    /* Planning may need more than its result, but it is known to fit the whole limit. */
    size_t needed = (memory.total + outside + MEGABYTE - 1) / MEGABYTE * MEGABYTE;
    if (needed - outside < limit && !fits(work, wanted, needed - outside))
        needed = limit + outside;
    return refuse_for_memory(work, (double)needed, "the limit is", (double)limit);
}

static int create_executor(job *work, const graft_executor_options *wanted) {
    if (!wanted->bindings || !wanted->backends || !wanted->deny)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    double start = now_ms();
    graft_error error;
    int outcome = EXIT_DONE;
    if (work->given->memory_limit) {
        outcome = create_within_limit(work, wanted);
    } else {
        graft_status status =
            graft_executor_create(work->loaded.graph, wanted, &work->executor, &error);
        outcome = status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
    }
    work->prepare_ms = now_ms() - start;
    return outcome;
}

int job_prepare(job *work, bool need_files, graft_verify verify) {
    const options *given = work->given;
    int outcome = inputs_gather(work->loaded.graph, given, need_files, work->inputs, &work->origin);
    if (outcome)
        return outcome;
    graft_binding *bindings = bind_inputs(work);
    char *backends = join_with_commas(&given->backends);
    char *deny = join_with_commas(&given->deny);
    graft_executor_options wanted = {.size = sizeof wanted,
                                     .bindings = bindings,
                                     .binding_count = work->input_count,
                                     .backends = backends,
                                     .deny = deny,
                                     .precision = given->precision,
                                     .device_index = given->device,
                                     .no_rewrites = given->no_rewrites,
                                     .no_fusion = given->no_fusion,
                                     .verify = verify};
    outcome = create_executor(work, &wanted);
    free(bindings);
    free(backends);
    free(deny);
    return outcome;
}

static int allocate_for(const graft_port *port, ndarray *tensor) {
    graft_error error;
    return ndarray_create(tensor, port->dtype, port->rank, port->shape, &error)
               ? EXIT_DONE
               : complain(EXIT_FAILED, "'%s': %s", port->name, error.message);
}

/* The system may promise more memory than it has, and then kill whoever touches it. */
static int check_memory(job *work) {
    int outcome = job_report(work);
    if (outcome)
        return outcome;
    double needed = (double)work->memory.total + (double)work->memory.ports;
    double limit = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return needed <= limit ? EXIT_DONE : refuse_for_memory(work, needed, "the machine has", limit);
}

int job_allocate(job *work) {
    if (check_memory(work))
        return EXIT_FAILED;
    uint64_t random_state = work->given->seed;
    for (size_t i = 0; i < work->input_count; i++) {
        ndarray *tensor = &work->inputs[i];
        if (!tensor->data) {
            if (allocate_for(graft_executor_input(work->executor, i), tensor))
                return EXIT_FAILED;
            ndarray_randomize(tensor, &random_state);
        }
        work->input_buffers[i] = (graft_input){.data = tensor->data, .bytes = tensor->bytes};
    }
    for (size_t i = 0; i < work->output_count; i++) {
        ndarray *tensor = &work->outputs[i];
        if (allocate_for(graft_executor_output(work->executor, i), tensor))
            return EXIT_FAILED;
        work->output_buffers[i] = (graft_output){.data = tensor->data, .bytes = tensor->bytes};
    }
    return EXIT_DONE;
}

int job_run(job *work) {
    graft_error error;
    graft_status status = graft_run(work->executor, work->input_buffers, work->input_count,
                                    work->output_buffers, work->output_count, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
}

int job_report(job *work) {
    graft_report_destroy(work->report);
    work->report = NULL;
    graft_error error;
    graft_status status = graft_report_create(work->executor, &work->report, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    work->memory = *work->report->memory;
    work->memory.weights += work->loaded.lent_bytes;
    return EXIT_DONE;
}

static void job_close(job *work) {
    graft_report_destroy(work->report);
    graft_executor_destroy(work->executor);
    model_close(&work->loaded);
    for (size_t i = 0; i < work->input_count; i++)
        ndarray_free(&work->inputs[i]);
    for (size_t i = 0; i < work->output_count; i++)
        ndarray_free(&work->outputs[i]);
    image_free(&work->origin.picture);
    free(work->inputs);
    free(work->outputs);
    free(work->input_buffers);
    free(work->output_buffers);
}

int job_with(const options *given, int (*use)(job *work)) {
    job work;
    int outcome = job_load(&work, given);
    if (!outcome)
        outcome = use(&work);
    job_close(&work);
    return outcome;
}
