/* graft run */
#include "../common/text.h"
#include "commands.h"
#include "inputs.h"
#include "job.h"
#include "ports.h"

#include <stdlib.h>
#include <string.h>

static file_kind kind_of_file(const char *path) {
    unsigned char start[SNIFF_BYTES];
    /* A pipe cannot be looked into, so its name must tell. */
    if (strcmp(path, "-") == 0 || (file_is_stream(path) && kind_of_name(path) == KIND_Y4M))
        return KIND_Y4M;
    return sniff(start, file_peek(path, start, sizeof start)).kind;
}

static int run_by_kind(job *work) {
    const session *active = work->active;
    size_t moving = 0;
    file_kind kind = KIND_UNKNOWN;
    for (size_t i = 0; i < active->input_count; i++) {
        file_kind own = active->files[i] ? kind_of_file(active->files[i]) : KIND_UNKNOWN;
        if (own != KIND_WAV && own != KIND_Y4M)
            continue;
        if (kind || active->input_states[i])
            return complain(EXIT_BAD_INPUT,
                            "%s: only one input can be a sound or a video, and it cannot be state",
                            active->files[i]);
        kind = own;
        moving = i;
    }
    return kind == KIND_WAV ? run_sound(work, moving)
           : kind           ? run_video(work, moving)
                            : run_pictures(work);
}

int run_job(job *work, const char *const *paths) {
    int outcome = job_open(work, paths);
    if (!outcome)
        outcome = run_by_kind(work);
    job_close(work);
    return outcome;
}

static int run_to_paths(session *active, const char *const *paths) {
    for (size_t i = 0; i < active->input_count; i++) {
        if (active->files[i] && system_path_kind(active->files[i]) == PATH_IS_FOLDER)
            return run_folders(active, paths);
    }
    job_progress progress = {progress_begin("running"), .count = 1};
    int outcome = run_job(&(job){active, .progress = &progress}, paths);
    progress_end();
    return outcome;
}

static int run(session *active) {
    const graft_graph *graph = active->loaded.graph;
    if (!active->given->outputs.count)
        return complain(EXIT_BAD_INPUT, "give --out NAME=FILE for an output of the model (%s)",
                        ports_list(graph, graft_graph_output).text);
    const char **paths = calloc(active->output_count + 1, sizeof *paths);
    if (!paths)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int outcome = ports_assign(graph, graft_graph_output, "--out", &active->given->outputs,
                               active->output_states, paths);
    if (!outcome)
        outcome = inputs_assign(active);
    if (!outcome)
        outcome = run_to_paths(active, paths);
    free(paths);
    return outcome;
}

int command_run(const options *given) {
    return session_with(given, run);
}
