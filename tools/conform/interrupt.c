#define _DEFAULT_SOURCE
#include "interrupt.h"

#include "../common/text.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* The second call may need a lock that the first one holds. Then both go on. */
enum { MOST_WAIT_MILLISECONDS = 500 };

enum { FIRST, SECOND };

/* A signal handler takes no argument of ours. */
static struct {
    const interruption *plan;
    size_t page_bytes;
    int sockets[2];
    atomic_bool second_is_running;
    struct sigaction previous;
} active;

static void *page_of(const void *address) {
    return (char *)address - (uintptr_t)address % active.page_bytes;
}

static void protect_traps(int access) {
    for (size_t i = 0; i < active.plan->trap_count; i++)
        mprotect(page_of(active.plan->traps[i]), active.page_bytes, access);
}

static void *serve_second(void *unused) {
    for (char byte; recv(active.sockets[SECOND], &byte, 1, 0) == 1;) {
        active.plan->second(active.plan->argument);
        send(active.sockets[SECOND], &byte, 1, MSG_NOSIGNAL);
    }
    return unused;
}

static void wait_for_second(void) {
    char byte = 0;
    struct pollfd done = {.fd = active.sockets[FIRST], .events = POLLIN};
    if (!atomic_exchange(&active.second_is_running, true) &&
        send(done.fd, &byte, 1, MSG_NOSIGNAL) == 1 && poll(&done, 1, MOST_WAIT_MILLISECONDS) == 1 &&
        recv(done.fd, &byte, 1, 0) == 1)
        atomic_store(&active.second_is_running, false);
}

/* Returning repeats the access. If it was not to a trap, it then crashes as it should. */
static void on_fault(int number, siginfo_t *fault, void *context) {
    (void)context;
    int saved = errno;
    size_t i = 0;
    while (i < active.plan->trap_count && page_of(active.plan->traps[i]) != page_of(fault->si_addr))
        i++;
    if (i < active.plan->trap_count) {
        mprotect(page_of(fault->si_addr), active.page_bytes, PROT_READ | PROT_WRITE);
        wait_for_second();
    } else {
        sigaction(number, &active.previous, NULL);
    }
    errno = saved;
}

void run_interrupted(const interruption *plan) {
    active.plan = plan;
    active.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    atomic_store(&active.second_is_running, false);
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, active.sockets) != 0 ||
        pthread_create(&thread, NULL, serve_second, NULL) != 0)
        _exit(complain(EXIT_FAILED, "cannot start a thread for a second executor"));
    struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &handler, &active.previous);
    protect_traps(PROT_NONE);
    plan->first(plan->argument);
    protect_traps(PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &active.previous, NULL);
    close(active.sockets[FIRST]);
    pthread_join(thread, NULL);
    close(active.sockets[SECOND]);
}
