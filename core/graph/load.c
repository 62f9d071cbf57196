#include "graph/load.h"

#include "base/path.h"
#include "graph/channels.h"
#include "graph/read.h"
#include "graph/sort.h"

/* On the heap, since paths are too large for a fiber's stack. */
typedef struct loading {
    weights_source weights; /* first, so that `open` finds the rest */
    const graft_graph_options *options;
    const char *path; /* NULL: from memory */
    os_file file;
    path_search found; /* the weights */
} loading;

static bool cannot_open_weights(const loading *job, const os_cause *cause, fault *raised) {
    return RAISE(raised, GRAFT_IO_ERROR, "cannot open its weights %s: %s", job->found.joined,
                 cause->text);
}

static bool locate_weights(loading *job, const char *name, fault *raised) {
    os_cause cause;
    path_place place = graft_path_beside(job->path, name, &job->found, &cause);
    if (place == PATH_MISSING)
        return cannot_open_weights(job, &cause, raised);
    return place == PATH_INSIDE ||
           INVALID(raised, "its weights '%s' lie outside the graph's folder", name);
}

static bool open_weights(weights_source *source, const char *name, region *scratch, fault *raised) {
    loading *job = (loading *)source;
    safetensors *weights = &source->file;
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
    if (!locate_weights(job, name, raised))
        return false;
    if (!graft_os_file_open(job->found.real, &job->file, &cause))
        return cannot_open_weights(job, &cause, raised);
    *weights =
        (safetensors){.name = job->found.joined, .file = &job->file, .size = job->file.bytes};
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

bool graft_graph_fill(graft_graph *graph, const char *path, const char *text, size_t size,
                      const graft_graph_options *options, fault *raised) {
    loading *job = graft_heap_take_zeroed(graph->memory.heap, sizeof *job);
    if (!job)
        return false;
    job->weights.open = open_weights;
    job->options = options;
    job->path = path;
    bool done = path ? parse_file(graph, job, raised) : parse(graph, job, text, size, raised);
    graft_heap_give(graph->memory.heap, job);
    return done;
}
