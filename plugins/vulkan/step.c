#include "step.h"

#include "launch.h"
#include "upload.h"

typedef struct dispatch {
    struct dispatch *next;
    graft_vk_launch launch; /* but for its buffers, which only a run knows */
    vulkan_binding bindings[VULKAN_MAX_BINDINGS];
    bool seeded;
} dispatch;

typedef struct table {
    struct table *next;
    graft_vk_buffer *buffer;
} table;

typedef struct prepared_step {
    vulkan_kernel public; /* first, so that a kernel's calls find the rest */
    graft_vk_device *device;
    dispatch *first, **last;
    table *tables;
    graft_vk_buffer *fault;
    const char *fault_message;
} prepared_step;

/* ---- What kernels call ---- */

static size_t bytes_of(const graft_tensor *tensor) {
    return (size_t)graft_element_count(tensor) * graft_dtype_size(tensor->dtype);
}

/* Gives the binding its `bytes`, padded. They stay 0 for one that is not used. */
static graft_status settle_binding(prepared_step *made, vulkan_binding *binding) {
    graft_reason *reason = made->public.reason;
    if (binding->fault && !made->fault) {
        TRY(graft_vk_buffer_create(made->device, BINDING_PADDING, MAPPED_MEMORY, &made->fault,
                                   reason));
        memset(made->fault->mapped, 0, BINDING_PADDING);
    }
    if (binding->fault)
        binding->buffer = whole_buffer(made->fault);
    size_t whole = binding->tensor      ? bytes_of(binding->tensor)
                   : binding->workspace ? made->public.step->workspace_bytes
                                        : binding->buffer.bytes;
    if (binding->offset % VULKAN_ALIGNMENT || binding->offset > whole)
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL,
                          "a kernel binds %zu bytes from byte %zu on", whole, binding->offset);
    size_t rest = whole - binding->offset;
    binding->bytes =
        round_up(binding->bytes || binding->workspace ? smaller(binding->bytes, rest) : rest,
                 BINDING_PADDING);
    if (binding->bytes > made->device->features.max_range)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "it would bind %zu bytes at once, and the device allows %zu",
                          binding->bytes, made->device->features.max_range);
    return GRAFT_OK;
}

static graft_status check_limits(const vulkan_features *features, const vulkan_dispatch *asked,
                                 graft_reason *reason) {
    uint64_t invocations = 1;
    bool fits = asked->shared_bytes <= features->max_shared_bytes;
    for (int axis = 0; axis < 3; axis++) {
        invocations *= asked->group_size[axis] ? asked->group_size[axis] : 1;
        fits &= asked->group_size[axis] <= features->max_group_size[axis];
    }
    if (!asked->shader->words)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "this build lacks the shader %s",
                          asked->shader->name);
    if (asked->constant_count > VULKAN_MAX_CONSTANTS || asked->push_bytes > VULKAN_MAX_PUSH_BYTES)
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "the shader %s has too many constants",
                          asked->shader->name);
    if (!fits || invocations > features->max_invocations)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "the shader %s needs groups of %u with %u shared bytes, and the device "
                          "allows %u with %u",
                          asked->shader->name, (unsigned)invocations, (unsigned)asked->shared_bytes,
                          (unsigned)features->max_invocations,
                          (unsigned)features->max_shared_bytes);
    if (asked->subgroup_size && (asked->subgroup_size < features->min_subgroup_size ||
                                 asked->subgroup_size > features->max_subgroup_size))
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "the shader %s needs subgroups of %u, which the device cannot promise",
                          asked->shader->name, (unsigned)asked->subgroup_size);
    return GRAFT_OK;
}

graft_status vulkan_add(vulkan_kernel *kernel, const vulkan_dispatch *asked) {
    prepared_step *made = (prepared_step *)kernel;
    TRY(check_limits(kernel->features, asked, kernel->reason));
    dispatch *added = kernel->step->allocate(kernel->step, sizeof *added);
    if (!added)
        return out_of_memory(kernel->reason);
    for (size_t i = 0; i < VULKAN_MAX_BINDINGS; i++) {
        added->bindings[i] = asked->bindings[i];
        TRY(settle_binding(made, &added->bindings[i]));
    }
    graft_vk_launch *launch = &added->launch;
    TRY(graft_vk_pipeline_for(made->device, asked, BUFFERS_LAYOUT, &launch->pipeline,
                              kernel->reason));
    if (asked->push_bytes)
        memcpy((char *)launch->push + PUSH_HEADER_BYTES, asked->push, asked->push_bytes);
    for (int axis = 0; axis < 3; axis++)
        launch->groups[axis] = asked->groups[axis] ? asked->groups[axis] : 1;
    launch->work = asked->work;
    added->seeded = asked->seeded;
    if (!kernel->step->kernel_name)
        kernel->step->kernel_name = asked->shader->name;
    *made->last = added;
    made->last = &added->next;
    return GRAFT_OK;
}

