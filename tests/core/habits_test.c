/* Hosts change the floating-point state, and call from fibers with small stacks. */
#include "scene.h"

#include <fenv.h>
#include <pthread.h>

static const int rounding_modes[] = {FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};

START_TEST(the_rounding_mode_changes_no_size_and_no_result) {
    const char *text =
        "x[1,1,10,10];k=0.1;m=mul x k;y=resize m {'scales':[1,1,0.7,0.7],'mode':'linear'};";
    scene usual = scene_of_text(text);
    char *json = test_node_json("resize", "f32[1,1,10,10]", "'scales':[1,1,0.7,0.7]");
    fesetround(rounding_modes[_i]);
    graft_graph *graph = test_graph(usual.runtime, "%s", json);
    graft_executor *sized = test_executor(graph, "cpu_simd");
    graft_executor *executor = scene_executor(&usual, OPTIONS(.backends = "cpu_ref"));
    test_tensors results = test_run(executor, &usual.inputs);
    ck_assert_int_eq(fegetround(), rounding_modes[_i]);
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(graft_executor_output(sized, 0)->shape[3], 7);
    ck_assert_mem_eq(results.at[0].data, usual.expected.at[0].data, results.at[0].bytes);
    free(json);
    test_tensors_free(&results);
    graft_executor_destroy(sized);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    scene_end(&usual);
}
END_TEST

/* A constant that overflows, a folded log(0), and NaN on its way to a pixel. */
START_TEST(unmasked_traps_never_fire) {
    enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INEXACT };
    graft_runtime *runtime = test_runtime();
    feclearexcept(FE_ALL_EXCEPT);
    int unmasked = feenableexcept(TRAPS) < 0 ? 0 : TRAPS; /* many Arm processors cannot trap */
    graft_graph *graph =
        test_graph(runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,3,8,8]}],'"
                            "constants':[{'name':'z',"
                            "'dtype':'f32','shape':[],'values':[1e-60]}],'nodes':[{'op':'log','"
                            "inputs':['z'],'outputs':['l']},"
                            "{'op':'mul','inputs':['x','l'],'outputs':['y']}],'outputs':['y']}");
    graft_binding frames[] = {BINDING("x", .pixels = GRAFT_PIXELS_RGBA8),
                              BINDING("y", .pixels = GRAFT_PIXELS_RGBA8)};
    unsigned char in[8 * 8 * 4] = {0};
    unsigned char out[sizeof in];
    graft_input input = {.data = in, .bytes = sizeof in};
    graft_output output = {.data = out, .bytes = sizeof out};
    graft_executor *executor;
    graft_report *report;
    assert_ok(graft_executor_create(
        graph, OPTIONS(frames, 2, _i ? "cpu_ref" : "cpu_simd", .profile = true), &executor,
        &error));
    assert_ok(graft_run(executor, &input, 1, &output, 1, &error));
    assert_ok(graft_submit(executor, &input, 1, &output, 1, &error));
    while (graft_poll(executor, 1, NULL) == GRAFT_PENDING) {
    }
    assert_ok(graft_report_create(executor, &report, &error));
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    ck_assert_int_eq(fetestexcept(FE_ALL_EXCEPT), 0);
    ck_assert_int_eq(fedisableexcept(FE_ALL_EXCEPT), unmasked);
    ck_assert_int_eq(out[0], 0);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- The stack ---- */

enum { STACK_BYTES = 1 << 20, MOST_STACK_USED = 32 << 10, PAINT = 0xa5 };

typedef struct visit {
    const char *path, *backends;
    graft_verify verify;
    const unsigned char *entry; /* the stack's top, as the calls found it */
} visit;

static int64_t size_of(const visit *plan, const char *symbol) {
    int64_t scale = strcmp(plan->path, UPSCALER) == 0 ? 12 : 1;
    return strcmp(symbol, "H") == 0 ? 3 * scale : strcmp(symbol, "W") == 0 ? 4 * scale : 1;
}

