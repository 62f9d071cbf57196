#include "puppet.h"

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)step, (void)reason;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)call, (void)reason;
    return GRAFT_OK;
}

static const graft_row row = GRAFT_ROW("unary", GRAFT_BIT(GRAFT_F32), 0, 0, "function=neg");

graft_plugin puppet = {.size = sizeof puppet,
                       .abi_version = GRAFT_ABI_VERSION,
                       .name = "puppet",
                       .rows = &row,
                       .row_count = 1,
                       .prepare = prepare,
                       .run = run};

const graft_plugin *puppet_entry(uint32_t abi_version) {
    return puppet.abi_version <= abi_version ? &puppet : NULL;
}

graft_runtime *puppet_runtime(void) {
    graft_runtime *runtime = test_runtime();
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    return runtime;
}
