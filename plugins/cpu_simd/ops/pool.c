#include "ops.h"
#include "reduction.h"
#include "window.h"

typedef struct pool_axis {
    int64_t size, kernel, stride, dilation, before, after;
    bool count_padding;
} pool_axis;

static size_t pool_taps(const void *argument, int64_t output, simd_tap *taps) {
    const pool_axis *axis = argument;
    size_t count = 0, with_padding = 0;
    for (int64_t k = 0; k < axis->kernel; k++) {
        int64_t place = output * axis->stride - axis->before + k * axis->dilation;
        with_padding += place < axis->size + axis->after;
        if (place >= 0 && place < axis->size)
            taps[count++].index = place;
    }
    for (size_t i = 0; i < count; i++)
        taps[i].weight = 1.0F / (float)(axis->count_padding ? with_padding : count);
    return count;
}

static pool_axis pool_axis_of(const graft_node *node, int spatial) {
    const graft_tensor *x = node->inputs[0];
    const int64_t *padding = graft_attr_ints(node, "padding");
    return (pool_axis){x->shape[2 + spatial],
                       graft_attr_ints(node, "kernel")[spatial],
                       graft_attr_ints(node, "stride")[spatial],
                       graft_attr_ints(node, "dilation")[spatial],
                       padding[spatial],
                       padding[x->rank - 2 + spatial],
                       graft_attr_int(node, "count_include_pad")};
}

static bool is_global(const graft_node *node) {
    for (int spatial = 0; spatial < node->inputs[0]->rank - 2; spatial++) {
        pool_axis axis = pool_axis_of(node, spatial);
        if (axis.kernel != axis.size || axis.dilation != 1 || axis.before != 0 || axis.after != 0)
            return false;
    }
    return true;
}

void simd_plan_pool(simd_plan *plan, const graft_node *node) {
    const graft_tensor *y = node->outputs[0];
    enum { SIMD_POOL_FUNCTIONS(CHOICE_CONSTANT, ) };
    bool maximum = CHOICE_OF(node, "function", SIMD_POOL_FUNCTIONS) == POOL_MAX;
    if (is_global(node)) {
        simd_add_reduction(plan, node, ~(GRAFT_BIT(0) | GRAFT_BIT(1)),
                           maximum ? REDUCE_MAX : REDUCE_MEAN);
        return;
    }
    simd_taps axes[GRAFT_MAX_RANK] = {0};
    for (int i = 2; i < y->rank; i++) {
        pool_axis axis = pool_axis_of(node, i - 2);
        axes[i] =
            simd_make_taps(plan, axis.size, y->shape[i], (double)axis.kernel, pool_taps, &axis);
    }
    simd_add_window(plan, node, axes, maximum);
}
