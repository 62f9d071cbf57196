/* Messages, and printing that keeps names from a file as plain text wherever they end up. */
#ifndef GRAFT_TOOLS_TEXT_H
#define GRAFT_TOOLS_TEXT_H

#include <graft/graft.h>
#include <stdio.h>

/* The command's exit statuses. */
enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* For a terminal: control characters, direction overrides and bad UTF-8 appear as escapes. */
void print_text(FILE *stream, const char *text);

/* The columns that print_text takes. */
size_t text_width(const char *text);

/* As fprintf through print_text, and then a newline. Lines within the text are indented. */
void print_line(FILE *stream, const char *format, ...) GRAFT_PRINTF(2, 3);

/* A JSON string in quotes, or `null` for NULL. */
void print_json_string(FILE *stream, const char *text);

/* `null` for an infinity or a NaN, which JSON lacks. */
void print_json_number(FILE *stream, double value);

/* Text that stands inside the quotes of a DOT label. */
void print_dot_text(FILE *stream, const char *text);

/* Prints "graft: " and a line to standard error. Returns `exit_status`. */
int complain(int exit_status, const char *format, ...) GRAFT_PRINTF(2, 3);

int exit_status_of(graft_status failure);

/* Complains of a failed call, and returns the exit status that `status` calls for. A NULL message
 * is one that there was no memory for. */
int complain_of(graft_status status, const char *message);

/* Writes the message into `error`, and returns false. */
bool error_set(graft_error *error, const char *format, ...) GRAFT_PRINTF(2, 3);

/* Adds to the string in `buffer`, cutting off what does not fit. */
void text_append(char *buffer, size_t size, const char *format, ...) GRAFT_PRINTF(3, 4);

/* Ignores case. */
bool text_ends_with(const char *text, const char *ending);

#endif
