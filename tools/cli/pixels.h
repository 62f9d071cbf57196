/* Turns images into tensors and back. */
#ifndef GRAFT_TOOLS_PIXELS_H
#define GRAFT_TOOLS_PIXELS_H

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
typedef struct pixel_form {
    size_t channels, height, width;
    bool channels_last;
} pixel_form;

/* The first input image, which the images that come out are to look like. All zero if none. */
typedef struct pixel_origin {
    image picture; /* its samples are kept only if it has alpha */
    pixel_form form;
    ndarray *tensor;
} pixel_origin;

/* Makes the tensor that `port` asks for, and sets `*form` to how it read the port's shape. */
bool pixels_to_tensor(const image *picture, const graft_port *port, const pixel_scale *scale,
                      ndarray *tensor, pixel_form *form, graft_error *error);

/* An output that goes into an image file. */
typedef struct pixel_output {
    const ndarray *tensor;
    const graft_port *port;
    file_kind kind;
} pixel_output;

/* Finds the image in an output, and gives `picture` the size, channels and depth of its file. Where
 * neither the graph nor the shape shows it, channels lie as in the origin. */
bool pixels_find_form(const pixel_output *output, const pixel_origin *origin, pixel_form *form,
                      image *picture, graft_error *error);

/* Fills the origin's tensor again, with the visible colours spread over transparent pixels. */
bool pixels_bleed(const pixel_origin *origin, const pixel_scale *scale, graft_error *error);

/* Writes the tensor as an image, rounded and clamped, with the origin's depth and colour space, and
 * with its alpha if the model did not take that. */
bool pixels_write(FILE *stream, const pixel_output *output, const pixel_scale *scale,
                  const pixel_origin *origin, graft_error *error);

#endif