/* Every stage on the calling thread, with sizes that the kept graph takes. */
static void *use_everything(void *argument) {
    visit *plan = argument;
    static graft_error error;
    static test_tensors inputs;
    plan->entry = __builtin_frame_address(0);
    graft_runtime *runtime;
    graft_graph *graph;
    graft_executor *executor;
    graft_report *report;
    static graft_runtime_options options = {.size = sizeof options, .threads = 1};
    ck_assert(!graft_runtime_create(&options, &runtime, &error));
    ck_assert(
        !graft_plugin_load(runtime, BUILD_DIR "/tests/compat/.libs/kept" PLUGIN_SUFFIX, &error));
    ck_assert(!graft_plugin_reload(runtime, "cpu_simd", &error));
    ck_assert_msg(!graft_graph_load(runtime, plan->path, NULL, &graph, &error), "%s",
                  error.message);
    static graft_binding shapes[TEST_MAX_TENSORS];
    inputs.count = graft_graph_input_count(graph);
    for (size_t i = 0; i < inputs.count; i++) {
        const graft_port *port = graft_graph_input(graph, i);
        shapes[i] = BINDING(port->name, .rank = port->rank);
        for (int axis = 0; axis < port->rank; axis++)
            shapes[i].shape[axis] =
                port->shape[axis] >= 0 ? port->shape[axis] : size_of(plan, port->symbols[axis]);
        inputs.at[i] = test_tensor_create(port->dtype, port->rank, shapes[i].shape);
        for (size_t j = 0; j < inputs.at[i].count; j++)
            test_set(&inputs.at[i], j, port->decides_shape ? (j ? -1 : 3) : 0.5);
        shapes[i].values = port->decides_shape ? inputs.at[i].data : NULL;
        shapes[i].values_size = port->decides_shape ? inputs.at[i].bytes : 0;
    }
    ck_assert_msg(!graft_executor_create(
                      graph, OPTIONS(shapes, inputs.count, plan->backends, .verify = plan->verify),
                      &executor, &error),
                  "%s", error.message);
    static graft_input in[TEST_MAX_TENSORS];
    size_t count = graft_graph_output_count(graph);
    graft_output *out = calloc(count, sizeof *out);
    for (size_t i = 0; i < inputs.count; i++)
        in[i] = (graft_input){.data = inputs.at[i].data, .bytes = inputs.at[i].bytes};
    for (size_t i = 0; i < count; i++) {
        out[i].bytes = graft_executor_output(executor, i)->bytes;
        out[i].data = malloc(out[i].bytes + 1);
    }
    ck_assert_msg(!graft_run(executor, in, inputs.count, out, count, &error), "%s", error.message);
    ck_assert(!graft_report_create(executor, &report, &error));
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    test_tensors_free(&inputs);
    for (size_t i = 0; i < count; i++)
        free(out[i].data);
    free(out);
    return NULL;
}

static const visit visits[] = {
    {UPSCALER, "cpu_simd", GRAFT_VERIFY_OFF, NULL},
    {UPSCALER, "cpu_simd", GRAFT_VERIFY_MEMORY, NULL},
    {SOURCE_DIR "/graphs/modconv.json", "cpu_simd", GRAFT_VERIFY_OFF, NULL},
    {SOURCE_DIR "/tests/compat/v1/graph.json", "cpu_simd,cpu_ref,kept", GRAFT_VERIFY_OFF, NULL},
    {SOURCE_DIR "/tests/compat/v1/graph.json", "cpu_ref,kept", GRAFT_VERIFY_OFF, NULL}};

START_TEST(no_call_takes_32_kb_of_stack) {
    unsigned char *stack = memset(aligned_alloc(4096, STACK_BYTES), PAINT, STACK_BYTES);
    visit plan = visits[_i];
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    ck_assert_int_eq(pthread_create(&thread, &attributes, use_everything, &plan), 0);
    pthread_join(thread, NULL);
    const unsigned char *deepest = stack;
    while (*deepest == PAINT)
        deepest++;
    printf("%td bytes of stack\n", plan.entry - deepest);
    ck_assert_int_lt(plan.entry - deepest, MOST_STACK_USED);
    pthread_attr_destroy(&attributes);
    aligned_free(stack);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, the_rounding_mode_changes_no_size_and_no_result, 0,
                        TEST_COUNT(rounding_modes));
    tcase_add_loop_test(tests, unmasked_traps_never_fire, 0, 2);
#ifndef __SANITIZE_ADDRESS__ /* which pads every frame */
    tcase_add_loop_test(tests, no_call_takes_32_kb_of_stack, 0, TEST_COUNT(visits));
#else
    (void)no_call_takes_32_kb_of_stack;
#endif
}

int main(void) {
    return test_main("habits", add);
}
