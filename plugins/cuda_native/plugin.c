/* cuda_native: Graft's own CUDA kernels, which need nothing but the driver. */
#include "cuda_common/provider.h"
#include "plan.h"

extern const unsigned long long cuda_native_image[];

#define FAMILY_NAME(name, ...) #name,
const char *const native_family_names[FAMILY_COUNT] = {NATIVE_FAMILIES(FAMILY_NAME)};

static void close_session(void *state) {
    native_session *session = state;
    const graft_host *host = session->device->host;
    cuda_module_unload(&session->device->gpu, session->module);
    cuda_module_unload(&session->device->gpu, session->convert_module);
    session->memory->close(session->device);
    host->release(host, session);
}

/* Puts the withdrawn families in the note, and their reasons in the log. */
static void report_withdrawals(native_session *session) {
    const graft_host *host = session->device->host;
    const char *separator = "; withdrawn: ";
    (void)snprintf(session->note, sizeof session->note, "%s", session->device->gpu.description);
    for (int family = 0; family < FAMILY_COUNT; family++) {
        if (!(session->withdrawn & GRAFT_BIT(family)))
            continue;
        char message[sizeof(graft_reason) + 64];
        size_t length = strlen(session->note);
        (void)snprintf(session->note + length, sizeof session->note - length, "%s%s", separator,
                       native_family_names[family]);
        (void)snprintf(message, sizeof message, "cuda_native withdrew the kernel %s: %s",
                       native_family_names[family], session->withdrawals[family].text);
        host->log(host, GRAFT_LOG_WARNING, message);
        separator = ", ";
    }
}

static graft_status start_session(native_session *session, graft_reason *reason) {
    const cuda_gpu *gpu = &session->device->gpu;
    graft_status status = cuda_module_load(gpu, cuda_native_image, &session->module, reason);
    if (status == GRAFT_OK)
        status = cuda_module_load(gpu, cuda_convert_image, &session->convert_module, reason);
    if (status == GRAFT_OK)
        status = native_self_test(session, reason);
    if (status == GRAFT_OK && !session->usable)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no kernel works on the GPU (%s): %s",
                          gpu->description, session->withdrawals[0].text);
    if (status == GRAFT_OK)
        report_withdrawals(session);
    return status;
}

static graft_status open_session(void *instance, graft_session *request, graft_reason *reason) {
    const graft_host *host = request->host;
    native_session *session = host->allocate(host, sizeof *session);
    if (!session)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a session");
    void *device = NULL, *context = NULL;
    session->memory = cuda_provider_extension(instance, GRAFT_EXT_DEVICE);
    graft_status status =
        session->memory->open(instance, request->device_index, &device, &context, reason);
    if (status != GRAFT_OK) {
        host->release(host, session);
        return status;
    }
    session->device = device;
    status = context == request->device
                 ? start_session(session, reason)
                 : graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "the device's provider does not use the GPU's primary context");
    if (status != GRAFT_OK) {
        close_session(session);
        return status;
    }
    request->state = session;
    request->note = session->note;
    return GRAFT_OK;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    const native_session *session = state;
    return native_prepare(session, session->usable, step, reason);
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = GRAFT_ABI_VERSION,
        .name = "cuda_native",
        .version = PACKAGE_VERSION,
        .priority = 300,
        .flags = GRAFT_PLUGIN_FUSES | GRAFT_PLUGIN_FAST_F16,
        .domain = CUDA_DOMAIN,
        .rows = native_rows,
        .row_count = NATIVE_ROW_COUNT,
        .prepare = prepare,
        .run = native_run,
        .release = native_release,
        .create = cuda_provider_create,
        .open = open_session,
        .close = close_session,
        .extension = cuda_provider_extension,
    };
    (void)abi_version;
    return &plugin;
}
