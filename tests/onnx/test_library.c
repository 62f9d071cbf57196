/* libgraft-onnx as a host sees it. */
#define _GNU_SOURCE
#include "support/support.h"
#include "writer.h"

#include <fenv.h>
#include <locale.h>

#define PRODUCT                                                                                    \
    "opset 13; in x f32[2]; const w f32[2]=3,4; Mul x,w p; LeakyRelu p y alpha=0.1; out y"

static onnx_text model_bytes(const char *description) {
    model_run run = {.job = plain_job()};
    onnx_text model = writer_model(&run, description);
    harness_free(&run);
    writer_save("model.onnx", model.data, model.size);
    return model;
}

static graft_status load(graft_runtime *runtime, const onnx_text *model, bool from_memory,
                         graft_graph **graph, graft_error *error) {
    return from_memory
               ? graft_onnx_load_memory(runtime, model->data, model->size, NULL, graph, error)
               : graft_onnx_load(runtime, "model.onnx", NULL, graph, error);
}

START_TEST(the_graph_outlives_the_model_and_the_runtime) {
    onnx_text model = model_bytes(PRODUCT);
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    graft_error error;
    ck_assert_msg(load(runtime, &model, _i, &graph, &error) == GRAFT_OK, "%s", error.message);
    free(memset(model.data, 0, model.size));
    ck_assert_int_eq(remove("model.onnx"), 0);
    graft_runtime_destroy(runtime);

    graft_executor *executor = test_executor(graph, NULL);
    float x[] = {5, 7};
    float y[2];
    ck_assert(!graft_run(executor, &(graft_input){x, .bytes = sizeof x}, 1,
                         &(graft_output){y, .bytes = sizeof y}, 1, NULL));
    ck_assert(y[0] == 15 && y[1] == 28);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(a_weight_and_an_inner_value_may_be_ports) {
    onnx_text model = model_bytes(PRODUCT);
    graft_runtime *runtime = test_runtime();
    graft_graph_options ports = {.size = sizeof ports,
                                 .inputs = &(graft_port){.size = sizeof(graft_port), .name = "w"},
                                 .input_count = 1,
                                 .outputs = (const char *[]){"p"},
                                 .output_count = 1};
    graft_onnx_options options = {.size = sizeof options, .graph = &ports};
    graft_graph *graph = NULL;
    graft_error error;
    ck_assert_msg(!graft_onnx_load(runtime, "model.onnx", &options, &graph, &error), "%s",
                  error.message);
    graft_executor *executor = test_executor(graph, NULL);
    float x[] = {5, 7};
    float w[] = {-2, 1};
    float p[2];
    graft_input inputs[] = {{x, .bytes = sizeof x}, {w, .bytes = sizeof w}};
    ck_assert(!graft_run(executor, inputs, 2, &(graft_output){p, .bytes = sizeof p}, 1, NULL));
    ck_assert(p[0] == -10 && p[1] == 7);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    free(model.data);
}
END_TEST

typedef struct allocator {
    size_t calls, held;
    size_t first_failure, last_failure; /* calls, counted from 1 */
} allocator;

static void *allocate(void *user, size_t bytes, size_t alignment) {
    allocator *self = user;
    void *memory = NULL;
    self->calls++;
    if ((self->calls >= self->first_failure && self->calls <= self->last_failure) ||
        !(memory = aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment)))
        return NULL;
    self->held += bytes;
    return memory;
}

static void release(void *user, void *memory, size_t bytes) {
    ((allocator *)user)->held -= bytes;
    aligned_free(memory);
}

/* Between them, these reach most lowerings, a list of refusals and an invalid node. */
static const struct {
    const char *file, *description;
    graft_status status;
} samples[] = {
    {"layers", NULL, GRAFT_OK},
    {"arithmetic", NULL, GRAFT_OK},
    {"movement", NULL, GRAFT_OK},
    {"statistics", NULL, GRAFT_OK},
    {"old", NULL, GRAFT_OK},
    {NULL,
     "opset 13; in x f16[N:2]; const e f64[]=1; Cast e c to=10; Mul x,x p; Add p,c s; "
     "Sqrt s y; out y",
     GRAFT_OK},
    {NULL, "opset 13; in x f32[2]; Foo x a; Foo a y; out y", GRAFT_UNSUPPORTED},
    {NULL,
     "opset 13; in x f32[2]; in c bool[]; const n i64[]=40; function f F a b; Neg a b; end; out y; "
     "Loop n,_,x h,y; graph body i,d,e d,r,r; If c r; graph then_branch _ t; f:F e t; end; "
     "graph else_branch _ e; end; end",
     GRAFT_OK},
    {NULL, "opset 13; in x f32[2]; Add x y; out y", GRAFT_INVALID},
};

static onnx_text sample_bytes(int index) {
    if (samples[index].description)
        return model_bytes(samples[index].description);
    onnx_text model = plain_text();
    char *path = test_format(SOURCE_DIR "/tests/fuzz/onnx/%s.onnx", samples[index].file);
    model.data = test_read_file(path, &model.size);
    writer_save("model.onnx", model.data, model.size);
    free(path);
    return model;
}

