/* The cudnn backend: convolution through cuDNN's backend API. */
#include "cuda_common/provider.h"
#include "kernel.h"

#include <graft/ext/device.h>

enum { PRIORITY = 400 };

#define CONV_RANKS (GRAFT_BIT(3) | GRAFT_BIT(4) | GRAFT_BIT(5))

/* The last two rows let the core offer those nodes together with a convolution. */
static const graft_row rows[] = {
    GRAFT_ROW("conv", CUDA_FLOATS, CONV_RANKS, CUDA_CHANNELS_LAST,
              "transposed groups stride dilation padding output_padding"),
    CUDA_CONVERT_ROW,
    GRAFT_ROW("unary", CUDA_FLOATS, CONV_RANKS, CUDA_CHANNELS_LAST, DNN_ACTIVATIONS),
    GRAFT_ROW("binary", CUDA_FLOATS, CONV_RANKS, CUDA_CHANNELS_LAST, "function=add"),
};

/* ---- Steps ---- */

static graft_status prepare_elementwise(dnn_kernel *kernel, graft_step *step,
                                        graft_reason *reason) {
    kernel->chain = dnn_chain_of(step, step->node_count);
    if (kernel->chain.length == 0)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "it adds only tensors of one shape");
    if (!step->insist)
        return graft_fail(reason, GRAFT_DEFERRED, NULL,
                          "with no convolution to fuse it into, it prefers a later backend");
    dnn_chain_set_layout(&kernel->chain, step->nodes, kernel->chain.x->layout);
    step->claimed = kernel->chain.length;
    step->kernel_name = "epilogue";
    return dnn_epilogue_prepare(kernel->lane->session, &kernel->chain, &kernel->epilogue, reason);
}

static graft_status prepare_kernel(dnn_kernel *kernel, graft_step *step, graft_reason *reason) {
    const dnn_session *session = kernel->lane->session;
    const graft_node *node = step->nodes[0];
    if (strcmp(node->op, "conv") == 0)
        return dnn_conv_prepare(kernel, step, reason);
    if (strcmp(node->op, "convert") != 0)
        return prepare_elementwise(kernel, step, reason);
    graft_status status = cuda_convert_prepare(&session->gpu, session->convert, node->inputs[0],
                                               node->outputs[0], &kernel->convert, reason);
    step->kernel_name = kernel->convert.launch.name;
    return status;
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    dnn_lane *lane = state;
    const cuda_gpu *gpu = &lane->session->gpu;
    dnn_kernel *kernel = step->allocate(step, sizeof *kernel);
    if (!kernel)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a kernel");
    kernel->lane = lane;
    graft_status status = cuda_check_sizes(step->nodes[0], reason);
    if (status == GRAFT_OK)
        status = CUDA_WITHIN(gpu, reason, prepare_kernel(kernel, step, reason));
    if (status == GRAFT_OK && kernel->plan)
        kernel->plan->users++;
    step->kernel = kernel;
    /* Only stream capture could record what cuDNN launches. */
    step->recordable = !kernel->plan;
    return status;
}

static graft_status run(void *prepared, const graft_call *call, graft_reason *reason) {
    dnn_kernel *kernel = prepared;
    const dnn_session *session = kernel->lane->session;
    const cuda_gpu *gpu = &session->gpu;
    const graft_node *node = call->nodes[0];
    if (kernel->convert.launch.function)
        return cuda_convert_run(gpu, &kernel->convert, node->inputs[0]->data,
                                node->outputs[0]->data, call->queue, reason);
    graft_status status = GRAFT_OK;
    if (kernel->plan)
        status = CUDA_WITHIN(gpu, reason, dnn_conv_run(kernel, call, reason));
    if (status == GRAFT_OK && kernel->epilogue.launch.function)
        status = dnn_epilogue_run(session, &kernel->epilogue, &kernel->chain, call->queue, reason);
    return status;
}

static void release(void *prepared) {
    dnn_kernel *kernel = prepared;
    dnn_binding_release(kernel->lane, &kernel->binding);
    if (kernel->plan)
        kernel->plan->users--;
}

/* ---- The instance ---- */

typedef struct dnn_instance {
    const graft_host *host;
    void *provider;
    graft_device_ext device;
} dnn_instance;

/* Without a device the plugin itself is never opened, so this is where to say that cuDNN is missing
 * as well. */
static graft_status open_device(void *created, uint32_t index, void **device, void **native,
                                graft_reason *reason) {
    const dnn_instance *instance = created;
    const graft_device_ext *shared = cuda_provider_extension(instance->provider, GRAFT_EXT_DEVICE);
    graft_status status = shared->open(instance->provider, index, device, native, reason);
    if (status != GRAFT_UNSUPPORTED)
        return status;
    graft_reason no_device = *reason, no_library;
    dnn_library library;
    if (dnn_library_find(&library, &no_library) != GRAFT_OK)
        return graft_fail(reason, status, NULL, "%s; and %s", no_library.text, no_device.text);
    dnn_library_unload(&library);
    return status;
}

static graft_status create(const graft_host *host, void **created, graft_reason *reason) {
    void *provider = NULL;
    graft_status status = cuda_provider_create(host, &provider, reason);
    if (status != GRAFT_OK)
        return status;
    dnn_instance *instance = host->allocate(host, sizeof *instance);
    if (!instance)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the plugin");
    const graft_device_ext *shared = cuda_provider_extension(provider, GRAFT_EXT_DEVICE);
    *instance = (dnn_instance){host, provider, *shared};
    instance->device.open = open_device;
    *created = instance;
    return GRAFT_OK;
}

static void destroy(void *created) {
    const dnn_instance *instance = created;
    instance->host->release(instance->host, created);
}

static const void *extension(void *created, const char *id) {
    const dnn_instance *instance = created;
    return strcmp(id, GRAFT_EXT_DEVICE) == 0 ? &instance->device
                                             : cuda_provider_extension(instance->provider, id);
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "cudnn",
                                        .version = PACKAGE_VERSION,
                                        .priority = PRIORITY,
                                        .flags = GRAFT_PLUGIN_FUSES | GRAFT_PLUGIN_FAST_F16,
                                        .domain = CUDA_DOMAIN,
                                        .rows = rows,
                                        .row_count = DNN_COUNT(rows),
                                        .prepare = prepare,
                                        .run = run,
                                        .release = release,
                                        .create = create,
                                        .destroy = destroy,
                                        .open = dnn_open,
                                        .close = dnn_close,
                                        .attach = dnn_attach,
                                        .detach = dnn_detach,
                                        .extension = extension};
    (void)abi_version;
    return &plugin;
}
