/* The ops that move data, and pool and resize. */
#include "op_check.h"

enum { ROUNDS = 40 };

typedef struct operand {
    int rank;
    int64_t shape[GRAFT_MAX_RANK];
    const char *dtype;
} operand;

static operand pick_operand(op_check *check, int least_rank, int most_rank) {
    static const char *const dtypes[] = {"f32", "f32", "f32", "f16", "u8",
                                         "i8",  "i32", "i64", "bool"};
    operand x = {.rank = (int)pick(check, least_rank, most_rank)};
    x.dtype = dtypes[pick(check, 0, TEST_COUNT(dtypes) - 1)];
    pick_shape(check, x.shape, x.rank);
    return x;
}

static text declared(const operand *x) {
    return text_of("%s[%s]", x->dtype, list_of(x->shape, x->rank).text);
}

static void check_transpose(op_check *check) {
    operand x = pick_operand(check, 1, 6);
    int64_t perm[GRAFT_MAX_RANK] = {0};
    for (int axis = 0; axis < x.rank; axis++) {
        int64_t other = pick(check, 0, axis);
        perm[axis] = perm[other];
        perm[other] = axis;
    }
    check_node(check, "transpose", declared(&x).text, "'perm':[%s]", list_of(perm, x.rank).text);
}

static void check_concat(op_check *check) {
    operand x = pick_operand(check, 1, 4), other = x;
    int axis = (int)pick(check, 0, x.rank - 1);
    other.shape[axis] = pick(check, 1, 5);
    check_node(check, "concat", text_of("%s %s", declared(&x).text, declared(&other).text).text,
               "'axis':%d", axis);
}

static void check_slice(op_check *check) {
    operand x = pick_operand(check, 1, 4);
    int64_t starts[GRAFT_MAX_RANK], ends[GRAFT_MAX_RANK], steps[GRAFT_MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++) {
        steps[axis] = pick(check, 1, 2) * (pick(check, 0, 3) ? 1 : -1);
        starts[axis] = pick(check, 0, x.shape[axis] - 1);
        ends[axis] = steps[axis] * 1000;
    }
    check_node(check, "slice", declared(&x).text, "'starts':[%s],'ends':[%s],'steps':[%s]",
               list_of(starts, x.rank).text, list_of(ends, x.rank).text,
               list_of(steps, x.rank).text);
}

static void check_tile_and_expand(op_check *check) {
    operand x = pick_operand(check, 1, 4);
    int64_t repeats[GRAFT_MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++)
        repeats[axis] = pick(check, 1, 2);
    check_node(check, "tile", declared(&x).text, "'repeats':[%s]", list_of(repeats, x.rank).text);
    text shape = list_of(x.shape, x.rank);
    x.shape[pick(check, 0, x.rank - 1)] = 1;
    check_node(check, "expand", declared(&x).text, "'shape':[2,%s]", shape.text);
}

static void check_gather(op_check *check) {
    operand x = pick_operand(check, 1, 4);
    int axis = (int)pick(check, 0, x.rank - 1);
    int64_t indices[6];
    for (int i = 0; i < TEST_COUNT(indices); i++)
        indices[i] = pick(check, -x.shape[axis], x.shape[axis] - 1);
    text inputs = text_of("%s %s[2,3]=%s", declared(&x).text, pick(check, 0, 1) ? "i32" : "i64",
                          list_of(indices, TEST_COUNT(indices)).text);
    check_node(check, "gather", inputs.text, "'axis':%d", axis);
}

static void check_blocks(op_check *check) {
    operand deep = pick_operand(check, 4, 4), wide = deep;
    int block = (int)pick(check, 1, 3);
    text attrs = text_of("'block':%d,'order':'%s'", block, pick(check, 0, 1) ? "dcr" : "crd");
    deep.shape[1] *= (int64_t)block * block;
    wide.shape[2] *= block;
    wide.shape[3] *= block;
    check_node(check, "depth_to_space", declared(&deep).text, "%s", attrs.text);
    check_node(check, "space_to_depth", declared(&wide).text, "%s", attrs.text);
}

static void check_pad(op_check *check) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
    operand x = pick_operand(check, 1, 4);
    int64_t padding[2 * GRAFT_MAX_RANK];
    for (int i = 0; i < 2 * x.rank; i++) {
        int64_t size = x.shape[i % x.rank];
        padding[i] = pick(check, 0, 1) ? 0 : pick(check, size > 2 ? -1 : 0, x.rank < 3 ? 30 : 4);
    }
    check_node(check, "pad", declared(&x).text, "'mode':'%s','value':3,'padding':[%s]",
               modes[pick(check, 0, 3)], list_of(padding, 2 * x.rank).text);
}

