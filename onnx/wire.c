/* protobuf-c copies every field that it meets, known or not. So it is given a digest of the file:
 * the fields of onnx.proto alone, with spans in place of tensor data, and within limits. */
#include "wire.h"

enum {
    MAX_FIELDS = 8000000,
    MAX_MESSAGES = 2000000,
    MAX_PARTS = 250000, /* the fields of one node, attribute or shape */
    MAX_STRING_BYTES = 16384,
    VARINT_BYTES = 10,
    LENGTH_BYTES = 4, /* enough for ONNX_MAX_TEXT_BYTES */
    WIRE_TYPE_BITS = 3
};

typedef struct digest {
    onnx_job *job;
    const uint8_t *file;
    onnx_text out;
    size_t fields;
    size_t messages;
    size_t nodes;
    size_t depth; /* of graphs, the model's own included */
} digest;

bool onnx_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned i = 0; i < VARINT_BYTES && *at < end; i++) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool onnx_read_field(const uint8_t *at, const uint8_t *end, onnx_field *found) {
    uint64_t tag = 0;
    uint64_t size = 0;
    *found = (onnx_field){.start = at};
    if (!onnx_read_varint(&at, end, &tag) || tag > UINT32_MAX)
        return false;
    found->number = tag >> WIRE_TYPE_BITS;
    found->wire_type = tag & ((1U << WIRE_TYPE_BITS) - 1);
    found->payload = found->end = at;
    switch (found->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return found->number && onnx_read_varint(&found->end, end, &size);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = sizeof(uint32_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = sizeof(uint64_t);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!onnx_read_varint(&found->payload, end, &size))
            return false;
        break;
    default:
        return false;
    }
    if (!found->number || size > (uint64_t)(end - found->payload))
        return false;
    found->end = found->payload + size;
    return true;
}

/* Starts a field whose length is not known yet, and returns where its payload begins. */
static size_t begin_field(onnx_text *out, uint64_t number) {
    uint64_t tag = number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    const uint8_t head[2 + LENGTH_BYTES] = {(uint8_t)(tag | 0x80), (uint8_t)(tag >> 7)};
    onnx_text_add(out, head, sizeof head);
    return out->size;
}

