#include "integer.h"

#include "../../common/chain.h"
#include "ops.h"
#include "reduction.h"

#include <math.h>

enum { MAX_VIEWS = 4 };

bool simd_needs_integers(const graft_node *node) {
    elementwise_op op = elementwise_op_of(node);
    if (op != ELEMENTWISE_UNARY && op != ELEMENTWISE_BINARY && op != ELEMENTWISE_WHERE)
        return false;
    graft_dtype dtype = node->inputs[node->input_count - 1]->dtype;
    if (simd_is_float(dtype) || dtype == GRAFT_BOOL)
        return false;
    /* Bytes are exact as floats, but would saturate where they must wrap. */
    return graft_dtype_size(dtype) > 1 ||
           (node->outputs[0]->dtype != GRAFT_BOOL && op != ELEMENTWISE_WHERE);
}

/* ---- Elementwise ---- */

typedef struct elementwise_stage {
    simd_stage head;
    simd_space space;
    simd_view views[MAX_VIEWS]; /* the inputs, then the output */
    int input_count;
    simd_operation operation; /* SIMD_ACTIVATE for `function` */
    simd_function function;
    int64_t low, high; /* for SIMD_CLIP */
} elementwise_stage;

static int64_t apply_function(const elementwise_stage *stage, int64_t x) {
    int64_t negated = (int64_t)(0 - (uint64_t)x);
    switch (stage->function) {
    case SIMD_NEG:
        return negated;
    case SIMD_ABS:
        return x < 0 ? negated : x;
    case SIMD_RELU:
        return x < 0 ? 0 : x;
    case SIMD_SIGN:
        return (x > 0) - (x < 0);
    default:
        x = x < stage->low ? stage->low : x;
        return x > stage->high ? stage->high : x;
    }
}

static bool divides_by_zero(simd_operation operation, const int64_t *a, const int64_t *b,
                            size_t count) {
    if (operation != SIMD_DIV && operation != SIMD_MOD && operation != SIMD_FMOD &&
        operation != SIMD_POW)
        return false;
    for (size_t i = 0; i < count; i++)
        if (operation == SIMD_POW ? a[i] == 0 && b[i] < 0 : b[i] == 0)
            return true;
    return false;
}

static void run_elementwise(const simd_stage *head, const simd_job *job) {
    const elementwise_stage *stage = (const elementwise_stage *)head;
    const int inputs = stage->input_count;
    int64_t *first = (int64_t *)job->local;
    /* The result replaces the first input, which for `where` is the condition. */
    const int64_t *a = first + (inputs == 3 ? SIMD_TILE : 0), *b = a + SIMD_TILE;
    simd_walk walk;
    simd_walk_begin(&walk, &stage->space, stage->views, inputs + 1, job);
    while (simd_walk_next(&walk)) {
        size_t count = walk.rows * walk.columns;
        simd_block tile = simd_dense_block(first, GRAFT_I64, walk.columns);
        for (int i = inputs - 1; i >= 0; i--) {
            tile.data = (char *)(first + i * SIMD_TILE);
            job->isa->block->move(&tile, &walk.blocks[i], walk.rows, walk.columns);
        }
        if (divides_by_zero(stage->operation, a, b, count)) {
            simd_reject(job, "integer division by zero");
            return;
        }
        if (stage->operation != SIMD_ACTIVATE)
            job->isa->integer->combine(stage->operation, a, b, first, count);
        else
            for (size_t i = 0; i < count; i++)
                first[i] = apply_function(stage, first[i]);
        job->isa->block->move(&walk.blocks[inputs], &tile, walk.rows, walk.columns);
    }
}

/* As `cast` does. */
static int64_t saturate(double value, graft_dtype dtype) {
    int64_t high = dtype == GRAFT_U8    ? UINT8_MAX
                   : dtype == GRAFT_I8  ? INT8_MAX
                   : dtype == GRAFT_I32 ? INT32_MAX
                                        : INT64_MAX;
    int64_t low = dtype == GRAFT_U8 ? 0 : -high - 1;
    if (value >= (double)high)
        return high;
    return value > (double)low ? (int64_t)value : isnan(value) ? 0 : low;
}

