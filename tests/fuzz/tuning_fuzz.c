/* Any text is either ignored or obeyed, and neither changes a result or overrules a deny rule. The
 * input is tried as it is, and as the middle of a tuning whose headings and check are right. */
#include "base/map.h"
#include "fuzz.h"

#include <graft/tune.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 4096 };

static const char json[] =
    "{\"graft\":1,\"inputs\":[{\"name\":\"x\",\"dtype\":\"f32\",\"shape\":[1]}],\"nodes\":["
    "{\"op\":\"neg\",\"inputs\":[\"x\"],\"outputs\":[\"a\"]},"
    "{\"op\":\"abs\",\"inputs\":[\"a\"],\"outputs\":[\"b\"]},"
    "{\"op\":\"sqrt\",\"inputs\":[\"b\"],\"outputs\":[\"y\"]}],\"outputs\":[\"y\"]}";

/* NULL if the text rejects every backend that could run a node. */
static graft_executor *create(const char *text) {
    static graft_graph *graph;
    graph = graph ? graph : fuzz_load(json, sizeof json - 1, NULL);
    graft_executor_options options = {sizeof options, .deny = "cpu_simd:abs", .tuning = text};
    graft_executor *made;
    graft_status status = graft_executor_create(graph, &options, &made, NULL);
    if (status != GRAFT_OK && status != GRAFT_UNSUPPORTED)
        abort();
    return made;
}

static void try_text(const char *text) {
    graft_executor *executor = create(text);
    graft_report *report;
    float x = 9, y = 0;
    if (!executor)
        return;
    if (graft_run(executor, &(graft_input){&x, .bytes = sizeof x}, 1,
                  &(graft_output){&y, .bytes = sizeof y}, 1, NULL) ||
        y != 3 || graft_report_create(executor, &report, NULL) ||
        strcmp(report->nodes[1]->backend, "cpu_ref") != 0)
        abort();
    graft_report_destroy(report);
    graft_executor_destroy(executor);
}

static const char *headings(void) {
    static char text[LONGEST];
    graft_tuning *tuned;
    if (text[0])
        return text;
    graft_executor *like = create(NULL);
    if (graft_tune(like, NULL, &tuned, NULL))
        abort();
    memcpy(text, tuned->text, (size_t)(strstr(tuned->text, "nodes ") - tuned->text));
    graft_tuning_destroy(tuned);
    graft_executor_destroy(like);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char text[3 * LONGEST];
    int length = size < LONGEST ? (int)size : LONGEST;
    const char *given = size ? (const char *)data : "";
    snprintf(text, sizeof text, "%.*s", length, given);
    try_text(text);
    int used = snprintf(text, sizeof text, "%s%.*s\n", headings(), length, given);
    uint64_t hash = 0;
    for (const char *at = text; *(at += strspn(at, "\r\n")); at += strcspn(at, "\r\n"))
        hash = graft_hash(graft_hash(hash, at, strcspn(at, "\r\n")), "", 1);
    snprintf(text + used, sizeof text - (size_t)used, "check %016" PRIx64, hash);
    try_text(text);
    return 0;
}
