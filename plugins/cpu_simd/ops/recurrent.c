/* A piece takes a group of the batch's rows through some steps of one direction. It projects the
 * inputs of many steps in one product, and then does the steps one by one. */
#include "recurrent.h"

#include "../dequantize.h"
#include "gate_matrix.h"
#include "ops.h"
#include "walk.h"

#include <inttypes.h>
#include <math.h>

enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES, INPUTS };
enum { Y, LAST_H, LAST_C, OUTPUTS };
enum { SIMD_DIRECTIONS(CHOICE_CONSTANT, ) };

enum {
    GROUP_ROWS = 24,
    PROJECTED_ROWS = MOST_GATE_ROWS,
    PROJECTED_FLOATS = 1 << 17,
    STEP_PRODUCTS = 1 << 12,   /* what a row's step costs at least */
    SHARED_PRODUCTS = 1 << 20, /* a smaller run stays on one thread */
    ROUND_PRODUCTS = 1 << 23,
    MAX_ROUNDS = 1 << 16
};

typedef struct recurrent_stage {
    simd_stage head;
    simd_cell cell;
    size_t steps, batch, directions;
    bool reverse; /* the last direction is */
    size_t groups, round_steps, projected_steps;
    bool in_registers;    /* a lone row's steps suit the kernel that does many */
    size_t columns;       /* of a row of products */
    size_t matrix_floats; /* of a worker's memory, before the products */
    /* A GRU's hidden gate has `after_reset` to itself, if it reads the state after the reset. */
    gate_matrix input, state, after_reset;
    bool given[INPUTS], wanted[OUTPUTS];
    simd_view inputs[INPUTS], outputs[OUTPUTS];
    simd_view states; /* [direction][row][h, c][padded] */
} recurrent_stage;

/* A piece's rows. */
typedef struct row_group {
    const recurrent_stage *stage;
    const simd_job *job;
    size_t direction, first, count;
    bool reverse;
    size_t lengths[GROUP_ROWS];
    float *states, *y;
    const float *bias, *peepholes;
} row_group;

static const float *input_floats(const row_group *group, int input, size_t first) {
    const recurrent_stage *stage = group->stage;
    return stage->given[input]
               ? (const float *)simd_view_data(&stage->inputs[input], group->job) + first
               : NULL;
}

static bool read_lengths(row_group *group) {
    const recurrent_stage *stage = group->stage;
    const int64_t *lengths = (const int64_t *)input_floats(group, LENGTHS, 0);
    for (size_t row = 0; row < group->count; row++) {
        int64_t length = lengths ? lengths[group->first + row] : (int64_t)stage->steps;
        if (length < 0 || length > (int64_t)stage->steps) {
            simd_reject(group->job, "the length %" PRId64 " is outside 0..%zu", length,
                        stage->steps);
            return false;
        }
        group->lengths[row] = length;
    }
    return true;
}

static void copy_or_zero(float *to, const float *from, size_t count) {
    if (from)
        memcpy(to, from, count * sizeof *to);
    else
        memset(to, 0, count * sizeof *to);
}

static size_t state_offset(const row_group *group, size_t row) {
    const recurrent_stage *stage = group->stage;
    return (group->direction * stage->batch + group->first + row) * stage->cell.hidden;
}

static void load_states(const row_group *group) {
    const simd_cell *cell = &group->stage->cell;
    memset(group->states, 0, group->count * 2 * cell->padded * sizeof(float));
    for (size_t i = 0; i < 2 * group->count; i++) {
        const float *given = input_floats(group, FIRST_H + i % 2, state_offset(group, i / 2));
        if (given && group->lengths[i / 2])
            memcpy(group->states + i * cell->padded, given, cell->hidden * sizeof(float));
    }
}

