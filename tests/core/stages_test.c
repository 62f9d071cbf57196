/* Shapes that data decides, and branches. */
#include "scene.h"

/* The first `n` rows of relu(x), times weights, repeated as often as the largest of them says. */
static const char staged[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[8,2]},{'name':'n','dtype':'i64','"
    "shape':[1]}],"
    "'constants':[{'name':'w','dtype':'f32','shape':[2,1],'values':[1,2]},"
    "{'name':'zero','dtype':'i64','shape':[1],'values':[0]}],'nodes':["
    "{'op':'relu','inputs':['x'],'outputs':['r']},"
    "{'op':'slice','inputs':['r','zero','n'],'outputs':['rows']},"
    "{'op':'matmul','inputs':['rows','w'],'outputs':['sums']},"
    "{'op':'concat','inputs':['sums','w'],'outputs':['some'],'attrs':{'axis':0}},"
    "{'op':'reduce','inputs':['some'],'outputs':['most'],'attrs':{'function':'max','axes':[0],'"
    "keep_dims':false}},"
    "{'op':'cast','inputs':['most'],'outputs':['times'],'attrs':{'to':'i64'}},"
    "{'op':'concat','inputs':['times','times'],'outputs':['repeats'],'attrs':{'axis':0}},"
    "{'op':'tile','inputs':['r','repeats'],'outputs':['tiled']}],'outputs':['r','sums','tiled']}";

static graft_status run_staged(graft_executor *executor, int64_t n, bool polling,
                               graft_error *why) {
    float x[8][2];
    float r[8][2];
    for (int i = 0; i < 8; i++) {
        x[i][0] = (float)i;
        x[i][1] = -1;
    }
    graft_input in[] = {{.data = x, .bytes = sizeof x}, {.data = &n, .bytes = sizeof n}};
    graft_output out[3] = {{.data = r, .bytes = sizeof r}};
    graft_status status = (polling ? graft_submit : graft_run)(executor, in, 2, out, 3, why);
    while (polling && (status == GRAFT_OK || status == GRAFT_PENDING))
        polling = (status = graft_poll(executor, 0, why)) == GRAFT_PENDING;
    if (status != GRAFT_OK)
        return status;
    const graft_port *sums = graft_executor_output(executor, 1);
    const graft_port *tiled = graft_executor_output(executor, 2);
    int64_t times = n > 3 ? n - 1 : 2;
    ck_assert(r[7][0] == 7 && r[7][1] == 0);
    ck_assert(sums->shape_varies && sums->rank == 2 && sums->shape[0] == n);
    for (int i = 0; i < n; i++)
        ck_assert_float_eq(((const float *)sums->data)[i], (float)i);
    ck_assert(tiled->shape[0] == 8 * times && tiled->shape[1] == 2 * times);
    ck_assert_float_eq(((const float *)tiled->data)[tiled->bytes / sizeof(float) - 2], 7);
    assert_ok(graft_verify_outputs(executor, in, 2, out, 3, NULL, &error));
    return status;
}

static const char *const orders[] = {"cpu_simd,cpu_ref", "cpu_ref", "vault"};

START_TEST(each_run_gives_its_own_shapes) {
    static const int64_t counts[] = {3, 8, 0, 3, 1, 2, 5, 6, 7, 8, 3};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, orders[_i / 2]);
    graft_report *report;
    ck_assert(!graft_executor_output(executor, 0)->shape_varies);
    ck_assert(graft_executor_output(executor, 1)->shape_varies);
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, "sums")->fate, GRAFT_FATE_LATER);
    graft_report_destroy(report);
    for (int i = 0; i < TEST_COUNT(counts); i++)
        assert_ok(run_staged(executor, counts[i], _i % 2, &error));
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, "sums")->fate, GRAFT_FATE_RUNS);
    ck_assert_int_eq(test_find_node(report, "tiled")->fate, GRAFT_FATE_RUNS);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(mock.kernels + mock.blocks + mock.devices, 0);
}
END_TEST

