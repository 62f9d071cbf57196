#include "rows.h"

#include "../../common/chain.h"
#include "attention.h"
#include "walk.h"

/* Shorter rows waste most lanes. Longer ones are better shared among workers, and summed in parts.
 */
enum { FEWEST_COLUMNS = 2, MOST_SOFTMAX_COLUMNS = 1 << 18, MOST_NORM_COLUMNS = 1 << 13 };

typedef struct row_stage {
    simd_stage head;
    size_t columns;
    simd_view from, to, scale, bias; /* `dtype` is 0 where there is none */
    bool is_softmax, log;
    row_norm norm;
} row_stage;

static float *floats_of(const simd_view *view, const simd_job *job) {
    return view->dtype ? (float *)simd_view_data(view, job) : NULL;
}

/* Rows of a vector or less go into the lanes, as attention's queries do. */
static void softmax_across(const simd_job *job, const float *from, float *to, size_t rows,
                           size_t columns) {
    const simd_isa *isa = job->isa;
    const size_t most = isa->attention->most_vectors * isa->lanes;
    for (size_t first = 0; first < rows; first += most) {
        const size_t count = simd_min(most, rows - first),
                     vectors = simd_divide_up(count, isa->lanes);
        const size_t width = vectors * isa->lanes;
        const running_softmax softmax = simd_begin_softmax(job->local, width);
        float *scores = job->local + SOFTMAX_ROWS * width;
        const simd_block across = {(char *)scores, GRAFT_F32, 1, (ptrdiff_t)width};
        simd_block along = simd_dense_block((float *)from + first * columns, GRAFT_F32, columns);
        isa->block->move(&across, &along, count, columns);
        isa->attention->weigh(&softmax, scores, columns, vectors);
        isa->attention->divide(scores, columns, vectors, softmax.sum, false);
        along.data = (char *)(to + first * columns);
        isa->block->move(&along, &across, count, columns);
    }
}

static void run_rows(const simd_stage *head, const simd_job *job) {
    const row_stage *stage = (const row_stage *)head;
    const simd_range share = simd_share(head->items, job->piece, job->pieces);
    const size_t rows = share.end - share.first;
    const float *from = (float *)simd_view_data(&stage->from, job) + share.first * stage->columns;
    float *to = (float *)simd_view_data(&stage->to, job) + share.first * stage->columns;
    row_norm norm = stage->norm;
    norm.scale = floats_of(&stage->scale, job);
    norm.bias = floats_of(&stage->bias, job);
    if (head->local_bytes)
        softmax_across(job, from, to, rows, stage->columns);
    else if (stage->is_softmax)
        job->isa->row->softmax(from, to, rows, stage->columns, stage->log);
    else
        job->isa->row->normalise(from, to, rows, stage->columns, &norm);
}

/* What the claimed nodes do. A row is all axes from `axis` on. */
typedef struct row_nodes {
    const graft_tensor *x, *scale, *bias;
    int axis;
    size_t count;
} row_nodes;

/* Whether a scale or a bias is absent, or has one value for each column. */
static bool spans_row(const row_nodes *nodes, const graft_tensor *tensor) {
    const graft_tensor *x = nodes->x;
    for (int back = 1; tensor && back <= (tensor->rank > x->rank ? tensor->rank : x->rank); back++)
        if ((back <= tensor->rank ? tensor->shape[tensor->rank - back] : 1) !=
            (x->rank - back >= nodes->axis ? x->shape[x->rank - back] : 1))
            return false;
    return true;
}

/* The next node, if it alone reads the last one's result, and has this function. */
static elementwise_match take_next(const graft_step *step, row_nodes *nodes, const char *function) {
    elementwise_match match = {0};
    if (feeds_next_alone(step, nodes->count - 1))
        match =
            match_elementwise(step->nodes[nodes->count], step->nodes[nodes->count - 1]->outputs[0]);
    if (!function_is(&match, function))
        return (elementwise_match){0};
    nodes->count++;
    return match;
}

static float scalar_or_nan(const graft_tensor *tensor) {
    return tensor && tensor->constant && tensor->dtype == GRAFT_F32 &&
                   graft_element_count(tensor) == 1
               ? *(const float *)tensor->constant
               : NAN;
}

