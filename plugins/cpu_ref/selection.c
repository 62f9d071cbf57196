/* top_k, nonzero and non_max_suppression. */
#include "ref.h"

enum { BOX_NUMBERS = 4, SELECTION_NUMBERS = 3 };

/* Gives the positions along a line of `x` from the best to the worst. It is a heap, since qsort may
 * allocate. */
typedef struct ranking {
    const graft_tensor *x;
    int64_t first, step, count;
    bool largest;
    int64_t *heap;
} ranking;

static bool comes_before(const ranking *r, int64_t a, int64_t b) {
    int64_t upper = r->first + (r->largest ? a : b) * r->step;
    int64_t lower = r->first + (r->largest ? b : a) * r->step;
    return a < b ? !ref_is_above(r->x, lower, upper) : ref_is_above(r->x, upper, lower);
}

static void sift_down(const ranking *r, int64_t parent) {
    int64_t held = r->heap[parent];
    for (int64_t child = 2 * parent + 1; child < r->count; child = 2 * parent + 1) {
        child += child + 1 < r->count && comes_before(r, r->heap[child + 1], r->heap[child]);
        if (comes_before(r, held, r->heap[child]))
            break;
        r->heap[parent] = r->heap[child];
        parent = child;
    }
    r->heap[parent] = held;
}

/* For a heap that holds its `count` positions in any order. */
static void start_ranking(const ranking *r) {
    for (int64_t i = r->count / 2; i-- > 0;)
        sift_down(r, i);
}

static int64_t take_best(ranking *r) {
    int64_t best = r->heap[0];
    r->heap[0] = r->heap[--r->count];
    sift_down(r, 0);
    return best;
}

double graft_ref_top_k_workspace(const graft_node *node) {
    return (double)node->inputs[0]->shape[graft_attr_int(node, "axis")] * sizeof(int64_t);
}

graft_status graft_ref_top_k(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t k = graft_attr_int(node, "k");
    int64_t size = x->shape[axis];
    int64_t inner = ref_span(x, axis + 1, x->rank);
    ranking r = {x, .step = inner, .largest = graft_attr_int(node, "largest"),
                 .heap = ref_workspace(call)};
    ref_range part = ref_part(call, ref_span(x, 0, axis) * inner);
    for (int64_t line = part.begin; line < part.end; line++) {
        r.first = line / inner * size * inner + line % inner;
        for (r.count = 0; r.count < size; r.count++)
            r.heap[r.count] = r.count;
        start_ranking(&r);
        for (int64_t i = 0; i < k; i++) {
            int64_t best = take_best(&r);
            int64_t at = (line / inner * k + i) * inner + line % inner;
            ref_copy(node->outputs[0], at, x, r.first + best * inner);
            ref_store_int(node->outputs[1], at, best);
        }
    }
    return GRAFT_OK;
}

/* The first pass of an op that counts zeroes its outputs. Gives the call for the second. */
static graft_call clear_result(const graft_node *node, const graft_call *call) {
    graft_call first = ref_pass(call, 0, 2);
    ref_range part = ref_part(&first, graft_element_count(node->outputs[0]));
    for (int64_t i = part.begin; i < part.end; i++)
        ref_store_int(node->outputs[0], i, 0);
    if (!call->first_part)
        ref_store_int(node->outputs[1], 0, 0);
    return ref_pass(call, 1, 2);
}

graft_status graft_ref_nonzero(const graft_node *node, const graft_call *call,
                               graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    int64_t *result = node->outputs[0]->data;
    graft_call second = clear_result(node, call);
    int64_t found = ref_load_int(node->outputs[1], 0);
    ref_walk walk = ref_walk_over(x->shape, x->rank);
    ref_range part = ref_walk_part(&second, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        if (ref_load(x, i) == 0)
            continue;
        for (int axis = 0; axis < x->rank; axis++)
            result[axis * walk.count + found] = walk.index[axis];
        found++;
    }
    ref_store_int(node->outputs[1], 0, found);
    return GRAFT_OK;
}

/* Overlaps are computed in f32, so that one that equals the threshold does so on every backend. */
typedef struct box {
    float low[2], high[2], area;
} box;

static box read_box(const graft_tensor *boxes, int64_t index, bool centred) {
    box read = {.area = 1};
    for (int i = 0; i < 2; i++) {
        float a = (float)ref_load(boxes, index * BOX_NUMBERS + i);
        float b = (float)ref_load(boxes, index * BOX_NUMBERS + 2 + i);
        read.low[i] = centred ? a - b / 2 : fminf(a, b);
        read.high[i] = centred ? a + b / 2 : fmaxf(a, b);
        read.area *= centred ? b : read.high[i] - read.low[i];
    }
    return read;
}

static bool overlaps(box a, box b, float threshold) {
    float shared = 1;
    for (int i = 0; i < 2; i++)
        shared *= fmaxf(fminf(a.high[i], b.high[i]) - fmaxf(a.low[i], b.low[i]), 0);
    return shared > 0 && shared / (a.area + b.area - shared) > threshold;
}

double graft_ref_suppression_workspace(const graft_node *node) {
    return (double)node->inputs[1]->shape[2] * sizeof(int64_t);
}

/* Writes a row for each box that is taken for one class of one image, and returns how many. */
static int64_t suppress(const graft_node *node, const graft_call *call, int64_t image,
                        int64_t class_index, int64_t *rows) {
    const graft_tensor *boxes = node->inputs[0];
    const graft_tensor *scores = node->inputs[1];
    int64_t count = scores->shape[2];
    int64_t most = graft_attr_int(node, "max_per_class");
    bool centred = graft_attr_int(node, "center_point_box");
    float most_overlap = (float)graft_attr_float(node, "iou_threshold");
    float least_score = (float)graft_attr_float(node, "score_threshold");
    ranking r = {scores, (image * scores->shape[1] + class_index) * count, .step = 1,
                 .largest = true, .heap = ref_workspace(call)};
    for (int64_t i = 0; i < count; i++)
        if (ref_load(scores, r.first + i) > least_score)
            r.heap[r.count++] = i;
    start_ranking(&r);
    int64_t taken = 0;
    while (r.count && taken < most) {
        int64_t best = take_best(&r);
        box candidate = read_box(boxes, image * count + best, centred);
        int64_t i = 0;
        while (i < taken &&
               !overlaps(candidate,
                         read_box(boxes, image * count + rows[i * SELECTION_NUMBERS + 2], centred),
                         most_overlap))
            i++;
        if (i == taken)
            memcpy(rows + SELECTION_NUMBERS * taken++, (int64_t[]){image, class_index, best},
                   SELECTION_NUMBERS * sizeof *rows);
    }
    return taken;
}

graft_status graft_ref_non_max_suppression(const graft_node *node, const graft_call *call,
                                           graft_reason *reason) {
    (void)reason;
    const graft_tensor *scores = node->inputs[1];
    int64_t *result = node->outputs[0]->data;
    graft_call second = clear_result(node, call);
    int64_t lines = node->outputs[0]->shape[0] ? ref_span(scores, 0, 2) : 0;
    int64_t found = ref_load_int(node->outputs[1], 0);
    ref_range part = ref_part(&second, lines);
    for (int64_t line = part.begin; line < part.end; line++)
        found += suppress(node, call, line / scores->shape[1], line % scores->shape[1],
                          result + found * SELECTION_NUMBERS);
    ref_store_int(node->outputs[1], 0, found);
    return GRAFT_OK;
}
