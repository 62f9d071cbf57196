/* Parses an ONNX file, leaving its weights where they are. */
#ifndef GRAFT_ONNX_WIRE_H
#define GRAFT_ONNX_WIRE_H

#include "files.h"
#include "onnx.pb-c.h"

#include <string.h>

/* Maps `file` and returns the message that it holds, in the job's memory; or NULL. Every string in
 * it is printable UTF-8, and every span lies inside the file. */
const void *onnx_parse(onnx_job *job, onnx_file *file, const ProtobufCMessageDescriptor *schema);

/* Reads a base-128 number and moves `at` past it. False if it does not end before `end`. */
bool onnx_read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);

typedef struct onnx_field {
    uint64_t number;
    unsigned wire_type;
    const uint8_t *start;   /* of its tag */
    const uint8_t *payload; /* after the tag and any length */
    const uint8_t *end;
} onnx_field;

/* False if no whole field lies between `at` and `end`. */
bool onnx_read_field(const uint8_t *at, const uint8_t *end, onnx_field *found);

static inline const char *onnx_or_empty(const char *string) {
    return string ? string : "";
}

static inline bool onnx_is_standard(const char *domain) {
    return !*onnx_or_empty(domain) || strcmp(domain, "ai.onnx") == 0;
}

#endif
