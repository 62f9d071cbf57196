/* The command's calls to the operating system, which system_posix.c and system_windows.c make.
 * Paths are UTF-8, so never pass one to the C library. A call that fails sets errno. */
#ifndef GRAFT_TOOLS_SYSTEM_H
#define GRAFT_TOOLS_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32
#define PLUGIN_SUFFIX ".dll"
#define PATH_SEPARATORS "/\\:" /* what can end a folder; the colon does in C:name */
#define PATH_LIST_SEPARATOR ";"
#else
#define PLUGIN_SUFFIX ".so"
#define PATH_SEPARATORS "/"
#define PATH_LIST_SEPARATOR ":"
#endif

enum { PATH_BYTES = 4096 };

/* Call it first. It makes the standard streams binary, and a terminal take UTF-8 and escape
 * sequences. Returns the arguments in UTF-8, ended by NULL; or NULL without memory. */
char **system_start(char **argv);

/* A copy of an environment variable, or "" if it is not set; NULL without memory. */
char *system_variable(const char *name);

/* `alignment` is a power of two. Only system_release may free it. */
void *system_allocate(size_t bytes, size_t alignment);
void system_release(void *memory);

/* Tells that a block is about to be filled, which large pages make much faster. */
void system_will_fill(void *memory, size_t bytes);

/* Tells that the contents of a block no longer matter, so that the system may take its pages. */
void system_has_used(void *memory, size_t bytes);

double now_ms(void);
double system_memory_bytes(void);
bool system_is_terminal(FILE *stream);

typedef enum path_kind {
    PATH_IS_MISSING,
    PATH_IS_FILE,
    PATH_IS_FOLDER,
    PATH_IS_STREAM, /* a device or a pipe */
    PATH_IS_BROKEN_LINK
} path_kind;

/* Follows links. */
path_kind system_path_kind(const char *path);

/* Binary, and for reading. /dev/stdin works on every system. */
FILE *system_open(const char *path);

/* False unless the stream is a regular file. */
bool system_file_size(FILE *stream, uint64_t *bytes);

/* As fseek from the start, and ftell, past 2 GiB too. */
bool system_seek(FILE *stream, int64_t position);
int64_t system_tell(FILE *stream);

/* The start of a regular file, to read; or NULL. It outlasts the stream. */
void *system_map(FILE *stream, size_t bytes);
void system_unmap(void *mapping, size_t bytes);

bool system_make_folder(const char *path);

/* Calls `visit` with the name of each entry, "." and ".." too, in no order, until it returns false.
 */
bool system_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user);

typedef struct system_thread system_thread;

/* NULL on failure. Joining waits for `work` to return, and frees the thread. */
system_thread *system_thread_start(void (*work)(void *user), void *user);
void system_thread_join(system_thread *thread);

typedef struct system_semaphore system_semaphore;

/* It starts at 0. NULL on failure, which destroying accepts. A wait may end early. */
system_semaphore *system_semaphore_create(void);
void system_semaphore_post(system_semaphore *semaphore);
void system_semaphore_wait(system_semaphore *semaphore);
void system_semaphore_destroy(system_semaphore *semaphore);

#endif
