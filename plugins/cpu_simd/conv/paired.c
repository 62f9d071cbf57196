/* Deciding whether weights suit paired products, and packing them. */
#include "paired.h"

#include "../ops/walk.h"

enum { FEWEST_ROWS = PAIRED_ROWS, FEWEST_COLUMNS = 64, FEWEST_TERMS = 2 * PAIRED_RUN };

/* What is learnt from the weights is a pack of its own, so that they are measured only once. It
 * holds whether they suit, then the terms' factors, and then the columns' scales. */
enum { VERDICT_FLOATS = LINE_FLOATS };

typedef struct packing {
    const simd_isa *isa;
    graft_step *step;
    const paired_source *source;
    paired_matrix *matrix;
    size_t terms, columns; /* padded */
    float *sums;           /* two for each of those */
    float *panels;
} packing;

static const float *weights_of(const paired_source *source) {
    return (const float *)source->tensor->constant + source->first;
}

static void measure(const packing *job, const paired_sums *terms, const paired_sums *columns,
                    double signs[2]) {
    const paired_source *source = job->source;
    memset(job->sums, 0, 2 * (job->terms + job->columns) * sizeof *job->sums);
    if (source->transposed)
        job->isa->paired->measure(weights_of(source), source->columns, source->depth, columns,
                                  terms, signs);
    else
        job->isa->paired->measure(weights_of(source), source->depth, source->columns, terms,
                                  columns, signs);
}

/* Gives the power of two that is nearest each root mean square, or 0 where all weights are. False
 * if one is so far from 1 that scaling by it could leave the range of floats. */
static bool find_scales(const paired_sums *sums, size_t count, size_t summed, float *scales) {
    for (size_t i = 0; i < count; i++) {
        const float mean_square = sums->squares[i] / (float)summed;
        if (sums->sizes[i] != 0 && !(mean_square > 1e-16F && mean_square < 1e12F))
            return false;
        scales[i] = sums->sizes[i] != 0 ? paired_root(mean_square) : 0;
    }
    return true;
}

/* Every input adds to the error of every output, so each must matter to most of them: a matrix may
 * not hide inputs behind zeros, nor have a few weights that dwarf a column's others. As for
 * Winograd's convolutions, weights of one sign must give results of one sign. */
static bool are_even(const packing *job, float *factors, float *scales) {
    const size_t depth = job->source->depth, width = job->source->columns;
    paired_sums terms = {NULL, job->sums, job->sums + job->terms};
    const paired_sums columns = {NULL, terms.sizes + job->terms,
                                 terms.sizes + job->terms + job->columns};
    double signs[2] = {0, 0};
    measure(job, &terms, &columns, signs);
    if (!signs[0] || !signs[1] || signs[0] + signs[1] < 0.98 * (double)depth * (double)width ||
        !find_scales(&terms, depth, width, factors))
        return false;
    for (size_t i = 0; i < depth; i++)
        factors[i] = factors[i] != 0 ? 1 / factors[i] : 0;
    terms.scales = factors;
    measure(job, &terms, &columns, signs);
    for (size_t i = 0; i < width; i++)
        if (64 * columns.sizes[i] * columns.sizes[i] < columns.squares[i] * (float)depth)
            return false;
    /* Mixed signs keep the sums of a0 a1 and of w0 w1 small, where values share a mean. */
    for (size_t i = 0; i < depth; i++) {
        const uint32_t hash = (uint32_t)(i * i) * UINT32_C(0x9e3779b1);
        factors[i] = factors[i] != 0 ? (hash >> 31 ? -1.0F : 1.0F) / factors[i] : 0;
    }
    return find_scales(&columns, width, depth, scales);
}

static void judge_weights(void *argument, size_t piece, uint32_t worker) {
    const packing *job = argument;
    float *factors = job->panels + VERDICT_FLOATS;
    (void)piece, (void)worker;
    job->panels[0] = are_even(job, factors, factors + job->terms);
}

