#include "session.h"

#include "step.h"

#define AS_ROW(prepare, ...) GRAFT_ROW(__VA_ARGS__),
#define AS_PREPARE(prepare, ...) prepare,

const graft_row graft_vk_rows[VULKAN_ROW_COUNT] = {VULKAN_ROWS(AS_ROW)};
static vulkan_prepare_fn *const kernels[VULKAN_ROW_COUNT] = {VULKAN_ROWS(AS_PREPARE)};

void vulkan_withdraw(vulkan_session *session, const char *op, const graft_reason *why) {
    const graft_host *host = session->device->host;
    char message[sizeof *why + 64];
    bool is_new = false;
    for (size_t i = 0; i < VULKAN_ROW_COUNT; i++) {
        if (session->withdrawn[i] || strcmp(graft_vk_rows[i].op, op) != 0)
            continue;
        session->withdrawn[i] = is_new = true;
        session->withdrawals[i] = *why;
    }
    if (!is_new)
        return;
    size_t length = strlen(session->note);
    (void)snprintf(session->note + length, sizeof session->note - length, "; withdrawn: %s", op);
    (void)snprintf(message, sizeof message, "vulkan withdrew the op %s: %s", op, why->text);
    host->log(host, GRAFT_LOG_WARNING, message);
}

graft_status graft_vk_session_open(void *instance, graft_session *request, graft_reason *reason) {
    const graft_host *host = instance;
    vulkan_session *session = host->allocate(host, sizeof *session);
    if (!session)
        return out_of_memory(reason);
    graft_vk_device *device = session->device = request->device;
    const vulkan_features *features = &device->features;
    (void)snprintf(session->note, sizeof session->note, "%s, driver %x, subgroups of %u%s%s",
                   device->properties.deviceName, (unsigned)device->properties.driverVersion,
                   (unsigned)features->subgroup_size,
                   features->matrix_shape_count ? ", cooperative matrices" : "",
                   device->adopted ? ", the host's device" : "");
    graft_status status = vulkan_self_test(session, host, features, reason);
    if (status != GRAFT_OK) {
        graft_vk_session_close(session);
        return status;
    }
    request->state = session;
    request->note = session->note;
    if (request->size > offsetof(graft_session, emulated))
        request->emulated = features->is_cpu;
    return GRAFT_OK;
}

void graft_vk_session_close(void *state) {
    const graft_host *host = ((vulkan_session *)state)->device->host;
    host->release(host, state);
}

/* Patterns are made of products, so they go when one of those is withdrawn. */
static vulkan_prepare_fn *find_pattern(const vulkan_session *session, const graft_step *step) {
    for (size_t i = 0; i < VULKAN_ROW_COUNT; i++)
        if (session->withdrawn[i] && kernels[i] == vulkan_prepare_product)
            return NULL;
    return vulkan_find_pattern(step, &session->device->features);
}

graft_status graft_vk_prepare(void *state, graft_step *step, graft_reason *reason) {
    const vulkan_session *session = state;
    const char *op = step->nodes[0]->op;
    vulkan_prepare_fn *tried = find_pattern(session, step);
    if (tried)
        return graft_vk_step_prepare(session->device, tried, step, reason);
    graft_status status = GRAFT_UNSUPPORTED;
    for (size_t i = 0; status == GRAFT_UNSUPPORTED && i < VULKAN_ROW_COUNT; i++) {
        if (kernels[i] == tried || strcmp(graft_vk_rows[i].op, op) != 0)
            continue;
        if (session->withdrawn[i])
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "the op failed its test on this device: %.380s",
                              session->withdrawals[i].text);
        tried = kernels[i];
        status = graft_vk_step_prepare(session->device, tried, step, reason);
    }
    return status;
}
