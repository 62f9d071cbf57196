/* What the test suites share. It uses the public API alone. A call that returns no status fails the
 * running test, with the library's message, if anything goes wrong. */
#ifndef GRAFT_TEST_SUPPORT_H
#define GRAFT_TEST_SUPPORT_H

#include <graft/graft.h>

#include <check.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define TEST_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Frees what aligned_alloc gave, which Windows keeps apart. */
#ifndef _WIN32
#define aligned_free free
#endif

/* ---- Suites ---- */

/* A program's whole `main`: `add` puts the tests into one case with a long timeout. */
int test_main(const char *name, void (*add)(TCase *tests));

/* Fails the test, showing both, unless `text` holds `part`. */
#define test_assert_contains(text, part)                                                           \
    ck_assert_msg(strstr(text, part), "\"%s\" does not hold \"%s\"", text, part)

/* The caller frees what these return. */
GRAFT_PRINTF(1, 2) char *test_format(const char *format, ...);
GRAFT_PRINTF(1, 0) char *test_vformat(const char *format, va_list arguments);
char *test_read_file(const char *path, size_t *size); /* NUL-terminated; `size` may be NULL */

/* Adds to a string from test_format, or starts one if `*text` is NULL. */
GRAFT_PRINTF(2, 3) void test_append(char **text, const char *format, ...);

/* ---- Seeded numbers: any value will do as the first `*state` ---- */

uint64_t test_random(uint64_t *state);
int64_t test_random_int(uint64_t *state, int64_t least, int64_t most);
double test_random_real(uint64_t *state); /* in -1..1 */

/* ---- Tensors ---- */

typedef struct test_tensor {
    graft_dtype dtype;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];
    size_t count, bytes;
    void *data; /* exactly `bytes`, so that ASan sees any access past the end */
} test_tensor;

enum { TEST_MAX_TENSORS = 16 };

/* A graph's inputs or outputs, in its order. */
typedef struct test_tensors {
    size_t count;
    test_tensor at[TEST_MAX_TENSORS];
} test_tensors;

/* Poisoned: every bit is set, which is NaN in both float types. */
test_tensor test_tensor_create(graft_dtype dtype, int32_t rank, const int64_t *shape);
void test_tensors_free(test_tensors *tensors);

/* As "[1,3,8,8]". The caller frees it. */
char *test_shape_text(const test_tensor *tensor);

double test_get(const test_tensor *tensor, size_t index);
void test_set(test_tensor *tensor, size_t index, double value);

/* Floats in -1..1, u8 in 0..255, other integers in -100..100. */
void test_fill_random(test_tensor *tensor, uint64_t *state);

/* ---- Accuracy, as docs/accuracy.md defines it ---- */

/* The bound for one op. */
double test_tolerance(graft_dtype dtype);

/* |result - reference| / |reference|. Matching infinities and NaNs count as equal; any other gives
 * infinity. The shapes must match, but the types need not. */
double test_error(const test_tensor *result, const test_tensor *reference);

/* The largest |result - reference| / magnitude of any element. For a sum of products, `magnitude`
 * is the reference's result on the inputs' absolute values. */
double test_element_error(const test_tensor *result, const test_tensor *reference,
                          const test_tensor *magnitude);

/* ---- Graphs: in their JSON, write ' for " ---- */

/* With the plugins of the build tree. */
graft_runtime *test_runtime(void);

GRAFT_PRINTF(2, 3) graft_graph *test_graph(graft_runtime *runtime, const char *format, ...);

GRAFT_PRINTF(4, 5)
graft_status test_try_graph(graft_runtime *runtime, graft_graph **graph, graft_error *error,
                            const char *format, ...);

/* The JSON of a graph of one node, whose output and name are `y`. `inputs` is separated by spaces:
 * "f32[1,3,8,8]" is an input of the graph, "i64[2]=0,-1" a constant, and "-" is left out. `attrs`
 * is what stands between the braces. The caller frees it. */
char *test_node_json(const char *op, const char *inputs, const char *attrs);

/* That graph, loaded. */
graft_graph *test_node(graft_runtime *runtime, const char *op, const char *inputs,
                       const char *attrs);

/* Likewise, with the outputs `y`, `y1` and so on. */
graft_graph *test_node_with_outputs(graft_runtime *runtime, const char *op, const char *inputs,
                                    const char *attrs, size_t output_count);

/* ---- Running: `backends` is a list such as "cpu_simd,cpu_ref", or NULL for the default ---- */

graft_executor *test_executor(graft_graph *graph, const char *backends);

/* Fixes the inputs from `first_fixed` on, so that backends see them as constant weights. */
graft_executor *test_executor_fixing(graft_graph *graph, const char *backends,
                                     const test_tensors *inputs, size_t first_fixed);

/* The bindings that do so. Returns their count. */
size_t test_fix_inputs(const graft_graph *graph, const test_tensors *inputs, size_t first_fixed,
                       graft_binding *bindings);

/* For a graph without symbols. */
test_tensors test_random_inputs(const graft_graph *graph, uint64_t seed);

/* Runs into poisoned outputs, which the caller frees whatever the status. */
test_tensors test_run(graft_executor *executor, const test_tensors *inputs);
graft_status test_try_run(graft_executor *executor, const test_tensors *inputs,
                          test_tensors *outputs, graft_error *error);

/* Makes an executor, runs it once and destroys it. */
test_tensors test_run_on(graft_graph *graph, const char *backends, const test_tensors *inputs);

/* The largest test_error of any output against cpu_ref without rewrites, on random inputs. */
double test_against_reference(graft_graph *graph, const char *backends, uint64_t seed);

/* ---- Placement ---- */

/* The report's entry for a node, which must be there. */
const graft_node_info *test_find_node(const graft_report *report, const char *name);

/* Whether `backend` runs the node, or the one that it was merged into. */
bool test_ran_on(const graft_executor *executor, const char *node, const char *backend);

#endif
