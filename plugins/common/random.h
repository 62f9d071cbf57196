/* The numbers of the op `random`, which every backend must draw alike.
 *
 * The generator is Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2,
 * 3"). One call, keyed by the seed, turns a node's stream and the run's number into a key and half
 * a counter. The other half counts blocks of four elements, so any part of an output can be made
 * without the rest. */
#ifndef COMMON_RANDOM_H
#define COMMON_RANDOM_H

#include <graft/plugin.h>

#include <math.h>

enum { RANDOM_BLOCK = 4, PHILOX_ROUNDS = 10 };

/* Replaces the counter in `words` with random bits. */
static inline void random_philox(uint32_t words[RANDOM_BLOCK], uint32_t key_low,
                                 uint32_t key_high) {
    for (int i = 0; i < PHILOX_ROUNDS; i++) {
        uint64_t first = (uint64_t)words[0] * UINT32_C(0xD2511F53);
        uint64_t second = (uint64_t)words[2] * UINT32_C(0xCD9E8D57);
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key_low;
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key_high;
        words[3] = (uint32_t)first;
        key_low += UINT32_C(0x9E3779B9);
        key_high += UINT32_C(0xBB67AE85);
    }
}

/* One node's numbers in one run. */
typedef struct random_stream {
    uint32_t words[RANDOM_BLOCK]; /* the key, then the counter's upper half */
    bool normal;
    double offset, scale;
} random_stream;

static inline random_stream random_stream_of(const graft_node *node, const graft_call *call) {
    bool seeded = call->size >= offsetof(graft_call, run_number) + sizeof call->run_number;
    uint64_t seed = seeded ? call->seed : 0;
    uint64_t run = seeded ? call->run_number : 0;
    uint64_t id = (uint64_t)graft_attr_int(node, "stream");
    random_stream stream;
    stream.words[0] = (uint32_t)id;
    stream.words[1] = (uint32_t)(id >> 32);
    stream.words[2] = (uint32_t)run;
    stream.words[3] = (uint32_t)(run >> 32);
    random_philox(stream.words, (uint32_t)seed, (uint32_t)(seed >> 32));
    stream.normal = strcmp(graft_attr_string(node, "distribution"), "normal") == 0;
    stream.offset = graft_attr_float(node, stream.normal ? "mean" : "low");
    stream.scale = stream.normal ? graft_attr_float(node, "scale")
                                 : graft_attr_float(node, "high") - stream.offset;
    return stream;
}

/* Gives the elements from `RANDOM_BLOCK * block` on. An f16 output rounds them once more. */
static inline void random_block(const random_stream *stream, int64_t block,
                                float numbers[RANDOM_BLOCK]) {
    const double turn = 6.28318530717958647692;
    const double step = 1.0 / (1 << 24); /* f32 holds every multiple of it below 1 */
    uint32_t words[] = {(uint32_t)block, (uint32_t)(block >> 32), stream->words[2],
                        stream->words[3]};
    random_philox(words, stream->words[0], stream->words[1]);
    for (int i = 0; i < RANDOM_BLOCK; i += 2) {
        double a = (words[i] >> 8) * step;
        double b = (words[i + 1] >> 8) * step;
        if (stream->normal) { /* by the Box-Muller transform */
            double radius = sqrt(-2 * log(1 - a));
            a = radius * cos(turn * b);
            b = radius * sin(turn * b);
        }
        numbers[i] = (float)(stream->offset + stream->scale * a);
        numbers[i + 1] = (float)(stream->offset + stream->scale * b);
    }
}

#endif
