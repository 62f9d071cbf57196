/* Which values need more than f16 gives, judged from the ops around them and from the constants.
 *
 * Inputs and the results of layers are taken to be of an ordinary size. A hazard starts at a value
 * that may not be, and goes forwards until an op brings the size back. Sensitivity starts at an op
 * that needs every digit of an operand, and goes backwards as far as a layer. A node that touches
 * either stays in f32. */
#ifndef GRAFT_PROGRAM_PRECISION_H
#define GRAFT_PROGRAM_PRECISION_H

#include "program/program.h"

/* Gives each value its `sensitivity`, and under f16 precision each node its `f32_reason`. Layers
 * must have been counted. */
void graft_choose_precision(program *built);

/* Whether a constant is so large that what it is added to would lose its digits in f16. */
bool graft_swamps_f16(const value *constant_value);

#endif
