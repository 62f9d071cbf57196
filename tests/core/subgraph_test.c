/* Offers of subgraphs: what a plugin may claim, where its step then runs, and what is refused. */
#include "scene.h"

#include <stdio.h>

#define AS_WRITTEN(...) OPTIONS(.no_rewrites = true, __VA_ARGS__)

static const char *const pickers[] = {"picker,cpu_ref", "vault_picker,cpu_ref"};

/* ---- Claims by name ---- */

static const char *wanted; /* one letter for each node, the offer's first first */

static uint32_t claim_wanted(const graft_step *step) {
    uint32_t claim = 0;
    for (size_t i = 0; step->nodes[0]->name[0] == wanted[0] && i < step->node_count; i++)
        claim |= strchr(wanted, step->nodes[i]->name[0]) ? 1U << i : 0;
    return claim;
}

static scene begin(const char *text, uint32_t (*claim)(const graft_step *)) {
    scene made = scene_of_text(text);
    assert_ok(graft_plugin_register(made.runtime, picker_entry, &error));
    assert_ok(graft_plugin_register(made.runtime, vault_picker_entry, &error));
    mock.claim = claim;
    return made;
}

static int step_of(scene *in, const graft_executor *executor, char name) {
    return scene_node(in, executor, (char[]){name, 0})->step;
}

#define ATTENTION                                                                                  \
    "q[2,3,4];k[2,4,3];x[2,3,5];s=matmul q k;f=reshape s {'shape':[6,3]};p=softmax f;"             \
    "g=reshape p {'shape':[2,3,3]};v=tanh x;y=matmul g v;"

static const struct {
    const char *graph, *claim;
    const char *before, *after; /* the nodes that run before the step, and after it */
} valid[] = {
    /* Across two views, and around a node that it needs, so that it must run in its last place. */
    {ATTENTION, "spy", "v", ""},
    {ATTENTION, "sp", "", "vy"},
    /* Siblings, which run in the first one's place, ahead of the node between them. */
    {"x[3,3];w:[3,3];a=matmul x w;m=softmax a;b=matmul w x;y=matmul m b;", "ab", "", "my"},
    /* An inner value that a later node reads too: as it is, through a view, or between the two. */
    {"x[3,3];a=softmax x;b=matmul a x;y=matmul b a;", "ab", "", "y"},
    {"x[2,3];a=softmax x;f=reshape a {'shape':[3,2]};b=matmul f x;y=matmul b f;", "ab", "", "y"},
    {"x[3,3];a=softmax x;m=matmul a x;b=matmul a a;y=matmul m b;", "ab", "", "my"},
    /* A view of an offered node that is left to another backend. */
    {"x[2,3];a=softmax x;m=tanh x;f=reshape m {'shape':[3,2]};y=matmul a f;", "ay", "m", ""},
};

