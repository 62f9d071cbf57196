#include "graph/load.h"

#include "graph/channels.h"
#include "graph/read.h"

static bool parse(graft_graph *graph, const char *path, const char *text, size_t size,
                  const graft_graph_options *options, fault *raised) {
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
    bool read = json && graft_graph_read(graph, json, path, options, raised);
    cJSON_Delete(json);
    return read && graft_find_channel_axes(graph);
}

static bool parse_file(graft_graph *graph, const char *path, const graft_graph_options *options,
                       fault *raised) {
    os_file file;
    os_cause cause;
    if (!graft_os_file_open(path, &file, &cause))
        return RAISE(raised, GRAFT_IO_ERROR, "%s", cause.text);
    heap *memory = &graph->runtime->heap;
    size_t size = (size_t)file.bytes;
    char *text = graft_json_read_file(&file, memory, raised);
    graft_os_file_close(&file);
    bool read = text && parse(graph, path, text, size, options, raised);
    graft_heap_give(memory, text);
    return read;
}

bool graft_graph_fill(graft_graph *graph, const char *path, const char *text, size_t size,
                      const graft_graph_options *options, fault *raised) {
    return path ? parse_file(graph, path, options, raised)
                : parse(graph, NULL, text, size, options, raised);
}
