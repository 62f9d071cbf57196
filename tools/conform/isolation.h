/* What `graft conform` needs of the operating system to watch a plugin that may misbehave. */
#ifndef GRAFT_CONFORM_ISOLATION_H
#define GRAFT_CONFORM_ISOLATION_H

#include <graft/graft.h>

/* One end of a two-way stream of bytes. A fault handler may send and receive. */
typedef intptr_t channel;

bool channel_pair(channel ends[2]);
bool channel_send(channel end, const void *data, size_t bytes);
void channel_close(channel end);

/* Returns how many bytes came: 0 if none did in time, and -1 once the other end is closed. */
ptrdiff_t channel_receive(channel end, void *data, size_t most, int milliseconds);

/* Like fork: both processes return, joined by `link`, and `*child` is 0 in the new one. That one
 * prints only to standard error, crashes without a dialog or a core file, and dies with its parent.
 * On Windows it gets here by running the same command line, so call this before any other work. */
bool process_split(intptr_t *child, channel *link, graft_error *error);

/* Kills the child if it still runs, and says how it ended. */
void process_stop(intptr_t child, graft_error *how);

/* Ends the new process, and runs no exit handlers. */
_Noreturn void process_exit(int status);

size_t page_bytes(void);

/* Whole pages that cannot be touched yet; or NULL. */
void *pages_create(size_t bytes);
void pages_destroy(void *pages, size_t bytes);
bool pages_allow(void *pages, size_t bytes, bool allowed);

/* Whether a thread that goes on after a fault has all its registers back. */
bool faults_keep_registers(void);

/* Calls `first` here and `second` on a new thread, and returns when both have. Meanwhile `on_fault`
 * gets the address of each bad access: true repeats the access, and false lets it crash. Returns
 * false if there is no thread to be had. */
bool run_catching_faults(void (*first)(void), void (*second)(void),
                         bool (*on_fault)(void *address));

#endif
