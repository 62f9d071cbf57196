/* Decides how an image fits a port, and makes output images look like the input. */
#ifndef GRAFT_TOOLS_PIXELS_H
#define GRAFT_TOOLS_PIXELS_H

#include "frames.h"

/* The first input image, which the images that come out are to look like. All zero if none. */
typedef struct source_image {
    image picture; /* its samples are kept only if it has alpha */
    image_layout layout;
    ndarray *tensor;
} source_image;

/* Makes the tensor that `port` asks for, and sets `*layout` to how it read the port's shape. */
bool pixels_to_tensor(const image *picture, const graft_port *port, const pixel_scale *scale,
                      ndarray *tensor, image_layout *layout, graft_error *error);

/* An output that goes into an image file. */
typedef struct pixel_output {
    const ndarray *tensor;
    const graft_port *port;
    file_kind kind;
} pixel_output;

/* Finds the image in an output, and gives `picture` the size, channels and depth of its file. Where
 * neither the graph nor the shape shows it, channels lie as in the original. */
bool pixels_find_layout(const pixel_output *output, const source_image *original,
                        image_layout *layout, image *picture, graft_error *error);

/* Fills the original's tensor again, with the visible colours spread over transparent pixels. */
bool pixels_bleed(const source_image *original, const pixel_scale *scale, graft_error *error);

/* Writes the tensor as an image, rounded and clamped, with the original's depth and colour space,
 * and with its alpha if the model did not take that. */
bool pixels_write(FILE *stream, const pixel_output *output, const pixel_scale *scale,
                  const source_image *original, graft_error *error);

#endif
