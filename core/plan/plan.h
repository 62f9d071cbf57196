/* A plan: which backend runs each node of a program, the conversions and copies between them, and
 * where each value lies. After a failure the plan is made again without what failed. Packs are
 * cached, so that costs little, and there is only one way in which nodes are ever placed. */
#ifndef GRAFT_PLAN_PLAN_H
#define GRAFT_PLAN_PLAN_H

#include "plan/exclusions.h"
#include "plan/step.h"
#include "plan/tuning.h"

/* What a plan is made from. All of it outlives the plan, and other plans may share it. */
typedef struct plan_basis {
    const program *program;
    backend_order *order;
    const exclusions *excluded;
    const tuning *tuned;
    const graft_executor_options *options;
    location *const *port_locations;
    team *team;
    graft_buffer lent_arena; /* on the host; used if it is large enough */
    bool logs_choices;       /* and not only failures */
} plan_basis;

/* Where a value lies so far. */
typedef struct residence {
    replica *replicas; /* in the order they were made, so the first is the one that was computed */
    operand *offered;  /* while an offer is being built */
} residence;

/* A value that the plan adds. Its index is NONE. */
typedef struct added_value {
    value value; /* first */
    residence residence;
} added_value;

/* One block of memory for all the values at a location. */
typedef struct arena {
    struct arena *next;
    location *location;
    void *memory; /* NULL until it is taken */
    size_t bytes;
} arena;

typedef struct plan {
    plan_basis basis;
    region memory;
    placement *placements; /* by a node's index */
    residence *residences; /* by a value's */
    step *prepared;        /* the latest that holds a kernel */
    list steps;
    list storages;
    list port_operands; /* these are pointed at the caller's buffers in each run */
    arena host_arena;   /* and the devices' after it */
    bool lean;          /* plugins are asked for their leanest kernels */
    size_t pack_budget; /* bytes of packs on the host that steps may still take */
    bool starved;       /* the heap has refused a plugin's request, so this plan is given up */
    bool complete;
} plan;

static inline residence *residence_of(const plan *in, const value *of) {
    return of->index == NONE ? &((added_value *)of)->residence : &in->residences[of->index];
}

static inline placement *scheduled_at(const plan *in, size_t position) {
    return &in->placements[((const node *)in->basis.program->schedule.items[position])->index];
}

/* Makes the plan anew from its basis. With `measure_only`, no arena is taken. A plan that could not
 * be made must still be released. */
bool graft_plan_make(plan *planned, bool measure_only, fault *raised);

/* Waits for its devices, and frees all but the basis. */
void graft_plan_release(plan *planned);

/* Counts the arena in `total` whether or not it has been taken. */
graft_memory_info graft_plan_memory(const plan *planned);

#endif
