#include "text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256, NUMBER_BYTES = 32 };

static bool reserve(onnx_text *text, size_t more) {
    if (text->failed || more >= ONNX_MAX_TEXT_BYTES - text->size) {
        text->failed = true;
        return false;
    }
    size_t capacity = text->capacity ? text->capacity : FIRST_CAPACITY;
    while (capacity <= text->size + more)
        capacity *= 2;
    char *data = capacity == text->capacity ? text->data : realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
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

/* The length of the printable UTF-8 character at `bytes`, or 0. */
static size_t character_length(const uint8_t *bytes, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return bytes[0] >= ' ' && bytes[0] != 0x7f;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void onnx_text_printable(onnx_text *text, const uint8_t *bytes, size_t size) {
    size_t start = 0;
    for (size_t at = 0; at < size;) {
        size_t length = character_length(bytes + at, size - at);
        at += length;
        if (length)
            continue;
        onnx_text_add(text, bytes + start, at - start);
        onnx_text_print(text, "%%%02X", bytes[at]);
        start = ++at;
    }
    onnx_text_add(text, bytes + start, size - start);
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
    onnx_text_put(text, digits);
}
