/* A whole Graft plugin: plain 2-D convolution. Copy it, and see docs/plugins.md.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags graft) example.c -o example.so
 *     graft conform ./example.so
 */
#include <graft/plugin.h>

/* What the plugin takes: f32, rank 4, the plain layout, any stride and any padding. The row names
 * neither groups, dilation nor transposed, so nodes with those go to the next backend. */
static const graft_row rows[] = {
    GRAFT_ROW("conv", GRAFT_BIT(GRAFT_F32), GRAFT_BIT(4), 0, "stride padding"),
};

typedef struct conv {
    const graft_tensor *x, *weights, *bias, *y;
    const int64_t *stride, *padding;
} conv;

/* Called once for each node, when an executor is made. Shapes and attributes are final here, but
 * the tensors have no `data` yet. */
static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    conv *kernel = step->allocate(step, sizeof *kernel); /* the core frees it */
    if (!kernel)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the kernel");
    const graft_node *node = step->nodes[0];
    kernel->x = node->inputs[0];
    kernel->weights = node->inputs[1];
    kernel->bias = graft_node_input(node, 2); /* NULL if there is none */
    kernel->y = node->outputs[0];
    kernel->stride = graft_attr_ints(node, "stride");
    kernel->padding = graft_attr_ints(node, "padding"); /* top, left, bottom, right */
    step->kernel = kernel;
    step->kernel_name = "direct";
    return GRAFT_OK;
}

/* One output element: a filter laid on an image with its corner at (top, left). */
static float weighted_sum(const conv *kernel, const float *image, const float *filter, int64_t top,
                          int64_t left) {
    const int64_t channels = kernel->x->shape[1];
    const int64_t height = kernel->x->shape[2], width = kernel->x->shape[3];
    const int64_t filter_height = kernel->weights->shape[2];
    const int64_t filter_width = kernel->weights->shape[3];
    float sum = 0;
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t row = top; row < top + filter_height; row++)
            for (int64_t column = left; column < left + filter_width; column++, filter++)
                if (row >= 0 && row < height && column >= 0 && column < width)
                    sum += image[(channel * height + row) * width + column] * *filter;
    return sum;
}

/* One piece of the parallel loop: one output channel of one image. */
static void convolve_plane(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const conv *kernel = argument;
    const graft_tensor *x = kernel->x, *weights = kernel->weights, *y = kernel->y;
    const int64_t plane = (int64_t)piece, channel = plane % y->shape[1];
    const float *image = (const float *)x->data + plane / y->shape[1] * x->strides[0];
    const float *filter = (const float *)weights->data + channel * weights->strides[0];
    const float bias = kernel->bias ? ((const float *)kernel->bias->data)[channel] : 0;
    float *out = (float *)y->data + plane * y->shape[2] * y->shape[3];
    for (int64_t row = 0; row < y->shape[2]; row++) {
        const int64_t top = row * kernel->stride[0] - kernel->padding[0];
        for (int64_t column = 0; column < y->shape[3]; column++) {
            const int64_t left = column * kernel->stride[1] - kernel->padding[1];
            *out++ = weighted_sum(kernel, image, filter, top, left) + bias;
        }
    }
}

/* Called for each run. It writes every element of the output, and allocates nothing. */
static graft_status run(void *state, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const conv *kernel = state;
    const size_t planes = (size_t)(kernel->y->shape[0] * kernel->y->shape[1]);
    call->workers->parallel_for(call->workers, planes, convolve_plane, state);
    return GRAFT_OK;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = GRAFT_ABI_VERSION,
        .name = "example",
        .version = "1.0",
        .priority = 200, /* ahead of cpu_simd, behind the GPU */
        .rows = rows,
        .row_count = sizeof rows / sizeof *rows,
        .prepare = prepare,
        .run = run,
    };
    (void)abi_version; /* the core checks ours against its own */
    return &plugin;
}
