/* Ordering a program's nodes so that what a plugin could fuse stands together. */
#ifndef GRAFT_PROGRAM_SCHEDULE_H
#define GRAFT_PROGRAM_SCHEDULE_H

#include "program/program.h"

/* Also counts each node's layers before and after, and each value's uses. */
bool graft_schedule(program *built);

#endif
