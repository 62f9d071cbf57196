/* Adding one op to a program: built-in or custom, for the graph's own nodes and for rewrites alike.
 */
#ifndef GRAFT_PROGRAM_EMIT_H
#define GRAFT_PROGRAM_EMIT_H

#include "program/program.h"

typedef struct emission {
    const char *name;
    const char *output_name;  /* for outputs that `source` does not name */
    const graph_node *source; /* may be NULL */
    value **outputs;          /* gets one for each that `source` names */
    size_t index;             /* below the program's `node_count`; NONE for one that a plan adds */
    const op_def *op;
    value *const *inputs;
    size_t input_count;
    const graft_attr *attrs; /* as given; see attrs.h */
    size_t attr_count;
    bool per_executor; /* its attributes depend on shapes or fixed inputs */
    size_t origin;
} emission;

/* Resolves a node, and gives its first output: a constant if it could be folded, its input if it
 * changes nothing, or else the output of a node that is added to the program. */
value *graft_emit(program *built, const emission *what);

#endif
