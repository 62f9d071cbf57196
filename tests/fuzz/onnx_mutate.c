/* Mutates one field of a model, at any depth, and keeps the lengths around it right. */
#include "mutate.h"
#include "onnx/lowering.h"
#include "onnx/plain_memory.h"
#include "onnx/wire.h"

#include <stdlib.h>

enum { ROOM_TO_GROW = 16, REMOVE = 0, REPEAT = 1, NEST = 2, KINDS = 24 };

static void add_varint(onnx_text *out, uint64_t value) {
    do {
        uint8_t byte = (uint8_t)(value > 0x7f ? value | 0x80 : value);
        onnx_text_add(out, &byte, 1);
    } while (value >>= 7);
}

static const char *any_op(uint64_t *state) {
    static const char *const inlined[] = {"If", "Loop", "Scan"};
    size_t tables = 0;
    while (onnx_rule_tables[tables])
        tables++;
    const lowering_rule *rules = onnx_rule_tables[mutate_pick(state, tables + 1)];
    if (!rules)
        return MUTATE_PICK(state, inlined);
    size_t count = 1;
    while (rules[count].onnx)
        count++;
    return rules[mutate_pick(state, count)].onnx;
}

static void add_changed_bytes(onnx_text *out, const onnx_field *field, uint64_t *state) {
    size_t size = (size_t)(field->end - field->payload);
    uint8_t *bytes = calloc(size + ROOM_TO_GROW, 1);
    memcpy(bytes, field->payload, size);
    int64_t whole = mutate_integer(state);
    float real = (float)mutate_real(state);
    bool sized = field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (size && size % sizeof whole == 0 && mutate_pick(state, 2))
        memcpy(bytes + mutate_pick(state, size / sizeof whole) * sizeof whole, &whole,
               sizeof whole);
    else if (size && size % sizeof real == 0 && (!sized || mutate_pick(state, 2)))
        memcpy(bytes + mutate_pick(state, size / sizeof real) * sizeof real, &real, sizeof real);
    else if (sized)
        size = LLVMFuzzerMutate(bytes, size, size + ROOM_TO_GROW);
    onnx_text_add(out, bytes, size);
    free(bytes);
}

static void add_sized(onnx_text *out, uint64_t number, const void *bytes, size_t size) {
    add_varint(out, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    add_varint(out, size);
    onnx_text_add(out, onnx_or_empty(bytes), size);
}

/* Adds a node as both branches of an If that has its inputs and outputs. The numbers are those of
 * onnx.proto. */
static void add_nested_node(onnx_text *out, const onnx_field *node) {
    enum { INPUT = 1, OUTPUT = 2, OP = 4, ATTRIBUTE = 5, NAME = 1, GRAPH = 6, GRAPH_OUTPUT = 12 };
    onnx_text outer = plain_text();
    onnx_text body = plain_text();
    add_sized(&body, 1, node->payload, (size_t)(node->end - node->payload));
    for (onnx_field f = {.end = node->payload}; onnx_read_field(f.end, node->end, &f);) {
        if (f.number == INPUT || f.number == OUTPUT)
            onnx_text_add(&outer, f.start, (size_t)(f.end - f.start));
        if (f.number != OUTPUT)
            continue;
        onnx_text info = plain_text();
        add_sized(&info, NAME, f.payload, (size_t)(f.end - f.payload));
        add_sized(&body, GRAPH_OUTPUT, info.data, info.size);
        free(info.data);
    }
    add_sized(&outer, OP, "If", strlen("If"));
    for (int i = 0; i < 2; i++) {
        onnx_text attribute = plain_text();
        add_sized(&attribute, NAME, i ? "then_branch" : "else_branch", strlen("then_branch"));
        add_sized(&attribute, GRAPH, body.data, body.size);
        add_sized(&outer, ATTRIBUTE, attribute.data, attribute.size);
        free(attribute.data);
    }
    add_sized(out, node->number, outer.data, outer.size);
    free(outer.data);
    free(body.data);
}

/* Larger fields are likelier, up to a point: most of what matters lies in the graph's nodes. */
static bool pick_field(const uint8_t *at, const uint8_t *end, onnx_field *picked, uint64_t *state) {
    enum { MOST_WEIGHT = 32 };
    size_t total = 0;
    for (onnx_field field; at < end && onnx_read_field(at, end, &field); at = field.end) {
        size_t weight = field.end - at < MOST_WEIGHT ? (size_t)(field.end - at) : MOST_WEIGHT;
        total += weight;
        if (mutate_pick(state, total) < weight)
            *picked = field;
    }
    return total;
}

/* NOLINTBEGIN(misc-no-recursion): one field at each level of a small file */
static void add_changed_message(onnx_text *out, const ProtobufCMessageDescriptor *schema,
                                const uint8_t *at, const uint8_t *end, uint64_t *state);

static void add_changed_field(onnx_text *out, const ProtobufCFieldDescriptor *known,
                              const onnx_field *field, uint64_t *state) {
    onnx_text payload = plain_text();
    bool sized = field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (field->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        add_varint(&payload, (uint64_t)mutate_integer(state));
    else if (sized && known && known->descriptor && known->descriptor != &onnx__span__descriptor)
        add_changed_message(&payload, known->descriptor, field->payload, field->end, state);
    else if (sized && known && strcmp(known->name, "op_type") == 0)
        onnx_text_put(&payload, any_op(state));
    else
        add_changed_bytes(&payload, field, state);
    add_varint(out, field->number << 3 | field->wire_type);
    if (sized)
        add_varint(out, payload.size);
    onnx_text_add(out, onnx_or_empty(payload.data), payload.size);
    free(payload.data);
}

static void add_changed_message(onnx_text *out, const ProtobufCMessageDescriptor *schema,
                                const uint8_t *at, const uint8_t *end, uint64_t *state) {
    onnx_field field = {.start = at, .payload = at, .end = at};
    if (!pick_field(at, end, &field, state))
        return;
    size_t kind = mutate_pick(state, KINDS);
    onnx_text_add(out, at, (size_t)((kind == REPEAT ? field.end : field.start) - at));
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(schema, (unsigned)field.number);
    if (kind == NEST && known && known->descriptor == &onnx__node__descriptor)
        add_nested_node(out, &field);
    else if (kind != REMOVE)
        add_changed_field(out, known, &field, state);
    onnx_text_add(out, field.end, (size_t)(end - field.end));
}
/* NOLINTEND(misc-no-recursion) */

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t state = seed;
    onnx_text model = plain_text();
    if (mutate_pick(&state, BYTEWISE_ODDS))
        add_changed_message(&model, &onnx__model__descriptor, data, data + size, &state);
    bool fits = model.size && model.size <= max_size;
    if (fits)
        memcpy(data, model.data, model.size);
    free(model.data);
    return fits ? model.size : LLVMFuzzerMutate(data, size, max_size);
}
