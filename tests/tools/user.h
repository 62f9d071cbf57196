/* Runs the command as a user does: from a shell, in a scratch folder that each test has to itself.
 * There `graphs` leads to the bundled graphs, and `flawed.so` and `absent.so` to test plugins. */
#ifndef GRAFT_TESTS_TOOLS_USER_H
#define GRAFT_TESTS_TOOLS_USER_H

#include "support/support.h"

#include <cJSON.h>

/* Keeps a machine's GPU out of tests that look at the placement. */
#define ON_CPU " --backends cpu_simd,cpu_ref"

/* What the last command printed. */
extern char *printed, *complained;

void add_scratch_folder(TCase *tests);

/* Fails the test unless the shell's line ends with `status`. */
GRAFT_PRINTF(2, 3) void shell(int status, const char *format, ...);

/* The line must end with `status`, print nothing, and complain with `part`. */
void expect_refusal(int status, const char *line, const char *part);

/* What the last command printed, parsed. It lasts until the next call. */
const cJSON *printed_json(void);

/* These fail the test if the member is not there, or has another type. */
const cJSON *member(const cJSON *object, const char *key);
const char *text_member(const cJSON *object, const char *key);
double number_member(const cJSON *object, const char *key);

/* The element of object[list] whose `key` is `value`. */
const cJSON *find_item(const cJSON *object, const char *list, const char *key, const char *value);

void write_bytes(const char *path, const void *bytes, size_t size);

/* Write ' for ". The rest of the graph goes between the braces, after its version. */
GRAFT_PRINTF(2, 3) void write_graph(const char *path, const char *format, ...);

/* same.json gives its input `x` back as `y`. */
void write_identity(const char *dtype, const char *shape);

/* `header` is the Python dictionary. */
void write_npy(const char *path, int version, const char *header, const void *data, size_t size);
void write_floats(const char *path, const char *shape, const float *values, size_t count);

/* The file's header must hold `header_part`, and its data must be these bytes, or these floats. */
void expect_npy(const char *path, const char *header_part, const void *data, size_t size);
void expect_floats(const char *path, const char *shape, const float *values, size_t count);

#endif
