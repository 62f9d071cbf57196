/* A model's inputs, from the command line's files and shapes. */
#ifndef GRAFT_TOOLS_INPUTS_H
#define GRAFT_TOOLS_INPUTS_H

#include "options.h"

/* Fills one zeroed tensor per input of the graph. One without a file gets a type and a shape but
 * no data, or is an error under `need_files`. Complains and returns an exit status. */
int inputs_gather(const graft_graph *graph, const options *given, bool need_files, ndarray *tensors,
                  source_image *original);

#endif
