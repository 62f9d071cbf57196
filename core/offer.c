/* Showing nodes to a plugin's prepare, and taking its answer. */
#include "executor.h"

typedef struct offer {
    graft_step public; /* first, so that the plugin's calls find the rest */
    graft_executor *executor;
    step *step;
    operand **last_link;
    graft_reason pack_failure;
} offer;

static void *step_allocate(graft_step *public, size_t bytes) {
    offer *made = (offer *)public;
    void *memory = graft_region_block(&made->step->kernel_memory, bytes);
    made->executor->plan.starved |= !memory;
    return memory ? memset(memory, 0, bytes) : NULL;
}

static graft_status step_pack(graft_step *public, const graft_tensor *tensor, const void *key,
                              size_t key_bytes, size_t bytes, graft_fill_fn *fill, void *argument,
                              graft_buffer *packed) {
    offer *made = (offer *)public;
    const operand *found = made->step->operands;
    while (found && (!found->constant || found->constant->id != tensor->constant_id))
        found = found->next;
    if (!found)
        return graft_fail(&made->pack_failure, GRAFT_UNSUPPORTED, "constant_weights",
                          "it tried to pack a tensor that is not a constant");
    pack_request request = {
        found->constant, made->step->by->session, false, key, key_bytes, bytes, fill, argument};
    step *user = made->step;
    plan *planned = &made->executor->plan;
    user->packed_bytes += bytes;
    if (!user->site->device && user->packed_bytes > planned->pack_budget)
        return graft_fail(&made->pack_failure, GRAFT_OUT_OF_MEMORY, NULL,
                          "no memory for %zu bytes of packed weights", bytes);
    graft_status status =
        graft_pack(&request, &user->packs, &user->kernel_memory, packed, &made->pack_failure);
    planned->starved |= status != GRAFT_OK && !user->site->device;
    return status;
}

static graft_layout layout_to_offer(const offer *made, const node *user, const value *input) {
    const graft_row *row = graft_sized_at(made->step->by->session->answer.rows, (size_t)user->row);
    const form *nearest = input->forms;
    for (const form *each = nearest; each; each = each->next)
        if (each->storage->site == made->step->site && nearest->storage->site != made->step->site)
            nearest = each;
    return nearest && (row->layouts & GRAFT_BIT(nearest->layout)) ? nearest->layout
                                                                  : GRAFT_LAYOUT_PLAIN;
}

static bool meets_other_float(const value *of, graft_dtype offered, bool written) {
    if (written)
        return offered != of->tensor.dtype && (of->meets_caller || of->needed_f32);
    return !of->constant && of->forms && of->forms->dtype != offered;
}

static operand *operand_for(offer *made, const node *user, value *of, bool written) {
    if (of->offered)
        return of->offered;
    operand *added = NEW(&made->executor->plan.memory, operand, 1);
    if (!added)
        return NULL;
    *added =
        (operand){.tensor = of->tensor, .value = of, .constant = of->constant, .written = written};
    graft_tensor *tensor = &added->tensor;
    if (user->as_f16 && tensor->dtype == GRAFT_F32) {
        tensor->dtype = GRAFT_F16;
        if (of->constant &&
            !(added->constant = graft_constant_as_f16(&made->executor->program, of)))
            return NULL;
    }
    tensor->data = NULL;
    if (added->constant) {
        tensor->constant = added->constant->values;
        tensor->constant_id = added->constant->id;
    } else if (!written && !graft_is_op(&user->bound, "convert")) {
        graft_set_layout(tensor, layout_to_offer(made, user, of));
    }
    const site *at = made->step->site;
    if (at->device && !(at->has_ports && viewed(of)->meets_caller))
        tensor->hints |= GRAFT_HINT_ALIGNED;
    if (meets_other_float(viewed(of), tensor->dtype, written))
        tensor->hints |= GRAFT_HINT_OTHER_FLOAT;
    if (written && of->needed_plain)
        tensor->hints |= GRAFT_HINT_PLAIN;
    if (written && (of->sensitivity & (OP_STEP | OP_POLE)))
        tensor->hints |= GRAFT_HINT_EXACT;
    size_t last_use = of->needed_until - made->step->nodes[0]->position;
    bool ends_here = of->needed_until != NONE && of->readers && last_use < made->public.node_count;
    tensor->last_use = written && ends_here ? (uint32_t)last_use : UINT32_MAX;
    *made->last_link = of->offered = added;
    made->last_link = &added->next;
    return added;
}

/* The plugin's own copy of a node, with operands for tensors. */
static const graft_node *show_node(offer *made, const node *shown) {
    region *memory = &made->executor->plan.memory;
    const graft_node *bound = &shown->bound;
    graft_node *copy = graft_region_copy(memory, bound, sizeof *bound);
    graft_tensor **tensors = NEW(memory, graft_tensor *, bound->input_count + bound->output_count);
    if (!copy || !tensors)
        return NULL;
    copy->inputs = tensors;
    copy->outputs = tensors + bound->input_count;
    for (size_t i = 0; i < bound->input_count + bound->output_count; i++) {
        bool written = i >= bound->input_count;
        value *of = (value *)(written ? bound->outputs[i - bound->input_count] : bound->inputs[i]);
        if (of && !(tensors[i] = (graft_tensor *)operand_for(made, shown, of, written)))
            return NULL;
    }
    return copy;
}

