#include "plan/offer.h"

#include "program/fold.h"

typedef struct offer {
    graft_step public; /* first, so that the plugin's calls find the rest */
    plan *planned;
    step *step;
    operand **last_link;
    uint32_t claimed;
    graft_reason pack_failure;
} offer;

static void *step_allocate(graft_step *public, size_t bytes) {
    offer *made = (offer *)public;
    void *memory = graft_region_block(&made->step->kernel_memory, bytes);
    made->planned->starved |= !memory;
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
    pack_request request = {made->planned->basis.order->runtime,
                            &found->constant->packs,
                            made->step->by->session,
                            false,
                            key,
                            key_bytes,
                            bytes,
                            fill,
                            argument};
    step *user = made->step;
    plan *planned = made->planned;
    user->packed_bytes += bytes;
    if (!user->location->device && user->packed_bytes > planned->pack_budget)
        return graft_fail(&made->pack_failure, GRAFT_OUT_OF_MEMORY, NULL,
                          "no memory for %zu bytes of packed weights", bytes);
    graft_status status =
        graft_pack(&request, &user->packs, &user->kernel_memory, packed, &made->pack_failure);
    planned->starved |= status != GRAFT_OK && !user->location->device;
    return status;
}

/* ---- The offer ---- */

static graft_layout layout_to_offer(const offer *made, const placement *user, const value *input) {
    const graft_row *row = graft_sized_at(made->step->by->session->answer.rows, (size_t)user->row);
    const location *at = made->step->location;
    const replica *nearest = residence_of(made->planned, input)->replicas;
    for (const replica *each = nearest; each; each = each->next)
        if (each->storage->location == at && nearest->storage->location != at)
            nearest = each;
    return nearest && (row->layouts & GRAFT_BIT(nearest->layout)) ? nearest->layout
                                                                  : GRAFT_LAYOUT_PLAIN;
}

static uint32_t hints_for(const offer *made, const operand *used) {
    const value *of = used->value;
    const value *base = viewed(of);
    const location *at = made->step->location;
    const replica *computed = residence_of(made->planned, base)->replicas;
    graft_dtype offered = used->tensor.dtype;
    uint32_t hints = at->device && !(at->has_ports && base->meets_caller) ? GRAFT_HINT_ALIGNED : 0;
    if (used->written ? offered != of->tensor.dtype && (of->meets_caller || of->needed_f32)
                      : computed && computed->dtype != offered)
        hints |= GRAFT_HINT_OTHER_FLOAT;
    if (used->written && of->needed_plain)
        hints |= GRAFT_HINT_PLAIN;
    if (used->written && (of->sensitivity & (OP_STEP | OP_POLE)))
        hints |= GRAFT_HINT_EXACT;
    return hints;
}

static operand *operand_for(offer *made, const placement *user, const value *of, bool written) {
    residence *place = residence_of(made->planned, of);
    if (place->offered)
        return place->offered;
    operand *added = NEW(&made->planned->memory, operand, 1);
    if (!added)
        return NULL;
    *added =
        (operand){.tensor = of->tensor, .value = of, .constant = of->constant, .written = written};
    graft_tensor *tensor = &added->tensor;
    if (user->as_f16 && tensor->dtype == GRAFT_F32) {
        tensor->dtype = GRAFT_F16;
        if (of->constant && !(added->constant = graft_constant_as_f16(of)))
            return NULL;
    }
    tensor->data = NULL;
    if (added->constant) {
        tensor->constant = added->constant->values;
        tensor->constant_id = added->constant->id;
    } else if (!written && user->node->op != &graft_op_convert) {
        graft_set_layout(tensor, layout_to_offer(made, user, of));
    }
    tensor->hints = hints_for(made, added);
    tensor->last_use = UINT32_MAX;
    *made->last_link = place->offered = added;
    made->last_link = &added->next;
    return added;
}

