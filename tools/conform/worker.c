#include "worker.h"

#include <stdlib.h>
#include <string.h>

/* Time is counted in ticks spent waiting, so that a job that was suspended has not hung. */
enum { TICK_MILLISECONDS = 50, FOREVER = -1, OPENING_TIMEOUTS = 3 };

static void allow(worker *child, double seconds) {
    child->ticks_left = 1 + (int)(seconds * 1000 / TICK_MILLISECONDS);
}

static bool send_bytes(const worker *link, const void *data, size_t bytes) {
    return channel_send(link->end, data, bytes);
}

static bool receive_bytes(worker *link, void *data, size_t bytes) {
    for (char *next = data; bytes && link->ticks_left;) {
        ptrdiff_t received = channel_receive(link->end, next, bytes, TICK_MILLISECONDS);
        if (received < 0)
            return false;
        if (received == 0 && link->ticks_left != FOREVER)
            link->ticks_left--;
        next += received;
        bytes -= (size_t)received;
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
    for (size_t i = 0; i < sample->input_count; i++) {
        ndarray *input = &sample->inputs[i];
        *input = array_allocate(input->dtype, input->rank, input->shape);
        received = received && receive_bytes(link, input->data, input->bytes);
    }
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

/* Returns how it ended. */
static graft_error stop(worker *child) {
    graft_error how;
    process_stop(child->process, &how);
    channel_close(child->end);
    child->process = 0;
    return how;
}

static void explain_no_answer(worker *child, double seconds, verdict *result) {
    bool hung = child->ticks_left == 0;
    graft_error how = stop(child);
    *result = (verdict){.outcome = hung ? OUTCOME_HUNG : OUTCOME_CRASHED};
    if (hung)
        error_set(&result->reason, "it hung: no answer within %.3g s", seconds);
    else
        error_set(&result->reason, "it crashed: %s", how.message);
}

int worker_start(worker *child, plugin_table *table) {
    *table = (plugin_table){0};
    graft_error error;
    if (!process_split(&child->process, &child->end, &error))
        return complain(EXIT_FAILED, "%s", error.message);
    if (!child->process) {
        child->ticks_left = FOREVER;
        serve(child);
        process_exit(EXIT_DONE);
    }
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
