/* An executor: a program, the backends that may run it, its plan, and the state of its run. */
#ifndef GRAFT_API_EXECUTOR_H
#define GRAFT_API_EXECUTOR_H

#include "run/step.h"

struct graft_executor {
    graft_graph *graph;
    graft_runtime *runtime;
    region memory;
    graft_executor_options options; /* with one complete binding for each port; never changes */
    store constants;                /* those that depend on its shapes or fixed inputs */
    team team;
    backend_order order;
    exclusions excluded;
    uint32_t recoveries;

    program program;
    plan plan;
    run_state run;
};

#endif
