/* What `graft conform` rarely meets in the ops: hard numbers, long axes, long chains and bad
 * values. Also the known-answer tests. */
#include "game.h"

#include <float.h>
#include <math.h>

static graft_executor *on_vulkan(const scene *in) {
    return scene_executor(in, GAME_OPTIONS(.backends = "vulkan"));
}

static scene scene_with_vulkan(const char *text) {
    scene in = scene_of_text(text);
    ck_assert_int_eq(graft_plugin_load(in.runtime, BUILD_DIR "/core/.libs/graft/vulkan.so", NULL),
                     GRAFT_OK);
    return in;
}

/* One node with random inputs, which the test changes before it calls expect_anew. */
static scene scene_to_fill(const char *op, const char *inputs, const char *attrs) {
    scene in = {.runtime = test_runtime()};
    in.graph = test_node(in.runtime, op, inputs, attrs);
    in.inputs = test_random_inputs(in.graph, 1);
    return in;
}

static void expect_anew(scene *in) {
    test_tensors_free(&in->expected);
    in->expected = test_run_on(in->graph, "cpu_ref", &in->inputs);
}

/* ---- Functions ---- */

/* clang-format off */
static const double hard[] = {
    0, 1, 2, 3, 6, 9, 0.5, 1.5, 2.5, 1e-30, 1e-12, 1e-6, 1e-3, 0.1, 0.28, 0.3, 0.34, 0.36, 0.49, 0.51,
    0.9, 0.999999, 1.000001, 1.0001, 1.5707963, 3.1415927, 8.9, 9.1, 15, 17, 21, 49, 86, 88.5, 89.2, 100,
    4095.9, 4097, 65519, 65520, 123456.7, 16777215, 2147483648.0, 1e10, 9.3e18, 1e20, 1e30, INFINITY, NAN};
/* clang-format on */

enum { HARD = 2 * TEST_COUNT(hard) };

static double hard_number(size_t i) {
    return i % 2 ? -hard[i / 2 % TEST_COUNT(hard)] : hard[i / 2 % TEST_COUNT(hard)];
}

/* Element by element, since in a norm the largest would hide the others. */
static void assert_each_right(scene *in, const char *what, double bound, double floor) {
    expect_anew(in);
    graft_executor *executor = on_vulkan(in);
    test_tensors got = test_run(executor, &in->inputs);
    for (size_t i = 0; i < got.at[0].count; i++) {
        double y = test_get(&got.at[0], i), right = test_get(&in->expected.at[0], i);
        bool close = isfinite(right) && fabs(y - right) <= bound * fabs(right) + floor;
        ck_assert_msg(close || y == right || (isnan(y) && isnan(right)),
                      "%s of %.9g (and %.9g) is %.9g, not %.9g", what,
                      test_get(&in->inputs.at[0], i),
                      test_get(&in->inputs.at[in->inputs.count - 1], i), y, right);
    }
    test_tensors_free(&got);
    graft_executor_destroy(executor);
}

static void check_function(graft_runtime *runtime, const char *op, const char *attrs, bool binary,
                           double bound) {
    char *inputs = binary ? test_format("f32[%d] f32[%d]", HARD * HARD, HARD * HARD)
                          : test_format("f32[%d]", HARD);
    scene in = {.graph = test_node(runtime, op, inputs, attrs)};
    in.inputs = test_random_inputs(in.graph, 1);
    for (size_t i = 0; i < in.inputs.at[0].count; i++) {
        test_set(&in.inputs.at[0], i, hard_number(i));
        if (binary)
            test_set(&in.inputs.at[1], i, hard_number(i / HARD));
    }
    /* The reference's gelu_tanh cancels in its tail. A device may flush what is near denormal. */
    assert_each_right(&in, op, bound, strcmp(op, "gelu_tanh") == 0 ? 1e-15 : 100 * FLT_MIN);
    test_tensors_free(&in.inputs);
    test_tensors_free(&in.expected);
    graft_graph_destroy(in.graph);
    free(inputs);
}

