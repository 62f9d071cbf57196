/* The runtime's list of plugins. graft.h has the calls that load, reload and unload them. */
#ifndef GRAFT_LOADER_REGISTRY_H
#define GRAFT_LOADER_REGISTRY_H

#include "loader/session.h"

/* A file in a plugin folder that did not load, or whose name was taken. */
typedef struct broken_plugin {
    struct broken_plugin *next;
    char name[NAME_MAX_BYTES];
    graft_error why;
    char path[];
} broken_plugin;

/* Loads the plugins beside the library, if there are any. */
bool graft_load_default_plugins(graft_runtime *runtime);

/* Adds a held backend to `held` for each one that is listed, in the default order. */
bool graft_backends_hold(graft_runtime *runtime, list *held, region *from);
void graft_backends_drop(graft_runtime *runtime, const list *held);

/* With the runtime's lock. */
void graft_backend_drop(backend *held);

/* The first definition of a custom op among held backends. */
bool graft_find_custom_op(const list *held, const char *name, graft_op_definition *found);

/* The list only grows at its head, so it can be read without the lock. */
const broken_plugin *graft_broken_plugins(graft_runtime *runtime);

#endif
