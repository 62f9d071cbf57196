#include "base/fault.h"

#include "base/edit_distance.h"
#include "base/os/os.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_list(char *text, size_t capacity, const char *format, va_list arguments) {
    size_t used = strlen(text);
    void *locale = graft_os_enter_c_locale();
    size_t length = (size_t)vsnprintf(text + used, capacity - used, format, arguments);
    graft_os_leave_c_locale(locale);
    if (length < capacity - used)
        return;
    size_t end = capacity - 2;
    while (end > 0 && ((unsigned char)text[end] & 0xc0) == 0x80)
        end--;
    text[end] = '\0';
}

void graft_append(char *text, size_t capacity, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_list(text, capacity, format, arguments);
    va_end(arguments);
}

void graft_raise(fault *into, graft_status status, const char *format, ...) {
    if (into->status != GRAFT_OK)
        return;
    char *message = into->error.message;
    into->status = status;
    message[0] = '\0';
    if (into->file)
        graft_append(message, sizeof into->error / 4, "%s", into->file);
    if (into->kind) {
        short_text name = {""};
        graft_append(name.text, sizeof name, "%s", into->name);
        graft_append(message, sizeof into->error, "%s%s '%s'", into->file ? ": " : "", into->kind,
                     name.text);
    }
    if (message[0])
        graft_append(message, sizeof into->error, ": ");
    va_list arguments;
    va_start(arguments, format);
    append_list(message, sizeof into->error, format, arguments);
    va_end(arguments);
}

graft_status graft_conclude(bool succeeded, fault *raised, const heap *memory, graft_error *error) {
    if (succeeded)
        return GRAFT_OK;
    /* What these named may be gone by now. */
    raised->file = raised->kind = NULL;
    if (memory && memory->limit)
        graft_raise(raised, GRAFT_OUT_OF_MEMORY, "out of memory, with a limit of %zu bytes",
                    (size_t)memory->limit);
    graft_raise(raised, GRAFT_OUT_OF_MEMORY, "out of memory");
    if (error)
        *error = raised->error;
    return raised->status;
}

graft_status graft_misuse(const char *message, graft_error *error) {
    if (error)
        (void)snprintf(error->message, sizeof error->message, "%s", message);
    return GRAFT_INVALID;
}

graft_status graft_null_argument(const char *call, graft_error *error) {
    if (error)
        (void)snprintf(error->message, sizeof error->message, "%s: a required argument is NULL",
                       call);
    return GRAFT_INVALID;
}

const char *graft_status_name(graft_status status) {
    static const char names[][16] = {
        "ok",          "pending",     "invalid",   "unsupported", "out of memory", "kernel failed",
        "device lost", "cannot read", "cancelled", "deferred",    "wrong result"};
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown status";
}

short_text graft_time_text(double milliseconds) {
    short_text made = {""};
    graft_append(made.text, sizeof made, milliseconds < 10 ? "%.2g ms" : "%.0f ms", milliseconds);
    return made;
}

short_text graft_shape_text(const int64_t *shape, size_t rank) {
    short_text said = {"["};
    for (size_t axis = 0; axis < rank; axis++)
        graft_append(said.text, sizeof said - 1, "%s%" PRId64, axis ? "," : "", shape[axis]);
    graft_append(said.text, sizeof said, "]");
    return said;
}

void graft_suggest(suggestion *nearest, const char *known) {
    size_t typed_length = strlen(nearest->typed);
    for (size_t length; typed_length <= EDIT_LONGEST_WORD; known += length + 1) {
        length = strcspn(known, "|");
        size_t longer = length > typed_length ? length : typed_length;
        size_t distance = length <= EDIT_LONGEST_WORD
                              ? edit_distance(nearest->typed, typed_length, known, length)
                              : longer;
        if (3 * distance <= 2 * longer &&
            (!nearest->hint.text[0] || distance < nearest->distance)) {
            nearest->distance = distance;
            (void)snprintf(nearest->hint.text, sizeof nearest->hint, "; did you mean '%.*s'?",
                           (int)length, known);
        }
        if (!known[length])
            return;
    }
}

int graft_choice_index(const char *choices, const char *word, size_t length) {
    for (int index = 0;; index++) {
        size_t choice_length = strcspn(choices, "|");
        if (choice_length == length && memcmp(choices, word, length) == 0)
            return index;
        if (!choices[choice_length])
            return -1;
        choices += choice_length + 1;
    }
}

void graft_reason_complete(graft_reason *reason, graft_status status) {
    reason->attribute[sizeof reason->attribute - 1] = '\0';
    reason->text[sizeof reason->text - 1] = '\0';
    if (!reason->text[0])
        graft_append(reason->text, sizeof reason->text, "%s", graft_status_name(status));
}
