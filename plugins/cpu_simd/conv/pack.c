#include "pack.h"

#include "draft.h"
#include "small.h"

#include <stdatomic.h>

enum {
    /* Weights are taken a few input channels at a time, so that all taps meet them in the cache. */
    CHUNK_CHANNELS = 16,
    SWEEP_TERMS = 144, /* likewise for all phases: channels times taps */
    MAX_RUN = TRANSFORM_MAX_POINTS - 1,
    PIECE_FLOATS = 1 << 14,
    SCANNED_FLOATS = 1 << 17, /* in a piece of the search for wild weights */
    FEWEST_DEALT = 4,
    MOST_DEALT = 64
};

/* Counted over all groups. */
static size_t packed_column(const conv_layer *layer, size_t group, size_t panel) {
    return group * layer->packed_columns + panel_offset(layer, panel);
}

static size_t slice_columns(const conv_layer *layer, const conv_slice *slice) {
    return packed_column(layer, slice->first_group + slice->groups - 1, slice->end_panel) -
           packed_column(layer, slice->first_group, slice->first_panel);
}

phase_weights simd_phase_weights(const conv_layer *layer, const conv_slice *alone,
                                 const conv_phase *const phases[CONV_AXES]) {
    const conv_slice all = {0, layer->groups, 0, layer->panels};
    const conv_slice *slice = alone ? alone : &all;
    const size_t first = packed_column(layer, slice->first_group, slice->first_panel);
    size_t before = 0;
    size_t slots = 1;
    size_t windows = 1;
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++) {
        before = before * layer->axes[axis].slots + slots * phases[axis]->slots_before;
        slots *= phases[axis]->points * phases[axis]->windows;
        windows *= phases[axis]->windows;
    }
    return (phase_weights){(before * slice_columns(layer, slice) - slots * first) * layer->depth,
                           windows * layer->depth, slots * layer->depth};
}

size_t simd_packed_floats(const conv_layer *layer) {
    return layer_set_count(layer) * layer_set_floats(layer) + 1;
}

/* The matrix that takes a window's taps to its points: a row for each point. */
static void weight_matrix(const conv_phase *phase, float *matrix) {
    const int finite = (int)phase->points - 1;
    double points[TRANSFORM_MAX_POINTS] = {0};
    for (int i = 0; i < finite / 2 * 2; i++)
        points[i] = (i % 2 ? -1.0 : 1.0) * transform_point(finite / 2, i / 2);
    for (int i = 0; i < finite; i++) {
        double factor = 1;
        for (int other = 0; other < finite; other++)
            factor /= other == i ? 1 : points[i] - points[other];
        for (size_t tap = 0; tap < phase->run; tap++) {
            *matrix++ = (float)factor;
            factor *= points[i];
        }
    }
    for (size_t tap = 0; tap < phase->run; tap++)
        *matrix++ = tap + 1 == phase->run ? 1.0F : 0.0F;
}

/* One panel of one phase, on its way. */
typedef struct panel_job {
    const conv_layer *layer;
    const conv_slice *slice;
    const conv_phase *phases[CONV_AXES];
    strip_source source; /* the first tap: pixels are input channels, and channels are columns */
    ptrdiff_t tap_steps[CONV_AXES];
    size_t kernel[CONV_AXES];
    size_t first_column;
    size_t columns, width; /* real, and packed */
    ptrdiff_t point_step;
    float *scratch;
    float **targets; /* if not NULL, each tap only notes here where it goes, to be dealt later */
    float matrices[CONV_AXES][TRANSFORM_MAX_POINTS * MAX_RUN];
} panel_job;

/* Copies one tap, of the phase at `place` if phases were merged. False if there is no such tap. */
static bool read_columns(const panel_job *job, const size_t taps[CONV_AXES], size_t place,
                         ptrdiff_t offset, const simd_strip *to) {
    const conv_layer *layer = job->layer;
    for (int axis = AXIS_X; axis >= AXIS_Z; axis--) {
        const conv_phase *phase = job->phases[axis];
        const size_t index = weight_of_tap(layer, axis, phase, taps[axis], &place);
        if (taps[axis] >= phase->taps || index >= job->kernel[axis])
            return false;
        offset += (ptrdiff_t)index * job->tap_steps[axis];
    }
    if (job->targets) {
        job->targets[offset] = to->data;
        return true;
    }
    strip_source source = job->source;
    source.data = (char *)source.data + offset * (source.dtype == GRAFT_F16 ? 2 : 4);
    layer->isa->strip->read(to, &source);
    return true;
}

