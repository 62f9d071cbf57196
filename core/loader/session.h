/* A backend, the sessions in which it is open, and the devices that plugins of one domain share.
 *
 *   executor -> backend -> session -> device -> module <- backend
 *
 * Each arrow is a counted hold. Code is unmapped with its module, which a device holds apart from
 * the backend, since other plugins may still be using that device. */
#ifndef GRAFT_LOADER_SESSION_H
#define GRAFT_LOADER_SESSION_H

#include "loader/module.h"

typedef struct device {
    struct device *next;
    size_t holds;
    module *provider;
    graft_device_ext calls;
    graft_replay_ext replay; /* all zero if the provider lacks it */
    uint32_t index;
    void *description; /* a copy of the host's, if the device is adopted */
    void *state, *native;
    atomic_bool lost;
} device;

/* A plugin opened on one device, or on the host. */
typedef struct session {
    struct session *next;
    struct backend *owner;
    uint32_t device_index;
    size_t adopters; /* executors, if it is for the host's device; else it lasts with its owner */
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

/* Opens a backend on a device once, and from then on gives that session. Its `status` tells whether
 * it is usable. NULL if memory ran out. */
session *graft_session_open(backend *owner, uint32_t device_index);

/* Likewise for the device that the host describes. Each call adds to the session's `adopters`. */
session *graft_session_adopt(backend *owner, uint32_t device_index, const void *description);

static inline bool pads_tensors(const device *on) {
    return on && on->calls.padded_tensors;
}

/* With the runtime's lock, once their packs are gone. */
void graft_session_close(session *opened);
void graft_sessions_close(backend *owner);

#endif
