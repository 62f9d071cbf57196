/* non_max_suppression. Each class of each batch is a list of its own; a last stage joins them. */
#include "heap.h"
#include "ops.h"
#include "sampling.h"
#include "walk.h"

typedef struct suppression_stage {
    simd_stage head;
    const graft_node *node;
    simd_view boxes, scores;
    simd_view lists; /* for each: its length, and room for `most` boxes */
    size_t list_count, classes, count, most;
    float iou_threshold, score_threshold;
    bool centred;
} suppression_stage;

static void read_box(const float *given, bool centred, float box[BOX_FIELDS]) {
    box[BOX_AREA] = 1;
    for (int axis = 0; axis < 2; axis++) {
        float a = given[axis], b = given[axis + 2];
        box[BOX_LOW + axis] = centred ? a - b / 2 : a < b ? a : b;
        box[BOX_HIGH + axis] = centred ? a + b / 2 : a < b ? b : a;
        box[BOX_AREA] *= centred ? b : box[BOX_HIGH + axis] - box[BOX_LOW + axis];
    }
}

static void choose_boxes(const suppression_stage *stage, const simd_job *job, size_t list) {
    const float *boxes = (const float *)simd_view_data(&stage->boxes, job) +
                         list / stage->classes * stage->count * 4;
    const float *scores = (const float *)simd_view_data(&stage->scores, job) + list * stage->count;
    int64_t *chosen = (int64_t *)simd_view_data(&stage->lists, job) + list * (stage->most + 1);
    heap_entry *heap = (heap_entry *)job->local;
    float *taken = (float *)(heap + stage->count);
    size_t left = 0, length = 0;
    for (size_t i = 0; i < stage->count; i++)
        if (scores[i] > stage->score_threshold)
            heap[left++] = (heap_entry){-float_key(scores[i]), (int64_t)i};
    heap_build(heap, left);
    for (; left > 0 && length < stage->most; left--) {
        int64_t place = heap_pop(heap, left).place;
        float box[BOX_FIELDS];
        read_box(boxes + 4 * place, stage->centred, box);
        if (job->isa->sampling->overlaps(box, taken, stage->most, length, stage->iou_threshold))
            continue;
        for (int field = 0; field < BOX_FIELDS; field++)
            taken[field * stage->most + length] = box[field];
        chosen[++length] = place;
    }
    chosen[0] = (int64_t)length;
}

static void run_choose(const simd_stage *head, const simd_job *job) {
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t list = share.first; list < share.end; list++)
        choose_boxes((const suppression_stage *)head, job, list);
}

static void run_join(const simd_stage *head, const simd_job *job) {
    const suppression_stage *stage = (const suppression_stage *)head;
    const int64_t *chosen = (const int64_t *)simd_view_data(&stage->lists, job);
    int64_t *rows = stage->node->outputs[0]->data;
    size_t total = 0, room = stage->list_count * stage->most;
    for (size_t list = 0; list < stage->list_count; list++, chosen += stage->most + 1)
        for (int64_t i = 1; i <= chosen[0]; i++) {
            const int64_t row[] = {list / stage->classes, list % stage->classes, chosen[i]};
            memcpy(rows + 3 * total++, row, sizeof row);
        }
    if (total < room)
        memset(rows + 3 * total, 0, 3 * (room - total) * sizeof *rows);
    *(int64_t *)stage->node->outputs[1]->data = (int64_t)total;
}

void simd_plan_suppression(simd_plan *plan, const graft_node *node) {
    enum { WORK_PER_SCORE = 4 };
    const graft_tensor *scores = node->inputs[1];
    suppression_stage stage = {.node = node,
                               .list_count = scores->shape[0] * scores->shape[1],
                               .classes = scores->shape[1],
                               .count = scores->shape[2],
                               .most = graft_attr_int(node, "max_per_class"),
                               .iou_threshold = (float)graft_attr_float(node, "iou_threshold"),
                               .score_threshold = (float)graft_attr_float(node, "score_threshold"),
                               .centred = graft_attr_int(node, "center_point_box")};
    stage.head = (simd_stage){
        run_choose, .work = graft_element_count(scores) * WORK_PER_SCORE, .items = stage.list_count,
        .local_bytes = stage.count * sizeof(heap_entry) + BOX_FIELDS * stage.most * sizeof(float)};
    stage.boxes = simd_dense_input(plan, node->inputs[0], GRAFT_F32);
    stage.scores = simd_dense_input(plan, scores, GRAFT_F32);
    stage.lists = simd_scratch(plan, GRAFT_I64, stage.list_count * (stage.most + 1));
    simd_add_stage(plan, &stage, sizeof stage);
    stage.head = (simd_stage){run_join, .items = 1};
    simd_add_stage(plan, &stage, sizeof stage);
    plan->all_dense = true;
}
