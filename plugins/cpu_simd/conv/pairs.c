/* Balancing a layer's pack for paired products, and holding its inputs for them.
 *
 * After its weights, the pack has a record for each matrix: for each phase, or each point of one.
 * Every slot has room for one, which begins with whether the matrix was balanced. */
#include "block.h"

#include <math.h>

enum { MOST_TINY_IN_COLUMN = 8, MOST_TINY_IN_TERM = 4 }; /* one in so many */

static size_t record_floats(const conv_layer *layer) {
    return LINE_FLOATS + 2 * (simd_round_up(layer->depth, LINE_FLOATS) + LINE_FLOATS) +
           2 * layer->packed_columns;
}

static size_t first_record(const conv_layer *layer) {
    return simd_round_up(simd_packed_floats(layer), LINE_FLOATS);
}

size_t simd_paired_pack_floats(const conv_layer *layer) {
    return first_record(layer) + layer_slots(layer) * record_floats(layer);
}

static float *find_record(const conv_layer *layer, const float *packed, const phase_weights *phase,
                          size_t point) {
    const size_t terms_before = phase->first / layer->packed_columns + point * phase->point_floats;
    return (float *)packed + first_record(layer) +
           terms_before / layer->depth * record_floats(layer);
}

static balanced_matrix matrix_of(const conv_layer *layer, float *record, size_t terms) {
    const size_t padded = simd_round_up(terms, LINE_FLOATS) + LINE_FLOATS;
    float *factors = record + LINE_FLOATS;
    return (balanced_matrix){terms, factors, factors + padded, factors + 2 * padded,
                             factors + 2 * padded + layer->packed_columns};
}

typedef struct balancing {
    const conv_layer *layer;
    float *packed, *scratch;
    phase_weights phase;
} balancing;

size_t simd_balancing_floats(const conv_layer *layer) {
    return layer->depth * layer_taps(layer) * LINE_FLOATS + layer->packed_columns;
}

static balanced_panel panel_at(const balancing *job, size_t point, size_t panel) {
    const conv_layer *layer = job->layer;
    return (balanced_panel){job->packed + panel_weights(layer, &job->phase, 0, panel, point),
                            panel_offset(layer, panel), panel_packed_columns(layer, panel)};
}

/* And clears it. */
static float take_term_sum(const conv_layer *layer, const weight_census *census, size_t term) {
    float *lanes = census->term_sums + term * layer->isa->lanes, sum = 0;
    for (size_t lane = 0; lane < layer->isa->lanes; lane++)
        sum += lanes[lane];
    memset(lanes, 0, layer->isa->lanes * sizeof *lanes);
    return sum;
}

/* The factors get mixed signs, which keep the sums of pairs small where values share a mean. None
 * is above 1, so no input overflows. False if a weight is not finite. */
static bool find_factors(const conv_layer *layer, const balanced_matrix *matrix,
                         const weight_census *census) {
    static const float root_mean_square = 1.25F; /* of normal numbers, over their mean size */
    float largest = 0, total = 0;
    for (size_t term = 0; term < matrix->terms; term++) {
        matrix->factors[term] = take_term_sum(layer, census, term);
        largest = matrix->factors[term] > largest ? matrix->factors[term] : largest;
    }
    float live_columns = 0;
    for (size_t column = 0; column < layer->columns; column++)
        live_columns += matrix->scales[column] > 0;
    for (size_t column = 0; column < layer->columns; column++)
        total += matrix->scales[column] *= largest / live_columns * root_mean_square;
    for (size_t term = 0; term < matrix->terms; term++) {
        const uint32_t hash = (uint32_t)(term * term) * UINT32_C(0x9e3779b1);
        const uint32_t mask = term % 3 == 0 && term + 2 < matrix->terms ? UINT32_MAX : 0;
        total += matrix->factors[term] /= hash >> 31 ? -largest : largest;
        memcpy(matrix->starts_pair + term, &mask, sizeof mask);
    }
    return fabsf(total) < 1e30F;
}