/* Each allocation fails in turn: once by itself, and once with all that follow. */
START_TEST(any_allocation_may_fail) {
    onnx_text model = sample_bytes(_i);
    allocator hooks = {0};
    graft_runtime_options options = {
        sizeof options, .threads = 1,         .no_default_plugins = true,
        .user = &hooks, .allocate = allocate, .release = release};
    graft_runtime *runtime = NULL;
    ck_assert(!graft_runtime_create(&options, &runtime, NULL));
    size_t held = hooks.held;
    bool failed = true;
    size_t turn = 0;
    for (; failed; turn++) {
        size_t first = 1 + turn / 2;
        hooks = (allocator){0, held, first, turn % 2 ? SIZE_MAX : first};
        graft_graph *graph = NULL;
        graft_error error;
        graft_status status = load(runtime, &model, turn % 2, &graph, &error);
        failed = hooks.calls >= first;
        /* A bad model's own fault may be found before the failed allocation is. */
        bool starved = failed && (status == GRAFT_OUT_OF_MEMORY || samples[_i].status == GRAFT_OK);
        ck_assert_int_eq(status, starved ? GRAFT_OUT_OF_MEMORY : samples[_i].status);
        ck_assert_int_eq(graph != NULL, status == GRAFT_OK);
        if (starved)
            test_assert_contains(error.message, "memory");
        graft_graph_destroy(graph);
        ck_assert_uint_eq(hooks.held, held);
    }
    ck_assert_uint_gt(turn, 8);
    graft_runtime_destroy(runtime);
    free(model.data);
}
END_TEST

START_TEST(the_weights_count_towards_the_memory_limit) {
    onnx_text model = model_bytes("opset 13; const y f32[1000000]; out y");
    graft_runtime_options options = {sizeof options, .memory_limit = 2 << 20};
    graft_runtime *runtime = NULL;
    graft_onnx_files *files = NULL;
    graft_error error;
    ck_assert(!graft_runtime_create(&options, &runtime, NULL));
    ck_assert_int_eq(graft_onnx_convert(runtime, "model.onnx", NULL, &files, &error),
                     GRAFT_OUT_OF_MEMORY);
    test_assert_contains(error.message, "memory limit");
    graft_runtime_destroy(runtime);
    free(model.data);
}
END_TEST

static void expect_error(const char *description, graft_status expected, const char *start,
                         const char *end) {
    onnx_text model = model_bytes(description);
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    graft_error error;
    ck_assert_int_eq(load(runtime, &model, true, &graph, &error), expected);
    ck_assert_ptr_eq(strstr(error.message, start), error.message);
    ck_assert_str_eq(error.message + strlen(error.message) - strlen(end), end);
    graft_runtime_destroy(runtime);
    free(model.data);
}

START_TEST(a_model_in_memory_opens_no_file) {
    const float stored = 1;
    writer_save("w.bin", &stored, sizeof stored);
    expect_error("opset 13; const y f32[1] external=w.bin; out y", GRAFT_INVALID,
                 "model: it needs the external data \"w.bin\"", "from its path");
}
END_TEST

START_TEST(a_long_message_keeps_its_start_and_end) {
    enum { NODES = 100, LONG_NAME = 5000 };
    char *description = test_format("opset 13; in v0 f32[2]; out v%d", NODES);
    for (int i = 0; i < NODES; i++)
        test_append(&description, "; Foo%d v%d v%d", i, i, i + 1);
    test_append(&description, "; out q; const q f32[1,1,1,1,1,1,1,1,1]");
    expect_error(description, GRAFT_UNSUPPORTED, "model: Graft does not support",
                 "\n  output \"q\" has more than 8 axes: merge some before exporting"
                 "\n  Where a node names no remedy, write that part of the model with other ops, "
                 "or cut the model before it with --outputs.");
    free(description);
    description = test_format("opset 13; out %0*d", LONG_NAME, 0);
    expect_error(description, GRAFT_INVALID, "model: the value \"000", "never defined");
    free(description);
}
END_TEST

START_TEST(misuse_is_refused) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = (graft_graph *)runtime;
    graft_error error;
    ck_assert_int_eq(graft_onnx_load(NULL, "m", NULL, &graph, NULL), GRAFT_INVALID);
    ck_assert_ptr_null(graph);
    ck_assert_int_eq(graft_onnx_load_memory(runtime, NULL, 1, NULL, &graph, NULL), GRAFT_INVALID);
    ck_assert_int_eq(graft_onnx_convert(runtime, "m", NULL, NULL, NULL), GRAFT_INVALID);
    ck_assert_int_eq(graft_onnx_load(runtime, "m", &(graft_onnx_options){0}, &graph, &error),
                     GRAFT_INVALID);
    test_assert_contains(error.message, "size is not set");
    graft_onnx_files_destroy(NULL);
    graft_runtime_destroy(runtime);
}
END_TEST

/* The locale is tried only where it is installed. */
START_TEST(the_hosts_rounding_and_locale_change_nothing) {
    onnx_text model = model_bytes(PRODUCT);
    graft_runtime *runtime = test_runtime();
    graft_onnx_files *files = NULL;
    (void)setlocale(LC_NUMERIC, "de_DE.UTF-8");
    ck_assert_int_eq(fesetround(FE_TOWARDZERO), 0);
    ck_assert(!graft_onnx_convert_memory(runtime, model.data, model.size, NULL, &files, NULL));
    ck_assert_int_eq(fegetround(), FE_TOWARDZERO);
    ck_assert(!fesetround(FE_TONEAREST) && setlocale(LC_NUMERIC, "C"));
    test_assert_contains(files->json, "\"alpha\": 0.1}");
    graft_onnx_files_destroy(files);
    graft_runtime_destroy(runtime);
    free(model.data);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, the_graph_outlives_the_model_and_the_runtime, 0, 2);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, TEST_COUNT(samples));
    tcase_add_test(tests, the_weights_count_towards_the_memory_limit);
    tcase_add_test(tests, a_model_in_memory_opens_no_file);
    tcase_add_test(tests, a_long_message_keeps_its_start_and_end);
    tcase_add_test(tests, a_weight_and_an_inner_value_may_be_ports);
    tcase_add_test(tests, misuse_is_refused);
    tcase_add_test(tests, the_hosts_rounding_and_locale_change_nothing);
}

int main(void) {
    return test_main("onnx library", add_tests);
}
