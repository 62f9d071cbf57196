/* A 2-D convolution with one deliberate fault. -DFAULT=NAME picks it, and names the plugin. */
#define _POSIX_C_SOURCE 200809L
#include <graft/plugin.h>

#include <unistd.h>

static void crash(void) {
    volatile char *volatile nowhere = NULL;
    *nowhere = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
}

enum fault {
    sound,
    /* Wrong numbers. */
    ignores_dilation,
    flips_kernel,
    wrong_second_group,
    wrong_above_batch_one,
    skips_border,
    reads_stale_workspace,
    ignores_transposed,
    wrong_channels_last,
    wrong_fused_relu,
    ignores_strides,
    one_element_off,
    keeps_first_weights,
    misreads_first_part,
    forgets_bias_in_key,
    shares_scratch,
    drifts,
    /* Right numbers, and something else wrong. */
    writes_past_end,
    writes_before_start,
    reads_past_end,
    overruns_workspace,
    modifies_input,
    needs_alignment,
    differs_between_runs,
    leaks,
    never_frees_instance,
    allocates_in_run,
    refuses_groups,
    refuses_row,
    fails_in_run,
    crashes,
    crashes_on_open,
    hangs,
    /* Claims that cannot be checked. */
    mistyped_op,
    mistyped_attribute,
    mistyped_function,
    admits_any_function,
    /* Bad descriptions. */
    newer_abi,
    short_struct,
    missing_function,
    duplicate_name,
    missing_dependency,
    no_entry
};

#ifndef FAULT
#define FAULT sound
#endif
#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
#define HAS(name) (FAULT == (name))

#define F32 GRAFT_BIT(GRAFT_F32)
#define LAST GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)

static const graft_row rows[] = {
    GRAFT_ROW("conv", F32, GRAFT_BIT(4), LAST,
              HAS(ignores_transposed) ? "stride padding dilation groups transposed"
                                      : "stride padding dilation groups"),
    GRAFT_ROW(HAS(mistyped_op) ? "unray" : "unary", F32, GRAFT_BIT(4), 0,
              HAS(mistyped_attribute)    ? "function=relu alhpa"
              : HAS(mistyped_function)   ? "function=relu|tnah"
              : HAS(admits_any_function) ? "function"
                                         : "function=relu"),
};

typedef struct kernel {
    const graft_host *host;
    graft_tensor *x, *weights, *bias, *y;
    const int64_t *stride, *padding, *dilation;
    const float *packed_bias;
    int64_t groups, parts;
    bool relu;
    unsigned runs;
    float first_weight;
} kernel;

static float *element(const graft_tensor *tensor, int64_t image, int64_t channel, int64_t row,
                      int64_t column) {
    graft_tensor dense = *tensor;
    graft_set_layout(&dense, HAS(wrong_channels_last) ? GRAFT_LAYOUT_PLAIN : tensor->layout);
    const int64_t *s =
        HAS(wrong_channels_last) || HAS(ignores_strides) ? dense.strides : tensor->strides;
    return (float *)tensor->data + image * s[0] + channel * s[1] + row * s[2] + column * s[3];
}

static void prepare_conv(kernel *k, graft_step *step) {
    const graft_node *node = step->nodes[0];
    k->weights = node->inputs[1];
    k->bias = graft_node_input(node, 2);
    k->stride = graft_attr_ints(node, "stride");
    k->padding = graft_attr_ints(node, "padding");
    k->dilation = graft_attr_ints(node, "dilation");
    k->groups = graft_attr_int(node, "groups");
    const graft_node *next = step->node_count > 1 ? step->nodes[1] : NULL;
    k->relu =
        next && strcmp(next->op, "unary") == 0 && next->inputs[0] == k->y && k->y->last_use == 1;
    if (k->relu) {
        k->y = next->outputs[0];
        step->claimed = 2;
    } else {
        graft_set_layout(k->y, k->x->layout);
    }
    k->x->flags |= GRAFT_TENSOR_STRIDED;
    k->y->flags |= GRAFT_TENSOR_STRIDED;
}

