/* Running a number of rows that changes from frame to frame; see docs/large.md.
 *
 * A crowd is used by one thread at a time, and keeps its graph alive. */
#ifndef GRAFT_CROWD_H
#define GRAFT_CROWD_H

#include "graft.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graft_crowd graft_crowd;

/* `options` are those of an executor for `most_rows` rows, with every port in host memory. An input
 * has its rows on the first axis that the graph leaves free and that is bound to this size.
 * GRAFT_UNSUPPORTED names a node through which one row would affect another. */
GRAFT_EXPORT graft_status graft_crowd_create(graft_graph *graph,
                                             const graft_executor_options *options,
                                             size_t most_rows, graft_crowd **crowd,
                                             graft_error *error);

GRAFT_EXPORT void graft_crowd_destroy(graft_crowd *crowd);

/* The executor for the most rows, for its ports and its report. It belongs to the crowd. */
GRAFT_EXPORT const graft_executor *graft_crowd_executor(const graft_crowd *crowd);

/* The axis that holds the rows of an input or an output, or -1 if it has none. */
GRAFT_EXPORT int32_t graft_crowd_axis(const graft_crowd *crowd, bool output, size_t index);

/* As graft_run, on dense tensors that have `rows` rows, from 0 to the most. It allocates only when
 * a backend fails. The state of the other rows stays as it is. */
GRAFT_EXPORT graft_status graft_crowd_run(graft_crowd *crowd, size_t rows,
                                          const graft_input *inputs, size_t input_count,
                                          const graft_output *outputs, size_t output_count,
                                          graft_error *error);

/* The state of an input, as a dense tensor of the most rows, or NULL if it is not state. Between
 * runs the host may read and write it, as to clear a new row or move one. */
GRAFT_EXPORT void *graft_crowd_state(graft_crowd *crowd, size_t input);

#ifdef __cplusplus
}
#endif
#endif
