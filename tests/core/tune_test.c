/* Tuning, with two plugins whose delays are so long that no noise can change which is faster. */
#include "scene.h"

#include <graft/crowd.h>
#include <graft/tiles.h>
#include <graft/tune.h>
#include <math.h>
#include <time.h>

enum { DELAY_MS = 8, COUNT = 64, STRIDE = 23 };

typedef struct sloth {
    const char *slow_at, *wrong_at; /* functions, or NULL */
    bool slow_at_all, endless;
    const char *device;
    double prepare_stall, run_stall; /* milliseconds, each spent once */
    int runs;
} sloth;

static sloth left, right;

static double now_ms(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void spend(double *milliseconds) {
    double end = now_ms() + *milliseconds;
    *milliseconds = 0;
    while (now_ms() < end) {
    }
}

static bool has_function(const graft_node *node, const char *name) {
    return strcmp(graft_attr_string(node, "function"), name) == 0;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)reason;
    spend(&((sloth *)state)->prepare_stall);
    step->kernel = state;
    step->part_count = ((sloth *)state)->endless ? 1000000 : 1;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)reason;
    sloth *own = kernel;
    const graft_node *node = call->nodes[0];
    const float *x = node->inputs[0]->data;
    float *y = node->outputs[0]->data;
    for (int i = 0; i < COUNT; i++)
        y[i] = has_function(node, "neg") ? -x[i] : expf(x[i]);
    y[3] += own->wrong_at && has_function(node, own->wrong_at) ? 1.0F : 0;
    bool slow = own->slow_at_all || (own->slow_at && has_function(node, own->slow_at));
    spend(&(double){slow ? DELAY_MS * (call->end_part - call->first_part) : 0});
    spend(&own->run_stall);
    own->runs++;
    return GRAFT_OK;
}

static graft_status open_as(sloth *own, graft_session *session) {
    session->state = own;
    session->note = own->device;
    return GRAFT_OK;
}

static graft_status open_left(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance, (void)reason;
    return open_as(&left, session);
}

static graft_status open_right(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance, (void)reason;
    return open_as(&right, session);
}

static const graft_row rows[] = {{sizeof(graft_row), "unary", GRAFT_BIT(GRAFT_F32), 0,
                                  GRAFT_BIT(GRAFT_LAYOUT_PLAIN), "function=neg|exp"}};

#define SLOTH(NAME, PRIORITY)                                                                      \
    static const graft_plugin *NAME##_entry(uint32_t version) {                                    \
        (void)version;                                                                             \
        static const graft_plugin plugin = {                                                       \
            sizeof plugin, GRAFT_ABI_VERSION,  #NAME,          "1",                                \
            PRIORITY,      .rows = rows,       .row_count = 1, .prepare = prepare,                 \
            .run = run,    .open = open_##NAME};                                                   \
        return &plugin;                                                                            \
    }
SLOTH(left, 900)
SLOTH(right, 800)

static ledger book;
static graft_runtime *runtime;
static graft_graph *graph;

static void load(void) {
    graft_runtime_options hooks = ledger_options(&book);
    runtime = mock_runtime(&hooks);
    ck_assert(!graft_plugin_register(runtime, left_entry, NULL));
    ck_assert(!graft_plugin_register(runtime, right_entry, NULL));
    graph = test_graph(runtime,
                       "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[%d]}],'nodes':["
                       "{'op':'neg','name':'a','inputs':['x'],'outputs':['a']},"
                       "{'op':'exp','name':'b','inputs':['a'],'outputs':['b']},"
                       "{'op':'exp','name':'c','inputs':['b'],'outputs':['c']},"
                       "{'op':'neg','name':'d','inputs':['c'],'outputs':['d']}],'outputs':['d']}",
                       COUNT);
}

static void unload(void) {
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(book.blocks, 0);
}

static void start(void) {
    left = right = (sloth){0};
    book = (ledger){0};
    load();
}

static graft_executor *create(const char *backends, const char *deny, const char *text) {
    graft_executor *made;
    graft_error error;
    graft_executor_options options = {sizeof options, .backends = backends, .deny = deny,
                                      .tuning = text};
    ck_assert_msg(!graft_executor_create(graph, &options, &made, &error), "%s", error.message);
    return made;
}

static graft_tuning *tune(const char *backends, const char *deny) {
    graft_executor *like = create(backends, deny, NULL);
    graft_tuning *tuned;
    graft_error error;
    graft_tune_options options = {sizeof options, .milliseconds = 60000};
    ck_assert_msg(!graft_tune(like, &options, &tuned, &error), "%s", error.message);
    graft_executor_destroy(like);
    return tuned;
}