static void copy_bias(void *argument, void *memory) {
    const kernel *k = argument;
    memcpy(memory, k->bias->constant, (size_t)k->bias->shape[0] * sizeof(float));
}

/* Real kernels put the bias into the pack of the weights. */
static graft_status pack_bias(kernel *k, graft_step *step) {
    if (!k->bias || !k->bias->constant || !k->weights->constant)
        return GRAFT_OK;
    uint64_t key = HAS(forgets_bias_in_key) ? 0 : k->bias->constant_id;
    graft_buffer packed = {0};
    graft_status status =
        step->pack(step, k->weights, &key, sizeof key, (size_t)k->bias->shape[0] * sizeof(float),
                   copy_bias, k, &packed);
    k->packed_bias = graft_buffer_data(&packed);
    return status;
}

static graft_status prepare(void *host, graft_step *step, graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    kernel *k = step->kernel = step->allocate(step, sizeof *k);
    if (!k || (HAS(leaks) && !step->host->allocate(step->host, sizeof *k)))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory");
    *k = (kernel){.host = host, .x = node->inputs[0], .y = node->outputs[0]};
    step->workspace_bytes = sizeof(float);
    if (strcmp(node->op, "conv") == 0)
        prepare_conv(k, step);
    if ((HAS(refuses_row) && !k->weights) || (HAS(refuses_groups) && k->groups > 1))
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "not written yet");
    k->parts = step->part_count = HAS(sound) || HAS(misreads_first_part) ? 3 : 1;
    return pack_bias(k, step);
}

static double weight_at(const kernel *k, int64_t channel, int64_t in, int64_t i, int64_t j) {
    const int64_t *shape = k->weights->shape;
    if (channel >= shape[0] || in >= shape[1]) /* transposed weights, taken for plain ones */
        return 0;
    if (HAS(keeps_first_weights) && !(channel | in | i | j))
        return k->first_weight;
    if (HAS(flips_kernel))
        return *element(k->weights, channel, in, shape[2] - 1 - i, shape[3] - 1 - j);
    return *element(k->weights, channel, in, i, j);
}

static float convolve(const kernel *k, int64_t image, int64_t channel, int64_t row,
                      int64_t column) {
    static const int64_t undilated[] = {1, 1};
    const int64_t *dilation = HAS(ignores_dilation) ? undilated : k->dilation;
    const int64_t *size = k->x->shape, group_in = size[1] / k->groups;
    int64_t group = channel / (k->y->shape[1] / k->groups);
    group = HAS(wrong_second_group) && group == 1 ? 0 : group;
    image = HAS(wrong_above_batch_one) ? 0 : image;
    double sum = k->packed_bias ? k->packed_bias[channel]
                 : k->bias      ? ((const float *)k->bias->data)[channel]
                                : 0;
    for (int64_t i = 0; i < k->weights->shape[2]; i++)
        for (int64_t j = 0; j < k->weights->shape[3]; j++) {
            int64_t top = row * k->stride[0] - k->padding[0] + i * dilation[0];
            int64_t left = column * k->stride[1] - k->padding[1] + j * dilation[1];
            bool inside = top >= 0 && top < size[2] && left >= 0 && left < size[3];
            for (int64_t in = 0; inside && in < group_in; in++)
                sum += *element(k->x, image, group * group_in + in, top, left) *
                       weight_at(k, channel, in, i, j);
        }
    return (float)(HAS(drifts) ? sum * (1 + 8e-6) : sum);
}

static void compute(const kernel *k, const graft_call *call, float start) {
    const int64_t *shape = k->y->shape;
    bool relu = !k->weights || (k->relu && !HAS(wrong_fused_relu));
    int64_t first = shape[0] * shape[1] * call->first_part / k->parts;
    int64_t end = shape[0] * shape[1] * call->end_part / k->parts;
    if (HAS(misreads_first_part)) {
        end -= first;
        first = 0;
    }
    for (int64_t plane = first; plane < end; plane++)
        for (int64_t pixel = 0; pixel < shape[2] * shape[3]; pixel++) {
            int64_t n = plane / shape[1], c = plane % shape[1];
            int64_t row = pixel / shape[3], column = pixel % shape[3];
            if (HAS(skips_border) && k->weights && k->padding[3] && column == shape[3] - 1)
                continue;
            float value = k->weights ? start + convolve(k, n, c, row, column)
                                     : *element(k->x, n, c, row, column);
            *element(k->y, n, c, row, column) = relu && value < 0 ? 0 : value;
        }
}