START_TEST(a_later_stage_recovers_like_the_first) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, "vault,cpu_ref");
    assert_ok(run_staged(executor, 2, false, &error));
    mock_fail("vault", "sums", AT_LAUNCH, _i ? GRAFT_DEVICE_LOST : GRAFT_KERNEL_FAILED);
    assert_ok(run_staged(executor, 5, false, &error));
    assert_ok(run_staged(executor, 2, false, &error));
    ck_assert(test_ran_on(executor, "sums", "cpu_ref"));
    ck_assert(test_ran_on(executor, "r", _i ? "cpu_ref" : "vault"));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(mock.kernels + mock.blocks + mock.devices, 0);
}
END_TEST

static graft_status run_once(graft_executor *executor, int64_t n) {
    float x[8][2] = {{0}};
    float r[8][2];
    return graft_run(
        executor, (graft_input[]){{.data = x, .bytes = sizeof x}, {.data = &n, .bytes = sizeof n}},
        2, (graft_output[3]){{.data = r, .bytes = sizeof r}}, 3, NULL);
}

START_TEST(a_shape_that_was_seen_allocates_nothing_and_any_allocation_may_fail) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        graft_executor *executor = test_executor(graph, "cpu_ref");
        book.for_good = true;
        book.fail_at = book.calls + failures + 1;
        graft_status status = run_once(executor, 3);
        failed = status != GRAFT_OK;
        ck_assert(!failed || status == GRAFT_OUT_OF_MEMORY);
        book.fail_at = 0;
        ck_assert(!run_once(executor, 3) && !run_once(executor, 4));
        long calls = book.calls;
        ck_assert(!run_once(executor, 3) && !run_once(executor, 4));
        ck_assert_int_eq(book.calls, calls);
        graft_executor_destroy(executor);
    }
    ck_assert_int_gt(failures, 5);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

