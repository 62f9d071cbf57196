/* Outputs whose shapes vary, random ops, state, any name as a port, and other checkpoints. */
#include "user.h"

/* `y` counts from 0 up to x[0] + x[1], and is then multiplied by -x[0]. */
static void write_counter(void) {
    write_graph("count.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2]}], 'outputs': ['y'],"
                "'constants': [{'name': 'from', 'dtype': 'f32', 'shape': [], 'values': [0]},"
                "              {'name': 'by', 'dtype': 'f32', 'shape': [], 'values': [1]},"
                "              {'name': 'ones', 'dtype': 'f32', 'shape': [2], 'values': [1, 1]},"
                "              {'name': 'minus', 'dtype': 'f32', 'shape': [2], 'values': [-1, 0]}],"
                "'nodes': [{'op': 'matmul', 'inputs': ['x', 'ones'], 'outputs': ['to']},"
                "          {'op': 'matmul', 'inputs': ['x', 'minus'], 'outputs': ['factor']},"
                "          {'op': 'range', 'inputs': ['from', 'to', 'by'], 'outputs': ['steps']},"
                "          {'name': 'scale', 'op': 'mul', 'inputs': ['steps', 'factor'], "
                "'outputs': ['y']}]");
    write_floats("x.npy", "(2,)", (float[]){1, 2}, 2);
}

START_TEST(data_decides_the_shape_of_an_output) {
    write_counter();
    shell(0, "graft run count.json --in x.npy --out y.npy");
    expect_floats("y.npy", "(3,)", (float[]){-0.0F, -1, -2}, 3);
    expect_refusal(2, "graft run count.json --in x.npy --out y.png", "output 'y': f32 [3] is not");
    write_floats("x.npy", "(2,)", (float[]){1, -1}, 2);
    shell(0, "graft run count.json --in x.npy --out y.npy");
    expect_floats("y.npy", "(0,)", (float[]){0}, 0);
}
END_TEST

START_TEST(the_memory_limit_holds_when_data_decides_a_shape) {
    write_counter();
    shell(0, "graft run count.json --in x.npy --out y.npy --memory-limit 5");
    write_floats("x.npy", "(2,)", (float[]){1, 4e6F}, 2);
    expect_refusal(1, "graft run count.json --in x.npy --out y.npy --memory-limit 5", "memory");
}
END_TEST

START_TEST(reports_show_a_shape_that_varies) {
    write_counter();
    shell(0, "graft verify count.json --in x.npy --verbose" ON_CPU);
    test_assert_contains(printed, "f32 [3] in the last run");
    test_assert_contains(printed, "OK: ");
    shell(0, "graft bench count.json --in x.npy --runs 2 --profile --json" ON_CPU);
    find_item(printed_json(), "profile", "name", "scale");
    shell(0, "graft explain count.json --in x.npy --json" ON_CPU);
    const cJSON *node = find_item(printed_json(), "nodes", "name", "scale");
    ck_assert_str_eq(text_member(node, "fate"), "runs");
}
END_TEST

START_TEST(without_data_later_nodes_are_not_placed) {
    write_counter();
    shell(0, "graft explain count.json");
    test_assert_contains(printed, "data decides its shape");
    test_assert_contains(printed, "scale\nCopies");
    shell(0, "graft explain count.json --json");
    const cJSON *report = printed_json();
    ck_assert(cJSON_IsTrue(member(find_item(report, "outputs", "name", "y"), "shape_varies")));
    ck_assert_str_eq(text_member(find_item(report, "nodes", "name", "scale"), "fate"), "later");
    shell(0, "graft explain count.json --dot >g; grep -c dotted g; grep -c -- '->' g");
    ck_assert_str_eq(printed, "2\n6\n");
}
END_TEST

START_TEST(the_seed_decides_random_ops) {
    write_graph(
        "dice.json",
        "'inputs': [], 'outputs': ['y'],"
        "'nodes': [{'op': 'random', 'inputs': [], 'outputs': ['y'], 'attrs': {'shape': [8]}}]");
    shell(0, "for seed in 7 7 4294967303; do graft run dice.json --seed $seed --out /dev/stdout | "
             "cksum; done | uniq | wc -l");
    ck_assert_str_eq(printed, "2\n");
}
END_TEST

/* `total` is `before` + x, and `y` is twice that. */
static void write_accumulator(void) {
    write_graph("sum.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['N']},"
                "           {'name': 'before', 'dtype': 'f32', 'shape': ['N']}],"
                "'nodes': [{'op': 'add', 'inputs': ['before', 'x'], 'outputs': ['total']},"
                "          {'op': 'add', 'inputs': ['total', 'total'], 'outputs': ['y']}],"
                "'outputs': ['y', 'total']");
    write_floats("x.npy", "(2,)", (float[]){1, 2}, 2);
}

