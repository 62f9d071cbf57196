/* Arenas, in which storages that are never needed at once share bytes. */
#ifndef GRAFT_PLAN_ARENA_H
#define GRAFT_PLAN_ARENA_H

#include "plan/plan.h"

/* Bytes kept clear at both ends of each storage under GRAFT_VERIFY_MEMORY. */
size_t graft_guard_bytes(const plan *planned);

/* Gives each storage its offset, and each location an arena of a size. */
bool graft_arena_lay_out(plan *planned);

/* Takes the arenas and points operands into them. A device that has no room gets a `failure`. */
bool graft_arena_take(plan *planned);
void graft_arena_release(plan *planned);

/* Where a storage lies. `ports` are those of a run; without one, a port has no buffer. */
graft_buffer graft_storage_buffer(const port_buffer *ports, storage *part);
void graft_operand_point(const port_buffer *ports, operand *used);

#endif
