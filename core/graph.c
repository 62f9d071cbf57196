/* Loading a graph from a path or from memory, and asking about it. */
#include "channels.h"

typedef struct loading {
    weights_source weights; /* first, so that `open` finds the rest */
    const graft_graph_options *options;
    const char *path; /* NULL: from memory */
    os_file file;
    char weights_path[OS_PATH_MAX];
} loading;

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Whether `real` is in the folder of `path`, at any depth. */
static bool lies_beside(const char *real, const char *path) {
    char folder[OS_PATH_MAX] = "";
    char real_folder[OS_PATH_MAX];
    os_cause ignored;
    graft_append(folder, sizeof folder, "%.*s.", folder_length(path), path);
    if (!graft_os_real_path(folder, real_folder, &ignored))
        return false;
    size_t length = real_folder[1] ? strlen(real_folder) : 0;
    return strncmp(real, real_folder, length) == 0 && real[length] == '/';
}

static bool cannot_open_weights(const loading *job, const os_cause *cause, fault *raised) {
    return RAISE(raised, GRAFT_IO_ERROR, "cannot open its weights %s: %s", job->weights_path,
                 cause->text);
}

/* A graph may come from a stranger, so it must not be able to read files beyond its own folder.
 * In a download cache, a graph and its weights are links into one other folder. */
static bool locate_weights(loading *job, const char *name, char real[OS_PATH_MAX], fault *raised) {
    char *relative = job->weights_path + folder_length(job->path);
    graft_append(job->weights_path, OS_PATH_MAX, "%.*s%s", folder_length(job->path), job->path,
                 name);
    for (char *c = relative; (c = strchr(c, '\\'));)
        *c = '/';
    char real_graph[OS_PATH_MAX];
    os_cause cause;
    bool exists = relative[0] != '/' && graft_os_real_path(job->weights_path, real, &cause);
    if (!exists && relative[0] != '/' && strncmp(relative, "../", strlen("../")) != 0)
        return cannot_open_weights(job, &cause, raised);
    return (exists &&
            (lies_beside(real, job->path) || (graft_os_real_path(job->path, real_graph, &cause) &&
                                              lies_beside(real, real_graph)))) ||
           INVALID(raised, "its weights '%s' lie outside the graph's folder", name);
}

static bool open_weights(weights_source *source, const char *name, region *scratch, fault *raised) {
    loading *job = (loading *)source;
    safetensors *weights = &source->file;
    char real[OS_PATH_MAX];
    os_cause cause;
    if (job->options->weights) {
        *weights = (safetensors){.name = name ? name : "weights",
                                 .bytes = job->options->weights,
                                 .size = job->options->weights_size,
                                 .borrowed = job->options->borrow_weights};
        return graft_safetensors_open(weights, scratch, raised);
    }
    if (!name)
        return true;
    if (!job->path)
        return INVALID(raised, "it needs the weights '%s': pass them in graft_graph_options", name);
    if (!locate_weights(job, name, real, raised))
        return false;
    if (!graft_os_file_open(real, &job->file, &cause))
        return cannot_open_weights(job, &cause, raised);
    *weights =
        (safetensors){.name = job->weights_path, .file = &job->file, .size = job->file.bytes};
    return graft_safetensors_open(weights, scratch, raised);
}

static bool parse(graft_graph *graph, loading *job, const char *text, size_t size, fault *raised) {
    const char *mistaken = graft_mistaken_file(text, size);
    if (!mistaken && size > 9 && memcmp(text + 4, "\0\0\0\0{", 5) == 0)
        mistaken = "a safetensors file, which holds only weights";
    if (!mistaken && size > 2 && text[0] == '\b')
        mistaken = "an ONNX model, it seems; convert it with 'graft import'";
    if (mistaken)
        return INVALID(raised, "not a JSON graph: it is %s", mistaken);
    enum { FEW = MAX_GIVEN_ATTRS + 1 }; /* more than any object or shape may have */
    static const json_rule rules[] = {{"*", 0, .built = FEW},
                                      {"nodes", 1, .built = SIZE_MAX, .limit = MAX_NODES},
                                      {"inputs", 1, .built = SIZE_MAX, .limit = MAX_PORTS},
                                      {"outputs", 1, .built = MAX_PORTS + 1},
                                      {"constants", 1, .built = SIZE_MAX},
                                      {"*", 2, .built = FEW},
                                      {"inputs|outputs", 3, .built = SIZE_MAX},
                                      {"shape|attrs", 3, .built = FEW},
                                      {"values", 3, .limit = JSON_MAX_VALUES, .as_text = true},
                                      {"*", 4, .as_text = true},
                                      {0}};
    cJSON *json = graft_json_parse(text, size, rules, &graph->runtime->heap, raised);
    bool read = json && graft_graph_read(graph, json, &job->weights, raised);
    cJSON_Delete(json);
    graft_safetensors_close(&job->weights.file);
    if (job->weights.file.file)
        graft_os_file_close(&job->file);
    return read && graft_graph_sort(graph, raised) && graft_find_channel_axes(graph);
}

