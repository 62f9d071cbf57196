/* Attention, norms and softmax along rows, and the products between them. */
#include "core/scene.h"
#include "op_check.h"

#include <graft/half.h>

#include <float.h>
#include <math.h>

/* A scene from scene_of_text's text, which is freed, on the backend of one instruction set. */
static scene begin(const op_check *check, char *nodes) {
    scene s = scene_of_text(nodes);
    text path = text_of("%s/tests/cpu_simd/.libs/%s" PLUGIN_SUFFIX, BUILD_DIR, check->backend);
    if (strcmp(check->backend, "cpu_simd") != 0)
        assert_ok(graft_plugin_load(s.runtime, path.text, &error));
    free(nodes);
    return s;
}

/* How many nodes run in the steps that have this kernel. */
static int nodes_in(const op_check *check, scene *s, const char *kernel) {
    graft_executor *executor = test_executor(s->graph, check->backend);
    scene_count(s, executor, NULL);
    int count = 0;
    for (size_t i = 0; i < s->report->node_count; i++)
        for (size_t j = 0;
             !strcmp(s->report->nodes[i]->kernel, kernel) && j < s->report->node_count; j++)
            count += s->report->nodes[j]->step == s->report->nodes[i]->step &&
                     s->report->nodes[j]->fate == GRAFT_FATE_RUNS;
    graft_executor_destroy(executor);
    return count;
}

static void finish(op_check *check, scene *s, const char *what) {
    check_graph(check, s->graph, &s->inputs, 1, what);
    scene_end(s);
}

#define QKV "q[2,3,20,8];k[2,3,9,8];v[2,3,9,5];"
#define SCORES "s=matmul q k {'transpose_b':true};"
#define WEIGH(scores) "p=softmax " scores ";y=matmul p v;"
#define HEADS(name, from, perm)                                                                    \
    name "1=reshape " from " {'shape':[2,7,3,4]};" name "=transpose " name "1 {'perm':" perm "};"
#define JOIN "p=softmax s;o=matmul p v;y=transpose o {'perm':[0,2,1,3]};"
#define PACKED "x[2,7,3,2,4];t=transpose x {'perm':[2,0,3,1,4]};"
#define PART(name, index, next) name "=slice t {'starts':[" index "],'ends':[" next "]};"

static const struct {
    const char *nodes;
    int fused;
} spellings[] = {
    {QKV SCORES WEIGH("s"), 3},
    {"q[20,8];k[8,9];v[9,5];s=matmul q k;" WEIGH("s"), 3},
    {"q[3,8,20];k[1,8,9];v[3,5,9];s=matmul q k {'transpose_a':true};p=softmax s;"
     "y=matmul p v {'transpose_b':true};",
     3},
    {QKV "c=0.3;a=mul q c;b=mul c k;s=matmul a b {'transpose_b':true};d=div s c;" WEIGH("d"), 6},
    {QKV SCORES "m[2,1,1,9];a=add m s;c=3;b=mul a c;" WEIGH("b"), 5},
    {QKV SCORES "m:[20,9];n[3,20,1];a=add s m;b=add a n;" WEIGH("b"), 4},
    {"m[20,9];z=0;h=less m z;" QKV SCORES "f=-9;a=where h f s;" WEIGH("a"), 4},
    {"m[9];z=0;h=less m z;" QKV SCORES
     "f=-2;a=where h s f;n[9];b=add a n;c=2;d=div b c;" WEIGH("d"),
     6},
    {QKV SCORES "w=softmax s;z=0;n=is_nan w;p=where n z w;y=matmul p v;", 5},
    {"a[2,7,12];b[2,7,12];c[2,7,12];" HEADS("q", "a", "[0,2,1,3]") HEADS("k", "b", "[0,2,3,1]")
         HEADS("v", "c", "[0,2,1,3]") "s=matmul q k;" JOIN,
     7},
    {PACKED PART("q", "0", "1") PART("k", "1", "2") PART("v", "2", "3") SCORES WEIGH("s"), 7},
    /* The transpose has a reader outside. */
    {PACKED PART("q", "0", "1") PART("k", "1", "2") PART("v", "2", "3") SCORES
     "p=softmax s;o=matmul p v;y=add o t;",
     6},
    /* Heads that share keys, by repeating those and by taking the queries as more rows. */
    {"q[1,6,20,8];a[1,2,1,9,8];b=expand a {'shape':[1,2,3,9,8]};k=reshape b {'shape':[1,6,9,8]};"
     "v[6,9,5];" SCORES WEIGH("s"),
     4},
    {"q[1,2,21,8];k[1,2,9,8];v[1,2,9,5];m[7,9];" SCORES "r=reshape s {'shape':[1,6,7,9]};a=add r m;"
     "w=softmax a;p=reshape w {'shape':[1,2,21,9]};y=matmul p v;",
     4},
    /* Strides cannot tell every other row of two axes taken as one. */
    {"a[3,6,8];b=transpose a {'perm':[1,0,2]};c=reshape b {'shape':[18,8]};"
     "q=slice c {'starts':[0],'ends':[18],'steps':[2]};k[9,8];v[9,5];" SCORES WEIGH("s"),
     4},
    {"a[2,20,8];h=cast a {'to':'f16'};s=matmul h h {'transpose_b':true};p=softmax s;y=matmul p h;",
     3},
    /* Not attention. */
    {QKV SCORES "p=softmax s {'axis':2};y=matmul p v;", 0},
    {QKV SCORES "p=softmax s {'log':true};y=matmul p v;", 0},
    {QKV SCORES "t=tanh s;" WEIGH("t"), 0},
    {"q[9,8];k[9,8];v[9,9];" SCORES "p=softmax s;o=matmul p v;y=add o p;", 0},
    {"q[9,8];k[9,8];v[9,9];" SCORES "p=softmax s;y=matmul v p;", 0},
    {"q[20,8];k[9,8];v[2,9,5];" SCORES WEIGH("s"), 0},
};

