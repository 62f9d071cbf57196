#include "helper.h"

#include <graft/ext/custom_ops.h>

static graft_status infer(const graft_node *node, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    y->dtype = x->dtype;
    y->rank = x->rank;
    memcpy(y->shape, x->shape, sizeof y->shape);
    return GRAFT_OK;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)reason;
    const graft_node *node = step->nodes[0];
    graft_set_layout(node->inputs[0], (graft_layout)graft_attr_int(node, "from_layout"));
    graft_set_layout(node->outputs[0], (graft_layout)graft_attr_int(node, "to_layout"));
    node->inputs[0]->flags |= GRAFT_TENSOR_STRIDED;
    node->outputs[0]->flags |= GRAFT_TENSOR_STRIDED;
    return GRAFT_OK;
}

static graft_status prepare_plain(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)step, (void)reason;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const graft_tensor *x = call->nodes[0]->inputs[0];
    const graft_tensor *y = call->nodes[0]->outputs[0];
    size_t width = graft_dtype_size(x->dtype);
    int64_t index[GRAFT_MAX_RANK] = {0};
    int64_t from = 0, to = 0;
    for (int64_t left = graft_element_count(x); left > 0; left--) {
        memcpy((char *)y->data + to * width, (const char *)x->data + from * width, width);
        for (int axis = x->rank - 1; axis >= 0; axis--) {
            bool wraps = ++index[axis] == x->shape[axis];
            int64_t move = wraps ? 1 - x->shape[axis] : 1;
            from += move * x->strides[axis];
            to += move * y->strides[axis];
            if (!wraps)
                break;
            index[axis] = 0;
        }
    }
    return GRAFT_OK;
}

static const void *extension(void *instance, const char *id) {
    static const graft_attr_spec attrs[] = {{.name = "from_layout", .type = GRAFT_ATTR_INT},
                                            {.name = "to_layout", .type = GRAFT_ATTR_INT}};
    static const graft_op_definition copy = {.size = sizeof copy,
                                             .name = HELPER_OP,
                                             .min_inputs = 1,
                                             .max_inputs = 1,
                                             .output_count = 1,
                                             .attrs = attrs,
                                             .attr_count = sizeof attrs / sizeof *attrs,
                                             .infer = infer,
                                             .later_dtypes = GRAFT_BIT(GRAFT_I8)};
    static const graft_custom_ops_ext ops = {sizeof ops, &copy, 1};
    (void)instance;
    return strcmp(id, GRAFT_EXT_CUSTOM_OPS) == 0 ? &ops : NULL;
}

#define EVERY_DTYPE (GRAFT_BIT(GRAFT_LAST_DTYPE + 1) - GRAFT_BIT(GRAFT_F32))
#define HELPER_ROW(layouts)                                                                        \
    GRAFT_ROW(HELPER_OP, EVERY_DTYPE, 0, layouts, "from_layout to_layout empty")

/* Working in f16 on request makes the core ask for conversions between the float types. */
static const graft_plugin *entry(uint32_t abi_version) {
    static const graft_row row = HELPER_ROW(GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST));
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = HELPER_NAME,
                                        .version = "1",
                                        .flags = GRAFT_PLUGIN_FAST_F16,
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare,
                                        .run = run,
                                        .extension = extension};
    (void)abi_version;
    return &plugin;
}

static const graft_plugin *plain_entry(uint32_t abi_version) {
    static const graft_row row = HELPER_ROW(0);
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = PLAIN_HELPER_NAME,
                                        .version = "1",
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare_plain,
                                        .run = run,
                                        .extension = extension};
    (void)abi_version;
    return &plugin;
}

graft_status helper_register(graft_runtime *runtime, graft_error *error) {
    graft_status status = graft_plugin_register(runtime, entry, error);
    return status ? status : graft_plugin_register(runtime, plain_entry, error);
}