/* The backends of the four nodes, and then why the text was ignored. The results must be right. */
static char *placed(const char *backends, const char *deny, const char *text, bool check) {
    graft_executor *executor = create(backends, deny, text);
    graft_report *report;
    ck_assert(!graft_report_create(executor, &report, NULL));
    char *words = NULL;
    for (char name[] = "a"; name[0] <= 'd'; name[0]++)
        test_append(&words, "%s ", test_find_node(report, name)->backend);
    test_append(&words, "%s", report->tuning_ignored ? report->tuning_ignored : "");
    test_tensors inputs = test_random_inputs(graph, 1), outputs = {0};
    if (check) {
        outputs = test_run(executor, &inputs);
        ck_assert_double_eq_tol(test_get(outputs.at, 3), -exp(exp(-test_get(inputs.at, 3))), 1e-4);
    }
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    return words;
}

static void expect(const char *backends, const char *deny, const char *text, const char *wanted) {
    char *words = placed(backends, deny, text, true);
    ck_assert_msg(strncmp(words, wanted, strlen(wanted)) == 0, "\"%s\" from:\n%s", words, text);
    free(words);
}

START_TEST(a_mixed_plan_beats_both_backends) {
    left.slow_at = "exp";
    right.slow_at = "neg";
    graft_tuning *tuned = tune("left,right", NULL);
    test_assert_contains(tuned->summary, "chosen: a mix");
    expect("left,right", NULL, tuned->text, "left right right left ");

    left.runs = right.runs = 0;
    graft_executor *executor = create("left,right", NULL, tuned->text);
    ck_assert_int_eq(left.runs + right.runs, 0);
    graft_report *report;
    ck_assert(!graft_report_create(executor, &report, NULL));
    const graft_node_info *node = test_find_node(report, "b");
    ck_assert_int_eq(node->refusal_count, 1);
    ck_assert_int_eq(node->refusals[0]->cause, GRAFT_CAUSE_MEASURED);
    test_assert_contains(node->refusals[0]->reason, node->measured);
    test_assert_contains(node->measured, " ms, right ");
    ck_assert_int_eq(report->fallback_count, 0);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_tuning_destroy(tuned);
}
END_TEST

START_TEST(the_default_stays_when_it_is_the_fastest) {
    right.slow_at_all = true;
    graft_tuning *tuned = tune("left,right", NULL);
    test_assert_contains(tuned->summary, "chosen: the default order");
    expect("left,right", NULL, tuned->text, "left left left left ");
    graft_tuning_destroy(tuned);
}
END_TEST

START_TEST(a_far_slower_backend_is_given_up) {
    left.slow_at_all = left.endless = true;
    graft_tuning *tuned = tune("left,right", NULL);
    test_assert_contains(tuned->summary, "left: over ");
    expect("left,right", NULL, tuned->text, "right right right right ");
    graft_tuning_destroy(tuned);
}
END_TEST

/* Wherever it stands in the order, and although it is the faster one. */
START_TEST(a_wrong_backend_is_rejected) {
    const char *orders[] = {"left,right", "right,left", "left,cpu_ref"};
    left.wrong_at = "exp";
    right.slow_at = "neg";
    graft_tuning *tuned = tune(orders[_i], NULL);
    test_assert_contains(tuned->summary, "left: rejected: output 'd' is off by");
    expect(orders[_i], NULL, tuned->text,
           _i < 2 ? "right right right right " : "cpu_ref cpu_ref cpu_ref cpu_ref ");
    graft_tuning_destroy(tuned);
}
END_TEST

/* `right` is tried first, and has to leave two nodes to the wrong one. */
START_TEST(the_blame_falls_on_the_wrong_backend_alone) {
    left.wrong_at = "exp";
    graft_tuning *tuned = tune("left,right,cpu_ref", "right:exp");
    test_assert_contains(tuned->summary, "left: rejected");
    expect("left,right,cpu_ref", "right:exp", tuned->text, "right cpu_ref cpu_ref right ");
    graft_tuning_destroy(tuned);
}
END_TEST

/* Each has to leave some nodes to the other, so neither can be seen alone without the reference. */
START_TEST(so_it_does_where_both_have_a_part_in_every_plan) {
    const char *order = _i ? "right,left,cpu_ref" : "left,right,cpu_ref";
    left.wrong_at = "exp";
    graft_tuning *tuned = tune(order, "right:exp,left:neg");
    test_assert_contains(tuned->summary, "left: rejected");
    expect(order, "right:exp,left:neg", tuned->text, "right cpu_ref cpu_ref right ");
    graft_tuning_destroy(tuned);
}
END_TEST

