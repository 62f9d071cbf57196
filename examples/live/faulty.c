#include "faulty.h"

#include <graft/plugin.h>

static const graft_row rows[] = {
    GRAFT_ROW("conv", GRAFT_BIT(GRAFT_F32), 0, 0, "transposed=1 stride padding")};

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    (void)step;
    (void)reason;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel;
    (void)call;
    return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "injected");
}

const graft_plugin *faulty_entry(uint32_t abi_version) {
    (void)abi_version;
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = FAULTY_NAME,
                                        .priority = -1, /* behind even cpu_ref */
                                        .rows = rows,
                                        .row_count = sizeof rows / sizeof *rows,
                                        .prepare = prepare,
                                        .run = run};
    return &plugin;
}
