#include "mock.h"

enum { MOST_TENSORS = 48 };

mock_control mock;

typedef struct kernel {
    const char *plugin;
    void *reference;
    uint32_t parts;
    const graft_node *node;
    graft_buffer workspace;
    graft_buffer packed_weights;
    struct kernel *next; /* in a fused step */
    void *own_output;
} kernel;

void mock_fail(const char *plugin, const char *node, mock_moment moment, graft_status status) {
    mock.plugin = plugin;
    mock.node = node;
    mock.moment = moment;
    mock.status = status;
    mock.skip = 0;
}

graft_status mock_fault(const char *plugin, const char *node, mock_moment moment,
                        graft_reason *reason) {
    if (moment != mock.moment || (plugin && mock.plugin && strcmp(plugin, mock.plugin) != 0) ||
        (node && mock.node && strcmp(node, mock.node) != 0) || mock.skip-- > 0)
        return GRAFT_OK;
    mock.faults++;
    return graft_fail(reason, mock.status, "injected", "an injected fault");
}

static const graft_plugin *reference(void) {
    return graft_cpu_ref_entry(GRAFT_ABI_VERSION);
}

static void run_alone(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                      void *argument) {
    (void)workers;
    for (size_t piece = 0; piece < pieces; piece++)
        function(argument, piece, 0);
}

static void *find_data(const kernel *first, const kernel *user, const graft_tensor *tensor,
                       size_t index) {
    tensor = tensor->view_of ? tensor->view_of : tensor;
    for (const kernel *each = first; each; each = each->next)
        if (each->own_output && each->node->outputs[0] == tensor)
            return each->own_output;
    return mock_address(index == 1 && user->packed_weights.handle ? &user->packed_weights
                                                                  : &tensor->buffer);
}

static graft_status compute_node(const kernel *first, const kernel *each, graft_reason *reason) {
    static const graft_workers alone = {sizeof alone, 1, run_alone};
    graft_tensor tensors[MOST_TENSORS] = {{0}};
    graft_tensor *links[MOST_TENSORS];
    graft_node node = *each->node;
    for (size_t i = 0; i <= node.input_count; i++) {
        const graft_tensor *given = i < node.input_count ? node.inputs[i] : node.outputs[0];
        links[i] = given ? &tensors[i] : NULL;
        if (given) {
            tensors[i] = *given;
            tensors[i].data = find_data(first, each, given, i);
        }
    }
    node.inputs = links;
    node.outputs = links + node.input_count;
    graft_call call = {.size = sizeof call,
                       .nodes = &(const graft_node *){&node},
                       .node_count = 1,
                       .workers = &alone,
                       .workspace.handle = mock_address(&first->workspace),
                       .end_part = each->parts};
    graft_status status = reference()->run(each->reference, &call, reason);
    float *first_element = tensors[node.input_count].data;
    if (first_element &&
        mock_fault(each->plugin, node.name, AT_RESULT, &(graft_reason){0}) != GRAFT_OK)
        *first_element += 1;
    return status;
}

static graft_status compute(void *argument, graft_reason *reason) {
    const kernel *first = argument;
    graft_status status = mock_fault(first->plugin, first->node->name, AT_AWAIT, reason);
    for (const kernel *each = first; status == GRAFT_OK && each; each = each->next)
        status = compute_node(first, each, reason);
    return status;
}

static graft_status run(void *argument, const graft_call *call, graft_reason *reason) {
    kernel *first = argument;
    first->workspace = call->workspace;
    mock.launches++;
    graft_status status = mock_fault(first->plugin, first->node->name, AT_LAUNCH, reason);
    if (status != GRAFT_OK)
        return status;
    return call->queue ? mock_enqueue(call->queue, compute, first) : compute(first, reason);
}

static void fill(void *argument, void *memory) {
    const graft_tensor *weights = argument;
    memcpy(memory, weights->constant,
           (size_t)graft_element_count(weights) * graft_dtype_size(weights->dtype));
    mock.fills++;
}