static void free_kernel_memory(step *of) {
    graft_packs_drop(of->packs);
    graft_region_clear(&of->kernel_memory);
}

static void release_kernel(const step *prepared) {
    const graft_plugin *plugin = plugin_of(prepared->by->backend);
    if (plugin->release)
        plugin->release(prepared->kernel);
}

void graft_step_release(step *prepared) {
    release_kernel(prepared);
    free_kernel_memory(prepared);
}

static graft_status check_answer(const offer *made, graft_reason *reason) {
    const graft_step *answer = &made->public;
    if (answer->claimed < 1 || answer->claimed > answer->node_count)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it claimed %zu nodes of the %zu offered", answer->claimed,
                          answer->node_count);
    if (answer->accuracy == GRAFT_ACCURACY_TF32 && answer->precision != GRAFT_PRECISION_TF32)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it would use TF32, which was not asked for");
    if (answer->workspace_bytes > (size_t)MAX_ELEMENTS)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "it asked for %zu bytes of workspace",
                          answer->workspace_bytes);
    for (const operand *each = made->step->operands; each; each = each->next)
        if ((uint32_t)each->tensor.layout > GRAFT_LAYOUT_CHANNELS_LAST)
            return graft_fail(reason, GRAFT_UNSUPPORTED, "layout", "it chose the unknown layout %d",
                              (int)each->tensor.layout);
    return GRAFT_OK;
}

static graft_status prepare(offer *made, graft_reason *reason) {
    step *offered = made->step;
    *reason = (graft_reason){0};
    graft_status status =
        plugin_of(offered->by->backend)->prepare(offered->by->state, &made->public, reason);
    offered->kernel = made->public.kernel;
    if (status == GRAFT_OK && (status = check_answer(made, reason)) != GRAFT_OK)
        release_kernel(offered);
    if (status == GRAFT_OK)
        return status;
    if (made->pack_failure.text[0])
        *reason = made->pack_failure;
    graft_reason_complete(reason, status);
    if (status == GRAFT_DEVICE_LOST)
        graft_site_fail(made->executor, offered->site, status, reason);
    free_kernel_memory(offered);
    return status;
}

static void take_answer(const offer *made) {
    const graft_step *answer = &made->public;
    step *accepted = made->step;
    accepted->call = (graft_call){.size = sizeof accepted->call,
                                  .nodes = answer->nodes,
                                  .node_count = answer->claimed,
                                  .workers = answer->workers,
                                  .workspace.bytes = answer->workspace_bytes,
                                  .queue = answer->queue};
    accepted->part_count = answer->part_count ? answer->part_count : 1;
    accepted->accuracy = answer->accuracy;
    accepted->kernel_name = answer->kernel_name;
    accepted->recordable = answer->recordable;
    made->executor->plan.pack_budget -= accepted->site->device ? 0 : accepted->packed_bytes;
    accepted->check = answer->check;
    step *before = accepted->prepared_before = made->executor->plan.prepared;
    accepted->checked_before = before && !before->check ? before->checked_before : before;
    made->executor->plan.prepared = accepted;
}

graft_status graft_offer(graft_executor *executor, candidate *to, node *const *nodes, size_t count,
                         bool insist, step **accepted, graft_reason *reason) {
    /* What was built for nodes that the plugin leaves is given back, or a long graph would keep
     * every node once for each offer that it was part of. */
    region *memory = &executor->plan.memory;
    region marks[LONGEST_OFFER + 1] = {*memory};
    operand **ends[LONGEST_OFFER + 1] = {0};
    step *offered = NEW(memory, step, 1);
    const graft_node **shown = NEW(memory, const graft_node *, count);
    node **own_nodes = graft_region_copy(memory, nodes, count * sizeof(node *));
    graft_status status = graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "out of memory");
    if (!offered || !shown || !own_nodes) {
        executor->plan.starved = true;
        return status;
    }
    *offered =
        (step){.site = to->site, .by = to, .nodes = own_nodes, .kernel_memory.heap = memory->heap};
    offer made = {.public = {.size = sizeof made.public,
                             .host = &executor->runtime->host,
                             .workers = &executor->crew.workers,
                             .nodes = shown,
                             .node_count = count,
                             .precision = executor->options.precision,
                             .insist = insist,
                             .queue = to->site->native_queue,
                             .allocate = step_allocate,
                             .pack = step_pack,
                             .claimed = 1,
                             .lean = executor->plan.lean},
                  .executor = executor,
                  .step = offered,
                  .last_link = &offered->operands};
    size_t built = 0;
    while (built < count && (shown[built] = show_node(&made, nodes[built]))) {
        marks[++built] = *memory;
        ends[built] = made.last_link;
    }
    for (operand *each = offered->operands; each; each = each->next)
        each->value->offered = NULL;
    executor->plan.starved |= built < count;
    if (!executor->plan.starved)
        status = prepare(&made, reason);
    size_t claimed = status == GRAFT_OK ? made.public.claimed : 0;
    if (ends[claimed]) {
        *ends[claimed] = NULL;
        take_answer(&made);
        *accepted = offered;
    }
    graft_region_rewind(memory, marks[claimed]);
    return status;
}
