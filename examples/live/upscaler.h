/* The demo's use of Graft. Every call here belongs to the frame thread and none makes it wait:
 * whatever allocates, plans or frees happens on a planner thread. */
#ifndef LIVE_UPSCALER_H
#define LIVE_UPSCALER_H

#include "journal.h"

#include <graft/graft.h>

enum { UPSCALE = 2, PIXEL_BYTES = 4 };

/* What the user can ask for. */
typedef struct settings {
    int width, height;    /* of the small frame */
    unsigned skipped;     /* backends passed over at the head of the order; wraps round */
    bool deny_transposed; /* keep transposed convolutions from the best backend */
    bool inject_failure;  /* once: put the faulty plugin first */
    bool reload;          /* once: load the plugins' files afresh */
} settings;

/* An executor and all that changes with it, so that one pointer switches everything. */
typedef struct pipeline {
    settings made_for;
    graft_executor *executor;
    graft_report *report;
    unsigned char *small, *large; /* RGBA, tightly packed */
    bool running;                 /* a frame is under way, and both buffers are in use */
    bool failed;                  /* waits for graft_recover */
} pipeline;

typedef struct upscaler upscaler;

/* NULL, with the cause in `error`, if it cannot start. `events` must outlive it. */
upscaler *upscaler_create(const char *graph_path, settings first, journal *events,
                          graft_error *error);
void upscaler_destroy(upscaler *self);

/* The settings to move to. Call upscaler_request after changing them. */
settings *upscaler_wanted(upscaler *self);
void upscaler_request(upscaler *self);

/* Call once a frame. Gives the pipeline to use until the next call, or NULL while it recovers. */
pipeline *upscaler_begin_frame(upscaler *self);

/* Whether every request and failure has been dealt with. */
bool upscaler_is_settled(const upscaler *self);

/* Works on `small` for about that long. True once `large` holds its result. */
bool pipeline_advance(pipeline *active, uint32_t microseconds);

#endif
