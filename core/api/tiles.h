/* How a picture is cut: what tiles.c decides, and tiles_run.c follows. Every tile has one size, so
 * one executor runs them all. Arrays of two are vertical, and then horizontal. */
#ifndef GRAFT_API_TILES_H
#define GRAFT_API_TILES_H

#include "api/sizes.h"

#include <graft/tiles.h>

/* In input pixels. Tiles start at multiples of `step`, but the last one at `last`. For a model of
 * fixed size that one may reach past the picture, whose edge is then repeated. */
typedef struct tile_axis {
    int64_t picture, tile, step, last;
    int64_t alignment, blend;
    int64_t margin; /* the widest at one end of any output */
    bool is_fixed;
    bool is_whole; /* it is never cut, so its reach does not matter */
    int *axes;     /* of each input's tensor, or -1 */
} tile_axis;

/* A port's tensor or frame is `planes` of rows of pixels. One that is not cut is one pixel. */
typedef struct tile_port {
    graft_port whole;
    bool is_cut;
    trace traces[2];
    int64_t size[2], tile[2];
    size_t planes, pixel_bytes;
    char *buffer; /* of one tile */
} tile_port;

struct graft_tiles {
    size_family family;
    graft_tile_info info;
    tile_axis sides[2];
    tile_port *ports;
    graft_input *inputs;
    graft_output *outputs;
    graft_executor *executor;
};

static inline int64_t scaled(const trace *by, int64_t input_pixels) {
    return floor_div(input_pixels * by->parts, by->step);
}

#endif
