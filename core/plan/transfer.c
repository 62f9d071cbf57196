#include "plan/transfer.h"

#include "plan/arena.h"
#include "plan/select.h"
#include "program/sliding.h"

static storage *new_storage(plan *planned, location *at, size_t bytes) {
    storage *made = NEW(&planned->memory, storage, 1);
    if (!made || !graft_list_add(&planned->storages, &planned->memory, made))
        return NULL;
    *made = (storage){.location = at, .bytes = bytes, .port = NONE, .first_step = NONE};
    return made;
}

static replica *add_replica(plan *planned, const value *of, const graft_tensor *as, storage *in) {
    replica *made = in ? NEW(&planned->memory, replica, 1) : NULL;
    if (!made)
        return NULL;
    *made = (replica){NULL, as->layout, as->dtype, in};
    replica **link = &residence_of(planned, of)->replicas;
    while (*link)
        link = &(*link)->next;
    return *link = made;
}

static graft_tensor tensor_as(const value *of, graft_layout layout, graft_dtype dtype) {
    graft_tensor tensor = graft_tensor_make(dtype, of->tensor.rank, of->tensor.shape);
    graft_set_layout(&tensor, layout);
    return tensor;
}

/* `to` may be NULL, if memory ran out for it. */
static bool add_copy(plan *planned, const value *of, const graft_tensor *as, storage *from,
                     storage *to) {
    step *added = NEW(&planned->memory, step, 1);
    operand *operands = NEW(&planned->memory, operand, 2);
    if (!added || !operands || !to || !graft_list_add(&planned->steps, &planned->memory, added))
        return false;
    operands[0] = (operand){*as, &operands[1], of, .storage = from};
    operands[1] = (operand){*as, NULL, of, .storage = to, .written = true};
    from->dense_users++;
    to->dense_users++;
    *added = (step){.operands = operands,
                    .part_count = 1,
                    .location = from->location->device ? from->location : to->location};
    return true;
}

static replica *need(plan *planned, const value *of, location *at, const graft_tensor *as,
                     fault *raised);

static replica *copy_to(plan *planned, const value *of, replica *from, location *at,
                        const graft_tensor *as, fault *raised) {
    if (from->storage->location->device && at->device &&
        !(from = need(planned, of, &planned->basis.order->host, as, raised)))
        return NULL;
    storage *target = new_storage(planned, at, graft_tensor_bytes(as));
    return add_copy(planned, of, as, from->storage, target) ? add_replica(planned, of, as, target)
                                                            : NULL;
}

/* A `convert` node, and all that it points at. It reads and writes stand-ins for the value, each
 * with the one replica that is meant. */
typedef struct conversion {
    node node;
    placement placement;
    added_value ends[2];
    graft_tensor *tensors[2];
} conversion;

static replica *convert(plan *planned, const value *of, const replica *from, const location *at,
                        const graft_tensor *as, fault *raised) {
    size_t name_bytes = strlen(of->name) + sizeof "/convert";
    conversion *made = NEW(&planned->memory, conversion, 1);
    char *name = NEW(&planned->memory, char, name_bytes);
    if (!made || !name)
        return NULL;
    graft_append(name, name_bytes, "%s/convert", of->name);
    for (int i = 0; i < 2; i++) {
        made->ends[i].value = (value){.tensor = i ? tensor_as(of, as->layout, as->dtype)
                                                  : tensor_as(of, from->layout, from->dtype),
                                      .name = of->name,
                                      .index = NONE,
                                      .meets_caller = viewed(of)->meets_caller};
        made->tensors[i] = &made->ends[i].value.tensor;
    }
    made->node = (node){.bound = {sizeof(graft_node), name, graft_op_convert.name, made->tensors, 1,
                                  made->tensors + 1, .output_count = 1},
                        .origin = NONE,
                        .index = NONE,
                        .op = &graft_op_convert};
    made->placement.node = &made->node;
    if (!add_replica(planned, &made->ends[0].value, made->tensors[0], from->storage))
        return NULL;
    step *chosen = graft_select(planned, &made->placement,
                                (const location *[]){from->storage->location, at}, raised);
    if (!chosen || !graft_step_join(planned, chosen, raised))
        return NULL;
    /* The value may have been copied to where it was converted. */
    for (const replica *copy = made->ends[0].residence.replicas->next; copy; copy = copy->next)
        if (!add_replica(planned, of, made->tensors[0], copy->storage))
            return NULL;
    return add_replica(planned, of, as, made->ends[1].residence.replicas->storage);
}

