/* Makes the runtime that the command's options and environment ask for. */
#ifndef GRAFT_TOOLS_SETUP_H
#define GRAFT_TOOLS_SETUP_H

#include <graft/graft.h>

/* A log hook that prints warnings to standard error, and one that prints everything. */
void log_warnings(void *user, graft_log_level level, const char *message);
void log_everything(void *user, graft_log_level level, const char *message);

/* Loads the bundled plugins, then the `plugin_files`, then the folders of GRAFT_PLUGIN_PATH. It
 * complains of what fails and returns an exit status. After a bad plugin file the runtime still
 * holds all the others. The caller destroys `*runtime` in any case. */
int runtime_open(const graft_runtime_options *options, const char *const *plugin_files,
                 size_t plugin_count, graft_runtime **runtime);

#endif
