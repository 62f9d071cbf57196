/* A graph bound to shapes: every value has its type, every node its resolved attributes, and what
 * could be computed in advance has been. It does not depend on any backend but the reference.
 * Once graft_program_build returns, nothing changes it, so any number of plans may refer to it. */
#ifndef GRAFT_PROGRAM_H
#define GRAFT_PROGRAM_H

#include "base/tensor.h"
#include "graph/graph.h"
#include "program/reference.h"

typedef struct value {
    graft_tensor tensor; /* first, so that a node's tensors are its values */
    const char *name;
    size_t index; /* below the program's `value_count`; NONE for one that a plan adds */
    constant *constant;
    struct node *producer; /* NULL for a constant or an input */
    struct value *same_as; /* a rewrite has replaced it */
    size_t readers;        /* live nodes, and one more if it is an output */
    bool from_constants;   /* it depends on constants alone, whether or not it was folded */

    /* From scheduling. */
    size_t uses;       /* by nodes that do work, also through views, and as an output */
    bool needed_plain; /* by a view, or as an output */
    bool meets_caller; /* it may lie in a caller's buffer */

    /* From precision.c. */
    unsigned sensitivity;        /* of what reads it, before any further layer */
    const struct hazard *hazard; /* why it may not fit f16, or NULL */
    bool is_state;               /* an input that is bound so, in any stage */
    bool needed_f32;             /* a node that stays in f32 reads it, or a view of it */
} value;

typedef struct node {
    graft_node bound; /* first, likewise */
    size_t origin;    /* the index of the graph's node that it stands for, or NONE */
    size_t index;     /* below the program's `node_count`; NONE for one that a plan adds */
    const op_def *op;
    bool is_view;
    bool live;
    struct node *merged_into; /* a dead node's work is now part of this one */

    /* From scheduling. */
    struct node *follows;
    bool is_scheduled;
    size_t position;        /* in the schedule */
    size_t tuned_position;  /* the same, not counting frames' conversions */
    size_t window_port;     /* not 0: a concatenation onto sliding state; see sliding.h */
    const char *f32_reason; /* why it is never offered in f16, or NULL */
} node;

/* What has become of one of the graph's nodes. */
typedef struct outcome {
    graft_fate fate; /* if `node` is NULL */
    node *node;
} outcome;

/* A value that a later stage needs. */
typedef struct handover {
    const graph_value *source;
    const value *value;
    size_t port;        /* the output that holds it, or NONE for a constant */
    bool decides_shape; /* so the next stage is made for its values */
} handover;

static inline bool is_an_input(const handover *given) {
    return given->port != NONE && !given->decides_shape;
}

/* Where a parameter depends on a run's data, a program ends before that node. It is then one stage
 * of the graph, and the next is built once the parameter is known. */
typedef struct program {
    /* Its maker sets these. */
    graft_graph *graph;
    region *memory;
    const graft_executor_options *options; /* with one complete binding for each port */
    store *constants;                      /* for those that depend on shapes or fixed inputs */
    reference_plugin reference;            /* without one, nothing can be folded */
    const graft_workers *workers;          /* for folding */
    const list *definers;                  /* backends that may define custom ops */
    const list *deny_rules;         /* a rewrite never hides a node from one that denies it to: */
    const char *first_backend;      /* may be NULL */
    const struct program *previous; /* the stage before it, or NULL */
    void *const *previous_outputs;  /* its ports as its run left them; read while building */

    /* While it is being built. */
    fault *raised;
    double fold_budget; /* bytes that folding may still take */
    bool failed;        /* so that a chain of graft_emit needs one check */

    /* The inputs, the graph's outputs, and the handovers. Outputs of other stages are empty. */
    graft_port *ports;
    graft_binding *bindings; /* one for each */
    value **port_values;     /* what the caller's buffers hold: for pixels, the frame */
    size_t input_count, port_count;
    outcome *outcomes; /* for each of the graph's nodes */
    list nodes;        /* each after those that it reads */
    list schedule;     /* the nodes that do work, in the order they run */
    size_t value_count, node_count;
    bool *is_later; /* for each of the graph's nodes; NULL if this stage is the last */
    list handovers;
} program;

static inline bool prefers_f16(const program *bound) {
    return bound->options->precision == GRAFT_PRECISION_F16;
}

static inline bool has_trait(const node *each, uint32_t traits) {
    return each->op->traits & traits;
}

static inline value *input_of(const node *of, size_t index) {
    return (value *)graft_node_input(&of->bound, index);
}

static inline value *output_of(const node *of) {
    return (value *)of->bound.outputs[0];
}

/* The value whose memory this one is a view of, or itself. Views are never stacked. */
static inline value *viewed(const value *view) {
    return view->producer && view->producer->is_view ? input_of(view->producer, 0) : (value *)view;
}

static inline value *current(value *maybe_replaced) {
    while (maybe_replaced && maybe_replaced->same_as)
        maybe_replaced = maybe_replaced->same_as;
    return maybe_replaced;
}

/* ---- For those who build one ---- */

value *graft_value_new(program *built, const char *name, const graft_tensor *type);
/* A constant without elements, for a port that carries nothing. */
value *graft_value_empty(program *built);
void graft_value_fix(value *fixed, constant *to);

/* Appends a node whose inputs and outputs are set. */
bool graft_add_node(program *built, node *added);

/* Marks the nodes that outputs need, and counts readers. */
void graft_find_live(program *built);

#endif