static graft_status prepare_node(const char *plugin, graft_step *step, size_t index, kernel **made,
                                 graft_reason *reason) {
    const graft_node *node = step->nodes[index];
    graft_step single = *step;
    single.nodes += index;
    kernel *own = *made = step->allocate(step, sizeof *own);
    graft_status status = own ? reference()->prepare(NULL, &single, reason) : GRAFT_OUT_OF_MEMORY;
    if (status != GRAFT_OK)
        return status;
    *own = (kernel){
        .plugin = plugin, .reference = single.kernel, .parts = single.part_count, .node = node};
    if (single.workspace_bytes > step->workspace_bytes)
        step->workspace_bytes = single.workspace_bytes;
    const graft_tensor *output = node->outputs[0];
    bool is_own = step->claimed_nodes
                      ? output->last_use != UINT32_MAX && !(output->readers & ~step->claimed_nodes)
                      : output->last_use < step->claimed;
    if (is_own && !(own->own_output = step->allocate(step, (size_t)graft_element_count(output) *
                                                               sizeof(int64_t))))
        return GRAFT_OUT_OF_MEMORY;
    graft_tensor *weights = strcmp(node->op, "conv") == 0 ? node->inputs[1] : NULL;
    if (!weights || !weights->constant)
        return GRAFT_OK;
    weights->flags |= GRAFT_TENSOR_PACKED;
    return step->pack(step, weights, "as is", sizeof "as is",
                      (size_t)graft_element_count(weights) * graft_dtype_size(weights->dtype), fill,
                      weights, &own->packed_weights);
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    graft_status status = mock_fault(state, step->nodes[0]->name, AT_PREPARE, reason);
    if (status == GRAFT_DEFERRED && step->insist)
        status = mock.refuses_insisting && strcmp(state, mock.refuses_insisting) == 0
                     ? GRAFT_UNSUPPORTED
                     : GRAFT_OK;
    if (mock.watch && strcmp(state, "mock") == 0)
        mock.watch(step);
    if (strstr(state, "picker")) {
        if (!(step->claimed_nodes = mock.claim(step)))
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "it wants none of them");
    } else if (step->node_count > 1 && mock.fuses) {
        mock.longest_offer =
            step->node_count > mock.longest_offer ? step->node_count : mock.longest_offer;
        if (mock.refuses_fused)
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no fusion today");
        step->claimed = step->node_count;
    }
    kernel *first = NULL;
    kernel **link = &first;
    for (size_t i = 0; status == GRAFT_OK && i < step->node_count; i++)
        if ((step->claimed_nodes ? step->claimed_nodes >> i & 1 : i < step->claimed) &&
            (status = prepare_node(state, step, i, link, reason)) == GRAFT_OK)
            link = &(*link)->next;
    step->kernel = first;
    step->recordable = true;
    mock.kernels += status == GRAFT_OK;
    return status;
}

static void release(void *released) {
    (void)released;
    mock.kernels--;
}

static graft_status open_session(void *instance, graft_session *session, graft_reason *reason) {
    static const graft_row conv =
        GRAFT_ROW("conv", ~0U, 0, 0, "transposed groups stride dilation padding output_padding");
    session->rows = reference()->rows;
    session->row_count = reference()->row_count;
    if (strcmp(instance, "keeper") == 0) {
        session->rows = &conv;
        session->row_count = 1;
    } else if (strcmp(instance, "mock") == 0 && mock.rows) {
        session->rows = mock.rows;
        session->row_count = mock.row_count;
    }
    return mock_fault(instance, NULL, AT_OPEN, reason);
}

/* The instance is the plugin's name. */
#define MOCK_PLUGIN(id, rank, plugin_flags, plugin_domain)                                         \
    static graft_status id##_create(const graft_host *host, void **instance,                       \
                                    graft_reason *reason) {                                        \
        (void)host;                                                                                \
        (void)reason;                                                                              \
        *instance = #id;                                                                           \
        return GRAFT_OK;                                                                           \
    }                                                                                              \
    const graft_plugin *id##_entry(uint32_t abi_version) {                                         \
        (void)abi_version;                                                                         \
        static const graft_plugin plugin = {.size = sizeof plugin,                                 \
                                            .abi_version = GRAFT_ABI_VERSION,                      \
                                            .name = #id,                                           \
                                            .priority = (rank),                                    \
                                            .flags = (plugin_flags),                               \
                                            .domain = (plugin_domain),                             \
                                            .prepare = prepare,                                    \
                                            .run = run,                                            \
                                            .release = release,                                    \
                                            .create = id##_create,                                 \
                                            .open = open_session,                                  \
                                            .extension = mock_device_extension};                   \
        return &plugin;                                                                            \
    }

MOCK_PLUGIN(picker, 700, GRAFT_PLUGIN_FUSES_SUBGRAPHS, NULL)
MOCK_PLUGIN(vault_picker, 650, GRAFT_PLUGIN_FUSES_SUBGRAPHS, "vault")
MOCK_PLUGIN(mock, 600, GRAFT_PLUGIN_FUSES, NULL)
MOCK_PLUGIN(keeper, 550, 0, "vault")
MOCK_PLUGIN(vault, 500, GRAFT_PLUGIN_FAST_F16, "vault")
MOCK_PLUGIN(cellar, 450, 0, "cellar")

graft_runtime *mock_runtime(const graft_runtime_options *options) {
    graft_runtime_options own = options ? *options : (graft_runtime_options){.threads = 2};
    graft_plugin_entry_fn *entries[] = {mock_entry, keeper_entry, vault_entry, cellar_entry};
    graft_runtime *runtime;
    own.size = sizeof own;
    own.no_default_plugins = true;
    ck_assert_int_eq(graft_runtime_create(&own, &runtime, NULL), GRAFT_OK);
    ck_assert_int_eq(
        graft_plugin_load(runtime, BUILD_DIR "/core/.libs/graft/cpu_ref" PLUGIN_SUFFIX, NULL),
        GRAFT_OK);
    ck_assert_int_eq(
        graft_plugin_load(runtime, BUILD_DIR "/core/.libs/graft/cpu_simd" PLUGIN_SUFFIX, NULL),
        GRAFT_OK);
    for (int i = 0; i < TEST_COUNT(entries); i++)
        ck_assert_int_eq(graft_plugin_register(runtime, entries[i], NULL), GRAFT_OK);
    return runtime;
}
