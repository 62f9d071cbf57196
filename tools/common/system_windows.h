/* What the command's files for Windows share. */
#ifndef GRAFT_TOOLS_SYSTEM_WINDOWS_H
#define GRAFT_TOOLS_SYSTEM_WINDOWS_H

#include "../../core/base/os/windows_paths.h"
#include "system.h"

/* Sets errno from the last error, and returns false. */
bool fail_with_last_error(void);

/* The descriptor that /dev/stdin, /dev/stdout or /dev/stderr stands for; else -1. */
int standard_descriptor(const char *path);

/* A binary stream that owns the handle; or NULL, as for INVALID_HANDLE_VALUE. */
FILE *stream_of_handle(HANDLE handle, bool writing);
HANDLE handle_of_stream(FILE *stream);

/* A file, a pipe or a device that exists, or a standard stream. */
FILE *open_existing(const char *path, bool writing);

#endif
