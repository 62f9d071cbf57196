#include "text.h"

#include "base/utf8.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256, NUMBER_BYTES = 32 };

static bool reserve(onnx_text *text, size_t more) {
    if (!text->failure && more >= ONNX_MAX_TEXT_BYTES - text->size)
        text->failure = GRAFT_INVALID;
    if (text->failure || text->size + more < text->capacity)
        return !text->failure;
    size_t capacity = text->capacity ? text->capacity : FIRST_CAPACITY;
    while (capacity <= text->size + more)
        capacity *= 2;
    char *data = text->host->allocate(text->host, capacity);
    if (!data) {
        text->failure = GRAFT_OUT_OF_MEMORY;
        return false;
    }
    if (text->data)
        memcpy(data, text->data, text->size);
    text->host->release(text->host, text->data);
    text->data = data;
    text->capacity = capacity;
    return true;
}

void onnx_text_free(onnx_text *text) {
    text->host->release(text->host, text->data);
    *text = (onnx_text){.host = text->host};
}

void onnx_text_add(onnx_text *text, const void *bytes, size_t size) {
    if (!reserve(text, size))
        return;
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void onnx_text_put(onnx_text *text, const char *string) {
    onnx_text_add(text, string, strlen(string));
}

void onnx_text_vprint(onnx_text *text, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (!reserve(text, size))
        return;
    (void)vsnprintf(text->data + text->size, size + 1, format, arguments);
    text->size += size;
}

void onnx_text_print(onnx_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    onnx_text_vprint(text, format, arguments);
    va_end(arguments);
}

void onnx_text_separate(onnx_text *text, size_t item) {
    if (item)
        onnx_text_put(text, ", ");
}

void onnx_text_printable(onnx_text *text, const uint8_t *bytes, size_t size) {
    const char *start = (const char *)bytes;
    const char *end = start + size;
    for (const char *next = start; next < end;) {
        const char *at = next;
        int32_t code = utf8_take(&next, (size_t)(end - at));
        if (code >= 0xa0 || (code >= ' ' && code < 0x7f))
            continue;
        onnx_text_add(text, start, (size_t)(at - start));
        onnx_text_print(text, "%%%02X", (uint8_t)*at);
        start = next = at + 1;
    }
    onnx_text_add(text, start, (size_t)(end - start));
}

void onnx_json_string(onnx_text *text, const char *string) {
    onnx_text_put(text, "\"");
    while (*string) {
        size_t plain = strcspn(string, "\"\\");
        onnx_text_add(text, string, plain);
        string += plain;
        if (*string)
            onnx_text_print(text, "\\%c", *string++);
    }
    onnx_text_put(text, "\"");
}

void onnx_json_integer(onnx_text *text, int64_t value) {
    const int64_t beyond_doubles = INT64_C(1) << DBL_MANT_DIG;
    if (value > -beyond_doubles && value < beyond_doubles)
        onnx_text_print(text, "%" PRId64, value);
    else
        onnx_text_print(text, "\"%" PRId64 "\"", value);
}

void onnx_json_float(onnx_text *text, float value, bool exact) {
    if (!isfinite(value)) {
        const char *infinity = value < 0 ? "-inf" : "inf";
        onnx_json_string(text, isnan(value) ? "nan" : infinity);
        return;
    }
    char digits[NUMBER_BYTES];
    for (int precision = FLT_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, value);
        double read = strtod(digits, NULL);
        if (exact ? read == value : (fabs(read) <= FLT_MAX && (float)read == value))
            break;
    }
    char *comma = strchr(digits, ','); /* where a thread cannot leave the host's locale */
    if (comma)
        *comma = '.';
    onnx_text_put(text, digits);
}
