/* Gathers what Graft lacks for a model into one message: each cause once, and then the other nodes
 * that share one. */
#include "graph.h"

enum { MOST_LISTED = 1000 };

typedef struct other_node {
    const char *name;
    struct other_node *next;
} other_node;

typedef struct onnx_cause {
    const char *text; /* begins with "(OP): " if it has a node */
    const char *node; /* the first */
    size_t other_count;
    other_node *others; /* while the refusals were few */
    other_node **end;
    struct onnx_cause *next;
} onnx_cause;

static void add_other(onnx_graph *graph, onnx_cause *cause, const char *node) {
    cause->other_count++;
    other_node *other =
        graph->refusals.count <= MOST_LISTED ? onnx_allocate(&graph->job, 1, sizeof *other) : NULL;
    if (!other)
        return;
    other->name = node;
    *cause->end = other;
    cause->end = &other->next;
}

void onnx_refuse(onnx_graph *graph, const char *node, const char *op, const char *cause) {
    onnx_refusals *refusals = &graph->refusals;
    const char *text = node ? onnx_format(&graph->job, "(%s): %s", op, cause) : cause;
    onnx_cause *known = onnx_names_find(&refusals->by_cause, text);
    refusals->count++;
    if (known && node)
        add_other(graph, known, node);
    onnx_cause *added = known ? NULL : onnx_allocate(&graph->job, 1, sizeof *added);
    if (!added || !onnx_names_add(&graph->job, &refusals->by_cause, text, added))
        return;
    *added = (onnx_cause){.text = text, .node = node, .end = &added->others};
    *(refusals->last ? &refusals->last->next : &refusals->first) = added;
    refusals->last = added;
}

static void list_causes(onnx_text *text, const onnx_refusals *refusals) {
    const onnx_cause *cause = refusals->first;
    for (size_t i = 0; cause && i < MOST_LISTED; i++, cause = cause->next) {
        onnx_text_put(text, "\n  ");
        if (cause->node)
            onnx_text_print(text, "node \"%s\" ", cause->node);
        onnx_text_put(text, cause->text);
        if (cause->other_count)
            onnx_text_print(text, " (%zu nodes)", cause->other_count + 1);
    }
    if (cause)
        onnx_text_print(text, "\n  and %zu more causes", refusals->by_cause.count - MOST_LISTED);
}

/* A cause gives its remedy after a colon. */
static bool lacks_advice(const onnx_refusals *refusals) {
    for (const onnx_cause *cause = refusals->first; cause; cause = cause->next)
        if (cause->node && !strstr(strstr(cause->text, "): ") + strlen("): "), ": "))
            return true;
    return false;
}

static void list_others(onnx_text *text, const onnx_cause *cause) {
    onnx_text_print(text, "\n  like \"%s\": ", cause->node);
    size_t count = 0;
    for (const other_node *other = cause->others; other; other = other->next)
        onnx_text_print(text, "%s\"%s\"", count++ ? ", " : "", other->name);
    if (count < cause->other_count)
        onnx_text_print(text, " and %zu more", cause->other_count - count);
}

void onnx_report_refusals(onnx_graph *graph) {
    onnx_job *job = &graph->job;
    if (!graph->refusals.count || job->status != GRAFT_OK)
        return;
    onnx_fail(job, GRAFT_UNSUPPORTED, "Graft does not support these parts of the model:");
    list_causes(&job->message, &graph->refusals);
    if (lacks_advice(&graph->refusals))
        onnx_text_put(&job->message,
                      "\n  Where a node names no remedy, write that part of the model "
                      "with other ops, or cut the model before it with --outputs.");
    for (const onnx_cause *cause = graph->refusals.first; cause; cause = cause->next)
        if (cause->others)
            list_others(&job->message, cause);
}