static void check_pool(op_check *check) {
    operand x = pick_operand(check, 3, 5);
    int spatial = x.rank - 2;
    bool maximum = pick(check, 0, 1);
    x.dtype = maximum && !pick(check, 0, 4) ? "u8" : pick_float(check);
    const char *function = maximum ? "max" : "average";
    check_node(check, "pool", declared(&x).text, "'function':'%s'", function);
    int64_t kernel[3], stride[3], dilation[3], padding[6];
    for (int i = 0; i < spatial; i++) {
        int64_t size = x.shape[2 + i], most = spatial == 3 ? 3 : 11;
        dilation[i] = size > 8 ? pick(check, 1, 2) : 1;
        kernel[i] = pick(check, 1, size > 2 * most ? most : (size + 1) / 2);
        stride[i] = pick(check, 1, 3);
        padding[i] = pick(check, 0, kernel[i] / 2);
        padding[spatial + i] = pick(check, 0, kernel[i] / 2);
    }
    check_node(check, "pool", declared(&x).text,
               "'function':'%s','kernel':[%s],'stride':[%s],'dilation':[%s],'padding':[%s],"
               "'ceil_mode':%s,'count_include_pad':%s",
               function, list_of(kernel, spatial).text, list_of(stride, spatial).text,
               list_of(dilation, spatial).text, list_of(padding, 2 * spatial).text,
               pick(check, 0, 1) ? "true" : "false", pick(check, 0, 1) ? "true" : "false");
}

static void check_resize(op_check *check) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil"};
    static const char *const coordinates[] = {"half_pixel",         "half_pixel_symmetric",
                                              "pytorch_half_pixel", "align_corners",
                                              "asymmetric",         "tf_half_pixel_for_nn"};
    static const char *const scales[] = {"0.5", "0.6", "1.7", "2", "3"};
    operand x = pick_operand(check, 1, 5);
    int mode = (int)pick(check, 0, 2);
    x.dtype = mode == 0 && !pick(check, 0, 2) ? "u8" : pick_float(check);
    text list = {""};
    for (int axis = x.rank - 1, resized = 0; axis >= 0; axis--) {
        bool resize = resized < 2 && pick(check, 0, 3);
        resized += resize;
        list = text_of(",%s%s", resize ? scales[pick(check, x.shape[axis] > 1 ? 0 : 2, 4)] : "1",
                       list.text);
    }
    check_node(check, "resize", declared(&x).text,
               "'mode':'%s','scales':[%s],'coordinates':'%s','rounding':'%s','antialias':%s,"
               "'exclude_outside':%s",
               modes[mode], list.text + 1, coordinates[pick(check, 0, 5)],
               roundings[pick(check, 0, 3)], pick(check, 0, 2) ? "false" : "true",
               pick(check, 0, 2) ? "false" : "true");
}

static void (*const checks[])(op_check *) = {
    check_transpose, check_concat, check_slice, check_tile_and_expand, check_gather,
    check_blocks,    check_pad,    check_pool,  check_resize};

START_TEST(random_nodes_agree) {
    op_check check = op_check_begin(_i % OP_ISAS);
    for (int round = 0; round < ROUNDS; round++)
        checks[_i / OP_ISAS](&check);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(nodes_of_many_tiles_agree) {
    op_check check = op_check_begin(_i);
    check_node(&check, "transpose", "f32[1,70,23,29]", "'perm':[0,3,1,2]");
    check_node(&check, "depth_to_space", "f32[1,12,61,67]", "'block':2,'order':'crd'");
    check_node(&check, "pool", "f32[1,40,37,61]", "'function':'max','kernel':[2,2],'stride':2");
    check_node(&check, "pool", "f32[1,1100,3,4]", "'function':'average','kernel':[2,2]");
    check_node(&check, "resize", "f32[1,2,9,700]", "'mode':'linear','scales':[1,1,2,2]");
    check_node(&check, "gather", "f32[9,5000] i64[8]=8,0,1,-1,3,3,4,5", "'axis':0");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_constant_pad_is_exact_and_may_replace_everything) {
    op_check check = op_check_begin(0);
    check_node(&check, "pad", "i32[4]", "'padding':[1,1],'value':16777217");
    check_node(&check, "pad", "i32[4]", "'padding':[1,1],'value':-3e9");
    check_node(&check, "pad", "i64[4]", "'padding':[1,1],'value':5.00000001e18");
    check_node(&check, "pad", "f32[2,3]", "'padding':[0,-3,0,2],'value':'-inf'");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(an_index_out_of_range_is_the_callers_error) {
    op_check check = op_check_begin(0);
    node_case made = make_case(&check, "gather", 1, "f32[4,3] i64[2]", "%s", "");
    test_set(&made.inputs.at[1], 0, -4);
    test_set(&made.inputs.at[1], 1, 4);
    check_invalid(&check, made, "index 4 is out of range");
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, random_nodes_agree, 0, TEST_COUNT(checks) * OP_ISAS);
    tcase_add_loop_test(tests, nodes_of_many_tiles_agree, 0, OP_ISAS);
    tcase_add_test(tests, a_constant_pad_is_exact_and_may_replace_everything);
    tcase_add_test(tests, an_index_out_of_range_is_the_callers_error);
}

int main(void) {
    return test_main("cpu_simd movement", add);
}