static void store_states(const row_group *group) {
    const recurrent_stage *stage = group->stage;
    const simd_cell *cell = &stage->cell;
    for (size_t i = 0; i < 2 * group->count; i++) {
        size_t output = LAST_H + i % 2;
        bool kept = output == LAST_H || cell->kind == CELL_LSTM;
        if (stage->wanted[output])
            copy_or_zero((float *)simd_view_data(&stage->outputs[output], group->job) +
                             state_offset(group, i / 2),
                         kept ? group->states + i * cell->padded : NULL, cell->hidden);
    }
}

/* Where along the time axis a row is at its nth step. */
static size_t time_of(const row_group *group, size_t row, size_t nth) {
    size_t length = group->lengths[row];
    return group->reverse && nth < length ? length - 1 - nth : nth;
}

static size_t y_step(const recurrent_stage *stage) {
    return stage->directions * stage->batch * stage->cell.hidden;
}

static cell_row row_at(const row_group *group, size_t row, size_t nth, const float *projected) {
    const recurrent_stage *stage = group->stage;
    float *h = group->states + 2 * row * stage->cell.padded;
    return (cell_row){.from_input = projected + row * stage->columns,
                      .bias = group->bias,
                      .peepholes = group->peepholes,
                      .h = h,
                      .c = h + stage->cell.padded,
                      .y = group->y + time_of(group, row, nth) * y_step(stage) +
                           state_offset(group, row)};
}

/* `products` gives the rows of the state's product, and `projected` those of the input's. */
static void run_step(const row_group *group, size_t nth, const float *projected,
                     const gate_rows *products) {
    const recurrent_stage *stage = group->stage;
    const simd_cell *cell = &stage->cell;
    const simd_recurrent_kernels *kernels = group->job->isa->recurrent;
    simd_multiply_gates(&stage->state, group->direction, products, group->job);
    for (bool resets = stage->after_reset.gates;; resets = false) {
        for (size_t i = 0; i < group->count; i++) {
            cell_row row = row_at(group, i, nth, projected);
            row.from_state = products->out + i * stage->columns;
            if (nth >= group->lengths[i])
                copy_or_zero(row.y, NULL, cell->hidden);
            else
                (resets ? kernels->reset : kernels->advance)(cell, &row);
        }
        if (!resets)
            return;
        gate_rows second = *products;
        second.in += cell->padded;
        second.out += stage->state.gates * cell->padded;
        simd_multiply_gates(&stage->after_reset, group->direction, &second, group->job);
    }
}

static void run_steps(const row_group *group, size_t first, size_t steps) {
    const recurrent_stage *stage = group->stage;
    ptrdiff_t in_rows[PROJECTED_ROWS], out_rows[PROJECTED_ROWS], state_rows[GROUP_ROWS];
    size_t count = 0;
    for (size_t nth = first; nth < first + steps; nth++)
        for (size_t row = 0; row < group->count; row++, count++) {
            in_rows[count] =
                (time_of(group, row, nth) * stage->batch + group->first + row) * stage->input.depth;
            out_rows[count] = count * stage->columns;
            state_rows[row] = 2 * row * stage->cell.padded;
        }
    float *products = group->job->local + stage->matrix_floats;
    float *projected = products + group->count * stage->columns;
    simd_multiply_gates(
        &stage->input, group->direction,
        &(gate_rows){input_floats(group, X, 0), projected, in_rows, out_rows, count}, group->job);
    if (stage->in_registers && group->count == 1 && first + steps <= group->lengths[0]) {
        const cell_row row = row_at(group, 0, first, projected);
        const cell_steps many = {
            (const float *)simd_gate_panels(&stage->state, group->direction, group->job),
            stage->state.width, steps, stage->columns,
            (group->reverse ? -1 : 1) * (ptrdiff_t)y_step(stage)};
        group->job->isa->recurrent->advance_many(&stage->cell, &row, &many);
        return;
    }
    gate_rows rows = {group->states, products, state_rows, out_rows, group->count};
    for (size_t i = 0; i < steps; i++)
        run_step(group, first + i, projected + i * group->count * stage->columns, &rows);
}