static void fill_verdict(void *argument, void *memory) {
    packing *job = argument;
    job->panels = memset(memory, 0, (VERDICT_FLOATS + job->terms + job->columns) * sizeof(float));
    simd_parallel(job->step->workers, 1, judge_weights, job);
}

static void pack_panel(void *argument, size_t panel, uint32_t worker) {
    const packing *job = argument;
    const paired_source *source = job->source;
    const size_t depth = source->depth, first = panel * PAIRED_COLUMNS;
    const size_t columns = simd_min(PAIRED_COLUMNS, source->columns - first);
    const size_t term_step = source->transposed ? 1 : source->columns;
    const size_t column_step = source->transposed ? depth : 1;
    float *packed = job->panels + panel * paired_panel_floats(job->matrix);
    (void)worker;
    if (columns < PAIRED_COLUMNS)
        memset(packed, 0, paired_panel_floats(job->matrix) * sizeof *packed);
    for (size_t term = 0; term < depth; term += PAIRED_LANES) {
        const size_t place = paired_place(depth, term);
        const simd_block to = {(char *)(packed + (1 + place) * PAIRED_COLUMNS), GRAFT_F32,
                               (ptrdiff_t)(paired_place(depth, term + 1) - place) * PAIRED_COLUMNS,
                               1};
        const simd_block from = {
            (char *)(weights_of(source) + term * term_step + first * column_step), GRAFT_F32,
            (ptrdiff_t)term_step, (ptrdiff_t)column_step};
        job->isa->block->move(&to, &from, simd_min(PAIRED_LANES, depth - term), columns);
    }
    job->isa->paired->balance(job->matrix, panel, packed);
}

static void fill_panels(void *argument, void *memory) {
    packing *job = argument;
    job->panels = memory;
    simd_parallel(job->step->workers, paired_panels(job->matrix), pack_panel, job);
}

static graft_status pack(packing *job, graft_fill_fn *fill, size_t floats, const float **packed) {
    const paired_source *source = job->source;
    const struct {
        char method[8];
        uint64_t is_verdict, first, depth, columns, transposed;
    } key = {"paired",      fill == fill_verdict, source->first,
             source->depth, source->columns,      source->transposed};
    graft_buffer buffer = {0};
    const graft_status status = job->step->pack(job->step, source->tensor, &key, sizeof key,
                                                floats * sizeof(float), fill, job, &buffer);
    *packed = graft_buffer_data(&buffer);
    return status;
}

graft_status simd_pack_paired(const simd_isa *isa, graft_step *step, const paired_source *source,
                              size_t rows, paired_matrix *matrix) {
    *matrix = (paired_matrix){.depth = source->depth, .columns = source->columns};
    if (!isa->paired || !source->tensor->constant || source->tensor->dtype != GRAFT_F32 ||
        simd_is_lean(step) || rows < FEWEST_ROWS || source->columns < FEWEST_COLUMNS ||
        source->depth < FEWEST_TERMS)
        return GRAFT_OK;
    packing job = {isa,
                   step,
                   source,
                   matrix,
                   .terms = simd_round_up(source->depth, PAIRED_RUN),
                   .columns = simd_round_up(source->columns, PAIRED_COLUMNS)};
    job.sums = step->host->allocate(step->host, 2 * (job.terms + job.columns) * sizeof *job.sums);
    const float *verdict = NULL;
    const graft_status status =
        job.sums ? pack(&job, fill_verdict, VERDICT_FLOATS + job.terms + job.columns, &verdict)
                 : GRAFT_OUT_OF_MEMORY;
    step->host->release(step->host, job.sums);
    if (status != GRAFT_OK || verdict[0] == 0)
        return status;
    matrix->term_factors = verdict + VERDICT_FLOATS;
    matrix->column_scales = matrix->term_factors + job.terms;
    return pack(&job, fill_panels, paired_panels(matrix) * paired_panel_floats(matrix),
                &matrix->panels);
}
