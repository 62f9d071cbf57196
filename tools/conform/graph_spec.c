#include "graph_spec.h"

#include "helper.h"

#include <graft/half.h>

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEW_ELEMENTS = 48, INTEGER_SCALE = 100, SPECIAL_ONE_IN = 8, WEIGHTS_ALIGNMENT = 64 };

int64_t extent_count(const extent *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->size[axis];
    return count;
}

void node_attr(node_spec *node, const char *name, const char *format, ...) {
    char value[ATTRS_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    text_append(node->attrs, sizeof node->attrs, ", \"%s\": %s", name, value);
}

static void format_list(char text[ATTRS_BYTES], const int64_t *list, int count) {
    text[0] = '\0';
    for (int i = 0; i < count; i++)
        text_append(text, ATTRS_BYTES, "%s%" PRId64, i ? ", " : "", list[i]);
}

void node_attr_list(node_spec *node, const char *name, const int64_t *list, int count,
                    int64_t usual) {
    bool unusual = false;
    for (int i = 0; i < count; i++)
        unusual |= list[i] != usual;
    char text[ATTRS_BYTES];
    format_list(text, list, count);
    if (unusual)
        node_attr(node, name, "[%s]", text);
}

void value_name(const graph_spec *graph, int value, char name[NAME_BYTES]) {
    static const char letters[] = {
        [ROLE_INPUT] = 'x', [ROLE_CONSTANT] = 'w', [ROLE_COMPUTED] = 't'};
    if (value == graph->subject)
        snprintf(name, NAME_BYTES, "%s", SUBJECT_NAME);
    else
        snprintf(name, NAME_BYTES, "%c%d", letters[graph->values[value].role], value);
}

/* ---- Numbers ---- */

static double draw_number(const value_spec *value, uint64_t *random) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0};
    const fill *range = &value->fill;
    double fraction = random_uniform(random, 0, 1);
    if (range->kind == FILL_WHOLE)
        return range->low + floor(fraction * (range->high - range->low + 1));
    double number = range->low + fraction * (range->high - range->low);
    if (range->kind == FILL_COARSE)
        number = round(2 * number) / 2;
    if (value->dtype == GRAFT_BOOL)
        return fraction < 0.5;
    if (!dtype_is_float(value->dtype))
        return round(number * INTEGER_SCALE);
    if (range->kind == FILL_SPECIAL && random_next(random) % SPECIAL_ONE_IN == 0)
        return specials[random_next(random) % COUNT_OF(specials)];
    return number;
}

/* The relative error of a handful of elements means nothing if their terms happen to cancel, so
 * graphs with such a value get positive numbers. */
static bool has_few_elements(const graph_spec *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const node_spec *node = &graph->nodes[i];
        if (strcmp(node->op, HELPER_OP) != 0 &&
            (extent_count(&graph->values[node->output].shape) < FEW_ELEMENTS ||
             extent_count(&graph->values[node->inputs[0]].shape) < FEW_ELEMENTS))
            return true;
    }
    return false;
}

static ndarray numbers_of(const graph_spec *graph, int index) {
    value_spec value = graph->values[index];
    if (dtype_is_float(value.dtype) && value.fill.kind == FILL_SMOOTH && value.fill.low < 0 &&
        has_few_elements(graph))
        value.fill.low = value.fill.high / 8;
    /* A backend that works in f16 and the reference must start from the same numbers. */
    bool halves = graph->precision == GRAFT_PRECISION_F16 && value.dtype == GRAFT_F32;
    ndarray numbers = array_allocate(value.dtype, value.shape.rank, value.shape.size);
    uint64_t random = graph->seed + (uint64_t)index * UINT32_MAX;
    for (size_t i = 0; i < numbers.count; i++) {
        double number = draw_number(&value, &random);
        if (halves)
            number = graft_f16_to_f32(graft_f32_to_f16((float)number));
        if (value.dtype == GRAFT_U8 || value.dtype == GRAFT_I8)
            ((uint8_t *)numbers.data)[i] = (uint8_t)(int64_t)number;
        else
            ndarray_set(&numbers, i, number);
    }
    return numbers;
}

/* ---- Files ---- */

typedef struct text_buffer {
    char *text;
    size_t length, capacity;
} text_buffer;

GRAFT_PRINTF(2, 3) static void put(text_buffer *out, const char *format, ...) {
    va_list list;
    va_start(list, format);
    size_t needed = out->length + (size_t)vsnprintf(NULL, 0, format, list) + 1;
    va_end(list);
    if (needed > out->capacity) {
        out->capacity = 2 * needed;
        out->text = must_have(realloc(out->text, out->capacity));
    }
    va_start(list, format);
    out->length += (size_t)vsnprintf(out->text + out->length, needed - out->length, format, list);
    va_end(list);
}

static void write_name(text_buffer *out, const graph_spec *graph, int value, bool first) {
    char name[NAME_BYTES] = "";
    if (value != NO_VALUE)
        value_name(graph, value, name);
    put(out, "%s\"%s\"", first ? "" : ", ", name);
}

static void write_extra_names(text_buffer *out, const graph_spec *graph, const node_spec *node) {
    char name[NAME_BYTES];
    value_name(graph, node->output, name);
    for (int i = 1; i <= node->extra_outputs; i++)
        put(out, ", \"%s_%d\"", name, i);
}

static void write_shape(text_buffer *out, const extent *shape) {
    char text[ATTRS_BYTES];
    format_list(text, shape->size, shape->rank);
    put(out, "\"shape\": [%s]", text);
}

