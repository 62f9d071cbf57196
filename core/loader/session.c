#include "loader/session.h"

static device *find_device(graft_runtime *runtime, const char *domain, uint32_t index) {
    device *known = runtime->devices;
    while (known && (known->index != index || atomic_load(&known->lost) ||
                     strcmp(known->provider->plugin.domain, domain) != 0))
        known = known->next;
    return known;
}

static graft_status hold_device(module *code, session *opening) {
    graft_runtime *runtime = code->runtime;
    device *shared = find_device(runtime, code->plugin.domain, opening->device_index);
    if (!shared) {
        shared = graft_heap_take_zeroed(&runtime->heap, sizeof *shared);
        if (!shared)
            return GRAFT_OUT_OF_MEMORY;
        graft_module_extension(code, GRAFT_EXT_DEVICE, &shared->calls, sizeof shared->calls);
        graft_module_extension(code, GRAFT_EXT_REPLAY, &shared->replay, sizeof shared->replay);
        shared->index = opening->device_index;
        graft_status status = shared->calls.open(code->instance, shared->index, &shared->state,
                                                 &shared->native, &opening->reason);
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

static session *open_locked(backend *owner, uint32_t device_index) {
    module *code = owner->module;
    for (session *known = owner->sessions; known; known = known->next)
        if (known->device_index == device_index && known->status != GRAFT_OUT_OF_MEMORY)
            return known;
    session *opening = graft_heap_take_zeroed(&code->runtime->heap, sizeof *opening);
    if (!opening)
        return NULL;
    opening->device_index = device_index;
    opening->status = code->plugin.domain ? hold_device(code, opening) : GRAFT_OK;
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

session *graft_session_open(backend *owner, uint32_t device_index) {
    graft_runtime *runtime = owner->module->runtime;
    graft_os_lock(&runtime->lock);
    session *opened = open_locked(owner, owner->module->plugin.domain ? device_index : 0);
    graft_os_unlock(&runtime->lock);
    return opened;
}

void graft_sessions_close(backend *owner) {
    module *code = owner->module;
    for (session *next, *opened = owner->sessions; opened; opened = next) {
        next = opened->next;
        if (opened->status == GRAFT_OK && code->plugin.close)
            code->plugin.close(opened->answer.state);
        drop_device(opened->device);
        graft_heap_give(&code->runtime->heap, opened);
    }
}
