/* The values that the command line names, which become the model's ports when it is loaded. */
#ifndef GRAFT_TOOLS_NAMED_PORTS_H
#define GRAFT_TOOLS_NAMED_PORTS_H

#include "model.h"

/* Loads the model with any value or weight of --in, --shape and --state as an input, and with only
 * the outputs that --out and --state need. Complains and returns an exit status. */
int named_ports_load(model *loaded, const options *given);

#endif
