/* From a graph and its inputs' shapes to a program's first nodes. */
#ifndef GRAFT_PROGRAM_BIND_H
#define GRAFT_PROGRAM_BIND_H

#include "program/program.h"

/* Resolves each needed node, folds what can be, and describes the ports. */
bool graft_bind(program *built);

#endif