START_TEST(functions_are_accurate_on_hard_numbers) {
    static const char *const unary[] = {
        "relu",      "leaky_relu", "hard_swish", "elu",   "sigmoid", "silu",       "tanh", "gelu",
        "gelu_tanh", "softplus",   "mish",       "erf",   "sqrt",    "reciprocal", "exp",  "log",
        "sin",       "cos",        "tan",        "round", "sign",    "asin",       "acos", "atan",
        "sinh",      "cosh",       "asinh",      "acosh", "atanh"};
    static const char *const exact[] = {"min", "max", "fmod", "mod", "less", "equal"};
    static const char *const casts[] = {"'to':'f16'", "'to':'i64'", "'to':'i32'", "'to':'i8'",
                                        "'to':'u8'"};
    /* One executor stays, so that the plugin opens only once. */
    scene held = scene_to_fill("neg", "f32[1]", "");
    graft_executor *holder = on_vulkan(&held);
    graft_runtime *runtime = held.runtime;
    for (int i = 0; i < TEST_COUNT(unary); i++)
        check_function(runtime, unary[i], "", false, test_tolerance(GRAFT_F32));
    for (int i = 0; i < TEST_COUNT(exact); i++)
        check_function(runtime, exact[i], "", true, 0);
    for (int i = 0; i < TEST_COUNT(casts); i++)
        check_function(runtime, "cast", casts[i], false, 0);
    check_function(runtime, "div", "", true, FLT_EPSILON);
    check_function(runtime, "pow", "", true, test_tolerance(GRAFT_F32));
    graft_executor_destroy(holder);
    scene_end(&held);
}
END_TEST

START_TEST(integers_have_all_64_bits) {
    static const char *const functions[] = {"add", "sub",  "mul", "div",
                                            "mod", "fmod", "max", "less"};
    scene in = scene_to_fill(functions[_i], "i64[256] i64[256]", "");
    uint64_t state = 1;
    for (size_t i = 0; i < 2 * in.inputs.at[0].count; i++) {
        int64_t value =
            (int64_t)test_random(&state) / (INT64_C(1) << test_random_int(&state, 0, 62));
        ((int64_t *)in.inputs.at[i % 2].data)[i / 2] = i == 0           ? INT64_MIN
                                                       : value && i > 1 ? value
                                                                        : -1;
    }
    expect_anew(&in);
    graft_executor *executor = on_vulkan(&in);
    test_tensors got = test_run(executor, &in.inputs);
    ck_assert_mem_eq(got.at[0].data, in.expected.at[0].data, got.at[0].bytes);
    test_tensors_free(&got);
    graft_executor_destroy(executor);
    scene_end(&in);
}
END_TEST

/* ---- Long axes, which take several dispatches, and values far from zero ---- */

static const struct {
    const char *op, *inputs, *attrs;
    double scale, offset; /* of the first input */
} long_cases[] = {
    {"reduce", "f32[300001]", "'function':'mean'", 1, 100},
    {"reduce", "f32[2,40000]", "'function':'l2','axes':[1]", 1e30, 0},
    {"reduce", "f16[20000,8]", "'function':'mean','axes':[0]", 1, 1000},
    {"reduce", "i64[50001]", "'function':'sum'", 1e14, 0},
    {"argmax", "u8[2,30001]", "'axis':1,'select_last':true", 1, 0},
    {"softmax", "f32[2,50001]", "", 50, 1000},
    {"softmax", "f32[3000,4]", "'axis':0,'log':true", 50, 0},
    {"layer_norm", "f32[3,1000]", "", 1, 10000},
    {"group_norm", "f32[1,6,100,100]", "'groups':2", 1, 10000},
    {"cumsum", "f32[200000]", "'axis':0", 0.001, 0.1},
    {"top_k", "i8[2,3001]", "'k':700", 1, 0},
    {"dft", "f32[2,4096,1]", "'onesided':true", 1, 0},
    {"dft", "f32[1,1261,2]", "'inverse':true", 1, 0},
    {"scatter", "f16[201] i32[3000] f16[3000]", "", 1, 0},
    {"grid_sample", "f32[1,1,2,5001] f32[1,1,500,2]", "", 1, 0},
    {"add", "f32[2,1,2,1,2,1,2,1] f32[1,3,1,3,1,3,1,3]", "", 1, 0},
};

START_TEST(long_axes_keep_to_the_bounds) {
    scene in = scene_to_fill(long_cases[_i].op, long_cases[_i].inputs, long_cases[_i].attrs);
    test_tensor *x = &in.inputs.at[0];
    for (size_t i = 0; i < x->count; i++)
        test_set(x, i, test_get(x, i) * long_cases[_i].scale + long_cases[_i].offset);
    expect_anew(&in);
    graft_executor *executor = on_vulkan(&in);
    ck_assert_double_le(scene_error(&in, executor), test_tolerance(in.expected.at[0].dtype));
    graft_executor_destroy(executor);
    scene_end(&in);
}
END_TEST

/* ---- Chains ---- */

static const struct {
    const char *text;
    bool fused;
} chains[] = {
    /* Two values are kept, one after the other. */
    {"x[2,5,3];a=exp x;b=sin a;c=mul a b;d=tanh c;y=sub c d;", true},
    /* Two at once are too many. */
    {"x[2,5,3];a=exp x;b=sin a;c=cos b;d=mul c b;y=add d a;", false},
    /* So are five operands. */
    {"x[2,5,3];p[3];q[5,1];r[2,1,1];s[2,5,3];t[5,3];a=max x p;b=mul a q;c=sub r b;d=min c s;y=add "
     "d t;",
     false},
    {"x[7,12];p[12];a=softmax x;b=add a p;y=elu b;", true},
};