graft_status vulkan_table(vulkan_kernel *kernel, const void *data, size_t bytes,
                          vulkan_binding *binding) {
    prepared_step *made = (prepared_step *)kernel;
    table *added = kernel->step->allocate(kernel->step, sizeof *added);
    if (!added)
        return out_of_memory(kernel->reason);
    TRY(graft_vk_upload(made->device, bytes, data, &added->buffer, kernel->reason));
    added->next = made->tables;
    made->tables = added;
    *binding = (vulkan_binding){.buffer = whole_buffer(added->buffer)};
    return GRAFT_OK;
}

vulkan_binding vulkan_fault(vulkan_kernel *kernel, const char *message) {
    ((prepared_step *)kernel)->fault_message = message;
    return (vulkan_binding){.fault = true, .written = true};
}

vulkan_binding vulkan_workspace(vulkan_kernel *kernel, size_t bytes) {
    size_t offset = round_up(kernel->step->workspace_bytes, VULKAN_ALIGNMENT);
    kernel->step->workspace_bytes = offset + round_up(bytes, BINDING_PADDING);
    return (vulkan_binding){.workspace = true, .offset = offset, .bytes = bytes};
}

/* ---- What the core calls ---- */

static graft_status check(void *kernel, graft_reason *reason) {
    const prepared_step *made = kernel;
    volatile uint32_t *word = (volatile uint32_t *)made->fault->mapped;
    if (!*word)
        return GRAFT_OK;
    *word = 0;
    return graft_fail(reason, GRAFT_INVALID, NULL, "%s", made->fault_message);
}

graft_status graft_vk_step_prepare(graft_vk_device *device, vulkan_prepare_fn *prepare,
                                   graft_step *step, graft_reason *reason) {
    prepared_step *made = step->allocate(step, sizeof *made);
    if (!made)
        return out_of_memory(reason);
    *made = (prepared_step){{step, &device->features, reason}, device, .last = &made->first};
    const graft_step offered = *step;
    graft_status status = prepare(&made->public);
    if (status != GRAFT_OK) {
        graft_vk_step_release(made);
        *step = offered;
        return status;
    }
    step->kernel = made;
    step->check = made->fault ? check : NULL;
    step->recordable = true;
    for (const dispatch *each = made->first; each; each = each->next)
        step->recordable &= !each->seeded;
    return GRAFT_OK;
}

static graft_vk_access locate(const graft_vk_device *device, const vulkan_binding *binding,
                              const graft_call *call) {
    const graft_buffer *in = binding->tensor      ? &binding->tensor->buffer
                             : binding->workspace ? &call->workspace
                                                  : &binding->buffer;
    if (binding->bytes && in->handle)
        return (graft_vk_access){{buffer_of(in), in->offset + binding->offset, binding->bytes},
                                 binding->written};
    return (graft_vk_access){{device->placeholder->public.buffer,
                              binding->written ? VULKAN_ALIGNMENT : 0, VULKAN_ALIGNMENT},
                             binding->written};
}

graft_status graft_vk_step_run(void *kernel, const graft_call *call, graft_reason *reason) {
    const prepared_step *made = kernel;
    for (dispatch *each = made->first; each; each = each->next) {
        for (size_t i = 0; i < VULKAN_MAX_BINDINGS; i++)
            each->launch.buffers[i] = locate(made->device, &each->bindings[i], call);
        const uint64_t key[] = {call->seed, call->run_number};
        if (each->seeded)
            memcpy((char *)each->launch.push + PUSH_HEADER_BYTES, key, sizeof key);
        TRY(graft_vk_queue_launch(call->queue, &each->launch, reason));
    }
    return GRAFT_OK;
}

void graft_vk_step_release(void *kernel) {
    const prepared_step *made = kernel;
    for (const table *each = made->tables; each; each = each->next)
        graft_vk_upload_release(made->device, each->buffer);
    graft_vk_buffer_destroy(made->device, made->fault);
}
