/* Transparency, for models that know nothing of it. */
#ifndef GRAFT_TOOLS_IMAGE_ALPHA_H
#define GRAFT_TOOLS_IMAGE_ALPHA_H

#include "image.h"

/* IMAGE_WHITE if the picture has no alpha. */
static inline uint16_t image_alpha(const image *picture, size_t pixel) {
    return channels_have_alpha(picture->channels)
               ? picture->samples[(pixel + 1) * picture->channels - 1]
               : IMAGE_WHITE;
}

/* True if some pixel's alpha is below `level`. */
bool image_has_alpha_below(const image *picture, uint16_t level);

/* Makes a copy, without a profile, in which fully transparent pixels have the colours of the
 * nearest visible ones. A model mixes neighbours, so their own colours would show as a fringe. */
bool image_bleed(const image *picture, image *copy, graft_error *error);

/* The alpha at (x, y) once the picture is resized bilinearly, from 0 to 1. */
double image_resized_alpha(const image *picture, const image *resized, size_t x, size_t y);

#endif
