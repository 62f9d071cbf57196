/* A growing buffer, and JSON's spelling of strings and numbers. */
#ifndef GRAFT_ONNX_TEXT_H
#define GRAFT_ONNX_TEXT_H

#include <graft/plugin.h>

#include <stdarg.h>

enum { ONNX_MAX_TEXT_BYTES = 64 << 20 };

/* Starts as zeros but for `host`. `data` ends in a NUL. Once it cannot grow it takes no more, so a
 * writer checks once, at the end. */
typedef struct onnx_text {
    const graft_host *host;
    char *data;
    size_t size;
    size_t capacity;
    graft_status failure; /* GRAFT_INVALID past the limit, or GRAFT_OUT_OF_MEMORY */
} onnx_text;

void onnx_text_free(onnx_text *text);

void onnx_text_add(onnx_text *text, const void *bytes, size_t size);
void onnx_text_put(onnx_text *text, const char *string);
GRAFT_PRINTF(2, 3) void onnx_text_print(onnx_text *text, const char *format, ...);
GRAFT_PRINTF(2, 0) void onnx_text_vprint(onnx_text *text, const char *format, va_list arguments);

/* Writes ", " before every item of a list but the first. */
void onnx_text_separate(onnx_text *text, size_t item);

/* Adds `bytes`, with %XX in place of each that is a control character or not UTF-8. */
void onnx_text_printable(onnx_text *text, const uint8_t *bytes, size_t size);

/* `string` is printable already. */
void onnx_json_string(onnx_text *text, const char *string);
void onnx_json_integer(onnx_text *text, int64_t value);

/* The fewest digits that read back as `value`: as a double if `exact`, or else as a float. */
void onnx_json_float(onnx_text *text, float value, bool exact);

#endif
