/* What Winograd's method must not change. test_conv.c tries odd values on layers of every shape. */
#include "op_check.h"

#include <math.h>

static const double winograd_bound = 5e-5, model_bound = 1e-4;

/* A graph whose inputs are x and w, with random values for them. */
typedef struct trial {
    op_check check;
    graft_graph *graph;
    test_tensors inputs;
    test_tensor *x, *w;
} trial;

static void begin(trial *t, int isa, const char *x, const char *w, const char *nodes) {
    t->check = op_check_begin(isa);
    t->graph = test_graph(t->check.runtime,
                          "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[%s]},"
                          "{'name':'w','dtype':'f32','shape':[%s]}],'nodes':[%s],'outputs':['y']}",
                          x, w, nodes);
    t->inputs = test_random_inputs(t->graph, t->check.seed);
    t->x = &t->inputs.at[0];
    t->w = &t->inputs.at[1];
}

static text conv(const char *input, const char *output, const char *attrs) {
    return text_of("{'name':'conv','op':'conv','inputs':['%s','w'],'outputs':['%s'],'attrs':{%s}}",
                   input, output, attrs);
}

static void end(trial *t) {
    test_tensors_free(&t->inputs);
    graft_graph_destroy(t->graph);
    graft_runtime_destroy(t->check.runtime);
}

static graft_executor *fix_weights(const trial *t) {
    return test_executor_fixing(t->graph, t->check.backend, &t->inputs, 1);
}

static bool uses_winograd(const graft_executor *executor) {
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const bool found = strstr(test_find_node(report, "conv")->kernel, "winograd");
    graft_report_destroy(report);
    return found;
}

static void make_positive(test_tensor *tensor) {
    for (size_t i = 0; i < tensor->count; i++)
        test_set(tensor, i, fabs(test_get(tensor, i)));
}

static void scale(test_tensor *tensor, size_t index, double factor) {
    test_set(tensor, index, factor * test_get(tensor, index));
}

/* Holds each element to the bound, so one whose terms are all zero must be exact. Leaves the inputs
 * as their magnitudes, and destroys the executor. */
static void check_elements(trial *t, graft_executor *executor) {
    test_tensors found = test_run(executor, &t->inputs);
    test_tensors expected = test_run_on(t->graph, "cpu_ref", &t->inputs);
    make_positive(t->x);
    make_positive(t->w);
    test_tensors magnitudes = test_run_on(t->graph, "cpu_ref", &t->inputs);
    const double error = test_element_error(found.at, expected.at, magnitudes.at);
    ck_assert_msg(error <= winograd_bound, "%s is off by %g", t->check.backend, error);
    test_tensors_free(&found);
    test_tensors_free(&expected);
    test_tensors_free(&magnitudes);
    graft_executor_destroy(executor);
}

/* Many powers of two, so that some spike lies just below what the guard catches. */
START_TEST(a_bright_pixel_leaves_its_neighbours_alone) {
    for (int power = 0; power < 16; power++) {
        trial t;
        begin(&t, _i, "1,16,48,48", "32,16,3,3", conv("x", "y", "'padding':1").text);
        t.check.seed += (uint64_t)power;
        for (int i = 0; i < 12; i++)
            test_set(t.x, (size_t)pick(&t.check, 0, (int64_t)t.x->count - 1),
                     power < 14    ? pow(2, power)
                     : power == 14 ? 3e38
                                   : INFINITY);
        graft_executor *executor = fix_weights(&t);
        ck_assert(uses_winograd(executor));
        check_elements(&t, executor);
        end(&t);
    }
}
END_TEST

/* As a denoiser's colours beside distances. */
START_TEST(a_channel_in_larger_units_hides_no_bright_pixel) {
    enum { CHANNELS = 16, AREA = 48 * 48, TAPS = 9 };
    trial t;
    begin(&t, _i, "1,16,48,48", "32,16,3,3", conv("x", "y", "'padding':1").text);
    for (size_t i = 0; i < AREA; i++)
        scale(t.x, i, 1e4);
    for (size_t i = 0; i < t.w->count; i++)
        scale(t.w, i, i / TAPS % CHANNELS ? 1 : 1e-4);
    for (int i = 0; i < 12; i++)
        test_set(t.x, (size_t)pick(&t.check, AREA, CHANNELS * AREA - 1), 3e4);
    graft_executor *executor = fix_weights(&t);
    ck_assert(uses_winograd(executor));
    check_elements(&t, executor);
    end(&t);
}
END_TEST

/* Each channel is blurred apart, and has its holes in other places than the rest. */
static void make_blur(trial *t, double odd_sign) {
    enum { CHANNELS = 16, SIDE = 48, TAPS = 9 };
    make_positive(t->x);
    make_positive(t->w);
    for (size_t i = 0; i < t->x->count; i++)
        scale(t->x, i, (i % SIDE + i / SIDE / SIDE) % 16 < 8);
    for (size_t i = 0; i < t->w->count; i++) {
        const size_t channel = i / TAPS % CHANNELS, filter = i / TAPS / CHANNELS;
        scale(t->w, i, channel != filter ? 0 : filter % 2 ? odd_sign : 1);
    }
}

START_TEST(a_blur_keeps_its_zeros) {
    trial t;
    begin(&t, _i, "1,16,48,48", "16,16,3,3", conv("x", "y", "'padding':1").text);
    make_blur(&t, 1);
    check_elements(&t, fix_weights(&t));
    end(&t);
}
END_TEST

