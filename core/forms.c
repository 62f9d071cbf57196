/* Getting each value to the place, layout and type in which a step needs it. */
#include "executor.h"

static storage *new_storage(graft_executor *executor, site *at, size_t bytes) {
    plan *into = &executor->plan;
    storage *made = NEW(&into->memory, storage, 1);
    if (!made || !graft_list_add(&into->storages, &into->memory, made))
        return NULL;
    *made = (storage){.site = at, .bytes = bytes, .port = NONE, .first_step = NONE};
    return made;
}

/* Forms stay in the order they were made, so the first is the one that was computed. */
static form *add_form(graft_executor *executor, value *of, const graft_tensor *as, storage *in) {
    form *made = in ? NEW(&executor->plan.memory, form, 1) : NULL;
    if (!made)
        return NULL;
    *made = (form){NULL, as->layout, as->dtype, in};
    form **link = &of->forms;
    while (*link)
        link = &(*link)->next;
    return *link = made;
}

static graft_tensor tensor_as(const value *of, graft_layout layout, graft_dtype dtype) {
    graft_tensor tensor = graft_tensor_make(dtype, of->tensor.rank, of->tensor.shape);
    graft_set_layout(&tensor, layout);
    return tensor;
}

/* A step of the core's own, on one storage, or from one to another. */
static step *add_step(graft_executor *executor, step_kind kind, value *of, const graft_tensor *as,
                      storage *first, storage *second) {
    plan *into = &executor->plan;
    step *added = NEW(&into->memory, step, 1);
    operand *operands = NEW(&into->memory, operand, 2);
    if (!added || !operands || !first || (kind == STEP_COPY && !second) ||
        !graft_list_add(&into->steps, &into->memory, added))
        return NULL;
    operands[0] = (operand){*as, second ? &operands[1] : NULL, of, .storage = first,
                            .written = kind == STEP_READ_PIXELS};
    operands[1] = (operand){*as, NULL, of, .storage = second, .written = true};
    first->dense_users++;
    if (second)
        second->dense_users++;
    *added = (step){.kind = kind,
                    .operands = operands,
                    .part_count = 1,
                    .site = first->site->device || !second ? first->site : second->site};
    return added;
}

static form *need(graft_executor *executor, value *of, site *at, const graft_tensor *as,
                  fault *raised);

static form *copy_to(graft_executor *executor, value *of, form *from, site *at,
                     const graft_tensor *as, fault *raised) {
    if (from->storage->site->device && at->device &&
        !(from = need(executor, of, &executor->host, as, raised)))
        return NULL;
    storage *target = new_storage(executor, at, graft_tensor_bytes(as));
    return add_step(executor, STEP_COPY, of, as, from->storage, target)
               ? add_form(executor, of, as, target)
               : NULL;
}

/* The node reads and writes stand-ins for the value, each with the one form that is meant. */
static form *convert(graft_executor *executor, value *of, const form *from, const site *at,
                     const graft_tensor *as, fault *raised) {
    region *memory = &executor->plan.memory;
    node *conversion = NEW(memory, node, 1);
    value *ends = NEW(memory, value, 2);
    graft_tensor **tensors = NEW(memory, graft_tensor *, 2);
    char *name = NEW(memory, char, strlen(of->name) + sizeof "/convert");
    if (!conversion || !ends || !tensors || !name)
        return NULL;
    graft_append(name, strlen(of->name) + sizeof "/convert", "%s/convert", of->name);
    ends[0] = (value){.tensor = tensor_as(of, from->layout, from->dtype),
                      .name = of->name,
                      .meets_caller = viewed(of)->meets_caller};
    ends[1] = ends[0];
    ends[1].tensor = tensor_as(of, as->layout, as->dtype);
    tensors[0] = &ends[0].tensor;
    tensors[1] = &ends[1].tensor;
    conversion->origin = NONE;
    conversion->bound = (graft_node){sizeof(graft_node), name, "convert", tensors, 1, tensors + 1,
                                     .output_count = 1};
    if (!add_form(executor, &ends[0], tensors[0], from->storage) ||
        !graft_place_convert(executor, conversion, from->storage->site, at, raised))
        return NULL;
    /* The value may have been copied to where it was converted. */
    for (const form *copy = ends[0].forms->next; copy; copy = copy->next)
        if (!add_form(executor, of, tensors[0], copy->storage))
            return NULL;
    return add_form(executor, of, as, ends[1].forms->storage);
}

