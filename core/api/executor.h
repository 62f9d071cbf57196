/* An executor: the backends that it may use, its stages, and its state. */
#ifndef GRAFT_API_EXECUTOR_H
#define GRAFT_API_EXECUTOR_H

#include "api/stage.h"
#include "api/state.h"

struct graft_executor {
    graft_graph *graph;
    graft_runtime *runtime;
    region memory;
    graft_executor_options options; /* with one complete binding for each port; never changes */
    team team;
    backend_order order;
    tuning tuned;
    uint32_t recoveries;

    stage first;    /* for most graphs, the only one */
    stage *current; /* where the latest run is, or ended */
    size_t forks;   /* how often a stage has been kept beside another since they were last freed */
    graft_port *outputs;
    state_set *state; /* NULL if it has none */
    atomic_uint_least64_t run_count;
    atomic_bool cancelled; /* until a run has ended by it */
};

/* How far an executor is made. */
typedef enum extent { UP_TO_PROGRAM, UP_TO_PLAN, WHOLE } extent;

typedef struct executor_request {
    const graft_executor_options *options;
    const graft_executor *parent; /* to derive from, or NULL */
    const tuning *tried;          /* in place of the options' text, or NULL; it must outlive it */
    extent extent;
    graft_buffer arena; /* host memory to use if it is enough, which others use between runs */
} executor_request;

graft_status graft_executor_make(graft_graph *graph, executor_request request,
                                 graft_executor **executor, graft_error *error);

/* Begins a public call that needs an executor with no run under way. */
static inline graft_status check_idle(const graft_executor *executor, const char *call,
                                      graft_error *error) {
    if (!executor)
        return graft_null_argument(call, error);
    return executor->current->run.stage == RUN_ACTIVE
               ? graft_misuse("a run is still under way: finish it with graft_poll or graft_wait",
                              error)
               : GRAFT_OK;
}

#endif