static void run_group(const recurrent_stage *stage, const simd_job *job, size_t index) {
    const simd_cell *cell = &stage->cell;
    simd_range rows = simd_share(stage->batch, index % stage->groups, stage->groups);
    row_group group;
    group.stage = stage;
    group.job = job;
    group.direction = index / stage->groups;
    group.first = rows.first;
    group.count = rows.end - rows.first;
    group.reverse = stage->reverse && group.direction + 1 == stage->directions;
    group.states = (float *)simd_view_data(&stage->states, job) +
                   (group.direction * stage->batch + group.first) * 2 * cell->padded;
    group.y = (float *)simd_view_data(&stage->outputs[Y], job);
    group.bias = input_floats(&group, BIAS, group.direction * 2 * cell->gates * cell->hidden);
    group.peepholes = input_floats(&group, PEEPHOLES, group.direction * 3 * cell->hidden);
    if (!read_lengths(&group))
        return;
    size_t first = job->round * stage->round_steps;
    size_t end = simd_min(first + stage->round_steps, stage->steps);
    if (first == 0)
        load_states(&group);
    for (; first < end; first += stage->projected_steps)
        run_steps(&group, first, simd_min(stage->projected_steps, end - first));
    if (end == stage->steps)
        store_states(&group);
}

static void run_recurrent(const simd_stage *head, const simd_job *job) {
    const recurrent_stage *stage = (const recurrent_stage *)head;
    simd_range share = simd_share(stage->directions * stage->groups, job->piece, job->pieces);
    for (size_t index = share.first; index < share.end; index++)
        run_group(stage, job, index);
}

static simd_cell read_cell(const graft_node *node, size_t lanes) {
    static const char *const names[] = {"gate_activation", "cell_activation", "output_activation"};
    simd_cell cell = {.kind = CHOICE_OF(node, "cell", SIMD_CELLS),
                      .hidden = node->inputs[R]->shape[2],
                      .clip = (float)graft_attr_float(node, "clip"),
                      .linear_before_reset = graft_attr_int(node, "linear_before_reset"),
                      .input_forget = graft_attr_int(node, "input_forget")};
    cell.gates = node->inputs[R]->shape[1] / cell.hidden;
    cell.padded = simd_round_up(cell.hidden, lanes);
    cell.standard = cell.clip == 0 && !cell.input_forget && !graft_node_input(node, PEEPHOLES);
    cell.clip = cell.clip == 0 ? INFINITY : cell.clip;
    for (int i = 0; i < CELL_ACTIVATIONS; i++) {
        cell.activations[i] = (cell_activation){CHOICE_OF(node, names[i], SIMD_CELL_FUNCTIONS),
                                                (float)graft_attr_floats(node, "alpha")[i],
                                                (float)graft_attr_floats(node, "beta")[i]};
        cell.standard &=
            cell.activations[i].function == (i == ACTIVATE_GATE ? CELL_SIGMOID : CELL_TANH);
    }
    return cell;
}

static void add_matrix(simd_plan *plan, recurrent_stage *stage, gate_matrix *matrix,
                       const graft_tensor *tensor, size_t first_gate, size_t end_gate) {
    const bool projects = matrix == &stage->input;
    *matrix = (gate_matrix){tensor,
                            simd_plan_writer(plan, tensor),
                            first_gate,
                            end_gate - first_gate,
                            stage->cell.hidden,
                            .padded = stage->cell.padded,
                            .rows = projects ? stage->batch * stage->steps
                                             : stage->batch * stage->directions /
                                                   plan->step->workers->count};
    simd_add_gate_matrix(plan, matrix);
    stage->columns =
        simd_max(stage->columns, first_gate * matrix->padded + matrix->panels * matrix->width);
    stage->matrix_floats = simd_max(
        stage->matrix_floats,
        simd_gate_matrix_scratch(matrix, projects ? PROJECTED_ROWS : GROUP_ROWS) / sizeof(float));
}

