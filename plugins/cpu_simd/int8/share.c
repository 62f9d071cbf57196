#include "share.h"

#include "../ops/plan.h"

#include <math.h>

/* A few microseconds, and about a third of a millisecond. */
enum { LEAST_PIECE_WORK = 16000, PART_WORK = 1500000 };

void int8_share(int8_shared *kernel, graft_step *step, size_t items, double work) {
    const double workers = step->workers->count;
    kernel->items = items;
    kernel->pieces_per_part =
        (size_t)fmin(work / LEAST_PIECE_WORK + 1, fmin((double)items, workers));
    kernel->parts = (size_t)fmin(work / PART_WORK / workers + 1,
                                 (double)simd_min(items / kernel->pieces_per_part, INT32_MAX));
    step->part_count = kernel->parts;
}

typedef struct shared_loop {
    const int8_shared *kernel;
    size_t first_piece;
    int8_items_fn *function;
    const void *argument;
} shared_loop;

static void run_piece(void *argument, size_t piece, uint32_t worker) {
    const shared_loop *loop = argument;
    const int8_shared *kernel = loop->kernel;
    const simd_range items = simd_share(kernel->items, loop->first_piece + piece,
                                        kernel->parts * kernel->pieces_per_part);
    loop->function(loop->argument, items.first, items.end, worker);
}

void int8_run_shares(const int8_shared *kernel, const graft_call *call, int8_items_fn *function,
                     const void *argument) {
    shared_loop loop = {kernel, call->first_part * kernel->pieces_per_part, function, argument};
    simd_parallel(call->workers, (call->end_part - call->first_part) * kernel->pieces_per_part,
                  run_piece, &loop);
}