static void note_read(const offer *made, operand *read, size_t reader) {
    operand *source = residence_of(made->planned, viewed(read->value))->offered;
    read->direct_readers |= 1U << reader;
    if (!source || !source->written)
        return;
    read->tensor.view_of = source == read ? NULL : &source->tensor;
    source->tensor.readers |= 1U << reader;
    if (++source->uses == source->value->uses)
        source->tensor.last_use = (uint32_t)reader;
}

/* The plugin's own copy of a node, with operands for tensors. */
static const graft_node *show_node(offer *made, size_t index) {
    region *memory = &made->planned->memory;
    const placement *shown = made->step->nodes[index];
    const graft_node *bound = &shown->node->bound;
    graft_node *copy = graft_region_copy(memory, bound, sizeof *bound);
    graft_tensor **tensors = NEW(memory, graft_tensor *, bound->input_count + bound->output_count);
    if (!copy || !tensors)
        return NULL;
    copy->inputs = tensors;
    copy->outputs = tensors + bound->input_count;
    for (size_t i = 0; i < bound->input_count + bound->output_count; i++) {
        bool written = i >= bound->input_count;
        const value *of = (const value *)graft_tensor_at(bound, i);
        operand *used = of ? operand_for(made, shown, of, written) : NULL;
        if (of && !used)
            return NULL;
        tensors[i] = (graft_tensor *)used;
        if (written)
            used->writer = 1U << index;
        else if (used)
            note_read(made, used, index);
    }
    return copy;
}

/* ---- The answer ---- */

static void free_kernel_memory(step *of) {
    graft_packs_drop(of->packs);
    graft_region_clear(&of->kernel_memory);
}

static void release_kernel(const step *prepared) {
    const graft_plugin *plugin = prepared->by->plugin;
    if (plugin->release)
        plugin->release(prepared->kernel);
}

void graft_step_release(step *prepared) {
    release_kernel(prepared);
    free_kernel_memory(prepared);
}

void graft_offers_undo(plan *planned, const plan *before) {
    for (step *each = planned->prepared; each != before->prepared; each = each->prepared_before)
        graft_step_release(each);
    graft_region_rewind(&planned->memory, before->memory);
    *planned = *before;
}

static uint32_t first_nodes(size_t count) {
    return count < LONGEST_OFFER ? (1U << count) - 1 : UINT32_MAX;
}

static size_t highest_member(uint32_t nodes) {
    size_t index = 0;
    while (nodes >>= 1)
        index++;
    return index;
}

static bool is_claimed(const offer *made, const node *each) {
    for (size_t i = 0; i < made->public.node_count; i++)
        if (made->step->nodes[i]->node == each)
            return made->claimed >> i & 1;
    return false;
}

/* Whether every input is there already, or comes from a claimed node. */
static bool has_its_inputs(const offer *made) {
    for (const operand *each = made->step->operands; each; each = each->next) {
        const value *base = viewed(each->value);
        if ((each->direct_readers & made->claimed) && !each->constant &&
            !residence_of(made->planned, base)->replicas && !is_claimed(made, base->producer))
            return false;
    }
    return true;
}

/* The first node before `end` that is not claimed, and reads what a claimed one writes. */
static const node *find_early_reader(const offer *made, size_t end) {
    for (size_t at = made->step->position; at < end; at++) {
        const node *each = scheduled_at(made->planned, at)->node;
        for (size_t i = 0; !is_claimed(made, each) && i < each->bound.input_count; i++)
            if (input_of(each, i) && is_claimed(made, viewed(input_of(each, i))->producer))
                return each;
    }
    return NULL;
}

