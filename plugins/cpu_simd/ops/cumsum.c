/* Floats are summed in double, since a phase that is summed over a long sound must not drift. */
#include "integer.h"
#include "ops.h"
#include "reduction.h"

enum { COLUMNS = 256 };

typedef struct cumsum_stage {
    simd_stage head;
    simd_view x, y; /* f32 or i64 */
    simd_split split;
    bool exclusive, reverse;
} cumsum_stage;

/* Sums `count` rows of `width`, each `step` elements after the one before. */
static void sum_floats(const simd_job *job, const float *from, float *to, size_t count,
                       ptrdiff_t step, size_t width) {
    double *sums = memset(job->local, 0, width * sizeof *sums), sum = 0;
    for (ptrdiff_t i = 0; width == 1 && i < (ptrdiff_t)count; i++)
        to[i * step] = (float)(sum += from[i * step]);
    for (ptrdiff_t i = 0; width > 1 && i < (ptrdiff_t)count; i++)
        job->isa->reduction->accumulate(sums, from + i * step, to + i * step, width);
}

static void sum_integers(const simd_job *job, const int64_t *from, int64_t *to, size_t count,
                         ptrdiff_t step, size_t width) {
    const int64_t *before = memset(job->local, 0, width * sizeof *before);
    uint64_t sum = 0;
    for (ptrdiff_t i = 0; width == 1 && i < (ptrdiff_t)count; i++)
        to[i * step] = (int64_t)(sum += from[i * step]);
    for (ptrdiff_t i = 0; width > 1 && i < (ptrdiff_t)count; before = to + i++ * step)
        job->isa->integer->combine(SIMD_ADD, before, from + i * step, to + i * step, width);
}

static void run_cumsum(const simd_stage *head, const simd_job *job) {
    const cumsum_stage *stage = (const cumsum_stage *)head;
    const size_t size = stage->split.size, inner = stage->split.inner;
    const size_t blocks = simd_divide_up(inner, COLUMNS), count = size - stage->exclusive;
    const ptrdiff_t bytes = (ptrdiff_t)graft_dtype_size(stage->x.dtype);
    const ptrdiff_t step = stage->reverse ? -(ptrdiff_t)inner : (ptrdiff_t)inner;
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t item = share.first; item < share.end; item++) {
        size_t column = item % blocks * COLUMNS, width = simd_min(COLUMNS, inner - column);
        size_t first = (item / blocks * size + (stage->reverse ? size - 1 : 0)) * inner + column;
        const void *from = simd_view_data(&stage->x, job) + first * bytes;
        void *to = simd_view_data(&stage->y, job) + first * bytes;
        if (stage->exclusive)
            to = (char *)memset(to, 0, width * bytes) + (count ? step * bytes : 0);
        if (stage->x.dtype == GRAFT_F32)
            sum_floats(job, from, to, count, step, width);
        else
            sum_integers(job, from, to, count, step, width);
    }
}

void simd_plan_cumsum(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    cumsum_stage stage = {
        {run_cumsum, .work = graft_element_count(x), .local_bytes = COLUMNS * sizeof(double)},
        .split = simd_split_at(x, (int)graft_attr_int(node, "axis")),
        .exclusive = graft_attr_int(node, "exclusive"),
        .reverse = graft_attr_int(node, "reverse")};
    stage.head.items = stage.split.outer * simd_divide_up(stage.split.inner, COLUMNS);
    stage.x = simd_dense_input(plan, x, simd_wide_dtype(x->dtype));
    stage.y = simd_dense_output(plan, y, stage.x.dtype);
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, y, &stage.y);
}
