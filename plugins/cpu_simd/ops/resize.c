#include "ops.h"
#include "window.h"

static size_t resize_taps(const void *argument, int64_t output, simd_tap *taps) {
    const resize_sampler *sampler = argument;
    const resize_window window = resize_window_of(sampler, output);
    for (int64_t i = 0; i < (int64_t)sampler->taps; i++)
        taps[i] = (simd_tap){(uint32_t)resize_tap_input(sampler, &window, i),
                             (float)resize_tap_weight(sampler, &window, i)};
    return (size_t)sampler->taps;
}

void simd_plan_resize(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    simd_taps axes[GRAFT_MAX_RANK] = {0};
    for (int i = 0; i < x->rank; i++) {
        const resize_sampler sampler = resize_sampler_of(node, i);
        if (sampler.scale != 1)
            axes[i] = simd_make_taps(plan, sampler.input, sampler.output, sampler.taps, resize_taps,
                                     &sampler);
    }
    if (x->rank == 0)
        simd_plan_convert(plan, node);
    else
        simd_add_window(plan, node, axes, false);
}