/* How many columns at a time lie evenly apart in the weights, or 0 if all do. */
static size_t column_run(const conv_layer *layer) {
    const bool transposed = layer->weights.in_axis < layer->weights.out_axis;
    return layer_is_narrow(layer) && transposed ? layer->run_columns
                                                : layer->weights.merged_columns;
}

/* Copies one tap for some input channels. What the weights lack is zero. */
static void read_tap(const panel_job *job, const size_t taps[CONV_AXES], size_t channel,
                     size_t channels, float *to) {
    const size_t run = column_run(job->layer);
    const bool merged = job->layer->weights.merged_columns;
    const ptrdiff_t channel_step = job->source.pixel_step;
    simd_strip strip = {to, (ptrdiff_t)job->width, channels, job->columns};
    if (!run && job->columns == job->width &&
        read_columns(job, taps, 0, (ptrdiff_t)channel * channel_step, &strip))
        return;
    memset(to, 0, channels * job->width * sizeof *to);
    for (size_t done = 0; done < job->columns; done += strip.channels) {
        const size_t column = run ? (job->first_column + done) % run : 0;
        const size_t turn = run ? (job->first_column + done) / run : 0; /* a phase, or a group */
        const size_t input = channel + (merged ? 0 : turn * job->layer->depth);
        strip.data = to + done;
        strip.channels = run ? simd_min(run - column, job->columns - done) : job->columns;
        read_columns(job, taps, merged ? turn : 0,
                     (ptrdiff_t)input * channel_step + (ptrdiff_t)column * job->source.channel_step,
                     &strip);
    }
}

/* Takes the taps of one axis, which lie `step` apart, to its points. */
static void mix_axis(const panel_job *job, int axis, const float *from, ptrdiff_t step,
                     simd_transform *to) {
    to->from = from;
    to->from_step = step;
    to->points = (int)job->phases[axis]->points;
    job->layer->isa->transform->mix(to, job->matrices[axis], job->phases[axis]->run);
}

static void transform_window(const panel_job *job, const size_t first_taps[CONV_AXES],
                             size_t channel, size_t channels, float *to) {
    const conv_layer *layer = job->layer;
    const conv_phase *y = job->phases[AXIS_Y];
    const conv_phase *x = job->phases[AXIS_X];
    float *window = job->scratch;
    float *halfway = window + WINDOW_FLOATS;
    const ptrdiff_t tap_floats = (ptrdiff_t)simd_round_up(channels * job->width, LINE_FLOATS);
    const ptrdiff_t row_floats = tap_floats * (ptrdiff_t)x->run;
    size_t taps[CONV_AXES] = {0, first_taps[AXIS_Z]};
    for (size_t i = 0; i < y->run; i++)
        for (size_t j = 0; j < x->run; j++) {
            taps[AXIS_Y] = first_taps[AXIS_Y] + i * layer->axes[AXIS_Y].comb;
            taps[AXIS_X] = first_taps[AXIS_X] + j * layer->axes[AXIS_X].comb;
            read_tap(job, taps, channel, channels, window + i * row_floats + j * tap_floats);
        }
    simd_transform last = {.to = to, .to_step = job->point_step, .floats = channels * job->width};
    if (y->points == 1 || x->points == 1) {
        mix_axis(job, y->points == 1 ? AXIS_X : AXIS_Y, window, tap_floats, &last);
        return;
    }
    simd_transform first = {.to = halfway, .to_step = row_floats, .floats = (size_t)row_floats};
    mix_axis(job, AXIS_Y, window, row_floats, &first);
    for (size_t point = 0; point < y->points; point++) {
        last.to = to + (ptrdiff_t)(point * x->points) * job->point_step;
        mix_axis(job, AXIS_X, halfway + point * row_floats, tap_floats, &last);
    }
}

/* How many input channels go through a window's transform at once. */
static size_t window_channels(const panel_job *job) {
    const conv_phase *y = job->phases[AXIS_Y];
    const conv_phase *x = job->phases[AXIS_X];
    const size_t lines = WINDOW_FLOATS / LINE_FLOATS / (y->points * x->run);
    return lines * LINE_FLOATS / job->width;
}

