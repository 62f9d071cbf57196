/* Runs `neg` wrongly, by writing STAMP, so that a test can tell which build of it is running. */
#include <graft/plugin.h>

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    (void)step;
    (void)reason;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel;
    (void)reason;
    *(float *)call->nodes[0]->outputs[0]->data = STAMP;
    return GRAFT_OK;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    (void)abi_version;
    static const graft_row row = GRAFT_ROW("unary", GRAFT_BIT(GRAFT_F32), 0, 0, "function=neg");
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "stamp",
                                        .priority = 900,
                                        .flags = STAMP == 3 ? GRAFT_PLUGIN_RESIDENT : 0,
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare,
                                        .run = run};
    return &plugin;
}
