/* Memory between runs. A run reads the state and writes elsewhere, so only one that succeeds
 * changes it. It lies where the plan's basis puts its ports: usually on the host, so that it
 * outlives any backend and any device. */
#ifndef GRAFT_API_STATE_H
#define GRAFT_API_STATE_H

#include "run/step.h"

typedef struct state_set state_set;

/* Gives NULL if the program has no state. That of `source`, which may be NULL and may be in use, is
 * taken over on first use. */
bool graft_state_create(const plan_basis *basis, state_set *source, state_set **made,
                        fault *raised);

/* These accept NULL. */
void graft_state_release(state_set *states);
/* Before a run, and in this order. The first fails if a device has lost the values. */
graft_status graft_state_ready(state_set *states, graft_error *error);
void graft_state_point(state_set *states, port_buffer *ports);
/* After one that succeeded. It fails, and changes nothing, if a later stage gave another shape. */
bool graft_state_commit(state_set *states, const graft_port *outputs, fault *raised);

#endif
