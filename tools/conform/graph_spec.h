/* A test graph while it is being generated: its values have shapes, but no numbers yet. */
#ifndef GRAFT_CONFORM_GRAPH_SPEC_H
#define GRAFT_CONFORM_GRAPH_SPEC_H

#include "../common/random.h"
#include "test_case.h"

enum { NO_VALUE = -1, MAX_VALUES = 96, MAX_NODES = 48, MAX_NODE_INPUTS = 8, ATTRS_BYTES = 640 };

typedef enum fill_kind {
    FILL_SMOOTH,  /* uniform in the range; integers get a hundred times as much */
    FILL_COARSE,  /* multiples of a half, so that there are ties */
    FILL_SPECIAL, /* smooth, with NaN, infinities and negative zero among floats */
    FILL_WHOLE    /* whole numbers in the range, of any type */
} fill_kind;

typedef struct fill {
    fill_kind kind;
    double low, high;
} fill;

typedef struct extent {
    int32_t rank;
    int64_t size[GRAFT_MAX_RANK];
} extent;

typedef enum value_role { ROLE_INPUT, ROLE_CONSTANT, ROLE_COMPUTED } value_role;

typedef struct value_spec {
    value_role role;
    graft_dtype dtype;
    extent shape;
    fill fill;
    bool exposed; /* an output although a node reads it; values that none reads always are */
} value_spec;

typedef struct node_spec {
    const char *op;
    int input_count;
    int inputs[MAX_NODE_INPUTS];
    int output;
    int extra_outputs;       /* after it; they are outputs of the graph, and no node reads them */
    char attrs[ATTRS_BYTES]; /* members of a JSON object, each after a comma */
} node_spec;

typedef struct graph_spec {
    value_spec values[MAX_VALUES];
    node_spec nodes[MAX_NODES];
    int value_count, node_count;
    int subject; /* the value that the node under test writes, or NO_VALUE */
    bool slices;
    graft_precision precision;
    uint64_t seed; /* of the numbers */
} graph_spec;

int64_t extent_count(const extent *shape);

/* Adds the attribute `name`, whose JSON is given as to printf. */
GRAFT_PRINTF(3, 4) void node_attr(node_spec *node, const char *name, const char *format, ...);

/* Adds a list, unless all of it equals `usual`. */
void node_attr_list(node_spec *node, const char *name, const int64_t *list, int count,
                    int64_t usual);

/* The name that a value, and the node that writes it, have in the graph. */
void value_name(const graph_spec *graph, int value, char name[NAME_BYTES]);

/* Writes the graph and its weights. Without `numbers`, weights are zero and there are no inputs. */
void graph_spec_write(const graph_spec *graph, bool numbers, test_case *result);

#endif
