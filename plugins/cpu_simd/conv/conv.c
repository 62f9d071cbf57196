/* From an offer to a chain of layers. */
#include "conv.h"

#include "chain.h"
#include "cost.h"
#include "draft.h"
#include "guard.h"
#include "matvec.h"
#include "rules.h"
#include "shuffle.h"
#include "small.h"

enum {
    LOOKAHEAD = 5,         /* layers among which the first chain is chosen */
    PART_CYCLES = 1 << 20, /* about a third of a millisecond */
    MAX_PARTS = 1 << 16,
    /* A smaller value stays in the cache between steps anyway. */
    MIN_CHAINED_ELEMENTS = 1 << 15
};

bool simd_leads_to_conv(const graft_step *step) {
    const graft_node *node = step->nodes[simd_skip_dequantize(step, 0)];
    if (node_is(node, "matmul"))
        return simd_is_float(node->outputs[0]->dtype);
    return node_is(node, "conv") || simd_is_sliding_pool(step->nodes[0]) ||
           simd_find_prologue(step) > 0;
}

static bool is_matmul(const graft_step *step) {
    return node_is(step->nodes[simd_skip_dequantize(step, 0)], "matmul");
}

/* The layers among which a step's chain is chosen. */
typedef struct layer_list {
    const simd_isa *isa;
    conv_draft draft;
    graft_step *step; /* the draft's */
    graft_reason *reason;
    conv_planner *planner;
    conv_layer layers[LOOKAHEAD + 1];
    pointwise_op prologue[MAX_POINTWISE], epilogues[LOOKAHEAD][MAX_POINTWISE];
    double cycles[LOOKAHEAD + 1]; /* of each as a step of its own */
    conv_tiling first_tiling;
    size_t count;
} layer_list;

static double step_cycles(const layer_list *list, size_t last, conv_tiling tiling) {
    return tiling.cycles + simd_exchange_cycles(&list->layers[last], list->step->workers->count);
}

static void add_planned(layer_list *list, conv_tiling tiling) {
    if (list->count == 0)
        list->first_tiling = tiling;
    list->cycles[list->count] = step_cycles(list, list->count, tiling);
    list->count++;
}

/* Plans the layer just past the list's end and adds it, with its phases merged if that is faster.
 */
static graft_status add_layer(layer_list *list) {
    const conv_tiling never_alone = {.cycles = INFINITY};
    conv_layer *layer = &list->layers[list->count];
    /* A depthwise layer takes each panel of the one before as it comes. */
    if (list->count && layer->kind == PRODUCT_DEPTHWISE && layer[-1].kind != PRODUCT_DOT &&
        layer[-1].groups == 1 && layer[-1].columns == layer->columns) {
        layer->panels = layer[-1].panels;
        layer->panel_columns = layer[-1].panel_columns;
    }
    const bool may_merge = !layer_is_shuffle(layer) && simd_may_merge_phases(layer);
    const conv_tiling alone =
        layer_is_shuffle(layer) ? never_alone : simd_plan_layer(list->planner, layer);
    if (may_merge) {
        conv_layer pair[2];
        const graft_status status = simd_merge_phases(layer, pair, list->step, list->reason);
        if (status != GRAFT_OK)
            return status;
        simd_plan_layer(list->planner, pair);
        if (simd_merge_is_sound(pair) &&
            simd_plan_chain(list->planner, pair, 2).cycles < alone.cycles) {
            memcpy(layer, pair, sizeof pair);
            add_planned(list, never_alone);
            add_planned(list, never_alone);
            return GRAFT_OK;
        }
    }
    add_planned(list, alone);
    return GRAFT_OK;
}

/* Takes in the nodes from `first` up to the layer's own, which dequantise its constants. The bias
 * lasts only as long as the draft, but always moves into the layer's finish. */
static bool read_constants(conv_layer *layer, graft_step *step, size_t first, size_t node,
                           graft_tensor **bias) {
    if (!layer_has_weights(layer))
        return true;
    const graft_node *writer = simd_find_writer(step, first, node, layer->weights.tensor);
    if (writer)
        simd_take_dequantize(layer, writer);
    writer = simd_find_writer(step, first, node, *bias);
    return !writer || (*bias = simd_dequantize_whole(layer->isa, writer, step));
}

