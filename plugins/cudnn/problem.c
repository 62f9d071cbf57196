#include "problem.h"

#include <inttypes.h>

static const dnn_axis unit_axis = {.wide = 1, .narrow = 1, .kernel = 1, .stride = 1, .dilation = 1};

/* How much of the padded wide tensor the windows cover. */
static int64_t reach(const dnn_axis *axis) {
    return (axis->narrow - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* The padding at the end only settles how many windows there are, so any of `stride` values will
 * do, and those take in output_padding too. Most engines prefer the one nearest to symmetry. */
static graft_status settle_padding(dnn_axis *axis, int64_t output_padding, graft_reason *reason) {
    int64_t least = reach(axis) - axis->wide - axis->pad_before, most = least + axis->stride - 1;
    if (most < 0)
        return graft_fail(reason, GRAFT_UNSUPPORTED, "output_padding",
                          "output_padding=%" PRId64 " reaches the stride (%" PRId64
                          ") plus the padding at that end, and cuDNN has no negative padding",
                          output_padding, axis->stride);
    axis->pad_after = axis->pad_before < least ? least : axis->pad_before;
    axis->pad_after = axis->pad_after > most ? most : axis->pad_after;
    int64_t padded = axis->pad_before + axis->wide + axis->pad_after;
    if (padded > INT32_MAX)
        return graft_fail(reason, GRAFT_UNSUPPORTED, "padding",
                          "padding makes an axis of %" PRId64 ", beyond cuDNN's 32 bits", padded);
    return GRAFT_OK;
}

/* The host's buffers are plain, so a tensor whose order is another is always the core's own. */
int64_t dnn_alignment_of(const dnn_problem *problem, const graft_tensor *tensor) {
    bool reordered = problem->layout == GRAFT_LAYOUT_CHANNELS_LAST && tensor->rank >= 3 &&
                     tensor->shape[1] > 1 &&
                     graft_element_count(tensor) > tensor->shape[0] * tensor->shape[1];
    return reordered || (tensor->hints & GRAFT_HINT_ALIGNED)
               ? DNN_ALIGNMENT
               : (int64_t)graft_dtype_size(tensor->dtype);
}

graft_status dnn_problem_of(const graft_node *node, graft_layout layout, graft_precision precision,
                            dnn_problem *problem, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0], *weights = node->inputs[1], *y = node->outputs[0];
    bool transposed = graft_attr_int(node, "transposed");
    const graft_tensor *wide = transposed ? y : x, *narrow = transposed ? x : y;
    int given_axes = x->rank - 2, added_axes = given_axes == 1;
    *problem = (dnn_problem){.dtype = x->dtype,
                             .layout = layout,
                             .transposed = transposed,
                             .tf32 = precision == GRAFT_PRECISION_TF32 && x->dtype == GRAFT_F32,
                             .exact = (y->hints & GRAFT_HINT_EXACT) != 0,
                             .batch = x->shape[0],
                             .wide_channels = wide->shape[1],
                             .narrow_channels = narrow->shape[1],
                             .groups = graft_attr_int(node, "groups"),
                             .axis_count = given_axes + added_axes,
                             .axes = {unit_axis}};
    problem->alignment[DNN_X] = dnn_alignment_of(problem, x);
    problem->alignment[DNN_WEIGHTS] = dnn_alignment_of(problem, weights);
    problem->alignment[DNN_Y] = dnn_alignment_of(problem, y);
    graft_status status = GRAFT_OK;
    for (int i = 0; status == GRAFT_OK && i < given_axes; i++) {
        dnn_axis *axis = &problem->axes[added_axes + i];
        *axis = (dnn_axis){.wide = wide->shape[2 + i],
                           .narrow = narrow->shape[2 + i],
                           .kernel = weights->shape[2 + i],
                           .stride = graft_attr_ints(node, "stride")[i],
                           .dilation = graft_attr_ints(node, "dilation")[i],
                           .pad_before = graft_attr_ints(node, "padding")[i]};
        status = settle_padding(axis, graft_attr_ints(node, "output_padding")[i], reason);
    }
    return status;
}

graft_tensor dnn_tensor_of(const dnn_problem *problem, dnn_role role) {
    bool wide = (role == DNN_X) != (problem->transposed != 0);
    graft_tensor tensor = {.dtype = (graft_dtype)problem->dtype,
                           .rank = (int32_t)problem->axis_count + 2,
                           .shape = {role == DNN_BIAS ? 1 : problem->batch,
                                     wide ? problem->wide_channels : problem->narrow_channels}};
    if (role == DNN_WEIGHTS) {
        tensor.shape[0] = problem->narrow_channels;
        tensor.shape[1] = problem->wide_channels / problem->groups;
    }
    for (int i = 0; i < problem->axis_count; i++) {
        const dnn_axis *axis = &problem->axes[i];
        tensor.shape[2 + i] = role == DNN_BIAS      ? 1
                              : role == DNN_WEIGHTS ? axis->kernel
                              : wide                ? axis->wide
                                                    : axis->narrow;
    }
    graft_set_layout(&tensor, (graft_layout)problem->layout);
    return tensor;
}

enum { DILATION, GROUPS, STRIDE, PADDING, TRANSPOSED, KERNEL, BATCH, SUSPECTS };

const char *dnn_suspect(size_t index) {
    static const char *const names[SUSPECTS] = {"dilation",   "groups", "stride", "padding",
                                                "transposed", "kernel", "batch"};
    return index < SUSPECTS ? names[index] : NULL;
}

static void simplify_axis(dnn_axis *axis, size_t suspect) {
    dnn_axis before = *axis;
    axis->dilation = suspect == DILATION ? 1 : axis->dilation;
    axis->stride = suspect == STRIDE ? 1 : axis->stride;
    axis->kernel = suspect == KERNEL ? 1 : axis->kernel;
    if (suspect == PADDING)
        axis->pad_before = axis->pad_after = 0;
    if (memcmp(&before, axis, sizeof before) == 0)
        return;
    int64_t wide = reach(axis) - axis->pad_before - axis->pad_after;
    axis->wide = wide > 0 ? wide : 1;
    axis->narrow += (axis->wide - wide) / axis->stride;
}

bool dnn_problem_simplify(dnn_problem *problem, size_t suspect) {
    dnn_problem before = *problem;
    problem->groups = suspect == GROUPS ? 1 : problem->groups;
    problem->transposed = suspect == TRANSPOSED ? 0 : problem->transposed;
    problem->batch = suspect == BATCH ? 1 : problem->batch;
    for (int i = 0; i < problem->axis_count; i++)
        simplify_axis(&problem->axes[i], suspect);
    return memcmp(&before, problem, sizeof before) != 0;
}
