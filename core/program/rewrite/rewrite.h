/* The pass that applies the rewrite rules. */
#ifndef GRAFT_PROGRAM_REWRITE_REWRITE_H
#define GRAFT_PROGRAM_REWRITE_REWRITE_H

#include "program/program.h"

bool graft_rewrite(program *built);

#endif
