/* Reads whole files, and writes files that appear whole or not at all. */
#ifndef GRAFT_TOOLS_FILES_H
#define GRAFT_TOOLS_FILES_H

#include "signals.h"
#include "system.h"

#include <graft/graft.h>
#include <stdio.h>

/* What follows the folder. */
const char *path_name(const char *path);

/* Sets "PATH: cannot VERB: " and errno's words, and returns false. */
bool file_error(const char *verb, const char *path, graft_error *error);

/* Makes a folder and those above it, where they are missing. */
bool file_make_folders(const char *folder, graft_error *error);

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
bool file_wants_any(const unsigned char *start, size_t size);
void file_view_close(const file_view *view);

/* True for a regular file that holds exactly these bytes. */
bool file_holds(const char *path, const void *bytes, size_t size);

/* Reads the start of a regular file. Returns 0 for anything else, and leaves a pipe unread. */
size_t file_peek(const char *path, unsigned char *bytes, size_t capacity);

/* True for a device, a pipe, or a file that the command was given open, such as /dev/stdout. */
bool file_is_stream(const char *path);

/* The absolute path, with links followed. The file need not exist, but its folder must. */
bool file_locate(const char *path, char target[PATH_BYTES]);

/* True if writing one path would replace what was written to the other. */
bool file_is_same_place(const char *path, const char *other);

/* Tells before a long job whether its result could be written. */
bool file_check_writable(const char *path, graft_error *error);

/* A file that takes its place only once it is complete. It must not be moved while open. */
typedef struct output_file {
    FILE *stream;
    const char *path;
    char *target; /* `path` with symbolic links followed; NULL for a stream, written directly */
    temporary_file temporary; /* its name meanwhile, if it has one */
    bool is_new;
} output_file;

/* Open, write to `stream`, close, commit. Files that are committed together take their places all
 * or none, and zeroed ones among them are passed over. Always end with discard, which removes what
 * was not committed. */
bool output_open(output_file *file, const char *path, graft_error *error);
bool output_close(output_file *file, graft_error *error);
bool output_commit(output_file *file, graft_error *error);
bool output_commit_all(output_file *files, size_t count, graft_error *error);
void output_discard(output_file *file);

#endif
