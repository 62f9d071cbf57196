#include "interrupt.h"

#include "../common/text.h"
#include "isolation.h"

#include <stdatomic.h>

/* The second call may need a lock that the first one holds. Then both go on. */
enum { MOST_WAIT_MILLISECONDS = 500 };

enum { FIRST, SECOND };

/* A fault handler takes no argument of ours. */
static struct {
    const interruption *plan;
    size_t page_bytes;
    channel ends[2];
    atomic_bool second_is_running;
} active;

static void *page_of(const void *address) {
    return (char *)address - (uintptr_t)address % active.page_bytes;
}

static void allow_traps(bool allowed) {
    for (size_t i = 0; i < active.plan->trap_count; i++)
        pages_allow(page_of(active.plan->traps[i]), active.page_bytes, allowed);
}

static void run_first(void) {
    allow_traps(false);
    active.plan->first(active.plan->argument);
    allow_traps(true);
    channel_close(active.ends[FIRST]);
}

static void serve_second(void) {
    char byte;
    ptrdiff_t received;
    while ((received = channel_receive(active.ends[SECOND], &byte, 1, MOST_WAIT_MILLISECONDS)) >= 0)
        if (received) {
            active.plan->second(active.plan->argument);
            channel_send(active.ends[SECOND], &byte, 1);
        }
}

static void wait_for_second(void) {
    char byte = 0;
    if (!atomic_exchange(&active.second_is_running, true) &&
        channel_send(active.ends[FIRST], &byte, 1) &&
        channel_receive(active.ends[FIRST], &byte, 1, MOST_WAIT_MILLISECONDS) == 1)
        atomic_store(&active.second_is_running, false);
}

static bool on_fault(void *address) {
    for (size_t i = 0; i < active.plan->trap_count; i++)
        if (page_of(active.plan->traps[i]) == page_of(address)) {
            pages_allow(page_of(address), active.page_bytes, true);
            wait_for_second();
            return true;
        }
    return false;
}

void run_interrupted(const interruption *plan) {
    active.plan = plan;
    active.page_bytes = page_bytes();
    atomic_store(&active.second_is_running, false);
    if (!channel_pair(active.ends) || !run_catching_faults(run_first, serve_second, on_fault))
        process_exit(complain(EXIT_FAILED, "cannot start a thread for a second executor"));
    channel_close(active.ends[SECOND]);
}
