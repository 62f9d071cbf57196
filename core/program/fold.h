/* Computing in advance what depends on constants alone.
 *
 * A result is kept under its recipe: the op, its attributes and the ids of its inputs. So the next
 * executor of the graph finds the same constant, with the packs that were made of it. */
#ifndef GRAFT_PROGRAM_FOLD_H
#define GRAFT_PROGRAM_FOLD_H

#include "program/program.h"

/* Makes the node's outputs constants, if its inputs are and the cost is within reason, or if they
 * are all empty. */
bool graft_fold(program *built, node *candidate, bool per_executor);

/* One constant f32, for a rewrite. */
value *graft_literal(program *built, float number);

/* A constant of f32 in half precision. Any thread. */
constant *graft_constant_as_f16(const value *wide);

#endif
