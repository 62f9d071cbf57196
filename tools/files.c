#define _XOPEN_SOURCE 700
#include "files.h"

#include "text.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_CAPACITY = 1 << 16 };

/* A stream does not tell its size, and may have no end. */
static const size_t stream_limit = (size_t)1 << 30;

static bool cannot(const char *verb, const char *path, graft_error *error) {
    return error_set(error, "%s: cannot %s: %s", path, verb, strerror(errno));
}

typedef bool wanted_fn(const unsigned char *start, size_t size);

static bool read_to_end(FILE *stream, wanted_fn *is_wanted, file_view *view) {
    struct stat info;
    bool regular = fstat(fileno(stream), &info) == 0 && S_ISREG(info.st_mode);
    void *mapping = regular && is_wanted ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE,
                                                fileno(stream), 0)
                                         : MAP_FAILED;
    if (mapping != MAP_FAILED) {
        *view = (file_view){mapping, (size_t)info.st_size, true};
        return true;
    }
    for (size_t capacity = regular ? (size_t)info.st_size + 1 : FIRST_CAPACITY;; capacity *= 2) {
        if (!regular && capacity > stream_limit) {
            errno = EFBIG;
            return false;
        }
        unsigned char *larger = realloc(view->bytes, capacity);
        if (!larger)
            return false;
        view->bytes = larger;
        view->size += fread(view->bytes + view->size, 1, capacity - view->size, stream);
        if (view->size < capacity || (is_wanted && !is_wanted(view->bytes, view->size)))
            return !ferror(stream);
    }
}

/* Without `is_wanted`, the bytes are always the caller's to free. */
bool file_view_open(const char *path, wanted_fn *is_wanted, file_view *view, graft_error *error) {
    *view = (file_view){0};
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return cannot("read", path, error);
    bool done = read_to_end(stream, is_wanted, view);
    if (!done) {
        cannot("read", path, error);
        free(view->bytes);
        *view = (file_view){0};
    }
    fclose(stream);
    return done;
}

void file_view_close(const file_view *view) {
    if (view->mapped)
        munmap(view->bytes, view->size);
    else
        free(view->bytes);
}

bool file_read(const char *path, unsigned char **bytes, size_t *size, graft_error *error) {
    file_view view;
    bool done = file_view_open(path, NULL, &view, error);
    *bytes = view.bytes;
    *size = view.size;
    return done;
}

size_t file_peek(const char *path, unsigned char *bytes, size_t capacity) {
    FILE *stream = file_is_stream(path) ? NULL : fopen(path, "rb");
    if (!stream)
        return 0;
    size_t size = fread(bytes, 1, capacity, stream);
    fclose(stream);
    return size;
}

bool file_is_stream(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

bool file_check_writable(const char *path, graft_error *error) {
    struct stat info;
    if (stat(path, &info) == 0) {
        errno = EISDIR;
        return (!S_ISDIR(info.st_mode) && access(path, W_OK) == 0) || cannot("write", path, error);
    }
    char *copy = errno == ENOENT ? strdup(path) : NULL;
    bool writable =
        (copy && access(dirname(copy), W_OK | X_OK) == 0) || cannot("write", path, error);
    free(copy);
    return writable;
}

/* Those of the file that is replaced, or else those that any new file would get. */
static mode_t permissions_for(const char *target) {
    struct stat info;
    if (stat(target, &info) == 0)
        return info.st_mode & 0777;
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static FILE *open_temporary(output_file *file) {
    static const char pattern[] = ".graft-XXXXXX";
    const char *slash = strrchr(file->target, '/');
    size_t folder_length = slash ? (size_t)(slash + 1 - file->target) : 0;
    char *name = malloc(folder_length + sizeof pattern);
    if (!name)
        return NULL;
    memcpy(name, file->target, folder_length);
    memcpy(name + folder_length, pattern, sizeof pattern);
    int descriptor = mkstemp(name);
    if (descriptor < 0) {
        free(name);
        return NULL;
    }
    file->temporary = name;
    /* Some file systems have no permissions, and the file is good without them. */
    (void)fchmod(descriptor, permissions_for(file->target));
    FILE *stream = fdopen(descriptor, "wb");
    if (!stream)
        close(descriptor);
    return stream;
}

bool output_open(output_file *file, const char *path, graft_error *error) {
    *file = (output_file){.path = path};
    if (!file_check_writable(path, error))
        return false;
    if (file_is_stream(path)) {
        file->stream = fopen(path, "wb");
    } else {
        file->target = realpath(path, NULL);
        if (!file->target)
            file->target = strdup(path);
        if (file->target)
            file->stream = open_temporary(file);
    }
    return file->stream || cannot("write", path, error);
}

bool output_close(output_file *file, graft_error *error) {
    FILE *stream = file->stream;
    file->stream = NULL;
    bool whole = fflush(stream) == 0 && !ferror(stream) &&
                 (!file->temporary || fsync(fileno(stream)) == 0 || errno == EINVAL);
    if (!whole)
        cannot("write", file->path, error);
    if (fclose(stream) != 0 && whole)
        return cannot("write", file->path, error);
    return whole;
}

bool output_commit(output_file *file, graft_error *error) {
    if (file->temporary && rename(file->temporary, file->target) != 0)
        return cannot("write", file->path, error);
    free(file->temporary);
    file->temporary = NULL;
    return true;
}

void output_discard(output_file *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->target);
    *file = (output_file){0};
}
