/* Finds the tiles that Winograd's method would spoil, so that they can be done again directly.
 *
 * A transform mixes all the inputs of a tile, and so spreads an infinity, a NaN or the rounding
 * error of a huge value to outputs that do not depend on it. With a pixel's energy as the sum of
 * the squares of its channels, a tile is sound if:
 *   - its energy is finite;
 *   - each output's window has a fair share of it, which a window of zeros has not;
 *   - no few pixels have nearly all of it, since an output's weights for those may be zero.
 *
 * The verdict on a tile depends on nothing but that tile's inputs. */
#ifndef SIMD_CONV_GUARD_H
#define SIMD_CONV_GUARD_H

#include "block.h"

/* Beside the energies, the guard needs this many sums for each pixel of two rows and of a plane. */
enum { GUARD_SUMS = 3 };

/* Sets a transformed layer's `channel_scales`. False if memory ran out. */
bool simd_prepare_guard(conv_layer *layer, graft_step *step);

/* Fills job->scratch->spoilt for one group, whose inputs begin at `in`. */
void simd_find_spoilt(const phase_job *job, size_t group, float *in);

#endif
