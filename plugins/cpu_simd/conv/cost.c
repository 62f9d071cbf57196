/* The constants were measured on a core with two 256-bit multipliers and 512 KB of second-level
 * cache. They only rank the choices, so they need be no more than roughly right elsewhere. */
#include "cost.h"

#include "block.h"

/* Cycles, for a vector where that applies. */
static const double multiply_cycles[PRODUCT_KINDS] = {0.5, 0.6, 0.6};
static const double sum_cycles[PRODUCT_KINDS] = {1.3, 2, 3};
static const double span_cycles = 0.15;
static const double call_cycles = 70;
static const double transform_cycles = 1.8;
static const double copy_cycles = 2;
static const double row_cycles = 100;
static const double phase_cycles = 500;
static const double pack_cycles = 12;
static const double wake_cycles = 4000;

/* Bytes in a cycle, for one core. */
static const double shared_cache_rate = 14;
static const double memory_rate = 4.5;

static const double own_cache_bytes = 400e3;
static const double shared_cache_bytes = 10e6;

size_t simd_load_axis(axis_load *load, const conv_axis *axis, size_t extent, size_t blocks) {
    const double times = (double)blocks;
    for (size_t i = 0; i < simd_min(axis->phase_count, extent); i++) {
        const phase_range range = simd_phase_range(axis, 0, extent, i);
        const bool moved = range.phase->points > 1;
        const double cells = times * (double)(range.phase->points * range.tiles);
        const double terms = cells * (double)range.phase->windows;
        load->phases += times;
        load->points += times * (double)range.phase->points;
        load->tiles += times * (double)range.tiles;
        load->cells += cells;
        load->terms += terms;
        load->reach += times * (double)range.reach;
        load->image += moved ? terms : times * (double)range.reach;
        load->moved_image += moved ? terms : 0;
        load->moved_cells += moved ? cells : 0;
    }
    ptrdiff_t first_input = 0;
    const size_t inputs = simd_axis_inputs(axis, 0, extent, &first_input);
    load->blocks += times;
    load->outputs += times * (double)extent;
    load->inputs += times * (double)inputs;
    return inputs;
}

#define ALL_AXES(loads, field)                                                                     \
    ((loads)[AXIS_N]->field * (loads)[AXIS_Z]->field * (loads)[AXIS_Y]->field *                    \
     (loads)[AXIS_X]->field)

/* A layer's channels, in vectors. */
typedef struct channel_counts {
    double in, out;
    double repeats; /* slices that each read the same inputs */
    double vector_bytes;
} channel_counts;

static double product_cycles(const conv_layer *layer, const axis_load *const loads[CONV_AXES],
                             const channel_counts *channels) {
    const double cells = ALL_AXES(loads, cells);
    const double terms = ALL_AXES(loads, terms);
    const double sweeps = ALL_AXES(loads, points);
    const double calls = sweeps * (double)(layer->groups * layer->panels) * call_cycles;
    const conv_axis *x = &layer->axes[AXIS_X];
    const bool joined = layer->groups == 1 && x->tap_step == 1 && x->method.tile == 1;
    const double run = joined ? fmax(loads[AXIS_X]->terms / loads[AXIS_X]->cells, 1) : 1;
    if (layer->kind == PRODUCT_DOT) {
        const double vectors = run * (double)layer->depth / (double)layer->form->lanes;
        const double per_span = ceil(vectors) * multiply_cycles[PRODUCT_DOT] + 2 * span_cycles +
                                (vectors == floor(vectors) ? 0 : 0.5);
        return calls +
               (double)(layer->groups * layer->columns) *
                   (terms / run * per_span + (cells + 2 * sweeps) * sum_cycles[PRODUCT_DOT]);
    }
    /* A tile needs four rows to keep the multipliers busy, and a narrow one waits for loads. */
    const double rows = cells / sweeps;
    const double idle = rows < 4 ? 4 / rows : rows < 5 ? 1.1 : rows > 6 && rows < 10 ? 1.15 : 1;
    const double narrow = layer->packed_columns == layer->form->lanes ? 1.25 : 1;
    const double per_term = (double)layer->depth * multiply_cycles[layer->kind] * idle * narrow;
    return calls + channels->out *
                       (terms * (per_term + span_cycles / run) + cells * sum_cycles[layer->kind]);
}

static double winograd_cycles(const axis_load *const loads[CONV_AXES],
                              const channel_counts *channels) {
    const axis_load *y = loads[AXIS_Y];
    const axis_load *x = loads[AXIS_X];
    const double planes_in = loads[AXIS_N]->image * loads[AXIS_Z]->image * channels->repeats;
    const double planes_out = loads[AXIS_N]->cells * loads[AXIS_Z]->cells;
    const double forward = (y->moved_image * x->reach + y->image * x->moved_image) * channels->in;
    const double inverse =
        (y->cells * x->moved_cells + y->moved_cells * x->outputs) * channels->out;
    return (planes_in * forward + planes_out * inverse) * transform_cycles +
           (planes_in + planes_out) * y->tiles * x->phases * 2 * row_cycles;
}

/* Weights are fetched while the multipliers work, so only the slower of the two counts in full. */
static double with_weights(const conv_layer *layer, double cycles, double blocks, size_t slices,
                           size_t workers, double scratch_bytes) {
    const double bytes = (double)layer_set_floats(layer) * sizeof(float);
    const double share = bytes / (double)slices;
    const double sharers = fmin(blocks, ceil((double)workers / (double)slices));
    const bool kept = share + scratch_bytes < own_cache_bytes;
    const double again_rate = bytes < shared_cache_bytes ? shared_cache_rate : memory_rate;
    const double first = bytes * sharers / memory_rate;
    const double again = kept ? 0 : bytes * (blocks - sharers) / again_rate;
    const double first_cycles = cycles * sharers / blocks;
    const double packing = layer->weights.tensor->constant ? 0 : bytes / 32 * pack_cycles;
    return fmax(first_cycles, first) + fmax(cycles - first_cycles, again) + 0.25 * (first + again) +
           packing;
}

