/* graft tune */
#include "../common/files.h"
#include "../common/progress.h"
#include "../common/text.h"
#include "commands.h"
#include "session.h"

#include <graft/tune.h>
#include <string.h>

static bool show_progress(void *bar, double share) {
    progress_update(bar, share);
    return true;
}

static int save(const graft_tuning *tuning, const char *path) {
    output_file file = {0};
    graft_error error;
    bool saved = output_open(&file, path, &error);
    if (saved)
        fputs(tuning->text, file.stream);
    saved = saved && output_close(&file, &error) && output_commit(&file, &error);
    output_discard(&file);
    FILE *words = file_is_stream(path) ? stderr : stdout;
    for (const char *line = tuning->summary; saved && *line; line += strcspn(line, "\n") + 1)
        print_line(words, "%.*s", (int)strcspn(line, "\n"), line);
    return saved ? EXIT_DONE : complain(EXIT_BAD_INPUT, "%s", error.message);
}

static int tune(session *active) {
    int outcome = session_prepare(active, false, GRAFT_VERIFY_OFF);
    if (outcome)
        return outcome;
    for (size_t i = 0; i < active->input_count; i++)
        active->input_buffers[i] =
            (graft_input){active->inputs[i].data, .bytes = active->inputs[i].bytes};
    progress_bar bar = progress_begin("tuning");
    graft_tune_options wanted = {.size = sizeof wanted,
                                 .milliseconds = 1000 * active->given->seconds,
                                 .inputs = active->input_buffers,
                                 .input_count = active->input_count,
                                 .progress = show_progress,
                                 .user = &bar};
    graft_tuning *tuning;
    graft_error error;
    graft_status status = graft_tune(active->executor, &wanted, &tuning, &error);
    progress_end();
    outcome =
        status ? complain_of(status, error.message) : save(tuning, active->given->tuning_file);
    graft_tuning_destroy(tuning);
    return outcome;
}

int command_tune(const options *given) {
    graft_error error;
    if (!given->tuning_file)
        return complain(EXIT_BAD_INPUT, "'graft tune' needs -o FILE, the tuning to write");
    if (file_is_same_place(given->tuning_file, given->model))
        return complain(EXIT_BAD_INPUT, "-o %s would replace the model", given->tuning_file);
    if (!file_check_writable(given->tuning_file, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    return session_with(given, tune);
}
