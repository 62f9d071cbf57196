/* Under f16 precision, what would not fit stays in f32, and layers still gain. */
#include "scene.h"

#define LAYER "x[4,64];w0:[64,64];one=1;w=sub w0 one;h=matmul x w;"
#define LAST "v:[64,8];y=matmul r v;"
#define MEAN "{'function':'mean','axes':[1]}"

static const struct {
    const char *graph;
    const char *wide, *because; /* a node that must stay in f32 */
    const char *narrow;         /* a layer that must not */
} cases[] = {
    /* An attention mask. */
    {LAYER "m[4,64];z=0;b=-3.4e38;g=greater m z;f=cast g {'to':'f32'};p=mul f b;s=add h p;"
           "r=softmax s;" LAST,
     "s", "mask", "y"},
    /* A constant mask does not become the layer's bias. */
    {LAYER "b=-1e5;s=add h b;r=softmax s;" LAST, "s", "mask", "h"},
    /* Nor does a fill value overflow. */
    {LAYER "p=pad h {'padding':[0,0,0,1],'value':-1e9};c=1e-8;q=mul p c;r=tanh q;v:[65,8];"
           "y=matmul r v;",
     "p", "too large", "y"},
    /* Normalising a row of zeros. */
    {LAYER "z=sub h h;n=reduce z {'function':'l2','axes':[1]};c=clip n {'alpha':1e-12};"
           "d=div z c;r=add d h;" LAST,
     "c", "sum", "y"},
    /* Layer norms with outliers that no rewrite knows: with a power, and with two differences. */
    {LAYER "k=1000;o=mul h k;m=reduce o " MEAN ";d=sub o m;t=2;q=pow d t;a=reduce q " MEAN
           ";e=1e-12;b=sqrt a;s=add b e;r=div d s;" LAST,
     "q", "square", "y"},
    {LAYER "k=1000;o=mul h k;m=reduce o " MEAN ";d=sub o m;c=sub o m;q=mul d c;a=reduce q " MEAN
           ";s=sqrt a;i=reciprocal s;r=mul d i;" LAST,
     "q", "square", "y"},
    /* StyleGAN2's demodulation. */
    {"x[1,8,3,3];t[1,1,8,1,1];k=300;s=mul t k;w:[1,5,8,3,3];e=1e-8;a=mul w s;q=mul a a;"
     "r=reduce q {'function':'sum','axes':[2,3,4]};p=add r e;d=sqrt p;b=div a d;"
     "f=reshape b {'shape':[5,8,3,3]};y=conv x f {'padding':1};",
     "r", "square", "y"},
    /* A sinusoidal embedding of a time step, by a product and by a layer. */
    {"t[4,1];k=1000;s=mul t k;f:[64];p=mul s f;r=sin p;" LAST, "p", "sine", "y"},
    {"t[4,2];k=1000;s=mul t k;f:[2,64];p=matmul s f;r=cos p;" LAST, "p", "sine", "y"},
    /* Positions that come as integers. */
    {LAYER "k=9000;u=mul x k;i=cast u {'to':'i64'};f=cast i {'to':'f32'};d=sub u f;r=add h d;"
           "v:[64,8];n=layer_norm r;y=matmul n v;",
     "f", "integers", "y"},
    /* A quantised layer sums whole numbers, and scales them afterwards. */
    {"x[4,64];w:[64,64];s=0.01;one=1;a=quantize x s;b=quantize w s;c=dequantize a one;"
     "d=dequantize b one;h=matmul c d;k=1e-4;m=mul h k;r=layer_norm m;" LAST,
     "m", "long sum", "y"},
    /* Coordinates far from the origin. */
    {"x[4,64];c=1000;far=add x c;r=sub far c;" LAST, "far", "input", "y"},
    /* A long sum. */
    {LAYER "a=abs h;k=1000;o=mul a k;s=reduce o {'function':'sum','axes':[1]};r=div o s;" LAST, "s",
     "long sum", "y"},
    /* A Gram matrix. */
    {"x[4,2];w:[2,1024];l=matmul x w;k=100;h=mul l k;t=transpose h;g=matmul h t;c=1024;y=div g c;",
     "g", "square", "h"},
    /* The model's own casts. */
    {LAYER "n=cast h {'to':'f16'};u=cast n {'to':'f32'};k=2000;a=mul u k;b=mul a k;c=div b k;"
           "d=div c k;e=cast d {'to':'f16'};v:[64,8];l=cast v {'to':'f16'};y=matmul e l;",
     "b", "casts up", "h"},
    /* A small factor does not go into the weights. */
    {"x[1,4,5,5];w:[4,4,3,3];h=conv x w;a=1e-7;s=mul h a;b=1e7;y=mul s b;", "s", "too small", "h"},
    /* A spectrum by convolution, whose quiet bins a logarithm brings out. */
    {"x[1,1,96];a:[8,1,64];one=1;w=sub a one;f=conv x w {'stride':8};q=mul f f;m:[4,8,1];"
     "b=conv q m;r=log b;v:[2,4,1];y=conv r v;",
     "f", "filter bank", "y"},
    /* A vocoder's snake, whose square is of a sine. */
    {LAYER "s=sin h;t=2;q=pow s t;r=add h q;" LAST, "s", "sine", "y"},
    /* Quantised weights bring the size back as others do. */
    {LAYER "q=mul h h;k=50;g=mul w k;i=cast g {'to':'i8'};c=0.02;d=dequantize i c;"
           "r=matmul q d;" LAST,
     "r", "square", "y"},
};

