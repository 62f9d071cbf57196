/* Follows an axis that the options free through the graph. An exporter that fixed the batch has
 * written it into the targets of Reshape and Resize too, and those are loosened. Whatever else
 * holds a freed size is a refusal. */
#include "probe.h"

#include <inttypes.h>

/* The size of an axis that was free already, and how many values one binding reports. */
enum { ANY_SIZE = 64, MOST_PORTS = 512 };

/* The size that the exporter gave a freed first axis, or 0. */
static int64_t freed_batch(const onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_input; i++) {
        const onnx_value *input = onnx_names_find(&graph->values, proto->input[i]->name);
        if (input->freed && input->freed[0])
            return input->freed[0];
    }
    return 0;
}

/* The constant in that input of the ONNX node that became `node`, if it begins with `batch`. */
static const onnx_tensor *target_of(const onnx_graph *graph, const onnx_node *node, const char *op,
                                    size_t slot, int64_t batch) {
    const Onnx__Node *proto = node->outputs[0]->producer;
    if (!onnx_is_live(graph, node) || !proto || strcmp(onnx_or_empty(proto->op_type), op) != 0 ||
        slot >= proto->n_input || node->input_count != 1)
        return NULL;
    const onnx_tensor *target = source_small(onnx_names_find(&graph->values, proto->input[slot]));
    return target && target->type == ONNX_I64 && target->count > 1 &&
                   onnx_tensor_integer(target, 0) == batch
               ? target
               : NULL;
}

/* Gives `node` its attributes again, with `with` in place of the first `old`. */
static void edit_attributes(onnx_graph *graph, onnx_node *node, const char *old, const char *with) {
    const char *at = onnx_find_in_attributes(graph, node, old);
    if (!at)
        return;
    onnx_text *text = &graph->attributes;
    const char *start = text->data + node->attributes_start;
    const char *rest = at + strlen(old);
    const char *edited = onnx_format(&graph->job, "%.*s%s%.*s", (int)(at - start), start, with,
                                     (int)(text->data + node->attributes_end - rest), rest);
    node->attributes_start = text->size;
    onnx_text_put(text, edited);
    node->attributes_end = text->size;
}

static void loosen_resizes(onnx_graph *graph, int64_t batch) {
    const char *old = onnx_format(&graph->job, "\"sizes\": [%" PRId64 ", ", batch);
    for (onnx_node *node = graph->first_node; node; node = node->next) {
        const onnx_tensor *sizes = target_of(graph, node, "Resize", 3, batch);
        if (!sizes || onnx_find_in_attributes(graph, node, "\"axes\"") ||
            onnx_find_in_attributes(graph, node, "\"aspect\"") ||
            onnx_find_in_attributes(graph, node, "\"roi\""))
            continue;
        int length = 3 * ((int)sizes->count - 1) - 2;
        edit_attributes(graph, node, old,
                        onnx_format(&graph->job, "\"axes\": [%.*s], \"sizes\": [", length,
                                    "1, 2, 3, 4, 5, 6, 7"));
    }
}

static bool has_zero(const onnx_tensor *shape) {
    for (size_t i = 0; i < shape->count; i++)
        if (!onnx_tensor_integer(shape, i))
            return true;
    return false;
}

/* Where the input begins with the batch too, a 0 that copies its size changes nothing for the
 * exporter's batch. */
static void loosen_reshapes(onnx_graph *graph, onnx_node **nodes, size_t count, int64_t batch) {
    onnx_value **inputs = onnx_allocate(&graph->job, count, sizeof(onnx_value *));
    size_t *ports = onnx_allocate(&graph->job, count, sizeof *ports);
    if (!ports)
        return;
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        while (ports[i] < distinct && inputs[ports[i]] != nodes[i]->inputs[0])
            ports[i]++;
        inputs[ports[i]] = nodes[i]->inputs[0];
        distinct += ports[i] == distinct;
    }
    onnx_trial trial;
    const char *old = onnx_format(&graph->job, "\"shape\": [%" PRId64 ", ", batch);
    bool bound =
        onnx_trial_open(&trial, graph, inputs, distinct) && onnx_trial_bind(&trial, ANY_SIZE, 1);
    for (size_t i = 0; bound && i < count; i++) {
        const graft_port *port = graft_executor_output(trial.executor, ports[i]);
        if (port->shape_varies || !port->rank || port->shape[0] != batch)
            continue;
        edit_attributes(graph, nodes[i], old, "\"shape\": [0, ");
        edit_attributes(graph, nodes[i], "\"allow_zero\": true", "\"allow_zero\": false");
    }
    onnx_trial_close(&trial);
}

static void loosen_batch(onnx_graph *graph, int64_t batch) {
    onnx_node **nodes = onnx_allocate(&graph->job, graph->node_count, sizeof(onnx_node *));
    size_t count = 0;
    onnx_mark_live(graph, graph->outputs, graph->output_count);
    loosen_resizes(graph, batch);
    for (onnx_node *node = graph->first_node; nodes && node; node = node->next) {
        const onnx_tensor *shape = target_of(graph, node, "Reshape", 1, batch);
        if (shape && !has_zero(shape))
            nodes[count++] = node;
    }
    for (size_t at = 0; at < count; at += MOST_PORTS)
        loosen_reshapes(graph, nodes + at, count - at < MOST_PORTS ? count - at : MOST_PORTS,
                        batch);
}

/* The sum of the outputs' sizes, or -1 if data decides one. */
static int64_t sum_of_sizes(const onnx_trial *trial) {
    int64_t sum = 0;
    for (size_t i = 0; i < trial->graph->output_count; i++) {
        const graft_port *port = graft_executor_output(trial->executor, i);
        if (port->shape_varies)
            return -1;
        for (int axis = 0; axis < port->rank; axis++)
            sum += port->shape[axis];
    }
    return sum;
}

/* Nothing follows from a graph that cannot be bound here even at the exporter's sizes. */
void onnx_free_axes(onnx_graph *graph) {
    int64_t batch = freed_batch(graph);
    if (batch)
        loosen_batch(graph, batch);
    onnx_trial trial;
    const char *cause = NULL;
    if (onnx_trial_open(&trial, graph, graph->outputs, graph->output_count) &&
        onnx_trial_bind(&trial, ANY_SIZE, 1)) {
        int64_t before = sum_of_sizes(&trial);
        if (!onnx_trial_bind(&trial, ANY_SIZE, 2))
            cause = trial.error.message;
        else if (batch && before >= 0 && sum_of_sizes(&trial) == before)
            cause = "no output grows with the batch";
    }
    if (cause)
        onnx_refuse(graph, NULL, NULL,
                    onnx_format(&graph->job,
                                "the graph holds the size of a freed axis: export it with that "
                                "axis dynamic. At twice the size, %s",
                                cause));
    onnx_trial_close(&trial);
}
