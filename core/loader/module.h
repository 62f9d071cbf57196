/* Turning a plugin's file or entry into a checked, running instance. */
#ifndef GRAFT_MODULE_H
#define GRAFT_MODULE_H

#include "loader/runtime.h"

#include <graft/ext/custom_ops.h>
#include <graft/ext/device.h>
#include <graft/ext/replay.h>

enum { NAME_MAX_BYTES = 64 };

/* One generation of a plugin's code, with its instance. */
typedef struct module {
    graft_runtime *runtime;
    size_t holds;
    void *library; /* NULL if linked in */
    graft_plugin plugin;
    bool started;
    void *instance;
} module;

/* Maps the file, unless `entry` is given, and checks what it describes. The caller holds the
 * module, which has no instance yet. `replaceable` is for graft_os_library_open. */
module *graft_module_open(graft_runtime *runtime, const char *path, bool replaceable,
                          graft_plugin_entry_fn *entry, fault *raised);

/* Makes the instance, and checks its extensions. */
bool graft_module_start(module *code, fault *raised);

/* Reads a plugin's table for an extension. False, with `table` zeroed, if it has none. */
bool graft_module_extension(const module *code, const char *id, void *table, size_t bytes);

/* Finds a custom op that the plugin defines. */
bool graft_module_defines(const module *code, const char *op, graft_op_definition *found);

/* Checks a table as a plugin gave it. */
bool graft_check_rows(const graft_row *rows, size_t count, fault *raised);

/* With the runtime's lock. */
void graft_module_drop(module *held);

#endif
