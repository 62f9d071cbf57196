#include "files.h"

#include "text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 1 << 16 };

/* A stream does not tell its size, and may have no end. */
static const size_t stream_limit = (size_t)1 << 30;

bool file_error(const char *verb, const char *path, graft_error *error) {
    return error_set(error, "%s: cannot %s: %s", path, verb, strerror(errno));
}

typedef bool wanted_fn(const unsigned char *start, size_t size);

static bool read_to_end(FILE *stream, wanted_fn *is_wanted, file_view *view) {
    uint64_t size = 0;
    bool regular = system_file_size(stream, &size);
    if (size >= SIZE_MAX) {
        errno = EFBIG;
        return false;
    }
    void *mapping = regular && is_wanted ? system_map(stream, (size_t)size) : NULL;
    if (mapping) {
        *view = (file_view){mapping, (size_t)size, true};
        return true;
    }
    for (size_t capacity = regular ? (size_t)size + 1 : FIRST_CAPACITY;; capacity *= 2) {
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
    FILE *stream = system_open(path);
    if (!stream)
        return file_error("read", path, error);
    bool done = read_to_end(stream, is_wanted, view);
    if (!done) {
        file_error("read", path, error);
        free(view->bytes);
        *view = (file_view){0};
    }
    fclose(stream);
    return done;
}

void file_view_close(const file_view *view) {
    if (view->mapped)
        system_unmap(view->bytes, view->size);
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

bool file_wants_any(const unsigned char *start, size_t size) {
    (void)start, (void)size;
    return true;
}

bool file_holds(const char *path, const void *bytes, size_t size) {
    file_view view;
    graft_error ignored;
    if (system_path_kind(path) != PATH_IS_FILE ||
        !file_view_open(path, file_wants_any, &view, &ignored))
        return false;
    bool same = view.size == size && (!size || memcmp(view.bytes, bytes, size) == 0);
    file_view_close(&view);
    return same;
}

size_t file_peek(const char *path, unsigned char *bytes, size_t capacity) {
    FILE *stream = system_path_kind(path) == PATH_IS_FILE ? system_open(path) : NULL;
    if (!stream)
        return 0;
    size_t size = fread(bytes, 1, capacity, stream);
    fclose(stream);
    return size;
}

const char *path_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr(PATH_SEPARATORS, name[-1]))
        name--;
    return name;
}

bool file_make_folders(const char *folder, graft_error *error) {
    char path[PATH_BYTES];
    for (size_t end = 1; end <= strlen(folder); end++) {
        snprintf(path, sizeof path, "%.*s", (int)end, folder);
        /* A drive or a server's name cannot be made, so only the last failure counts. */
        if (strchr(PATH_SEPARATORS, folder[end]) && !system_make_folder(path) && !folder[end]) {
            int cause = errno;
            if (system_path_kind(path) != PATH_IS_FOLDER)
                return error_set(error, "cannot make the folder %s: %s", path, strerror(cause));
        }
    }
    return true;
}

bool output_commit(output_file *file, graft_error *error) {
    return output_commit_all(file, 1, error);
}
