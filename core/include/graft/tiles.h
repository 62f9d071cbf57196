/* Running a picture of any size in tiles, with no seams; see docs/large.md.
 *
 * Tiles are used by one thread at a time, and keep their graph alive. */
#ifndef GRAFT_TILES_H
#define GRAFT_TILES_H

#include "graft.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graft_tiles graft_tiles;

typedef struct graft_tile_options {
    uint32_t size;
    /* The longest side of a tile, margins included. 0: one that is fast, and that fits the
     * runtime's memory limit. A model of fixed size always has tiles of that size. */
    uint32_t tile;
    /* Where tiles cannot give the whole picture's result, overlap them by so many input pixels and
     * blend. 0: refuse instead. */
    uint32_t blend;
} graft_tile_options;

/* `options` are those of an executor for the whole picture, with every port in host memory and no
 * state. The picture is the largest input; others of its height and width are cut alike.
 * GRAFT_UNSUPPORTED names a node through which any pixel can affect any other. */
GRAFT_EXPORT graft_status graft_tiles_create(graft_graph *graph,
                                             const graft_executor_options *options,
                                             const graft_tile_options *tiling, graft_tiles **tiles,
                                             graft_error *error);

GRAFT_EXPORT void graft_tiles_destroy(graft_tiles *tiles);

/* As those of an executor for the whole picture; NULL past the last one. */
GRAFT_EXPORT const graft_port *graft_tiles_input(const graft_tiles *tiles, size_t index);
GRAFT_EXPORT const graft_port *graft_tiles_output(const graft_tiles *tiles, size_t index);

/* What has been chosen. Pairs are vertical and then horizontal, and count input pixels. */
typedef struct graft_tile_info {
    uint32_t size;
    int64_t tile[2], count[2];
    int64_t overlap[2];
    bool blended;
    const graft_executor *executor; /* of one tile, for its report */
} graft_tile_info;

/* It belongs to the tiles. */
GRAFT_EXPORT const graft_tile_info *graft_tiles_info(const graft_tiles *tiles);

typedef struct graft_rectangle {
    int64_t x, y, width, height;
} graft_rectangle;

typedef struct graft_tile_run {
    uint32_t size;
    /* The part of the picture that differs from the last run, whose results the outputs still hold.
     * NULL: all of it. */
    const graft_rectangle *changed;
    graft_rectangle *redone; /* gets the part of the first output that is written; may be NULL */
    /* Called after each tile with the share of the work that is done, and the number of rows at the
     * top of the first output that are final. Returning false ends the run with GRAFT_CANCELLED. */
    bool (*progress)(void *user, double share, int64_t final_rows);
    void *user;
} graft_tile_run;

/* As graft_run, on buffers of the whole picture. `how` may be NULL. */
GRAFT_EXPORT graft_status graft_tiles_run(graft_tiles *tiles, const graft_input *inputs,
                                          size_t input_count, const graft_output *outputs,
                                          size_t output_count, const graft_tile_run *how,
                                          graft_error *error);

#ifdef __cplusplus
}
#endif
#endif
