/* Each norm finds a mean, a factor and a shift, and applies them in a program that goes on with the
 * activation and the residual sum. Statistics cost one more pass over memory. */
#include "ops.h"
#include "program.h"
#include "reduction.h"

#include <math.h>

typedef struct coefficients {
    simd_view mean, factor, shift;
} coefficients;

static simd_value emit_normalised(simd_program *program, const graft_tensor *x,
                                  const coefficients *by) {
    simd_view values = simd_view_of(x, x->rank);
    const simd_view *views[SIMD_MAX_OPERANDS] = {&values, &by->mean, &by->factor, &by->shift};
    simd_instruction instruction = {.operation = SIMD_NORMALISE};
    program->space = simd_space_of(x);
    for (int i = 0; i < SIMD_MAX_OPERANDS; i++)
        instruction.operands[i] = simd_load(program, views[i]);
    return simd_emit(program, instruction);
}

static void add_normalised(simd_plan *plan, const graft_tensor *x, const coefficients *by) {
    simd_program program = {0};
    simd_fuse_and_add(plan, &program, emit_normalised(&program, x, by), x->layout);
}

/* Turns a view of a vector into one that runs along axis 1. */
static simd_view along_channels(simd_view view) {
    view.step[1] = view.step[0];
    view.step[0] = 0;
    return view;
}

void simd_plan_batch_norm(simd_plan *plan, const graft_node *node) {
    enum { X, SCALE, BIAS, MEAN, VARIANCE, INPUT_COUNT };
    simd_view inputs[INPUT_COUNT];
    for (int i = SCALE; i < INPUT_COUNT; i++)
        inputs[i] = simd_view_of(node->inputs[i], 1);
    simd_view factors = simd_scratch_like(plan, node->inputs[SCALE], GRAFT_F32);
    simd_program program = {.space = simd_space_of(node->inputs[SCALE])};
    simd_value scale = simd_load(&program, &inputs[SCALE]);
    simd_value spread = simd_emit_affine(&program, simd_load(&program, &inputs[VARIANCE]), 1,
                                         (float)graft_attr_float(node, "epsilon"));
    spread = simd_emit_function(&program, SIMD_SQRT, spread);
    simd_store(&program, &factors, simd_emit_binary(&program, SIMD_DIV, scale, spread));
    simd_add_program(plan, &program);

    coefficients by = {along_channels(inputs[MEAN]), along_channels(factors),
                       along_channels(inputs[BIAS])};
    add_normalised(plan, node->inputs[X], &by);
}

/* Joins the moments of chunks into coefficients. `members` neighbouring results of the reduction
 * share their statistics. */
typedef struct statistics_stage {
    simd_stage head;
    simd_grouping grouping;
    simd_partials moments;
    size_t members, channels;
    double epsilon;
    simd_view scale, bias; /* [channels] in f32; `dtype` is 0 where there is none */
    coefficients results;
} statistics_stage;

typedef struct statistics {
    double mean, variance;
} statistics;

/* Sums in double, around the first chunk's centre, so that a large mean costs no accuracy. */
static statistics join_moments(const statistics_stage *stage, const float *sums, size_t group) {
    const simd_partials *moments = &stage->moments;
    const float *centres = sums + moments->plane, *squares = centres + moments->plane;
    size_t count = stage->grouping.count, inner = stage->grouping.inner;
    double origin = 0, total = 0, total_squares = 0;
    for (size_t member = 0; member < stage->members; member++) {
        size_t item = group * stage->members + member;
        size_t at = item / inner * moments->chunks * inner + item % inner;
        origin = member == 0 ? centres[at] : origin;
        for (size_t first = 0; first < count; first += moments->chunk_size, at += inner) {
            double away = centres[at] - origin;
            double moved = away * (double)simd_min(moments->chunk_size, count - first);
            total += sums[at] + moved;
            total_squares += squares[at] + away * (2.0 * sums[at] + moved);
        }
    }
    double share = 1 / ((double)count * (double)stage->members), offset = total * share;
    double variance = total_squares * share - offset * offset;
    return (statistics){origin + offset, variance < 0 ? 0 : variance};
}

