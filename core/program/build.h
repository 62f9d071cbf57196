/* The stages that make a program, in their order. */
#ifndef GRAFT_PROGRAM_BUILD_H
#define GRAFT_PROGRAM_BUILD_H

#include "program/program.h"

/* The caller has set the members that program.h lists first. */
bool graft_program_build(program *built, fault *raised);

#endif