static void write_inputs(text_buffer *out, const graph_spec *graph) {
    const char *separator = "";
    for (int i = 0; i < graph->value_count; i++) {
        const value_spec *value = &graph->values[i];
        if (value->role != ROLE_INPUT)
            continue;
        put(out, "%s\n    {\"name\": ", separator);
        write_name(out, graph, i, true);
        put(out, ", \"dtype\": \"%s\", ", graft_dtype_name(value->dtype));
        write_shape(out, &value->shape);
        put(out, "}");
        separator = ",";
    }
}

static void write_node(text_buffer *out, const graph_spec *graph, const node_spec *node) {
    put(out, "\n    {\"op\": \"%s\", \"inputs\": [", node->op);
    for (int i = 0; i < node->input_count; i++)
        write_name(out, graph, node->inputs[i], i == 0);
    put(out, "], \"outputs\": [");
    write_name(out, graph, node->output, true);
    write_extra_names(out, graph, node);
    put(out, "]");
    if (node->attrs[0])
        put(out, ", \"attrs\": {%s}", node->attrs + strlen(", "));
    put(out, "}");
}

/* The helper's copies of inputs come first, so that they do not break up a run of nodes. */
static void write_nodes(text_buffer *out, const graph_spec *graph) {
    const char *separator = "";
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < graph->node_count; i++) {
            const node_spec *node = &graph->nodes[i];
            bool early = strcmp(node->op, HELPER_OP) == 0 &&
                         graph->values[node->inputs[0]].role == ROLE_INPUT;
            if (early != (pass == 0))
                continue;
            put(out, "%s", separator);
            write_node(out, graph, node);
            separator = ",";
        }
}

static void write_outputs(text_buffer *out, const graph_spec *graph) {
    bool read[MAX_VALUES] = {false};
    for (int i = 0; i < graph->node_count; i++)
        for (int j = 0; j < graph->nodes[i].input_count; j++)
            if (graph->nodes[i].inputs[j] != NO_VALUE)
                read[graph->nodes[i].inputs[j]] = true;
    bool first = true;
    for (int i = 0; i < graph->value_count; i++)
        if (graph->values[i].role == ROLE_COMPUTED && (!read[i] || graph->values[i].exposed)) {
            write_name(out, graph, i, first);
            first = false;
        }
    for (int i = 0; i < graph->node_count; i++)
        write_extra_names(out, graph, &graph->nodes[i]);
}

static blob write_graph(const graph_spec *graph, bool has_weights) {
    text_buffer json = {0}, *out = &json;
    put(out, "{\n  \"graft\": 1,\n");
    if (graph->slices)
        put(out, "  \"metadata\": {" SLICES_NOTE "},\n");
    if (has_weights)
        put(out, "  \"weights\": \"" WEIGHTS_FILE "\",\n");
    put(out, "  \"inputs\": [");
    write_inputs(out, graph);
    put(out, "\n  ],\n  \"nodes\": [");
    write_nodes(out, graph);
    put(out, "\n  ],\n  \"outputs\": [");
    write_outputs(out, graph);
    put(out, "]\n}\n");
    return (blob){json.text, json.length};
}

static void write_weight_entry(text_buffer *out, const graph_spec *graph, int index, size_t begin,
                               size_t end) {
    const value_spec *value = &graph->values[index];
    put(out, ": {\"dtype\": \"");
    for (const char *letter = graft_dtype_name(value->dtype); *letter; letter++)
        put(out, "%c", toupper(*letter));
    put(out, "\", ");
    write_shape(out, &value->shape);
    put(out, ", \"data_offsets\": [%zu, %zu]}", begin, end);
}

/* Wider types come first, which aligns every tensor with no gaps. */
static blob write_weights(const graph_spec *graph, bool numbers) {
    size_t offsets[MAX_VALUES] = {0};
    size_t total = 0;
    int count = 0;
    text_buffer header = {0}, *out = &header;
    put(out, "{");
    for (size_t width = sizeof(int64_t); width; width /= 2)
        for (int i = 0; i < graph->value_count; i++) {
            const value_spec *value = &graph->values[i];
            if (value->role != ROLE_CONSTANT || graft_dtype_size(value->dtype) != width)
                continue;
            offsets[i] = total;
            total += (size_t)extent_count(&value->shape) * width;
            write_name(out, graph, i, count++ == 0);
            write_weight_entry(out, graph, i, offsets[i], total);
        }
    put(out, "}");
    while ((header.length + sizeof(uint64_t)) % WEIGHTS_ALIGNMENT)
        put(out, " ");

    blob file = {0};
    if (count) {
        uint64_t header_bytes = header.length;
        file = blob_allocate(sizeof header_bytes + header.length + total);
        memcpy(file.data, &header_bytes, sizeof header_bytes);
        memcpy((char *)file.data + sizeof header_bytes, header.text, header.length);
    }
    free(header.text);
    for (int i = 0; count && numbers && i < graph->value_count; i++)
        if (graph->values[i].role == ROLE_CONSTANT) {
            ndarray part = numbers_of(graph, i);
            memcpy((char *)weights_payload(file).data + offsets[i], part.data, part.bytes);
            ndarray_free(&part);
        }
    return file;
}

void graph_spec_write(const graph_spec *graph, bool numbers, test_case *result) {
    *result = (test_case){.precision = graph->precision, .weights = write_weights(graph, numbers)};
    result->json = write_graph(graph, result->weights.bytes > 0);
    for (int i = 0; numbers && i < graph->value_count; i++)
        if (graph->values[i].role == ROLE_INPUT)
            result->inputs[result->input_count++] = numbers_of(graph, i);
}
