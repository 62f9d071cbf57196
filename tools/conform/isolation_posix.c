#define _DEFAULT_SOURCE
#include "isolation.h"

#include "../common/text.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

bool channel_pair(channel ends[2]) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        return false;
    ends[0] = sockets[0];
    ends[1] = sockets[1];
    return true;
}

bool channel_send(channel end, const void *data, size_t bytes) {
    for (const char *next = data; bytes;) {
        ssize_t sent = send((int)end, next, bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        next += sent > 0 ? sent : 0;
        bytes -= sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

ptrdiff_t channel_receive(channel end, void *data, size_t most, int milliseconds) {
    struct pollfd ready = {.fd = (int)end, .events = POLLIN};
    int count;
    while ((count = poll(&ready, 1, milliseconds)) < 0 && errno == EINTR)
        continue;
    if (count == 0)
        return 0;
    ssize_t received = recv(ready.fd, data, most, 0);
    return received > 0 ? received : -1;
}

void channel_close(channel end) {
    close((int)end);
}

bool process_split(intptr_t *child, channel *link, graft_error *error) {
    channel ends[2];
    if (!channel_pair(ends))
        return error_set(error, "cannot connect to a new process: %s", strerror(errno));
    fflush(NULL);
    pid_t process = fork();
    int cause = errno;
    channel_close(ends[process != 0]);
    *link = ends[process == 0];
    if (process < 0) {
        channel_close(*link);
        return error_set(error, "cannot start a process: %s", strerror(cause));
    }
    if (process == 0) {
        const struct rlimit no_core = {0, 0};
        setrlimit(RLIMIT_CORE, &no_core);
        dup2(STDERR_FILENO, STDOUT_FILENO);
#ifdef __linux__
        prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    }
    *child = process;
    return true;
}

void process_stop(intptr_t child, graft_error *how) {
    int status = 0;
    kill((pid_t)child, SIGKILL);
    while (waitpid((pid_t)child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        error_set(how, "%s (signal %d)", strsignal(WTERMSIG(status)), WTERMSIG(status));
    else
        error_set(how, "the process exited with status %d", WEXITSTATUS(status));
}

void process_exit(int status) {
    _exit(status);
}

size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *pages_create(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_destroy(void *pages, size_t bytes) {
    munmap(pages, bytes);
}

bool pages_allow(void *pages, size_t bytes, bool allowed) {
    return mprotect(pages, bytes, allowed ? PROT_READ | PROT_WRITE : PROT_NONE) == 0;
}

/* A signal handler takes no argument of ours. */
static struct {
    void (*second)(void);
    bool (*on_fault)(void *address);
    struct sigaction previous;
} active;

static void *run_second(void *unused) {
    active.second();
    return unused;
}

static void on_signal(int number, siginfo_t *fault, void *context) {
    (void)context;
    int saved = errno;
    if (!active.on_fault(fault->si_addr))
        sigaction(number, &active.previous, NULL);
    errno = saved;
}

bool faults_keep_registers(void) {
    return true;
}

bool run_catching_faults(void (*first)(void), void (*second)(void),
                         bool (*on_fault)(void *address)) {
    active.second = second;
    active.on_fault = on_fault;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_second, NULL) != 0)
        return false;
    struct sigaction handler = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &handler, &active.previous);
    first();
    sigaction(SIGSEGV, &active.previous, NULL);
    pthread_join(thread, NULL);
    return true;
}