/* Each of these faults leaves the numbers right, or all but right. */
static void misbehave(kernel *k, float *workspace) {
    enum { VECTOR_BYTES = 16, MANY = 20000 };
    float *x = k->x->data, *y = k->y->data;
    int64_t count = graft_element_count(k->y);
    if (HAS(writes_past_end))
        y[count] = 0;
    if (HAS(writes_before_start))
        y[-1] = 0;
    if (HAS(reads_past_end))
        workspace[0] = ((volatile float *)x)[graft_element_count(k->x)];
    if (HAS(overruns_workspace))
        workspace[1] = 0;
    if (HAS(modifies_input))
        x[0] += 1;
    if (HAS(differs_between_runs) && k->runs % 2)
        y[0] *= 1 + 0x1p-22F;
    /* Among this many elements, it hides in the norm. */
    if (HAS(one_element_off) && count > MANY)
        y[0] += 2e-4F;
    if (HAS(allocates_in_run))
        k->host->release(k->host, k->host->allocate(k->host, 1));
    if ((HAS(crashes) && k->groups > 1) || (HAS(needs_alignment) && (uintptr_t)x % VECTOR_BYTES))
        crash();
    while (HAS(hangs) && k->stride[0] > 1)
        sleep(1);
}

static void *copy_to_static_scratch(const graft_tensor *x) {
    static float scratch[1 << 16];
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < x->rank; axis++)
        bytes += (size_t)((x->shape[axis] - 1) * x->strides[axis]) * sizeof(float);
    return bytes <= sizeof scratch ? memcpy(scratch, x->data, bytes) : x->data;
}

static graft_status run(void *state, const graft_call *call, graft_reason *reason) {
    kernel *k = state;
    float *workspace = graft_buffer_data(&call->workspace);
    if (HAS(fails_in_run) && k->weights && k->dilation[0] > 1)
        return graft_fail(reason, GRAFT_UNSUPPORTED, "dilation", "dilation is not written yet");
    if (!HAS(reads_stale_workspace))
        workspace[0] = 0;
    if (k->weights && !k->runs++)
        k->first_weight = *(const float *)k->weights->data;
    kernel reader = *k;
    graft_tensor x = *k->x;
    if (HAS(shares_scratch) && k->weights) {
        x.data = copy_to_static_scratch(k->x);
        reader.x = &x;
    }
    compute(&reader, call, workspace[0]);
    if (k->weights)
        misbehave(k, workspace);
    if (HAS(reads_stale_workspace))
        workspace[0] = 1;
    return GRAFT_OK;
}

static graft_status create(const graft_host *host, void **instance, graft_reason *reason) {
    *instance = (void *)host;
    if (HAS(never_frees_instance) && !host->allocate(host, 1))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory");
    return GRAFT_OK;
}

static graft_status open_session(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance, (void)session, (void)reason;
    if (HAS(crashes_on_open))
        crash();
    return GRAFT_OK;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {.size = HAS(short_struct) ? offsetof(graft_plugin, rows)
                                                                  : sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION + HAS(newer_abi),
                                        .name = HAS(duplicate_name) ? "cpu_ref" : NAME_OF(FAULT),
                                        .version = "1",
                                        .priority = 1000,
                                        .flags = GRAFT_PLUGIN_FUSES,
                                        .rows = rows,
                                        .row_count = sizeof rows / sizeof *rows,
                                        .prepare = prepare,
                                        .run = HAS(missing_function) ? NULL : run,
                                        .create = create,
                                        .open = open_session};
    (void)abi_version;
    return &plugin;
}
