/* graft import */
#define _POSIX_C_SOURCE 200809L
#include "../common/files.h"
#include "../common/text.h"
#include "commands.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char graph_ending[] = ".json";
static const char weights_ending[] = ".safetensors";

static bool write_whole(output_file *file, const char *path, const void *bytes, size_t size,
                        graft_error *error) {
    if (!output_open(file, path, error))
        return false;
    fwrite(bytes, 1, size, file->stream);
    return output_close(file, error);
}

/* The user names only the graph, and model.safetensors is the usual name of a checkpoint. */
static bool check_weights_place(const graft_onnx_files *imported, const options *given,
                                const char *path, graft_error *error) {
    if (file_is_same_place(path, given->graph_file))
        return error_set(error, "%s: the graph and its weights cannot go to one file", path);
    struct stat info;
    return given->force || lstat(path, &info) != 0 ||
           file_holds(path, imported->weights, imported->weights_size) ||
           error_set(
               error,
               "%s exists, and the weights would replace it; give -o another name, or --force",
               path);
}

/* The weights come first, so that the graph never names a file that is not there. */
static int write_files(const graft_onnx_files *imported, const options *given,
                       const char *weights_path) {
    const char *graph_path = given->graph_file;
    output_file files[2] = {0};
    graft_error error;
    bool done =
        (!imported->weights || (check_weights_place(imported, given, weights_path, &error) &&
                                write_whole(&files[0], weights_path, imported->weights,
                                            imported->weights_size, &error))) &&
        write_whole(&files[1], graph_path, imported->json, imported->json_size, &error) &&
        output_commit_all(files, COUNT_OF(files), &error);
    output_discard(&files[0]);
    output_discard(&files[1]);
    if (!done)
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    print_line(stdout, "wrote %s%s%s", graph_path, imported->weights ? " and " : "",
               imported->weights ? weights_path : "");
    return EXIT_DONE;
}

/* The graph is loaded before it is written, so that what is written loads. */
static int import_to(const options *given, const char *weights_path) {
    const char *slash = strrchr(weights_path, '/');
    model loaded = {0};
    int outcome = model_open_runtime(&loaded, given);
    if (!outcome)
        outcome = model_load_onnx(&loaded, given->model, slash ? slash + 1 : weights_path);
    if (!outcome)
        outcome = write_files(loaded.imported, given, weights_path);
    model_close(&loaded);
    return outcome;
}

int command_import(const options *given) {
    const char *path = given->graph_file;
    if (!path)
        return complain(EXIT_BAD_INPUT, "'graft import' needs -o GRAPH.json");
    if (!text_ends_with(path, graph_ending))
        return complain(EXIT_BAD_INPUT, "%s: the graph's name must end in %s", path, graph_ending);
    size_t stem = strlen(path) - strlen(graph_ending);
    char *weights_path = malloc(stem + sizeof weights_ending);
    if (!weights_path)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    snprintf(weights_path, stem + sizeof weights_ending, "%.*s%s", (int)stem, path, weights_ending);
    int outcome = import_to(given, weights_path);
    free(weights_path);
    return outcome;
}
