/* What a run needs of the recordings. */
#ifndef GRAFT_REPLAY_H
#define GRAFT_REPLAY_H

#include "executor.h"

/* After the caller's buffers on a device have moved. A lost device is left in `run`. */
void graft_amend_recordings(graft_executor *executor);

#endif
