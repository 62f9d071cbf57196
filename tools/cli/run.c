/* graft run */
#include "../common/files.h"
#include "../common/text.h"
#include "../formats/npy.h"
#include "commands.h"
#include "ports.h"
#include "session.h"

#include <stdlib.h>

static int check_path(const char *const *paths, size_t index) {
    const char *path = paths[index];
    graft_error error;
    if (!file_check_writable(path, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    if (file_is_stream(path))
        return EXIT_DONE;
    if (!image_kind_of_name(path) && !text_ends_with(path, ".npy"))
        return complain(EXIT_BAD_INPUT,
                        "%s: an output's name must end in .npy, .png, .jpg or .webp", path);
    for (size_t i = 0; i < index; i++) {
        if (paths[i] && file_is_same_place(paths[i], path))
            return complain(EXIT_BAD_INPUT, "%s: two outputs cannot go to one file", path);
    }
    return EXIT_DONE;
}

static int choose_paths(const session *active, const char **paths) {
    const graft_graph *graph = active->loaded.graph;
    port_names names = ports_list(graph, graft_graph_output);
    if (!active->given->outputs.count)
        return complain(EXIT_BAD_INPUT, "give --out NAME=FILE for an output of the model (%s)",
                        names.text);
    int outcome = ports_assign(graph, graft_graph_output, "--out", &active->given->outputs,
                               active->output_states, paths);
    for (size_t i = 0; !outcome && i < active->output_count; i++)
        outcome = paths[i] ? check_path(paths, i) : EXIT_DONE;
    return outcome;
}

/* Its kind is KIND_UNKNOWN unless it goes into an image file. */
static pixel_output output_at(const session *active, const char *const *paths, size_t index) {
    return (pixel_output){&active->outputs[index], graft_graph_output(active->loaded.graph, index),
                          paths[index] ? image_kind_of_name(paths[index]) : KIND_UNKNOWN};
}

static int check_image(const session *active, const char *const *paths, size_t index,
                       image *picture) {
    pixel_output output = output_at(active, paths, index);
    image_layout layout;
    graft_error error;
    return !output.kind || pixels_find_layout(&output, &active->original, &layout, picture, &error)
               ? EXIT_DONE
               : complain(EXIT_BAD_INPUT, "%s: output '%s': %s", paths[index], output.port->name,
                          error.message);
}

/* Before the run, which may be long. */
static int prepare_images(const session *active, const char *const *paths) {
    bool any_alpha = false;
    for (size_t i = 0; i < active->output_count; i++) {
        file_kind kind = output_at(active, paths, i).kind;
        /* One whose shape is not known yet will get the original's alpha if it can. */
        image picture = {.channels = kind && kind != KIND_JPEG ? RGBA : RGB};
        if (active->outputs[i].data && check_image(active, paths, i, &picture))
            return EXIT_BAD_INPUT;
        any_alpha |= channels_have_alpha(picture.channels);
    }
    graft_error error;
    return !any_alpha || pixels_bleed(&active->original, &active->given->input_scale, &error)
               ? EXIT_DONE
               : complain(EXIT_FAILED, "%s", error.message);
}

static bool write_output(const session *active, const char *const *paths, size_t index,
                         output_file *file, graft_error *error) {
    if (!output_open(file, paths[index], error))
        return false;
    pixel_output output = output_at(active, paths, index);
    const ndarray *tensor = output.tensor;
    if (!output.kind)
        npy_write(file->stream, tensor->dtype, tensor->rank, tensor->shape, tensor->data);
    else if (!pixels_write(file->stream, &output, &active->given->output_scale, &active->original,
                           error))
        return false;
    return output_close(file, error);
}

static int write_outputs(const session *active, const char *const *paths) {
    output_file *files = calloc(active->output_count + 1, sizeof *files);
    if (!files)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    graft_error error;
    bool done = true;
    for (size_t i = 0; done && i < active->output_count; i++)
        done = !paths[i] || write_output(active, paths, i, &files[i], &error);
    done = done && output_commit_all(files, active->output_count, &error);
    for (size_t i = 0; i < active->output_count; i++)
        output_discard(&files[i]);
    free(files);
    return done ? EXIT_DONE : complain(EXIT_BAD_INPUT, "%s", error.message);
}

static int run_to_files(session *active) {
    const char **paths = calloc(active->output_count + 1, sizeof *paths);
    if (!paths)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int outcome = choose_paths(active, paths);
    if (!outcome)
        outcome = session_prepare(active, true, GRAFT_VERIFY_OFF);
    if (!outcome)
        outcome = session_allocate(active);
    if (!outcome)
        outcome = prepare_images(active, paths);
    if (!outcome)
        outcome = session_run(active);
    if (!outcome)
        outcome = session_collect(active);
    for (size_t i = 0; !outcome && i < active->output_count; i++)
        outcome = check_image(active, paths, i, &(image){0});
    if (!outcome)
        outcome = write_outputs(active, paths);
    free(paths);
    return outcome;
}

int command_run(const options *given) {
    return session_with(given, run_to_files);
}
