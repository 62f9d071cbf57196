/* Dynamic quantisation in two passes: one finds both ends of the range, and one quantises. */
#include "elementwise.h"
#include "share.h"

enum { NODES = 11, CHUNK = 4096, PASS_WORK = 6 };

typedef struct dynamic_kernel {
    int8_shared shared; /* an item is a chunk, and each pass has all the parts */
    const int8_kernels *kernels;
    int8_dynamic tensors;
    size_t count;
} dynamic_kernel;

typedef struct dynamic_run {
    const dynamic_kernel *kernel;
    int8_range *ranges; /* of each chunk */
} dynamic_run;

typedef struct pattern {
    const graft_step *step;
    uint32_t seen;
} pattern;

/* Input `index` of the node that computes a tensor, if that is among the first nodes and is of this
 * op or has this function. Else NULL, as for a tensor that is NULL. */
static graft_tensor *input_to(pattern *nodes, const graft_tensor *tensor, const char *kind,
                              size_t index) {
    for (size_t i = 0; i < NODES; i++) {
        const graft_node *node = nodes->step->nodes[i];
        if (node->outputs[0] != tensor)
            continue;
        const graft_attr *function = graft_attr_find(node, "function");
        /* `max` and `min` are binary functions too, and `pool` has the former. */
        const bool reduces = strcmp(kind, "max") == 0 || strcmp(kind, "min") == 0;
        if (strcmp(function ? function->string : node->op, kind) != 0 ||
            reduces != node_is(node, "reduce"))
            return NULL;
        nodes->seen |= 1U << i;
        return graft_node_input(node, index);
    }
    return NULL;
}

static bool is_number(const graft_tensor *tensor, float number) {
    return tensor && tensor->constant && tensor->dtype == GRAFT_F32 &&
           graft_element_count(tensor) == 1 && *(const float *)tensor->constant == number;
}

bool int8_match_dynamic(const graft_step *step, int8_dynamic *found) {
    if (step->node_count < NODES || !node_is(step->nodes[0], "reduce") ||
        !int8_converts(step->nodes[NODES - 1], "quantize"))
        return false;
    const graft_node *last = step->nodes[NODES - 1];
    *found = (int8_dynamic){last->inputs[0], last->inputs[1], graft_node_input(last, 2),
                            last->outputs[0]};
    pattern nodes = {step, 1U << (NODES - 1)};
    const graft_tensor *is_zero = input_to(&nodes, found->scale, "where", 0);
    const graft_tensor *unit = input_to(&nodes, found->scale, "where", 2);
    const graft_tensor *range = input_to(&nodes, unit, "div", 0);
    const graft_tensor *most = input_to(&nodes, input_to(&nodes, range, "add", 0), "relu", 0);
    const graft_tensor *below = input_to(&nodes, range, "add", 1);
    const graft_tensor *least = input_to(&nodes, input_to(&nodes, below, "relu", 0), "neg", 0);
    bool matches = input_to(&nodes, most, "max", 0) == found->x &&
                   input_to(&nodes, least, "min", 0) == found->x &&
                   input_to(&nodes, is_zero, "equal", 0) == range &&
                   is_number(input_to(&nodes, is_zero, "equal", 1), 0) &&
                   is_number(input_to(&nodes, found->scale, "where", 1), 1) &&
                   is_number(input_to(&nodes, unit, "div", 1), UINT8_MAX) &&
                   input_to(&nodes, found->zero, "quantize", 0) == below &&
                   input_to(&nodes, found->zero, "quantize", 1) == found->scale &&
                   !input_to(&nodes, found->zero, "quantize", 2) &&
                   nodes.seen == (1U << NODES) - 1 && found->y->dtype == GRAFT_U8 &&
                   graft_element_count(found->x) && graft_element_count(found->scale) == 1;
    for (size_t i = 0; matches && i + 1 < NODES; i++) {
        const graft_tensor *output = step->nodes[i]->outputs[0];
        matches = output == found->scale || output == found->zero || output->last_use < NODES;
    }
    return matches;
}

static void find_ranges(const void *argument, size_t first, size_t end, uint32_t worker) {
    (void)worker;
    const dynamic_run *run = argument;
    const dynamic_kernel *kernel = run->kernel;
    const size_t start = first * CHUNK, count = simd_min(end * CHUNK, kernel->count) - start;
    memset(run->ranges + first, 0, (end - first) * sizeof *run->ranges);
    run->ranges[first] =
        kernel->kernels->find_range((const float *)kernel->tensors.x->data + start, count);
}

/* The pass that quantises to the range of all chunks. */
static int8_pass choose_unit(const dynamic_run *run) {
    const int8_kernels *kernels = run->kernel->kernels;
    const int8_range all = kernels->find_range(&run->ranges->least, 2 * run->kernel->shared.items);
    const float range = all.most - all.least, scale = range == 0 ? 1 : range / UINT8_MAX;
    const float zero = rintf(-all.least / scale);
    return (int8_pass){.from = {1, 0},
                       .to = {scale, zero > 0 ? fminf(zero, UINT8_MAX) : 0},
                       .low = -INFINITY,
                       .high = INFINITY,
                       .quantizes = true};
}

static void quantize_chunks(const void *argument, size_t first, size_t end, uint32_t worker) {
    (void)worker;
    const dynamic_run *run = argument;
    const dynamic_kernel *kernel = run->kernel;
    const int8_dynamic *tensors = &kernel->tensors;
    const size_t start = first * CHUNK, count = simd_min(end * CHUNK, kernel->count) - start;
    const int8_pass pass = choose_unit(run);
    if (first == 0 && tensors->scale->last_use >= NODES)
        *(float *)tensors->scale->data = pass.to.scale;
    if (first == 0 && tensors->zero->last_use >= NODES)
        *(uint8_t *)tensors->zero->data = (uint8_t)pass.to.zero;
    kernel->kernels->apply(
        &pass, &(int8_rows){(float *)tensors->x->data + start, GRAFT_F32, 0, 1}, &(int8_rows){0},
        &(int8_rows){(uint8_t *)tensors->y->data + start, GRAFT_U8, 0, 1}, 1, count);
}

static graft_status run_dynamic(const simd_kernel *head, const graft_call *call,
                                graft_reason *reason) {
    (void)reason;
    const dynamic_kernel *kernel = (const dynamic_kernel *)head;
    const dynamic_run run = {kernel, graft_buffer_data(&call->workspace)};
    const size_t parts = kernel->shared.parts;
    for (size_t start = 0; start <= parts; start += parts) {
        graft_call pass = *call;
        pass.first_part = simd_min(simd_max(call->first_part, start) - start, parts);
        pass.end_part = simd_min(simd_max(call->end_part, start) - start, parts);
        int8_run_shares(&kernel->shared, &pass, start ? quantize_chunks : find_ranges, &run);
    }
    return GRAFT_OK;
}

graft_status int8_prepare_dynamic(const simd_isas *isas, const int8_dynamic *found,
                                  graft_step *step, graft_reason *reason) {
    dynamic_kernel *kernel =
        simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_dynamic}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    kernel->kernels = isas->bytes;
    kernel->tensors = *found;
    kernel->count = graft_element_count(found->x);
    int8_share(&kernel->shared, step, simd_divide_up(kernel->count, CHUNK),
               (double)kernel->count / (double)isas->bytes->lanes * PASS_WORK);
    graft_set_layout(found->y, found->x->layout);
    step->part_count *= 2;
    step->workspace_bytes = kernel->shared.items * sizeof(int8_range);
    step->claimed = NODES;
    step->kernel_name = "int8 dynamic";
    return GRAFT_OK;
}