static float *floats_of(const simd_view *view, const simd_job *job) {
    return view->dtype ? (float *)simd_view_data(view, job) : NULL;
}

static void run_statistics(const simd_stage *head, const simd_job *job) {
    const statistics_stage *stage = (const statistics_stage *)head;
    const float *sums = (const float *)simd_view_data(&stage->moments.view, job);
    const float *scale = floats_of(&stage->scale, job), *bias = floats_of(&stage->bias, job);
    float *means = (float *)simd_view_data(&stage->results.mean, job);
    float *factors = (float *)simd_view_data(&stage->results.factor, job);
    float *shifts = (float *)simd_view_data(&stage->results.shift, job);
    size_t groups = stage->grouping.outer * stage->grouping.inner / stage->members;
    simd_range share = simd_share(groups, job->piece, job->pieces);
    for (size_t group = share.first; group < share.end; group++) {
        statistics found = join_moments(stage, sums, group);
        double inverse = 1 / sqrt(found.variance + stage->epsilon);
        for (size_t i = group * stage->members; i < (group + 1) * stage->members; i++) {
            double factor = scale ? inverse * scale[i % stage->channels] : inverse;
            means[i] = (float)found.mean;
            factors[i] = (float)factor;
            /* The shift makes up for what the mean lost in rounding. */
            shifts[i] =
                (float)((bias ? bias[i % stage->channels] : 0) - (found.mean - means[i]) * factor);
        }
    }
}

/* Completes `stage` with the statistics over `first_axis` and all after it, and adds it. */
static void add_statistics(simd_plan *plan, const graft_node *node, int64_t first_axis,
                           statistics_stage *stage) {
    enum { WORK_PER_CHUNK = 16 };
    stage->grouping =
        simd_group_axes(plan, node->inputs[0], ~(GRAFT_BIT(first_axis) - 1), GRAFT_F32);
    stage->moments = simd_reduce_chunks(plan, &stage->grouping, REDUCER_MOMENTS);
    stage->epsilon = graft_attr_float(node, "epsilon");
    stage->results.mean = simd_result_scratch(plan, &stage->grouping, GRAFT_F32);
    stage->results.factor = simd_result_scratch(plan, &stage->grouping, GRAFT_F32);
    stage->results.shift = simd_result_scratch(plan, &stage->grouping, GRAFT_F32);
    stage->head =
        (simd_stage){.run = run_statistics, .work = stage->moments.plane * WORK_PER_CHUNK};
    simd_add_stage(plan, stage, sizeof *stage);
}

void simd_plan_group_norm(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *scale = graft_node_input(node, 1), *bias = graft_node_input(node, 2);
    statistics_stage stage = {.channels = x->shape[1],
                              .members = x->shape[1] / graft_attr_int(node, "groups")};
    if (scale)
        stage.scale = simd_as_dtype(plan, scale, GRAFT_F32);
    if (bias)
        stage.bias = simd_as_dtype(plan, bias, GRAFT_F32);
    add_statistics(plan, node, 2, &stage);
    add_normalised(plan, x, &stage.results);
}

void simd_plan_layer_norm(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    statistics_stage stage = {.channels = 1, .members = 1};
    add_statistics(plan, node, graft_attr_int(node, "axis"), &stage);
    simd_program program = {0};
    simd_value value = emit_normalised(&program, x, &stage.results);
    for (size_t i = 1; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        simd_view view = simd_view_of(node->inputs[i], x->rank);
        value = simd_emit_binary(&program, i == 1 ? SIMD_MUL : SIMD_ADD, value,
                                 simd_load(&program, &view));
    }
    simd_fuse_and_add(plan, &program, value, x->layout);
}
