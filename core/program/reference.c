#include "program/reference.h"

typedef struct reference_step {
    graft_step step; /* first, so that `allocate` finds the rest */
    region memory;
} reference_step;

static void *reference_allocate(graft_step *step, size_t bytes) {
    void *memory = graft_region_block(&((reference_step *)step)->memory, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

graft_status graft_reference_run(const reference_plugin *on, const graft_node *what,
                                 const graft_workers *workers, graft_reason *reason) {
    const graft_plugin *plugin = on->plugin;
    graft_runtime *runtime = on->runtime;
    reference_step offer = {{.size = sizeof offer.step,
                             .host = &runtime->host,
                             .workers = workers,
                             .nodes = &what,
                             .node_count = 1,
                             .insist = true,
                             .allocate = reference_allocate,
                             .claimed = 1},
                            {.heap = &runtime->heap}};
    graft_status status = plugin->prepare(on->state, &offer.step, reason);
    if (status == GRAFT_OK) {
        size_t bytes = offer.step.workspace_bytes;
        graft_call call = {
            .size = sizeof call,
            .nodes = &what,
            .node_count = 1,
            .workers = workers,
            .workspace = {.handle = graft_region_block(&offer.memory, bytes), .bytes = bytes},
            .seed = on->seed,
            .run_number = on->run_number,
            .end_part = offer.step.part_count ? offer.step.part_count : 1};
        status = call.workspace.handle ? plugin->run(offer.step.kernel, &call, reason)
                                       : GRAFT_OUT_OF_MEMORY;
        if (plugin->release)
            plugin->release(offer.step.kernel);
    }
    graft_region_clear(&offer.memory);
    graft_reason_complete(reason, status);
    return status;
}