/* A step runs in the place of its first node if it can, and otherwise in that of its last. */
static graft_status check_claim(offer *made, graft_reason *reason) {
    const graft_step *answer = &made->public;
    if (!answer->claimed_nodes && (answer->claimed < 1 || answer->claimed > answer->node_count))
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it claimed %zu nodes of the %zu offered", answer->claimed,
                          answer->node_count);
    made->claimed = answer->claimed_nodes ? answer->claimed_nodes : first_nodes(answer->claimed);
    if (!(made->claimed & 1) || (made->claimed & ~first_nodes(answer->node_count)))
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it left out the first node, or claimed one that was not offered");
    if (made->claimed == 1 || has_its_inputs(made))
        return GRAFT_OK;
    size_t last = made->step->nodes[highest_member(made->claimed)]->node->position;
    const node *between = find_early_reader(made, last);
    made->step->position = last;
    return between ? graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                                "the node '%.200s' must run between those that it claimed",
                                between->bound.name)
                   : GRAFT_OK;
}

/* Its rows are those of the caller's buffer, which no `convert` knows of. */
static bool reorders_frame(const graft_node *shown) {
    return graft_is_op(shown, graft_op_pixels.name) &&
           graft_tensor_at(shown, (size_t)graft_attr_int(shown, "to_frame"))->layout !=
               GRAFT_LAYOUT_PLAIN;
}

static graft_status check_answer(offer *made, graft_reason *reason) {
    const graft_step *answer = &made->public;
    if (answer->accuracy == GRAFT_ACCURACY_TF32 && answer->precision != GRAFT_PRECISION_TF32)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it would use TF32, which was not asked for");
    /* With no room for packs, there is none for a workspace that the reference would do without. */
    const candidate *by = made->step->by;
    bool has_room = made->planned->pack_budget || by->location->device ||
                    (by->plugin->flags & GRAFT_PLUGIN_REFERENCE);
    if (answer->workspace_bytes > (has_room ? MAX_BYTES : 0))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "it asked for %zu bytes of workspace",
                          answer->workspace_bytes);
    for (const operand *each = made->step->operands; each; each = each->next)
        if ((uint32_t)each->tensor.layout > GRAFT_LAYOUT_CHANNELS_LAST)
            return graft_fail(reason, GRAFT_UNSUPPORTED, "layout", "it chose the unknown layout %d",
                              (int)each->tensor.layout);
    graft_status status = check_claim(made, reason);
    for (size_t i = 0; status == GRAFT_OK && i < answer->node_count; i++)
        if ((made->claimed >> i & 1) && reorders_frame(answer->nodes[i]))
            return graft_fail(reason, GRAFT_UNSUPPORTED, "layout", "it changed a frame's layout");
    return status;
}

/* The plugin is asked again with the bare node, so no report would show why it fused nothing. */
static void log_rejected_fusion(const offer *made, const graft_reason *why) {
    if (made->public.node_count > 1 && made->planned->basis.logs_choices)
        graft_log(made->planned->basis.order->runtime, GRAFT_LOG_INFO,
                  "node '%s': %s may not fuse: %s", made->public.nodes[0]->name,
                  made->step->by->name, why->text);
}

static graft_status prepare(offer *made, graft_reason *reason) {
    step *offered = made->step;
    *reason = (graft_reason){0};
    const heap *memory = made->planned->memory.heap;
    size_t refusals = memory->refusals;
    graft_status status = offered->by->plugin->prepare(offered->by->state, &made->public, reason);
    /* A plugin may also take scratch from the host's allocator. */
    made->planned->starved |= status == GRAFT_OUT_OF_MEMORY && memory->refusals != refusals;
    offered->kernel = made->public.kernel;
    if (status == GRAFT_OK && (status = check_answer(made, reason)) != GRAFT_OK) {
        log_rejected_fusion(made, reason);
        release_kernel(offered);
    }
    if (status == GRAFT_OK)
        return status;
    if (made->pack_failure.text[0])
        *reason = made->pack_failure;
    graft_reason_complete(reason, status);
    if (status == GRAFT_DEVICE_LOST)
        graft_location_fail(made->planned->basis.order, offered->location, status, reason);
    free_kernel_memory(offered);
    return status;
}

