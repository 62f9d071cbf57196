/* A job for each file of a folder, on one loaded model. */
#include "../common/text.h"
#include "inputs.h"
#include "job.h"

#include <stdlib.h>
#include <string.h>

typedef struct name_list {
    char **items;
    size_t count, capacity;
    bool lacks_memory;
} name_list;

typedef struct batch {
    session *active;
    /* For each port, inputs first: its folder or NULL, and its path in the current job. */
    const char **folders;
    char (*paths)[PATH_BYTES];
    const char **output_paths;
    name_list names;  /* in the first folder */
    name_list inputs; /* every file that is read, with its links followed */
} batch;

static bool add(name_list *list, const char *text) {
    if (list->count == list->capacity) {
        char **larger = realloc(list->items, (2 * list->capacity + 1) * sizeof *larger);
        if (larger) {
            list->items = larger;
            list->capacity = 2 * list->capacity + 1;
        }
    }
    char *copy = list->count < list->capacity ? malloc(strlen(text) + 1) : NULL;
    if (copy)
        list->items[list->count++] = memcpy(copy, text, strlen(text) + 1);
    list->lacks_memory |= !copy;
    return copy;
}

static bool add_unless_hidden(void *list, const char *name) {
    return name[0] == '.' || add(list, name);
}

static int compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void release(const name_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

static const char *path_in(const batch *all, size_t port, const char *name) {
    const char *folder = all->folders[port];
    snprintf(all->paths[port], PATH_BYTES, "%s%s%s", folder, *path_name(folder) ? "/" : "", name);
    return all->paths[port];
}

static void protect(batch *all, const char *path) {
    char target[PATH_BYTES];
    if (path && file_locate(path, target))
        add(&all->inputs, target);
}

static bool is_protected(const batch *all, const char *path) {
    char target[PATH_BYTES], *key = target;
    return all->inputs.count && file_locate(path, target) &&
           bsearch(&key, all->inputs.items, all->inputs.count, sizeof key, compare);
}

static int list_inputs(batch *all, const char *first) {
    const session *active = all->active;
    graft_error error;
    if (!system_list_folder(first, add_unless_hidden, &all->names)) {
        file_error("read", first, &error);
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    }
    protect(all, active->given->model);
    protect(all, active->given->weights_file);
    for (size_t i = 0; i < active->input_count; i++) {
        protect(all, active->files[i]);
        for (size_t n = 0; all->folders[i] && n < all->names.count; n++)
            protect(all, path_in(all, i, all->names.items[n]));
    }
    if (all->names.lacks_memory || all->inputs.lacks_memory)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    if (!all->names.count)
        return complain(EXIT_BAD_INPUT, "%s: the folder has no files", first);
    qsort(all->names.items, all->names.count, sizeof(char *), compare);
    qsort(all->inputs.items, all->inputs.count, sizeof(char *), compare);
    return EXIT_DONE;
}

static int make_output_folder(const batch *all, size_t port) {
    const char *folder = all->folders[port];
    graft_error error;
    if (system_path_kind(folder) != PATH_IS_FOLDER &&
        (kind_of_name(folder) || strcmp(folder, "-") == 0))
        return complain(EXIT_BAD_INPUT, "--out %s: a folder in needs a folder out", folder);
    if (!file_make_folders(folder, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    /* No file has this name, since hidden ones are passed over. */
    const char *inside = path_in(all, port, ".graft");
    for (size_t i = 0; i < all->active->input_count; i++) {
        if (all->folders[i] && file_is_same_place(inside, path_in(all, i, ".graft")))
            return complain(EXIT_BAD_INPUT,
                            "--out %s would overwrite the inputs; give another folder", folder);
    }
    return EXIT_DONE;
}

/* A job may add .npy to the name. */
static int check_output(const batch *all, const char *path) {
    char renamed[PATH_BYTES + sizeof ".npy"];
    snprintf(renamed, sizeof renamed, "%s.npy", path);
    if (strlen(renamed) + 1 >= PATH_BYTES)
        return complain(EXIT_BAD_INPUT, "%s: the path is too long", path);
    return is_protected(all, path) || is_protected(all, renamed)
               ? complain(EXIT_BAD_INPUT, "%s: writing it would overwrite an input", path)
               : EXIT_DONE;
}

static int run_file(const batch *all, const char *name, job_progress *progress) {
    session *active = all->active;
    inputs_forget(active);
    for (size_t i = 0; i < active->input_count; i++) {
        if (!all->folders[i])
            continue;
        active->files[i] = path_in(all, i, name);
        ndarray_free(&active->inputs[i]);
        if (system_path_kind(active->files[i]) == PATH_IS_STREAM) /* reading it might never end */
            return complain(EXIT_BAD_INPUT, "%s: this is not a regular file", active->files[i]);
    }
    for (size_t i = 0; i < active->output_count; i++) {
        size_t port = active->input_count + i;
        if (all->folders[port] &&
            check_output(all, all->output_paths[i] = path_in(all, port, name)))
            return EXIT_BAD_INPUT;
    }
    return run_job(&(job){active, .progress = progress, .in_folder = true}, all->output_paths);
}

static int run_files(const batch *all, size_t first) {
    job_progress progress = {progress_begin("running"), .count = all->names.count};
    size_t skipped = 0, files = 0;
    int worst = EXIT_DONE;
    for (; progress.done < progress.count; progress.done++) {
        const char *name = all->names.items[progress.done], *path = path_in(all, first, name);
        progress_update(&progress.bar, (double)progress.done / (double)progress.count);
        if (system_path_kind(path) == PATH_IS_FOLDER) {
            complain(EXIT_DONE, "%s: a folder within the folder is passed over", path);
            continue;
        }
        files++;
        int outcome = run_file(all, name, &progress);
        if (outcome)
            complain(outcome, "skipped %s", path);
        skipped += outcome != EXIT_DONE;
        worst = outcome > worst ? outcome : worst;
    }
    progress_end();
    if (!files)
        return complain(EXIT_BAD_INPUT, "%s: the folder has no files", all->folders[first]);
    return worst ? complain(worst, "skipped %zu of %zu files", skipped, files) : EXIT_DONE;
}

static int run_batch(batch *all, const char *const *paths) {
    const session *active = all->active;
    size_t first = 0;
    for (size_t i = active->input_count; i-- > 0;) {
        if (active->files[i] && system_path_kind(active->files[i]) == PATH_IS_FOLDER)
            all->folders[first = i] = active->files[i];
    }
    int outcome = list_inputs(all, all->folders[first]);
    for (size_t i = 0; !outcome && i < active->output_count; i++) {
        if ((all->folders[active->input_count + i] = paths[i]))
            outcome = make_output_folder(all, active->input_count + i);
    }
    return outcome ? outcome : run_files(all, first);
}

int run_folders(session *active, const char *const *paths) {
    size_t ports = active->input_count + active->output_count;
    batch all = {active, calloc(ports, sizeof *all.folders), calloc(ports, sizeof *all.paths),
                 .output_paths = calloc(ports, sizeof *all.output_paths)};
    int outcome = all.folders && all.paths && all.output_paths
                      ? run_batch(&all, paths)
                      : complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    release(&all.names);
    release(&all.inputs);
    free(all.folders);
    free(all.paths);
    free(all.output_paths);
    return outcome;
}
