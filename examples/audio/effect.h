/* A mono model as an audio effect, for buffers of any length. The model's first input and output
 * are the sound. Each later input is state, which the output in the same place renews. */
#ifndef EFFECT_H
#define EFFECT_H

#include <graft/graft.h>

/* One channel's. With every member zero, it passes sound through. */
typedef struct audio_effect {
    graft_executor *executor;
    size_t ports;
    float *in, *out; /* a block of each */
    size_t block, filled;
    uint32_t latency; /* in samples: the first of a block waits for the last */
    bool bypassed;    /* sound passes through, with the same latency */
} audio_effect;

/* `block` serves where the model leaves its length open. On failure the effect is all zeros. */
graft_status effect_open(audio_effect *effect, graft_graph *graph, int64_t block,
                         graft_error *error);
void effect_close(audio_effect *effect);

/* The next two are for the audio thread. If the graph's runtime has one thread, they allocate
 * nothing, take no lock and make no system call. */

/* `out` may be `in`. If the model fails, this says so once and bypasses it. */
graft_status effect_process(audio_effect *effect, const float *in, float *out, size_t samples,
                            graft_error *error);

/* Forgets all sound, and ends a bypass. */
void effect_reset(audio_effect *effect);

#endif