/* Leaves the step with the operands of its claimed nodes alone. */
static void keep_claimed_operands(const offer *made) {
    for (operand **link = &made->step->operands; *link;) {
        operand *each = *link;
        graft_tensor *tensor = &each->tensor;
        if (tensor->view_of && !(((const operand *)tensor->view_of)->writer & made->claimed))
            tensor->view_of = NULL;
        each->written = each->writer & made->claimed;
        each->is_internal = tensor->view_of || (each->written && tensor->last_use != UINT32_MAX &&
                                                !(tensor->readers & ~made->claimed));
        if (each->written || (each->direct_readers & made->claimed))
            link = &each->next;
        else
            *link = each->next;
    }
}

/* `claimed` has room for the offered nodes. */
static void take_answer(const offer *made, const graft_node **claimed) {
    const graft_step *answer = &made->public;
    step *accepted = made->step;
    size_t count = 0;
    keep_claimed_operands(made);
    for (size_t i = 0; i < answer->node_count; i++) {
        if (!(made->claimed >> i & 1))
            continue;
        claimed[count] = answer->nodes[i];
        accepted->nodes[count++] = accepted->nodes[i];
    }
    accepted->call = (graft_call){.size = sizeof accepted->call,
                                  .nodes = claimed,
                                  .node_count = count,
                                  .workers = answer->workers,
                                  .workspace.bytes = answer->workspace_bytes,
                                  .queue = answer->queue};
    accepted->part_count = answer->part_count ? answer->part_count : 1;
    accepted->accuracy = answer->accuracy;
    accepted->kernel_name = answer->kernel_name;
    accepted->recordable = answer->recordable;
    made->planned->pack_budget -= accepted->location->device ? 0 : accepted->packed_bytes;
    accepted->check = answer->check;
    step *before = accepted->prepared_before = made->planned->prepared;
    accepted->checked_before = before && !before->check ? before->checked_before : before;
    made->planned->prepared = accepted;
}

graft_status graft_offer(plan *planned, candidate *to, placement *const *nodes, size_t count,
                         bool insist, step **accepted, graft_reason *reason) {
    /* What was built for nodes that the plugin leaves is given back, or a long graph would keep
     * every node once for each offer that it was part of. */
    region *memory = &planned->memory;
    region marks[LONGEST_OFFER + 1] = {*memory};
    ASSERT(count >= 1 && count <= LONGEST_OFFER);
    step *offered = NEW(memory, step, 1);
    const graft_node **shown = NEW(memory, const graft_node *, 2 * count);
    placement **own_nodes = graft_region_copy(memory, nodes, count * sizeof(placement *));
    graft_status status = graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "out of memory");
    if (!offered || !shown || !own_nodes) {
        planned->starved = true;
        return status;
    }
    *offered = (step){.location = to->location,
                      .by = to,
                      .nodes = own_nodes,
                      .position = nodes[0]->node->position,
                      .kernel_memory.heap = memory->heap};
    offer made = {.public = {.size = sizeof made.public,
                             .host = &planned->basis.order->runtime->host,
                             .workers = &planned->basis.team->workers,
                             .nodes = shown,
                             .node_count = count,
                             .precision = planned->basis.options->precision,
                             .insist = insist,
                             .queue = to->location->native_queue,
                             .allocate = step_allocate,
                             .pack = step_pack,
                             .claimed = 1,
                             .lean = planned->lean},
                  .planned = planned,
                  .step = offered,
                  .last_link = &offered->operands};
    size_t built = 0;
    while (built < count && (shown[built] = show_node(&made, built)))
        marks[++built] = *memory;
    for (operand *each = offered->operands; each; each = each->next)
        residence_of(planned, each->value)->offered = NULL;
    planned->starved |= built < count;
    if (!planned->starved)
        status = prepare(&made, reason);
    if (status == GRAFT_OK) {
        take_answer(&made, shown + count);
        *accepted = offered;
    }
    graft_region_rewind(memory, marks[status == GRAFT_OK ? highest_member(made.claimed) + 1 : 0]);
    return status;
}
