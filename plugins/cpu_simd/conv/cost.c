/* Counts of cycles are those of a core with two multipliers, whatever their width. Sizes come from
 * the processor's caches. All of them only rank the choices, so
 * they need be no more than roughly right. */
#include "cost.h"

#include "block.h"

/* Cycles, for a vector where that applies. */
static const double multiply_cycles[PRODUCT_KINDS] = {0.52, 0.7, 0.53};
static const double sum_cycles[PRODUCT_KINDS] = {1.5, 2.6, 2};
static const double slide_cycles = 0.56;
static const double slide_row_cycles = 30;
static const double span_cycles = 0.15;
static const double call_cycles = 60;
static const double forward_cycles = 3.2;
static const double inverse_cycles = 1.8;
static const double transform_row_cycles = 170;
static const double fetch_cycles = 1;
static const double copy_cycles = 2.2;
static const double spread_cycles = 4.5;
static const double row_cycles = 200;
static const double pixel_cycles = 3;
static const double phase_cycles = 1500;
static const double pack_cycles = 14;
static const double wake_cycles = 5000;
/* Workers never quite keep pace, so this share of a last piece is waited for. */
static const double straggling = 0.1;
static const double long_piece_cycles = 1e6;
static const double long_piece_penalty = 0.04;

/* A paired product takes this share of a plain one's time, and so many rows' time to start. */
static const double paired_share = 0.73;
static const double paired_start = 7;
static const double paired_sum_cycles = 3;
static const double hold_cycles = 4.5;
static const double hold_row_cycles = 18;

/* Bytes in a cycle, for one core. */
static const double tensor_rate = 17;
static const double spill_rate = 40;
static const double shared_cache_rate = 22;
static const double memory_rate = 4;
static const double exchange_rate = 3;
/* The share of a fetch of weights that even busy multipliers do not hide. */
static const double unhidden = 0.18;

/* For each byte of packed weights: a run's share of the time and the memory that they take. */
static const double footprint_cycles = 0.2;

/* What a plan can count on of each cache, beside all else that passes through. */
static double nearest_cache_bytes(const simd_isa *isa) {
    return 0.75 * (double)isa->caches.first;
}

static double own_cache_bytes(const simd_isa *isa) {
    return 0.78 * (double)isa->caches.second;
}

static double shared_cache_bytes(const simd_isa *isa) {
    return 0.42 * (double)isa->caches.shared;
}

/* Wide cores come with faster memory, and a small pack may well be in the shared cache. A paired
 * product leaves little time to wait for a large one, least of all while it fetches points too. */
static double first_fetch_rate(const conv_layer *layer, double bytes) {
    const double rate = layer->isa->lanes == LINE_FLOATS ? 2 * memory_rate : memory_rate;
    const double share = bytes / shared_cache_bytes(layer->isa);
    if (!layer->paired || share < 0.25)
        return rate;
    return layer_is_transformed(layer) && share > 0.75 ? rate / 8 : rate / 2;
}

/* The search calls the model thousands of times, and libm's fmax and fmin are not inlined. */
static double larger(double a, double b) {
    return a > b ? a : b;
}

static double smaller(double a, double b) {
    return a < b ? a : b;
}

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

/* A layer with its tiling. */
typedef struct layer_load {
    const conv_layer *layer;
    const simd_isa *isa;
    const axis_load *const *axes;
    double blocks, slices, workers;
    layer_link from, to;
    double repeats;                 /* slices that each read the same inputs */
    double in_vectors, out_vectors; /* of a pixel, padded to whole vectors in each group */
    double input_pixels;
    double inputs, outputs; /* vectors that all pieces read and write */
} layer_load;

static double dot_cycles(const layer_load *load, double taps_in_span) {
    const conv_layer *layer = load->layer;
    const double vectors = taps_in_span * (double)layer->depth / (double)layer->isa->lanes;
    const double ragged = vectors == floor(vectors) ? 0 : 1;
    const double per_span = (ceil(vectors) + ragged) * multiply_cycles[PRODUCT_DOT] + span_cycles;
    const double sums = ALL_AXES(load->axes, cells) + 2 * ALL_AXES(load->axes, points);
    return (double)(layer->groups * layer->columns) *
           (ALL_AXES(load->axes, terms) / taps_in_span * per_span + sums * sum_cycles[PRODUCT_DOT]);
}