/* A view gets its first replica when it is first needed, from the plain one of what it views. */
static replica *open_view(plan *planned, const value *view, fault *raised) {
    const value *base = viewed(view);
    const replica *computed = residence_of(planned, base)->replicas;
    ASSERT(computed); /* a step joins after those that it reads */
    graft_tensor plain = tensor_as(base, GRAFT_LAYOUT_PLAIN, computed->dtype);
    const replica *source = need(planned, base, computed->storage->location, &plain, raised);
    if (source)
        source->storage->dense_users++;
    return source ? add_replica(planned, view, &plain, source->storage) : NULL;
}

/* It calls itself for a view's base and for a stop on the host, so never more than a few deep. */
static replica *need(plan *planned, const value *of, location *at, const graft_tensor *as,
                     fault *raised) {
    replica *first = residence_of(planned, of)->replicas;
    if (!first && !(first = open_view(planned, of, raised)))
        return NULL;
    replica *alike = NULL;
    replica *nearest = first;
    for (replica *each = first; each; each = each->next) {
        graft_tensor held = tensor_as(of, each->layout, each->dtype);
        bool same = each->dtype == as->dtype && graft_same_order(&held, as->strides);
        if (same && (!alike || each->storage->location == at))
            alike = each;
        /* What has been narrowed to f16 is no source of f32. */
        if (each->storage->location == at && nearest->storage->location != at &&
            (each->dtype == first->dtype || each->dtype == as->dtype))
            nearest = each;
    }
    /* A conversion on the spot is cheaper than a copy between devices. */
    if (!alike || (alike->storage->location != at && nearest->storage->location == at &&
                   nearest->dtype == as->dtype))
        alike = convert(planned, of, nearest, at, as, raised);
    return !alike || alike->storage->location == at ? alike
                                                    : copy_to(planned, of, alike, at, as, raised);
}

static void fill_in_layout(void *argument, void *memory) {
    graft_tensor to = *(const graft_tensor *)argument;
    graft_tensor from = graft_tensor_make(to.dtype, to.rank, to.shape);
    to.data = memory;
    from.data = (void *)to.constant;
    graft_dense_copy(&to, &from);
}

/* A constant that a run reads is used as it is, or else packed for its device and layout. */
static storage *constant_storage(plan *planned, step *user, operand *read) {
    graft_tensor *tensor = &read->tensor;
    storage *made = new_storage(planned, user->location, graft_tensor_bytes(tensor));
    if (!made)
        return NULL;
    made->is_constant = true;
    made->fixed = (graft_buffer){.handle = (void *)tensor->constant, .bytes = made->bytes};
    if (!user->location->device && tensor->layout == GRAFT_LAYOUT_PLAIN)
        return made;
    graft_reason why = {0};
    pack_request request = {planned->basis.order->runtime,
                            &read->constant->packs,
                            user->by->session,
                            true,
                            &tensor->layout,
                            sizeof tensor->layout,
                            made->bytes,
                            fill_in_layout,
                            tensor};
    graft_status status =
        graft_pack(&request, &user->packs, &user->kernel_memory, &made->fixed, &why);
    user->packed_bytes += made->bytes;
    if (status != GRAFT_OK && user->location->device)
        graft_location_fail(planned->basis.order, user->location, status, &why);
    return status == GRAFT_OK ? made : NULL;
}

static bool supply(plan *planned, step *user, operand *read, fault *raised) {
    if (read->constant && (read->tensor.flags & GRAFT_TENSOR_PACKED) && user->location->device)
        return true;
    if (read->constant)
        return (read->storage = constant_storage(planned, user, read));
    const replica *found = need(planned, read->value, user->location, &read->tensor, raised);
    if (!found)
        return false;
    read->storage = found->storage;
    read->needs_dense = !(read->tensor.flags & GRAFT_TENSOR_STRIDED);
    /* Two layouts agree only while it is dense, even if this reader is then dropped. */
    read->storage->dense_users +=
        (size_t)read->needs_dense + (found->layout != read->tensor.layout);
    return true;
}

