/* An executor's own copy of the host's options, complete and with inheritance worked out. */
#ifndef GRAFT_API_OPTIONS_H
#define GRAFT_API_OPTIONS_H

#include "api/executor.h"

/* Fills `options` from the host's, and from those of `parent` if that is not NULL. */
bool graft_options_settle(const graft_graph *graph, const graft_executor_options *given,
                          const graft_executor *parent, region *memory,
                          graft_executor_options *options, fault *raised);

/* With its name, and for an input its whole shape. */
graft_binding graft_binding_of(const graft_executor *executor, size_t index);

#endif
