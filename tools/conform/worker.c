#define _DEFAULT_SOURCE
#include "worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

/* Time is counted in ticks spent waiting, so that a job that was suspended has not hung. */
enum { TICK_MILLISECONDS = 50, FOREVER = -1, OPENING_TIMEOUTS = 3 };

static void allow(worker *child, double seconds) {
    child->ticks_left = 1 + (int)(seconds * 1000 / TICK_MILLISECONDS);
}

static bool send_bytes(const worker *link, const void *data, size_t bytes) {
    for (const char *next = data; bytes;) {
        ssize_t sent = send(link->socket, next, bytes, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        next += sent > 0 ? sent : 0;
        bytes -= sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

static bool receive_bytes(worker *link, void *data, size_t bytes) {
    for (char *next = data; bytes && link->ticks_left;) {
        struct pollfd ready = {.fd = link->socket, .events = POLLIN};
        int count = poll(&ready, 1, TICK_MILLISECONDS);
        if (count == 0 && link->ticks_left != FOREVER)
            link->ticks_left--;
        if (count <= 0)
            continue;
        ssize_t received = recv(link->socket, next, bytes, 0);
        if (received == 0 || (received < 0 && errno != EINTR))
            return false;
        next += received > 0 ? received : 0;
        bytes -= received > 0 ? (size_t)received : 0;
    }
    return bytes == 0;
}

/* ---- Messages: a struct, and then what its pointers lead to ---- */

static bool send_test_case(const worker *link, const test_case *sample) {
    bool sent = send_bytes(link, sample, sizeof *sample) &&
                send_bytes(link, sample->json.data, sample->json.bytes) &&
                send_bytes(link, sample->weights.data, sample->weights.bytes);
    for (size_t i = 0; sent && i < sample->input_count; i++)
        sent = send_bytes(link, sample->inputs[i].data, sample->inputs[i].bytes);
    return sent;
}

static void *receive_block(worker *link, size_t bytes, bool *received) {
    void *data = blob_allocate(bytes).data;
    *received = *received && receive_bytes(link, data, bytes);
    return data;
}

static bool receive_test_case(worker *link, test_case *sample) {
    bool received = receive_bytes(link, sample, sizeof *sample);
    if (!received)
        *sample = (test_case){0};
    sample->json.data = receive_block(link, sample->json.bytes, &received);
    sample->weights.data = receive_block(link, sample->weights.bytes, &received);
    for (size_t i = 0; i < sample->input_count; i++)
        sample->inputs[i].data = receive_block(link, sample->inputs[i].bytes, &received);
    return received;
}

static void send_table(const worker *link, const plugin_table *table) {
    send_bytes(link, table, sizeof *table);
    send_bytes(link, table->rows, table->row_count * sizeof *table->rows);
    for (size_t i = 0; i < table->row_count; i++) {
        size_t length = table->examples[i] ? strlen(table->examples[i]) : 0;
        send_bytes(link, &length, sizeof length);
        send_bytes(link, table->examples[i], length);
    }
}

static bool receive_table(worker *link, plugin_table *table) {
    bool received = receive_bytes(link, table, sizeof *table);
    if (!received)
        *table = (plugin_table){0};
    table->rows = receive_block(link, table->row_count * sizeof *table->rows, &received);
    table->examples = blob_allocate(table->row_count * sizeof *table->examples).data;
    for (size_t i = 0; received && i < table->row_count; i++) {
        size_t length = 0;
        received = receive_bytes(link, &length, sizeof length);
        if (received && length)
            table->examples[i] = receive_block(link, length, &received);
    }
    return received;
}

/* ---- The child ---- */

static void detach_from_parent(void) {
    const struct rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* what the plugin prints stays out of the results */
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

/* A case without a graph asks it to shut down. */
static void serve(worker *link) {
    harness host = {0};
    int status = harness_open(&host, link->options);
    send_bytes(link, &status, sizeof status);
    if (status)
        return;
    send_table(link, &host.table);
    for (bool more = true; more;) {
        test_case sample;
        verdict result = {.outcome = OUTCOME_PASSED};
        more = receive_test_case(link, &sample) && sample.json.bytes;
        size_t leaked = more ? 0 : harness_close(&host);
        if (more)
            check_case(&host, &sample, &result);
        if (leaked) {
            result.outcome = OUTCOME_FAILED;
            error_set(&result.reason, "it never released %zu bytes", leaked);
        }
        test_case_free(&sample);
        fflush(stdout);
        send_bytes(link, &result, sizeof result);
    }
}

/* ---- The parent ---- */

static int stop(worker *child) {
    int status = 0;
    kill(child->process, SIGKILL);
    while (waitpid(child->process, &status, 0) < 0 && errno == EINTR)
        continue;
    close(child->socket);
    child->process = 0;
    return status;
}

static void explain_no_answer(worker *child, double seconds, verdict *result) {
    bool hung = child->ticks_left == 0;
    int status = stop(child);
    *result = (verdict){.outcome = hung ? OUTCOME_HUNG : OUTCOME_CRASHED};
    if (hung)
        error_set(&result->reason, "it hung: no answer within %.3g s", seconds);
    else if (WIFSIGNALED(status))
        error_set(&result->reason, "it crashed: %s (signal %d)", strsignal(WTERMSIG(status)),
                  WTERMSIG(status));
    else
        error_set(&result->reason, "it crashed: the process exited with status %d",
                  WEXITSTATUS(status));
}

int worker_start(worker *child, plugin_table *table) {
    *table = (plugin_table){0};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return complain(EXIT_FAILED, "cannot connect to a new process: %s", strerror(errno));
    fflush(NULL);
    pid_t process = fork();
    int cause = errno;
    close(ends[process != 0]);
    child->socket = ends[process == 0];
    if (process < 0) {
        close(child->socket);
        return complain(EXIT_FAILED, "cannot start a process: %s", strerror(cause));
    }
    if (process == 0) {
        detach_from_parent();
        child->ticks_left = FOREVER;
        serve(child);
        _exit(EXIT_DONE);
    }
    child->process = process;
    double seconds = OPENING_TIMEOUTS * child->options->timeout;
    allow(child, seconds);
    int status = EXIT_FAILED;
    bool answered = receive_bytes(child, &status, sizeof status);
    if (answered && status) {
        stop(child);
        return status;
    }
    if (answered && receive_table(child, table))
        return EXIT_DONE;
    verdict result;
    explain_no_answer(child, seconds, &result);
    return complain(EXIT_FAILED, "while loading and opening %s, %s", child->options->plugin,
                    result.reason.message);
}

static void exchange(worker *child, const test_case *sample, double seconds, verdict *result) {
    allow(child, seconds);
    if (!send_test_case(child, sample) || !receive_bytes(child, result, sizeof *result))
        explain_no_answer(child, seconds, result);
    else if (result->outcome >= OUTCOME_FAILED)
        stop(child);
}

static bool restart(worker *child, verdict *result) {
    if (child->process)
        return true;
    plugin_table table;
    int status = worker_start(child, &table);
    plugin_table_free(&table);
    *result = (verdict){.outcome = OUTCOME_CRASHED};
    return !status || error_set(&result->reason, "it could not be opened again");
}

void worker_try(worker *child, const test_case *sample, double seconds, verdict *result) {
    if (restart(child, result))
        exchange(child, sample, seconds, result);
}

void worker_finish(worker *child, verdict *result) {
    static const test_case none;
    *result = (verdict){.outcome = OUTCOME_PASSED};
    if (child->process)
        exchange(child, &none, child->options->timeout, result);
    if (!child->process)
        return;
    /* It gets to exit by itself, since a tool that watches it may take a signal for a crash. */
    char nothing;
    (void)receive_bytes(child, &nothing, sizeof nothing);
    stop(child);
}
