/* Reads whole files, and writes files that appear whole or not at all. */
#ifndef GRAFT_TOOLS_FILES_H
#define GRAFT_TOOLS_FILES_H

#include <graft/graft.h>
#include <stdio.h>

/* Reads a file or a pipe into memory that the caller frees. Messages here name the path. */
bool file_read(const char *path, unsigned char **bytes, size_t *size, graft_error *error);

/* A file's bytes, of which only those that are looked at take memory. */
typedef struct file_view {
    unsigned char *bytes; /* read only */
    size_t size;
    bool mapped;
} file_view;

/* A pipe is read to its end, unless `is_wanted` declines how it starts. */
bool file_view_open(const char *path, bool (*is_wanted)(const unsigned char *start, size_t size),
                    file_view *view, graft_error *error);
void file_view_close(const file_view *view);

/* Reads the start of a regular file. Returns 0 for anything else, and leaves a pipe unread. */
size_t file_peek(const char *path, unsigned char *bytes, size_t capacity);

/* True for a device or a pipe, such as /dev/stdout. */
bool file_is_stream(const char *path);

/* Tells before a long job whether its result could be written. */
bool file_check_writable(const char *path, graft_error *error);

/* A file that is written under a temporary name beside its place. */
typedef struct output_file {
    FILE *stream;
    const char *path;
    char *target;    /* `path` with symbolic links followed */
    char *temporary; /* NULL for a stream, which is written directly */
} output_file;

/* Open, write to `stream`, close, commit. Closing several before committing any keeps a full disk
 * from replacing only some. Always end with discard, which removes what was not committed. */
bool output_open(output_file *file, const char *path, graft_error *error);
bool output_close(output_file *file, graft_error *error);
bool output_commit(output_file *file, graft_error *error);
void output_discard(output_file *file);

#endif