#define SUM "sum.json --state before=total --in x.npy "

START_TEST(state_goes_from_file_to_file) {
    write_accumulator();
    shell(0, "graft run " SUM "--out y.npy --out total=t.npy");
    ck_assert_str_eq(complained, "");
    expect_floats("y.npy", "(2,)", (float[]){2, 4}, 2);
    shell(0, "graft run " SUM "--in before=t.npy --out y.npy --out total=t.npy");
    expect_floats("y.npy", "(2,)", (float[]){4, 8}, 2);
    expect_floats("t.npy", "(2,)", (float[]){2, 4}, 2);
    shell(0, "graft verify " SUM "&& graft explain " SUM);
    expect_refusal(2, "graft bench sum.json --state before", "takes INPUT=OUTPUT");
    expect_refusal(2, "graft bench sum.json --state before=totl", "did you mean 'total'?");
    expect_refusal(2, "graft bench " SUM "--state x=total", "given twice for 'total'");
}
END_TEST

START_TEST(a_tuning_is_written_and_then_used) {
    write_accumulator();
    shell(0, "graft tune " SUM "--seconds 1 -o sum.tuning" ON_CPU " && head -n 1 sum.tuning");
    test_assert_contains(printed, "graft tuning 1\n");
    shell(0, "graft run " SUM "--out y.npy --tuning sum.tuning" ON_CPU);
    ck_assert_str_eq(complained, "");
    expect_floats("y.npy", "(2,)", (float[]){2, 4}, 2);
    shell(0, "graft explain sum.json --shape x=3 --tuning sum.tuning" ON_CPU);
    test_assert_contains(complained, "the tuning is ignored");
    expect_refusal(2, "graft tune " SUM, "needs -o FILE");
    expect_refusal(2, "graft tune " SUM "-o ./sum.json", "would replace the model");
}
END_TEST

START_TEST(an_open_axis_of_state_is_the_batch) {
    write_graph(
        "rows.json",
        "'inputs': [{'name': 'h', 'dtype': 'f32', 'shape': [1, 'rows', 1]},"
        "           {'name': 'x', 'dtype': 'f32', 'shape': ['N', 1]}],"
        "'nodes': [{'op': 'add', 'inputs': ['h', 'x'], 'outputs': ['y']}], 'outputs': ['y']");
    write_floats("x.npy", "(2, 1)", (float[]){1, 2}, 2);
    shell(0, "graft run rows.json --state h=y --in x.npy --out y.npy");
    expect_floats("y.npy", "(1, 2, 1)", (float[]){1, 2}, 2);
}
END_TEST

/* The index grows by one in each run, until it leaves the table. */
START_TEST(bench_carries_state_from_run_to_run) {
    write_graph(
        "walk.json",
        "'inputs': [{'name': 'at', 'dtype': 'i32', 'shape': [1]}], 'outputs': ['y', 'next'],"
        "'constants': [{'name': 't', 'dtype': 'f32', 'shape': [2], 'values': [1, 2]},"
        "              {'name': 'one', 'dtype': 'i32', 'shape': [1], 'values': [1]}],"
        "'nodes': [{'name': 'pick', 'op': 'gather', 'inputs': ['t', 'at'], 'outputs': ['y']},"
        "          {'op': 'add', 'inputs': ['at', 'one'], 'outputs': ['next']}]");
    shell(0, "graft bench walk.json --runs 3");
    expect_refusal(2, "graft bench walk.json --runs 3 --state at=next", "'pick'");
}
END_TEST

/* `w` is (first, 4). */
static void write_checkpoint(const char *path, float first) {
    static const char header[] =
        "{\"w\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}  ";
    char bytes[8 + sizeof header - 1 + 8] = {sizeof header - 1};
    memcpy(bytes + 8, header, sizeof header - 1);
    memcpy(bytes + sizeof bytes - 8, (float[]){first, 4}, 8);
    write_bytes(path, bytes, sizeof bytes);
}

/* y = x * w + 1, through the value "/net/scaled". */
static void write_layer(void) {
    write_checkpoint("w.safetensors", 3);
    write_graph("layer.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2]}], 'outputs': ['y'],"
                "'weights': 'w.safetensors',"
                "'constants': [{'name': 'b', 'dtype': 'f32', 'shape': [], 'values': [1]}],"
                "'nodes': [{'op': 'mul', 'inputs': ['x', 'w'], 'outputs': ['/net/scaled']},"
                "          {'op': 'add', 'inputs': ['/net/scaled', 'b'], 'outputs': ['y']}]");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
}

