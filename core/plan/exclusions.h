/* What has failed in runs, and is kept out of later plans. */
#ifndef GRAFT_PLAN_EXCLUSIONS_H
#define GRAFT_PLAN_EXCLUSIONS_H

#include "plan/backends.h"
#include "program/program.h"

/* A backend has failed at a node, or at fusing it. */
typedef struct exclusion {
    struct exclusion *next;
    const candidate *of;
    graft_status status;
    graft_reason why;
    struct exclusion
        *fusion;    /* set if only fusing failed: the record that the step's nodes share */
    bool explained; /* in that record: one of the nodes has since failed alone */
} exclusion;

typedef struct exclusions {
    exclusion **of_nodes;      /* by a node's index; NULL while there are none */
    exclusion *of_conversions; /* these come and go with plans, so they count as one */
} exclusions;

/* The newest of a node's exclusions, or NULL. */
static inline exclusion *exclusions_of(const exclusions *all, const node *each) {
    if (each->index == NONE)
        return all->of_conversions;
    return all->of_nodes ? all->of_nodes[each->index] : NULL;
}

#endif