void simd_plan_integer_elementwise(simd_plan *plan, const graft_node *node) {
    graft_tensor *y = node->outputs[0];
    elementwise_stage stage = {{run_elementwise, .work = graft_element_count(y),
                                .local_bytes = node->input_count * SIMD_TILE * sizeof(int64_t)},
                               simd_space_of(y),
                               .input_count = (int)node->input_count,
                               .operation = SIMD_SELECT};
    if (node->input_count == 1) {
        stage.operation = SIMD_ACTIVATE;
        stage.function = simd_function_of(node);
        stage.low = saturate(graft_attr_float(node, "alpha"), y->dtype);
        stage.high = saturate(graft_attr_float(node, "beta"), y->dtype);
    } else if (node->input_count == 2) {
        stage.operation = CHOICE_OF(node, "function", SIMD_ALL_OPERATIONS);
    }
    for (size_t i = 0; i < node->input_count; i++)
        stage.views[i] = simd_view_of(node->inputs[i], y->rank);
    stage.views[node->input_count] = simd_view_of(y, y->rank);
    plan->step->kernel_name = "integer";
    simd_add_stage(plan, &stage, sizeof stage);
}

/* ---- Reductions ---- */

typedef struct reduce_stage {
    simd_stage head;
    simd_grouping grouping;
    simd_view results;
    simd_reduction function;
    graft_dtype dtype;
} reduce_stage;

/* Reduces `count` values, `stride` apart. */
static int64_t integer_norm(const int64_t *values, size_t count, size_t stride, graft_dtype dtype) {
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)values[i * stride] * (double)values[i * stride];
    return saturate(sqrt(squares), dtype);
}

/* Neighbours are gathered in a tile, which is then halved until one is left. */
static int64_t reduce_row(const simd_job *job, simd_operation operation, const int64_t *row,
                          size_t count) {
    int64_t *tile = (int64_t *)job->local;
    size_t held = simd_min(count, SIMD_TILE);
    memcpy(tile, row, held * sizeof *tile);
    for (size_t i = held; i < count; i += held)
        job->isa->integer->combine(operation, tile, row + i, tile, simd_min(held, count - i));
    for (; held > 1; held -= held / 2)
        job->isa->integer->combine(operation, tile, tile + held - held / 2, tile, held / 2);
    return tile[0];
}

static void run_reduce(const simd_stage *head, const simd_job *job) {
    const reduce_stage *stage = (const reduce_stage *)head;
    const simd_reduction function = stage->function;
    const simd_operation operation = function == REDUCE_MAX    ? SIMD_MAXIMUM
                                     : function == REDUCE_MIN  ? SIMD_MINIMUM
                                     : function == REDUCE_PROD ? SIMD_MUL
                                                               : SIMD_ADD;
    const int64_t *values = (const int64_t *)simd_view_data(&stage->grouping.values, job);
    int64_t *results = (int64_t *)simd_view_data(&stage->results, job);
    size_t count = stage->grouping.count, inner = stage->grouping.inner;
    simd_range share = simd_share(stage->grouping.outer * inner, job->piece, job->pieces);
    for (size_t i = share.first, width; i < share.end; i += width) {
        const int64_t *first = values + i / inner * count * inner + i % inner;
        width = function == REDUCE_L2 ? 1 : simd_min(inner - i % inner, share.end - i);
        if (function == REDUCE_L2) {
            results[i] = integer_norm(first, count, inner, stage->dtype);
        } else if (inner == 1) {
            results[i] = reduce_row(job, operation, first, count);
        } else {
            memcpy(results + i, first, width * sizeof *first);
            for (size_t row = 1; row < count; row++)
                job->isa->integer->combine(operation, results + i, first + row * inner, results + i,
                                           width);
        }
    }
    for (size_t i = share.first; function == REDUCE_MEAN && i < share.end; i++)
        results[i] /= (int64_t)count;
}