START_TEST(a_claim_becomes_one_step_in_a_place_where_it_can_run) {
    const int row = _i / 4;
    scene s = begin(valid[row].graph, claim_wanted);
    wanted = valid[row].claim;
    graft_executor *executor = scene_executor(
        &s, AS_WRITTEN(.backends = pickers[_i % 2], .verify = _i & 2 ? GRAFT_VERIFY_MEMORY : 0));
    assert_right(&s, executor);
    const int step = step_of(&s, executor, wanted[0]);
    test_assert_contains(scene_node(&s, executor, (char[]){wanted[0], 0})->backend, "picker");
    for (const char *name = wanted; *name; name++)
        ck_assert_int_eq(step_of(&s, executor, *name), step);
    for (const char *name = valid[row].before; *name; name++)
        ck_assert_int_lt(step_of(&s, executor, *name), step);
    for (const char *name = valid[row].after; *name; name++)
        ck_assert_int_gt(step_of(&s, executor, *name), step);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static uint32_t check_attention(const graft_step *step) {
    if (step->node_count != 4)
        return 0;
    const graft_tensor *scores = step->nodes[0]->outputs[0], *weights = step->nodes[1]->outputs[0];
    ck_assert_ptr_eq(step->nodes[1]->inputs[0]->view_of, scores);
    ck_assert_ptr_eq(step->nodes[3]->inputs[0]->view_of, weights);
    ck_assert_ptr_null(step->nodes[3]->inputs[1]->view_of);
    ck_assert_uint_eq(scores->readers, 1U << 1);
    ck_assert_uint_eq(weights->readers, 1U << 3);
    ck_assert_uint_eq(weights->last_use, 3);
    ck_assert_uint_eq(step->nodes[3]->outputs[0]->last_use, UINT32_MAX);
    return claim_wanted(step);
}

START_TEST(the_scores_of_claimed_attention_take_no_memory) {
    scene s = begin("q[64,2];k[2,64];x[64,2];s=matmul q k;f=reshape s {'shape':[8,8,64]};"
                    "p=softmax f;g=reshape p {'shape':[64,64]};v=tanh x;y=matmul g v;",
                    check_attention);
    wanted = "spy";
    graft_executor *executor = scene_executor(&s, AS_WRITTEN(.backends = pickers[0]));
    assert_right(&s, executor);
    ck_assert_str_eq(scene_node(&s, executor, "y")->backend, "picker");
    ck_assert_uint_lt(s.report->memory->arena, sizeof(float[64][64]));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static uint32_t fixed_claim;

static uint32_t claim_fixed(const graft_step *step) {
    return step->nodes[0]->name[0] != 'a' ? 0 : step->node_count > 1 ? fixed_claim : 1;
}

START_TEST(an_invalid_claim_is_logged_and_leaves_the_plugin_the_bare_node) {
    static const struct {
        uint32_t claim;
        const char *why;
    } cases[] = {{5, "the node 'm' must run between"}, /* through a view */
                 {6, "left out the first node"},
                 {9, "was not offered"},
                 {UINT32_MAX, "was not offered"}};
    ledger book = {0};
    graft_runtime_options options = ledger_options(&book);
    scene s = scene_of(mock_runtime(&options),
                       "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[2,3]}],'nodes':["
                       "{'op':'softmax','inputs':['x'],'outputs':['a']},"
                       "{'op':'reshape','inputs':['a'],'outputs':['f'],'attrs':{'shape':[3,2]}},"
                       "{'op':'softmax','inputs':['f'],'outputs':['m']},"
                       "{'op':'matmul','inputs':['a','m'],'outputs':['y']}],'outputs':['y']}");
    assert_ok(graft_plugin_register(s.runtime, picker_entry, &error));
    mock.claim = claim_fixed;
    fixed_claim = cases[_i].claim;
    graft_executor *executor = scene_executor(&s, AS_WRITTEN(.backends = pickers[0]));
    assert_right(&s, executor);
    ck_assert(test_ran_on(executor, "a", "picker"));
    ck_assert(test_ran_on(executor, "m", "cpu_ref") && test_ran_on(executor, "y", "cpu_ref"));
    test_assert_contains(book.log, cases[_i].why);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_subgraph_that_fails_or_is_wrong_gives_way) {
    scene s = begin(ATTENTION, claim_wanted);
    wanted = "spy";
    const bool wrong = _i & 2;
    graft_executor *executor = scene_executor(
        &s, AS_WRITTEN(.backends = pickers[_i % 2], .verify = wrong ? GRAFT_VERIFY_RESULTS : 0));
    mock_fail(NULL, wrong ? "p" : "s", wrong ? AT_RESULT : AT_LAUNCH, GRAFT_KERNEL_FAILED);
    assert_right(&s, executor);
    ck_assert_int_gt(mock.faults, 0);
    ck_assert(test_ran_on(executor, "p", "cpu_ref"));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* ---- A plugin that fuses runs, as in 1.0 ---- */

static char *offers;

/* As "a1 b2 c-|": each node, with its last use. */
static void note_offer(const graft_step *step) {
    for (size_t i = 0; i < step->node_count; i++) {
        const graft_node *node = step->nodes[i];
        const uint32_t use = node->outputs[0]->last_use;
        test_append(&offers, "%s%c%c", node->name, use == UINT32_MAX ? '-' : (char)('0' + use),
                    i + 1 < step->node_count ? ' ' : '|');
    }
}

START_TEST(a_run_ends_at_a_view_and_at_a_node_that_is_not_in_the_table) {
    static const graft_row rows[] = {GRAFT_ROW("softmax", ~0U, 0, 0, "axis"),
                                     GRAFT_ROW("matmul", ~0U, 0, 0, "")};
    scene s = scene_of_text("x[3,3];a=softmax x;b=matmul a x;c=matmul b a;"
                            "f=reshape c {'shape':[1,3,3]};d=softmax f;e=matmul d c;t=tanh e;"
                            "y=matmul t d;");
    mock.rows = rows;
    mock.row_count = TEST_COUNT(rows);
    mock.watch = note_offer;
    graft_executor *executor = scene_executor(&s, AS_WRITTEN(.backends = "mock,cpu_ref"));
    ck_assert_str_eq(offers, "a2 b2 c-|b1 c-|c-|d- e-|e-|y-|");
    assert_right(&s, executor);
    free(offers);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* ---- Random graphs, and random claims ---- */

enum { GRAPHS = 60, SHAPES = 3, MOST_VALUES = 48 };

static uint64_t dice;

static int roll(int sides) {
    return (int)test_random_int(&dice, 0, sides - 1);
}

typedef struct draft {
    char *text;
    int count, views;
    int shapes[MOST_VALUES];
    bool read[MOST_VALUES];
} draft;

typedef struct name {
    char text[16];
} name;

/* A value in one of the shapes, through a view if it has another. */
static name read_as(draft *graph, int value, int shape) {
    static const char *const shapes[SHAPES] = {"1,4,2,2", "1,1,4,4", "16"};
    name made;
    const bool viewed = graph->shapes[value] != shape;
    graph->read[value] = true;
    (void)snprintf(made.text, sizeof made.text, "%c%d", viewed ? 'r' : 'v',
                   viewed ? graph->views++ : value);
    if (viewed)
        test_append(&graph->text, "%s=reshape v%d {'shape':[%s]};", made.text, value,
                    shapes[shape]);
    return made;
}

/* Every result stays near 1, so that one bound serves all graphs. */
static void add_random_node(draft *graph) {
    const int kind = roll(7), y = graph->count++;
    const int shape = graph->shapes[y] = kind < 2 ? 0 : roll(kind == 2 ? 2 : SHAPES);
    const name a = read_as(graph, roll(2) ? y - 1 : roll(y), shape);
    const name b = kind % 4 ? read_as(graph, roll(y), shape) : a;
    if (kind == 0)
        test_append(&graph->text, "t%d=conv %s w4;", y, a.text);
    else if (kind == 1)
        test_append(&graph->text, "c%d=concat %s %s {'axis':1};t%d=conv c%d w8;", y, a.text, b.text,
                    y, y);
    else if (kind == 2)
        test_append(&graph->text, "t%d=matmul %s %s;", y, a.text, b.text);
    else if (kind == 4)
        test_append(&graph->text, "v%d=softmax %s;", y, a.text);
    else
        test_append(&graph->text, "v%d=%s %s %s;", y, kind == 3 ? "mul" : "max", a.text, b.text);
    if (kind <= 2)
        test_append(&graph->text, "v%d=sigmoid t%d;", y, y);
}

static char *random_graph(void) {
    draft graph = {test_format("%s", "v0[1,4,2,2];v1[1,4,2,2];w4:[4,4,1,1];w8:[4,8,1,1];"),
                   .count = 2};
    for (int nodes = 3 + roll(MOST_VALUES - 5); nodes > 0; nodes--)
        add_random_node(&graph);
    char *ends = NULL;
    for (int i = 0; i < graph.count; i++)
        if (!graph.read[i])
            test_append(&ends, " %s", read_as(&graph, i, SHAPES - 1).text);
    test_append(&graph.text, "y=concat%s {'axis':0};", ends);
    free(ends);
    return graph.text;
}

static uint32_t claim_at_random(const graft_step *step) {
    const uint32_t any = (uint32_t)test_random(&dice),
                   offered = UINT32_MAX >> (32 - step->node_count);
    const uint32_t few = any & (uint32_t)test_random(&dice) & (uint32_t)test_random(&dice);
    const uint32_t pair = 1U << roll((int)step->node_count);
    const uint32_t claims[] = {0,        any,     (any & 15 & offered) | 1, (few & offered) | 1,
                               pair | 1, pair | 1};
    return claims[roll(TEST_COUNT(claims))];
}

static void expect_a_run(const graft_step *step) {
    for (size_t i = 0; i < step->node_count; i++)
        for (size_t j = 0; j < step->nodes[i]->input_count; j++)
            ck_assert(!step->nodes[i]->inputs[j] || !step->nodes[i]->inputs[j]->view_of);
}

/* Nodes that a picker took although they do not read the one before them: no run has those. */
static int count_scattered(const graft_report *report) {
    int count = 0;
    for (size_t i = 1; i < report->node_count; i++) {
        const graft_node_info *before = report->nodes[i - 1], *node = report->nodes[i];
        bool apart =
            node->step >= 0 && node->step == before->step && strstr(node->backend, "picker");
        for (size_t j = 0; j < node->input_count; j++)
            apart = apart && strcmp(node->inputs[j], before->outputs[0]) != 0;
        count += apart;
    }
    return count;
}

START_TEST(random_claims_never_change_a_result) {
    static const struct {
        const char *backends, *deny;
    } orders[] = {{"picker,cpu_ref", NULL},
                  {"picker,cpu_simd,cpu_ref", NULL},
                  {"vault_picker,mock", NULL},
                  {"cpu_simd,vault_picker,picker,cpu_ref", "cpu_simd:matmul,cpu_simd:binary"}};
    int scattered = 0;
    mock.fuses = true;
    mock.watch = expect_a_run;
    for (int i = 0; i < GRAPHS; i++) {
        dice = (uint64_t)_i * GRAPHS + (uint64_t)i;
        char *text = random_graph();
        scene s = begin(text, claim_at_random);
        graft_executor *executor = scene_executor(
            &s, OPTIONS(.backends = orders[_i].backends, .deny = orders[_i].deny,
                        .no_rewrites = i % 2, .verify = i % 3 ? 0 : GRAFT_VERIFY_MEMORY));
        ck_assert_msg(scene_error(&s, executor) <= 1e-5, "graph %d is wrong", i);
        scene_node(&s, executor, "y");
        ck_assert_msg(s.report->recoveries == 0, "verify found fault with graph %d", i);
        scattered += count_scattered(s.report);
        graft_executor_destroy(executor);
        scene_end(&s);
        free(text);
    }
    ck_assert_int_gt(scattered, GRAPHS / 2);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_claim_becomes_one_step_in_a_place_where_it_can_run, 0,
                        4 * TEST_COUNT(valid));
    tcase_add_test(tests, the_scores_of_claimed_attention_take_no_memory);
    tcase_add_loop_test(tests, an_invalid_claim_is_logged_and_leaves_the_plugin_the_bare_node, 0,
                        4);
    tcase_add_loop_test(tests, a_subgraph_that_fails_or_is_wrong_gives_way, 0, 4);
    tcase_add_test(tests, a_run_ends_at_a_view_and_at_a_node_that_is_not_in_the_table);
    tcase_add_loop_test(tests, random_claims_never_change_a_result, 0, 4);
}

int main(void) {
    return test_main("subgraphs", add);
}
