/* Colour profiles, with Little CMS. */
#ifndef GRAFT_TOOLS_IMAGE_COLOUR_H
#define GRAFT_TOOLS_IMAGE_COLOUR_H

#include "image.h"

/* Gives the picture a copy of the profile. Like a viewer, it passes over one that is damaged or is
 * for other channels than the picture's. False if there is no memory. */
bool colour_set_profile(image *picture, const unsigned char *profile, size_t size);

/* Describes `given` for a file of grey or of RGB samples: a profile for the other kind becomes one
 * with the same tone curve. With `only_profile`, a gamma and chromaticities become a profile too.
 * The caller frees fitted->profile in any case. False if there is no memory. */
bool colour_fit(const colour_space *given, bool is_grey, bool only_profile, colour_space *fitted);

/* Turns four channels of CMYK, in which 0 is full ink, into sRGB. The profile may be NULL. */
void colour_convert_cmyk(image *picture, const unsigned char *profile, size_t size);

#endif