simd_view simd_reduce_integers(simd_plan *plan, const graft_tensor *x, uint32_t axes,
                               simd_reduction function) {
    reduce_stage stage = {
        {run_reduce, .work = graft_element_count(x), .local_bytes = SIMD_TILE * sizeof(int64_t)},
        simd_group_axes(plan, x, axes, GRAFT_I64),
        .function = function,
        .dtype = x->dtype};
    stage.results = simd_result_scratch(plan, &stage.grouping, GRAFT_I64);
    simd_add_stage(plan, &stage, sizeof stage);
    return stage.results;
}

/* ---- Matrix products ---- */

/* Dense i64 matrices. The results begin as the bias. */
typedef struct matmul_stage {
    simd_stage head;
    simd_view a, b, results;
    size_t rows, depth, columns; /* `rows` counts those of all matrices */
    size_t matrix_rows;          /* that share one matrix of `b` */
} matmul_stage;

static void run_matmul(const simd_stage *head, const simd_job *job) {
    const matmul_stage *stage = (const matmul_stage *)head;
    const int64_t *a = (const int64_t *)simd_view_data(&stage->a, job);
    const int64_t *b = (const int64_t *)simd_view_data(&stage->b, job);
    int64_t *results = (int64_t *)simd_view_data(&stage->results, job);
    size_t depth = stage->depth, columns = stage->columns;
    simd_range share = simd_share(stage->rows, job->piece, job->pieces);
    for (size_t row = share.first; row < share.end; row++)
        for (size_t k = 0; k < depth; k++)
            job->isa->integer->add_multiple(results + row * columns,
                                            b + (row / stage->matrix_rows * depth + k) * columns,
                                            a[row * depth + k], columns);
}

/* An operand as untransposed matrices, one for each index of the output's first `leading` axes. */
static simd_view copy_matrices(simd_plan *plan, const graft_tensor *x, bool transposed, int leading,
                               const graft_tensor *y) {
    int own = x->rank > 1 ? 2 : 1;
    simd_space space = simd_space_of(y);
    space.rank = leading + own;
    simd_view from = simd_view_of(x, space.rank);
    for (int i = 0; i < own; i++) {
        int axis = transposed ? x->rank - 1 - i : x->rank - own + i;
        space.shape[leading + i] = x->shape[axis];
        from.axis[leading + i] = axis;
        from.step[leading + i] = 1;
    }
    simd_view to = simd_dense_scratch(plan, GRAFT_I64, &space);
    simd_add_copy(plan, &space, &to, &from);
    return to;
}

void simd_plan_integer_matmul(simd_plan *plan, const graft_node *node) {
    const graft_tensor *a = node->inputs[0], *b = node->inputs[1], *y = node->outputs[0];
    const graft_tensor *bias = graft_node_input(node, 2);
    bool transpose_a = graft_attr_int(node, "transpose_a");
    int leading = y->rank - (a->rank > 1) - (b->rank > 1);
    simd_space space = simd_space_of(y);
    matmul_stage stage = {.head.run = run_matmul,
                          .depth = a->shape[a->rank - 1 - transpose_a],
                          .columns = b->rank > 1 ? y->shape[y->rank - 1] : 1};
    stage.rows = graft_element_count(y) / stage.columns;
    stage.matrix_rows = b->rank <= 2 ? stage.rows : a->rank > 1 ? (size_t)y->shape[leading] : 1;
    stage.head.work = stage.rows * stage.columns * stage.depth;
    stage.a = copy_matrices(plan, a, transpose_a, leading, y);
    stage.b =
        copy_matrices(plan, b, graft_attr_int(node, "transpose_b"), b->rank > 2 ? leading : 0, y);
    stage.results = simd_dense_scratch(plan, GRAFT_I64, &space);
    simd_view start = bias ? simd_view_of(bias, y->rank) : simd_zero_view();
    simd_add_copy(plan, &space, &stage.results, &start);
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, y, &stage.results);
    plan->step->kernel_name = "integer";
}