static graft_status read_layer(layer_list *list, size_t first) {
    graft_step *step = list->step;
    const size_t node = simd_skip_dequantize(step, first);
    conv_layer *layer = &list->layers[list->count];
    const bool shuffles = node_is(step->nodes[node], "depth_to_space");
    *layer = (conv_layer){.isa = list->isa,
                          .source.prologue.ops = list->prologue,
                          .epilogue.ops = list->epilogues[list->count]};
    const graft_status status = (shuffles ? simd_shuffle_from_node : simd_layer_from_node)(
        layer, step->nodes[node], step, list->reason);
    if (status != GRAFT_OK)
        return status;
    layer->source.from_layer = list->count > 0;
    if (list->count == 0)
        simd_fuse_prologue(layer, step, first);
    graft_tensor *bias = graft_node_input(step->nodes[node], 2);
    if (!read_constants(layer, step, first, node, &bias))
        return conv_out_of_memory(list->reason);
    simd_fuse_epilogue(layer, step, node, bias);
    if (layer_has_weights(layer))
        simd_apply_rules(layer, step->nodes[node]);
    if (!shuffles && !simd_extract_finish(layer, step))
        return conv_out_of_memory(list->reason);
    return add_layer(list);
}

/* Whether the layer's output is the image, and nothing else, of a layer that could come next. */
static bool may_continue(const conv_layer *layer, const graft_step *step) {
    const size_t next = simd_skip_dequantize(step, layer->end_node);
    const graft_tensor *value = layer->output.tensor;
    if (value->last_use != next || is_matmul(step) || step->nodes[next]->inputs[0] != value)
        return false;
    if (node_is(step->nodes[next], "depth_to_space"))
        return !layer_is_shuffle(layer);
    if (!node_is(step->nodes[next], "conv"))
        return simd_is_sliding_pool(step->nodes[next]);
    const graft_tensor *weights = step->nodes[next]->inputs[1];
    return weights != value && graft_node_input(step->nodes[next], 2) != value &&
           (weights->shape[1] == 1 || graft_element_count(value) >= MIN_CHAINED_ELEMENTS);
}

/* No chain holds two transformed layers, so what follows them cannot change the first chain. */
static bool ends_in_a_cut(const layer_list *list) {
    const conv_layer *last = &list->layers[list->count - 1];
    return list->count > 1 && layer_is_transformed(last) && layer_is_transformed(last - 1);
}

/* Cuts the layers into chains at the least cost, and keeps the first. */
static void choose_chain(conv_chain *chain, const layer_list *list) {
    double rest[LOOKAHEAD + 2] = {0};
    for (size_t first = list->count; first-- > 0;) {
        chain->tiling = list->first_tiling;
        chain->layer_count = 1;
        rest[first] = list->cycles[first] + rest[first + 1];
        const size_t longest =
            layer_is_shuffle(&list->layers[first]) ? 0 : simd_min(MAX_CHAIN, list->count - first);
        for (size_t length = 2; length <= longest; length++) {
            if (rest[first + length] == INFINITY)
                continue;
            const conv_tiling tiling = simd_plan_chain(list->planner, &list->layers[first], length);
            const double cycles =
                step_cycles(list, first + length - 1, tiling) + rest[first + length];
            if (cycles >= rest[first])
                continue;
            rest[first] = cycles;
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
    const bool one_block = chain->layer_count == 1 && chain->block_count == 1;
    chain->shares_inputs =
        one_block && chain->tiling.slices > last->groups && slices_share_inputs(last);
    chain->pieces_pack = one_block && layer_packs_each_run(last);
    for (size_t i = 0; i < chain->layer_count && chain->block_count > step->workers->count; i++)
        chain->fetches = chain->fetches || layer_fetches_ahead(&chain->layers[i]);
    const size_t parts = (size_t)fmin(ceil(chain->tiling.cycles / PART_CYCLES), MAX_PARTS);
    chain->pieces_per_part =
        simd_round_up(simd_divide_up(chain->pieces, parts), step->workers->count);
    for (size_t i = 0; i < chain->layer_count && !chain->pieces_pack; i++)
        chain->packs = chain->packs || layer_packs_each_run(&chain->layers[i]);
    step->part_count =
        (uint32_t)simd_divide_up(chain->pieces, chain->pieces_per_part) + chain->packs;
}

/* Operands are read through their strides, in whatever layout they have. */
static void choose_layouts(const conv_chain *chain, const graft_step *step) {
    const conv_layer *last = &chain->layers[chain->layer_count - 1];
    graft_tensor *output = last->output.tensor;
    if (is_matmul(step))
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
                     layer->kind == PRODUCT_DOT ? " dot"
                     : layer->paired            ? " paired"
                                                : "");
        else
            snprintf(end, sizeof chain->name - used, "%s%s", i ? " + " : "",
                     layer_is_shuffle(layer)  ? "shuffle"
                     : layer->paired          ? "paired"
                     : layer_is_pool(layer)   ? "pool"
                     : layer_is_narrow(layer) ? "narrow"
                                              : kinds[layer->kind]);
    }
}

