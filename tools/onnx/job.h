/* What every stage of one import shares: its memory, and how it has gone so far. */
#ifndef GRAFT_TOOLS_ONNX_JOB_H
#define GRAFT_TOOLS_ONNX_JOB_H

#include "text.h"

#define ONNX_COUNT(array) (sizeof(array) / sizeof *(array))

/* Starts as zeros. */
typedef struct onnx_job {
    graft_status status; /* the first failure, which ends the import */
    onnx_text message;
    struct onnx_block *blocks;
    size_t room; /* left in the newest block */
} onnx_job;

/* Keeps the first failure only. Returns false, for a caller to return in turn. */
GRAFT_PRINTF(3, 4) bool onnx_fail(onnx_job *job, graft_status status, const char *format, ...);

/* Fails the job if `text` could not hold what was written to it. */
bool onnx_check_text(onnx_job *job, const onnx_text *text);

/* Fails the job if that is more nodes than libgraft loads. */
bool onnx_check_node_count(onnx_job *job, size_t count);

/* Zeroed memory that lasts until onnx_free_memory; or NULL, once the job has failed. */
void *onnx_allocate(onnx_job *job, size_t count, size_t size);

/* A string in the job's memory; or "", once the job has failed. */
GRAFT_PRINTF(2, 3) const char *onnx_format(onnx_job *job, const char *format, ...);

void onnx_free_memory(onnx_job *job);

#endif
