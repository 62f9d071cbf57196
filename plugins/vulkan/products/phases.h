/* The table by which the kernels walk a window.
 *
 * A transposed window is split into phases: the outputs that lie a stride apart, which all read the
 * same taps, so that no zero is multiplied. A forward window has one phase, and a batched matmul
 * one for each matrix. */
#ifndef VULKAN_PHASES_H
#define VULKAN_PHASES_H

#include "product.h"

/* Coordinates are depth, height and width, and are taken modulo 2^32. */
typedef struct phase_entry {
    uint32_t out_origin[WINDOW_AXES];
    uint32_t first_tap; /* counts tap_entries from the start of the table */
    uint32_t x_at, w_at, y_row;
    uint32_t tap_count;
} phase_entry;

typedef struct tap_entry {
    uint32_t offset[WINDOW_AXES]; /* of its input, from the window's place */
    uint32_t index;               /* in the kernel */
} tap_entry;

int64_t axis_phases(const product *p, int axis);

/* How many places the window has on the axis, in the phase that has most. */
int64_t axis_positions(const product *p, int axis);

int64_t phase_count(const product *p);

/* The rows and the taps of the phase that has most. */
int64_t phase_rows(const product *p);
int64_t phase_taps(const product *p);

/* Whether some window reaches outside x. */
bool meets_padding(const product *p);

size_t phase_table_bytes(const product *p);

/* Writes the phases, and then the taps, to zeroed memory. */
void fill_phase_table(const product *p, void *table);

#endif
