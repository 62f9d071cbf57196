/* Balancing a layer's pack for paired products, and holding its inputs for them.
 *
 * After its weights, the pack has a record (balance.h) for each matrix: for each phase, or each
 * point of one. Every slot has room for one. */
#include "balance.h"
#include "block.h"

static size_t record_floats(const conv_layer *layer) {
    return balance_record_floats(layer->depth, layer->packed_columns);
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

typedef struct balancing {
    const conv_layer *layer;
    float *packed, *scratch;
    phase_weights phase;
    size_t point;
} balancing;

size_t simd_balancing_floats(const conv_layer *layer) {
    return balance_scratch_floats(layer->depth * layer_taps(layer), layer->packed_columns);
}

static balanced_panel panel_at(const void *owner, size_t panel) {
    const balancing *job = owner;
    const conv_layer *layer = job->layer;
    return (balanced_panel){job->packed + panel_weights(layer, &job->phase, 0, panel, job->point),
                            panel_offset(layer, panel), panel_packed_columns(layer, panel)};
}

static void balance_point(void *argument, size_t point, uint32_t worker) {
    balancing job = *(const balancing *)argument;
    const conv_layer *layer = job.layer;
    job.point = point;
    const panel_matrix matrix = {layer->isa,
                                 job.phase.point_floats,
                                 layer->columns,
                                 layer->packed_columns,
                                 layer->panels,
                                 panel_at,
                                 &job};
    simd_balance(&matrix, find_record(layer, job.packed, &job.phase, point),
                 job.scratch + worker * simd_balancing_floats(layer));
}

void simd_balance_pack(const conv_layer *layer, const graft_workers *workers, float *packed,
                       float *scratch) {
    const size_t weights = simd_packed_floats(layer);
    memset(packed + weights, 0, (simd_paired_pack_floats(layer) - weights) * sizeof *packed);
    const conv_phase *phases[CONV_AXES] = {NULL};
    while (!pack_is_wild(layer, packed) && simd_next_tapped_phases(layer, phases)) {
        balancing job = {layer, packed, scratch, simd_phase_weights(layer, NULL, phases), 0};
        simd_parallel(workers, job.phase.column_floats / job.phase.point_floats, balance_point,
                      &job);
    }
}

bool simd_find_balance(const phase_job *job, size_t point, balanced_matrix *matrix) {
    if (!job->layer->paired || !job->weights.point_floats)
        return false;
    return simd_read_balance(find_record(job->layer, job->packed, &job->weights, point),
                             job->weights.point_floats, job->layer->packed_columns, matrix);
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
