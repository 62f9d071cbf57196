/* Following axes through a program, to learn whether its work can be cut along them: into tiles of
 * a picture, or into the rows of a crowd. A piece gives the whole's result if it starts at a
 * multiple of `alignment`, has a size that differs from the whole's by such a multiple, and the
 * margins of its outputs are left out wherever it was cut. */
#ifndef GRAFT_PROGRAM_REACH_H
#define GRAFT_PROGRAM_REACH_H

#include "program/program.h"

/* What has become of the axis in one value. */
typedef struct trace {
    int64_t parts,
        step; /* it has `parts` positions for `step` of the inputs'; 0: it is not there */
    int axis;
    int64_t before, after; /* positions at each end that read beyond the inputs */
} trace;

typedef struct traced_axis {
    const program *bound; /* without rewrites */
    bool as_rows;         /* positions may not read each other, but may get random numbers */
    trace *traces;        /* by a value's index */
    int64_t alignment;
} traced_axis;

/* `axes` has one for each input's port value, or -1. Raises GRAFT_UNSUPPORTED, naming a node, if
 * the reach is unbounded. The caller has set `bound` and `as_rows`. */
bool graft_trace_axis(traced_axis *traced, const int *axes, region *from, fault *raised);

/* Raises likewise unless two programs do the same, but for inputs that are `longer` in `second`.
 * This finds what is computed from the size itself. */
bool graft_traces_agree(const traced_axis *first, const traced_axis *second, int64_t longer,
                        fault *raised);

static inline const trace *trace_of_port(const traced_axis *traced, size_t port) {
    return &traced->traces[traced->bound->port_values[port]->index];
}

static inline int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return -floor_div(-a, b);
}

int64_t graft_common_divisor(int64_t a, int64_t b);

#endif