START_TEST(a_device_that_is_lost_while_a_stage_is_planned_is_left_by_all) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, "vault,cpu_ref");
    ck_assert_int_eq(run_once(executor, 2), GRAFT_OK);
    mock_fail(NULL, NULL, AT_ALLOCATE, GRAFT_DEVICE_LOST);
    ck_assert_int_eq(run_once(executor, 5), GRAFT_OK);
    int launches = mock.launches + mock.replays;
    assert_ok(run_staged(executor, 2, false, &error));
    ck_assert_int_eq(mock.launches + mock.replays, launches);
    ck_assert(test_ran_on(executor, "r", "cpu_ref"));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_run_may_be_cancelled_in_any_stage) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, orders[_i]);
    float x[8][2] = {{0}};
    float r[8][2];
    int64_t n = 0;
    graft_input in[] = {{.data = x, .bytes = sizeof x}, {.data = &n, .bytes = sizeof n}};
    graft_output out[3] = {{.data = r, .bytes = sizeof r}};
    int polls = 0;
    for (;; polls++) {
        n = polls % 8;
        assert_ok(graft_submit(executor, in, 2, out, 3, &error));
        graft_status status = GRAFT_PENDING;
        for (int i = 0; status == GRAFT_PENDING && i < polls; i++)
            status = graft_poll(executor, 0, NULL);
        if (status == GRAFT_OK)
            break;
        graft_cancel(executor);
        assert_fails(graft_wait(executor, &error), GRAFT_CANCELLED, "cancelled");
        ck_assert_ptr_null(graft_executor_output(executor, 1)->data);
        assert_ok(run_staged(executor, n, false, &error));
    }
    ck_assert_int_ge(polls, 3);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_frame_may_have_a_size_that_varies) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,3,2,2]},"
                 "{'name':'repeats','dtype':'i64','shape':[4]}],'nodes':["
                 "{'op':'tile','inputs':['x','repeats'],'outputs':['y']}],'outputs':['y']}");
    graft_binding frames[] = {BINDING("x", .pixels = GRAFT_PIXELS_RGBA8),
                              BINDING("y", .pixels = GRAFT_PIXELS_RGBA8)};
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, OPTIONS(frames, 2, orders[_i]), &executor, &error));
    uint8_t frame[2][3][4] = {{{1, 2, 3, 255}, {4, 5, 6, 255}}, {{7, 8, 9, 255}, {0, 1, 2, 255}}};
    for (int64_t across = 1; across < 4; across++) {
        int64_t repeats[] = {1, 1, 2, across};
        graft_input in[] = {{frame, sizeof frame, .row_pitch = sizeof frame[0]},
                            {.data = repeats, .bytes = sizeof repeats}};
        assert_ok(graft_run(executor, in, 2, &(graft_output){0}, 1, &error));
        const graft_port *y = graft_executor_output(executor, 0);
        ck_assert_uint_eq(y->bytes, 32 * (size_t)across);
        for (int64_t i = 0; i < 8 * across; i++)
            ck_assert_mem_eq((const char *)y->data + 4 * i, frame[i / (2 * across) % 2][i % 2], 4);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static const char expanding[] = "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1]},"
                                "{'name':'n','dtype':'i64','shape':[1]}],'nodes':["
                                "{'op':'expand','inputs':['x','n'],'outputs':['y']}],"
                                "'outputs':['y']}";

static graft_status expand(graft_executor *executor, int64_t n, graft_error *why) {
    graft_input in[] = {{.data = &(float){1}, .bytes = sizeof(float)},
                        {.data = &n, .bytes = sizeof n}};
    return graft_run(executor, in, 2, &(graft_output){0}, 1, why);
}

START_TEST(kept_stages_give_way_under_a_memory_limit) {
    enum { LIMIT = 2 << 20, COUNT = LIMIT / 10 };
    graft_runtime *runtime = mock_runtime(
        &(graft_runtime_options){sizeof(graft_runtime_options), .memory_limit = LIMIT});
    graft_graph *graph = test_graph(runtime, "%s", expanding);
    graft_executor *executor = test_executor(graph, "cpu_ref");
    for (int i = 0; i < 4; i++)
        assert_ok(expand(executor, COUNT + i, &error));
    assert_fails(expand(executor, LIMIT, &error), GRAFT_OUT_OF_MEMORY, "limit");
    /* The last result has been freed, so the port must not point at it. */
    ck_assert_ptr_null(graft_executor_output(executor, 0)->data);
    ck_assert_uint_eq(graft_executor_output(executor, 0)->bytes, 0);
    assert_fails(expand(executor, -1, &error), GRAFT_INVALID, "node 'y'");
    assert_ok(expand(executor, COUNT, &error));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Each bit of `x` picks a branch in a stage of its own, so there are 512 ways through. */
START_TEST(the_stages_that_are_kept_do_not_multiply) {
    enum { BITS = 9 };
    char *nodes = NULL;
    for (int i = 0; i < BITS; i++)
        test_append(&nodes,
                    "%s{'op':'mod','inputs':['v%d','two'],'outputs':['bit%d']},"
                    "{'op':'cast','inputs':['bit%d'],'outputs':['odd%d'],'attrs':{'to':'bool'}},"
                    "{'op':'div','inputs':['v%d','two'],'outputs':['half%d']},"
                    "{'op':'select','inputs':['odd%d','half%d','half%d'],'outputs':['v%d']}",
                    i ? "," : "", i, i, i, i, i, i, i, i, i, i + 1);
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph =
        test_graph(runtime,
                   "{'graft':1,'inputs':[{'name':'v0','dtype':'i64','shape':[]}],'constants':["
                   "{'name':'two','dtype':'i64','shape':[],'values':[2]}],'nodes':[%s],"
                   "'outputs':['v%d']}",
                   nodes, BITS);
    graft_executor *executor = test_executor(graph, "cpu_ref");
    size_t early = 0;
    for (int64_t x = 0; x < 1 << BITS; x++) {
        assert_ok(graft_run(executor, &(graft_input){.data = &x, .bytes = sizeof x}, 1,
                            &(graft_output){0}, 1, &error));
        early = x < 64 && book.bytes > early ? book.bytes : early;
        ck_assert_uint_lt(book.bytes, 2 * early);
    }
    free(nodes);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- select ---- */

/* Squeezing is valid only where the axis has size 1. */
START_TEST(a_branch_that_is_not_taken_is_never_bound) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':['N',2]}],"
        "'constants':[{'name':'one','dtype':'i64','shape':[1],'values':[1]}],'nodes':["
        "{'op':'shape','inputs':['x'],'outputs':['n'],'attrs':{'end':1}},"
        "{'op':'equal','inputs':['n','one'],'outputs':['alone']},"
        "{'op':'squeeze','inputs':['x'],'outputs':['row'],'attrs':{'axes':[0]}},"
        "{'op':'neg','inputs':['row'],'outputs':['a']},{'op':'abs','inputs':['x'],'outputs':['b']},"
        "{'op':'select','inputs':['alone','a','b'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *executor;
    graft_report *report;
    assert_ok(graft_executor_create(
        graph, OPTIONS(&BINDING("x", .rank = 2, .shape = {1 + _i, 2}), 1), &executor, &error));
    ck_assert_int_eq(graft_executor_output(executor, 0)->rank, 1 + _i);
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, _i ? "a" : "b")->fate, GRAFT_FATE_UNUSED);
    ck_assert_int_eq(test_find_node(report, _i ? "b" : "a")->fate, GRAFT_FATE_RUNS);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(data_may_pick_the_branch) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1]}],"
                 "'constants':[{'name':'two','dtype':'f32','shape':[1],'values':[2]}],'nodes':["
                 "{'op':'mul','inputs':['x','two'],'outputs':['d']},{'op':'less','inputs':['d','"
                 "two'],'outputs':['small']},"
                 "{'op':'neg','inputs':['d'],'outputs':['a']},"
                 "{'op':'concat','inputs':['x','d'],'outputs':['b'],'attrs':{'axis':0}},"
                 "{'op':'select','inputs':['small','a','b'],'outputs':['s']},"
                 "{'op':'add','inputs':['s','x'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *executor = test_executor(graph, NULL);
    for (int i = 0; i < 4; i++) {
        float x = i % 2 ? (float)(4 + i) : (float)-i;
        assert_ok(graft_run(executor, &(graft_input){.data = &x, .bytes = sizeof x}, 1,
                            &(graft_output){0}, 1, &error));
        const graft_port *y = graft_executor_output(executor, 0);
        ck_assert_int_eq(y->shape[0], 1 + i % 2);
        ck_assert_float_eq(((const float *)y->data)[i % 2], i % 2 ? 3 * x : -x);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- Random graphs, against a direct evaluation ---- */

enum { GIVEN = 4, VALUES = 18, OUTPUTS = 4, LONGEST = 3 << (VALUES / 4 + 1) };

/* Every value is a list of small whole numbers. The first are `x`, a constant, noise and another
 * input, which the host may fix. */
typedef struct recipe {
    enum { JOIN, NEGATE, SAME, SHIFT, CUT, FIND, CHOOSE, KIND_COUNT } kind;
    int a, b, c;
} recipe;

typedef struct numbers {
    int count;
    float at[LONGEST];
} numbers;

static void append_nodes(char **json, int v, recipe how) {
    static const char *const templates[] = {
        [JOIN] = "'concat','inputs':['A','B'],'attrs':{'axis':0}",
        [NEGATE] = "'neg','inputs':['A']",
        [SAME] = "'identity','inputs':['A']",
        [SHIFT] = "'reduce','inputs':['B'],'attrs':{'function':'sum'},'outputs':['Vsum']},"
                  "{'op':'sign','inputs':['Vsum'],'outputs':['Vsign']},"
                  "{'op':'add','inputs':['A','Vsign']",
        [CUT] = "'slice','inputs':['A','start','n']",
        /* The places of B's numbers that are not zero. */
        [FIND] = "'nonzero','inputs':['B'],'outputs':['Vall','Vcount']},"
                 "{'op':'reshape','inputs':['Vall','flat'],'outputs':['Vrow']},"
                 "{'op':'slice','inputs':['Vrow','start','Vcount'],'outputs':['Vsome']},"
                 "{'op':'cast','inputs':['Vsome'],'attrs':{'to':'f32'}",
        [CHOOSE] = "'reduce','inputs':['C'],'attrs':{'function':'sum'},'outputs':['Vsum']},"
                   "{'op':'greater','inputs':['Vsum','zero'],'outputs':['Vif']},"
                   "{'op':'select','inputs':['Vif','A','B']"};
    test_append(json, ",{'op':");
    for (const char *at = templates[how.kind]; *at; at++) {
        int named = *at == 'A' ? how.a : *at == 'B' ? how.b : *at == 'C' ? how.c : v;
        test_append(json, strchr("ABCV", *at) ? "v%d" : "%c", strchr("ABCV", *at) ? named : *at);
    }
    test_append(json, ",'outputs':['v%d']}", v);
}

static float sum_of(const numbers *list) {
    float sum = 0;
    for (int i = 0; i < list->count; i++)
        sum += list->at[i];
    return sum;
}

static numbers evaluate(recipe how, const numbers *values, int64_t n) {
    const numbers *b = &values[how.b];
    numbers result = how.kind == CHOOSE && sum_of(&values[how.c]) <= 0 ? *b : values[how.a];
    for (int i = 0; how.kind == NEGATE && i < result.count; i++)
        result.at[i] = -result.at[i];
    for (int i = 0; how.kind == SHIFT && i < result.count; i++)
        result.at[i] += (float)((sum_of(b) > 0) - (sum_of(b) < 0));
    if ((how.kind == CUT && n < result.count) || how.kind == FIND)
        result.count = how.kind == CUT ? (int)n : 0;
    for (int i = 0; i < b->count; i++)
        if (how.kind == JOIN || (how.kind == FIND && b->at[i] != 0))
            result.at[result.count++] = how.kind == JOIN ? b->at[i] : (float)i;
    return result;
}

static graft_graph *random_graph(graft_runtime *runtime, uint64_t *random, recipe *recipes,
                                 int *outputs) {
    char *nodes = NULL;
    for (int v = GIVEN; v < VALUES; v++) {
        recipes[v].kind = test_random_int(random, v % 4 ? NEGATE : JOIN, KIND_COUNT - 1);
        recipes[v].a = (int)test_random_int(random, v / 2 - 1, v - 1);
        recipes[v].b = (int)test_random_int(random, 0, v - 1);
        recipes[v].c = (int)test_random_int(random, 0, v - 1);
        append_nodes(&nodes, v, recipes[v]);
    }
    for (int i = 0; i < OUTPUTS; i++)
        outputs[i] = VALUES - 1 - 4 * i - (int)test_random_int(random, 0, i < OUTPUTS - 1 ? 3 : 5);
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'v0','dtype':'f32','shape':[3]},"
        "{'name':'v3','dtype':'f32','shape':[2]},{'name':'n','dtype':'i64','shape':[1]}],"
        "'constants':[{'name':'v1','dtype':'f32','shape':[2],'values':[0,-1]},"
        "{'name':'zero','dtype':'f32','shape':[],'values':[0]},"
        "{'name':'start','dtype':'i64','shape':[1],'values':[0]},"
        "{'name':'flat','dtype':'i64','shape':[1],'values':[-1]}],'nodes':["
        "{'op':'random','inputs':[],'outputs':['noise'],'attrs':{'shape':[3],'low':1.1,'high':1.9}}"
        ","
        "{'op':'floor','inputs':['noise'],'outputs':['v2']}%s],'outputs':['v%d','v%d','v%d','v%d']"
        "}",
        nodes, outputs[0], outputs[1], outputs[2], outputs[3]);
    free(nodes);
    return graph;
}