START_TEST(any_value_or_weight_comes_out) {
    write_layer();
    shell(0, "graft run layer.json --in x.npy --out /net/scaled=s.npy --out y.npy --out w=w.npy");
    expect_floats("s.npy", "(2,)", (float[]){15, 28}, 2);
    expect_floats("y.npy", "(2,)", (float[]){16, 29}, 2);
    expect_floats("w.npy", "(2,)", (float[]){3, 4}, 2);
    shell(0, "graft run layer.json --out w=a=b.npy && cmp w.npy a=b.npy");
    expect_refusal(2, "graft run layer.json --in x.npy --out /net/scald=s.npy",
                   "did you mean '/net/scaled'?");
}
END_TEST

START_TEST(any_value_or_weight_goes_in) {
    write_layer();
    shell(0, "graft run layer.json --in x.npy --in w=x.npy --out y.npy");
    expect_floats("y.npy", "(2,)", (float[]){26, 50}, 2);
    write_npy("s.npy", 1, "{'descr': '<f8', 'fortran_order': False, 'shape': (1, 3)}",
              (double[]){1, 2, 3}, 24);
    shell(0, "graft run layer.json --in /net/scaled=s.npy --out y.npy");
    expect_floats("y.npy", "(1, 3)", (float[]){2, 3, 4}, 3);
    shell(0, "cat s.npy | graft run layer.json --in /net/scaled=/dev/stdin --out p.npy "
             "--shape /net/scaled=1,3 "
             "&& cmp p.npy y.npy");
    shell(0, "graft explain layer.json --shape /net/scaled=9");
    test_assert_contains(printed, "Needed by no output: /net/scaled");
    expect_refusal(2, "graft run layer.json --in x.npy --in w=s.npy --out y.npy",
                   "expected shape [2], but got [1,3]");
    expect_refusal(2, "graft run layer.json --in /net/scaled=no.npy --out y.npy",
                   "no.npy: cannot read");
}
END_TEST

START_TEST(only_what_out_needs_is_computed) {
    write_accumulator();
    shell(0, "graft run sum.json --in x=x.npy --in before=x.npy --out total=t.npy");
    /* Without its input, and with no backend for the nodes after it. */
    shell(0, "graft run sum.json --in x=x.npy --out x=t.npy --backends cpu_ref --deny cpu_ref:add");
    expect_floats("t.npy", "(2,)", (float[]){1, 2}, 2);
}
END_TEST

START_TEST(any_value_can_be_state) {
    write_layer();
    shell(0, "graft run layer.json --in x.npy --state w=/net/scaled --out y.npy");
    expect_floats("y.npy", "(2,)", (float[]){1, 1}, 2);
}
END_TEST

START_TEST(a_checkpoint_may_lie_anywhere) {
    write_layer();
    write_checkpoint("w.safetensors", 10);
    shell(0,
          "mkdir model cache; mv layer.json model; mv w.safetensors cache/blob; ln -s blob "
          "cache/one.safetensors; "
          "echo '{\"weight_map\": {\"w\": \"one.safetensors\"}}' >cache/m.safetensors.index.json");
    shell(0, "graft run model/layer.json --weights cache/%s --in x.npy --out y.npy",
          _i ? "m.safetensors.index.json" : "one.safetensors");
    expect_floats("y.npy", "(2,)", (float[]){51, 29}, 2);
    expect_refusal(2, "graft explain model/layer.json --weights none.safetensors",
                   "none.safetensors");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, data_decides_the_shape_of_an_output);
    tcase_add_test(tests, the_memory_limit_holds_when_data_decides_a_shape);
    tcase_add_test(tests, reports_show_a_shape_that_varies);
    tcase_add_test(tests, without_data_later_nodes_are_not_placed);
    tcase_add_test(tests, the_seed_decides_random_ops);
    tcase_add_test(tests, state_goes_from_file_to_file);
    tcase_add_test(tests, a_tuning_is_written_and_then_used);
    tcase_add_test(tests, an_open_axis_of_state_is_the_batch);
    tcase_add_test(tests, bench_carries_state_from_run_to_run);
    tcase_add_test(tests, any_value_or_weight_comes_out);
    tcase_add_test(tests, any_value_or_weight_goes_in);
    tcase_add_test(tests, only_what_out_needs_is_computed);
    tcase_add_test(tests, any_value_can_be_state);
    tcase_add_loop_test(tests, a_checkpoint_may_lie_anywhere, 0, 2);
}

int main(void) {
    return test_main("ports", add);
}