static void end_field(onnx_text *out, size_t payload) {
    size_t size = out->size - payload;
    for (size_t i = 0; i < LENGTH_BYTES && !out->failure; i++, size >>= 7)
        out->data[payload - LENGTH_BYTES + i] =
            (char)((size & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void add_span(digest *d, const onnx_field *f) {
    Onnx__Span span = ONNX__SPAN__INIT;
    span.offset = (uint64_t)(f->payload - d->file);
    span.size = (uint64_t)(f->end - f->payload);
    uint8_t packed[2 * (1 + VARINT_BYTES)];
    onnx_text_add(&d->out, packed, onnx__span__pack(&span, packed));
}

static bool damaged(digest *d, const uint8_t *at) {
    return onnx_fail(d->job, GRAFT_INVALID,
                     "not an ONNX model, or a truncated or damaged one (at byte %td)",
                     at - d->file);
}

/* Bounds what protobuf-c will allocate. In a packed list, each byte may become a number. */
static bool count_field(digest *d, const ProtobufCFieldDescriptor *known, const onnx_field *f) {
    bool message = known && known->type == PROTOBUF_C_TYPE_MESSAGE;
    bool list = known && !message && known->type != PROTOBUF_C_TYPE_STRING &&
                f->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    d->fields += 1 + (list ? (size_t)(f->end - f->payload) : 0);
    d->messages += message;
    d->nodes += message && known->descriptor == &onnx__node__descriptor;
    if (!onnx_check_node_count(d->job, d->nodes))
        return false;
    if (d->messages > MAX_MESSAGES)
        return onnx_fail(d->job, GRAFT_INVALID,
                         "the model exceeds the limit of %d nodes, attributes and tensors",
                         MAX_MESSAGES);
    return d->fields <= MAX_FIELDS ||
           onnx_fail(d->job, GRAFT_INVALID, "the model exceeds the limit of %d fields", MAX_FIELDS);
}

/* NOLINTBEGIN(misc-no-recursion): ONNX_MAX_DEPTH bounds it */
static bool add_message(digest *d, const ProtobufCMessageDescriptor *schema, const uint8_t *at,
                        const uint8_t *end);

static bool add_field(digest *d, const ProtobufCFieldDescriptor *known, const onnx_field *f) {
    if (known->type != PROTOBUF_C_TYPE_MESSAGE && known->type != PROTOBUF_C_TYPE_STRING) {
        onnx_text_add(&d->out, f->start, (size_t)(f->end - f->start));
        return true;
    }
    size_t size = (size_t)(f->end - f->payload);
    size_t payload = begin_field(&d->out, f->number);
    if (known->descriptor == &onnx__span__descriptor) {
        add_span(d, f);
    } else if (f->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        return damaged(d, f->start);
    } else if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
        bool graph = known->descriptor == &onnx__graph__descriptor;
        d->depth += graph;
        if (!onnx_check_depth(d->job, d->depth) ||
            !add_message(d, known->descriptor, f->payload, f->end))
            return false;
        d->depth -= graph;
    } else if (size > MAX_STRING_BYTES) {
        return onnx_fail(d->job, GRAFT_INVALID, "a string of %zu bytes exceeds the limit of %d",
                         size, MAX_STRING_BYTES);
    } else {
        onnx_text_printable(&d->out, f->payload, size);
    }
    end_field(&d->out, payload);
    return true;
}

static bool add_message(digest *d, const ProtobufCMessageDescriptor *schema, const uint8_t *at,
                        const uint8_t *end) {
    uint32_t seen = 0;
    size_t parts = 0;
    bool may_be_long = schema == &onnx__model__descriptor || schema == &onnx__graph__descriptor ||
                       schema == &onnx__function__descriptor || schema == &onnx__tensor__descriptor;
    for (onnx_field f; at < end; at = f.end) {
        if (!onnx_read_field(at, end, &f))
            return damaged(d, at);
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(schema, (unsigned)f.number);
        if (!count_field(d, known, &f))
            return false;
        if (!known)
            continue;
        if (++parts > MAX_PARTS && !may_be_long)
            return onnx_fail(d->job, GRAFT_INVALID,
                             "a node, attribute or shape exceeds the limit of %d fields",
                             MAX_PARTS);
        /* No exporter splits a message in parts, and merging them takes quadratic time. */
        if (known->type == PROTOBUF_C_TYPE_MESSAGE && known->label != PROTOBUF_C_LABEL_REPEATED &&
            (seen & GRAFT_BIT(known->id)))
            return damaged(d, at);
        seen |= GRAFT_BIT(known->id);
        if (!add_field(d, known, &f) || !onnx_check_text(d->job, &d->out))
            return false;
    }
    return true;
}
/* NOLINTEND(misc-no-recursion) */

static void *allocate_part(void *job, size_t size) {
    return onnx_allocate(job, size, 1);
}

static void keep_part(void *job, void *part) {
    (void)job;
    (void)part;
}

static bool map_model(onnx_job *job, onnx_file *file) {
    if (file->size == 0)
        return onnx_fail(job, GRAFT_INVALID, "not an ONNX model: the file is empty");
    if (file->size > INT32_MAX)
        return onnx_fail(job, GRAFT_INVALID, "not an ONNX model: it exceeds the limit of 2 GiB");
    return onnx_file_map(job, file);
}

const void *onnx_parse(onnx_job *job, onnx_file *file, const ProtobufCMessageDescriptor *schema) {
    if (!map_model(job, file))
        return NULL;
    digest d = {.job = job, .file = file->bytes, .out = {.host = job->host}};
    ProtobufCAllocator allocator = {allocate_part, keep_part, job};
    const void *message = NULL;
    if (add_message(&d, schema, file->bytes, file->bytes + file->size))
        message = protobuf_c_message_unpack(schema, &allocator, d.out.size, (uint8_t *)d.out.data);
    onnx_text_free(&d.out);
    if (!message)
        onnx_fail(job, GRAFT_INVALID, "not an ONNX model, or a damaged one");
    return message;
}
