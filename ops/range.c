#include "resolve.h"

#include <math.h>

enum { START, LIMIT, STEP };

static int64_t integer_of(const graft_tensor *scalar) {
    if (scalar->dtype == GRAFT_U8)
        return *(const uint8_t *)scalar->constant;
    if (scalar->dtype == GRAFT_I8)
        return *(const int8_t *)scalar->constant;
    return scalar->dtype == GRAFT_I32 ? *(const int32_t *)scalar->constant
                                      : *(const int64_t *)scalar->constant;
}

static float float_of(const graft_tensor *scalar) {
    return scalar->dtype == GRAFT_F16 ? graft_f16_to_f32(*(const uint16_t *)scalar->constant)
                                      : *(const float *)scalar->constant;
}

static graft_status count_integers(const graft_node *node, int64_t *count, graft_reason *reason) {
    int64_t step = integer_of(node->inputs[STEP]);
    OP_REQUIRE(step != 0, NULL, "step is 0");
    int64_t low = integer_of(node->inputs[step > 0 ? START : LIMIT]);
    int64_t high = integer_of(node->inputs[step > 0 ? LIMIT : START]);
    uint64_t stride = step > 0 ? (uint64_t)step : 0 - (uint64_t)step;
    uint64_t steps = low < high ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
    *count = steps < INT64_MAX ? (int64_t)steps : INT64_MAX;
    return GRAFT_OK;
}

static graft_status count_floats(const graft_node *node, int64_t *count, graft_reason *reason) {
    float start = float_of(node->inputs[START]);
    float limit = float_of(node->inputs[LIMIT]);
    double step = float_of(node->inputs[STEP]);
    double steps = ceil((limit - start) / step);
    OP_REQUIRE(isfinite(steps) && isfinite(step), NULL, "cannot count from %g to %g in steps of %g",
               start, limit, step);
    *count = (int64_t)fmin(fmax(steps, 0), 2 * (double)OP_MAX_ELEMENTS);
    return GRAFT_OK;
}

static graft_status resolve_range(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    static const char *const names[] = {"start", "limit", "step"};
    (void)resolved;
    OP_TRY(graft_op_check_data(node, 0, OP_NUMBERS, reason));
    for (size_t i = 0; i < OP_COUNT(names); i++) {
        const graft_tensor *input = node->inputs[i];
        OP_REQUIRE(graft_op_product(input->shape, input->rank) == 1, NULL,
                   "%s has shape %s, but must be a single number", names[i], OP_SHAPE_TEXT(input));
        OP_REQUIRE(input->constant, NULL, "%s must be known when the executor is made", names[i]);
    }
    graft_dtype dtype = node->inputs[START]->dtype;
    op_shape shape = {.rank = 1};
    OP_TRY(GRAFT_BIT(dtype) & OP_FLOATS ? count_floats(node, shape.sizes, reason)
                                        : count_integers(node, shape.sizes, reason));
    return graft_op_set_output(node, dtype, &shape, reason);
}

const op_def graft_op_range = {
    .name = "range", OP_INPUTS(3, 3), .traits = OP_DECIDES_SHAPE, .resolve = resolve_range};
