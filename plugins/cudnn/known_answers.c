#include "known_answers.h"

#include "engines.h"
#include "trial.h"

#include <math.h>

enum { AXES = 2, CHANNELS = 8, HEIGHT = 4, WIDTH = 5, MAX_ELEMENTS = 1024 };

/* Answers are whole numbers, which only a transform such as Winograd's could blur. */
#define TOLERANCE 0.25F

/* The attributes are those of Graft's `conv`, on an x of [1, CHANNELS, HEIGHT, WIDTH]. */
typedef struct known_answer {
    const char *subject;
    int64_t kernel[AXES], output[AXES], stride[AXES], dilation[AXES], padding[2 * AXES];
    int64_t output_padding[AXES], groups, transposed;
    bool fused; /* with a bias and a sum */
    bool relu, nan;
} known_answer;

static const known_answer cases[] = {
    {"asymmetric padding", {2, 3}, {4, 5}, {1, 1}, {1, 1}, {0, 2, 1, 0}, .groups = 1},
    {"groups", {2, 2}, {2, 5}, {2, 1}, {1, 2}, {0, 1, 0, 1}, .groups = 2},
    {"output_padding",
     {3, 2},
     {8, 9},
     {2, 2},
     {1, 1},
     {1, 0, 1, 1},
     {1, 0},
     .groups = 1,
     .transposed = 1},
    {"transposed groups", {2, 2}, {5, 6}, {1, 1}, {1, 1}, .groups = 2, .transposed = 1},
    {"a fused bias and sum",
     {2, 3},
     {4, 5},
     {1, 1},
     {1, 1},
     {1, 0, 0, 2},
     .groups = 1,
     .fused = true},
    {"NaN", {1, 1}, {4, 5}, {1, 1}, {1, 1}, .groups = 1, .nan = true},
    {"ReLU", {1, 1}, {4, 5}, {1, 1}, {1, 1}, .groups = 1, .fused = true, .relu = true, .nan = true},
};

/* The tensors lie as the plan's problem says. */
typedef struct operands {
    dnn_plan plan;
    graft_tensor tensors[DNN_ROLES];
    float values[DNN_ROLES][MAX_ELEMENTS]; /* DNN_Y has the answer */
    union {
        float f32[MAX_ELEMENTS];
        uint16_t f16[MAX_ELEMENTS];
    } stored[DNN_ROLES];
} operands;

static graft_status describe(const known_answer *test, graft_dtype dtype, dnn_problem *problem,
                             graft_reason *reason) {
    graft_tensor x = {.dtype = dtype,
                      .rank = AXES + 2,
                      .shape = {1, CHANNELS, HEIGHT, WIDTH},
                      .hints = GRAFT_HINT_ALIGNED};
    graft_tensor weights = x, y = x, *tensors[] = {&x, &weights, &y};
    weights.shape[0] = CHANNELS;
    weights.shape[1] = CHANNELS / test->groups;
    memcpy(weights.shape + 2, test->kernel, sizeof test->kernel);
    memcpy(y.shape + 2, test->output, sizeof test->output);
    const graft_attr attrs[] = {{.name = "stride", .ints = test->stride},
                                {.name = "dilation", .ints = test->dilation},
                                {.name = "padding", .ints = test->padding},
                                {.name = "output_padding", .ints = test->output_padding},
                                {.name = "groups", .ints = &test->groups},
                                {.name = "transposed", .ints = &test->transposed}};
    const graft_node node = {.inputs = tensors,
                             .outputs = tensors + DNN_Y,
                             .attrs = attrs,
                             .attr_count = DNN_COUNT(attrs)};
    graft_layout layout = dtype == GRAFT_F16 ? GRAFT_LAYOUT_CHANNELS_LAST : GRAFT_LAYOUT_PLAIN;
    graft_status status = dnn_problem_of(&node, layout, GRAFT_PRECISION_GRAPH, problem, reason);
    problem->alignment[DNN_BIAS] = test->fused ? DNN_ALIGNMENT : 0;
    problem->alignment[DNN_RESIDUAL] = problem->alignment[DNN_BIAS];
    problem->relu = test->relu;
    return status;
}

static float *element(operands *all, dnn_role role, int64_t first, int64_t channel, int64_t row,
                      int64_t column) {
    const int64_t *strides = all->tensors[role].strides;
    return &all->values[role][first * strides[0] + channel * strides[1] + row * strides[2] +
                              column * strides[3]];
}

/* One channel of y at one pixel, as docs/ops.md defines `conv`. */
static float convolve(const known_answer *test, operands *all, int64_t channel,
                      const int64_t pixel[AXES]) {
    int64_t each = CHANNELS / test->groups, first = channel / each * each;
    float sum = 0;
    for (int64_t i = 0; i < (int64_t)HEIGHT * WIDTH; i++) {
        int64_t source[AXES] = {i / WIDTH, i % WIDTH}, tap[AXES];
        bool meets = true;
        for (int axis = 0; axis < AXES; axis++) {
            int64_t wide = test->transposed ? pixel[axis] : source[axis];
            int64_t narrow = test->transposed ? source[axis] : pixel[axis];
            int64_t distance = wide + test->padding[axis] - narrow * test->stride[axis];
            tap[axis] = distance / test->dilation[axis];
            meets &= distance >= 0 && distance % test->dilation[axis] == 0 &&
                     tap[axis] < test->kernel[axis];
        }
        for (int64_t input = first; meets && input < first + each; input++)
            sum += *element(all, DNN_X, 0, input, source[0], source[1]) *
                   *element(all, DNN_WEIGHTS, test->transposed ? input : channel,
                            (test->transposed ? channel : input) - first, tap[0], tap[1]);
    }
    return sum;
}

