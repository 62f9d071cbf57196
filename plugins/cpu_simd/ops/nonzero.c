/* One stage counts in each chunk, so that the next knows where each chunk's results go. */
#include "ops.h"
#include "walk.h"

enum { CHUNK = 1 << 14, WORD = sizeof(uint64_t) };

typedef struct nonzero_stage {
    simd_stage head;
    const graft_node *node;
    simd_view truths, counts;
    size_t elements;
} nonzero_stage;

static void run_count(const simd_stage *head, const simd_job *job) {
    const uint64_t ones = UINT64_MAX / UINT8_MAX, low_bits = ones * INT8_MAX;
    const nonzero_stage *stage = (const nonzero_stage *)head;
    const uint8_t *truths = (const uint8_t *)simd_view_data(&stage->truths, job);
    int64_t *counts = (int64_t *)simd_view_data(&stage->counts, job);
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t chunk = share.first; chunk < share.end; chunk++) {
        size_t i = chunk * CHUNK, end = simd_min(i + CHUNK, stage->elements), count = 0;
        for (uint64_t word; i + WORD <= end; i += WORD) {
            memcpy(&word, truths + i, WORD);
            word = (((word & low_bits) + low_bits) | word) >> 7 & ones; /* 1 for each true byte */
            count += word * ones >> 56;
        }
        for (; i < end; i++)
            count += truths[i] != 0;
        counts[chunk] = (int64_t)count;
    }
}

/* Writes the indices of the true elements in a range, from column `column` on. */
static void write_indices(const nonzero_stage *stage, const uint8_t *truths, simd_range range,
                          size_t column) {
    const graft_tensor *x = stage->node->inputs[0];
    int64_t *result = stage->node->outputs[0]->data, index[GRAFT_MAX_RANK] = {0};
    for (size_t i = range.first, last = 0; i < range.end; i++) {
        while (i + WORD < range.end && memcmp(truths + i, &(uint64_t){0}, WORD) == 0)
            i += WORD;
        if (!truths[i])
            continue;
        int64_t carry = (int64_t)(i - last);
        for (int axis = x->rank - 1; axis >= 0; axis--) {
            index[axis] += carry;
            carry = index[axis] < x->shape[axis] ? 0 : index[axis] / x->shape[axis];
            index[axis] -= carry * x->shape[axis];
            result[axis * stage->elements + column] = index[axis];
        }
        last = i;
        column++;
    }
}

static void run_write(const simd_stage *head, const simd_job *job) {
    const nonzero_stage *stage = (const nonzero_stage *)head;
    const graft_node *node = stage->node;
    const int64_t *counts = (const int64_t *)simd_view_data(&stage->counts, job);
    simd_range chunks = simd_share(head->items, job->piece, job->pieces);
    simd_range range = {chunks.first * CHUNK, simd_min(chunks.end * CHUNK, stage->elements)};
    size_t before = 0, total = 0;
    for (size_t chunk = 0; chunk < head->items; chunk++) {
        before += chunk < chunks.first ? counts[chunk] : 0;
        total += counts[chunk];
    }
    write_indices(stage, (const uint8_t *)simd_view_data(&stage->truths, job), range, before);
    size_t padding = simd_max(range.first, total);
    for (int axis = 0; padding < range.end && axis < node->inputs[0]->rank; axis++)
        memset((int64_t *)node->outputs[0]->data + axis * stage->elements + padding, 0,
               (range.end - padding) * sizeof(int64_t));
    if (job->piece == 0)
        *(int64_t *)node->outputs[1]->data = (int64_t)total;
}

void simd_plan_nonzero(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    nonzero_stage stage = {.node = node, .elements = graft_element_count(x)};
    stage.head = (simd_stage){run_count, .work = stage.elements / WORD,
                              .items = simd_divide_up(stage.elements, CHUNK)};
    stage.truths = simd_dense_input(plan, x, GRAFT_BOOL);
    stage.counts = simd_scratch(plan, GRAFT_I64, stage.head.items);
    simd_add_stage(plan, &stage, sizeof stage);
    stage.head.run = run_write;
    stage.head.work = stage.elements * x->rank;
    simd_add_stage(plan, &stage, sizeof stage);
    plan->all_dense = true;
}