static double panel_cycles(const layer_load *load, double taps_in_span) {
    const conv_layer *layer = load->layer;
    const double cells = ALL_AXES(load->axes, cells);
    /* A tile needs four rows to keep the multipliers busy, and a narrow one waits for loads. */
    const double rows = smaller(cells / ALL_AXES(load->axes, points),
                                layer->skips_padding ? layer->inside.outputs : INFINITY);
    const double idle = rows < 4 ? 4 / rows : rows < 5 ? 1.1 : rows > 6 && rows < 9 ? 1.15 : 1;
    const double narrow = layer->packed_columns == layer->isa->lanes ? 1.25 : 1;
    /* Under four tiles must fetch weights at every term. Winograd pays that in `with_weights`. */
    const double fetching = rows <= 18 && !layer_is_transformed(layer) ? 1.06 : 1;
    const double per_tap =
        (double)layer->depth * multiply_cycles[layer->kind] * idle * narrow * fetching;
    const double terms =
        ALL_AXES(load->axes, terms) * (layer->skips_padding ? layer->inside.taps : 1);
    if (layer->paired)
        return load->out_vectors *
                   (terms * per_tap *
                        (paired_share +
                         paired_start / rows * (layer_is_transformed(layer) ? 1.7 : 1)) +
                    cells * (sum_cycles[layer->kind] + paired_sum_cycles)) +
               load->repeats * (terms * load->in_vectors * hold_cycles + cells * hold_row_cycles);
    return load->out_vectors *
           (terms * (per_tap + span_cycles / taps_in_span) + cells * sum_cycles[layer->kind]);
}

/* A row's tiles are 7 or 4 pixels wide, and overlap if need be. */
static double sliding_cycles(const layer_load *load) {
    const conv_layer *layer = load->layer;
    const axis_load *x = load->axes[AXIS_X];
    const size_t width = (size_t)ceil(x->outputs / x->blocks), rest = width % 7;
    const double padded = (double)(width - rest + (rest > 4 ? 7 : rest > 1 ? 4 : 2 * rest));
    const double rows = ALL_AXES(load->axes, outputs) / (double)width;
    const double terms = (double)(layer->depth * layer_slots(layer));
    /* Inputs that are not in the nearest cache are fetched for each row of taps. */
    const double ring_bytes = (double)(layer->axes[AXIS_Y].slots * layer->panel_columns) *
                              x->inputs / x->blocks * sizeof(float);
    const double fetches =
        load->from == LINK_RING && ring_bytes < nearest_cache_bytes(load->isa) ? 0 : 1;
    return rows * (padded * load->out_vectors * (terms * slide_cycles + sum_cycles[PRODUCT_PANEL]) +
                   (double)layer->panels * slide_row_cycles) +
           fetches * load->inputs * fetch_cycles;
}

static double product_cycles(const layer_load *load) {
    const conv_layer *layer = load->layer;
    if (layer->slide)
        return sliding_cycles(load);
    const conv_axis *x = &layer->axes[AXIS_X];
    const bool joined = layer->kind != PRODUCT_DEPTHWISE && layer->groups == 1 &&
                        x->tap_step == 1 && x->method.tile == 1;
    const double taps =
        joined ? larger(load->axes[AXIS_X]->terms / load->axes[AXIS_X]->cells, 1) : 1;
    return ALL_AXES(load->axes, points) * (double)(layer->groups * layer->panels) * call_cycles +
           ALL_AXES(load->axes, tiles) * load->slices * pixel_cycles +
           (layer->kind == PRODUCT_DOT ? dot_cycles : panel_cycles)(load, taps);
}

static double transform_cycles(const layer_load *load, double chunks) {
    const axis_load *y = load->axes[AXIS_Y];
    const axis_load *x = load->axes[AXIS_X];
    const double planes_in = load->axes[AXIS_N]->image * load->axes[AXIS_Z]->image * load->repeats;
    const double planes_out = load->axes[AXIS_N]->cells * load->axes[AXIS_Z]->cells;
    const double dense_vectors = load->inputs / (load->input_pixels * load->repeats);
    const double forward =
        y->moved_image * x->reach * (load->layer->groups > 1 ? load->in_vectors : dense_vectors) +
        y->image * x->moved_image * load->in_vectors;
    const double inverse =
        (y->cells * x->moved_cells + y->moved_cells * x->outputs) * load->out_vectors;
    const double rows = (planes_in + planes_out * load->repeats * chunks) * y->tiles * x->phases;
    return planes_in * forward * forward_cycles + planes_out * inverse * inverse_cycles +
           rows * (double)load->layer->groups * transform_row_cycles;
}

