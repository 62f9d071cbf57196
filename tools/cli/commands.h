/* The commands. Each prints its result, complains of what fails and returns an exit status. */
#ifndef GRAFT_TOOLS_COMMANDS_H
#define GRAFT_TOOLS_COMMANDS_H

#include "options.h"

int command_run(const options *given);
int command_explain(const options *given);
int command_verify(const options *given);
int command_bench(const options *given);
int command_tune(const options *given);
int command_plugins(const options *given);
int command_import(const options *given);

#endif
