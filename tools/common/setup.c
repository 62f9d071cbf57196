#define _POSIX_C_SOURCE 200809L
#include "setup.h"

#include "system.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

void log_everything(void *user, graft_log_level level, const char *message) {
    (void)user;
    complain(EXIT_DONE, "%s%s", level >= GRAFT_LOG_WARNING ? "warning: " : "", message);
}

void log_warnings(void *user, graft_log_level level, const char *message) {
    if (level >= GRAFT_LOG_WARNING)
        log_everything(user, level, message);
}

/* An empty entry is skipped: unlike in PATH, it does not stand for the working directory. */
static int load_plugin_path(graft_runtime *runtime) {
    char *folders = system_variable("GRAFT_PLUGIN_PATH");
    if (!folders)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    char *rest = NULL;
    for (char *folder = strtok_r(folders, PATH_LIST_SEPARATOR, &rest); folder;
         folder = strtok_r(NULL, PATH_LIST_SEPARATOR, &rest)) {
        graft_error error;
        if (graft_plugin_load_folder(runtime, folder, &error) != GRAFT_OK)
            complain(EXIT_DONE, "warning: GRAFT_PLUGIN_PATH: %s", error.message);
    }
    free(folders);
    return EXIT_DONE;
}

int runtime_open(const graft_runtime_options *options, const char *const *plugin_files,
                 size_t plugin_count, graft_runtime **runtime) {
    graft_error error;
    *runtime = NULL;
    graft_status status = graft_runtime_create(options, runtime, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    int outcome = EXIT_DONE;
    for (size_t i = 0; i < plugin_count; i++) {
        if (graft_plugin_load(*runtime, plugin_files[i], &error) != GRAFT_OK)
            outcome = complain(EXIT_BAD_INPUT, "%s", error.message);
    }
    int path_outcome = load_plugin_path(*runtime);
    return outcome ? outcome : path_outcome;
}
