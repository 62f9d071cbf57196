/* What the parts of binding share. */
#ifndef GRAFT_CORE_PROGRAM_BINDER_H
#define GRAFT_CORE_PROGRAM_BINDER_H

#include "program/program.h"

enum { FOLD_BASE_BUDGET = 64 << 20, FOLD_BUDGET_PER_WEIGHT_BYTE = 16 };

typedef struct binder {
    program *built;
    value **values;             /* by the graph's index */
    bool *decides_shape;        /* likewise: a node has been put off for want of its values */
    bool *is_visited;           /* for each of the graph's nodes */
    const graph_node **pending; /* a stack of them */
    map symbols;                /* to the size in a binding */
} binder;

/* Constants get their values when they are first met. NULL for a later stage's value, too. */
static inline value *value_for(binder *work, const graph_value *source) {
    value **bound = &work->values[source->index];
    if (!*bound && source->constant &&
        (*bound = graft_value_new(work->built, source->name, source->type)))
        graft_value_fix(*bound, source->constant);
    return *bound;
}

/* Gives the graph's inputs their shapes, and makes constants of those that the host has fixed. */
bool graft_bind_inputs(binder *work, const graft_binding *bindings);

/* Emits one of the graph's nodes, whose parameters are constants, and notes its outputs. */
bool graft_bind_node(binder *work, const graph_node *source, value **inputs);

#endif
