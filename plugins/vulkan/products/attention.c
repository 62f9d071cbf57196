#include "attention.h"

#include "common/attention.h"
#include "tiling.h"

extern const vulkan_shader vulkan_attention_shader;

enum { QUERY, KEY, VALUE, RESULT, MASKS, OPERANDS = MASKS + ATTENTION_MAX_MASKS };
enum { OFFSETS_PITCH = 8, LARGEST_DEPTH = 256 };
enum { MOST_ROUNDS = 4 * MAX_ROUNDS };

/* The constants and the push constants of attention.comp. */
typedef struct attention_constants {
    uint32_t forms[OPERANDS], hiding_masks;
    uint32_t depth_quads, value_quads;
    uint32_t query_lanes, key_lanes, queries, key_quads;
    uint32_t zero_nan_weights;
} attention_constants;

typedef struct attention_push {
    uint32_t strides[OPERANDS][2];
    uint32_t queries, keys, depth, value_depth;
    float scale, mask_numbers[ATTENTION_MAX_MASKS];
} attention_push;

static uint32_t shared_bytes(const attention_constants *c) {
    const uint32_t queries = c->query_lanes * c->queries, quads = c->key_lanes * c->key_quads;
    const uint32_t widest = c->depth_quads > c->value_quads ? c->depth_quads : c->value_quads;
    return 16 * (queries * (quads | 1) + 4 * quads * (widest | 1)) + 4 * queries * c->key_lanes;
}

/* Of all the loops of one invocation. */
static int64_t rounds_of(const attention *a, const attention_constants *c) {
    const int64_t quads = (int64_t)c->key_lanes * c->key_quads;
    const int64_t loads = vulkan_ceil_div(4 * quads * (c->depth_quads + c->value_quads),
                                          (int64_t)c->query_lanes * c->key_lanes);
    return vulkan_ceil_div(a->keys, 4 * quads) * (loads + c->depth_quads + quads);
}

/* False if none fits. */
static bool choose_tile(const vulkan_features *features, const attention *a,
                        attention_constants *c) {
    c->depth_quads = vulkan_ceil_div(a->depth, 4);
    c->value_quads = vulkan_ceil_div(a->value_depth, 4);
    if (features->is_cpu) {
        /* All lanes read the same keys and values, which is one load. */
        c->key_lanes = c->queries = 1;
        c->key_quads = 4;
        /* Lanes without a query still help to read, which keeps each one's loops short enough. */
        c->query_lanes = power_of_two_from(a->queries, GROUP_SIZE);
        while (c->query_lanes < GROUP_SIZE && rounds_of(a, c) > MOST_ROUNDS)
            c->query_lanes *= 2;
        return rounds_of(a, c) <= MOST_ROUNDS && shared_bytes(c) <= features->max_shared_bytes;
    }
    c->key_lanes = 8;
    c->key_quads = 1;
    c->query_lanes = GROUP_SIZE / c->key_lanes;
    c->queries = 1;
    /* A larger tile reads the keys less often, but must leave every core some workgroups. */
    const int64_t tile = a->batches * a->queries / (4 * cores_of(features));
    const int64_t most = tile < a->queries ? tile : a->queries;
    if (most >= 2 * (int64_t)c->query_lanes && features->max_invocations >= 2 * GROUP_SIZE &&
        features->max_group_size[0] >= 2 * GROUP_SIZE)
        c->query_lanes *= 2;
    if (most >= 2 * (int64_t)c->query_lanes && !is_mobile(features))
        c->queries = 2;
    return shared_bytes(c) <= features->max_shared_bytes;
}

static uint32_t operand_form(const attention_operand *operand, int64_t columns) {
    return matrices_form(operand->tensor->dtype, operand->column_stride,
                         operand->offset | operand->row_stride | columns, &operand->batch);
}

static graft_status upload_offsets(vulkan_kernel *kernel, const attention_operand *const *operands,
                                   int64_t batches, vulkan_binding *table) {
    const graft_host *host = kernel->step->host;
    const size_t bytes = (size_t)batches * OFFSETS_PITCH * sizeof(uint32_t);
    uint32_t *offsets = host->allocate(host, bytes);
    if (!offsets)
        return graft_fail(kernel->reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the offsets");
    for (int i = 0; i < OPERANDS && operands[i]; i++)
        for (int64_t batch = 0; batch < batches; batch++)
            offsets[batch * OFFSETS_PITCH + i] =
                (uint32_t)(operands[i]->offset + strided_offset(&operands[i]->batch, batch));
    graft_status status = vulkan_table(kernel, offsets, bytes, table);
    host->release(host, offsets);
    return status;
}

static graft_status add_attention(vulkan_kernel *kernel, const attention *a,
                                  attention_constants *c) {
    const attention_operand *operands[OPERANDS] = {&a->query, &a->key, &a->value, &a->output};
    const int64_t columns[] = {a->depth, a->depth, a->value_depth, a->value_depth};
    attention_push push = {.queries = (uint32_t)a->queries,
                           .keys = (uint32_t)a->keys,
                           .depth = (uint32_t)a->depth,
                           .value_depth = (uint32_t)a->value_depth,
                           .scale = a->scale};
    for (size_t i = 0; i < a->mask_count; i++) {
        operands[MASKS + i] = &a->masks[i].values;
        push.mask_numbers[i] = a->masks[i].number;
        c->hiding_masks |= (uint32_t)a->masks[i].hides << i;
    }
    c->zero_nan_weights = a->zero_nan_weights;
    vulkan_dispatch dispatch = {
        .shader = &vulkan_attention_shader,
        .group_size = {c->query_lanes * c->key_lanes},
        CONSTANTS(*c),
        PUSH(push),
        .groups = {vulkan_ceil_div(a->queries, (int64_t)c->query_lanes * c->queries),
                   (uint32_t)a->batches},
        .shared_bytes = shared_bytes(c),
        .work = (uint64_t)(a->batches * a->queries * a->keys * (a->depth + a->value_depth))};
    for (int i = 0; i < OPERANDS && operands[i]; i++) {
        c->forms[i] = operand_form(operands[i], i < MASKS ? columns[i] : a->keys);
        push.strides[i][0] = (uint32_t)operands[i]->row_stride;
        push.strides[i][1] = (uint32_t)operands[i]->column_stride;
        dispatch.bindings[i] = vulkan_read(operands[i]->tensor);
    }
    dispatch.bindings[RESULT].written = true;
    graft_status status =
        upload_offsets(kernel, operands, a->batches, &dispatch.bindings[OPERANDS]);
    return status == GRAFT_OK ? vulkan_add(kernel, &dispatch) : status;
}

bool has_attention(const graft_step *step, const vulkan_features *features) {
    attention a;
    attention_constants constants = {0};
    return match_attention(step, &a) && a.depth <= LARGEST_DEPTH &&
           a.value_depth <= LARGEST_DEPTH && choose_tile(features, &a, &constants);
}

graft_status plan_attention(vulkan_kernel *kernel) {
    attention a;
    attention_constants constants = {0};
    if (!match_attention(kernel->step, &a) || !choose_tile(kernel->features, &a, &constants))
        return REFUSE(kernel, NULL, "the nodes are not attention");
    claim_attention(kernel->step, &a);
    return add_attention(kernel, &a, &constants);
}
