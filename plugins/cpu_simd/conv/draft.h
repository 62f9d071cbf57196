/* A step reads more layers than it keeps. They are read into a draft, whose memory lasts only for
 * the call to prepare, and the chosen ones are then copied out, with no room to spare. */
#ifndef SIMD_CONV_DRAFT_H
#define SIMD_CONV_DRAFT_H

#include "layer.h"

typedef struct conv_draft {
    graft_step step; /* the same offer, but `allocate` takes from the draft. Not for answers */
    void *newest;
} conv_draft;

void simd_begin_draft(conv_draft *draft, const graft_step *step);
void simd_end_draft(conv_draft *draft);

/* Copies layers, with all that they point to, into the step's memory. NULL if that ran out. */
conv_layer *simd_keep_layers(const conv_layer *layers, size_t count, graft_step *step);

#endif