static void pack_phase(panel_job *job, size_t first, size_t end, float *to) {
    const conv_layer *layer = job->layer;
    const bool transformed = job->phases[AXIS_Y]->points * job->phases[AXIS_X]->points > 1;
    const size_t chunk = transformed ? window_channels(job) : CHUNK_CHANNELS;
    const size_t counts[] = {job->phases[AXIS_Z]->windows, job->phases[AXIS_Y]->windows,
                             job->phases[AXIS_X]->windows};
    for (int axis = AXIS_Y; transformed && axis <= AXIS_X; axis++)
        weight_matrix(job->phases[axis], job->matrices[axis]);
    for (size_t channel = first; channel < end; channel += chunk) {
        const size_t channels = simd_min(chunk, end - channel);
        float *window_to = to + channel * job->width;
        size_t window[AXIS_X] = {0};
        do {
            size_t taps[CONV_AXES] = {0};
            for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
                taps[axis] =
                    simd_window_tap(&layer->axes[axis], job->phases[axis], window[axis - AXIS_Z]);
            (transformed ? transform_window : read_tap)(job, taps, channel, channels, window_to);
            window_to += layer->depth * job->width;
        } while (next_row(window, counts));
    }
}

/* A long stride leaves most phases without taps, and all combinations of those would be far too
 * many to visit. So each axis skips its own. */
static const conv_phase *next_with_taps(const conv_axis *axis, const conv_phase *after) {
    const conv_phase *end = axis->phases + axis->phase_count;
    const conv_phase *phase = after ? after + 1 : axis->phases;
    while (phase < end && !phase->taps)
        phase++;
    return phase < end ? phase : NULL;
}

bool simd_next_tapped_phases(const conv_layer *layer, const conv_phase *phases[CONV_AXES]) {
    const bool starts = !phases[AXIS_X];
    for (int axis = AXIS_X; axis >= AXIS_Z; axis--) {
        if (!starts && (phases[axis] = next_with_taps(&layer->axes[axis], phases[axis])))
            return true;
        if (!(phases[axis] = next_with_taps(&layer->axes[axis], NULL)))
            return false;
    }
    return starts;
}

static void pack_phases(panel_job *job, size_t first_channel, size_t end_channel, size_t column,
                        float *set) {
    for (job->phases[AXIS_X] = NULL; simd_next_tapped_phases(job->layer, job->phases);) {
        const phase_weights weights = simd_phase_weights(job->layer, job->slice, job->phases);
        job->point_step = (ptrdiff_t)(weights.point_floats * job->width);
        pack_phase(job, first_channel, end_channel,
                   set + (weights.first + column * weights.column_floats));
    }
}

static strip_source find_columns(const conv_layer *layer, size_t set, size_t group, size_t column) {
    const conv_weights *weights = &layer->weights;
    const graft_tensor *tensor = weights->tensor;
    ptrdiff_t offset = weights_offset(layer, group, column);
    for (int axis = AXIS_Y; axis >= 0; set /= layer_sets(layer, axis--))
        offset += (ptrdiff_t)(set % layer_sets(layer, axis)) *
                  weights_step(weights, weights->set_axes[axis]);
    char *data = tensor->constant ? (char *)tensor->constant : tensor->data;
    return (strip_source){data + offset * (ptrdiff_t)graft_dtype_size(tensor->dtype), tensor->dtype,
                          weights_step(weights, weights->in_axis),
                          weights_step(weights, weights->out_axis)};
}

/* Where a kernel's taps lie side by side, one transposition moves all. */
static bool may_deal(const panel_job *job, size_t taps) {
    return taps >= FEWEST_DEALT && taps <= MOST_DEALT && job->source.dtype == GRAFT_F32 &&
           job->layer->weights.tensor->layout == GRAFT_LAYOUT_PLAIN && !column_run(job->layer) &&
           job->columns % job->layer->isa->lanes == 0;
}

static void deal_channels(const panel_job *job, size_t first, size_t end, float *const *targets) {
    strip_source source = job->source;
    source.data = (float *)source.data + (ptrdiff_t)first * source.pixel_step;
    const simd_strip shape = {NULL, (ptrdiff_t)job->width, end - first, job->columns};
    job->layer->isa->strip->deal(&shape, targets, layer_taps(job->layer), &source);
}

/* Deals the taps into the scratch, and makes that the source, so that transforms read vectors. */
static void deal_to_scratch(panel_job *job, size_t first, size_t end, float **targets) {
    const size_t tap_floats = (end - first) * job->width;
    for (size_t tap = 0; tap < layer_taps(job->layer); tap++)
        targets[tap] = job->scratch + 2 * WINDOW_FLOATS + tap * tap_floats;
    deal_channels(job, first, end, targets);
    job->source = (strip_source){targets[0], GRAFT_F32, (ptrdiff_t)job->width, 1};
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++)
        job->tap_steps[axis] *= (ptrdiff_t)tap_floats;
}

