/* Execution plans, and each lane's cache of them. The GPU's context must be current. */
#ifndef DNN_PLAN_H
#define DNN_PLAN_H

#include "descriptors.h"
#include "session.h"

typedef struct dnn_plan {
    struct dnn_plan *next;
    size_t users;
    dnn_problem problem;
    dnn_group descriptors;
    dnn_descriptor execution;
    int64_t engine, workspace_bytes;
    graft_accuracy accuracy;
    bool last_resort; /* from cuDNN's fallback list, which is made to work and not to be fast */
} dnn_plan;

/* Finds or makes the problem's plan. It stays until the next call, or while it has `users`. */
graft_status dnn_plan_find(dnn_lane *lane, const dnn_problem *problem, dnn_plan **found,
                           graft_reason *reason);

/* Frees the plans without users, but for the `keep` that were last asked for. */
void dnn_plans_trim(dnn_lane *lane, size_t keep);

/* A plan bound to addresses. It starts zeroed, and is bound again only when they change. */
typedef struct dnn_binding {
    dnn_addresses addresses;
    dnn_descriptor pack;
} dnn_binding;

graft_status dnn_plan_run(const dnn_lane *lane, const dnn_plan *plan, dnn_binding *binding,
                          const dnn_addresses *addresses, CUstream stream, graft_reason *reason);
void dnn_binding_release(const dnn_lane *lane, dnn_binding *binding);

#endif
