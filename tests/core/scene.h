/* A graph with inputs and the right answer, which most of the core's tests start from. */
#ifndef GRAFT_TESTS_SCENE_H
#define GRAFT_TESTS_SCENE_H

#include "mock.h"

#define UPSCALER SOURCE_DIR "/graphs/upscale.json"
#define OPTIONS(...)                                                                               \
    (&(graft_executor_options){.size = sizeof(graft_executor_options), __VA_ARGS__})
#define BINDING(...) ((graft_binding){.size = sizeof(graft_binding), __VA_ARGS__})

/* A call that takes `&error` as its last argument must succeed, or fail in this way. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        graft_error error = {""};                                                                  \
        graft_status outcome = (call);                                                             \
        ck_assert_msg(outcome == GRAFT_OK, "%s: %s", graft_status_name(outcome), error.message);   \
    } while (0)
#define assert_fails(call, status, words)                                                          \
    do {                                                                                           \
        graft_error error = {""};                                                                  \
        graft_status outcome = (call);                                                             \
        ck_assert_msg(outcome == (status) && strstr(error.message, words),                         \
                      "wanted %s with \"%s\", got %s: %s", graft_status_name(status), words,       \
                      graft_status_name(outcome), error.message);                                  \
    } while (0)

/* modconv.json at a size that the reference runs in no time. */
extern const char small_modconv[];

typedef struct scene {
    graft_runtime *runtime;
    graft_graph *graph;
    graft_binding shape; /* of the upscaler's input */
    test_tensors inputs, expected;
    graft_report *report;
} scene;

/* These take over the runtime. In the JSON, write ' for ". */
scene scene_of(graft_runtime *runtime, const char *json);
scene scene_of_node(graft_runtime *runtime, const char *op, const char *inputs, const char *attrs);
scene scene_upscaler(graft_runtime *runtime, int64_t height, int64_t width);

/* On the mock runtime. Items end in ';': "x[1,2]" is an input, "w:[2,3]" a constant of random
 * values from 0.5 to 1.5, "c=3" a constant number, and "y=op a b {attrs}" a node. The output is
 * `y`. */
scene scene_of_text(const char *text);

/* Also checks that the test plugins have had everything back. */
void scene_end(scene *over);

/* Adds the scene's shape to options that have no bindings. */
graft_executor *scene_executor(const scene *in, const graft_executor_options *options);

/* Derives with those of `backends`, `deny` and one binding's shape that `edits` gives. */
graft_status scene_derive(const graft_executor *from, const graft_executor_options *edits,
                          graft_executor **executor, graft_error *error);

/* Runs, and gives the largest error. */
double scene_error(const scene *in, graft_executor *executor);
#define assert_right(in, executor) ck_assert_double_le(scene_error(in, executor), 1e-5)

/* From a fresh report, which lasts until the next of these calls. */
const graft_node_info *scene_node(scene *in, const graft_executor *executor, const char *name);
int scene_count(scene *in, const graft_executor *executor, const char *op); /* of those that work */

/* An allocator that counts, and fails on request. Give it as the hooks' `user`. */
typedef struct ledger {
    atomic_long calls, blocks;
    atomic_size_t bytes;
    long fail_at;  /* the number of the call that fails; 0: none */
    bool for_good; /* so do all after it */
    char log[4096];
} ledger;

graft_runtime_options ledger_options(ledger *book);

#endif
