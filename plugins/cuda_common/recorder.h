/* What stands in for a stream while a step is recorded. The device's provider makes it, and any
 * plugin's cuda_launch_run adds to it. */
#ifndef CUDA_COMMON_RECORDER_H
#define CUDA_COMMON_RECORDER_H

#include "driver.h"

typedef struct cuda_recorder {
    graft_status (*add)(struct cuda_recorder *recorder, const CUDA_KERNEL_NODE_PARAMS *kernel,
                        graft_reason *reason);
} cuda_recorder;

/* A stream is a pointer to a struct, or else 0, 1 or 2 for a default stream. So it never has both
 * of these bits. */
enum { CUDA_RECORDER_MARK = 3 };

static inline void *cuda_recorder_as_queue(cuda_recorder *recorder) {
    return (char *)recorder + CUDA_RECORDER_MARK;
}

/* NULL if the queue is a stream. */
static inline cuda_recorder *cuda_recorder_of(void *queue) {
    return ((uintptr_t)queue & CUDA_RECORDER_MARK) == CUDA_RECORDER_MARK
               ? (void *)((char *)queue - CUDA_RECORDER_MARK)
               : NULL;
}

#endif
