/* ONNX files through the command. */
#include "user.h"

#include "../onnx/plain_memory.h"
#include "../onnx/writer.h"

/* y = OP(x, w) for x and w of two floats, with w = (3, 4), in protobuf's wire format. */
#define MODEL(op)                                                                                  \
    "\x08\x08\x42\x02\x10\x0d\x3a\x43"               /* versions, and the graph: */                \
    "\x0a\x0e\x0a\x01x\x0a\x01w\x12\x01y\x22\x03" op /* its node */                                \
    "\x2a\x11\x08\x02\x10\x01\x42\x01w\x4a\x08\0\0\x40\x40\0\0\x80\x40" /* w */                    \
    "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x02" /* x */                    \
    "\x62\x0d\x0a\x01y\x12\x08\x0a\x06\x08\x01\x12\x02\x0a\x00"         /* y */

static const char product[] = MODEL("Mul");
static const char unknown[] = MODEL("Zap");

START_TEST(a_model_runs_directly_and_once_imported) {
    write_bytes("m.onnx", product, sizeof product - 1);
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    shell(0, "graft run m.onnx --in x.npy --out direct.npy");
    expect_floats("direct.npy", "(2,)", (float[]){15, 28}, 2);
    shell(0, "mkdir a; graft import m.onnx -o a/g.json && mv a b && rm m.onnx");
    test_assert_contains(printed, "wrote a/g.json");
    shell(0, "graft run b/g.json --in x.npy --out imported.npy && cmp direct.npy imported.npy");
}
END_TEST

START_TEST(a_failed_import_writes_nothing) {
    write_bytes("m.onnx", unknown, sizeof unknown - 1);
    expect_refusal(1, "mkdir a; graft import m.onnx -o a/g.json", "Zap");
    write_bytes("m.onnx", product, sizeof product / 2);
    expect_refusal(2, "graft import m.onnx -o a/g.json", "m.onnx");
    shell(0, "rmdir a");
}
END_TEST

/* A limit on file size stands in for a full disk. Then the weights fit, and the graph fails. */
START_TEST(a_full_disk_leaves_both_old_files) {
    shell(0, "cp " SOURCE_DIR "/tests/fuzz/onnx/layers.onnx m.onnx; mkdir a; "
             "echo old | tee a/g.json >a/g.safetensors");
    expect_refusal(2, "ulimit -f 1; graft import m.onnx -o a/g.json --force", "File too large");
    expect_refusal(2,
                   "mkdir a/h.json; cp a/g.json a/h.safetensors; "
                   "graft import m.onnx -o a/h.json --force",
                   "a/h.json: cannot write");
    shell(0, "ls -A a; cat a/g.* a/h.safetensors");
    ck_assert_str_eq(printed, "g.json\ng.safetensors\nh.json\nh.safetensors\nold\nold\nold\n");
}
END_TEST

START_TEST(a_checkpoint_is_replaced_only_by_force) {
    shell(0, "cp " SOURCE_DIR "/tests/fuzz/onnx/layers.onnx m.onnx; echo old >model.safetensors");
    expect_refusal(2, "graft import m.onnx -o model.json", "model.safetensors exists");
    test_assert_contains(complained, "--force");
    shell(0, "test ! -e model.json && grep -x old model.safetensors");
    shell(0, "graft import m.onnx -o model.json --force && graft explain model.json");
    /* The same weights again lose nothing. Others of the same size would. */
    shell(0, "graft import m.onnx -o model.json");
    expect_refusal(2,
                   "truncate -s -4 model.safetensors; printf mine >>model.safetensors; "
                   "graft import m.onnx -o model.json",
                   "model.safetensors exists");
#ifndef _WIN32 /* Wine hides links that lead nowhere */
    expect_refusal(2, "ln -s elsewhere l.safetensors; graft import m.onnx -o l.json", "exists");
    expect_refusal(2, "ln -s s.safetensors s.json; graft import m.onnx -o s.json", "to one file");
#endif
}
END_TEST

START_TEST(the_memory_report_counts_an_onnx_models_weights) {
    shell(0, "cp " SOURCE_DIR "/tests/fuzz/onnx/layers.onnx m.onnx; graft import m.onnx -o g.json");
    shell(0, "graft explain m.onnx --no-rewrites --json | tr -d ' \\t\\n' | "
             "grep -o '\"weights\":[0-9]*' | cut -d: -f2; wc -c <g.safetensors");
    char *rest = NULL;
    long reported = strtol(printed, &rest, 10);
    long stored = strtol(rest, NULL, 10);
    ck_assert_int_gt(stored, 0);
    ck_assert_int_ge(reported, stored);
}
END_TEST

static void write_model(const char *path, const char *description) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, path, description);
    harness_free(&run);
}

START_TEST(a_model_is_cut_before_what_graft_lacks) {
    write_model("m.onnx", "opset 13; in x f32[2]; in z f32[2]; Neg x a; Abs a b; Zap b,z y; out y");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    shell(0, "graft run m.onnx --in x=x.npy --in z=x.npy --out a=direct.npy");
    expect_floats("direct.npy", "(2,)", (float[]){-5, -7}, 2);
    shell(0, "graft import m.onnx -o g.json --outputs a,b && graft run g.json --in x.npy --out "
             "a=a.npy --out b.npy");
    expect_floats("a.npy", "(2,)", (float[]){-5, -7}, 2);
    expect_floats("b.npy", "(2,)", (float[]){5, 7}, 2);
    expect_refusal(2, "graft import m.onnx -o h.json --outputs a,c", "no value \"c\"");
}
END_TEST

