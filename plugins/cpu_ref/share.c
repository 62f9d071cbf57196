/* Sharing a walk among the workers. Weights are folded at load, which this shortens. */
#include "ref.h"

enum { PIECE_ELEMENTS = 1 << 16 }; /* fewer are done sooner than a worker wakes */

typedef struct shared_walk {
    const ref_walk *whole;
    int64_t piece_count;
    ref_part_fn *function;
    const void *argument;
} shared_walk;

static void walk_piece(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const shared_walk *job = argument;
    int64_t first = (int64_t)piece * job->piece_count;
    ref_walk part = *job->whole;
    part.count = ref_clamp(part.count - first, 0, job->piece_count);
    for (int i = 0; i < REF_MAX_OFFSETS; i++)
        part.offsets[i] += ref_walk_offset_at(&part, i, first);
    for (int64_t axis = part.rank - 1, rest = first; rest; rest /= part.shape[axis--])
        part.index[axis] = rest % part.shape[axis];
    job->function(&part, first, job->argument);
}

void graft_ref_share(const graft_call *call, const ref_walk *walk, int64_t elements_each,
                     ref_part_fn *function, const void *argument) {
    shared_walk job = {walk, PIECE_ELEMENTS / (elements_each + 1) + 1, function, argument};
    if (walk->count > job.piece_count)
        call->workers->parallel_for(
            call->workers, (size_t)((walk->count - 1) / job.piece_count + 1), walk_piece, &job);
    else
        walk_piece(&job, 0, 0);
}
