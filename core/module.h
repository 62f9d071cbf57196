/* Turning a plugin's file or entry into a checked, running instance. */
#ifndef GRAFT_MODULE_H
#define GRAFT_MODULE_H

#include "runtime.h"

/* Maps the file, unless `entry` is given, and checks what it describes. The caller holds the
 * module, which has no instance yet. */
module *graft_module_open(graft_runtime *runtime, const char *path, graft_plugin_entry_fn *entry,
                          fault *raised);

/* Makes the instance, and checks its extensions. */
bool graft_module_start(module *code, fault *raised);

#endif
