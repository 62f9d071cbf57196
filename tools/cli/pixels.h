/* Decides how an image fits a port, and makes output images look like the input. */
#ifndef GRAFT_TOOLS_PIXELS_H
#define GRAFT_TOOLS_PIXELS_H

#include "frames.h"

/* An input's picture, or all zero. The images that come out are to look like the first one. */
typedef struct source_image {
    image picture; /* once it is converted, its samples are kept only if it has alpha */
    image_layout layout;
    bool is_converted;
} source_image;

/* Sets the layout to how it reads the port's shape, and gives `type` a shape but no data. With
 * `any_size`, the port's height and width do not count. */
bool pixels_describe(source_image *source, const graft_port *port, const pixel_scale *scale,
                     bool any_size, ndarray *type, graft_error *error);

/* The frame that holds the picture without loss. It has no pixels yet. */
rgba_frame pixels_frame_for(const source_image *source);

/* With `bleed`, the visible colours are spread over transparent pixels. */
bool pixels_to_frame(source_image *source, bool bleed, rgba_frame *frame, graft_error *error);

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

#endif