/* Every input adds to the error of every output, so each must matter to most of them: a matrix may
 * not hide inputs behind zeros. As with a transform, weights of one sign must keep a sum's sign. */
static bool is_even(const balancing *job, size_t point, const balanced_matrix *matrix,
                    weight_census *census) {
    const conv_layer *layer = job->layer;
    const simd_pair_kernels *kernels = layer->isa->pairs;
    memset(census->term_sums, 0, matrix->terms * layer->isa->lanes * sizeof(float));
    for (size_t i = 0; i < layer->panels; i++)
        kernels->measure(matrix, (balanced_panel[]){panel_at(job, point, i)}, census);
    if (!census->positive || !census->negative || !find_factors(layer, matrix, census))
        return false;
    for (size_t i = 0; i < layer->panels; i++)
        kernels->count_tiny(matrix, (balanced_panel[]){panel_at(job, point, i)}, census);
    for (size_t term = 0; term < matrix->terms; term++)
        if (take_term_sum(layer, census, term) * MOST_TINY_IN_TERM > (float)layer->columns)
            return false;
    for (size_t column = 0; column < layer->columns; column++)
        if (census->column_sums[column] * MOST_TINY_IN_COLUMN > (float)matrix->terms)
            return false;
    return true;
}

static void balance_point(void *argument, size_t point, uint32_t worker) {
    const balancing *job = argument;
    const conv_layer *layer = job->layer;
    float *record = find_record(layer, job->packed, &job->phase, point);
    float *scratch = job->scratch + worker * simd_balancing_floats(layer);
    const balanced_matrix matrix = matrix_of(layer, record, job->phase.point_floats);
    weight_census census = {scratch + layer->packed_columns, scratch, false, false};
    *record = is_even(job, point, &matrix, &census);
    for (size_t i = 0; *record != 0 && i < layer->panels; i++)
        layer->isa->pairs->balance(&matrix, (balanced_panel[]){panel_at(job, point, i)});
}

void simd_balance_pack(const conv_layer *layer, const graft_workers *workers, float *packed,
                       float *scratch) {
    const size_t weights = simd_packed_floats(layer);
    memset(packed + weights, 0, (simd_paired_pack_floats(layer) - weights) * sizeof *packed);
    const conv_phase *phases[CONV_AXES] = {NULL};
    while (!pack_is_wild(layer, packed) && simd_next_tapped_phases(layer, phases)) {
        balancing job = {layer, packed, scratch, simd_phase_weights(layer, NULL, phases)};
        simd_parallel(workers, job.phase.column_floats / job.phase.point_floats, balance_point,
                      &job);
    }
}

bool simd_find_balance(const phase_job *job, size_t point, balanced_matrix *matrix) {
    if (!job->layer->paired || !job->weights.point_floats)
        return false;
    float *record = find_record(job->layer, job->packed, &job->weights, point);
    *matrix = matrix_of(job->layer, record, job->weights.point_floats);
    return *record != 0;
}

void simd_hold_inputs(phase_job *job) {
    if (!simd_find_balance(job, 0, &job->matrix))
        return;
    if (!job->inputs_ready || layer_phases(job->layer) > 1) {
        simd_product product = simd_walk_product(job, job->walks);
        product.in = job->in.data;
        job->scratch->spoilt->any_plain =
            job->layer->isa->pairs->hold(&job->matrix, &product, job->scratch->products);
    }
    job->in.data = job->scratch->products;
    job->held = true;
    ptrdiff_t step = (ptrdiff_t)held_row_floats(job->matrix.terms);
    for (int axis = AXIS_X; axis >= 0; step *= (ptrdiff_t)job->walks[axis--].rows) {
        job->walks[axis].row_step = step;
        job->walks[axis].taps = 1;
    }
}
