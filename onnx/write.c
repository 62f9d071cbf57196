/* Writes the graph as JSON, a line to an item, and its weights and larger constants as safetensors.
 */
#include "graph.h"

#include <string.h>

enum { MAX_WEIGHT_GIB = SIZE_MAX > UINT32_MAX ? 16 : 1, INLINE_COUNT = GRAFT_MAX_RANK };

bool onnx_is_live(const onnx_graph *graph, const onnx_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->live == graph->live)
            return true;
    return false;
}

void onnx_mark_live(onnx_graph *graph, onnx_value *const *outputs, size_t count) {
    graph->live++;
    for (size_t i = 0; i < count; i++)
        outputs[i]->live = graph->live;
    for (onnx_node *node = graph->first_node; node && node->next; node = node->next)
        node->next->previous = node;
    for (const onnx_node *node = graph->last_node; node; node = node->previous)
        for (size_t i = onnx_is_live(graph, node) ? node->input_count : 0; i-- > 0;)
            if (node->inputs[i])
                node->inputs[i]->live = graph->live;
}

/* A weight that was shrunk is no longer a constant. */
static bool is_stored(const onnx_graph *graph, const onnx_value *value) {
    return value->constant && value->live == graph->live;
}

/* safetensors keeps one name for itself. */
static bool is_inline(const onnx_value *constant) {
    return (!constant->known->is_weight && constant->known->count <= INLINE_COUNT) ||
           strcmp(constant->name, "__metadata__") == 0;
}

static void write_shape(onnx_text *text, const onnx_tensor *tensor) {
    onnx_text_put(text, "\"shape\": [");
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        onnx_text_separate(text, axis);
        onnx_json_integer(text, tensor->shape[axis]);
    }
    onnx_text_put(text, "]");
}

static void begin_line(onnx_text *text, size_t item) {
    onnx_text_put(text, item ? ",\n    {" : "\n    {");
}

static void write_constant(onnx_text *text, onnx_graph *graph, const onnx_value *constant) {
    onnx_tensor loaded = *constant->known;
    const onnx_tensor *tensor = &loaded;
    if (!onnx_tensor_load(&graph->job, &graph->file, &loaded))
        return;
    const onnx_type_info *type = onnx_type_of(constant->type);
    onnx_text_put(text, "\"name\": ");
    onnx_json_string(text, constant->name);
    onnx_text_print(text, ", \"dtype\": \"%s\", ", graft_dtype_name(type->dtype));
    write_shape(text, tensor);
    onnx_text_put(text, ", \"values\": [");
    for (size_t i = 0; i < tensor->count && !text->failure; i++) {
        onnx_text_separate(text, i);
        if (type->is_float)
            onnx_json_float(text, onnx_tensor_float(tensor, i), false);
        else
            onnx_json_integer(text, onnx_tensor_integer(tensor, i));
    }
    onnx_text_put(text, "]}");
}

static void write_constants(onnx_text *text, onnx_graph *graph) {
    size_t count = 0;
    for (const onnx_value *value = graph->first_constant; value; value = value->next_constant) {
        if (!is_stored(graph, value) || !is_inline(value))
            continue;
        onnx_text_put(text, count ? "" : "  \"constants\": [");
        begin_line(text, count++);
        write_constant(text, graph, value);
    }
    onnx_text_put(text, count ? "\n  ],\n" : "");
}

static void write_names(onnx_text *text, const char *key, onnx_value *const *values, size_t count) {
    onnx_text_print(text, "%s: [", key);
    for (size_t i = 0; i < count; i++) {
        onnx_text_separate(text, i);
        onnx_json_string(text, values[i] ? values[i]->name : "");
    }
    onnx_text_put(text, "]");
}

static void write_node(onnx_text *text, const onnx_graph *graph, const onnx_node *node) {
    if (strcmp(node->name, node->outputs[0]->name) != 0) {
        onnx_text_put(text, "\"name\": ");
        onnx_json_string(text, node->name);
        onnx_text_put(text, ", ");
    }
    onnx_text_put(text, "\"op\": ");
    onnx_json_string(text, node->op);
    write_names(text, ", \"inputs\"", node->inputs, node->input_count);
    write_names(text, ", \"outputs\"", node->outputs, node->output_count);
    if (node->attributes_end > node->attributes_start) {
        onnx_text_put(text, ", \"attrs\": {");
        onnx_text_add(text, graph->attributes.data + node->attributes_start,
                      node->attributes_end - node->attributes_start);
        onnx_text_put(text, "}");
    }
    onnx_text_put(text, "}");
}