static void run_and_compare(graft_executor *executor, const numbers *values, int64_t n,
                            const int *outputs) {
    numbers results[OUTPUTS];
    graft_output out[OUTPUTS];
    graft_input in[] = {{.data = values[0].at, .bytes = sizeof values->at},
                        {.data = values[3].at, .bytes = sizeof values->at},
                        {.data = &n, .bytes = sizeof n}};
    for (int i = 0; i < OUTPUTS; i++)
        out[i] = (graft_output){.data = results[i].at, .bytes = sizeof results->at};
    assert_ok(graft_run(executor, in, 3, out, OUTPUTS, &error));
    for (size_t i = 0; i < OUTPUTS; i++) {
        const graft_port *port = graft_executor_output(executor, i);
        const float *result = port->shape_varies ? port->data : results[i].at;
        ck_assert_int_eq(port->shape[0], values[outputs[i]].count);
        for (int j = 0; j < port->shape[0]; j++)
            ck_assert_float_eq(result[j], values[outputs[i]].at[j]);
    }
    graft_report *report;
    assert_ok(graft_report_create(executor, &report, &error));
    for (size_t i = 0; i < report->node_count; i++)
        ck_assert_int_ne(report->nodes[i]->fate, GRAFT_FATE_LATER);
    graft_report_destroy(report);
}

