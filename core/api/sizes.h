/* Executors of one graph and one set of options at several sizes, for tiles and crowds. */
#ifndef GRAFT_API_SIZES_H
#define GRAFT_API_SIZES_H

#include "api/executor.h"
#include "program/reach.h"

typedef struct size_family {
    graft_graph *graph;
    region memory;
    graft_executor_options options; /* with no state */
    graft_binding *bindings;        /* of `options`, each with its name and an input's shape */
    const char **states;            /* for each port, the name of its partner, or NULL */
    size_t port_count;
    graft_executor *tuned_for; /* holds `inherited`; NULL if that is not in use */
    tuning inherited;          /* in place of the options' text */
} size_family;

/* Fills a zeroed family, which must be closed even if this fails. It holds the graph. */
bool graft_family_open(size_family *family, graft_graph *graph,
                       const graft_executor_options *options, fault *raised);

/* `holder` is the block of the runtime's heap that the family lies in, and goes with it. */
void graft_family_close(size_family *family, void *holder);

/* Gives the inputs this size on their `axes`, where those are not -1. */
void graft_family_resize(size_family *family, const int *axes, int64_t size);

/* If the options' tuning fits the sizes that the bindings have now, it serves all sizes from then
 * on, as `inherited`. */
bool graft_family_take_tuning(size_family *family, fault *raised);

/* At the sizes that the bindings have now. UP_TO_PROGRAM leaves the nodes as they are written, as
 * tracing needs them. NULL on failure. */
graft_executor *graft_family_make(size_family *family, extent how_far, graft_buffer lent,
                                  fault *raised);

/* For a caller's buffer that Graft copies. The port's `bytes` are not looked at. */
bool graft_check_buffer(const graft_port *port, graft_input given, size_t needed, fault *raised);

#endif
