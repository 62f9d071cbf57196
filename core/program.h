/* A graph bound to shapes: every value has its type, every node its resolved attributes, and what
 * could be computed in advance has been. It does not depend on any backend but the reference. */
#ifndef GRAFT_PROGRAM_H
#define GRAFT_PROGRAM_H

#include "graph.h"
#include "tensor.h"

#define NONE SIZE_MAX

typedef struct value {
    graft_tensor tensor; /* first, so that a node's tensors are its values */
    const char *name;
    constant *constant;
    struct node *producer; /* NULL for a constant or an input */
    struct value *same_as; /* a rewrite has replaced it */
    size_t readers;        /* live nodes, and one more if it is an output */
    bool from_constants;   /* it depends on constants alone, whether or not it was folded */

    /* From scheduling. */
    size_t needed_until; /* the position of its last reader, or NONE if it outlives them */
    bool needed_plain;
    bool meets_caller; /* it may lie in a caller's buffer */

    /* From precision.c. */
    unsigned sensitivity;        /* of what reads it, before any further layer */
    const struct hazard *hazard; /* why it may not fit f16, or NULL */
    bool needed_f32;             /* a node that stays in f32 reads it, or a view of it */

    /* From placement. */
    struct form *forms;
    struct operand *offered;
    constant *as_f16;
} value;

typedef struct node {
    graft_node bound; /* first, likewise */
    size_t origin;    /* the index of the graph's node that it stands for, or NONE */
    const op_def *op; /* NULL for a custom op or a conversion */
    bool is_view;
    bool live;
    struct node *heir; /* a dead node's work is now part of this one */

    /* From scheduling. */
    struct node *follows;
    bool is_followed;
    size_t position;
    const char *f32_reason; /* why it is never offered in f16, or NULL */

    /* From placement. */
    list refusals;
    struct ban *bans; /* these outlast a plan */
    const struct candidate *tested_on;
    int row;
    bool as_f16;
    struct step *step;
} node;

/* What has become of one of the graph's nodes. */
typedef struct outcome {
    graft_fate fate; /* if `node` is NULL */
    node *node;
} outcome;

typedef struct program {
    graft_graph *graph;
    region *memory;
    fault *raised; /* while it is being built */
    store constants;
    const backend *reference;     /* NULL: nothing can be folded */
    const session *reference_on;  /* the reference's session */
    const graft_workers *workers; /* for folding */
    const list *definers;         /* backends that may define custom ops */
    double fold_budget;           /* bytes that folding may still take */
    bool prefers_f16;
    bool failed; /* so that a chain of graft_emit needs one check */

    value **inputs, **outputs;
    outcome *outcomes;
    list nodes;    /* each after those that it reads */
    list schedule; /* the nodes that do work, in the order they run */
} program;

static inline value *input_of(const node *of, size_t index) {
    return (value *)graft_node_input(&of->bound, index);
}

static inline value *output_of(const node *of) {
    return (value *)of->bound.outputs[0];
}

/* The value whose memory this one is a view of, or itself. Views are never stacked. */
static inline value *viewed(value *view) {
    return view->producer && view->producer->is_view ? input_of(view->producer, 0) : view;
}

static inline value *current(value *maybe_replaced) {
    while (maybe_replaced && maybe_replaced->same_as)
        maybe_replaced = maybe_replaced->same_as;
    return maybe_replaced;
}

/* ---- Building: bind.c, emit.c, fold.c ---- */

/* `bindings` has one complete entry for each input. */
bool graft_bind(program *built, const graft_binding *bindings);

value *graft_value_new(program *built, const char *name, const graft_tensor *type);
void graft_value_fix(value *fixed, constant *to);

typedef struct emission {
    const char *name, *output_name;
    const op_def *op;
    value *const *inputs;
    size_t input_count;
    const graft_attr *attrs; /* as given; see attrs.h */
    size_t attr_count;
    bool per_executor; /* its attributes depend on shapes or fixed inputs */
    size_t origin;
} emission;

/* Resolves a built-in op, and gives its output: a constant if it could be folded, its input if it
 * changes nothing, or else the output of a node that is added to the program. */
value *graft_emit(program *built, const emission *what);

/* Appends a node whose inputs and outputs are set. */
bool graft_add_node(program *built, node *added);

/* Makes the node's output a constant, if its inputs are and the cost is within reason. */
bool graft_fold(program *built, node *candidate, const op_def *op, bool per_executor);

/* One constant f32, for a rewrite. */
value *graft_literal(program *built, float number);

/* A constant of f32 in half precision. */
constant *graft_constant_as_f16(program *built, value *wide);

/* Runs a node on the reference, on its tensors' `data`. */
graft_status graft_reference_run(const program *built, const graft_node *what,
                                 const graft_workers *workers, graft_reason *reason);

/* ---- Improving: rewrite.c, schedule.c ---- */

/* Marks the nodes that outputs need, and counts readers. */
void graft_find_live(program *built);

/* A rewrite never hides a node from a rule that denies it to `first_backend`, which may be NULL. */
bool graft_rewrite(program *built, const list *deny_rules, const char *first_backend);
bool graft_schedule(program *built);

/* ---- precision.c ---- */

/* Gives each value its `sensitivity`, and with `prefers_f16` each node its `f32_reason`. Layers
 * must have been counted. */
void graft_choose_precision(program *built);

/* Whether a constant is so large that what it is added to would lose its digits in f16. */
bool graft_swamps_f16(const value *constant_value);

#endif
