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

/* The pixels that stand for a tensor of this layout. They have all four channels. */
typedef struct rgba_frame {
    image_layout layout;
    int depth; /* 8 or 16; 0: there is no frame */
    void *pixels;
} rgba_frame;

size_t frame_bytes(const rgba_frame *frame);

/* These allocate the pixels, unless they are there. */
bool frame_allocate(rgba_frame *frame, graft_error *error);
bool frame_from_image(const image *picture, rgba_frame *frame, graft_error *error);
bool frame_from_tensor(const ndarray *tensor, const pixel_scale *scale, rgba_frame *frame,
                       graft_error *error);

void frame_free(rgba_frame *frame);

/* Fills a tensor that has the layout's elements. */
bool frame_to_tensor(const rgba_frame *frame, const pixel_scale *scale, ndarray *tensor,
                     graft_error *error);

/* The library binds frames only to tensors with an axis for the channels. */
static inline bool frame_can_stand_for(const ndarray *tensor) {
    return tensor->rank == 3 || tensor->rank == 4;
}

/* Sets the members of a binding that describe pixels. */
void frame_bind(const rgba_frame *frame, const pixel_scale *scale, graft_binding *binding);

#endif
