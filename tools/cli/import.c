/* graft import */
#include "../common/files.h"
#include "../common/text.h"
#include "commands.h"
#include "describe.h"
#include "weight_error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
    return given->force || system_path_kind(path) == PATH_IS_MISSING ||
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

static void print_errors(const session *active, const double *errors) {
    for (size_t i = 0; i < active->output_count; i++) {
        const char *name = graft_graph_output(active->loaded.graph, i)->name;
        if (isnan(errors[i]))
            print_line(stdout,
                       "error in '%s': unknown, since its shape changes or it has no finite value",
                       name);
        else
            print_line(stdout, "error in '%s': %.2e", name, errors[i]);
    }
    bool all_given = active->given->inputs.count == active->input_count;
    printf("Errors are relative to the original's results on %s.\n",
           all_given ? "the given inputs" : "random inputs; --in gives real ones");
}

/* Random inputs do not suit every model, and then the user still gets the files. */
static int write_shrunk(session *active, const model *original, const char *weights_path) {
    double *errors = calloc(graft_graph_output_count(original->graph) + 1, sizeof *errors);
    if (!errors)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int measuring = session_open(active);
    if (!measuring)
        measuring = weight_error_measure(active, original->graph, errors);
    int outcome = measuring && active->given->inputs.count
                      ? measuring
                      : write_files(active->loaded.imported, active->given, weights_path);
    if (!outcome) {
        short_text before = describe_bytes(original->lent_bytes),
                   after = describe_bytes(active->loaded.lent_bytes);
        printf("weights: %s, from %s\n", after.text, before.text);
        if (measuring)
            puts("error: not measured; give inputs that suit the model with --in");
        else
            print_errors(active, errors);
    }
    free(errors);
    return outcome;
}

/* The graph is loaded before it is written, so that what is written loads. */
static int import_as(const options *given, model_request request, const char *weights_path) {
    session active = {.given = given};
    int outcome = model_open_runtime(&active.loaded, given);
    model original = {.runtime = active.loaded.runtime};
    if (!outcome)
        outcome = model_load_onnx(&original, given->model, &request);
    request.onnx.weight_type = given->weight_type;
    if (!outcome && given->weight_type)
        outcome = model_load_onnx(&active.loaded, given->model, &request);
    if (!outcome)
        outcome = given->weight_type ? write_shrunk(&active, &original, weights_path)
                                     : write_files(original.imported, given, weights_path);
    /* It may be the original's, and uses the weights that that lends. */
    graft_executor_destroy(active.executor);
    active.executor = NULL;
    model_unload(&original);
    session_close(&active);
    return outcome;
}

/* Names are cut out of copies of the arguments, which are added to `*text`. */
static char *add_copy(char **text, const char *argument) {
    char *copy = memcpy(*text, argument, strlen(argument) + 1);
    *text += strlen(argument) + 1;
    return copy;
}

static int parse_shape(char *argument, graft_onnx_shape *shape) {
    char *equals = strrchr(argument, '=');
    int32_t rank = 0;
    graft_error error;
    if (!shape_parse(equals ? equals + 1 : argument, true, &rank, shape->dims, &error))
        return complain(EXIT_BAD_INPUT, "--shape %s: %s", argument, error.message);
    shape->rank = (size_t)rank;
    if (equals) {
        *equals = '\0';
        shape->input = argument;
    }
    return EXIT_DONE;
}

static size_t bytes_of(const string_list *list) {
    size_t bytes = 1;
    for (size_t i = 0; i < list->count; i++)
        bytes += strlen(list->items[i]) + 1;
    return bytes;
}

static int import_to(const options *given, const char *weights_path) {
    const string_list *kept = &given->kept_outputs, *declared = &given->declared_shapes;
    char *names = malloc(bytes_of(kept) + bytes_of(declared)), *next = names;
    const char **outputs = calloc(bytes_of(kept), sizeof *outputs);
    graft_onnx_shape *shapes = calloc(declared->count + 1, sizeof *shapes);
    graft_onnx_options how = {.weights_name = path_name(weights_path),
                              .outputs = outputs,
                              .shapes = shapes,
                              .shape_count = declared->count};
    int outcome = EXIT_DONE;
    if (names && outputs && shapes) {
        for (size_t i = 0; !outcome && i < declared->count; i++)
            outcome = parse_shape(add_copy(&next, declared->items[i]), &shapes[i]);
        for (size_t i = 0; i < kept->count; i++) {
            for (char *rest = add_copy(&next, kept->items[i]); rest;) {
                outputs[how.output_count++] = rest;
                if ((rest = strchr(rest, ',')))
                    *rest++ = '\0';
            }
        }
        outcome = outcome ? outcome : import_as(given, (model_request){.onnx = how}, weights_path);
    } else {
        outcome = complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    }
    free(names);
    free(outputs);
    free(shapes);
    return outcome;
}

int command_import(const options *given) {
    const char *path = given->graph_file;
    if (!path)
        return complain(EXIT_BAD_INPUT, "'graft import' needs -o GRAPH.json");
    if (!text_ends_with(path, graph_ending))
        return complain(EXIT_BAD_INPUT, "%s: the graph's name must end in %s", path, graph_ending);
    if (given->inputs.count && !given->weight_type)
        return complain(EXIT_BAD_INPUT, "--in goes with --weight-type, whose error it measures");
    size_t stem = strlen(path) - strlen(graph_ending);
    char *weights_path = malloc(stem + sizeof weights_ending);
    if (!weights_path)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    snprintf(weights_path, stem + sizeof weights_ending, "%.*s%s", (int)stem, path, weights_ending);
    int outcome = import_to(given, weights_path);
    free(weights_path);
    return outcome;
}
