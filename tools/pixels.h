/* Turns images into tensors and back. */
#ifndef GRAFT_TOOLS_PIXELS_H
#define GRAFT_TOOLS_PIXELS_H

#include "image.h"
#include "ndarray.h"

typedef struct number_list {
    double values[MAX_CHANNELS];
    size_t count; /* 0: not given */
} number_list;

/* A sample lies in `range` (black, white); then `mean` is subtracted and `deviation` divides. */
typedef struct pixel_scale {
    number_list range, mean, deviation;
} pixel_scale;

/* What an input image tells about the images that come out. */
typedef struct pixel_origin {
    bool channels_last;
    image transparent; /* the picture, if it has alpha that the model did not take */
} pixel_origin;

/* Where an image lies in a tensor. */
typedef struct pixel_form {
    size_t channels, height, width;
    bool channels_last;
} pixel_form;

/* Makes the tensor that `port` asks for, and sets `*form` to how it read the port's shape. */
bool pixels_to_tensor(const image *picture, const graft_port *port, const pixel_scale *scale,
                      ndarray *tensor, pixel_form *form, graft_error *error);

/* Finds the image in an output. Where the shape leaves it open, channels lie as in the origin. */
bool pixels_find_form(const ndarray *tensor, const pixel_origin *origin, pixel_form *form,
                      graft_error *error);

/* Writes the tensor as a PNG file, rounded and clamped, with the origin's alpha if it has none. */
bool pixels_write(FILE *stream, const ndarray *tensor, const pixel_scale *scale,
                  const pixel_origin *origin, graft_error *error);

#endif
