/* What every stage of one import shares: its memory, and how it has gone so far. */
#ifndef GRAFT_ONNX_JOB_H
#define GRAFT_ONNX_JOB_H

#include "text.h"

#define ONNX_COUNT(array) (sizeof(array) / sizeof *(array))

#define ONNX_NO_MEMORY "out of memory, or past the runtime's memory limit"

enum { ONNX_ALIGNMENT = 64, ONNX_MAX_DEPTH = 32 };

typedef struct onnx_job {
    const graft_host *host;
    const char *name;    /* the message begins with it, unless it is NULL */
    graft_status status; /* the first failure, which ends the import */
    onnx_text message;
    struct onnx_block *blocks;
    size_t room; /* left in the newest block */
} onnx_job;

static inline onnx_job onnx_job_on(const graft_host *host) {
    return (onnx_job){.host = host, .message = {.host = host}};
}

void onnx_job_free(onnx_job *job);

/* Keeps the first failure only. Returns false, for a caller to return in turn. */
GRAFT_PRINTF(3, 4) bool onnx_fail(onnx_job *job, graft_status status, const char *format, ...);

/* Fails the job if `text` could not hold what was written to it. */
bool onnx_check_text(onnx_job *job, const onnx_text *text);

/* Fails the job if that is more nodes than libgraft loads. */
bool onnx_check_node_count(onnx_job *job, size_t count);

/* Fails the job if subgraphs and functions may not lie that deep in each other. */
bool onnx_check_depth(onnx_job *job, size_t depth);

/* Zeroed memory that lasts until onnx_job_free; or NULL, once the job has failed. */
void *onnx_allocate(onnx_job *job, size_t count, size_t size);

/* The same, but aligned to ONNX_ALIGNMENT, and the caller releases it to the host. */
void *onnx_allocate_apart(onnx_job *job, size_t size);

/* A string in the job's memory; or "", once the job has failed. */
GRAFT_PRINTF(2, 3) const char *onnx_format(onnx_job *job, const char *format, ...);
GRAFT_PRINTF(2, 0) const char *onnx_vformat(onnx_job *job, const char *format, va_list arguments);

#endif