static void pack_channels(panel_job *job, size_t first, size_t end, size_t column, float *set) {
    const size_t taps = layer_taps(job->layer);
    const bool transformed = layer_is_transformed(job->layer);
    float *targets[MOST_DEALT];
    if (!may_deal(job, taps) || (transformed ? taps * (end - first) * job->width > DEALT_FLOATS
                                             : layer_slots(job->layer) != taps)) {
        pack_phases(job, first, end, column, set);
    } else if (transformed) {
        deal_to_scratch(job, first, end, targets);
        pack_phases(job, 0, end - first, column, set + first * job->width);
    } else {
        job->targets = targets;
        pack_phases(job, 0, 1, column, set + first * job->width);
        deal_channels(job, first, end, targets);
    }
}

/* The work is cut into sweeps: some input channels of one strand, which is a panel, or for
 * PRODUCT_DOT a column. */
typedef struct pack_job {
    const conv_layer *layer;
    const graft_workers *workers;
    float *packed, *scratch;
    conv_slice slice;
    size_t strands; /* in a group */
    size_t sweep_channels, strand_sweeps;
    size_t sweeps, piece_sweeps;
} pack_job;

/* Sweeps are numbered in the order that the weights lie in. */
static void pack_sweep(const pack_job *work, size_t sweep, uint32_t worker) {
    const conv_layer *layer = work->layer;
    const size_t strands = work->strands;
    const size_t matrix = sweep / (strands * work->strand_sweeps);
    const size_t place = sweep % (strands * work->strand_sweeps);
    const bool by_input = layer->weights.in_axis < layer->weights.out_axis;
    const size_t strand =
        work->slice.first_panel + (by_input ? place % strands : place / work->strand_sweeps);
    const size_t first =
        (by_input ? place / strands : place % work->strand_sweeps) * work->sweep_channels;
    const size_t group = work->slice.first_group + matrix % work->slice.groups;
    const size_t set = matrix / work->slice.groups;
    const bool dot = layer->kind == PRODUCT_DOT;
    const size_t column = dot ? strand : panel_start(layer, strand);
    panel_job job = {.layer = layer, .slice = &work->slice, .first_column = column};
    job.scratch = work->scratch ? work->scratch + (size_t)worker * PACK_SCRATCH_FLOATS : NULL;
    job.source = find_columns(layer, set, group, column_run(layer) ? 0 : column);
    job.columns = dot ? 1 : panel_start(layer, strand + 1) - column;
    job.width = dot ? 1 : panel_packed_columns(layer, strand);
    for (int axis = AXIS_Z; axis <= AXIS_X; axis++) {
        job.kernel[axis] = layer_kernel(layer, axis);
        job.tap_steps[axis] = weights_step(&layer->weights, layer->weights.tap_axes[axis]);
    }
    pack_channels(&job, first, simd_min(first + work->sweep_channels, layer->depth),
                  group * layer->packed_columns + column,
                  work->packed + set * layer_set_floats(layer));
}

static void pack_piece(void *argument, size_t piece, uint32_t worker) {
    const pack_job *job = argument;
    const size_t first = piece * job->piece_sweeps;
    for (size_t i = first; i < simd_min(first + job->piece_sweeps, job->sweeps); i++)
        pack_sweep(job, i, worker);
}

static pack_job plan_sweeps(const conv_layer *layer, conv_slice slice, float *packed,
                            float *scratch) {
    pack_job job = {.layer = layer, .packed = packed, .scratch = scratch, .slice = slice};
    job.strands = layer->kind == PRODUCT_DOT ? layer->columns : slice.end_panel - slice.first_panel;
    job.sweep_channels =
        simd_round_up(simd_divide_up(SWEEP_TERMS, layer_taps(layer)), CHUNK_CHANNELS);
    job.strand_sweeps = simd_divide_up(layer->depth, job.sweep_channels);
    job.piece_sweeps = job.sweeps =
        layer_set_count(layer) * slice.groups * job.strands * job.strand_sweeps;
    return job;
}

typedef struct pack_scan {
    const simd_isa *isa;
    const float *packed;
    size_t floats;
    atomic_bool wild;
} pack_scan;

static void scan_piece(void *argument, size_t piece, uint32_t worker) {
    pack_scan *scan = argument;
    const size_t first = piece * SCANNED_FLOATS;
    (void)worker;
    if (!scan->isa->transform->are_moderate(scan->packed + first,
                                            simd_min(SCANNED_FLOATS, scan->floats - first)))
        scan->wild = true;
}