/* Without the reference, nobody can tell which is right, but a driver is the likelier culprit. */
START_TEST(a_dispute_without_a_judge_is_left_to_the_host) {
    const char *order = _i ? "vault,right" : "right,vault";
    ck_assert(!graft_plugin_unload(runtime, "cpu_ref", NULL));
    mock_fail("vault", "d", AT_RESULT, GRAFT_KERNEL_FAILED);
    graft_tuning *tuned = tune(order, NULL);
    test_assert_contains(tuned->summary, "results differ");
    expect(order, NULL, tuned->text, "right right right right ");
    graft_tuning_destroy(tuned);
}
END_TEST

START_TEST(f16_may_stand_in_for_the_reference) {
    ck_assert(!graft_plugin_unload(runtime, "cpu_ref", NULL));
    graft_graph *rounded = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[9,9]}],'nodes':"
                 "[{'op':'matmul','inputs':['x','x'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *like;
    graft_tuning *tuned;
    assert_ok(graft_executor_create(
        rounded, OPTIONS(.backends = "cpu_simd,vault", .precision = GRAFT_PRECISION_F16), &like,
        &error));
    assert_ok(graft_tune(like, NULL, &tuned, &error));
    ck_assert_msg(!strstr(tuned->summary, "differ"), "%s", tuned->summary);
    graft_tuning_destroy(tuned);
    graft_executor_destroy(like);
    graft_graph_destroy(rounded);
}
END_TEST

START_TEST(the_default_stays_when_there_was_no_time_to_try_it) {
    right.slow_at_all = true;
    left.slow_at = "exp";
    graft_executor *like = create("left,right", NULL, NULL);
    graft_tuning *tuned;
    graft_tune_options options = {sizeof options, .milliseconds = 400};
    left.prepare_stall = options.milliseconds;
    assert_ok(graft_tune(like, &options, &tuned, &error));
    left.prepare_stall = 0;
    expect("left,right", NULL, tuned->text, "left left left left ");
    graft_tuning_destroy(tuned);
    graft_executor_destroy(like);
}
END_TEST

START_TEST(one_stall_drops_no_backend) {
    left.run_stall = 200;
    graft_tuning *tuned = tune("left,right", NULL);
    ck_assert_msg(!strstr(tuned->summary, "left: over"), "%s", tuned->summary);
    graft_tuning_destroy(tuned);
}
END_TEST

static bool unload_left(void *user, double share) {
    (void)user, (void)share;
    graft_plugin_unload(runtime, "left", NULL);
    return true;
}

/* A choice is a place in the order of backends, and the order is then another. */
START_TEST(plugins_that_change_meanwhile_end_it) {
    graft_executor *like = create(NULL, NULL, NULL);
    graft_tuning *tuned;
    graft_tune_options options = {sizeof options, .progress = unload_left};
    assert_fails(graft_tune(like, &options, &tuned, &error), GRAFT_UNSUPPORTED, "plugins changed");
    graft_executor_destroy(like);
}
END_TEST

START_TEST(crowds_and_tiles_leave_out_a_rejected_backend) {
    graft_graph *own = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':['H','W']}],'nodes':["
                 "{'op':'neg','name':'a','inputs':['x'],'outputs':['y']}],'outputs':['y']}");
    graft_binding most = {sizeof most, .rank = 2, .shape = {9, COUNT / 2}};
    graft_executor_options options = {sizeof options, &most, 1, .backends = "left,cpu_ref"};
    graft_executor *like;
    graft_tuning *tuned;
    graft_crowd *crowd;
    graft_tiles *tiles;
    left.wrong_at = "neg";
    assert_ok(graft_executor_create(own, &options, &like, &error));
    assert_ok(graft_tune(like, NULL, &tuned, &error));
    options.tuning = tuned->text;
    assert_ok(graft_crowd_create(own, &options, 9, &crowd, &error));
    float x[COUNT] = {0}, y[COUNT];
    assert_ok(graft_crowd_run(crowd, 2, &(graft_input){x, .bytes = sizeof x}, 1,
                              &(graft_output){y, .bytes = sizeof y}, 1, &error));
    ck_assert(y[3] == 0);
    graft_tile_options tiling = {sizeof tiling, .tile = 8};
    assert_ok(graft_tiles_create(own, &options, &tiling, &tiles, &error));
    ck_assert(test_ran_on(graft_tiles_info(tiles)->executor, "a", "cpu_ref"));
    graft_tiles_destroy(tiles);
    graft_crowd_destroy(crowd);
    graft_tuning_destroy(tuned);
    graft_executor_destroy(like);
    graft_graph_destroy(own);
}
END_TEST

