#include "view.h"

/* These keep every coordinate, and the products that find a transposed tap, within 31 bits. */
enum { MAX_COORDINATE = 1 << 29, MAX_TRANSPOSED_STRIDE = 1 << 15 };

bool map_axes(const graft_tensor *whole, const graft_tensor *part, uint32_t axes, index_map *map) {
    joined_axes joined = join_axes(whole, axes, false, &part, 1);
    *map = (index_map){0};
    if (joined.count > MAP_RANK)
        return false;
    for (int i = 0; i < joined.count; i++) {
        map->strides[i] = (uint32_t)joined.strides[0][i];
        if (i + 1 < joined.count)
            map->sizes[map->divisions++] = fast_divisor_of(joined.sizes[i]);
    }
    return true;
}

bool view_matrix(const graft_tensor *whole, const graft_tensor *part, uint32_t channel_axes,
                 matrix_view *view) {
    index_map channels;
    bool even = map_axes(whole, part, channel_axes, &channels) && channels.divisions == 0;
    view->channel_stride = channels.strides[0];
    view->f16 = part->dtype == GRAFT_F16;
    return map_axes(whole, part, ~channel_axes, &view->rows) && even;
}

window_args window_over_rows(int64_t count, int64_t stride, graft_dtype dtype) {
    const fast_divisor one = fast_divisor_of(1);
    const window_axis unit = {
        .out = one, .in = 1, .kernel = 1, .stride = 1, .step = 1, .common = one, .period = one};
    window_args window = {
        .axes = {unit, unit, unit}, .channel_stride = 1, .f16 = dtype == GRAFT_F16};
    window_axis *last = &window.axes[WINDOW_AXES - 1];
    last->out = fast_divisor_of(count);
    last->in = (int32_t)count;
    last->x_stride = count > 1 ? (uint32_t)stride : 0;
    return window;
}

static int32_t gcd(int32_t a, int32_t b) {
    while (b) {
        int32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void transpose_axis(window_axis *axis) {
    int32_t common = gcd(axis->stride, axis->step), period = axis->stride / common;
    int32_t step = axis->step / common;
    axis->common = fast_divisor_of(common);
    axis->period = fast_divisor_of(period);
    axis->step = -step;
    while (period > 1 && axis->inverse * (step % period) % period != 1)
        axis->inverse++;
}

static void require_at_most(native_plan *plan, const char *attribute, const char *what,
                            double value, int limit) {
    if (value > limit)
        PLAN_REFUSE(plan, attribute, "%s of %.0f is more than the kernels' %d", what, value, limit);
}

window_args plan_window(native_plan *plan, const graft_tensor *x, const int64_t *kernel,
                        bool transposed) {
    const graft_node *node = plan->node;
    const int64_t *strides = graft_attr_ints(node, "stride");
    const int64_t *dilations = graft_attr_ints(node, "dilation");
    const int64_t *padding = graft_attr_ints(node, "padding");
    int count = x->rank - 2;
    window_args window = window_over_rows(1, 0, x->dtype);
    window.batch_stride = x->shape[0] > 1 ? (uint32_t)x->strides[0] : 0;
    window.channel_stride = (uint32_t)x->strides[1];
    window.transposed = transposed;
    for (int i = 0; i < count; i++) {
        int64_t in = x->shape[2 + i], out = node->outputs[0]->shape[2 + i];
        require_at_most(plan, "stride", "a stride", (double)strides[i],
                        transposed ? MAX_TRANSPOSED_STRIDE : MAX_COORDINATE);
        require_at_most(plan, "dilation", "a dilated kernel",
                        (double)dilations[i] * (double)kernel[i], MAX_COORDINATE);
        require_at_most(plan, "padding", "a padded axis",
                        (double)(transposed ? out : in) + (double)padding[i] +
                            (double)padding[count + i],
                        MAX_COORDINATE);
        if (plan->status != GRAFT_OK)
            break;
        window_axis *axis = &window.axes[WINDOW_AXES - count + i];
        axis->out = fast_divisor_of(out);
        axis->in = (int32_t)in;
        axis->kernel = (int32_t)kernel[i];
        axis->stride = (int32_t)strides[i];
        axis->padding = (int32_t)padding[i];
        axis->step = (int32_t)dilations[i];
        axis->x_stride = in > 1 ? (uint32_t)x->strides[2 + i] : 0;
        if (transposed)
            transpose_axis(axis);
    }
    return window;
}