void simd_pack(const conv_layer *layer, const graft_workers *workers, float *packed,
               float *scratch) {
    pack_job job =
        plan_sweeps(layer, (conv_slice){0, layer->groups, 0, layer->panels}, packed, scratch);
    pack_scan scan = {layer->isa, packed, simd_packed_floats(layer) - 1, false};
    job.piece_sweeps = simd_divide_up(PIECE_FLOATS * job.sweeps, scan.floats);
    simd_parallel(workers, simd_divide_up(job.sweeps, job.piece_sweeps), pack_piece, &job);
    if (layer_has_taps(layer))
        simd_parallel(workers, simd_divide_up(scan.floats, SCANNED_FLOATS), scan_piece, &scan);
    packed[scan.floats] = scan.wild ? 1 : 0;
}

bool simd_pack_slice(const conv_layer *layer, const conv_slice *slice, float *packed,
                     float *scratch) {
    pack_job job = plan_sweeps(layer, *slice, packed, scratch);
    pack_piece(&job, 0, 0);
    const size_t floats = slice_columns(layer, slice) * layer_slots(layer) * layer->depth;
    return layer_has_taps(layer) && !layer->isa->transform->are_moderate(packed, floats);
}

static void fill(void *argument, void *memory) {
    const pack_job *job = argument;
    if (layer_is_small(job->layer))
        simd_pack_small(job->layer, job->workers, memory);
    else
        simd_pack(job->layer, job->workers, memory, job->scratch);
    if (job->layer->paired)
        simd_balance_pack(job->layer, job->workers, memory, job->scratch);
}

typedef struct axis_key {
    int64_t kernel, first_weight, phases, weight_step, phase_step, first_phase, comb, tile, cuts;
} axis_key;

/* All that the packed bytes depend on, which the size of the image is not. */
typedef struct pack_key {
    int64_t kind, groups, depth, columns, panels, paired, in_axis, out_axis, sets, small_dtype;
    dequantize_key dequantize;
    axis_key axes[CONV_AXES];
} pack_key;

static int64_t phase_of_first_weight(const conv_axis *axis) {
    for (size_t i = 0; i < axis->phase_count; i++) {
        const conv_phase *phase = &axis->phases[i];
        if (phase->taps &&
            phase->first_weight + ((ptrdiff_t)phase->taps - 1) * axis->weight_step == 0)
            return (int64_t)i;
    }
    return 0;
}

graft_status simd_pack_constant(conv_layer *layer, graft_step *step, graft_reason *reason) {
    const conv_weights *weights = &layer->weights;
    pack_key key = {layer->kind,
                    layer->groups,
                    layer->depth,
                    layer->columns,
                    layer->panels,
                    layer->paired,
                    weights->in_axis,
                    weights->out_axis,
                    layer_set_count(layer),
                    weights->small_dtype,
                    simd_dequantize_key(weights->dequantize),
                    {{0}}};
    for (int i = 0; i < CONV_AXES; i++) {
        const conv_axis *axis = &layer->axes[i];

        key.axes[i] = (axis_key){layer_kernel(layer, i),
                                 axis->phases->first_weight,
                                 axis->phase_count,
                                 axis->weight_step,
                                 axis->spread % axis->phase_count,
                                 phase_of_first_weight(axis),
                                 axis->comb,
                                 axis->method.tile,
                                 axis->method.cuts};
    }
    const size_t bytes = layer_is_small(layer) ? simd_small_pack_bytes(layer)
                         : layer->paired       ? simd_paired_pack_floats(layer) * sizeof(float)
                                               : simd_packed_floats(layer) * sizeof(float);
    conv_layer source = *layer;
    pack_job job = {.layer = &source, .workers = step->workers};
    conv_draft draft;
    simd_begin_draft(&draft, step);
    if (weights->dequantize && !layer_is_small(layer))
        source.weights.tensor = simd_dequantize_whole(layer->isa, weights->dequantize, &draft.step);
    const size_t scratch_floats = simd_max(layer_is_transformed(layer) ? PACK_SCRATCH_FLOATS : 0,
                                           layer->paired ? simd_balancing_floats(layer) : 0);
    if (scratch_floats)
        job.scratch =
            draft.step.allocate(&draft.step, sizeof(float) * scratch_floats * step->workers->count);
    graft_buffer buffer = {0};
    graft_status status = GRAFT_OUT_OF_MEMORY;
    if (source.weights.tensor && (job.scratch || !scratch_floats))
        status =
            step->pack(step, weights->dequantize ? weights->dequantize->inputs[0] : weights->tensor,
                       &key, sizeof key, bytes, fill, &job, &buffer);
    simd_end_draft(&draft);
    if (status != GRAFT_OK)
        return graft_fail(reason, status, NULL, "no memory for %zu bytes of packed weights", bytes);
    layer->packed = graft_buffer_data(&buffer);
    return GRAFT_OK;
}