/* A want of memory may cost a candidate, but never gets one rejected. Each race takes a tenth of a
 * second, so only some allocations are tried. */
START_TEST(any_allocation_may_fail) {
    graft_executor *like = create("left,vault", NULL, NULL);
    book.for_good = _i;
    for (long failing = 1;; failing += STRIDE) {
        graft_tuning *tuned;
        book.fail_at = book.calls + failing;
        graft_status status = graft_tune(like, NULL, &tuned, NULL);
        bool reached = book.calls >= book.fail_at;
        book.fail_at = 0;
        ck_assert(status == GRAFT_OK || (reached && status == GRAFT_OUT_OF_MEMORY));
        ck_assert_msg(!tuned || !strstr(tuned->text, "reject"), "%s", tuned->text);
        graft_tuning_destroy(tuned);
        if (!reached)
            break;
    }
    graft_executor_destroy(like);
    ck_assert_int_eq(mock.blocks, 0);
}
END_TEST

START_TEST(state_frames_and_stages_can_be_tuned) {
    static const char *const last[] = {
        "{'op':'neg','inputs':['next'],'outputs':['y']}",
        "{'op':'nonzero','inputs':['next'],'outputs':['at','count']},{'op':'slice','inputs':['at',"
        "'zero','count','one'],'outputs':['y']}"};
    graft_graph *own = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,3,5,6]},{'name':'h','dtype':"
        "'f32','shape':[1,3,5,6]}],'constants':[{'name':'zero','dtype':'i64','shape':[1],'values':"
        "[0]},{'name':'one','dtype':'i64','shape':[1],'values':[1]}],'nodes':[{'op':'add','name':"
        "'sum','inputs':['x','h'],'outputs':['next']},%s],'outputs':['y','next']}",
        last[_i]);
    graft_binding ports[] = {{sizeof *ports, "x", .pixels = GRAFT_PIXELS_RGBA8},
                             {sizeof *ports, "h", .state = "next"}};
    graft_executor_options options = {
        sizeof options, ports, 2, .backends = "vault,cpu_simd,cpu_ref", .deny = "vault:nonzero"};
    graft_executor *like, *swapped;
    graft_tuning *tuned;
    mock_fail("vault", "sum", AT_RESULT, GRAFT_KERNEL_FAILED);
    assert_ok(graft_executor_create(own, &options, &like, &error));
    assert_ok(graft_tune(like, NULL, &tuned, &error));
    test_assert_contains(tuned->summary, "vault: rejected");
    graft_executor_get_options(like, &options);
    options.tuning = tuned->text;
    assert_ok(graft_executor_derive(like, &options, &swapped, &error));
    ck_assert(test_ran_on(swapped, "sum", "cpu_simd"));
    graft_tuning_destroy(tuned);
    graft_executor_destroy(swapped);
    graft_executor_destroy(like);
    graft_graph_destroy(own);
}
END_TEST

