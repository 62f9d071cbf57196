/* A model's bytes and its external data. Each failure fails the job. */
#ifndef GRAFT_ONNX_FILES_H
#define GRAFT_ONNX_FILES_H

#include "base/os/os.h"
#include "job.h"

typedef struct onnx_file {
    const char *path; /* NULL while closed, and for a model in the host's memory */
    os_file opened;
    uint64_t size;
    const uint8_t *bytes; /* once mapped */
} onnx_file;

/* Opens a regular file. `path` is not copied. */
bool onnx_file_open(onnx_job *job, const char *path, onnx_file *file);
bool onnx_file_map(onnx_job *job, onnx_file *file);
bool onnx_file_read(onnx_job *job, const onnx_file *file, uint64_t offset, void *to, size_t size);
void onnx_file_close(onnx_file *file);

/* The real path of the file that a model calls `location`, in the job's memory; NULL if there is
 * none, if it lies outside the model's folder, or if `model_path` is NULL. */
const char *onnx_file_beside(onnx_job *job, const char *model_path, const char *location);

#endif
