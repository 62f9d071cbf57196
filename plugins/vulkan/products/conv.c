/* Describes a convolution as a product, and picks its method. */
#include "weights.h"

enum { FEW_OUTPUTS = 4, MOST_TAP_SUM_BYTES = 128 << 20, LARGEST_COORDINATE = INT32_MAX };

static int64_t pixels_of(const graft_tensor *tensor) {
    return graft_element_count(tensor) / tensor->shape[0] / tensor->shape[1];
}

static graft_status describe_axes(vulkan_kernel *kernel, const graft_node *node, product *p) {
    const graft_tensor *x = node->inputs[0];
    const int64_t *padding = graft_attr_ints(node, "padding");
    p->axis_count = x->rank - 2;
    for (int i = 0; i < p->axis_count; i++) {
        window_axis *a = &p->axes[i];
        *a = (window_axis){.in = x->shape[2 + i],
                           .out = node->outputs[0]->shape[2 + i],
                           .kernel = p->w->shape[2 + i],
                           .stride = graft_attr_ints(node, "stride")[i],
                           .dilation = graft_attr_ints(node, "dilation")[i],
                           .padding = padding[i],
                           .x_stride = x->strides[2 + i]};
        const int64_t padded =
            (p->transposed ? a->out : a->in) + padding[i] + padding[p->axis_count + i];
        if (padded > LARGEST_COORDINATE)
            return REFUSE(kernel, "padding", "a padded axis of %lld is more than the kernels' %d",
                          (long long)padded, LARGEST_COORDINATE);
    }
    return GRAFT_OK;
}

static product describe_channels(const graft_node *node) {
    graft_tensor *x = node->inputs[0], *w = node->inputs[1];
    graft_set_layout(w, GRAFT_LAYOUT_PLAIN);
    product p = {.transposed = graft_attr_int(node, "transposed"),
                 .images = x->shape[0],
                 .groups = graft_attr_int(node, "groups"),
                 .taps = pixels_of(w),
                 .x = vulkan_read(x),
                 .x_dtype = x->dtype,
                 .x_image = x->strides[0],
                 .x_channel = x->strides[1],
                 .w = w,
                 .matrices = 1};
    p.inputs = x->shape[1] / p.groups;
    p.columns = node->outputs[0]->shape[1] / p.groups;
    p.x_group = p.inputs * p.x_channel;
    p.w_strides = (weight_strides){.group = p.inputs * p.columns * p.taps,
                                   .column = p.transposed ? p.taps : p.inputs * p.taps,
                                   .input = p.transposed ? p.columns * p.taps : p.taps,
                                   .tap = p.taps > 1};
    return p;
}

static bool is_pointwise(const product *p) {
    for (const window_axis *a = p->axes; a < p->axes + p->axis_count; a++)
        if (a->kernel > 1 || a->stride > 1 || a->in != a->out)
            return false;
    return true;
}

/* Makes each pixel of x a row, which reads that pixel alone. */
static void make_pointwise(product *p, int64_t pixels) {
    const int64_t stride = p->axes[p->axis_count - 1].x_stride;
    p->transposed = false;
    p->taps = p->axis_count = 1;
    p->w_strides.tap = 0;
    p->axes[0] = (window_axis){pixels, pixels, 1, 1, 1, 0, stride};
    if (p->images == 1 || pixels == 1 || p->x_image == pixels * stride) {
        p->axis_count = 0;
        p->images *= pixels;
        p->x_image = pixels == 1 ? p->x_image : stride;
    }
}

/* With few outputs, a product would load each input once for every tap, and hardly use it. */
static bool is_better_by_taps(const vulkan_kernel *kernel, const graft_node *node,
                              const product *p) {
    const int64_t pixels = pixels_of(node->inputs[0]);
    const double bytes =
        (double)(p->images * pixels) * (double)(p->columns * p->taps) * sizeof(float);
    return p->groups == 1 && p->columns <= FEW_OUTPUTS && p->inputs >= 4 * p->columns &&
           p->inputs <= LONGEST_SUM && p->taps > 1 && p->taps <= LONGEST_SUM &&
           2 * pixels_of(node->outputs[0]) >= pixels && !kernel->step->lean &&
           bytes <= fmin(MOST_TAP_SUM_BYTES, (double)kernel->features->max_range);
}

/* The taps become the columns of a pointwise product, and a second dispatch adds them up. */
static graft_status plan_by_taps(vulkan_kernel *kernel, const graft_node *node, const product *p,
                                 vulkan_chain *chain) {
    const int64_t pixels = pixels_of(node->inputs[0]), plane = p->images * pixels;
    const size_t bytes = (size_t)(plane * p->columns * p->taps) * sizeof(float);
    const raw_sums planes = {vulkan_workspace(kernel, bytes), 1, plane};
    product taps = *p;
    make_pointwise(&taps, pixels);
    taps.groups = p->columns;
    taps.columns = p->taps;
    taps.x_group = 0;
    taps.w_strides = (weight_strides){p->w_strides.column, 1, p->w_strides.input, 0};
    graft_status status = plan_raw_product(kernel, &taps, planes);

    product sum = *p;
    sum.inputs = 1;
    sum.x = planes.binding;
    sum.x_dtype = GRAFT_F32;
    sum.x_image = 1;
    for (int axis = p->axis_count; axis-- > 0; sum.x_image *= p->axes[axis].in)
        sum.axes[axis].x_stride = sum.x_image;
    sum.x_channel = p->taps * plane;
    sum.w = NULL;
    sum.w_strides = (weight_strides){.tap = plane};
    return status == GRAFT_OK ? plan_depthwise(kernel, &sum, chain) : status;
}

graft_status plan_conv(vulkan_kernel *kernel, size_t index) {
    const graft_node *node = kernel->step->nodes[index];
    product p = describe_channels(node);
    p.dequantize = find_dequantize(kernel->step, index, p.w);
    graft_status status = describe_axes(kernel, node, &p);
    chain_links bias = {0};
    if (status == GRAFT_OK && graft_node_input(node, 2))
        status = dequantize_operand(
            kernel, index,
            links_add_per_channel(&bias, LINK_add, node->inputs[2], node->outputs[0]));
    const bool depthwise = p.inputs == 1 && p.columns == 1 && p.taps <= LONGEST_SUM;
    const bool channels_last = depthwise ? p.x_channel == 1 : p.columns >= 4;
    vulkan_chain chain;
    if (status == GRAFT_OK)
        status = plan_chain_after(kernel, UINT32_MAX >> (31 - index), &bias, GRAFT_BIT(1),
                                  channels_last, &chain);
    if (status != GRAFT_OK)
        return status;
    if (depthwise) {
        p.columns = p.groups;
        p.groups = 1;
        p.x_group = 0;
        p.w_strides = (weight_strides){.column = p.taps, .tap = p.taps > 1};
        return plan_depthwise(kernel, &p, &chain);
    }
    if (is_better_by_taps(kernel, node, &p))
        return plan_by_taps(kernel, node, &p, &chain);
    if (is_pointwise(&p))
        make_pointwise(&p, pixels_of(node->inputs[0]));
    return plan_product(kernel, &p, &chain);
}
