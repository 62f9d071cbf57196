/* A model's inputs, from the command line's files and shapes. Each call that returns an int
 * complains, and gives an exit status. */
#ifndef GRAFT_TOOLS_INPUTS_H
#define GRAFT_TOOLS_INPUTS_H

#include "session.h"

/* Sets the session's `files` and `shapes`. */
int inputs_assign(session *active);

/* The graph's input, narrowed by --shape. */
int inputs_port(const session *active, size_t index, graft_port *port);

/* Reads the inputs that have no data or picture yet. One without a file gets a type and a shape but
 * no data. Unless it is state, that is an error under `need_files`. */
int inputs_read(session *active, bool need_files);

/* Turns new pictures into tensors, or into frames where they are bound as such. With `bleed`, the
 * first one's visible colours are spread over its transparent pixels. */
int inputs_convert(session *active, bool bleed);

/* Frees the pictures, and the tensors that have no file. */
void inputs_forget(session *active);

#endif
