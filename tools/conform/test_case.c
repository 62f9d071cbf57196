#define _POSIX_C_SOURCE 200809L
#include "test_case.h"

#include "../common/files.h"
#include "../formats/npy.h"

#include <stdlib.h>
#include <string.h>

void *must_have(void *memory) {
    if (!memory)
        _Exit(complain_of(GRAFT_OUT_OF_MEMORY, NULL));
    return memory;
}

blob blob_allocate(size_t bytes) {
    return (blob){must_have(calloc(bytes + 1, 1)), bytes};
}

blob blob_copy(const void *data, size_t bytes) {
    blob copy = blob_allocate(bytes);
    if (bytes)
        memcpy(copy.data, data, bytes);
    return copy;
}

ndarray array_allocate(graft_dtype dtype, int32_t rank, const int64_t *shape) {
    ndarray array;
    graft_error error;
    ndarray_create(&array, dtype, rank, shape, &error);
    must_have(array.data);
    return array;
}

blob weights_payload(blob file) {
    if (!file.bytes)
        return file;
    uint64_t header_bytes;
    memcpy(&header_bytes, file.data, sizeof header_bytes);
    size_t start = sizeof header_bytes + header_bytes;
    return (blob){(char *)file.data + start, file.bytes - start};
}

graft_status test_case_graph(const test_case *sample, graft_runtime *runtime, graft_graph **graph,
                             graft_error *error) {
    graft_graph_options options = {.size = sizeof options,
                                   .name = GRAPH_FILE,
                                   .weights = sample->weights.bytes ? sample->weights.data : NULL,
                                   .weights_size = sample->weights.bytes,
                                   .borrow_weights = sample->weights.bytes > 0};
    *graph = NULL;
    graft_status status = graft_graph_load_memory(runtime, sample->json.data, sample->json.bytes,
                                                  &options, graph, error);
    if (status || (graft_graph_input_count(*graph) <= MAX_PORTS &&
                   graft_graph_output_count(*graph) <= MAX_PORTS))
        return status;
    if (error)
        error_set(error, "a case may have at most %d inputs and as many outputs", MAX_PORTS);
    graft_graph_destroy(*graph);
    *graph = NULL;
    return GRAFT_INVALID;
}

void test_case_free(test_case *sample) {
    free(sample->json.data);
    free(sample->weights.data);
    for (size_t i = 0; i < sample->input_count; i++)
        ndarray_free(&sample->inputs[i]);
    *sample = (test_case){0};
}

/* ---- Files ---- */

/* An input's name comes from a graph, so it must not lead out of the folder. */
static void path_in(char path[PATH_BYTES], const char *folder, const char *name, bool is_array) {
    snprintf(path, PATH_BYTES, "%s/%s%s", folder, name, is_array ? ".npy" : "");
    for (char *letter = path + strnlen(path, strlen(folder) + 1); *letter; letter++)
        if (strchr(PATH_SEPARATORS, *letter))
            *letter = '_';
}

/* The files of a case, which take their places all or none. */
typedef struct case_files {
    const char *folder;
    size_t count;
    output_file files[MAX_PORTS + 2];
    char paths[MAX_PORTS + 2][PATH_BYTES];
} case_files;

static bool add_file(case_files *to, const char *name, blob bytes, const ndarray *array,
                     graft_error *error) {
    char *path = to->paths[to->count];
    output_file *file = &to->files[to->count++];
    path_in(path, to->folder, name, array != NULL);
    if (!output_open(file, path, error))
        return false;
    if (array)
        npy_write(file->stream, array->dtype, array->rank, array->shape, array->data);
    else
        fwrite(bytes.data, 1, bytes.bytes, file->stream);
    return output_close(file, error);
}

bool test_case_save(const test_case *sample, graft_runtime *runtime, const char *folder,
                    graft_error *error) {
    case_files *all = blob_allocate(sizeof *all).data;
    all->folder = folder;
    graft_graph *graph = NULL;
    bool saved =
        !test_case_graph(sample, runtime, &graph, error) && file_make_folders(folder, error) &&
        add_file(all, GRAPH_FILE, sample->json, NULL, error) &&
        (!sample->weights.bytes || add_file(all, WEIGHTS_FILE, sample->weights, NULL, error));
    for (size_t i = 0; saved && i < sample->input_count; i++)
        saved =
            add_file(all, graft_graph_input(graph, i)->name, (blob){0}, &sample->inputs[i], error);
    saved = saved && output_commit_all(all->files, all->count, error);
    for (size_t i = 0; i < all->count; i++)
        output_discard(&all->files[i]);
    graft_graph_destroy(graph);
    free(all);
    return saved;
}

static bool load_file(const char *path, blob *contents, graft_error *error) {
    unsigned char *bytes = NULL;
    size_t size = 0;
    if (!file_read(path, &bytes, &size, error))
        return false;
    *contents = blob_copy(bytes, size);
    free(bytes);
    return true;
}

static bool load_input(const char *folder, const graft_port *port, ndarray *array,
                       graft_error *error) {
    char path[PATH_BYTES];
    path_in(path, folder, port->name, true);
    blob file = {0};
    if (!load_file(path, &file, error))
        return false;
    graft_error cause;
    bool loaded = npy_decode(file.data, file.bytes, port->dtype, array, &cause);
    free(file.data);
    if (!loaded)
        return error_set(error, "%s: %s", path, cause.message);
    if (array->rank == port->rank &&
        memcmp(array->shape, port->shape, port->rank * sizeof *port->shape) == 0)
        return true;
    shape_text found = shape_format(array->rank, array->shape, NULL);
    shape_text wanted = shape_format(port->rank, port->shape, port->symbols);
    return error_set(error, "%s has the shape %s, not %s", path, found.text, wanted.text);
}

bool test_case_load(test_case *sample, graft_runtime *runtime, const char *folder,
                    graft_error *error) {
    char graph_path[PATH_BYTES], weights_path[PATH_BYTES];
    path_in(graph_path, folder, GRAPH_FILE, false);
    path_in(weights_path, folder, WEIGHTS_FILE, false);
    *sample = (test_case){0};
    graft_graph *graph = NULL;
    bool loaded = load_file(graph_path, &sample->json, error) &&
                  (system_path_kind(weights_path) == PATH_IS_MISSING ||
                   load_file(weights_path, &sample->weights, error)) &&
                  !test_case_graph(sample, runtime, &graph, error);
    for (size_t i = 0; loaded && i < graft_graph_input_count(graph); i++)
        loaded = load_input(folder, graft_graph_input(graph, i),
                            &sample->inputs[sample->input_count++], error);
    graft_graph_destroy(graph);
    return loaded;
}

bool test_case_of_example(test_case *sample, graft_runtime *runtime, const char *json,
                          uint64_t seed, graft_error *error) {
    *sample = (test_case){.json = blob_copy(json, strlen(json))};
    graft_graph *graph = NULL;
    bool made = !test_case_graph(sample, runtime, &graph, error);
    for (size_t i = 0; made && i < graft_graph_input_count(graph); i++) {
        const graft_port *port = graft_graph_input(graph, i);
        ndarray *input = &sample->inputs[sample->input_count++];
        size_t count;
        made = shape_count(port->rank, port->shape, &count)
                   ? ndarray_create(input, port->dtype, port->rank, port->shape, error)
                   : error_set(error, "input '%s' needs a fixed shape", port->name);
        if (made)
            ndarray_randomize(input, &seed);
    }
    graft_graph_destroy(graph);
    return made;
}
