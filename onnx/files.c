#include "files.h"

#include "base/path.h"

#include <string.h>

static bool cannot_read(onnx_job *job, const char *path, const os_cause *cause) {
    return onnx_fail(job, GRAFT_IO_ERROR, "cannot read %s: %s", path, cause->text);
}

bool onnx_file_open(onnx_job *job, const char *path, onnx_file *file) {
    os_file opened;
    os_cause cause;
    if (!graft_os_file_open(path, &opened, &cause))
        return cannot_read(job, path, &cause);
    *file = (onnx_file){path, opened, opened.bytes, NULL};
    return true;
}

bool onnx_file_map(onnx_job *job, onnx_file *file) {
    os_cause cause;
    if (file->path)
        file->bytes = graft_os_file_map(&file->opened, &cause);
    return file->bytes || cannot_read(job, file->path, &cause);
}

bool onnx_file_read(onnx_job *job, const onnx_file *file, uint64_t offset, void *to, size_t size) {
    os_cause cause;
    if (file->path)
        return graft_os_file_read(&file->opened, offset, to, size, &cause) ||
               cannot_read(job, file->path, &cause);
    memcpy(to, file->bytes + offset, size);
    return true;
}

void onnx_file_close(onnx_file *file) {
    if (file->path && file->bytes)
        graft_os_file_unmap(&file->opened, file->bytes);
    if (file->path)
        graft_os_file_close(&file->opened);
    *file = (onnx_file){0};
}

const char *onnx_file_beside(onnx_job *job, const char *model_path, const char *location) {
    if (!model_path) {
        onnx_fail(job, GRAFT_INVALID,
                  "it needs the external data \"%s\", so it must be loaded from its path",
                  location);
        return NULL;
    }
    path_search *found = onnx_allocate_apart(job, sizeof *found);
    if (!found)
        return NULL;
    os_cause cause;
    path_place place = graft_path_beside(model_path, location, found, &cause);
    const char *real = place == PATH_INSIDE ? onnx_format(job, "%s", found->real) : NULL;
    job->host->release(job->host, found);
    if (place == PATH_MISSING)
        onnx_fail(job, GRAFT_IO_ERROR,
                  "cannot read the external data \"%s\", which belongs beside the model: %s",
                  location, cause.text);
    if (place == PATH_OUTSIDE)
        onnx_fail(job, GRAFT_INVALID, "the external data \"%s\" lies outside the model's folder",
                  location);
    return real;
}
