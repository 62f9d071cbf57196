/* Sharing a step's items among workers and parts. */
#ifndef SIMD_INT8_SHARE_H
#define SIMD_INT8_SHARE_H

#include "../simd.h"

/* The first member of a kernel whose items are independent. */
typedef struct int8_shared {
    simd_kernel head;
    size_t items, parts, pieces_per_part;
} int8_shared;

/* Does the items from `first` up to `end`. */
typedef void int8_items_fn(const void *argument, size_t first, size_t end, uint32_t worker);

/* Sets the step's parts too. `work` counts vector instructions, roughly. */
void int8_share(int8_shared *kernel, graft_step *step, size_t items, double work);

/* Does the items of the call's parts. */
void int8_run_shares(const int8_shared *kernel, const graft_call *call, int8_items_fn *function,
                     const void *argument);

#endif