/* With fewer groups than workers, one piece does all, and the workers share its large products. */
static void share_work(recurrent_stage *stage, size_t workers) {
    enum { LARGE_MATRIX = 1 << 18 };
    const size_t matrix = stage->columns * stage->state.depth;
    const size_t step = stage->directions * stage->batch *
                        (matrix + stage->columns * stage->input.depth + STEP_PRODUCTS);
    const bool shared = step * stage->steps >= SHARED_PRODUCTS;
    const bool by_columns = matrix >= LARGE_MATRIX && stage->directions < workers &&
                            stage->batch < workers * GROUP_ROWS;
    stage->groups = simd_divide_up(stage->batch, GROUP_ROWS);
    if (shared && !by_columns)
        stage->groups = simd_min(
            simd_round_up(stage->groups, simd_divide_up(workers, stage->directions)), stage->batch);
    const size_t rows = simd_divide_up(stage->batch, stage->groups);
    stage->projected_steps =
        simd_min(simd_max(simd_min(PROJECTED_ROWS, PROJECTED_FLOATS / stage->columns) / rows, 1),
                 stage->steps);
    stage->round_steps = simd_round_up(
        simd_max(simd_divide_up(ROUND_PRODUCTS, step), simd_divide_up(stage->steps, MAX_ROUNDS)),
        stage->projected_steps);
    stage->head = (simd_stage){
        run_recurrent, .items = shared && !by_columns ? stage->directions * stage->groups : 1,
        .rounds = simd_divide_up(stage->steps, stage->round_steps),
        .local_bytes =
            (stage->matrix_floats + (stage->projected_steps + 1) * rows * stage->columns) *
            sizeof(float)};
}

static void add_stages(simd_plan *plan, const graft_node *node, recurrent_stage *stage) {
    const simd_cell *cell = &stage->cell;
    stage->cell = read_cell(node, plan->isa->lanes);
    stage->steps = node->inputs[X]->shape[0];
    stage->batch = node->inputs[X]->shape[1];
    stage->directions = node->inputs[W]->shape[0];
    stage->reverse = CHOICE_OF(node, "direction", SIMD_DIRECTIONS) != DIRECTION_FORWARD;
    size_t early_gates = cell->gates - (cell->kind == CELL_GRU && !cell->linear_before_reset);
    add_matrix(plan, stage, &stage->input, node->inputs[W], 0, cell->gates);
    add_matrix(plan, stage, &stage->state, node->inputs[R], 0, early_gates);
    if (early_gates < cell->gates)
        add_matrix(plan, stage, &stage->after_reset, node->inputs[R], early_gates, cell->gates);
    for (size_t i = 0; i < node->input_count; i++)
        if ((stage->given[i] = node->inputs[i] && i != W && i != R))
            stage->inputs[i] =
                simd_dense_input(plan, node->inputs[i], i == LENGTHS ? GRAFT_I64 : GRAFT_F32);
    for (size_t i = 0; i < node->output_count; i++)
        if ((stage->wanted[i] = node->outputs[i]))
            stage->outputs[i] = simd_dense_output(plan, node->outputs[i], GRAFT_F32);
    stage->states =
        simd_scratch(plan, GRAFT_F32, stage->directions * stage->batch * 2 * cell->padded);
    stage->in_registers = cell->standard && cell->gates > 1 && early_gates == cell->gates &&
                          cell->hidden <= SMALL_CELL && stage->state.dtype == GRAFT_F32;
    share_work(stage, plan->step->workers->count);
    simd_link_stage(plan, &stage->head);
    for (size_t i = 0; i < node->output_count; i++)
        if (stage->wanted[i])
            simd_write_output(plan, node->outputs[i], &stage->outputs[i]);
}

void simd_plan_recurrent(simd_plan *plan, const graft_node *node) {
    recurrent_stage *stage = simd_plan_allocate(plan, sizeof *stage);
    plan->all_dense = true;
    plan->step->kernel_name = "recurrent";
    if (stage)
        add_stages(plan, node, stage);
}
