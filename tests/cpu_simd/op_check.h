/* Compares cpu_simd's plans with cpu_ref, in every instruction set and every arrangement of memory.
 */
#ifndef GRAFT_TEST_OP_CHECK_H
#define GRAFT_TEST_OP_CHECK_H

#include "support/support.h"

/* A test runs once for each instruction set, with `_i` as its index. Under emulation,
 * GRAFT_TEST_ONE_ISA in the environment keeps it to the processor's own. */
#define OP_ISAS (getenv("GRAFT_TEST_ONE_ISA") ? 1 : 3)

typedef struct op_check {
    graft_runtime *runtime;
    const char *backend;
    uint64_t seed;
} op_check;

op_check op_check_begin(int isa);

/* Fails unless every output of the graph is within one op's bound, times `slack`, with no help from
 * another backend. */
void check_graph(op_check *check, graft_graph *graph, const test_tensors *inputs, double slack,
                 const char *what);

/* Checks one node on random inputs: as it is, then channels last, then inside concatenations.
 * `inputs` is as for test_node, and the attributes are formatted from the rest. */
GRAFT_PRINTF(4, 5)
void check_node(op_check *check, const char *op, const char *inputs, const char *attrs, ...);

/* A graph of one node with one to three outputs, and random inputs that a test may change. */
typedef struct node_case {
    char *json;
    graft_graph *graph;
    test_tensors inputs;
} node_case;

GRAFT_PRINTF(5, 6)
node_case make_case(op_check *check, const char *op, int outputs, const char *inputs,
                    const char *attrs, ...);

enum { NONE_FIXED = TEST_MAX_TENSORS };

/* Checks the case, with its inputs from `first_fixed` on as constants, and frees it. */
void check_case(op_check *check, node_case made, size_t first_fixed);

/* Fails unless the case's values are refused with this message, and frees it. */
void check_invalid(op_check *check, node_case made, const char *message);

/* Sets every element to a whole number in a range. */
void fill_whole(op_check *check, test_tensor *tensor, int64_t least, int64_t most);

/* Text that lasts as long as the expression's block. */
typedef struct text {
    char text[256];
} text;

GRAFT_PRINTF(1, 2) text text_of(const char *format, ...);

/* As "1,2,3". */
text list_of(const int64_t *values, int count);

int64_t pick(op_check *check, int64_t least, int64_t most);

/* Sizes on both sides of every vector width, and few elements in all. */
void pick_shape(op_check *check, int64_t *shape, int rank);

/* "true" or "false". */
const char *pick_truth(op_check *check);

/* "f32", or now and then "f16". */
const char *pick_float(op_check *check);

#endif