START_TEST(zeros_stay_exact_before_a_root) {
    trial t;
    begin(&t, _i, "1,16,48,48", "16,16,3,3",
          text_of("%s,{'op':'abs','inputs':['c'],'outputs':['a']},"
                  "{'op':'sqrt','inputs':['a'],'outputs':['y']}",
                  conv("x", "c", "'padding':1").text)
              .text);
    make_blur(&t, -1);
    check_elements(&t, fix_weights(&t));
    end(&t);
}
END_TEST

/* Time is the last axis. From some moment on the input changes, and nothing before it may. */
START_TEST(the_future_changes_no_bit_of_the_past) {
    static const struct {
        const char *x, *w, *attrs, *pad;
        size_t in_step, out_step; /* for each unit of time */
        bool masked;
    } cases[] = {
        {"1,32,600", "32,32,3", "'padding':[2,0]", NULL, 1, 1, false},
        {"1,32,600", "32,32,7", "'padding':[18,18],'dilation':3", NULL, 1, 1, false},
        {"1,32,600", "32,32,5", "", "'mode':'reflect','padding':[0,0,4,0,0,0]", 1, 1, false},
        {"1,32,600", "32,32,8", "'padding':[6,0],'stride':2", NULL, 2, 1, false},
        {"1,32,600", "32,32,8", "'transposed':true,'stride':2", NULL, 1, 2, false},
        {"1,32,600", "32,32,7", "'padding':3", NULL, 1, 1, true},
        {"1,32,12,100", "32,32,3,3", "'padding':[1,2,1,0]", NULL, 1, 1, false},
    };
    enum { NOW = 41 };
    for (int i = 0; i < TEST_COUNT(cases); i++) {
        trial t;
        text nodes = conv(cases[i].pad ? "p" : "x", "y", cases[i].attrs);
        if (cases[i].pad)
            nodes = text_of("{'op':'pad','inputs':['x'],'outputs':['p'],'attrs':{%s}},%s",
                            cases[i].pad, nodes.text);
        begin(&t, _i, cases[i].x, cases[i].w, nodes.text);
        for (size_t at = 0; cases[i].masked && at < t.w->count; at++)
            scale(t.w, at, at % 7 <= 3);
        graft_executor *executor = fix_weights(&t);
        test_tensors before = test_run(executor, &t.inputs);
        for (size_t at = 0; at < t.x->count; at++)
            if (at % (size_t)t.x->shape[t.x->rank - 1] >= NOW * cases[i].in_step)
                scale(t.x, at, at / (size_t)t.x->shape[t.x->rank - 1] % 2 ? -1.3 : 0.7);
        test_tensors after = test_run(executor, &t.inputs);
        size_t changed = 0;
        for (size_t at = 0; at < after.at->count; at++) {
            const bool same = test_get(before.at, at) == test_get(after.at, at);
            const size_t moment = at % (size_t)after.at->shape[after.at->rank - 1];
            if (!same && moment < NOW * cases[i].out_step)
                ck_abort_msg("%s: output %zu saw the future: %s", t.check.backend, moment,
                             nodes.text);
            changed += !same;
        }
        ck_assert_uint_gt(changed, 0);
        test_tensors_free(&before);
        test_tensors_free(&after);
        graft_executor_destroy(executor);
        end(&t);
    }
}
END_TEST

/* Each of these layers magnifies the errors before it, so the first cannot afford large ones. */
START_TEST(deep_normalised_networks_stay_within_the_model_bound) {
    enum { CHANNELS = 32 };
    for (int layers = 20; layers <= 32; layers += 4) {
        char *nodes = NULL;
        for (int i = 0; i < layers; i++)
            test_append(
                &nodes,
                ",{'op':'slice','inputs':['w'],'outputs':['w%d'],"
                "'attrs':{'starts':[%d],'ends':[%d]}},"
                "{'op':'conv','inputs':['%s','w%d'],'outputs':['c%d'],'attrs':{'padding':1}},"
                "{'op':'group_norm','inputs':['c%d'],'outputs':['n%d']},"
                "{'op':'relu','inputs':['n%d'],'outputs':['%s']}",
                i, i * CHANNELS, (i + 1) * CHANNELS, i ? text_of("x%d", i).text : "x", i, i, i, i,
                i, i + 1 < layers ? text_of("x%d", i + 1).text : "y");
        trial t;
        begin(&t, _i, "1,32,30,30", text_of("%d,32,3,3", layers * CHANNELS).text, nodes + 1);
        graft_executor *executor = fix_weights(&t);
        test_tensors found = test_run(executor, &t.inputs);
        test_tensors expected = test_run_on(t.graph, "cpu_ref", &t.inputs);
        const double error = test_error(found.at, expected.at);
        ck_assert_msg(error <= model_bound, "%d layers are off by %g", layers, error);
        test_tensors_free(&found);
        test_tensors_free(&expected);
        graft_executor_destroy(executor);
        end(&t);
        free(nodes);
    }
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_bright_pixel_leaves_its_neighbours_alone, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_channel_in_larger_units_hides_no_bright_pixel, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_blur_keeps_its_zeros, 0, OP_ISAS);
    tcase_add_loop_test(tests, zeros_stay_exact_before_a_root, 0, OP_ISAS);
    tcase_add_loop_test(tests, the_future_changes_no_bit_of_the_past, 0, OP_ISAS);
    tcase_add_loop_test(tests, deep_normalised_networks_stay_within_the_model_bound, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd winograd", add_tests);
}
