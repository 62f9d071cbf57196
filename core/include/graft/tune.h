/* Choosing backends by measuring them on this machine; see docs/tuning.md. */
#ifndef GRAFT_TUNE_H
#define GRAFT_TUNE_H

#include "graft.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct graft_tune_options {
    uint32_t size;
    uint32_t milliseconds; /* the most that it should take; 0: ten seconds */

    /* Typical values, as dense tensors in host memory, whatever the bindings say. An input that has
     * no data here gets floats from 0 to 1, or integers that are 0 or 1. */
    const graft_input *inputs;
    size_t input_count;

    /* Called often, on the calling thread, with the share of the time that is spent. Returning
     * false ends the call with GRAFT_CANCELLED. May be NULL. */
    bool (*progress)(void *user, double share);
    void *user;
} graft_tune_options;

typedef struct graft_tuning {
    uint32_t size;
    const char *text;    /* to store, and to give as graft_executor_options.tuning */
    const char *summary; /* for people: a line on each candidate, and one on the choice */
} graft_tuning;

/* Times the ways to place the graph of `like`, with its shapes and options, and checks their
 * results. It works on executors of its own, so it may be called from any thread while `like` runs,
 * and it never changes `like`. The caller owns the result. */
GRAFT_EXPORT graft_status graft_tune(const graft_executor *like, const graft_tune_options *options,
                                     graft_tuning **tuning, graft_error *error);

GRAFT_EXPORT void graft_tuning_destroy(graft_tuning *tuning);

#ifdef __cplusplus
}
#endif
#endif