/* A view gets its first form when it is first needed, from the plain form of what it views. */
static form *open_view(graft_executor *executor, value *view, fault *raised) {
    value *base = input_of(view->producer, 0);
    graft_tensor plain = tensor_as(base, GRAFT_LAYOUT_PLAIN, base->forms->dtype);
    const form *source = need(executor, base, base->forms->storage->site, &plain, raised);
    if (source)
        source->storage->dense_users++;
    return source ? add_form(executor, view, &plain, source->storage) : NULL;
}

/* It calls itself for a view's base and for a stop on the host, so never more than a few deep. */
static form *need(graft_executor *executor, value *of, site *at, const graft_tensor *as,
                  fault *raised) {
    form *first = of->forms ? of->forms : open_view(executor, of, raised);
    if (!first)
        return NULL;
    form *alike = NULL;
    form *nearest = first;
    for (form *each = first; each; each = each->next) {
        graft_tensor held = tensor_as(of, each->layout, each->dtype);
        bool same = each->dtype == as->dtype && graft_same_order(&held, as->strides);
        if (same && (!alike || each->storage->site == at))
            alike = each;
        /* What has been narrowed to f16 is no source of f32. */
        if (each->storage->site == at && nearest->storage->site != at &&
            (each->dtype == first->dtype || each->dtype == as->dtype))
            nearest = each;
    }
    /* A conversion on the spot is cheaper than a copy between devices. */
    if (!alike ||
        (alike->storage->site != at && nearest->storage->site == at && nearest->dtype == as->dtype))
        alike = convert(executor, of, nearest, at, as, raised);
    return !alike || alike->storage->site == at ? alike
                                                : copy_to(executor, of, alike, at, as, raised);
}

static void fill_in_layout(void *argument, void *memory) {
    graft_tensor to = *(const graft_tensor *)argument;
    graft_tensor from = graft_tensor_make(to.dtype, to.rank, to.shape);
    to.data = memory;
    from.data = (void *)to.constant;
    if (graft_same_order(&from, to.strides))
        memcpy(memory, from.data, graft_tensor_bytes(&from));
    else
        graft_tensor_copy(&to, &from);
}

/* A constant that a run reads is used as it is, or else packed for its device and layout. */
static storage *constant_storage(graft_executor *executor, step *user, operand *read) {
    graft_tensor *tensor = &read->tensor;
    storage *made = new_storage(executor, user->site, graft_tensor_bytes(tensor));
    if (!made)
        return NULL;
    made->is_constant = true;
    made->fixed = (graft_buffer){.handle = (void *)tensor->constant, .bytes = made->bytes};
    if (!user->site->device && tensor->layout == GRAFT_LAYOUT_PLAIN)
        return made;
    graft_reason why = {0};
    pack_request request = {
        read->constant,        user->by->session, true,           &tensor->layout,
        sizeof tensor->layout, made->bytes,       fill_in_layout, tensor};
    graft_status status =
        graft_pack(&request, &user->packs, &user->kernel_memory, &made->fixed, &why);
    user->packed_bytes += made->bytes;
    if (status != GRAFT_OK && user->site->device)
        graft_site_fail(executor, user->site, status, &why);
    return status == GRAFT_OK ? made : NULL;
}

