/* A program with its plan and its run. A graph whose shapes depend on data has several in a row.
 * A later one is made when a run has given its shapes, and the latest few are kept. */
#ifndef GRAFT_API_STAGE_H
#define GRAFT_API_STAGE_H

#include "run/step.h"

typedef struct stage {
    struct stage *previous;
    struct stage *later;   /* those that may follow it, the most recently used first */
    struct stage *sibling; /* the next in that list */
    region memory;
    store constants; /* those that depend on its shapes or fixed inputs */
    void **buffers;  /* for each port that is not the caller's; otherwise NULL */
    void **deciding; /* the values that it was made for, by the previous stage's handovers */
    exclusions excluded;

    program program;
    plan plan;
    run_state run;
} stage;

/* Fills a zeroed stage, which must be released even if this fails. */
bool graft_stage_bind(graft_executor *executor, stage *made, stage *previous, fault *raised);
/* Comes after every other allocation, since the plan fits itself to the memory that is left. */
bool graft_stage_plan(stage *made, bool measure_only, fault *raised);
void graft_stage_release(stage *gone);

/* Frees every stage but this one and those that lead to it. */
void graft_stage_forget_others(graft_executor *executor, stage *kept);

/* The stage that follows a run of `done`, with its ports ready. NULL on failure. */
stage *graft_stage_next(graft_executor *executor, stage *done, fault *raised);

/* Before a run, which may free their values: empties the outputs whose shapes vary. */
void graft_stage_withdraw(const stage *first, graft_port *outputs);

/* After a run of the last stage: describes the outputs whose shapes vary. */
void graft_stage_publish(const stage *last, graft_port *outputs);

#endif
