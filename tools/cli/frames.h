/* Converts between an image's samples and a tensor, with the library's frame converter. */
#ifndef GRAFT_TOOLS_FRAMES_H
#define GRAFT_TOOLS_FRAMES_H

#include "../common/ndarray.h"
#include "../formats/image.h"

typedef struct number_list {
    double values[MAX_CHANNELS];
    size_t count; /* 0: not given */
} number_list;

/* A sample lies in `range` (black, white); then `mean` is subtracted and `deviation` divides. */
typedef struct pixel_scale {
    number_list range, mean, deviation;
} pixel_scale;

/* Where an image lies in a tensor. */
typedef struct image_layout {
    size_t channels, height, width;
    bool channels_last;
} image_layout;

/* Fills a tensor that has the layout's elements. */
bool frame_to_tensor(const image *picture, const image_layout *layout, const pixel_scale *scale,
                     ndarray *tensor, graft_error *error);

/* Makes an RGBA picture of 16 bits, rounded and clamped. Free it in any case. */
bool frame_from_tensor(const ndarray *tensor, const image_layout *layout, const pixel_scale *scale,
                       image *picture, graft_error *error);

#endif
