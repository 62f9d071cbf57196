#include "plan.h"

#include "engines.h"

/* A plan holds about 200 KiB of cuDNN's memory. */
enum { MAX_UNUSED_PLANS = 128 };
enum { MAX_TIMED_ENGINES = 8 };

void dnn_plans_trim(dnn_lane *lane, size_t keep) {
    const graft_host *host = lane->session->host;
    size_t unused = 0;
    for (dnn_plan **link = &lane->plans; *link;) {
        dnn_plan *plan = *link;
        if (plan->users || ++unused <= keep) {
            link = &plan->next;
            continue;
        }
        *link = plan->next;
        dnn_group_trim(&plan->descriptors, 0);
        host->release(host, plan);
    }
}

static graft_status make_plan(dnn_lane *lane, const dnn_problem *problem, dnn_plan **made,
                              graft_reason *reason) {
    const graft_host *host = lane->session->host;
    dnn_plans_trim(lane, MAX_UNUSED_PLANS);
    dnn_plan *plan = host->allocate(host, sizeof *plan);
    if (!plan)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a cuDNN plan");
    plan->problem = *problem;
    graft_status status = dnn_choose_engine(lane, plan, MAX_TIMED_ENGINES, reason);
    if (status == GRAFT_OK)
        *made = plan;
    else
        host->release(host, plan);
    return status;
}

graft_status dnn_plan_find(dnn_lane *lane, const dnn_problem *problem, dnn_plan **found,
                           graft_reason *reason) {
    dnn_plan **link = &lane->plans;
    while (*link && memcmp(&(*link)->problem, problem, sizeof *problem) != 0)
        link = &(*link)->next;
    dnn_plan *plan = *link;
    graft_status status = plan ? GRAFT_OK : make_plan(lane, problem, found, reason);
    if (status != GRAFT_OK)
        return status;
    if (plan) {
        *link = plan->next;
        *found = plan;
    }
    (*found)->next = lane->plans;
    lane->plans = *found;
    return GRAFT_OK;
}

void dnn_binding_release(const dnn_lane *lane, dnn_binding *binding) {
    if (binding->pack)
        (void)lane->session->library.cudnnBackendDestroyDescriptor(binding->pack);
    binding->pack = NULL;
}

/* A variant pack cannot be changed once it is finalised. */
static graft_status bind(const dnn_lane *lane, const dnn_plan *plan, dnn_binding *binding,
                         const dnn_addresses *addresses, graft_reason *reason) {
    if (binding->pack && memcmp(&binding->addresses, addresses, sizeof *addresses) == 0)
        return GRAFT_OK;
    dnn_binding_release(lane, binding);
    dnn_group group = {.library = &lane->session->library};
    *binding = (dnn_binding){*addresses, dnn_make_variant_pack(&group, &plan->problem, addresses)};
    if (group.status != GRAFT_OK) {
        dnn_binding_release(lane, binding);
        *reason = group.reason;
    }
    return group.status;
}

graft_status dnn_plan_run(const dnn_lane *lane, const dnn_plan *plan, dnn_binding *binding,
                          const dnn_addresses *addresses, CUstream stream, graft_reason *reason) {
    const dnn_library *library = &lane->session->library;
    graft_status status = bind(lane, plan, binding, addresses, reason);
    if (status == GRAFT_OK)
        status = DNN_CALL(library, reason, cudnnSetStream, lane->handle, stream);
    if (status == GRAFT_OK)
        status = DNN_CALL(library, reason, cudnnBackendExecute, lane->handle, plan->execution,
                          binding->pack);
    return dnn_diagnose(lane, status == GRAFT_UNSUPPORTED ? GRAFT_KERNEL_FAILED : status, reason);
}
