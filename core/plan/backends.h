/* An executor's backend order, and opening each backend when the order first reaches it. */
#ifndef GRAFT_PLAN_BACKENDS_H
#define GRAFT_PLAN_BACKENDS_H

#include "loader/registry.h"
#include "program/reference.h"

/* Where values can lie: the host, or one device with this executor's queue on it. */
typedef struct location {
    struct location *next;
    device *device; /* NULL: the host */
    const char *domain;
    void *queue, *native_queue;
    bool has_queue;
    bool has_ports;       /* callers' buffers lie here */
    graft_status failure; /* once set, nothing is placed here */
    graft_reason why;
} location;

/* One entry of the backend order. */
typedef struct candidate {
    const char *name;
    backend *backend;           /* NULL if there is no such plugin, and for the core's converter */
    const graft_plugin *plugin; /* NULL if there is no such plugin */
    bool by_tuning_only;        /* an opt-in plugin that the host has not asked for */
    bool reached;               /* the rest is set when the order first comes to it */
    graft_status status;
    graft_reason why; /* it is unavailable */
    bool denied;      /* and that by a rule */
    bool rejected;    /* or by a tuning */
    const session *session;
    location *location;
    bool attached, logged;
    void *state;
} candidate;

typedef struct backend_order {
    /* Its maker sets these. */
    graft_runtime *runtime;
    region *memory;
    const graft_executor_options *options;
    bool is_tuned;

    list held;    /* backends */
    list adopted; /* their sessions on the host's device */
    list candidates;
    list deny_rules;
    candidate converter; /* comes after them all, for `pixels` nodes alone */
    reference_plugin reference;
    location host;    /* and the devices after it */
    bool queue_given; /* a device has the host's queue */
} backend_order;

bool graft_order_build(backend_order *order, fault *raised);

/* Its plans and their constants must be gone. */
void graft_order_release(backend_order *order);

/* Opens the backend if that has not been tried. Its `status` then tells whether it is usable. False
 * if memory ran out. */
bool graft_candidate_reach(backend_order *order, candidate *entry);

/* The location of a binding's domain, which is marked as having ports. */
location *graft_location_for(backend_order *order, const char *domain, fault *raised);

/* Leaves a device out of all later plans; if it is lost, for every executor. */
void graft_location_fail(const backend_order *order, location *failed, graft_status status,
                         const graft_reason *why);

#endif
