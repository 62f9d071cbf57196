#define _GNU_SOURCE
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

static bool cannot_read(onnx_job *job, const char *path, const char *cause) {
    return onnx_fail(job, GRAFT_IO_ERROR, "cannot read %s: %s", path, cause);
}

bool onnx_file_open(onnx_job *job, const char *path, onnx_file *file) {
    /* Without O_NONBLOCK, opening a named pipe would wait for ever. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return cannot_read(job, path, strerror(errno));
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return cannot_read(job, path, "it is not a regular file");
    }
    *file = (onnx_file){path, descriptor, (uint64_t)status.st_size, NULL};
    return true;
}

bool onnx_file_map(onnx_job *job, onnx_file *file) {
    void *bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (bytes == MAP_FAILED)
        return cannot_read(job, file->path, strerror(errno));
    file->bytes = bytes;
    return true;
}

bool onnx_file_read(onnx_job *job, const onnx_file *file, uint64_t offset, void *to, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return cannot_read(job, file->path, got ? strerror(errno) : "it ends too soon");
    }
    return true;
}

void onnx_file_close(onnx_file *file) {
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    if (file->path)
        close(file->descriptor);
    *file = (onnx_file){0};
}

/* Up to and including the last slash. */
static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

static bool resolve_beside(const char *path, const char *name, char real[PATH_MAX]) {
    char joined[PATH_MAX];
    errno = ENAMETOOLONG;
    int length = snprintf(joined, sizeof joined, "%.*s%s", (int)folder_length(path), path, name);
    return length < PATH_MAX && realpath(joined, real);
}

static bool lies_beside(const char *real, const char *path) {
    char folder[PATH_MAX];
    if (!resolve_beside(path, ".", folder))
        return false;
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(real, folder, length) == 0 && real[length] == '/';
}

static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return location[0] == '/';
}

const char *onnx_file_beside(onnx_job *job, const char *model_path, const char *location) {
    char real[PATH_MAX];
    char real_model[PATH_MAX];
    if (!climbs(location)) {
        if (!resolve_beside(model_path, location, real)) {
            onnx_fail(job, GRAFT_IO_ERROR,
                      "cannot read the external data \"%s\", which belongs beside the model: %s",
                      location, strerror(errno));
            return NULL;
        }
        /* In a download cache, the model and its data are both links into one other folder. */
        if (lies_beside(real, model_path) ||
            (realpath(model_path, real_model) && lies_beside(real, real_model)))
            return onnx_format(job, "%s", real);
    }
    onnx_fail(job, GRAFT_INVALID, "the external data \"%s\" lies outside the model's folder",
              location);
    return NULL;
}

void *onnx_allocate_weights(onnx_job *job, size_t size) {
    bool huge = size >= HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE_BYTES : ONNX_ALIGNMENT, size) != 0) {
        onnx_fail(job, GRAFT_OUT_OF_MEMORY, "out of memory for %zu bytes of weights", size);
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (huge)
        (void)madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory;
}
