/* A program's inputs and outputs, and the nodes that turn frames into tensors and back. */
#ifndef GRAFT_PROGRAM_PORTS_H
#define GRAFT_PROGRAM_PORTS_H

#include "program/program.h"

enum { PIXEL_CHANNELS = 4 };

/* Completes a port that has its name, from its tensor. If it is bound as pixels, adds the `pixels`
 * node that computes the input, or that reads the output. */
bool graft_bind_port(program *built, size_t index, value *tensor);

/* The `format` of a `pixels` node, by graft_pixels. */
extern const char graft_pixel_formats[][8];

#endif