START_TEST(every_spelling_of_attention_is_one_step) {
    op_check check = op_check_begin(_i);
    for (int i = 0; i < TEST_COUNT(spellings); i++) {
        scene s = begin(&check, test_format("%s", spellings[i].nodes));
        int fused = nodes_in(&check, &s, "attention");
        ck_assert_msg(fused == spellings[i].fused, "%d nodes: %s", fused, spellings[i].nodes);
        finish(&check, &s, spellings[i].nodes);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Masks as exporters write them, with whole rows hidden, and inputs that are not finite. */
START_TEST(attention_of_any_size_agrees) {
    static const double hidden[] = {-INFINITY, -FLT_MAX, -30};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 60; round++) {
        const int heads = (int)pick(&check, 1, 3),
                  keys = (int)pick(&check, 1, round % 3 ? 30 : 250);
        const int queries = (int)pick(&check, 1, round % 4 ? 140 : 5);
        const int depth = (int)pick(&check, 1, 40), width = (int)pick(&check, 1, 40);
        const bool guarded = round % 7 == 0, wild = !guarded && round % 5 == 0;
        text nodes = text_of(
            "q[%d,%d,%d];k[%d,%d,%d];v[%d,%d,%d];m[%d,%d];" SCORES
            "c=4;t=mul s c;a=add t m;w=softmax a;%s",
            heads, queries, depth, heads, keys, depth, heads, keys, width, round % 2 ? queries : 1,
            keys, guarded ? "z=0;n=is_nan w;p=where n z w;y=matmul p v;" : "y=matmul w v;");
        scene s = begin(&check, test_format("%s", nodes.text));
        test_tensor *mask = &s.inputs.at[3], *spoiled = &s.inputs.at[pick(&check, 0, 2)];
        for (size_t i = 0; i < mask->count; i++)
            if (i / (size_t)keys == 1 || (i % (size_t)keys < 100 && keys > 100) ||
                !pick(&check, 0, 3))
                test_set(mask, i, hidden[round / 2 % (keys > 30 ? 2 : 3)]);
        if (wild)
            test_set(spoiled, (size_t)pick(&check, 0, (int64_t)spoiled->count - 1), NAN);
        ck_assert_int_ge(nodes_in(&check, &s, "attention"), 5);
        finish(&check, &s, nodes.text);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

#define ROOT "m=reduce p {'function':'mean','axes':[-1]};e=1e-3;a=add m e;r=sqrt a;"

START_TEST(norms_along_rows_are_one_step) {
    static const struct {
        const char *nodes;
        int fused;
    } norms[] = {
        {"y=layer_norm x g g;", 1},
        {"y=softmax x;", 1},
        {"y=softmax x {'log':true};", 1},
        {"t=2;p=pow x t;" ROOT "o=1;i=div o r;n=mul x i;y=mul g n;", 7},
        {"p=mul x x;" ROOT "i=reciprocal r;y=mul i x;", 6},
        {"p=mul x x;" ROOT "n=div x r;y=mul n x;", 5},
        {"p=mul x x;" ROOT "y=div r x;", 0},
        {"p=mul x x;" ROOT "y=mul x r;", 0},
        {"p=mul x x;" ROOT "y=div g r;", 0},
        {"p=mul x x;" ROOT "n=div x r;y=add n m;", 0},
    };
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 6 * TEST_COUNT(norms); round++) {
        const int which = round % TEST_COUNT(norms);
        const int columns = (int)pick(&check, 8, round % 3 ? 50 : 1500);
        scene s = begin(&check, test_format("x[2,%d,%d];g:[%d];%s", (int)pick(&check, 1, 5),
                                            columns, columns, norms[which].nodes));
        const double offset = (double[]){0, 1000, -3}[round / TEST_COUNT(norms) % 3];
        for (size_t i = 0; i < s.inputs.at[0].count; i++)
            test_set(&s.inputs.at[0], i, 5 * test_get(&s.inputs.at[0], i) + offset);
        if (round >= 4 * TEST_COUNT(norms))
            test_set(&s.inputs.at[0], 5, round / TEST_COUNT(norms) % 2 ? NAN : -INFINITY);
        ck_assert_msg(nodes_in(&check, &s, "rows") == norms[which].fused, "%s", norms[which].nodes);
        finish(&check, &s, norms[which].nodes);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_softmax_of_short_rows_agrees) {
    op_check check = op_check_begin(_i);
    for (int columns = 2; columns <= 17; columns++) {
        node_case made =
            make_case(&check, "softmax", 1,
                      text_of("f32[%d,%d]", (int)pick(&check, 16, 200), columns).text, "'axis':1");
        for (size_t i = 0; i < (size_t)columns + 1; i++)
            test_set(&made.inputs.at[0], i, -INFINITY);
        test_set(&made.inputs.at[0], 5 * (size_t)columns, columns % 2 ? NAN : INFINITY);
        check_case(&check, made, NONE_FIXED);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(batches_of_tiny_matrices_agree) {
    static const char *const batches[][2] = {
        {"37", "37"}, {"5,1", "3"}, {"1", "2,3,4"}, {"700,1", "700,1"}};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 48; round++) {
        const int most = round % 3 ? 5 : 20, swaps_a = round / 4 % 2, swaps_b = round / 8 % 2;
        const int rows = (int)pick(&check, 1, most), depth = (int)pick(&check, 1, 12);
        const int columns = (int)pick(&check, 1, 2 * most);
        text nodes = text_of("a[%s,%d,%d];b[%s,%d,%d];c:[%d];p=matmul a b {'transpose_a':%s,"
                             "'transpose_b':%s};%s",
                             batches[round % 4][0], swaps_a ? depth : rows, swaps_a ? rows : depth,
                             batches[round % 4][1], swaps_b ? columns : depth,
                             swaps_b ? depth : columns, columns, swaps_a ? "true" : "false",
                             swaps_b ? "true" : "false", round % 5 ? "y=tanh p;" : "y=add p c;");
        scene s = begin(&check, test_format("%s", nodes.text));
        ck_assert_msg(nodes_in(&check, &s, "tiny matrices") > 0, "%s", nodes.text);
        finish(&check, &s, nodes.text);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Paired products need 16 lanes. `simd_wide` has them on any processor. */
static op_check begin_paired(int index) {
    return (op_check){NULL, index ? "simd_wide" : "cpu_simd", (uint64_t)index + 1};
}

/* The kernel's name does not tell what packing made of the weights. But computed weights are never
 * paired, so plain sums give the same bits as they do. */
static graft_executor *fixing_weights(const op_check *check, scene *s, bool *paired) {
    graft_executor *executor = test_executor_fixing(s->graph, check->backend, &s->inputs, 1);
    test_tensors found = test_run(executor, &s->inputs);
    test_tensors plain = test_run_on(s->graph, check->backend, &s->inputs);
    if (strcmp(check->backend, "simd_wide") == 0)
        ck_assert_str_eq(scene_node(s, executor, "p")->kernel, "paired");
    *paired = memcmp(found.at[0].data, plain.at[0].data, found.at[0].count * sizeof(float)) != 0;
    test_tensors_free(&found);
    test_tensors_free(&plain);
    return executor;
}

/* Each row must be right by itself, however small it is beside the others. */
static void assert_rows_right(scene *s, graft_executor *executor, const char *what) {
    test_tensors found = test_run(executor, &s->inputs);
    test_tensors wanted = test_run_on(s->graph, "cpu_ref", &s->inputs);
    test_tensor rows[] = {found.at[0], wanted.at[0]};
    for (int i = 0; i < 2; i++) {
        rows[i].count = (size_t)(rows[i].shape[0] = rows[i].shape[rows[i].rank - 1]);
        rows[i].rank = 1;
    }
    for (size_t first = 0; first < found.at[0].count; first += rows->count) {
        rows[0].data = (float *)found.at[0].data + first;
        rows[1].data = (float *)wanted.at[0].data + first;
        double error = test_error(&rows[0], &rows[1]);
        ck_assert_msg(error <= 3e-6, "row %zu is off by %g: %s", first / rows->count, error, what);
    }
    test_tensors_free(&found);
    test_tensors_free(&wanted);
    graft_executor_destroy(executor);
}

START_TEST(paired_products_of_any_size_agree) {
    static const char *const epilogues[] = {"y=identity p;", "a=add p b;y=relu a;",
                                            "a=add p b;g=gelu a;y=add g r;", "y=prelu p b;"};
    op_check check = begin_paired(_i);
    for (int round = 0; round < 16; round++) {
        const int rows = (int)pick(&check, 6, round % 5 ? 20 : 80),
                  columns = (int)pick(&check, 64, 170);
        const int depth = (int)pick(&check, 96, round % 3 ? 200 : 1700), swaps = round / 4 % 2;
        text nodes =
            text_of("x[2,%d,%d];w[%d,%d];b[%d];r[%d,%d];p=matmul x w {'transpose_b':%s};%s", rows,
                    depth, swaps ? columns : depth, swaps ? depth : columns, columns, rows, columns,
                    swaps ? "true" : "false", epilogues[round % 4]);
        scene s = begin(&check, test_format("%s", nodes.text));
        bool paired;
        assert_rows_right(&s, fixing_weights(&check, &s, &paired), nodes.text);
        ck_assert(paired || !_i);
        scene_end(&s);
    }
}
END_TEST

enum { ROWS = 14, DEPTH = 200, COLUMNS = 90 };

static scene begin_product(const op_check *check) {
    return begin(
        check, test_format("x[%d,%d];w[%d,%d];p=matmul x w;y=neg p;", ROWS, DEPTH, DEPTH, COLUMNS));
}

/* Inputs in different units, with weights to match; and rows of every kind. */
START_TEST(paired_products_suit_any_input) {
    static const double sizes[ROWS] = {1, 0, 1e-30, 1e-14, 1e-9, 1e9, 1e14, 1e28, 1, 1, 1, 1, 1, 1};
    op_check check = begin_paired(_i);
    scene s = begin_product(&check);
    float(*x)[DEPTH] = s.inputs.at[0].data, (*w)[COLUMNS] = s.inputs.at[1].data;
    for (int term = 0; term < DEPTH; term++) {
        const double unit = pow(10, (double)pick(&check, -3, 3));
        for (int column = 0; column < COLUMNS; column++)
            w[term][column] *= (float)(term == 7 || column == 9 ? 0 : (1 + column % 5 * 9) / unit);
        for (int row = 0; row < ROWS; row++)
            x[row][term] = (float)((row == 8   ? 1
                                    : row == 9 ? term == 50
                                               : x[row][term]) *
                                   unit * sizes[row]);
    }
    x[0][7] = 1e30F;
    x[10][3] = INFINITY;
    x[11][DEPTH - 1] = NAN;
    x[12][7] = -INFINITY;
    x[13][20] *= 1e4F;
    bool paired;
    assert_rows_right(&s, fixing_weights(&check, &s, &paired), "");
    ck_assert(paired || !_i);
    scene_end(&s);
}
END_TEST

START_TEST(uneven_weights_are_not_paired) {
    enum { TRIANGLE, POSITIVE, NEAR_IDENTITY, INFINITE, KINDS };
    op_check check = begin_paired(1);
    for (int kind = 0; kind < KINDS; kind++) {
        scene s = begin_product(&check);
        float(*w)[COLUMNS] = s.inputs.at[1].data;
        for (int term = 0; term < DEPTH; term++)
            for (int column = 0; column < COLUMNS; column++) {
                float *weight = &w[term][column];
                *weight = kind == TRIANGLE        ? (term >= column ? *weight : 0)
                          : kind == POSITIVE      ? fabsf(*weight)
                          : kind == NEAR_IDENTITY ? (term == column ? 1 : *weight * 1e-4F)
                                                  : (term + column ? *weight : INFINITY);
            }
        for (int term = COLUMNS; kind == NEAR_IDENTITY && term < DEPTH; term++)
            w[term][0] = 1;
        bool paired;
        assert_rows_right(&s, fixing_weights(&check, &s, &paired), "");
        ck_assert_msg(!paired, "kind %d", kind);
        scene_end(&s);
    }
}
END_TEST

/* Weights that are bf16, or f16, or would be but for the very last. */
START_TEST(weights_are_halved_only_where_that_is_exact) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 8; round++) {
        const bool bf16 = round % 2, swaps = round / 2 % 2, exact = round < 6;
        const int columns = (int)pick(&check, 128, 300), depth = round ? 257 : 1300;
        scene s =
            begin(&check, test_format("x[%d,%d];w[%d,%d];b[%d];p=matmul x w b "
                                      "{'transpose_b':%s};y=silu p;",
                                      1 + round % 3, depth, swaps ? columns : depth,
                                      swaps ? depth : columns, columns, swaps ? "true" : "false"));
        float *weights = s.inputs.at[1].data;
        for (size_t i = 0; i < s.inputs.at[1].count - !exact; i++)
            weights[i] =
                bf16 ? (float)ldexp((double)pick(&check, -255, 255), (int)pick(&check, -40, -8))
                     : graft_f16_to_f32(graft_f32_to_f16(weights[i] / 8));
        graft_executor *executor = test_executor_fixing(s.graph, check.backend, &s.inputs, 1);
        const char *kernel = scene_node(&s, executor, "p")->kernel;
        if (bf16 || !exact)
            ck_assert_msg((strstr(kernel, "f16") != NULL) == exact, "%s", kernel);
        assert_rows_right(&s, executor, "");
        scene_end(&s);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(paired_gates_agree) {
    op_check check = begin_paired(_i);
    for (int gates = 3; gates <= 4; gates++) {
        scene s = begin(&check, test_format("x[3,%d,100];w[2,%d,100];r[2,%d,96];c=0.1;a=mul w c;"
                                            "b=mul r c;p=recurrent x a b {'cell':'%s',"
                                            "'direction':'bidirectional'};y=neg p;",
                                            gates * 13, gates * 96, gates * 96,
                                            gates == 3 ? "gru" : "lstm"));
        assert_rows_right(&s, test_executor_fixing(s.graph, check.backend, &s.inputs, 1), "");
        scene_end(&s);
    }
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, every_spelling_of_attention_is_one_step, 0, OP_ISAS);
    tcase_add_loop_test(tests, attention_of_any_size_agrees, 0, OP_ISAS);
    tcase_add_loop_test(tests, norms_along_rows_are_one_step, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_softmax_of_short_rows_agrees, 0, OP_ISAS);
    tcase_add_loop_test(tests, batches_of_tiny_matrices_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, weights_are_halved_only_where_that_is_exact, 0, OP_ISAS);
    const int pairing = OP_ISAS > 1 ? 2 : 1;
    tcase_add_loop_test(tests, paired_products_of_any_size_agree, 0, pairing);
    tcase_add_loop_test(tests, paired_products_suit_any_input, 0, pairing);
    tcase_add_loop_test(tests, paired_gates_agree, 0, pairing);
    if (pairing > 1)
        tcase_add_test(tests, uneven_weights_are_not_paired);
}

int main(void) {
    return test_main("cpu_simd transformers", add);
}
