#include "job.h"

#include "../common/text.h"
#include "../formats/npy.h"

#include <stdlib.h>
#include <string.h>

static int choose_kind(const job *work, size_t index, const char *path) {
    destination *own = &work->destinations[index];
    bool is_dash = strcmp(path, "-") == 0;
    graft_error error;
    snprintf(own->path, sizeof own->path, "%s", is_dash ? "/dev/stdout" : path);
    if (!file_check_writable(is_dash ? own->path : path, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    if (is_dash && system_is_terminal(stdout))
        return complain(EXIT_BAD_INPUT, "--out - writes binary data: send it to a pipe or a file");
    bool is_stream = file_is_stream(own->path);
    own->kind = kind_of_name(own->path);
    if (is_stream && (!own->kind || own->kind == KIND_WAV))
        own->kind = is_dash ? KIND_UNKNOWN : KIND_NPY;
    if (!own->kind && !is_dash && !work->in_folder)
        return complain(EXIT_BAD_INPUT,
                        "%s: an output's name must end in .npy, .png, .jpg or .webp, or in .wav "
                        "or .y4m for sound or video",
                        path);
    for (size_t i = 0; (is_dash || !is_stream) && i < index; i++) {
        const char *other = work->destinations[i].path;
        if (*other && (strcmp(other, own->path) == 0 || file_is_same_place(other, own->path)))
            return complain(EXIT_BAD_INPUT, "%s: two outputs cannot go to one file", path);
    }
    return EXIT_DONE;
}

int job_open(job *work, const char *const *paths) {
    size_t count = work->active->output_count;
    work->destinations = calloc(count + 1, sizeof *work->destinations);
    work->files = calloc(count + 1, sizeof *work->files);
    if (!work->destinations || !work->files)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int outcome = EXIT_DONE;
    for (size_t i = 0; !outcome && i < count; i++)
        outcome = paths[i] ? choose_kind(work, i, paths[i]) : EXIT_DONE;
    return outcome;
}

void job_close(job *work) {
    for (size_t i = 0; work->destinations && work->files && i < work->active->output_count; i++) {
        output_discard(&work->files[i]);
        free(work->destinations[i].stack.data);
    }
    free(work->destinations);
    free(work->files);
}

int job_refuse_kind(job *work, size_t output, const char *why) {
    destination *own = &work->destinations[output];
    if (!work->in_folder || work->files[output].stream)
        return complain(EXIT_BAD_INPUT, "%s: output '%s': %s", own->path,
                        graft_graph_output(work->active->loaded.graph, output)->name, why);
    text_append(own->path, sizeof own->path, ".npy");
    own->kind = KIND_NPY;
    return EXIT_DONE;
}

int job_begin(job *work) {
    graft_error error;
    for (size_t i = 0; i < work->active->output_count; i++) {
        const char *path = work->destinations[i].path;
        if (*path && !work->files[i].stream && !output_open(&work->files[i], path, &error))
            return complain(EXIT_BAD_INPUT, "%s", error.message);
    }
    return EXIT_DONE;
}

static int push(destination *own, const ndarray *tensor) {
    ndarray *stack = &own->stack;
    size_t shape_bytes = (size_t)tensor->rank * sizeof *tensor->shape;
    if (!stack->rank && tensor->rank < GRAFT_MAX_RANK) {
        *stack = (ndarray){.dtype = tensor->dtype, .rank = tensor->rank + 1};
        memcpy(stack->shape + 1, tensor->shape, shape_bytes);
    }
    if (stack->rank != tensor->rank + 1 ||
        memcmp(stack->shape + 1, tensor->shape, shape_bytes) != 0)
        return complain(EXIT_BAD_INPUT,
                        "%s: the result of shape %s cannot be stacked with the others", own->path,
                        shape_format(tensor->rank, tensor->shape, NULL).text);
    if (!stack->data || stack->bytes + tensor->bytes >= own->stack_capacity) {
        own->stack_capacity = stack->bytes + stack->bytes / 2 + tensor->bytes + 1;
        bool fits = (double)own->stack_capacity < system_memory_bytes() &&
                    own->stack_capacity < SIZE_MAX / 4;
        void *larger = fits ? realloc(stack->data, own->stack_capacity) : NULL;
        if (!larger)
            return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
        stack->data = larger;
    }
    memcpy((char *)stack->data + stack->bytes, tensor->data, tensor->bytes);
    stack->bytes += tensor->bytes;
    stack->shape[0]++;
    return EXIT_DONE;
}

int job_stack(job *work) {
    const session *active = work->active;
    int outcome = EXIT_DONE;
    for (size_t i = 0; !outcome && work->is_sequence && i < active->output_count; i++) {
        if (work->destinations[i].kind == KIND_NPY && !active->output_states[i])
            outcome = push(&work->destinations[i], &active->outputs[i]);
    }
    work->runs++;
    return outcome;
}

int job_finish(job *work) {
    size_t count = work->active->output_count;
    graft_error error;
    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        const destination *own = &work->destinations[i];
        const ndarray *tensor = own->stack.rank ? &own->stack : &work->active->outputs[i];
        if (own->kind == KIND_NPY)
            npy_write(work->files[i].stream, tensor->dtype, tensor->rank, tensor->shape,
                      tensor->data);
        done = !*own->path || output_close(&work->files[i], &error);
    }
    return done && output_commit_all(work->files, count, &error)
               ? EXIT_DONE
               : complain(EXIT_BAD_INPUT, "%s", error.message);
}

void job_show(const job *work, double share) {
    job_progress *all = work->progress;
    progress_update(&all->bar, ((double)all->done + share) / (double)all->count);
}
