/* A plugin that was written for release 1.0 never meets a type, function or attribute that came
 * later, however loosely its table is written. */
#include "support/support.h"

#include <graft/ext/custom_ops.h>

#define I8 GRAFT_BIT(GRAFT_I8)
#define F32 GRAFT_BIT(GRAFT_F32)

static graft_row row;
static graft_op_definition definition;
static int prepared, inferred;

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)step, (void)reason;
    prepared++;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)call, (void)reason;
    return GRAFT_OK;
}

static graft_status infer(const graft_node *node, graft_reason *reason) {
    (void)reason;
    inferred++;
    node->outputs[0]->dtype = GRAFT_F32;
    return GRAFT_OK;
}

static const void *extension(void *instance, const char *id) {
    static const graft_custom_ops_ext ops = {sizeof ops, &definition, 1};
    (void)instance;
    return strcmp(id, GRAFT_EXT_CUSTOM_OPS) == 0 ? &ops : NULL;
}

static const graft_plugin *entry(uint32_t abi_version) {
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "old",
                                        .version = "1",
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare,
                                        .run = run,
                                        .extension = extension};
    (void)abi_version;
    return &plugin;
}

/* Makes an executor for one node. Under `definition_size`, the custom op does or does not list i8.
 */
static graft_status offer(const char *op, const char *inputs, const char *attrs,
                          size_t definition_size, graft_error *error) {
    definition = (graft_op_definition){.size = (uint32_t)definition_size,
                                       .name = "old.op",
                                       .min_inputs = 2,
                                       .max_inputs = 2,
                                       .output_count = 1,
                                       .infer = infer,
                                       .later_dtypes = I8};
    prepared = inferred = 0;
    graft_runtime *runtime = test_runtime();
    ck_assert_int_eq(graft_plugin_register(runtime, entry, NULL), GRAFT_OK);
    graft_graph *graph = test_node(runtime, op, inputs, attrs);
    graft_executor_options options = {.size = sizeof options, .backends = "old,cpu_ref"};
    graft_executor *executor = NULL;
    graft_status status = graft_executor_create(graph, &options, &executor, error);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return status;
}

static const struct {
    const char *row_op, *terms;
    uint32_t dtypes;
    bool met;
    const char *op, *inputs, *attrs;
} cases[] = {
    {"unary", "function", ~0U, true, "neg", "i32[3]", ""},
    {"unary", "function", ~0U, false, "neg", "i8[3]", ""},
    {"unary", "function", UINT8_MAX, false, "neg", "i8[3]", ""},
    {"unary", "function", I8, true, "neg", "i8[3]", ""},
    {"cast", "", ~0U, false, "cast", "f32[3]", "'to':'i8'"},
    {"unary", "function", F32, false, "tan", "f32[3]", ""},
    {"unary", "function", F32, false, "is_inf", "f32[3]", ""},
    {"unary", "function=tan", F32, true, "tan", "f32[3]", ""},
    {"binary", "function", ~0U, true, "add", "i32[3] i32[3]", ""},
    {"binary", "function", ~0U, false, "bit_and", "i32[3] i32[3]", ""},
    {"binary", "function", ~0U, false, "shift_right", "i32[3] i32[3]", ""},
    {"argmax", "axis keep_dims select_last", F32, true, "argmax", "f32[3]", ""},
    {"argmax", "axis keep_dims select_last", F32, false, "argmax", "f32[3]", "'largest':false"},
    {"old.op", "", F32, true, "old.op", "f32[3] u8[3]", ""},
    {"old.op", "", F32, false, "old.op", "f32[3] i8[3]", ""},
    {"old.op", "", F32 | I8, true, "old.op", "f32[3] i8[3]", ""},
};

START_TEST(a_row_meets_only_what_it_was_written_for) {
    row = (graft_row)GRAFT_ROW(cases[_i].row_op, cases[_i].dtypes, 0, 0, cases[_i].terms);
    graft_status status =
        offer(cases[_i].op, cases[_i].inputs, cases[_i].attrs, sizeof definition, NULL);
    ck_assert_int_eq(prepared, cases[_i].met);
    ck_assert_int_eq(status, cases[_i].met || !inferred ? GRAFT_OK : GRAFT_UNSUPPORTED);
}
END_TEST

START_TEST(an_old_custom_op_is_never_asked_about_i8) {
    size_t old_size = offsetof(graft_op_definition, later_dtypes);
    graft_error error;
    row = (graft_row)GRAFT_ROW("old.op", ~0U, 0, 0, "");
    ck_assert_int_eq(offer("old.op", "f32[3] u8[3]", "", old_size, &error), GRAFT_OK);
    ck_assert_int_eq(offer("old.op", "f32[3] i8[3]", "", old_size, &error), GRAFT_UNSUPPORTED);
    ck_assert_int_eq(inferred, 0);
    test_assert_contains(error.message,
                         "'x1' is i8, which the plugin that defines old.op does not");
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_row_meets_only_what_it_was_written_for, 0, TEST_COUNT(cases));
    tcase_add_test(tests, an_old_custom_op_is_never_asked_about_i8);
}

int main(void) {
    return test_main("old plugins", add);
}