START_TEST(weights_of_an_onnx_model_are_replaced) {
    write_model("m.onnx", "opset 13; in x f32[2]; const w f32[2]=3,4; Mul x,w result; out result");
    write_model("n.onnx", "opset 13; in x f32[2]; const w f32[2]=1,-1; Mul x,w result; out result");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    shell(0, "graft import n.onnx -o n.json && graft run m.onnx --weights n.safetensors --in x.npy "
             "--out y.npy");
    expect_floats("y.npy", "(2,)", (float[]){5, -7}, 2);
    shell(0, "graft run m.onnx --in w=x.npy --in x.npy --out y.npy");
    expect_floats("y.npy", "(2,)", (float[]){25, 49}, 2);
    expect_refusal(2, "graft run m.onnx --in x.npy --out reslut=y.npy", "did you mean 'result'?");
}
END_TEST

START_TEST(an_axis_is_freed_or_fixed) {
    write_model("m.onnx", "opset 13; in x f32[1,W:2]; Neg x y; out y");
    write_floats("x.npy", "(2, 1)", (float[]){5, 7}, 2);
    shell(0, "graft import m.onnx -o g.json --shape '%s'",
          (const char *[]){"N,1", "x=?x1", "[-1, 1]"}[_i]);
    shell(0, "graft run g.json --in x.npy --out y.npy");
    expect_floats("y.npy", "(2, 1)", (float[]){-5, -7}, 2);
    expect_refusal(2, "graft explain g.json --shape 1,2", "but got [1,2]");
    expect_refusal(2, "graft import m.onnx -o g.json --shape 1,many", "N,3,H,W");
}
END_TEST

START_TEST(an_input_without_a_shape_takes_that_of_its_file) {
    write_model("m.onnx", "opset 13; in x f32[2] shapeless; Neg x y; out y");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    shell(0, "graft import m.onnx -o g.json && graft run g.json --in x.npy --out y.npy");
    expect_floats("y.npy", "(2,)", (float[]){-5, -7}, 2);
}
END_TEST

START_TEST(a_model_that_needs_shapes_gets_those_of_its_files) {
    write_model(
        "m.onnx",
        "opset 13; in x f32[T:2]; const h f32[]=0; out y; Scan h,x last,y num_scan_inputs=1; "
        "graph body h,row sum,sum; Add h,row sum; end");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    expect_refusal(1, "graft import m.onnx -o g.json", "--shape");
    shell(0, "graft run m.onnx --in x.npy --out y.npy");
    ck_assert_str_eq(complained, "");
    expect_floats("y.npy", "(2,)", (float[]){5, 12}, 2);
}
END_TEST

/* Every weight is 1 + 2^-11, which f16 rounds to 1. */
START_TEST(the_error_of_smaller_weights_is_measured) {
    enum { SIDE = 64 };
    char *elements = test_format("1.00048828125");
    for (int count = 1; count < SIDE * SIDE; count *= 2) {
        char *twice = test_format("%s,%s", elements, elements);
        free(elements);
        elements = twice;
    }
    char *model = test_format(
        "opset 13; in x f32[1,64]; const w f32[64,64]=%s; MatMul x,w y; out y", elements);
    write_model("m.onnx", model);
    shell(0, "graft import m.onnx -o g.json --weight-type f16");
    test_assert_contains(printed, "weights: 8.3 kB, from 16.5 kB\nerror in 'y': 4.88e-04\n");
    shell(0, "graft import m.onnx -o h.json --weight-type int8 && test $(wc -c <h.safetensors) -lt "
             "5000");
    write_floats("x.npy", "(1, 64)", (float[SIDE]){0}, SIDE);
    shell(0, "graft import m.onnx -o g.json --weight-type f16 --in x.npy");
    test_assert_contains(printed, "error in 'y': 0.00e+00");
    expect_refusal(2, "graft import m.onnx -o i.json --weight-type f16 --in no.npy", "no.npy");
    expect_refusal(2, "graft import m.onnx -o i.json --weight-type f8", "f16 or int8");
    shell(0, "test ! -e i.json");
    free(elements);
    free(model);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, the_memory_report_counts_an_onnx_models_weights);
    tcase_add_test(tests, a_model_runs_directly_and_once_imported);
    tcase_add_test(tests, a_checkpoint_is_replaced_only_by_force);
    tcase_add_test(tests, a_failed_import_writes_nothing);
    tcase_add_test(tests, a_full_disk_leaves_both_old_files);
    tcase_add_test(tests, a_model_is_cut_before_what_graft_lacks);
    tcase_add_test(tests, weights_of_an_onnx_model_are_replaced);
    tcase_add_loop_test(tests, an_axis_is_freed_or_fixed, 0, 3);
    tcase_add_test(tests, an_input_without_a_shape_takes_that_of_its_file);
    tcase_add_test(tests, a_model_that_needs_shapes_gets_those_of_its_files);
    tcase_add_test(tests, the_error_of_smaller_weights_is_measured);
}

int main(void) {
    return test_main("import", add);
}
