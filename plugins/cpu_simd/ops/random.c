/* The shared generator does the arithmetic, so every bit is the same as on other backends. */
#include "../../common/random.h"

#include "ops.h"
#include "walk.h"

typedef struct random_stage {
    simd_stage head;
    const graft_node *node;
    simd_view numbers;
    size_t count;
} random_stage;

static void run_random(const simd_stage *head, const simd_job *job) {
    const random_stage *stage = (const random_stage *)head;
    const random_stream stream = random_stream_of(stage->node, job->call);
    float *numbers = (float *)simd_view_data(&stage->numbers, job), last[RANDOM_BLOCK];
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t block = share.first; block < share.end; block++) {
        size_t first = block * RANDOM_BLOCK, left = stage->count - first;
        random_block(&stream, (int64_t)block, left < RANDOM_BLOCK ? last : numbers + first);
        if (left < RANDOM_BLOCK)
            memcpy(numbers + first, last, left * sizeof *last);
    }
}

void simd_plan_random(simd_plan *plan, const graft_node *node) {
    enum { WORK_PER_NUMBER = 16 };
    const graft_tensor *y = node->outputs[0];
    const size_t count = graft_element_count(y);
    random_stage stage = {
        {run_random, .work = count * WORK_PER_NUMBER, .items = simd_divide_up(count, RANDOM_BLOCK)},
        node,
        simd_dense_output(plan, y, GRAFT_F32),
        count};
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, y, &stage.numbers);
}
