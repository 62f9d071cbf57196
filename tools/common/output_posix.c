/* The part of files.h that writes, for Linux. */
#define _GNU_SOURCE
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

static const char descriptors[] = "/proc/self/fd";

static bool is_device_or_pipe(const char *path) {
    return system_path_kind(path) == PATH_IS_STREAM;
}

/* Where a path leads once its links are followed. The file need not exist. */
typedef struct place {
    char folder[PATH_MAX], path[PATH_MAX];
    int descriptor; /* for a path such as /dev/stdout, the open file that it means; else -1 */
} place;

/* Unless `name` is absolute, it is taken to be in `folder`. */
static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    errno = ENAMETOOLONG;
    return (name[0] == '/' ? snprintf(path, PATH_MAX, "%s", name)
                           : snprintf(path, PATH_MAX, "%s/%s", folder, name)) < PATH_MAX;
}

static bool locate(const char *path, place *found) {
    char own[PATH_MAX], next[PATH_MAX], link[PATH_MAX];
    found->descriptor = -1;
    if (!join(next, ".", path))
        return false;
    for (int links = 0; links < MOST_LINKS; links++) {
        char *name = strrchr(next, '/');
        *name++ = '\0';
        if (!realpath(next[0] ? next : "/", found->folder) ||
            !join(found->path, found->folder, name))
            return false;
        ssize_t length = readlink(found->path, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        if (realpath(descriptors, own) && strcmp(found->folder, own) == 0) {
            found->descriptor = (int)strtol(name, NULL, 10);
            return true;
        }
        link[length] = '\0';
        if (!join(next, found->folder, link))
            return false;
    }
    errno = ELOOP;
    return false;
}

bool file_is_stream(const char *path) {
    place found;
    return is_device_or_pipe(path) || (locate(path, &found) && found.descriptor >= 0);
}

bool file_locate(const char *path, char target[PATH_BYTES]) {
    place found;
    return locate(path, &found) && snprintf(target, PATH_BYTES, "%s", found.path) < PATH_BYTES;
}

bool file_is_same_place(const char *path, const char *other) {
    place first, second;
    return locate(path, &first) && locate(other, &second) && strcmp(first.path, second.path) == 0;
}

static bool find_writable(const char *path, place *found) {
    if (!locate(path, found))
        return false;
    if (found->descriptor >= 0) {
        errno = EBADF;
        return (fcntl(found->descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
    }
    struct stat info;
    if (stat(path, &info) == 0) {
        errno = EISDIR;
        if (S_ISDIR(info.st_mode) || access(path, W_OK) != 0)
            return false;
    }
    return is_device_or_pipe(path) || access(found->folder, W_OK | X_OK) == 0;
}

bool file_check_writable(const char *path, graft_error *error) {
    place found;
    return find_writable(path, &found) || file_error("write", path, error);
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

/* Makes an empty file under a new name beside the target, and returns its descriptor or -1. Signals
 * must be held. */
static int create_temporary(output_file *file) {
    int folder_length = (int)(strrchr(file->target, '/') - file->target);
    char *name = NULL;
    if (asprintf(&name, "%.*s/.graft-XXXXXX", folder_length, file->target) < 0)
        return -1;
    int descriptor = mkstemp(name);
    if (descriptor < 0) {
        free(name);
        return -1;
    }
    file->temporary.path = name;
    signals_remove_on_exit(&file->temporary);
    return descriptor;
}

static void remove_temporary(output_file *file) {
    if (file->temporary.path)
        unlink(file->temporary.path);
    signals_forget(&file->temporary);
    free(file->temporary.path);
    file->temporary.path = NULL;
}

/* A file without a name vanishes however the process ends. NFS and FAT have no such files. */
static int open_beside(output_file *file, const place *where) {
    file->target = strdup(where->path);
    if (!file->target)
        return -1;
    int descriptor =
        access(descriptors, X_OK) == 0 ? open(where->folder, O_TMPFILE | O_WRONLY, 0600) : -1;
    if (descriptor < 0) {
        signals_hold();
        descriptor = create_temporary(file);
        signals_release();
    }
    /* Some file systems have no permissions, and the file is good without them. */
    if (descriptor >= 0)
        (void)fchmod(descriptor, permissions_for(file->target));
    return descriptor;
}

bool output_open(output_file *file, const char *path, graft_error *error) {
    *file = (output_file){.path = path};
    place where;
    if (!find_writable(path, &where))
        return file_error("write", path, error);
    /* Opening /dev/stdout anew would lose its position, and fails for a socket. */
    int descriptor = where.descriptor >= 0     ? dup(where.descriptor)
                     : is_device_or_pipe(path) ? open(path, O_WRONLY)
                                               : open_beside(file, &where);
    if (descriptor >= 0 && (file->stream = fdopen(descriptor, "wb")))
        return true;
    file_error("write", path, error);
    if (descriptor >= 0)
        close(descriptor);
    return false;
}

bool output_close(output_file *file, graft_error *error) {
    bool whole = fflush(file->stream) == 0 && !ferror(file->stream) &&
                 (!file->target || fsync(fileno(file->stream)) == 0 || errno == EINVAL);
    /* A file without a name lasts only while it is open. */
    if (whole && (!file->target || file->temporary.path)) {
        whole = fclose(file->stream) == 0;
        file->stream = NULL;
    }
    return whole || file_error("write", file->path, error);
}

static bool give_name(const output_file *file, const char *name) {
    char path[sizeof descriptors + 16];
    snprintf(path, sizeof path, "%s/%d", descriptors, fileno(file->stream));
    return linkat(AT_FDCWD, path, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool exchange(const output_file *file) {
    return renameat2(AT_FDCWD, file->temporary.path, AT_FDCWD, file->target, RENAME_EXCHANGE) == 0;
}

/* Where the file system allows it, what was there before keeps the temporary name. */
static bool put_in_place(output_file *file) {
    file->is_new = access(file->target, F_OK) != 0;
    if (!file->temporary.path) {
        if (file->is_new)
            return give_name(file, file->target);
        /* A link cannot replace a file, so it takes a name that was found to be free. */
        int descriptor = create_temporary(file);
        if (descriptor < 0 || close(descriptor) != 0 || unlink(file->temporary.path) != 0 ||
            !give_name(file, file->temporary.path))
            return false;
    }
    return exchange(file) || rename(file->temporary.path, file->target) == 0;
}

static void take_back(const output_file *file) {
    if (file->is_new)
        unlink(file->target);
    else
        exchange(file);
}

bool output_commit_all(output_file *files, size_t count, graft_error *error) {
    signals_hold();
    size_t placed = 0;
    while (placed < count && (!files[placed].target || put_in_place(&files[placed])))
        placed++;
    bool done = placed == count || file_error("write", files[placed].path, error);
    for (size_t i = 0; i < count; i++) {
        if (!done && i < placed && files[i].target)
            take_back(&files[i]);
        remove_temporary(&files[i]);
    }
    signals_release();
    return done;
}

void output_discard(output_file *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->temporary.path) {
        signals_hold();
        remove_temporary(file);
        signals_release();
    }
    free(file->target);
    *file = (output_file){0};
}