START_TEST(chains_fuse_what_fits) {
    scene in = scene_with_vulkan(chains[_i].text);
    graft_executor *executor = on_vulkan(&in);
    assert_right(&in, executor);
    int first_step = scene_node(&in, executor, "a")->step;
    ck_assert_int_eq(scene_node(&in, executor, "y")->step == first_step, chains[_i].fused);
    graft_executor_destroy(executor);
    scene_end(&in);
}
END_TEST

/* ---- Bad values ---- */

static const struct {
    const char *op, *inputs, *attrs;
    size_t input;
    double bad;
    const char *message;
} faults[] = {
    {"gather", "f32[4,3] i64[2]", "", 1, 4294967297.0, "out of range for axis 0 of size 4"},
    {"gather_elements", "u8[4,3] i32[2,3]", "'axis':1", 1, -4, "out of range for axis 1 of size 3"},
    {"scatter", "f32[4] i64[40] f32[40]", "", 1, 4, "out of range for axis 0 of size 4"},
    {"mod", "i32[3] i32[3]", "", 1, 0, "integer division by zero"},
    {"roi_align", "f32[2,1,4,4] f32[1,4] i64[1]", "", 2, 2, "a batch index is out of range"},
    {"recurrent", "f32[2,1,3] f32[1,2,3] f32[1,2,2] - i32[1]", "'cell':'rnn'", 3, 3,
     "a length is out of range"},
};

START_TEST(a_bad_value_ends_only_its_own_run) {
    scene in = scene_to_fill(faults[_i].op, faults[_i].inputs, faults[_i].attrs);
    test_tensor *values = &in.inputs.at[faults[_i].input];
    for (size_t i = 0; i < values->count; i++)
        test_set(values, i, 1);
    expect_anew(&in);
    graft_executor *executor = on_vulkan(&in);
    graft_error error;
    test_tensors got;
    test_set(values, values->count - 1, faults[_i].bad);
    ck_assert_int_eq(test_try_run(executor, &in.inputs, &got, &error), GRAFT_INVALID);
    test_assert_contains(error.message, faults[_i].message);
    test_set(values, values->count - 1, 1);
    assert_right(&in, executor);
    test_tensors_free(&got);
    graft_executor_destroy(executor);
    scene_end(&in);
}
END_TEST

/* ---- Known answers ---- */

static PFN_vkCmdDispatch real_dispatch;
static int dispatches;

/* A driver on which the first shader to be tested, that of the chains, does nothing. */
static VKAPI_ATTR void VKAPI_CALL lose_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                uint32_t z) {
    if (dispatches++ > 0)
        real_dispatch(commands, x, y, z);
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL find_for_device(VkDevice device, const char *name) {
    if (strcmp(name, "vkCmdDispatch") != 0)
        return vkGetDeviceProcAddr(device, name);
    real_dispatch = (PFN_vkCmdDispatch)vkGetDeviceProcAddr(device, name);
    return (PFN_vkVoidFunction)lose_dispatch;
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL find(VkInstance instance, const char *name) {
    return strcmp(name, "vkGetDeviceProcAddr") == 0 ? (PFN_vkVoidFunction)find_for_device
                                                    : vkGetInstanceProcAddr(instance, name);
}

START_TEST(a_shader_that_fails_its_known_answer_is_withdrawn) {
    scene in = scene_with_vulkan("x[4,8];a=tanh x;y=transpose a;");
    game.device.get_instance_proc_addr = find;
    graft_executor *executor = scene_executor(&in, GAME_OPTIONS(.backends = "vulkan,cpu_ref"));
    ck_assert(test_ran_on(executor, "a", "cpu_ref"));
    ck_assert(test_ran_on(executor, "y", "vulkan"));
    assert_right(&in, executor);
    graft_executor_destroy(executor);
    scene_end(&in);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, functions_are_accurate_on_hard_numbers);
    tcase_add_loop_test(tests, integers_have_all_64_bits, 0, 8);
    tcase_add_loop_test(tests, long_axes_keep_to_the_bounds, 0, TEST_COUNT(long_cases));
    tcase_add_loop_test(tests, chains_fuse_what_fits, 0, TEST_COUNT(chains));
    tcase_add_loop_test(tests, a_bad_value_ends_only_its_own_run, 0, TEST_COUNT(faults));
    tcase_add_test(tests, a_shader_that_fails_its_known_answer_is_withdrawn);
}

int main(void) {
    return game_main("vulkan ops", add);
}
