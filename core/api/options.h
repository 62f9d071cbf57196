/* An executor's own copy of the host's options, complete and with inheritance worked out. */
#ifndef GRAFT_API_OPTIONS_H
#define GRAFT_API_OPTIONS_H

#include "api/executor.h"

/* Fills `options` from the host's, and from those of `parent` if that is not NULL. */
bool graft_options_settle(graft_executor *made, const graft_executor_options *given,
                          const graft_executor *parent, fault *raised);

#endif
