/* Follows an axis that the options free through the graph. An exporter that fixed the batch has
 * written it into the targets of Reshape and Resize too, and those are loosened. Whatever else
 * holds a freed size is a refusal. */
#include "probe.h"

#include <inttypes.h>

/* The size of an axis that was free already, and how many reshapes one trial looks at. */
enum { ANY_SIZE = 64, MOST_RESHAPES = 256 };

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

/* The constant in that input of the ONNX node that became `node`, or NULL. */
static const onnx_tensor *target_of(const onnx_graph *graph, const onnx_node *node, const char *op,
                                    size_t slot) {
    const Onnx__Node *proto = node->outputs[0]->producer;
    if (!onnx_is_live(graph, node) || !proto || strcmp(onnx_or_empty(proto->op_type), op) != 0 ||
        slot >= proto->n_input || node->input_count != 1)
        return NULL;
    const onnx_tensor *target = source_small(onnx_names_find(&graph->values, proto->input[slot]));
    return target && target->type == ONNX_I64 && target->count > 1 ? target : NULL;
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
        const onnx_tensor *sizes = target_of(graph, node, "Resize", 3);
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

/* A Reshape to a constant, and its ports in a trial: its input's and then its output's. */
typedef struct reshape {
    onnx_node *node;
    const onnx_tensor *target;
    size_t places[2];
    graft_port before[2]; /* at the exporter's sizes */
} reshape;

/* Opens a trial of at most MOST_RESHAPES, and fills in the rest of each. */
static bool try_reshapes(onnx_trial *trial, onnx_graph *graph, reshape *list, size_t count) {
    onnx_value *values[2 * MOST_RESHAPES];
    size_t distinct = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        const onnx_node *node = list[i / 2].node;
        onnx_value *value = i % 2 ? node->outputs[0] : node->inputs[0];
        size_t place = 0;
        while (place < distinct && values[place] != value)
            place++;
        values[place] = value;
        distinct += place == distinct;
        list[i / 2].places[i % 2] = place;
    }
    if (!onnx_trial_open(trial, graph, values, distinct) || !onnx_trial_bind(trial, ANY_SIZE, 1))
        return false;
    for (size_t i = 0; i < 2 * count; i++)
        list[i / 2].before[i % 2] =
            *graft_executor_output(trial->executor, list[i / 2].places[i % 2]);
    return true;
}

/* Where the input begins with the batch too, a 0 that copies its size changes nothing for the
 * exporter's batch. */
static void loosen_reshape(onnx_graph *graph, const reshape *each, int64_t batch) {
    const graft_port *input = &each->before[0];
    for (size_t i = 0; i < each->target->count; i++)
        if (!onnx_tensor_integer(each->target, i))
            return;
    if (input->shape_varies || !input->rank || input->shape[0] != batch ||
        onnx_tensor_integer(each->target, 0) != batch)
        return;
    edit_attributes(graph, each->node, onnx_format(&graph->job, "\"shape\": [%" PRId64 ", ", batch),
                    "\"shape\": [0, ");
    edit_attributes(graph, each->node, "\"allow_zero\": true", "\"allow_zero\": false");
}

/* The product of the sizes that did not grow, from one end of a shape up to the first that did. */
static int64_t steady_part(const graft_port *before, const graft_port *after, bool from_end) {
    int64_t product = 1;
    for (int i = 0; i < before->rank; i++) {
        int axis = from_end ? before->rank - 1 - i : i;
        if (before->shape[axis] != after->shape[axis])
            break;
        product *= before->shape[axis];
    }
    return product;
}

/* A -1 takes up any growth, so a target such as [-1, 3, 224, 224] fits a larger image, and
 * scrambles it. The axes that grow in the output must span those that grow in the input. */
static bool scrambles(const onnx_trial *trial, const reshape *each) {
    const graft_port *input = graft_executor_output(trial->executor, each->places[0]);
    const graft_port *output = graft_executor_output(trial->executor, each->places[1]);
    for (int from_end = 0; from_end < 2 && !input->shape_varies; from_end++)
        if (steady_part(&each->before[1], output, from_end) >
            steady_part(&each->before[0], input, from_end))
            return true;
    return false;
}

static void refuse(onnx_graph *graph, const char *cause) {
    onnx_refuse(graph, NULL, NULL,
                onnx_format(&graph->job,
                            "the graph holds the size of a freed axis: export it with that axis "
                            "dynamic. At twice the size, %s",
                            cause));
}

/* With a `batch`, loosens the reshapes; with 0, checks them. */
static void visit_reshapes(onnx_graph *graph, int64_t batch) {
    size_t count = 0;
    onnx_mark_live(graph, graph->outputs, graph->output_count);
    for (const onnx_node *node = graph->first_node; node; node = node->next)
        count += target_of(graph, node, "Reshape", 1) != NULL;
    reshape *list = onnx_allocate(&graph->job, count, sizeof *list);
    count = 0;
    for (onnx_node *node = graph->first_node; list && node; node = node->next) {
        const onnx_tensor *target = target_of(graph, node, "Reshape", 1);
        if (target)
            list[count++] = (reshape){.node = node, .target = target};
    }
    for (size_t at = 0; at < count; at += MOST_RESHAPES) {
        size_t end = count - at < MOST_RESHAPES ? count : at + MOST_RESHAPES;
        onnx_trial trial;
        bool bound = try_reshapes(&trial, graph, list + at, end - at) &&
                     (batch || onnx_trial_bind(&trial, ANY_SIZE, 2));
        for (size_t i = at; bound && i < end; i++) {
            if (batch)
                loosen_reshape(graph, &list[i], batch);
            else if (scrambles(&trial, &list[i]))
                refuse(graph, onnx_format(&graph->job, "node '%s' grows along another axis",
                                          list[i].node->name));
        }
        onnx_trial_close(&trial);
    }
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
    if (batch) {
        onnx_mark_live(graph, graph->outputs, graph->output_count);
        loosen_resizes(graph, batch);
        visit_reshapes(graph, batch);
    }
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
        refuse(graph, cause);
    onnx_trial_close(&trial);
    if (!cause)
        visit_reshapes(graph, 0);
}