static bool parse_file(graft_graph *graph, loading *job, fault *raised) {
    os_file file;
    os_cause cause;
    if (!graft_os_file_open(job->path, &file, &cause))
        return RAISE(raised, GRAFT_IO_ERROR, "%s", cause.text);
    heap *memory = &graph->runtime->heap;
    size_t size = (size_t)file.bytes;
    char *text = NULL;
    if (file.bytes > JSON_MAX_BYTES)
        graft_raise(raised, GRAFT_INVALID, JSON_TOO_LARGE);
    else
        text = graft_heap_take(memory, size);
    bool read = text && (graft_os_file_read(&file, 0, text, size, &cause) ||
                         RAISE(raised, GRAFT_IO_ERROR, "%s", cause.text));
    graft_os_file_close(&file);
    read = read && parse(graph, job, text, size, raised);
    graft_heap_give(memory, text);
    return read;
}

static graft_status load(graft_runtime *runtime, const char *path, const char *text, size_t size,
                         const graft_graph_options *given, graft_graph **loaded,
                         graft_error *error) {
    fault raised = {0};
    graft_graph_options options;
    if (!graft_read_sized(&options, sizeof options, given))
        return graft_misuse("graft_graph_options.size is not set", error);
    graft_graph *graph = graft_heap_take_zeroed(&runtime->heap, sizeof *graph);
    if (!graph)
        return graft_conclude(false, &raised, &runtime->heap, error);
    graft_runtime_hold(runtime);
    graph->runtime = runtime;
    atomic_init(&graph->holds, 1);
    graph->memory.heap = &runtime->heap;
    graft_store_open(&graph->constants, runtime);

    loading job = {.weights.open = open_weights, .options = &options, .path = path};
    raised.file = options.name ? options.name : path ? path : "graph";
    graph->name = graft_region_string(&graph->memory, raised.file);
    os_float_state host = graft_os_enter_default_floats();
    bool done = graph->name &&
                (path ? parse_file(graph, &job, &raised) : parse(graph, &job, text, size, &raised));
    graft_os_leave_default_floats(host);
    if (done) {
        graft_store_share(&graph->constants);
        *loaded = graph;
    } else {
        graft_graph_destroy(graph);
    }
    return graft_conclude(done, &raised, &runtime->heap, error);
}

graft_status graft_graph_load(graft_runtime *runtime, const char *path,
                              const graft_graph_options *options, graft_graph **graph,
                              graft_error *error) {
    if (graph)
        *graph = NULL;
    return runtime && path && graph ? load(runtime, path, NULL, 0, options, graph, error)
                                    : graft_null_argument(__func__, error);
}

graft_status graft_graph_load_memory(graft_runtime *runtime, const void *json, size_t json_size,
                                     const graft_graph_options *options, graft_graph **graph,
                                     graft_error *error) {
    if (graph)
        *graph = NULL;
    return runtime && json && graph ? load(runtime, NULL, json, json_size, options, graph, error)
                                    : graft_null_argument(__func__, error);
}

void graft_graph_destroy(graft_graph *graph) {
    if (!graph || atomic_fetch_sub(&graph->holds, 1) != 1)
        return;
    graft_runtime *runtime = graph->runtime;
    os_float_state host = graft_os_enter_default_floats();
    graft_store_close(&graph->constants);
    graft_os_leave_default_floats(host);
    graft_region_clear(&graph->memory);
    graft_heap_give(&runtime->heap, graph);
    graft_runtime_destroy(runtime);
}

size_t graft_graph_input_count(const graft_graph *graph) {
    return graph ? graph->input_count : 0;
}

size_t graft_graph_output_count(const graft_graph *graph) {
    return graph ? graph->output_count : 0;
}

const graft_port *graft_graph_input(const graft_graph *graph, size_t index) {
    return index < graft_graph_input_count(graph) ? &graph->inputs[index].port : NULL;
}

const graft_port *graft_graph_output(const graft_graph *graph, size_t index) {
    return index < graft_graph_output_count(graph) ? &graph->outputs[index].port : NULL;
}
