/* From an offer to a chain of layers. */
#include "conv.h"

#include "chain.h"
#include "matvec.h"

enum {
    LOOKAHEAD = 5,         /* layers among which the first chain is chosen */
    PART_CYCLES = 1 << 20, /* about a third of a millisecond */
    MAX_PARTS = 1 << 16,
    /* A smaller value stays in the cache between steps anyway. */
    MIN_CHAINED_ELEMENTS = 1 << 15
};

bool simd_leads_to_conv(const graft_step *step) {
    return simd_find_prologue(step) > 0;
}

static bool is_op(const graft_step *step, size_t node, const char *op) {
    return strcmp(step->nodes[node]->op, op) == 0;
}

static graft_status read_layer(conv_layer *layer, const simd_form *form, graft_step *step,
                               size_t node, graft_reason *reason) {
    *layer = (conv_layer){.form = form};
    const graft_status status = simd_layer_from_node(layer, step->nodes[node], step, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_epilogue(layer, step, node);
    return simd_extract_finish(layer, step) ? GRAFT_OK : conv_out_of_memory(reason);
}

/* Whether the layer's output is the image, and nothing else, of a conv that comes next. */
static bool may_continue(const conv_layer *layer, const graft_step *step) {
    const size_t next = layer->end_node;
    const graft_tensor *value = layer->output.tensor;
    if (!feeds_next_alone(step, next - 1) || !is_op(step, next, "conv") || is_op(step, 0, "matmul"))
        return false;
    const graft_node *node = step->nodes[next];
    const bool depthwise = node->inputs[1]->shape[1] == 1;
    return node->inputs[0] == value && node->inputs[1] != value &&
           (depthwise || graft_element_count(value) >= MIN_CHAINED_ELEMENTS);
}

/* Cuts the layers into chains at the least cost, and keeps the first. */
static void choose_chain(conv_chain *chain, conv_layer *layers, size_t count, size_t workers) {
    double rest[LOOKAHEAD + 1] = {0};
    for (size_t first = count; first-- > 0;) {
        chain->tiling = simd_plan_layer(&layers[first], workers);
        chain->layer_count = 1;
        rest[first] = chain->tiling.cycles + rest[first + 1];
        for (size_t length = 2; length <= simd_min(MAX_CHAIN, count - first); length++) {
            const conv_tiling tiling = simd_plan_chain(&layers[first], length, workers);
            if (tiling.cycles + rest[first + length] >= rest[first])
                continue;
            rest[first] = tiling.cycles + rest[first + length];
            chain->tiling = tiling;
            chain->layer_count = length;
        }
    }
}

static void count_pieces(conv_chain *chain, graft_step *step) {
    const conv_layer *last = &chain->layers[chain->layer_count - 1];
    chain->block_count = 1;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        chain->blocks[axis] = simd_divide_up(last->axes[axis].out_size, chain->tiling.block[axis]);
        chain->block_count *= chain->blocks[axis];
    }
    chain->pieces = chain->block_count * chain->tiling.slices;
    const size_t parts = (size_t)fmin(ceil(chain->tiling.cycles / PART_CYCLES), MAX_PARTS);
    chain->pieces_per_part =
        simd_round_up(simd_divide_up(chain->pieces, parts), step->workers->count);
    for (size_t i = 0; i < chain->layer_count; i++)
        chain->packs = chain->packs || !chain->layers[i].weights.tensor->constant;
    step->part_count =
        (uint32_t)simd_divide_up(chain->pieces, chain->pieces_per_part) + chain->packs;
}

/* Operands are read through their strides, in whatever layout they have. */
static void choose_layouts(const conv_chain *chain, const graft_step *step) {
    const conv_layer *last = &chain->layers[chain->layer_count - 1];
    graft_tensor *output = last->output.tensor;
    if (is_op(step, 0, "matmul"))
        return;
    if (!(output->hints & GRAFT_HINT_PLAIN))
        graft_set_layout(output, GRAFT_LAYOUT_CHANNELS_LAST);
    output->flags |= GRAFT_TENSOR_STRIDED;
    chain->layers->source.operand.tensor->flags |= GRAFT_TENSOR_STRIDED;
}

/* Such as "winograd 4x4+depthwise". */
static void name_chain(conv_chain *chain) {
    static const char *const kinds[PRODUCT_KINDS] = {"direct", "depthwise", "dot"};
    for (size_t i = 0; i < chain->layer_count; i++) {
        const conv_layer *layer = &chain->layers[i];
        const size_t used = strlen(chain->name);
        char *end = chain->name + used;
        if (layer_is_transformed(layer))
            snprintf(end, sizeof chain->name - used, "%swinograd %zux%zu%s", i ? " + " : "",
                     layer->axes[AXIS_Y].method.tile, layer->axes[AXIS_X].method.tile,
                     layer->kind == PRODUCT_DOT ? " dot" : "");
        else
            snprintf(end, sizeof chain->name - used, "%s%s", i ? " + " : "", kinds[layer->kind]);
    }
}

static graft_status finish_chain(conv_chain *chain, graft_step *step, graft_reason *reason) {
    count_pieces(chain, step);
    choose_layouts(chain, step);
    name_chain(chain);
    step->kernel_name = chain->name;
    step->claimed = chain->layers[chain->layer_count - 1].end_node;
    step->workspace_bytes = simd_plan_workspace(chain, step->workers->count);
    if (!step->workspace_bytes)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the workspace would be too large");
    for (conv_layer *layer = chain->layers; layer < chain->layers + chain->layer_count; layer++) {
        if (layer_is_transformed(layer))
            step->accuracy = GRAFT_ACCURACY_WINOGRAD;
        const graft_status status =
            layer->weights.tensor->constant ? simd_pack_constant(layer, step, reason) : GRAFT_OK;
        if (status != GRAFT_OK)
            return status;
    }
    return GRAFT_OK;
}

graft_status simd_prepare_conv(const simd_form *form, graft_step *step, graft_reason *reason) {
    if (is_op(step, 0, "matmul") && simd_suits_matvec(step->nodes[0]))
        return simd_prepare_matvec(form, step, reason);
    conv_layer layers[LOOKAHEAD];
    const size_t node = simd_find_prologue(step);
    graft_status status = read_layer(layers, form, step, node, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_prologue(layers, step, node);
    size_t count = 1;
    for (; count < LOOKAHEAD && may_continue(&layers[count - 1], step); count++) {
        status = read_layer(&layers[count], form, step, layers[count - 1].end_node, reason);
        if (status == GRAFT_OUT_OF_MEMORY)
            return status;
        if (status != GRAFT_OK)
            break;
    }
    conv_chain *chain = simd_new_kernel(step, sizeof *chain, (simd_kernel){simd_run_chain}, reason);
    if (!chain)
        return GRAFT_OUT_OF_MEMORY;
    choose_chain(chain, layers, count, step->workers->count);
    if (!(chain->layers = step->allocate(step, chain->layer_count * sizeof *layers)))
        return conv_out_of_memory(reason);
    memcpy(chain->layers, layers, chain->layer_count * sizeof *layers);
    return finish_chain(chain, step, reason);
}