/* It is made with one kind of port, and used with the other. */
START_TEST(one_tuning_serves_tensors_and_frames) {
    graft_graph *own = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,1,8,8]}],'nodes':["
                 "{'op':'neg','name':'a','inputs':['x'],'outputs':['a']},"
                 "{'op':'exp','name':'b','inputs':['a'],'outputs':['y']}],'outputs':['y']}");
    graft_binding frames[] = {{sizeof *frames, .pixels = GRAFT_PIXELS_RGBA8},
                              {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {sizeof options, frames, _i ? 2 : 0, .backends = "left,right"};
    graft_executor *like, *other;
    graft_tuning *tuned;
    left.slow_at = "exp";
    right.slow_at = "neg";
    assert_ok(graft_executor_create(own, &options, &like, &error));
    assert_ok(graft_tune(like, NULL, &tuned, &error));
    options.tuning = tuned->text;
    options.binding_count = _i ? 0 : 2;
    assert_ok(graft_executor_create(own, &options, &other, &error));
    ck_assert_msg(test_ran_on(other, "a", "left") && test_ran_on(other, "b", "right"), "%s",
                  tuned->text);
    graft_tuning_destroy(tuned);
    graft_executor_destroy(other);
    graft_executor_destroy(like);
    graft_graph_destroy(own);
}
END_TEST

START_TEST(a_stale_tuning_is_ignored_with_the_reason) {
    left.slow_at_all = true;
    right.device = "driver 1";
    graft_tuning *tuned = tune("left,right", NULL);
    char *text = test_format("%s", tuned->text);
    graft_tuning_destroy(tuned);
    expect("left,right", NULL, text, "right right right right ");
    expect("left,right", "right:exp", text, "left left left left it was made for another");
    expect("left", NULL, text, "left left left left its line 'backend right'");
    unload();
    right.device = "driver 2";
    load();
    expect("left,right", NULL, text, "left left left left it has 'backend right 1: driver 1'");
    test_assert_contains(book.log, "the tuning is ignored: it has");
    free(text);
}
END_TEST

START_TEST(damage_is_noticed_and_line_ends_are_not) {
    left.slow_at_all = true;
    graft_tuning *tuned = tune("left,right", NULL);
    char *saved = test_format("\xef\xbb\xbf");
    for (const char *at = tuned->text; *at; at++)
        test_append(&saved, *at == '\n' ? " \r%c" : "%c", *at);
    expect("left,right", NULL, saved, "right right right right ");
    free(saved);
    for (size_t i = 0; tuned->text[i + 1]; i++) {
        char *text = test_format("%s", tuned->text);
        text[i] = i % 2 ? '\0' : '?';
        char *words = placed("left,right", NULL, text, false);
        test_assert_contains(words, "left left left left it is damaged");
        free(words);
        free(text);
    }
    graft_tuning_destroy(tuned);
}
END_TEST

static bool stop_at(void *calls_left, double share) {
    ck_assert(share >= 0 && share <= 1);
    return --*(int *)calls_left > 0;
}

START_TEST(it_can_be_cancelled_at_any_moment) {
    graft_executor *like = create("left,right,vault", NULL, NULL);
    graft_status status = GRAFT_CANCELLED;
    for (int calls = 1; status == GRAFT_CANCELLED; calls += 1 + calls / 4) {
        int calls_left = calls;
        graft_tuning *tuned;
        graft_tune_options options = {sizeof options, .progress = stop_at, .user = &calls_left};
        status = graft_tune(like, &options, &tuned, NULL);
        ck_assert_int_eq(status, calls_left > 0 ? GRAFT_OK : GRAFT_CANCELLED);
        graft_tuning_destroy(tuned);
    }
    graft_executor_destroy(like);
}
END_TEST

START_TEST(ports_may_lie_on_a_device) {
    graft_binding ports[] = {{sizeof *ports, "x", .domain = "vault"},
                             {sizeof *ports, "d", .domain = "vault"}};
    graft_executor_options options = {sizeof options, ports, 2, .backends = "left,vault"};
    left.slow_at_all = true;
    graft_executor *like, *swapped;
    graft_tuning *tuned;
    ck_assert(!graft_executor_create(graph, &options, &like, NULL));
    ck_assert(!graft_tune(like, NULL, &tuned, NULL));
    graft_executor_get_options(like, &options);
    options.tuning = tuned->text;
    ck_assert(!graft_executor_derive(like, &options, &swapped, NULL));
    graft_tuning_destroy(tuned);
    ck_assert(test_ran_on(like, "b", "left") && test_ran_on(swapped, "b", "vault"));
    graft_executor_destroy(swapped);
    graft_executor_destroy(like);
    ck_assert_int_eq(mock.blocks, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, start, unload);
    tcase_add_test(tests, a_mixed_plan_beats_both_backends);
    tcase_add_test(tests, the_default_stays_when_it_is_the_fastest);
    tcase_add_test(tests, a_far_slower_backend_is_given_up);
    tcase_add_loop_test(tests, a_wrong_backend_is_rejected, 0, 3);
    tcase_add_test(tests, the_blame_falls_on_the_wrong_backend_alone);
    tcase_add_loop_test(tests, so_it_does_where_both_have_a_part_in_every_plan, 0, 2);
    tcase_add_loop_test(tests, a_dispute_without_a_judge_is_left_to_the_host, 0, 2);
    tcase_add_test(tests, f16_may_stand_in_for_the_reference);
    tcase_add_test(tests, the_default_stays_when_there_was_no_time_to_try_it);
    tcase_add_test(tests, one_stall_drops_no_backend);
    tcase_add_test(tests, plugins_that_change_meanwhile_end_it);
    tcase_add_test(tests, crowds_and_tiles_leave_out_a_rejected_backend);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
    tcase_add_loop_test(tests, state_frames_and_stages_can_be_tuned, 0, 2);
    tcase_add_loop_test(tests, one_tuning_serves_tensors_and_frames, 0, 2);
    tcase_add_test(tests, a_stale_tuning_is_ignored_with_the_reason);
    tcase_add_test(tests, damage_is_noticed_and_line_ends_are_not);
    tcase_add_test(tests, it_can_be_cancelled_at_any_moment);
    tcase_add_test(tests, ports_may_lie_on_a_device);
}

int main(void) {
    return test_main("tune", add);
}