/* Weights are fetched while the multipliers work, so only the slower of the two counts in full. */
static double with_weights(const layer_load *load, double cycles, double scratch_bytes) {
    const bool small = layer_is_small(load->layer);
    const double count = (double)layer_set_floats(load->layer);
    const double bytes =
        count * (double)graft_dtype_size(small ? load->layer->weights.small_dtype : GRAFT_F32);
    const double vectors = count / (double)load->layer->isa->lanes;
    cycles += small ? vectors * load->blocks * copy_cycles : 0; /* each block widens them */
    const double packing = layer_packs_each_run(load->layer) ? vectors * pack_cycles : 0;
    if (packing > 0 && load->blocks == 1) /* each piece packs its own, which may stay near */
        return cycles + packing +
               (bytes / load->slices > own_cache_bytes(load->isa) ? 2 * bytes / shared_cache_rate
                                                                  : 0);
    const double sharers = smaller(load->blocks, ceil(load->workers / load->slices));
    const bool kept = bytes / load->slices + scratch_bytes < own_cache_bytes(load->isa);
    const double again_rate =
        bytes < shared_cache_bytes(load->isa) ? shared_cache_rate : memory_rate;
    const double first =
        bytes * sharers / (packing > 0 ? again_rate : first_fetch_rate(load->layer, bytes));
    const double again = kept ? 0 : bytes * (load->blocks - sharers) / again_rate;
    const double first_cycles = cycles * sharers / load->blocks;
    return larger(first_cycles, first) + larger(cycles - first_cycles, again) +
           unhidden * (first + again) + bytes * footprint_cycles + packing;
}

static double tensor_cycles(const layer_load *load, const conv_operand *operand) {
    const double bytes = (double)graft_element_count(operand->tensor) * sizeof(float);
    if (bytes > 2 * shared_cache_bytes(load->isa))
        return bytes / memory_rate;
    return bytes / tensor_rate * (bytes > own_cache_bytes(load->isa) * load->workers ? 1 : 0.5);
}

/* The share of blocks that copy their inputs: those that meet padding, if not all. */
static double staged_share(const layer_load *load) {
    const conv_layer *layer = load->layer;
    const conv_view view = view_of(&layer->source.operand);
    const bool usable = layer->source.from_layer ? view.dtype == GRAFT_F32 : view_is_patch(&view);
    double in_place = usable && !layer->source.prologue.count;
    for (int i = AXIS_Z; i <= AXIS_X && !layer->slide; i++)
        if (layer->axes[i].slots > layer->axes[i].phase_count)
            in_place *= larger(1 - 2 / load->axes[i]->blocks, 0);
    return 1 - in_place;
}

static double source_cycles(const layer_load *load) {
    const axis_load *x = load->axes[AXIS_X];
    const double rows = load->input_pixels / larger(x->inputs, 1) * x->blocks * load->slices;
    return staged_share(load) * (load->inputs * copy_cycles + rows * row_cycles) +
           tensor_cycles(load, &load->layer->source.operand) * load->repeats;
}

static layer_load total_load(const conv_layer *layer, const axis_load *const axes[CONV_AXES],
                             size_t slices, size_t workers) {
    const size_t lanes = layer->isa->lanes;
    const bool depthwise = layer->kind == PRODUCT_DEPTHWISE;
    const size_t depth = layer_in_channels(layer);
    const double groups = (double)layer->groups;
    layer_load load = {layer,
                       layer->isa,
                       axes,
                       ALL_AXES(axes, blocks),
                       (double)slices,
                       (double)workers,
                       .repeats = depthwise ? 1 : larger((double)slices / groups, 1)};
    load.in_vectors = groups * (double)simd_divide_up(depth, lanes);
    load.out_vectors = groups * (double)simd_divide_up(layer->columns, lanes);
    load.input_pixels = larger(
        smaller(ALL_AXES(axes, inputs), layer->sparse ? ALL_AXES(axes, terms) : INFINITY), 1);
    load.inputs = load.input_pixels * load.repeats * groups * (double)depth / (double)lanes;
    load.outputs = ALL_AXES(axes, outputs) * groups * (double)layer->columns / (double)lanes;
    return load;
}

