/* conv and pool: a window that slides over one to three spatial axes. */
#include "resolve.h"

#include <inttypes.h>

enum { MAX_SPATIAL = 3, MAX_WINDOW_VALUE = INT32_MAX };

typedef struct window {
    size_t axes;
    const int64_t *input; /* the spatial sizes */
    int64_t kernel[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
    int64_t padding[2 * MAX_SPATIAL];
    int64_t output_padding[MAX_SPATIAL];
    bool same, same_upper;
} window;

#define WINDOW_SPECS                                                                               \
    {.name = "stride", .type = GRAFT_ATTR_INTS}, {.name = "dilation", .type = GRAFT_ATTR_INTS},    \
        {.name = "padding", .type = GRAFT_ATTR_INTS}, {                                            \
        .name = "auto_pad", .type = GRAFT_ATTR_STRING, .choices = "none|same_upper|same_lower"     \
    }

/* Repeats a list of one number, or of one per axis, to fill `values`. Its default is `least`. */
static graft_status read_per_axis(const graft_node *node, const char *name, size_t count,
                                  int64_t least, int64_t *values, graft_reason *reason) {
    const graft_attr *attr = graft_attr_find(node, name);
    size_t axes = (size_t)node->inputs[0]->rank - 2;
    OP_REQUIRE(attr->count <= 1 || attr->count == axes || attr->count == count, name,
               "%s is %s, but the input has %zu spatial %s", name, OP_LIST_TEXT(attr), axes,
               axes == 1 ? "axis" : "axes");
    OP_TRY(graft_op_check_range(attr, least, MAX_WINDOW_VALUE, reason));
    for (size_t i = 0; i < count; i++)
        values[i] = attr->count ? attr->ints[i % attr->count] : least;
    return GRAFT_OK;
}

static graft_status read_window(const graft_node *node, window *w, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    OP_TRY(graft_op_check_rank(x, "the input", 3, 2 + MAX_SPATIAL, reason));
    w->axes = (size_t)x->rank - 2;
    w->input = x->shape + 2;
    w->same = !op_string_is(node, "auto_pad", "none");
    w->same_upper = op_string_is(node, "auto_pad", "same_upper");
    OP_TRY(read_per_axis(node, "stride", w->axes, 1, w->stride, reason));
    OP_TRY(read_per_axis(node, "dilation", w->axes, 1, w->dilation, reason));
    OP_TRY(read_per_axis(node, "padding", 2 * w->axes, 0, w->padding, reason));
    for (size_t i = 0; i < 2 * w->axes; i++)
        OP_REQUIRE(!w->same || !w->padding[i], "padding",
                   "padding is %s, but auto_pad is %s; give only one",
                   OP_LIST_TEXT(graft_attr_find(node, "padding")),
                   graft_attr_string(node, "auto_pad"));
    return GRAFT_OK;
}

static void put_window(op_resolved *resolved, const window *w) {
    graft_op_put_ints(resolved, "stride", w->stride, w->axes, 1);
    graft_op_put_ints(resolved, "dilation", w->dilation, w->axes, 1);
    graft_op_put_ints(resolved, "padding", w->padding, 2 * w->axes, 0);
}

/* From the window's first element to its last. */
static int64_t span(const window *w, size_t axis) {
    return graft_op_add(graft_op_multiply(w->kernel[axis] - 1, w->dilation[axis]), 1);
}

static graft_status split_padding(window *w, size_t axis, int64_t total, graft_reason *reason) {
    OP_REQUIRE(total <= MAX_WINDOW_VALUE, "padding",
               "spatial axis %zu would need %" PRId64 " of padding, but the most is %d", axis,
               total, MAX_WINDOW_VALUE);
    total = total > 0 ? total : 0;
    w->padding[axis] = w->same_upper ? total / 2 : total - total / 2;
    w->padding[w->axes + axis] = total - w->padding[axis];
    return GRAFT_OK;
}

static graft_status forward_size(window *w, size_t axis, bool round_up, int64_t *size,
                                 graft_reason *reason) {
    int64_t input = w->input[axis];
    int64_t stride = w->stride[axis];
    if (w->same) {
        *size = input / stride + (input % stride != 0);
        int64_t reach = input ? graft_op_add((*size - 1) * stride, span(w, axis)) : 0;
        return split_padding(w, axis, reach - input, reason);
    }
    int64_t data_end = graft_op_add(input, w->padding[axis]);
    int64_t padded = graft_op_add(data_end, w->padding[w->axes + axis]);
    int64_t room = graft_op_add(padded, round_up ? stride - 1 : 0) - span(w, axis);
    OP_REQUIRE(room >= 0, NULL,
               "the kernel spans %" PRId64
               " on spatial axis %zu, but the padded input has %" PRId64,
               span(w, axis), axis, padded);
    int64_t last = room / stride;
    *size = round_up && last * stride >= data_end ? last : last + 1;
    return GRAFT_OK;
}

static graft_status check_output_padding(const window *w, size_t axis, graft_reason *reason) {
    int64_t extra = w->output_padding[axis];
    OP_REQUIRE(extra < w->stride[axis] || extra < w->dilation[axis], "output_padding",
               "output_padding comes to %" PRId64 " on spatial axis %zu, but must be below the "
               "stride (%" PRId64 ") or the dilation (%" PRId64 ")",
               extra, axis, w->stride[axis], w->dilation[axis]);
    return GRAFT_OK;
}

/* `wanted` is the axis's `output_size`, or 0. */
static graft_status transposed_size(window *w, size_t axis, int64_t wanted, int64_t *size,
                                    graft_reason *reason) {
    OP_REQUIRE(w->input[axis] > 0, NULL, "spatial axis %zu of the input is empty", axis);
    OP_TRY(check_output_padding(w, axis, reason));
    int64_t full = graft_op_add(graft_op_multiply(w->input[axis] - 1, w->stride[axis]),
                                graft_op_add(span(w, axis), w->output_padding[axis]));
    if (!wanted && !w->same) {
        int64_t cut = w->padding[axis] + w->padding[w->axes + axis];
        OP_REQUIRE(cut < full, "padding",
                   "padding removes %" PRId64 " from spatial axis %zu, which has only %" PRId64,
                   cut, axis, full);
        *size = full - cut;
        return GRAFT_OK;
    }
    *size = wanted ? wanted : graft_op_multiply(w->input[axis], w->stride[axis]);
    if (*size > full)
        w->output_padding[axis] += *size - full;
    OP_TRY(check_output_padding(w, axis, reason));
    return split_padding(w, axis, full - *size, reason);
}

static graft_status conv_channels(const graft_node *node, int64_t *out, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *weights = node->inputs[1];
    bool transposed = graft_attr_int(node, "transposed");
    int64_t groups = graft_attr_int(node, "groups");
    OP_TRY(graft_op_check_range(graft_attr_find(node, "groups"), 1, MAX_WINDOW_VALUE, reason));
    OP_REQUIRE(x->shape[1] % groups == 0, "groups",
               "groups is %" PRId64 ", which does not divide the %" PRId64 " input channels",
               groups, x->shape[1]);
    int64_t in = transposed ? weights->shape[0] : graft_op_multiply(weights->shape[1], groups);
    OP_REQUIRE(in == x->shape[1], NULL,
               "weights of shape %s with groups %" PRId64 " take %" PRId64
               " channels, but the input has shape %s",
               OP_SHAPE_TEXT(weights), groups, in, OP_SHAPE_TEXT(x));
    OP_REQUIRE(weights->shape[0] % groups == 0, "groups",
               "groups is %" PRId64 ", which does not divide the %" PRId64 " output channels",
               groups, weights->shape[0]);
    *out = transposed ? graft_op_multiply(weights->shape[1], groups) : weights->shape[0];
    return graft_op_check_vector(graft_node_input(node, 2), "bias", *out, reason);
}

static graft_status conv_sizes(const graft_node *node, window *w, int64_t *sizes,
                               graft_reason *reason) {
    bool transposed = graft_attr_int(node, "transposed");
    int64_t wanted[MAX_SPATIAL] = {0};
    OP_TRY(read_per_axis(node, "output_padding", w->axes, 0, w->output_padding, reason));
    if (graft_attr_find(node, "output_size")->count)
        OP_TRY(read_per_axis(node, "output_size", w->axes, 1, wanted, reason));
    for (size_t axis = 0; axis < w->axes; axis++) {
        const char *extra = wanted[axis] ? "output_size" : "output_padding";
        OP_REQUIRE(transposed || !(wanted[axis] || w->output_padding[axis]), extra,
                   "%s is %s, but the convolution is not transposed", extra,
                   OP_LIST_TEXT(graft_attr_find(node, extra)));
        w->kernel[axis] = node->inputs[1]->shape[2 + axis];
        OP_REQUIRE(w->kernel[axis] > 0, NULL, "weights of shape %s have an empty kernel",
                   OP_SHAPE_TEXT(node->inputs[1]));
        OP_TRY(transposed ? transposed_size(w, axis, wanted[axis], &sizes[axis], reason)
                          : forward_size(w, axis, false, &sizes[axis], reason));
    }
    return GRAFT_OK;
}

static const graft_attr_spec conv_specs[] = {
    {.name = "transposed", .type = GRAFT_ATTR_BOOL},
    {.name = "groups", .type = GRAFT_ATTR_INT, .default_number = 1},
    WINDOW_SPECS,
    {.name = "output_padding", .type = GRAFT_ATTR_INTS},
    {.name = "output_size", .type = GRAFT_ATTR_INTS},
};

static graft_status resolve_conv(const graft_node *node, op_resolved *resolved,
                                 graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    op_shape shape = graft_op_shape_of(x);
    window w = {0};
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_TRY(read_window(node, &w, reason));
    OP_TRY(graft_op_check_rank(node->inputs[1], "weights", x->rank, x->rank, reason));
    OP_TRY(conv_channels(node, &shape.sizes[1], reason));
    OP_TRY(conv_sizes(node, &w, shape.sizes + 2, reason));
    graft_op_keep(resolved, node, conv_specs, "transposed");
    graft_op_keep(resolved, node, conv_specs, "groups");
    put_window(resolved, &w);
    graft_op_put_ints(resolved, "output_padding", w.output_padding, w.axes, 0);
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

static double conv_flops(const graft_node *node) {
    const graft_tensor *uses =
        graft_attr_int(node, "transposed") ? node->inputs[0] : node->outputs[0];
    return 2 * graft_op_elements(uses, 0) * graft_op_elements(node->inputs[1], 1);
}

const op_def graft_op_conv = {.name = "conv",
                              .reach = graft_op_reach_window,
                              OP_INPUTS(2, 3),
                              OP_ATTRS(conv_specs),
                              .range = OP_LAYER,
                              .channels = OP_CHANNELS_FIRST,
                              .traits = OP_WINDOW | OP_SUMS_FLOATS,
                              .flops = conv_flops,
                              .resolve = resolve_conv};

static graft_status pool_sizes(const graft_node *node, window *w, int64_t *sizes,
                               graft_reason *reason) {
    OP_TRY(read_per_axis(node, "kernel", w->axes, 1, w->kernel, reason));
    for (size_t axis = 0; axis < w->axes; axis++) {
        OP_REQUIRE(w->input[axis] > 0, NULL, "spatial axis %zu of the input is empty", axis);
        if (!graft_attr_find(node, "kernel")->count)
            w->kernel[axis] = w->input[axis];
        OP_TRY(forward_size(w, axis, graft_attr_int(node, "ceil_mode"), &sizes[axis], reason));
        OP_REQUIRE(w->padding[axis] < span(w, axis) && w->padding[w->axes + axis] < span(w, axis),
                   "padding",
                   "padding is %s, but must be below the kernel's span of %" PRId64
                   " on spatial axis %zu",
                   graft_op_list_text(w->padding, 2 * w->axes).text, span(w, axis), axis);
    }
    return GRAFT_OK;
}

static const graft_attr_spec pool_specs[] = {
    {.name = "function", .type = GRAFT_ATTR_STRING, .required = true, .choices = "max|average"},
    {.name = "kernel", .type = GRAFT_ATTR_INTS},
    WINDOW_SPECS,
    {.name = "ceil_mode", .type = GRAFT_ATTR_BOOL},
    {.name = "count_include_pad", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_pool(const graft_node *node, op_resolved *resolved,
                                 graft_reason *reason) {
    bool average = op_string_is(node, "function", "average");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    window w = {0};
    OP_TRY(graft_op_check_data(node, 0, average ? OP_FLOATS : OP_PIXELS, reason));
    OP_TRY(read_window(node, &w, reason));
    OP_TRY(pool_sizes(node, &w, shape.sizes + 2, reason));
    graft_op_keep(resolved, node, pool_specs, "function");
    graft_op_put_ints(resolved, "kernel", w.kernel, w.axes, OP_REQUIRED);
    put_window(resolved, &w);
    graft_op_keep(resolved, node, pool_specs, "ceil_mode");
    graft_op_put_bool(resolved, "count_include_pad",
                      average && graft_attr_int(node, "count_include_pad"), false);
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

static double pool_flops(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    double flops = graft_op_elements(node->outputs[0], 0);
    for (int axis = 2; axis < x->rank; axis++)
        flops *= (double)op_clamp(graft_attr_ints(node, "kernel")[axis - 2], 0, x->shape[axis]);
    return flops;
}

const op_def graft_op_pool = {.name = "pool",
                              .reach = graft_op_reach_window,
                              OP_INPUTS(1, 1),
                              OP_ATTRS(pool_specs),
                              .channels = OP_CHANNELS_FIRST,
                              .traits = OP_WINDOW | OP_SUMS_FLOATS,
                              .flops = pool_flops,
                              .resolve = resolve_pool};
