/* The public calls: a model is parsed, lowered and written, and then loaded by libgraft. */
#include "graph.h"

#include "base/memory.h"

#include <stdio.h>
#include <string.h>

typedef struct owned_files {
    graft_onnx_files files; /* first, so that destroying finds the rest */
    const graft_host *host;
} owned_files;

/* A path, or else bytes. */
typedef struct model_source {
    const char *path;
    const void *bytes;
    size_t size;
} model_source;

static bool continues_character(char byte) {
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* A message that is too long loses its middle, in whole lines if it has several. */
static void set_error(graft_error *error, const char *message) {
    enum { TAIL_BYTES = 200 };
    static const char gap[] = "\n  ...";
    size_t size = strlen(message);
    if (size < sizeof error->message) {
        memcpy(error->message, message, size + 1);
        return;
    }
    size_t head = sizeof error->message - sizeof gap - TAIL_BYTES;
    size_t line = head;
    while (line && message[line] != '\n')
        line--;
    while (head && continues_character(message[head]))
        head--;
    const char *tail = message + size - TAIL_BYTES;
    while (continues_character(*tail))
        tail++;
    tail = strchr(tail, '\n') ? strchr(tail, '\n') : tail;
    (void)snprintf(error->message, sizeof error->message, "%.*s%s%s", (int)(line ? line : head),
                   message, line ? gap : "...", tail);
}

static graft_status report_failure(const onnx_job *job, const graft_onnx_options *options,
                                   graft_error *error) {
    const char *message = job->message.failure ? ONNX_NO_MEMORY : job->message.data;
    if (error)
        set_error(error, message);
    if (options->on_failure)
        options->on_failure(options->user, message);
    return job->message.failure ? GRAFT_OUT_OF_MEMORY : job->status;
}

static const char *name_of(model_source source, const graft_onnx_options *options) {
    return options->name ? options->name : source.path ? source.path : "model";
}

static bool import(onnx_graph *graph, model_source source, const graft_onnx_options *options,
                   graft_onnx_files *files) {
    if (!source.path)
        graph->file = (onnx_file){.bytes = source.bytes, .size = source.size};
    else if (!onnx_file_open(&graph->job, source.path, &graph->file))
        return false;
    graph->job.name = name_of(source, options);
    graph->model = onnx_parse(&graph->job, &graph->file, &onnx__model__descriptor);
    if (!graph->model || !onnx_build_graph(graph) ||
        !onnx_write_graph(graph, graph->outputs, graph->output_count, files))
        return false;
    if (graph->has_doubles) {
        const graft_host *host = graph->job.host;
        host->log(host, GRAFT_LOG_WARNING,
                  onnx_format(&graph->job,
                              "%s: its double values are computed as f32, which keeps 7 digits",
                              graph->job.name));
    }
    return graph->job.status == GRAFT_OK;
}

static graft_status convert(graft_runtime *runtime, model_source source,
                            const graft_onnx_options *options, graft_onnx_files **files,
                            graft_error *error) {
    const graft_host *host = graft_runtime_host(runtime);
    const onnx_text empty = {.host = host};
    onnx_graph graph = {.job = onnx_job_on(host),
                        .runtime = runtime,
                        .options = options,
                        .inputs = empty,
                        .attributes = empty};
    /* Numbers are written as text, which neither the host's locale nor its rounding may change. */
    void *locale = graft_os_enter_c_locale();
    os_float_state floats = graft_os_enter_default_floats();
    owned_files *owned = onnx_allocate_apart(&graph.job, sizeof *owned);
    if (owned)
        *owned = (owned_files){{.size = sizeof owned->files}, host};
    bool done = owned && import(&graph, source, options, &owned->files);
    graft_os_leave_default_floats(floats);
    graft_os_leave_c_locale(locale);

    if (done)
        *files = &owned->files;
    else
        graft_onnx_files_destroy((graft_onnx_files *)owned);
    graft_status status = done ? GRAFT_OK : report_failure(&graph.job, options, error);
    onnx_text_free(&graph.inputs);
    onnx_text_free(&graph.attributes);
    onnx_file_close(&graph.file);
    onnx_job_free(&graph.job);
    return status;
}

static graft_status load(graft_runtime *runtime, model_source source,
                         const graft_onnx_options *options, graft_graph **graph,
                         graft_error *error) {
    graft_onnx_files *files = NULL;
    graft_status status = convert(runtime, source, options, &files, error);
    if (!files)
        return status;
    graft_graph_options with = {.size = sizeof with};
    graft_overlay_sized(&with, sizeof with, options->graph);
    with.name = with.name ? with.name : name_of(source, options);
    if (!with.weights && !with.weights_path) {
        with.weights = files->weights;
        with.weights_size = files->weights_size;
        with.borrow_weights = false;
    }
    status = graft_graph_load_memory(runtime, files->json, files->json_size, &with, graph, error);
    graft_onnx_files_destroy(files);
    return status;
}

/* Fills in the defaults, and returns what is wrong with the options, or NULL. */
static const char *complete_options(graft_onnx_options *options) {
    if (!options->weights_name)
        options->weights_name = "model.safetensors";
    if (options->graph && !options->graph->size)
        return "graft_graph_options.size is not set";
    if (options->weight_type && options->weight_type != GRAFT_F16 &&
        options->weight_type != GRAFT_I8)
        return "weight_type must be 0, GRAFT_F16 or GRAFT_I8";
    if ((options->output_count && !options->outputs) || (options->shape_count && !options->shapes))
        return "a list in the options is NULL, and its count is not 0";
    for (size_t i = 0; i < options->shape_count; i++) {
        const graft_onnx_shape *shape = &options->shapes[i];
        if (shape->rank > GRAFT_MAX_RANK)
            return "a shape has more than 8 axes";
        for (size_t axis = 0; axis < shape->rank; axis++)
            if (shape->dims[axis] < -1)
                return "a size in a shape is below -1";
    }
    return NULL;
}

/* Checks the arguments, and makes whichever of `graph` and `files` is not NULL. */
static graft_status enter(const char *call, graft_runtime *runtime, model_source source,
                          const graft_onnx_options *given, graft_graph **graph,
                          graft_onnx_files **files, graft_error *error) {
    if (graph)
        *graph = NULL;
    if (files)
        *files = NULL;
    graft_onnx_options options;
    const char *misuse = NULL;
    if (!graft_read_sized(&options, sizeof options, given))
        misuse = "graft_onnx_options.size is not set";
    else
        misuse = complete_options(&options);
    if (!runtime || (!source.path && !source.bytes) || (!graph && !files))
        misuse = "a required argument is NULL";
    if (!misuse)
        return graph ? load(runtime, source, &options, graph, error)
                     : convert(runtime, source, &options, files, error);
    if (error)
        (void)snprintf(error->message, sizeof error->message, "%s: %s", call, misuse);
    return GRAFT_INVALID;
}

graft_status graft_onnx_load(graft_runtime *runtime, const char *path,
                             const graft_onnx_options *options, graft_graph **graph,
                             graft_error *error) {
    return enter(__func__, runtime, (model_source){.path = path}, options, graph, NULL, error);
}

graft_status graft_onnx_load_memory(graft_runtime *runtime, const void *model, size_t model_size,
                                    const graft_onnx_options *options, graft_graph **graph,
                                    graft_error *error) {
    return enter(__func__, runtime, (model_source){NULL, model, model_size}, options, graph, NULL,
                 error);
}

graft_status graft_onnx_convert(graft_runtime *runtime, const char *path,
                                const graft_onnx_options *options, graft_onnx_files **files,
                                graft_error *error) {
    return enter(__func__, runtime, (model_source){.path = path}, options, NULL, files, error);
}

graft_status graft_onnx_convert_memory(graft_runtime *runtime, const void *model, size_t model_size,
                                       const graft_onnx_options *options, graft_onnx_files **files,
                                       graft_error *error) {
    return enter(__func__, runtime, (model_source){NULL, model, model_size}, options, NULL, files,
                 error);
}

void graft_onnx_files_destroy(graft_onnx_files *files) {
    if (!files)
        return;
    const graft_host *host = ((owned_files *)files)->host;
    host->release(host, (void *)files->json);
    host->release(host, (void *)files->weights);
    host->release(host, files);
}