bool graft_step_join(plan *planned, step *joining, fault *raised) {
    for (operand *each = joining->operands; each; each = each->next) {
        graft_tensor *tensor = &each->tensor;
        graft_set_layout(tensor, tensor->layout);
        if (each->is_internal)
            continue;
        if (!each->written && !supply(planned, joining, each, raised))
            return false;
        if (!each->written)
            continue;
        each->storage = new_storage(planned, joining->location, graft_tensor_bytes(tensor));
        if (!add_replica(planned, each->value, tensor, each->storage))
            return false;
        each->needs_dense = !(tensor->flags & GRAFT_TENSOR_STRIDED);
        each->storage->dense_users += each->needs_dense;
    }
    size_t workspace_bytes = joining->call.workspace.bytes;
    if (workspace_bytes &&
        !(joining->workspace = new_storage(planned, joining->location, workspace_bytes)))
        return false;
    return graft_list_add(&planned->steps, &planned->memory, joining);
}

/* Whether only a copy touches the caller's memory. Verification copies whole storages, and must
 * leave the bytes between a frame's rows alone. */
static bool is_kept_apart(const plan *planned, size_t port) {
    const graft_binding *binding = &planned->basis.program->bindings[port];
    return (planned->basis.options->verify && binding->pixels) || binding->image ||
           pads_tensors(planned->basis.port_locations[port]->device);
}

static storage *port_storage(plan *planned, size_t port) {
    storage *made = new_storage(planned, planned->basis.port_locations[port],
                                planned->basis.program->ports[port].bytes);
    if (made)
        made->port = port;
    return made;
}

bool graft_window_join(plan *planned, const node *concat, fault *raised) {
    const value *block = input_of(concat, 1);
    const value *window = output_of(concat);
    graft_layout layout = graft_window_layout(concat);
    graft_tensor added = tensor_as(block, layout, block->tensor.dtype);
    graft_tensor whole = tensor_as(window, layout, window->tensor.dtype);
    storage *kept = port_storage(planned, concat->window_port);
    storage *end = kept ? new_storage(planned, kept->location, graft_tensor_bytes(&added)) : NULL;
    const replica *found = end ? need(planned, block, kept->location, &added, raised) : NULL;
    if (!found)
        return false;
    kept->bytes = graft_tensor_bytes(&whole);
    end->parent = kept;
    end->offset = kept->bytes - end->bytes;
    return add_copy(planned, block, &added, found->storage, end) &&
           add_replica(planned, window, &whole, kept);
}

bool graft_ports_enter(plan *planned) {
    for (size_t i = 0; i < planned->basis.program->input_count; i++) {
        const value *input = planned->basis.program->port_values[i];
        if (input->constant)
            continue;
        storage *given = port_storage(planned, i);
        storage *read = given && is_kept_apart(planned, i)
                            ? new_storage(planned, given->location, given->bytes)
                            : given;
        if ((read != given && !add_copy(planned, input, &input->tensor, given, read)) ||
            !add_replica(planned, input, &input->tensor, read))
            return false;
    }
    return true;
}

static storage *final_storage(plan *planned, const value *output, location *at, fault *raised) {
    if (!output->constant) {
        const replica *found = need(planned, output, at, &output->tensor, raised);
        return found ? found->storage : NULL;
    }
    storage *fixed =
        new_storage(planned, &planned->basis.order->host, graft_tensor_bytes(&output->tensor));
    if (fixed) {
        fixed->is_constant = true;
        fixed->fixed =
            (graft_buffer){.handle = (void *)output->constant->values, .bytes = fixed->bytes};
    }
    return fixed;
}

static bool deliver(plan *planned, size_t index, fault *raised) {
    const value *output = planned->basis.program->port_values[index];
    location *at = planned->basis.port_locations[index];
    storage *result = final_storage(planned, output, at, raised);
    if (!result)
        return false;
    /* Usually the step that computes an output writes straight into the caller's buffer. */
    if (result->port == NONE && !result->is_constant && !graft_guard_bytes(planned) &&
        !is_kept_apart(planned, index)) {
        result->port = index;
        return true;
    }
    return add_copy(planned, output, &output->tensor, result, port_storage(planned, index));
}

bool graft_ports_leave(plan *planned, fault *raised) {
    for (size_t i = planned->basis.program->input_count; i < planned->basis.program->port_count;
         i++)
        if (graft_tensor_bytes(&planned->basis.program->port_values[i]->tensor) &&
            !deliver(planned, i, raised))
            return false;
    return true;
}