/* x / sqrt(mean(x^2) + epsilon), with the division perhaps by way of a reciprocal, and then perhaps
 * a scale. */
static bool match_rms_norm(const graft_step *step, row_nodes *nodes, float *epsilon) {
    const graft_tensor *x = nodes->x;
    const elementwise_match square = match_chained(step->nodes[0], x);
    if (x->dtype != GRAFT_F32 || !feeds_next_alone(step, 0) || !node_is(step->nodes[1], "reduce") ||
        !(function_is(&square, "mul")
              ? square.operand == x
              : function_is(&square, "pow") && scalar_or_nan(square.operand) == 2))
        return false;
    const graft_node *mean = step->nodes[nodes->count++];
    nodes->axis = x->rank - 1;
    if (strcmp(graft_attr_string(mean, "function"), "mean") != 0 ||
        !graft_attr_int(mean, "keep_dims") || graft_attr_find(mean, "axes")->count != 1 ||
        graft_attr_int(mean, "axes") != nodes->axis)
        return false;
    *epsilon = scalar_or_nan(take_next(step, nodes, "add").operand);
    if (isnan(*epsilon) || !take_next(step, nodes, "sqrt").op)
        return false;
    elementwise_match last = take_next(step, nodes, "div");
    if (last.op && !last.swapped)
        return false;
    if (last.op ? scalar_or_nan(last.operand) == 1 : take_next(step, nodes, "reciprocal").op != 0)
        last = take_next(step, nodes, "mul");
    else if (!last.op)
        return false;
    if (last.operand != x)
        return false;
    row_nodes scaled = *nodes;
    scaled.scale = take_next(step, &scaled, "mul").operand;
    if (scaled.scale && scaled.scale->constant && spans_row(nodes, scaled.scale))
        *nodes = scaled;
    return true;
}

bool simd_try_rows(simd_plan *plan, const graft_node *node) {
    row_stage stage = {.is_softmax = node_is(node, "softmax"),
                       .norm.centres = node_is(node, "layer_norm")};
    row_nodes nodes = {.count = 1};
    if (!stage.is_softmax && !stage.norm.centres && !node_is(node, "binary"))
        return false;
    const graft_tensor *x = nodes.x = node->inputs[0];
    if (stage.is_softmax) {
        nodes.axis = (int)graft_attr_int(node, "axis");
        stage.log = graft_attr_int(node, "log");
    } else if (stage.norm.centres) {
        nodes.axis = (int)graft_attr_int(node, "axis");
        nodes.scale = graft_node_input(node, 1);
        nodes.bias = graft_node_input(node, 2);
        stage.norm.epsilon = (float)graft_attr_float(node, "epsilon");
    } else if (!match_rms_norm(plan->step, &nodes, &stage.norm.epsilon)) {
        return false;
    }
    const simd_split split = simd_split_at(x, nodes.axis);
    stage.columns = split.size * split.inner;
    if (x->layout != GRAFT_LAYOUT_PLAIN || stage.columns < FEWEST_COLUMNS ||
        (stage.is_softmax ? split.inner > 1 || stage.columns > MOST_SOFTMAX_COLUMNS
                          : stage.columns > MOST_NORM_COLUMNS) ||
        !spans_row(&nodes, nodes.scale) || !spans_row(&nodes, nodes.bias))
        return false;
    const graft_tensor *y = plan->step->nodes[nodes.count - 1]->outputs[0];
    stage.head = (simd_stage){run_rows, .work = split.outer * stage.columns, .items = split.outer};
    const size_t lanes = plan->isa->lanes;
    if (stage.is_softmax && !stage.log && stage.columns <= lanes && split.outer >= lanes)
        stage.head.local_bytes =
            (SOFTMAX_ROWS + lanes) * plan->isa->attention->most_vectors * lanes * sizeof(float);
    stage.from = simd_dense_input(plan, x, GRAFT_F32);
    if (nodes.scale)
        stage.scale = simd_dense_input(plan, nodes.scale, GRAFT_F32);
    if (nodes.bias)
        stage.bias = simd_dense_input(plan, nodes.bias, GRAFT_F32);
    stage.to = simd_dense_output(plan, y, GRAFT_F32);
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, y, &stage.to);
    plan->step->claimed = nodes.count;
    plan->step->kernel_name = "rows";
    return true;
}