/* Sets the scratch and its spill, and the cycles that are neither products nor tensors. */
static layer_cost scratch_cost(const layer_load *load) {
    const bool last = load->to == LINK_TENSOR;
    const conv_layer *layer = load->layer;
    const double vector_bytes = (double)(layer->isa->lanes * sizeof(float));
    const double panels =
        layer->kind == PRODUCT_DEPTHWISE ? 1 : (double)layer->panels / load->repeats;
    const double inputs = load->from == LINK_RING ? 0 : load->inputs;
    const double outputs = load->to == LINK_RING ? 0 : load->outputs;
    double held = inputs + (last && !layer->epilogue.count ? 0 : outputs);
    double reread = inputs * (1 + panels / 2) + (last ? 0 : outputs);
    double cycles = ALL_AXES(load->axes, phases) * load->slices * phase_cycles;
    if (layer_is_narrow(layer) && !layer->slide) {
        const double spread =
            ALL_AXES(load->axes, reach) * load->out_vectors * (double)layer->depth;
        held += spread / (double)layer->panels * load->slices;
        reread += 3 * spread;
        cycles += spread * spread_cycles;
    }
    if (layer->paired && !layer_is_transformed(layer)) {
        const double rows = ALL_AXES(load->axes, terms) * load->in_vectors * load->repeats;
        held += rows * load->blocks / ALL_AXES(load->axes, phases);
        reread += rows * (1 + panels / 2) - inputs * panels / 2;
    }
    if (layer_is_transformed(layer)) {
        const double chunks = ceil((double)layer->columns / load->repeats / CHUNK_COLUMNS);
        const double points = ALL_AXES(load->axes, image) * load->in_vectors * load->repeats;
        const double products = ALL_AXES(load->axes, cells) * load->out_vectors;
        const double turns = ALL_AXES(load->axes, phases) / load->blocks *
                             larger((double)layer->groups / load->slices, 1);
        const bool replace = products_replace_points(layer, load->blocks == 1 && load->slices > 1);
        held = load->inputs / 2 +
               (replace ? larger(points, products) : points + products / chunks) / turns;
        /* Weights that stay, and what is fetched for the next piece. */
        if (layer_fetches_ahead(layer))
            held += (load->inputs + load->outputs) * 0.5 +
                    (double)layer_set_floats(layer) / (double)load->isa->lanes * load->blocks;
        reread = load->inputs + points * (1 + chunks / 2) + products * 1.5;
        cycles += transform_cycles(load, chunks);
    }
    return (layer_cost){cycles, held * vector_bytes / (load->blocks * load->slices),
                        reread * vector_bytes / spill_rate};
}

layer_cost simd_layer_cost(const conv_layer *layer, const axis_load *const loads[CONV_AXES],
                           size_t slices, size_t workers, layer_link from, layer_link to) {
    layer_load load = total_load(layer, loads, slices, workers);
    load.from = from;
    load.to = to;
    const double rows = ALL_AXES(loads, outputs) / loads[AXIS_X]->outputs * loads[AXIS_X]->phases;
    const double pass_cycles = load.outputs * copy_cycles + rows * load.slices * row_cycles;
    layer_cost cost = scratch_cost(&load);
    if (layer_is_shuffle(layer))
        cost.cycles += ALL_AXES(loads, outputs) * (double)layer->columns + rows * row_cycles;
    else if (!layer_has_weights(layer))
        cost.cycles += product_cycles(&load);
    else
        cost.cycles += with_weights(&load, product_cycles(&load), cost.scratch_bytes);
    cost.cycles += (double)layer->epilogue.count * pass_cycles;
    cost.cycles += (from == LINK_TENSOR ? source_cycles(&load) : 0) +
                   (to == LINK_TENSOR ? tensor_cycles(&load, &layer->output) : 0);
    return cost;
}

double simd_exchange_cycles(const conv_layer *layer, size_t workers) {
    const double bytes = (double)graft_element_count(layer->output.tensor) * sizeof(float);
    return workers > 1
               ? smaller(bytes / (double)workers, own_cache_bytes(layer->isa)) / exchange_rate
               : 0;
}

double simd_run_cycles(const simd_isa *isa, const layer_cost *costs, size_t count, double pieces,
                       double largest, size_t workers) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double spilled =
            1 - own_cache_bytes(isa) / larger(costs[i].scratch_bytes, own_cache_bytes(isa));
        /* Past the shared cache it gets worse without bound, which also keeps the workspace small.
         */
        const double beyond = larger(costs[i].scratch_bytes * 4 / shared_cache_bytes(isa), 1);
        total += costs[i].cycles + costs[i].spill_cycles * sqrt(spilled) * beyond;
    }
    /* A run can pause only between pieces, which is worth a little speed. */
    total *= 1 + long_piece_penalty * sqrt(larger(total / pieces / long_piece_cycles - 1, 0));
    if (workers == 1 || pieces == 1)
        return total;

    const double piece = total / pieces;
    return (larger(ceil(pieces / (double)workers), largest) + straggling * largest) * piece +
           wake_cycles;
}
