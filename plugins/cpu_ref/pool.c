#include "ref.h"

enum { POOL_FUNCTIONS(CHOICE_CONSTANT, ) };

typedef struct pool {
    const graft_tensor *x;
    ref_axis axes[REF_SPATIAL];
    bool average, count_padding;
} pool;

/* `plane` is where the channel begins in the input, and `at` the position in the output. */
static double pool_window(const pool *p, int64_t plane, const int64_t *at) {
    const ref_axis *axes = p->axes;
    int64_t origin[REF_SPATIAL];
    ref_range taps[REF_SPATIAL];
    double divisor = 1;
    for (int i = 0; i < REF_SPATIAL; i++) {
        ref_range all = {0, axes[i].kernel};
        ref_range data = {0, axes[i].input};
        ref_range padded = {-axes[i].pad_begin, axes[i].input + axes[i].pad_end};
        origin[i] = at[i] * axes[i].stride - axes[i].pad_begin;
        taps[i] = ref_steps_within(all, origin[i], axes[i].dilation, data);
        ref_range counted =
            p->count_padding ? ref_steps_within(all, origin[i], axes[i].dilation, padded) : taps[i];
        divisor *= (double)(counted.end - counted.begin);
    }

    double result = p->average ? 0 : -INFINITY;
    for (int64_t kd = taps[0].begin; kd < taps[0].end; kd++) {
        for (int64_t kh = taps[1].begin; kh < taps[1].end; kh++) {
            int64_t depth = origin[0] + kd * axes[0].dilation;
            int64_t height = origin[1] + kh * axes[1].dilation;
            int64_t row = plane + (depth * axes[1].input + height) * axes[2].input + origin[2];
            for (int64_t kw = taps[2].begin; kw < taps[2].end; kw++) {
                double value = ref_load(p->x, row + kw * axes[2].dilation);
                result = p->average ? result + value : ref_max(result, value);
            }
        }
    }
    return p->average && divisor > 0 ? result / divisor : result;
}

graft_status graft_ref_pool(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    pool p = {.x = x,
              .average = CHOICE_OF(node, "function", POOL_FUNCTIONS) == POOL_AVERAGE,
              .count_padding = graft_attr_int(node, "count_include_pad")};
    ref_read_window(node, graft_attr_ints(node, "kernel"), p.axes);
    int64_t shape[] = {ref_span(x, 0, 2), p.axes[0].output, p.axes[1].output, p.axes[2].output};
    ref_walk walk = ref_walk_over(shape, 1 + REF_SPATIAL);
    walk.strides[0][0] = ref_span(x, 2, x->rank);
    ref_range part = ref_walk_part(call, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk))
        ref_store(node->outputs[0], i, pool_window(&p, walk.offsets[0], walk.index + 1));
    return GRAFT_OK;
}