static bool supply(graft_executor *executor, step *user, operand *read, fault *raised) {
    if (read->constant && (read->tensor.flags & GRAFT_TENSOR_PACKED) && user->site->device)
        return true;
    if (read->constant)
        return (read->storage = constant_storage(executor, user, read));
    const form *found = need(executor, read->value, user->site, &read->tensor, raised);
    if (!found)
        return false;
    read->storage = found->storage;
    read->needs_dense = !(read->tensor.flags & GRAFT_TENSOR_STRIDED);
    /* Two layouts agree only while it is dense, even if this reader is then dropped. */
    read->storage->dense_users +=
        (size_t)read->needs_dense + (found->layout != read->tensor.layout);
    return true;
}

bool graft_step_join(graft_executor *executor, step *joining, fault *raised) {
    for (operand *each = joining->operands; each; each = each->next) {
        graft_tensor *tensor = &each->tensor;
        graft_set_layout(tensor, tensor->layout);
        if (!each->written && !supply(executor, joining, each, raised))
            return false;
        if (!each->written || tensor->last_use < joining->call.node_count)
            continue;
        each->storage = new_storage(executor, joining->site, graft_tensor_bytes(tensor));
        if (!add_form(executor, each->value, tensor, each->storage))
            return false;
        each->needs_dense = !(tensor->flags & GRAFT_TENSOR_STRIDED);
        each->storage->dense_users += each->needs_dense;
    }
    size_t workspace_bytes = joining->call.workspace.bytes;
    if (workspace_bytes &&
        !(joining->workspace = new_storage(executor, joining->site, workspace_bytes)))
        return false;
    for (size_t i = 0; i < joining->call.node_count; i++)
        joining->nodes[i]->step = joining;
    return graft_list_add(&executor->plan.steps, &executor->plan.memory, joining);
}

bool graft_ports_enter(graft_executor *executor) {
    for (size_t i = 0; i < executor->input_count; i++) {
        value *input = executor->program.inputs[i];
        input->forms = NULL;
        if (input->constant)
            continue;
        storage *given =
            new_storage(executor, executor->ports[i].site, graft_tensor_bytes(&input->tensor));
        if (!add_form(executor, input, &input->tensor, given))
            return false;
        if (!executor->options.bindings[i].pixels) {
            given->port = i;
            continue;
        }
        step *conversion = add_step(executor, STEP_READ_PIXELS, input, &input->tensor, given, NULL);
        if (!conversion)
            return false;
        conversion->port = i;
    }
    return true;
}

static storage *final_storage(graft_executor *executor, value *output, site *at, fault *raised) {
    if (!output->constant) {
        const form *found = need(executor, output, at, &output->tensor, raised);
        return found ? found->storage : NULL;
    }
    storage *fixed = new_storage(executor, &executor->host, graft_tensor_bytes(&output->tensor));
    if (fixed) {
        fixed->is_constant = true;
        fixed->fixed =
            (graft_buffer){.handle = (void *)output->constant->values, .bytes = fixed->bytes};
    }
    return fixed;
}

static bool deliver(graft_executor *executor, size_t index, fault *raised) {
    value *output = executor->program.outputs[index - executor->input_count];
    site *at = executor->ports[index].site;
    storage *result = final_storage(executor, output, at, raised);
    if (!result)
        return false;
    if (executor->options.bindings[index].pixels) {
        step *conversion =
            add_step(executor, STEP_WRITE_PIXELS, output, &output->tensor, result, NULL);
        if (conversion)
            conversion->port = index;
        return conversion;
    }
    /* Usually the step that computes an output writes straight into the caller's buffer. */
    if (result->port == NONE && !result->is_constant && !graft_guard_bytes(executor)) {
        result->port = index;
        return true;
    }
    storage *callers = new_storage(executor, at, result->bytes);
    if (callers)
        callers->port = index;
    return add_step(executor, STEP_COPY, output, &output->tensor, result, callers);
}

bool graft_ports_leave(graft_executor *executor, fault *raised) {
    for (size_t i = executor->input_count; i < executor->port_count; i++)
        if (executor->ports[i].public.bytes && !deliver(executor, i, raised))
            return false;
    return true;
}