START_TEST(what_would_not_fit_stays_in_f32) {
    scene s = scene_of_text(cases[_i].graph);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault", .precision = GRAFT_PRECISION_F16));
    ck_assert_double_le(scene_error(&s, executor), 1e-2);
    const graft_node_info *wide = scene_node(&s, executor, cases[_i].wide);
    ck_assert_int_eq(wide->dtype, GRAFT_F32);
    ck_assert_ptr_nonnull(wide->f32_reason);
    test_assert_contains(wide->f32_reason, cases[_i].because);
    ck_assert_int_eq(scene_node(&s, executor, cases[_i].narrow)->dtype, GRAFT_F16);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* As one node, it sums its squares in f32 itself. */
START_TEST(a_recognised_layer_norm_bears_outliers) {
    scene s = scene_of_text(LAYER "k=1000;o=mul h k;m=reduce o " MEAN ";d=sub o m;t=2;q=pow d t;"
                                  "a=reduce q " MEAN ";e=1e-12;b=add a e;s=sqrt b;r=div d s;" LAST);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault", .precision = GRAFT_PRECISION_F16));
    ck_assert_double_le(scene_error(&s, executor), 1e-2);
    ck_assert_int_eq(scene_node(&s, executor, "q")->fate, GRAFT_FATE_MERGED);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(an_ordinary_block_is_wholly_in_f16) {
    scene s = scene_of_text(LAYER "n=layer_norm h;q=matmul n w;t=transpose n;a=matmul q t;c=8;"
                                  "d=div a c;p=softmax d;o=matmul p n;g=sigmoid o;m=mul g h;"
                                  "r=add m h;" LAST);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault", .precision = GRAFT_PRECISION_F16));
    ck_assert_int_eq(scene_count(&s, executor, "convert"), 2);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* The layer needs `x` in f16 first; the difference must not be taken from that. */
START_TEST(an_input_that_is_needed_in_both_types_is_copied_once) {
    scene s = scene_of_text(LAYER "k=1000;u=mul x k;p=sin u;r=add h p;" LAST);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault", .precision = GRAFT_PRECISION_F16));
    ck_assert_double_le(scene_error(&s, executor), 2e-3);
    ck_assert_int_eq(scene_count(&s, executor, "copy"), 2);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* `a` is computed in one stage, and `cut` in the next, since the data decides its length. */
#define CUT                                                                                        \
    "l=reduce x {'function':'max'};c=ceil l;f=reshape c {'shape':[1]};n=cast f {'to':'i64'};"      \
    "z=sub n n;cut=slice a z n;"

static const char *const across_stages[] = {
    LAYER "k=1000;o=mul h k;a=mul o o;" CUT "y=transpose cut;",
    LAYER "k=1000;a=mul h k;" CUT "y=sin cut;",
};

START_TEST(a_value_that_passes_between_stages_keeps_its_range_and_digits) {
    scene s = scene_of_text(across_stages[_i]);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault", .precision = GRAFT_PRECISION_F16));
    graft_input x = {.data = s.inputs.at[0].data, .bytes = s.inputs.at[0].bytes};
    assert_ok(graft_run(executor, &x, 1, &(graft_output){0}, 1, &error));
    assert_ok(graft_verify_outputs(executor, &x, 1, &(graft_output){0}, 1, NULL, &error));
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, what_would_not_fit_stays_in_f32, 0, TEST_COUNT(cases));
    tcase_add_loop_test(tests, a_value_that_passes_between_stages_keeps_its_range_and_digits, 0,
                        TEST_COUNT(across_stages));
    tcase_add_test(tests, a_recognised_layer_norm_bears_outliers);
    tcase_add_test(tests, an_ordinary_block_is_wholly_in_f16);
    tcase_add_test(tests, an_input_that_is_needed_in_both_types_is_copied_once);
}

int main(void) {
    return test_main("precision", add);
}