/* `weights_name` is NULL if there are no weights. */
static void write_json(onnx_text *text, onnx_graph *graph, const char *weights_name,
                       onnx_value *const *outputs, size_t output_count) {
    onnx_text_put(text, "{\n  \"graft\": 1,\n");
    if (weights_name) {
        onnx_text_put(text, "  \"weights\": ");
        onnx_json_string(text, weights_name);
        onnx_text_put(text, ",\n");
    }
    if (graph->shares_symbols)
        onnx_text_put(text, "  \"loose_symbols\": true,\n");
    onnx_text_print(text, "  \"inputs\": [%s\n  ],\n", onnx_or_empty(graph->inputs.data));
    write_constants(text, graph);
    onnx_text_put(text, "  \"nodes\": [");
    size_t count = 0;
    for (const onnx_node *node = graph->first_node; node && !text->failure; node = node->next) {
        if (!onnx_is_live(graph, node))
            continue;
        begin_line(text, count++);
        write_node(text, graph, node);
    }
    write_names(text, "\n  ],\n  \"outputs\"", outputs, output_count);
    onnx_text_put(text, "\n}\n");
}

/* safetensors allows no holes, so tensors go in order of the alignment that their size keeps. */
static size_t alignment_kept(const onnx_tensor *tensor) {
    size_t bits = tensor->bytes | ONNX_ALIGNMENT;
    return bits & (~bits + 1);
}

static size_t order_weights(const onnx_graph *graph, const onnx_value **order) {
    size_t count = 0;
    for (size_t alignment = ONNX_ALIGNMENT; alignment; alignment /= 2)
        for (const onnx_value *value = graph->first_constant; value; value = value->next_constant)
            if (is_stored(graph, value) && !is_inline(value) &&
                alignment_kept(value->known) == alignment)
                order[count++] = value;
    return count;
}

/* Writes the header, after room for its length, and returns the size of the data. */
static size_t write_header(onnx_job *job, onnx_text *header, const onnx_value **order,
                           size_t count) {
    uint64_t size = 0;
    onnx_text_add(header, &size, sizeof size);
    for (size_t i = 0; i < count && job->status == GRAFT_OK; i++) {
        const onnx_tensor *tensor = order[i]->known;
        onnx_text_put(header, i ? ", " : "{");
        onnx_json_string(header, order[i]->name);
        onnx_text_print(header, ": {\"dtype\": \"%s\", ", onnx_type_of(tensor->type)->safetensors);
        write_shape(header, tensor);
        onnx_text_print(header, ", \"data_offsets\": [%zu, %zu]}", (size_t)size,
                        (size_t)size + tensor->bytes);
        size += tensor->bytes;
        if (size > (uint64_t)MAX_WEIGHT_GIB << 30)
            onnx_fail(job, GRAFT_INVALID, "the weights exceed the limit of %d GiB", MAX_WEIGHT_GIB);
    }
    onnx_text_put(header, "}");
    while (header->size % ONNX_ALIGNMENT && !header->failure)
        onnx_text_put(header, " ");
    onnx_check_text(job, header);
    return (size_t)size;
}

static void write_weights(onnx_graph *graph, graft_onnx_files *result) {
    onnx_job *job = &graph->job;
    size_t count = 0;
    for (const onnx_value *value = graph->first_constant; value; value = value->next_constant)
        count += is_stored(graph, value);
    const onnx_value **order = onnx_allocate(job, count, sizeof(onnx_value *));
    count = order ? order_weights(graph, order) : 0;
    if (!count)
        return;
    onnx_text header = {.host = job->host};
    size_t size = write_header(job, &header, order, count);
    uint8_t *at = onnx_allocate_apart(job, header.size + size);
    if (at) {
        result->weights = at;
        result->weights_size = header.size + size;
        uint64_t length = header.size - sizeof length;
        memcpy(at, header.data, header.size);
        memcpy(at, &length, sizeof length);
        at += header.size;
        for (size_t i = 0; i < count && onnx_tensor_copy(job, &graph->file, order[i]->known, at);)
            at += order[i++]->known->bytes;
    }
    onnx_text_free(&header);
}

bool onnx_write_graph(onnx_graph *graph, onnx_value *const *outputs, size_t count,
                      graft_onnx_files *result) {
    onnx_job *job = &graph->job;
    if (job->status != GRAFT_OK || !onnx_check_text(job, &graph->inputs) ||
        !onnx_check_text(job, &graph->attributes))
        return false;
    onnx_mark_live(graph, outputs, count);
    write_weights(graph, result);
    onnx_text json = {.host = job->host};
    write_json(&json, graph, result->weights ? graph->options->weights_name : NULL, outputs, count);
    result->json = json.data;
    result->json_size = json.size;
    return onnx_check_text(job, &json) && job->status == GRAFT_OK;
}
