#include "text.h"

#include "progress.h"

#include "../../core/base/utf8.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* One character as it is shown: itself, or an escape. */
typedef struct glyph {
    char text[8];
    size_t columns;
} glyph;

/* Characters that act on a terminal or on the direction of the line. */
static bool is_control(int32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Combining accents take no column; East Asian scripts and emoji take two. */
static size_t columns_of(int32_t code) {
    if (code >= 0x300 && code < 0x370)
        return 0;
    bool wide =
        (code >= 0x2e80 && code < 0xd7a4) || (code >= 0xff01 && code <= 0xff60) || code >= 0x1f300;
    return wide ? 2 : 1;
}

static glyph next_glyph(const char **text) {
    const char *start = *text;
    int32_t code = utf8_take(text, SIZE_MAX);
    glyph shown = {{0}, 0};
    if (!is_control(code)) {
        memcpy(shown.text, start, (size_t)(*text - start));
        shown.columns = columns_of(code);
    } else if (code < 0x80) {
        shown.columns = snprintf(shown.text, sizeof shown.text, "\\x%02x", (unsigned char)*start);
    } else {
        shown.columns = snprintf(shown.text, sizeof shown.text, "\\u%04x", (uint16_t)code);
    }
    return shown;
}

void print_text(FILE *stream, const char *text) {
    while (*text)
        fputs(next_glyph(&text).text, stream);
}

size_t text_width(const char *text) {
    size_t width = 0;
    while (*text)
        width += next_glyph(&text).columns;
    return width;
}

/* Indenting keeps a name with a newline in it from passing for a line of the command's own. */
static void print_indented(FILE *stream, const char *text) {
    while (*text) {
        if (*text != '\n')
            fputs(next_glyph(&text).text, stream);
        else if (*++text)
            fputs("\n  ", stream);
    }
    fputc('\n', stream);
}

GRAFT_PRINTF(2, 0) static void print_line_list(FILE *stream, const char *format, va_list list) {
    va_list again;
    va_copy(again, list);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, list);
    print_indented(stream, text ? text : "out of memory");
    free(text);
}

void print_line(FILE *stream, const char *format, ...) {
    va_list list;
    va_start(list, format);
    print_line_list(stream, format, list);
    va_end(list);
}

void print_json_string(FILE *stream, const char *text) {
    if (!text) {
        fputs("null", stream);
        return;
    }
    fputc('"', stream);
    while (*text) {
        const char *start = text;
        int32_t code = utf8_take(&text, SIZE_MAX);
        if (code == '"' || code == '\\')
            fprintf(stream, "\\%c", code);
        else if (is_control(code))
            fprintf(stream, "\\u%04x", code == BAD_UTF8 ? 0xfffdU : (unsigned)code);
        else
            fwrite(start, 1, (size_t)(text - start), stream);
    }
    fputc('"', stream);
}

void print_json_number(FILE *stream, double value) {
    if (isfinite(value))
        fprintf(stream, "%.9g", value);
    else
        fputs("null", stream);
}

void print_dot_text(FILE *stream, const char *text) {
    while (*text) {
        glyph shown = next_glyph(&text);
        if (shown.text[0] == '"' || shown.text[0] == '\\')
            fputc('\\', stream);
        /* Graphviz expands entities even in plain labels. */
        fputs(shown.text[0] == '&' ? "&amp;" : shown.text, stream);
    }
}

int complain(int exit_status, const char *format, ...) {
    progress_end();
    fflush(stdout);
    fputs("graft: ", stderr);
    va_list list;
    va_start(list, format);
    print_line_list(stderr, format, list);
    va_end(list);
    return exit_status;
}

int exit_status_of(graft_status failure) {
    return failure == GRAFT_INVALID || failure == GRAFT_IO_ERROR ? EXIT_BAD_INPUT : EXIT_FAILED;
}

int complain_of(graft_status status, const char *message) {
    return complain(exit_status_of(status), "%s", message ? message : "out of memory");
}

bool error_set(graft_error *error, const char *format, ...) {
    va_list list;
    va_start(list, format);
    vsnprintf(error->message, sizeof error->message, format, list);
    va_end(list);
    return false;
}

void text_append(char *buffer, size_t size, const char *format, ...) {
    size_t used = strlen(buffer);
    va_list list;
    va_start(list, format);
    vsnprintf(buffer + used, size - used, format, list);
    va_end(list);
}

bool text_ends_with(const char *text, const char *ending) {
    size_t length = strlen(text);
    return length >= strlen(ending) && strcasecmp(text + length - strlen(ending), ending) == 0;
}
