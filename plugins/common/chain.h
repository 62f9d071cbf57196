/* Matching a chain of elementwise nodes in an offer. What a kernel can do with them is the plugin's
 * to decide. */
#ifndef COMMON_CHAIN_H
#define COMMON_CHAIN_H

#include <graft/plugin.h>
#include <math.h>

typedef enum elementwise_op {
    ELEMENTWISE_NONE,
    ELEMENTWISE_UNARY,
    ELEMENTWISE_BINARY,
    ELEMENTWISE_WHERE,
    ELEMENTWISE_CAST,
    ELEMENTWISE_BATCH_NORM
} elementwise_op;

/* What a node does to one value that it reads. */
typedef struct elementwise_match {
    elementwise_op op;
    const graft_node *node;
    const char *function;  /* of a unary or a binary node */
    float alpha, beta;     /* of a unary node. A relu has those of the clip that it equals */
    graft_tensor *operand; /* a binary node's other input, which may be the value again */
    bool swapped;          /* the value is a binary node's second input, and not its first */
} elementwise_match;

static inline bool node_is(const graft_node *node, const char *op) {
    return strcmp(node->op, op) == 0;
}

static inline bool same_shape(const graft_tensor *a, const graft_tensor *b) {
    return a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

static inline elementwise_op elementwise_op_of(const graft_node *node) {
    return node_is(node, "unary")        ? ELEMENTWISE_UNARY
           : node_is(node, "binary")     ? ELEMENTWISE_BINARY
           : node_is(node, "where")      ? ELEMENTWISE_WHERE
           : node_is(node, "cast")       ? ELEMENTWISE_CAST
           : node_is(node, "batch_norm") ? ELEMENTWISE_BATCH_NORM
                                         : ELEMENTWISE_NONE;
}

static inline bool function_is(const elementwise_match *match, const char *function) {
    return match->function && strcmp(match->function, function) == 0;
}

/* ELEMENTWISE_NONE unless `value` is the node's first input, or either input of a binary node. */
static inline elementwise_match match_elementwise(const graft_node *node,
                                                  const graft_tensor *value) {
    elementwise_match match = {.op = elementwise_op_of(node), .node = node};
    const bool binary = match.op == ELEMENTWISE_BINARY;
    if (!match.op || (node->inputs[0] != value && !(binary && node->inputs[1] == value)))
        return (elementwise_match){.op = ELEMENTWISE_NONE};
    if (binary) {
        match.function = graft_attr_string(node, "function");
        match.swapped = node->inputs[0] != value;
        match.operand = node->inputs[!match.swapped];
    } else if (match.op == ELEMENTWISE_UNARY) {
        match.function = graft_attr_string(node, "function");
        const bool relu = function_is(&match, "relu");
        match.alpha = relu ? 0 : (float)graft_attr_float(node, "alpha");
        match.beta = relu ? INFINITY : (float)graft_attr_float(node, "beta");
    }
    return match;
}

/* The same, for a node that can continue a chain in place: its result has the value's shape. */
static inline elementwise_match match_chained(const graft_node *node, const graft_tensor *value) {
    return same_shape(node->outputs[0], value) ? match_elementwise(node, value)
                                               : (elementwise_match){.op = ELEMENTWISE_NONE};
}

/* Whether the next offered node reads this one's result, and nothing after it does. */
static inline bool feeds_next_alone(const graft_step *step, size_t node) {
    return node + 1 < step->node_count && step->nodes[node]->outputs[0]->last_use == node + 1;
}

/* Whether a step that claims the first `count` nodes must store this one's result. */
static inline bool outlives_claim(const graft_step *step, size_t node, size_t count) {
    return node + 1 == count || step->nodes[node]->outputs[0]->last_use >= count;
}

/* The longest claim, of one node or up to `count`, that need store only its last result. */
static inline size_t longest_closed_claim(const graft_step *step, size_t count) {
    size_t longest = 1, last_use = 0;
    for (size_t node = 1; node < count; node++) {
        const size_t use = step->nodes[node - 1]->outputs[0]->last_use;
        last_use = use > last_use ? use : last_use;
        longest = last_use <= node ? node + 1 : longest;
    }
    return longest;
}

#endif
