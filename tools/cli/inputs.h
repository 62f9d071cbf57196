/* A model's inputs, from the command line's files and shapes. */
#ifndef GRAFT_TOOLS_INPUTS_H
#define GRAFT_TOOLS_INPUTS_H

#include "session.h"

/* Fills the session's inputs. One without a file gets a type and a shape but no data. Unless it is
 * state, that is an error under `need_files`. Complains and returns an exit status. */
int inputs_gather(session *active, bool need_files);

#endif
