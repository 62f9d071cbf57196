/* The runtime, and the plugins, sessions and devices that it holds.
 *
 *   executor -> backend -> session -> device -> module <- backend
 *
 * Each arrow is a counted hold. Code is unmapped with its module, which a device holds apart from
 * the backend, since other plugins may still be using that device. */
#ifndef GRAFT_RUNTIME_H
#define GRAFT_RUNTIME_H

#include "fault.h"
#include "pool.h"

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

typedef struct device {
    struct device *next;
    size_t holds;
    module *provider;
    graft_device_ext calls;
    graft_replay_ext replay; /* all zero if the provider lacks it */
    uint32_t index;
    void *state, *native;
    atomic_bool lost;
} device;

/* A plugin opened on one device, or on the host. */
typedef struct session {
    struct session *next;
    uint32_t device_index;
    device *device;
    graft_status status; /* why it is unavailable */
    graft_reason reason;
    graft_session answer;
} session;

typedef struct backend {
    struct backend *next; /* by priority, while the runtime lists it */
    size_t holds;
    module *module;
    session *sessions;
    char path[]; /* empty if linked in */
} backend;

static inline const graft_plugin *plugin_of(const backend *held) {
    return &held->module->plugin;
}

/* A file in a plugin folder that did not load, or whose name was taken. */
typedef struct broken_plugin {
    struct broken_plugin *next;
    char name[NAME_MAX_BYTES];
    graft_error why;
    char path[];
} broken_plugin;

struct graft_runtime {
    graft_host host; /* first, so that a plugin's calls find the runtime */
    graft_runtime_options options;
    heap heap;
    atomic_size_t holds;
    atomic_uint_least64_t last_constant_id;
    pool pool;
    char searched[400]; /* "; Graft looked in FOLDER" for the default plugins, or empty */

    os_mutex
        lock; /* for the lists below, their counts, and what graphs share; runs never take it */
    backend *backends;
    broken_plugin *broken;
    device *devices;
    struct store *stores;
};

void graft_runtime_hold(graft_runtime *runtime);

GRAFT_PRINTF(3, 4)
void graft_log(const graft_runtime *runtime, graft_log_level level, const char *format, ...);

/* Loads the plugins beside the library, if there are any. */
bool graft_load_default_plugins(graft_runtime *runtime);

/* Reads a plugin's table for an extension. False, with `table` zeroed, if it has none. */
bool graft_module_extension(const module *code, const char *id, void *table, size_t bytes);

/* Checks a table as a plugin gave it. */
bool graft_check_rows(const graft_row *rows, size_t count, fault *raised);

/* Adds a held backend to `held` for each one that is listed, in the default order. */
bool graft_backends_hold(graft_runtime *runtime, list *held, region *from);
void graft_backends_drop(graft_runtime *runtime, const list *held);

/* The first definition of a custom op among held backends. */
bool graft_find_custom_op(const list *held, const char *name, graft_op_definition *found);

/* The list only grows at its head, so it can be read without the lock. */
const broken_plugin *graft_broken_plugins(graft_runtime *runtime);

/* Opens a backend on a device once, and from then on gives that session. Its `status` tells whether
 * it is usable. NULL if memory ran out. */
session *graft_session_open(backend *owner, uint32_t device_index);

/* These need the runtime's lock. */
void graft_backend_drop(backend *held);
void graft_module_drop(module *held);
void graft_sessions_close(backend *owner);

/* Makes sure that a plugin's reason for a status is a string, and not an empty one. */
void graft_reason_complete(graft_reason *reason, graft_status status);

#endif
