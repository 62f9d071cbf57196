/* A backend whose `neg` is right and whose `abs` is wrong in one element. Its rows for `conv` are
 * only there to be listed. Built with ABSENT, it has no device. */
#include <graft/plugin.h>

#include <string.h>

enum { WRONG_ELEMENT = 2 };

#define ROW(op, dtypes, ranks, terms)                                                              \
    { sizeof(graft_row), op, dtypes, ranks, 0, terms }
#define F32 GRAFT_BIT(GRAFT_F32)
#define F16 GRAFT_BIT(GRAFT_F16)

static const graft_row rows[] = {
    ROW("unary", F32, 0, "function=neg|abs"),
    ROW("conv", F32, GRAFT_BIT(3) | GRAFT_BIT(4), "stride padding groups"),
    ROW("conv", F16, GRAFT_BIT(4), "stride padding groups=2.. kernel=3"),
    ROW("conv", F32 | F16, 0, "stride padding output_padding transposed=1 dilation=1..2"),
};

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    return strcmp(step->nodes[0]->op, "unary") == 0
               ? GRAFT_OK
               : graft_fail(reason, GRAFT_UNSUPPORTED, "", "it has no kernel for that");
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const graft_node *node = call->nodes[0];
    bool negate = strcmp(graft_attr_string(node, "function"), "neg") == 0;
    const float *x = node->inputs[0]->data;
    float *y = node->outputs[0]->data;
    for (int64_t i = 0; i < graft_element_count(node->inputs[0]); i++)
        y[i] = (negate || x[i] < 0 ? -x[i] : x[i]) + (float)(!negate && i == WRONG_ELEMENT);
    return GRAFT_OK;
}

#ifdef ABSENT
static graft_status open_device(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance;
    return graft_fail(reason, GRAFT_UNSUPPORTED, "", "there is no abacus number %u",
                      session->device_index);
}
#endif

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    (void)abi_version;
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
#ifdef ABSENT
                                        .name = "absent",
                                        .open = open_device,
#else
                                        .name = "flawed",
#endif
                                        .version = "7.0",
                                        .priority = 1000,
                                        .rows = rows,
                                        .row_count = sizeof rows / sizeof *rows,
                                        .prepare = prepare,
                                        .run = run};
    return &plugin;
}
