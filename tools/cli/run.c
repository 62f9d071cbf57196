/* graft run */
#include "../common/files.h"
#include "../common/text.h"
#include "../formats/npy.h"
#include "commands.h"
#include "job.h"
#include "ports.h"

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

static int choose_paths(const job *work, const char **paths) {
    const graft_graph *graph = work->loaded.graph;
    port_names names = ports_list(graph, graft_graph_output);
    if (!work->given->outputs.count)
        return complain(EXIT_BAD_INPUT, "give --out NAME=FILE for an output of the model (%s)",
                        names.text);
    int outcome = ports_assign(graph, graft_graph_output, "--out", &work->given->outputs, paths);
    for (size_t i = 0; !outcome && i < work->output_count; i++)
        outcome = paths[i] ? check_path(paths, i) : EXIT_DONE;
    return outcome;
}

/* Its kind is KIND_UNKNOWN unless it goes into an image file. */
static pixel_output output_at(const job *work, const char *const *paths, size_t index) {
    return (pixel_output){&work->outputs[index], graft_graph_output(work->loaded.graph, index),
                          paths[index] ? image_kind_of_name(paths[index]) : KIND_UNKNOWN};
}

/* Before the run, which may be long. */
static int prepare_images(const job *work, const char *const *paths) {
    graft_error error;
    bool any_alpha = false;
    for (size_t i = 0; i < work->output_count; i++) {
        pixel_output output = output_at(work, paths, i);
        pixel_form form;
        image picture;
        if (!output.kind)
            continue;
        if (!pixels_find_form(&output, &work->origin, &form, &picture, &error))
            return complain(EXIT_BAD_INPUT, "%s: output '%s': %s", paths[i], output.port->name,
                            error.message);
        any_alpha |= channels_have_alpha(picture.channels);
    }
    return !any_alpha || pixels_bleed(&work->origin, &work->given->input_scale, &error)
               ? EXIT_DONE
               : complain(EXIT_FAILED, "%s", error.message);
}

static bool write_output(const job *work, const char *const *paths, size_t index, output_file *file,
                         graft_error *error) {
    if (!output_open(file, paths[index], error))
        return false;
    pixel_output output = output_at(work, paths, index);
    const ndarray *tensor = output.tensor;
    if (!output.kind)
        npy_write(file->stream, tensor->dtype, tensor->rank, tensor->shape, tensor->data);
    else if (!pixels_write(file->stream, &output, &work->given->output_scale, &work->origin, error))
        return false;
    return output_close(file, error);
}

static int write_outputs(const job *work, const char *const *paths) {
    output_file *files = calloc(work->output_count + 1, sizeof *files);
    if (!files)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    graft_error error;
    bool done = true;
    for (size_t i = 0; done && i < work->output_count; i++)
        done = !paths[i] || write_output(work, paths, i, &files[i], &error);
    done = done && output_commit_all(files, work->output_count, &error);
    for (size_t i = 0; i < work->output_count; i++)
        output_discard(&files[i]);
    free(files);
    return done ? EXIT_DONE : complain(EXIT_BAD_INPUT, "%s", error.message);
}

static int run_to_files(job *work) {
    const char **paths = calloc(work->output_count + 1, sizeof *paths);
    if (!paths)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int outcome = choose_paths(work, paths);
    if (!outcome)
        outcome = job_prepare(work, true, GRAFT_VERIFY_OFF);
    if (!outcome)
        outcome = job_allocate(work);
    if (!outcome)
        outcome = prepare_images(work, paths);
    if (!outcome)
        outcome = job_run(work);
    if (!outcome)
        outcome = write_outputs(work, paths);
    free(paths);
    return outcome;
}

int command_run(const options *given) {
    return job_with(given, run_to_files);
}
