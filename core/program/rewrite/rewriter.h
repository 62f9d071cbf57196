/* What rewrite rules match and emit with. */
#ifndef GRAFT_PROGRAM_REWRITE_REWRITER_H
#define GRAFT_PROGRAM_REWRITE_REWRITER_H

#include "program/program.h"

typedef struct rewriter {
    program *built;
    node *at;
    node *successor; /* the new node that stands for the old ones */
    size_t named;    /* how many nodes have been named after `at` */
} rewriter;

/* The node that computes a value, if it is of this op or has this function. `of` may be NULL. */
node *graft_made_by(const value *of, const char *op);

/* Whether the value is one constant number that does not raise the rank of `beside`. */
bool graft_scalar_of(const value *of, const value *beside, double *number);

/* The first input of the node that computes a value, likewise. */
value *graft_argument_of(const value *of, const char *op);

/* The other input of a node with this function, one of whose inputs is a constant number. */
value *graft_beside_scalar(const value *of, const char *function, double *number);

/* ---- Emitting. After a failure all of these give NULL, so a chain needs no checks. ---- */

#define INTS(name, count, values)                                                                  \
    ((graft_attr){name, GRAFT_ATTR_INTS, false, (size_t)(count), values, NULL, NULL})
#define INT(name, number) INTS(name, 1, &(int64_t){number})
#define FLOAT(name, number)                                                                        \
    ((graft_attr){name, GRAFT_ATTR_FLOAT, false, 1, NULL, &(double){number}, NULL})
#define WORD(name, word) ((graft_attr){name, GRAFT_ATTR_STRING, false, 0, NULL, NULL, word})

/* `op` may be a function's name. Inputs end at the first NULL. With `like`, the new node takes that
 * node's name and becomes the successor. */
value *graft_make(rewriter *work, const char *op, value *a, value *b, value *c,
                  const graft_attr *attrs, size_t attr_count, node *like);
value *graft_apply(rewriter *work, const char *function, value *a, value *b);
value *graft_view(rewriter *work, value *of, int rank, const int64_t *shape);
value *graft_cast(rewriter *work, value *of, graft_dtype to);

/* A conv like an old one, on other inputs, and with one attribute changed unless that is NULL. */
value *graft_remake_conv(rewriter *work, node *old, value *x, value *weights, value *bias,
                         const graft_attr *changed);

#endif