static void work_out_answer(const known_answer *test, operands *all) {
    int64_t pixels = test->output[0] * test->output[1];
    for (int64_t i = 0; i < CHANNELS * pixels; i++) {
        int64_t channel = i / pixels, pixel[] = {i % pixels / test->output[1], i % test->output[1]};
        float value = convolve(test, all, channel, pixel);
        if (test->fused)
            value += *element(all, DNN_BIAS, 0, channel, 0, 0) +
                     *element(all, DNN_RESIDUAL, 0, channel, pixel[0], pixel[1]);
        *element(all, DNN_Y, 0, channel, pixel[0], pixel[1]) = test->relu && value < 0 ? 0 : value;
    }
}

/* Operands are whole numbers from -2 to 2, and y begins as one that no answer reaches. */
static void fill(const known_answer *test, operands *all) {
    uint32_t random = 1;
    for (int role = 0; role < DNN_ROLES; role++) {
        all->tensors[role] = dnn_tensor_of(&all->plan.problem, (dnn_role)role);
        for (int i = 0; i < MAX_ELEMENTS; i++) {
            random = random * 69069 + 1;
            float value = role == DNN_Y ? 1000 : (float)((random >> 16) % 5) - 2;
            value = all->values[role][i] = test->nan && role == DNN_X && i == 0 ? NAN : value;
            if (all->plan.problem.dtype == GRAFT_F16)
                all->stored[role].f16[i] = graft_f32_to_f16(value);
            else
                all->stored[role].f32[i] = value;
        }
    }
}

static graft_status compare(const operands *all, graft_reason *reason) {
    const graft_tensor *y = &all->tensors[DNN_Y];
    for (int i = 0; i < graft_element_count(y); i++) {
        float answer = all->values[DNN_Y][i];
        float result = y->dtype == GRAFT_F16 ? graft_f16_to_f32(all->stored[DNN_Y].f16[i])
                                             : all->stored[DNN_Y].f32[i];
        if (isnan(answer) ? !isnan(result) : !(fabsf(result - answer) <= TOLERANCE))
            return graft_fail(reason, GRAFT_MISMATCH, NULL, "engine %d gave %g for %g",
                              (int)all->plan.engine, result, answer);
    }
    return GRAFT_OK;
}

static graft_status try_case(dnn_lane *lane, const known_answer *test, graft_dtype dtype,
                             operands *all, graft_reason *reason) {
    void *tensors[DNN_ROLES];
    for (int role = 0; role < DNN_ROLES; role++)
        tensors[role] = &all->stored[role];
    all->plan = (dnn_plan){0};
    graft_status status = describe(test, dtype, &all->plan.problem, reason);
    if (status == GRAFT_OK)
        status = dnn_choose_engine(lane, &all->plan, 1, reason);
    if (status != GRAFT_OK)
        return status;
    fill(test, all);
    work_out_answer(test, all);
    status = dnn_trial_compute(lane, &all->plan, tensors, reason);
    dnn_group_trim(&all->plan.descriptors, 0);
    return status == GRAFT_OK ? compare(all, reason) : status;
}

static graft_status try_type(dnn_lane *lane, graft_dtype dtype, operands *all,
                             graft_reason *reason) {
    for (const known_answer *test = cases; test < cases + DNN_COUNT(cases); test++) {
        graft_reason cause;
        graft_status status = try_case(lane, test, dtype, all, &cause);
        if (status == GRAFT_OK && test->relu)
            lane->session->relu_types |= GRAFT_BIT(dtype);
        bool avoidable = status == GRAFT_UNSUPPORTED || (status == GRAFT_MISMATCH && test->relu);
        if (status != GRAFT_OK && !avoidable)
            return graft_fail(reason, status == GRAFT_MISMATCH ? GRAFT_UNSUPPORTED : status, NULL,
                              "%s failed its known-answer test of %s in %s: %s",
                              lane->session->library.name, test->subject, graft_dtype_name(dtype),
                              cause.text);
    }
    return GRAFT_OK;
}

graft_status dnn_test_known_answers(dnn_lane *lane, graft_reason *reason) {
    const graft_host *host = lane->session->host;
    operands *all = host->allocate(host, sizeof *all);
    if (!all)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to test cuDNN");
    graft_status status = try_type(lane, GRAFT_F32, all, reason);
    if (status == GRAFT_OK)
        status = try_type(lane, GRAFT_F16, all, reason);
    host->release(host, all);
    return status;
}