/* Padding and transforms enlarge the weights, which in a 32-bit program may wrap their size. */
static bool packs_fit(const conv_chain *chain) {
    double floats = 0;
    for (const conv_layer *layer = chain->layers; layer < chain->layers + chain->layer_count;
         layer++)
        floats += (double)layer_set_count(layer) * (double)layer_slots(layer) *
                  (double)(layer->groups * layer->depth) * (double)layer->packed_columns;
    return floats * sizeof(float) < (double)PTRDIFF_MAX;
}

/* One panel of weights serves them all. */
static bool weigh_mean(conv_layer *layer, graft_step *step) {
    const size_t count = layer_slots(layer) * layer->panel_columns;
    float *weights = step->allocate(step, count * sizeof *weights);
    for (size_t i = 0; weights && i < count; i++)
        weights[i] = 1 / (float)layer_slots(layer);
    return (layer->packed = weights) != NULL;
}

static graft_status finish_chain(conv_chain *chain, graft_step *step, graft_reason *reason) {
    if (!packs_fit(chain))
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "its packed weights would be too large");
    count_pieces(chain, step);
    choose_layouts(chain, step);
    name_chain(chain);
    step->kernel_name = chain->name;
    step->claimed = chain->layers[chain->layer_count - 1].end_node;
    step->workspace_bytes = simd_plan_workspace(chain, step->workers->count);
    if (!step->workspace_bytes)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the workspace would be too large");
    for (conv_layer *layer = chain->layers; layer < chain->layers + chain->layer_count; layer++) {
        if (layer_is_transformed(layer) || layer->paired)
            step->accuracy = GRAFT_ACCURACY_WINOGRAD;
        if (layer_is_transformed(layer) && !simd_prepare_guard(layer, step))
            return conv_out_of_memory(reason);
        if (layer_is_pool(layer) && layer->slide != SLIDE_MAX && !weigh_mean(layer, step))
            return conv_out_of_memory(reason);
        if (!layer_has_weights(layer) || layer_packs_each_run(layer))
            continue;
        const graft_status status = simd_pack_constant(layer, step, reason);
        if (status != GRAFT_OK)
            return status;
    }
    return GRAFT_OK;
}

static graft_status prepare_chain(layer_list *list, graft_step *step) {
    graft_status status =
        read_layer(list, node_is(step->nodes[0], "pool") ? 0 : simd_find_prologue(step));
    while (status == GRAFT_OK && list->count < LOOKAHEAD && !ends_in_a_cut(list) &&
           may_continue(&list->layers[list->count - 1], step))
        status = read_layer(list, list->layers[list->count - 1].end_node);
    if (!list->count || status == GRAFT_OUT_OF_MEMORY)
        return status;
    conv_chain *chain =
        simd_new_kernel(step, sizeof *chain, (simd_kernel){simd_run_chain}, list->reason);
    if (!chain)
        return GRAFT_OUT_OF_MEMORY;
    choose_chain(chain, list);
    if (!(chain->layers = simd_keep_layers(list->layers, chain->layer_count, step)))
        return conv_out_of_memory(list->reason);
    return finish_chain(chain, step, list->reason);
}

graft_status simd_prepare_conv(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    graft_status plain;
    if (node_is(step->nodes[0], "matmul") && simd_try_plain_matmul(isa, step, &plain, reason))
        return plain;
    const graft_host *host = step->host;
    layer_list *list = host->allocate(host, sizeof *list); /* too large for a fiber's stack */
    conv_planner *planner = simd_new_planner(step);
    graft_status status = list && planner ? GRAFT_OK : conv_out_of_memory(reason);
    if (list && planner) {
        list->isa = isa;
        list->step = &list->draft.step;
        list->reason = reason;
        list->planner = planner;
        simd_begin_draft(&list->draft, step);
        status = prepare_chain(list, step);
        simd_end_draft(&list->draft);
    }
    host->release(host, planner);
    host->release(host, list);
    return status;
}
