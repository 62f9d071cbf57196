/* What posix.c offers to linux.c, macos.c and wasm.c. */
#ifndef GRAFT_POSIX_H
#define GRAFT_POSIX_H

#include "base/os/os.h"

/* Both fill `cause` and return false. */
bool graft_posix_because(os_cause *cause, const char *text);
bool graft_posix_because_of_errno(os_cause *cause);

/* pthread_create, for a thread that takes none of the host's signals. */
bool graft_posix_thread_create(os_thread *thread, const pthread_attr_t *attributes,
                               void *(*body)(void *), void *argument);

/* dlopen, leaving the host's floating-point modes as they were. */
void *graft_posix_library_open(const char *name, os_cause *cause);

#endif
