/* A second plugin for the example's custom op. -DVARIANT=NAME picks what it does, and names it. */
#define graft_plugin_entry upfirdn2d_entry
#include "../../examples/plugin_custom_op/upfirdn2d.c" /* NOLINT(bugprone-suspicious-include) */
#undef graft_plugin_entry

enum variant { computes_it, returns_42, defines_it_and_returns_42 };

#ifndef VARIANT
#define VARIANT computes_it
#endif
#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
#define IS(name) (VARIANT == (name))

static graft_status write_42(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const graft_tensor *y = call->nodes[0]->outputs[0];
    for (int64_t i = 0; i < graft_element_count(y); i++)
        ((float *)y->data)[i] = 42;
    return GRAFT_OK;
}

GRAFT_EXPORT const graft_plugin *graft_plugin_entry(uint32_t abi_version);

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static graft_plugin plugin;
    plugin = *upfirdn2d_entry(abi_version);
    plugin.name = NAME_OF(VARIANT);
    plugin.priority = 1000;
    plugin.run = IS(computes_it) ? run : write_42;
    plugin.extension = IS(defines_it_and_returns_42) ? extension : NULL;
    return &plugin;
}
