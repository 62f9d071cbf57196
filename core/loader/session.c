#include "loader/session.h"

/* The host may have made a new device whose handles equal those of one that was lost. */
static bool is_described(const device *known, const void *description) {
    if (!known || !known->description || !description)
        return !description && !(known && known->description);
    uint32_t size = *(const uint32_t *)description;
    return size == *(const uint32_t *)known->description &&
           memcmp(known->description, description, size) == 0 && !atomic_load(&known->lost);
}

static device *find_device(graft_runtime *runtime, const char *domain, uint32_t index,
                           const void *description) {
    device *known = runtime->devices;
    while (known && (known->index != index || atomic_load(&known->lost) ||
                     strcmp(known->provider->plugin.domain, domain) != 0 ||
                     !is_described(known, description)))
        known = known->next;
    return known;
}

static graft_status open_device(const module *code, device *shared, graft_reason *why) {
    if (!shared->description)
        return shared->calls.open(code->instance, shared->index, &shared->state, &shared->native,
                                  why);
    if (!shared->calls.adopt)
        return graft_fail(why, GRAFT_UNSUPPORTED, NULL, "it cannot take the option 'device'");
    return shared->calls.adopt(code->instance, shared->description, shared->index, &shared->state,
                               &shared->native, why);
}

static graft_status hold_device(module *code, session *opening, const void *description) {
    graft_runtime *runtime = code->runtime;
    device *shared = find_device(runtime, code->plugin.domain, opening->device_index, description);
    if (!shared) {
        size_t described = description ? *(const uint32_t *)description : 0;
        shared = graft_heap_take_zeroed(&runtime->heap, sizeof *shared + described);
        if (!shared)
            return GRAFT_OUT_OF_MEMORY;
        graft_module_extension(code, GRAFT_EXT_DEVICE, &shared->calls, sizeof shared->calls);
        graft_module_extension(code, GRAFT_EXT_REPLAY, &shared->replay, sizeof shared->replay);
        shared->index = opening->device_index;
        shared->description = description ? memcpy(shared + 1, description, described) : NULL;
        graft_status status = open_device(code, shared, &opening->reason);
        if (status != GRAFT_OK) {
            graft_heap_give(&runtime->heap, shared);
            return status;
        }
        shared->provider = code;
        code->holds++;
        shared->next = runtime->devices;
        runtime->devices = shared;
    }
    shared->holds++;
    opening->device = shared;
    return GRAFT_OK;
}

static void drop_device(device *held) {
    if (!held || --held->holds)
        return;
    module *provider = held->provider;
    device **link = &provider->runtime->devices;
    while (*link != held)
        link = &(*link)->next;
    *link = held->next;
    held->calls.close(held->state);
    graft_heap_give(&provider->runtime->heap, held);
    graft_module_drop(provider);
}

static graft_status open_plugin(module *code, session *opening) {
    const graft_plugin *plugin = &code->plugin;
    opening->answer = (graft_session){.size = sizeof opening->answer,
                                      .host = &code->runtime->host,
                                      .device_index = opening->device_index,
                                      .device = opening->device ? opening->device->native : NULL,
                                      .state = code->instance,
                                      .rows = plugin->rows,
                                      .row_count = plugin->row_count};
    graft_status status =
        plugin->open ? plugin->open(code->instance, &opening->answer, &opening->reason) : GRAFT_OK;
    fault raised = {0};
    if (status != GRAFT_OK ||
        graft_check_rows(opening->answer.rows, opening->answer.row_count, &raised))
        return status;
    if (plugin->close)
        plugin->close(opening->answer.state);
    return graft_fail(&opening->reason, GRAFT_UNSUPPORTED, NULL, "%.400s", raised.error.message);
}

static session *open_locked(backend *owner, uint32_t device_index, const void *description) {
    module *code = owner->module;
    for (session *known = owner->sessions; known; known = known->next)
        if (known->device_index == device_index && known->status != GRAFT_OUT_OF_MEMORY &&
            !known->adopters == !description && is_described(known->device, description))
            return known;
    session *opening = graft_heap_take_zeroed(&code->runtime->heap, sizeof *opening);
    if (!opening)
        return NULL;
    opening->owner = owner;
    opening->device_index = device_index;
    opening->status = code->plugin.domain ? hold_device(code, opening, description) : GRAFT_OK;
    if (opening->status == GRAFT_OK)
        opening->status = open_plugin(code, opening);
    if (opening->status != GRAFT_OK) {
        graft_reason_complete(&opening->reason, opening->status);
        drop_device(opening->device);
        opening->device = NULL;
    }
    opening->next = owner->sessions;
    owner->sessions = opening;
    return opening;
}

session *graft_session_adopt(backend *owner, uint32_t device_index, const void *description) {
    graft_runtime *runtime = owner->module->runtime;
    graft_os_lock(&runtime->lock);
    session *opened = open_locked(owner, plugin_of(owner)->domain ? device_index : 0, description);
    if (opened && description)
        opened->adopters++;
    graft_os_unlock(&runtime->lock);
    return opened;
}

session *graft_session_open(backend *owner, uint32_t device_index) {
    return graft_session_adopt(owner, device_index, NULL);
}

void graft_session_close(session *opened) {
    module *code = opened->owner->module;
    session **link = &opened->owner->sessions;
    while (*link != opened)
        link = &(*link)->next;
    *link = opened->next;
    if (opened->status == GRAFT_OK && code->plugin.close)
        code->plugin.close(opened->answer.state);
    drop_device(opened->device);
    graft_heap_give(&code->runtime->heap, opened);
}

void graft_sessions_close(backend *owner) {
    while (owner->sessions)
        graft_session_close(owner->sessions);
}