static double tensor_cycles(double bytes, size_t workers) {
    if (bytes > 2 * shared_cache_bytes)
        return bytes / memory_rate;
    return bytes / shared_cache_rate * (bytes > own_cache_bytes * (double)workers ? 1 : 0.5);
}

static double tensor_bytes(const conv_operand *operand) {
    return (double)graft_element_count(operand->tensor) * sizeof(float);
}

static layer_cost shuffle_cost(const conv_layer *layer, const axis_load *const loads[CONV_AXES],
   size_t workers, bool last) {
    const double floats = ALL_AXES(loads, outputs) * (double)layer->columns;
    const double rows = ALL_AXES(loads, tiles) / loads[AXIS_X]->tiles * loads[AXIS_X]->phases;
    return (layer_cost){floats + rows * row_cycles + ALL_AXES(loads, phases) * phase_cycles +
        (last ? tensor_cycles(tensor_bytes(&layer->output), workers) : 0),
        floats * sizeof(float) / ALL_AXES(loads, blocks), floats * sizeof(float) / shared_cache_rate};
}

layer_cost simd_layer_cost(const conv_layer *layer, const axis_load *const loads[CONV_AXES], size_t slices, size_t workers, bool first, bool last) {
    if (layer_is_shuffle(layer))
        return shuffle_cost(layer, loads, workers, last);
    const size_t lanes = layer->form->lanes;
    const bool depthwise = layer->kind == PRODUCT_DEPTHWISE;
    const double groups = (double)layer->groups;
    const size_t depth = depthwise ? layer->columns : layer->depth;
    channel_counts channels = {groups * (double)simd_divide_up(depth, lanes),
                               groups * (double)simd_divide_up(layer->columns, lanes),
                               depthwise ? 1 : fmax((double)slices / groups, 1),
                               (double)(lanes * sizeof(float))};
    const double packed_in = groups * (double)depth / (double)lanes;
    if (layer->axes[AXIS_X].method.tile == 1)
        channels.in = layer->groups == 1 ? packed_in : channels.in;
    const double blocks = ALL_AXES(loads, blocks);
    const double pieces = blocks * (double)slices;
    const double inputs =
        fmin(ALL_AXES(loads, inputs), layer->sparse ? ALL_AXES(loads, terms) : INFINITY);
    const double in_vectors = inputs * packed_in * channels.repeats;
    const double out_vectors = ALL_AXES(loads, outputs) * channels.out;
    const double chunks = ceil((double)layer->columns / channels.repeats / CHUNK_COLUMNS);

    layer_cost cost = {ALL_AXES(loads, phases) * (double)slices * phase_cycles, 0, 0};
    double held = in_vectors + (last && !layer->epilogue.count ? 0 : out_vectors);
    double reread = in_vectors * (depthwise ? 1 : (double)layer->panels / channels.repeats) / 2;
    if (layer_is_transformed(layer)) {
        const double phases = ALL_AXES(loads, phases) / blocks;
        const double points = ALL_AXES(loads, image) * channels.in * channels.repeats;
        const double products = ALL_AXES(loads, cells) * channels.out;
        const double at_once = phases * fmax(groups / (double)slices, 1);
        held = in_vectors / 2 + (points + products / chunks) / at_once;
        reread = in_vectors + points * (1 + chunks / 2) + products * 1.5;
        cost.cycles += winograd_cycles(loads, &channels);
    }
    cost.scratch_bytes = held * channels.vector_bytes / pieces;
    cost.spill_cycles =
        (reread + (last ? 0 : out_vectors)) * channels.vector_bytes / shared_cache_rate;
    cost.cycles += with_weights(layer, product_cycles(layer, loads, &channels), blocks, slices,
                                workers, cost.scratch_bytes);
    const double rows = loads[AXIS_X]->blocks * (double)slices / loads[AXIS_X]->outputs;
    cost.cycles += (double)layer->epilogue.count *
                   (out_vectors * copy_cycles + ALL_AXES(loads, outputs) * rows * row_cycles);
    if (first)
        cost.cycles +=
            in_vectors * copy_cycles +
            inputs / fmax(loads[AXIS_X]->inputs, 1) * loads[AXIS_X]->blocks * (double)slices *
                row_cycles +
            tensor_cycles(tensor_bytes(&layer->source.operand), workers) * channels.repeats;
    if (last)
        cost.cycles += tensor_cycles(tensor_bytes(&layer->output), workers);
    return cost;
}

double simd_run_cycles(const layer_cost *costs, size_t count, double pieces, double largest,
                       size_t workers) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double spilled = 1 - own_cache_bytes / fmax(costs[i].scratch_bytes, own_cache_bytes);
        /* Past the shared cache it gets worse without bound, which also keeps the workspace small.
         */
        const double beyond = fmax(costs[i].scratch_bytes * 4 / shared_cache_bytes, 1);
        total += costs[i].cycles + costs[i].spill_cycles * sqrt(spilled) * beyond;
    }
    if (workers == 1 || pieces == 1)
        return total;
    /* Workers never quite keep pace, so a last piece is waited for. */
    const double piece = total / pieces;
    return (fmax(ceil(pieces / (double)workers), largest) + 0.06 * largest) * piece + wake_cycles;
}
