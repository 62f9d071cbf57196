/* The importer's jobs and texts on the C library's heap, so that `free` serves for a text's data.
 */
#ifndef GRAFT_TESTS_ONNX_PLAIN_MEMORY_H
#define GRAFT_TESTS_ONNX_PLAIN_MEMORY_H

#include "onnx/job.h"

#include <stdlib.h>

static inline void *plain_allocate(const graft_host *host, size_t bytes) {
    (void)host;
    return calloc(1, bytes);
}

static inline void plain_release(const graft_host *host, void *memory) {
    (void)host;
    free(memory);
}

static inline onnx_text plain_text(void) {
    static const graft_host host = {sizeof host, plain_allocate, plain_release, NULL, NULL};
    return (onnx_text){.host = &host};
}

static inline onnx_job plain_job(void) {
    return onnx_job_on(plain_text().host);
}

#endif
