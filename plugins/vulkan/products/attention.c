#include "attention.h"

#include "common/attention.h"
#include "tiling.h"

extern const vulkan_shader vulkan_attention_shader;

enum { QUERY, KEY, VALUE, RESULT, MASKS, OPERANDS = MASKS + ATTENTION_MAX_MASKS };
enum { OFFSETS_PITCH = 8, LARGEST_DEPTH = 256 };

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
    return 16 * (queries * ((c->depth_quads | 1) + (quads | 1)) + 4 * quads * (widest | 1)) +
           4 * queries * c->key_lanes;
}

/* False if none fits. */
static bool choose_tile(const vulkan_features *features, const attention *a,
                        attention_constants *c) {
    const uint32_t room = features->max_shared_bytes;
    c->depth_quads = vulkan_ceil_div(a->depth, 4);
    c->value_quads = vulkan_ceil_div(a->value_depth, 4);
    if (features->is_cpu) {
        /* All lanes read the same keys and values, which is one load. */
        c->key_lanes = c->queries = 1;
        c->key_quads = 4;
        c->query_lanes = 64;
        while (c->query_lanes > 8 && (shared_bytes(c) > room || c->query_lanes >= 2 * a->queries))
            c->query_lanes /= 2;
        return a->keys <= LONGEST_SUM && shared_bytes(c) <= room;
    }
    c->query_lanes = 16;
    c->key_lanes = 8;
    c->key_quads = 1;
    /* More queries for an invocation mean fewer loads, but also fewer workgroups to hide them. */
    for (c->queries = 4; c->queries > 1; c->queries /= 2) {
        const uint32_t tile = c->query_lanes * c->queries;
        if (shared_bytes(c) <= room && c->queries * c->value_quads <= 64 && tile < 2 * a->queries &&
            a->batches * vulkan_ceil_div(a->queries, tile) >= 4 * cores_of(features))
            break;
    }
    return shared_bytes(c) <= room;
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