START_TEST(a_random_graph_gives_what_its_nodes_say) {
    uint64_t random = (uint64_t)_i;
    recipe recipes[VALUES];
    int outputs[OUTPUTS];
    numbers values[VALUES] = {{3, {0}}, {2, {0, -1}}, {3, {1, 1, 1}}, {2, {2, 0}}};
    /* The limit ends a run whose stages would never end. */
    graft_runtime *runtime = mock_runtime(
        &(graft_runtime_options){sizeof(graft_runtime_options), .memory_limit = 64 << 20});
    graft_graph *graph = random_graph(runtime, &random, recipes, outputs);
    graft_binding fixed = BINDING("v3", .values = values[3].at, .values_size = 2 * sizeof(float));
    graft_executor *executor;
    assert_ok(
        graft_executor_create(graph,
                              OPTIONS(&fixed, _i % 2, _i % 3 ? "cpu_simd,cpu_ref" : "vault,cpu_ref",
                                      .deny = "vault:nonzero", .no_rewrites = _i % 5 == 0),
                              &executor, &error));
    for (int run = 0; run < 8; run++) {
        int64_t n = test_random_int(&random, 0, 5);
        for (int i = 0; i < values[0].count; i++)
            values[0].at[i] = (float)test_random_int(&random, -1, 1);
        for (int v = GIVEN; v < VALUES; v++)
            values[v] = evaluate(recipes[v], values, n);
        run_and_compare(executor, values, n, outputs);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(mock.kernels + mock.blocks + mock.devices, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, each_run_gives_its_own_shapes, 0, 2 * TEST_COUNT(orders));
    tcase_add_loop_test(tests, a_later_stage_recovers_like_the_first, 0, 2);
    tcase_add_test(tests, a_shape_that_was_seen_allocates_nothing_and_any_allocation_may_fail);
    tcase_add_loop_test(tests, a_branch_that_is_not_taken_is_never_bound, 0, 2);
    tcase_add_test(tests, data_may_pick_the_branch);
    tcase_add_test(tests, a_device_that_is_lost_while_a_stage_is_planned_is_left_by_all);
    tcase_add_loop_test(tests, a_run_may_be_cancelled_in_any_stage, 0, TEST_COUNT(orders));
    tcase_add_loop_test(tests, a_frame_may_have_a_size_that_varies, 0, TEST_COUNT(orders));
    tcase_add_test(tests, kept_stages_give_way_under_a_memory_limit);
    tcase_add_test(tests, the_stages_that_are_kept_do_not_multiply);
    tcase_add_loop_test(tests, a_random_graph_gives_what_its_nodes_say, 0, 60);
}

int main(void) {
    return test_main("stages", add);
}
