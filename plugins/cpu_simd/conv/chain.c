#include "chain.h"

typedef struct chain_run {
    const conv_chain *chain;
    char *workspace;
    size_t first_piece;
} chain_run;

conv_slice simd_slice(const conv_layer *layer, size_t slices, size_t index) {
    if (slices <= layer->groups) {
        const size_t first = index * layer->groups / slices;
        return (conv_slice){first, (index + 1) * layer->groups / slices - first, 0, layer->panels};
    }
    const size_t shares = slices / layer->groups;
    const size_t share = index % shares;
    return (conv_slice){index / shares, 1, share * layer->panels / shares,
                        (share + 1) * layer->panels / shares};
}

static void set_channels(conv_box *box, const conv_layer *layer, const conv_slice *slice) {
    const size_t first = panel_start(layer, slice->first_panel);
    box->first[AXIS_CHANNEL] = (ptrdiff_t)(slice->first_group * layer->columns + first);
    box->count[AXIS_CHANNEL] = slice->groups * (panel_start(layer, slice->end_panel) - first);
}

static conv_scratch find_scratch(const chain_run *run, uint32_t worker) {
    const conv_chain *chain = run->chain;
    char *memory = run->workspace + chain->scratch_at + worker * chain->scratch_bytes;
    void *parts[SCRATCH_PARTS];
    for (int part = 0; part < SCRATCH_PARTS; part++)
        parts[part] = memory + chain->part_at[part];
    return (conv_scratch){parts[PART_IN_ROWS],
                          parts[PART_OUT_ROWS],
                          parts[PART_SLIDE_ROWS],
                          parts[PART_SPANS],
                          {parts[PART_EVEN_IMAGE], parts[PART_ODD_IMAGE]},
                          parts[PART_POINTS],
                          parts[PART_PRODUCTS],
                          parts[PART_HALFWAY],
                          parts[PART_WEIGHTS],
                          parts[PART_ENERGIES],
                          parts[PART_SPOILT],
                          parts[PART_DIRECT_WEIGHTS],
                          parts[PART_HELD_GROUP]};
}

static conv_box find_block(const conv_chain *chain, size_t block) {
    const conv_layer *last = &chain->layers[chain->layer_count - 1];
    conv_box box = {0};
    for (int axis = AXIS_X; axis >= 0; block /= chain->blocks[axis--]) {
        const size_t first = block % chain->blocks[axis] * chain->tiling.block[axis];
        box.first[axis] = (ptrdiff_t)first;
        box.count[axis] = simd_min(chain->tiling.block[axis], last->axes[axis].out_size - first);
    }
    return box;
}

/* What a layer must compute of the next one's inputs: all but the padding. */
static conv_box inside_output(const conv_layer *layer, conv_box box) {
    for (int axis = 0; axis < CONV_AXES; axis++)
        clip_box(&box, axis, layer->axes[axis].out_size);
    return box;
}

static void zero_padding(const conv_patch *patch, const conv_box *whole, const conv_box *inside) {
    const size_t pixel_bytes = (size_t)patch->steps[AXIS_X] * sizeof(float);
    const size_t before = (size_t)(inside->first[AXIS_X] - whole->first[AXIS_X]);
    const size_t until = before + inside->count[AXIS_X];
    if (box_is_empty(whole) || memcmp(whole->count, inside->count, sizeof whole->count) == 0)
        return;
    size_t row[AXIS_X] = {0};
    do {
        char *pixels = (char *)patch_row(patch, row);
        bool computed = inside->count[AXIS_X] > 0;
        for (int axis = 0; axis < AXIS_X; axis++)
            computed = computed && (size_t)(whole->first[axis] + (ptrdiff_t)row[axis] -
                                            inside->first[axis]) < inside->count[axis];
        if (!computed || before)
            memset(pixels, 0, (computed ? before : whole->count[AXIS_X]) * pixel_bytes);
        if (computed && until < whole->count[AXIS_X])
            memset(pixels + until * pixel_bytes, 0, (whole->count[AXIS_X] - until) * pixel_bytes);
    } while (next_row(row, whole->count));
}

/* Applies the epilogue to a box, and then copies it to `target` if there is one. */
static void finish_box(const phase_job *job, const conv_patch *patch, const conv_view *target) {
    const conv_layer *layer = job->layer;
    const conv_box *box = job->box;
    const size_t done = job->finish.adds;
    if (layer->epilogue.count == done && !target)
        return;
    size_t row[AXIS_X] = {0};
    do {
        ptrdiff_t at[VIEW_AXES];
        for (int axis = 0; axis < VIEW_AXES; axis++)
            at[axis] = box->first[axis] + (axis < AXIS_X ? (ptrdiff_t)row[axis] : 0);
        const simd_strip strip = {patch_row(patch, row), patch->steps[AXIS_X], box->count[AXIS_X],
                                  box->count[AXIS_CHANNEL]};
        if (layer->epilogue.count > done)
            simd_pointwise_apply(
                layer->isa,
                &(pointwise_list){layer->epilogue.ops + done, layer->epilogue.count - done}, &strip,
                at);
        if (target) {
            const strip_source to = view_row(target, at);
            layer->isa->strip->write(&strip, &to);
        }
    } while (next_row(row, box->count));
}

static float *find_pack_scratch(const chain_run *run, uint32_t worker) {
    return (float *)run->workspace + run->chain->pack_scratch_at +
           (size_t)worker * PACK_SCRATCH_FLOATS;
}

static void find_weights(const chain_run *run, phase_job *job, uint32_t worker) {
    const conv_layer *layer = job->layer;
    job->packed = layer->packed;
    if (!layer_has_weights(layer) || layer_is_small(layer))
        return;
    if (run->chain->pieces_pack) {
        float *scratch = layer_is_transformed(layer) ? find_pack_scratch(run, worker) : NULL;
        job->wild_weights = simd_pack_slice(layer, job->slice, job->scratch->weights, scratch);
        job->packed = job->scratch->weights;
        job->packed_alone = true;
        return;
    }
    size_t set = 0;
    for (int axis = 0; axis < AXIS_X; axis++)
        if (layer_sets(layer, axis) > 1)
            set = set * layer_sets(layer, axis) + (size_t)job->box->first[axis];
    const float *sets = layer->packed ? layer->packed : (float *)run->workspace + layer->packed_at;
    job->packed = sets + set * layer_set_floats(layer);
    job->wild_weights = pack_is_wild(layer, sets);
}

/* What one layer does for one piece. */
typedef struct layer_share {
    conv_slice slice;
    conv_box in, out;
} layer_share;

static void find_shares(const conv_chain *chain, size_t piece, layer_share shares[MAX_CHAIN]) {
    conv_box box = find_block(chain, piece % chain->block_count);
    for (size_t i = chain->layer_count; i-- > 0;) {
        const conv_layer *layer = &chain->layers[i];
        layer_share *share = &shares[i];
        share->slice = simd_slice(layer, chain->tiling.slices, piece / chain->block_count);
        share->out = inside_output(layer, box);
        set_channels(&share->out, layer, &share->slice);
        box = share->in = simd_input_box(layer, &share->slice, &share->out);
    }
}

typedef struct piece_run {
    const chain_run *run;
    uint32_t worker;
    conv_scratch scratch;
    layer_share shares[MAX_CHAIN];
    fetch_queue *fetches;
} piece_run;

static phase_job begin_job(const piece_run *piece, size_t index) {
    const conv_chain *chain = piece->run->chain;
    const layer_share *share = &piece->shares[index];
    phase_job job = {.layer = &chain->layers[index],
                     .scratch = &piece->scratch,
                     .fetches = piece->fetches,
                     .slice = &share->slice,
                     .box = &share->out,
                     .finish = chain->layers[index].finish,
                     .keeps_inputs = chain->shares_inputs,
                     .inputs_ready = chain->shares_inputs &&
                                     *piece->scratch.held_group == share->slice.first_group,
                     .out_channel_step = 1};
    find_weights(piece->run, &job, piece->worker);
    return job;
}

/* Runs the layers from `first` to `last`: one, or two with a ring between them. Returns the image
 * that it wrote at `memory`, if it did. */
static conv_patch run_layers(const piece_run *piece, size_t first, size_t last,
                             const conv_patch *in, float *memory) {
    const conv_chain *chain = piece->run->chain;
    const conv_layer *layer = &chain->layers[last];
    const bool ends = last + 1 == chain->layer_count;
    const conv_box *box = &piece->shares[last].out;
    const conv_box *whole = ends ? box : &piece->shares[last + 1].in;
    conv_box padded = *whole;
    if (!ends)
        padded.count[AXIS_CHANNEL] = image_pixel_floats(layer, whole->count[AXIS_CHANNEL]);
    const conv_patch image = dense_patch(memory, &padded);
    zero_padding(&image, whole, box);
    if (box_is_empty(box))
        return image;
    const conv_view view = view_of(&layer->output);
    const bool direct = ends && writes_in_place(layer, &view);
    const conv_patch out = direct ? view_patch(&view, box) : patch_part(image, whole, box);
    phase_job job = begin_job(piece, last);
    job.out = out;
    job.out_channel_step = direct ? view.steps[AXIS_CHANNEL] : 1;
    if (!job.wild_weights)
        simd_finish_with_sum(layer, box, &out, &job.finish);
    if (first == last) {
        simd_run_block(&job, &piece->shares[last].in, in);
    } else if (box_is_empty(&piece->shares[first].out)) {
        simd_run_block(&job, &piece->shares[last].in, &(conv_patch){memory, {0}});
    } else {
        phase_job feeder = begin_job(piece, first);
        feeder.next = &job;
        feeder.out.data = piece->scratch.points;
        simd_run_block(&feeder, &piece->shares[first].in, in);
    }
    finish_box(&job, &out, ends && !direct ? &view : NULL);
    return image;
}

static void plan_fetches(const piece_run *piece, size_t index) {
    const conv_chain *chain = piece->run->chain;
    const conv_layer *first = chain->layers, *last = first + chain->layer_count - 1;
    if (index + 1 < chain->pieces) {
        layer_share next[MAX_CHAIN];
        find_shares(chain, index + 1, next);
        const conv_view source = view_of(&first->source.operand);
        for (int axis = 0; axis < CONV_AXES; axis++) {
            next->in.first[axis] -= (ptrdiff_t)first->source.border_before[axis];
            clip_box(&next->in, axis, operand_size(&first->source.operand, axis));
        }
        fetch_box(piece->fetches, &source, &next->in);
    }
    const conv_view output = view_of(&last->output);
    fetch_box(piece->fetches, &output, &piece->shares[chain->layer_count - 1].out);
}

static void run_piece(void *argument, size_t index, uint32_t worker) {
    const chain_run *run = argument;
    const conv_chain *chain = run->chain;
    fetch_queue fetches = {0};
    piece_run piece = {run, worker, .scratch = find_scratch(run, worker), .fetches = &fetches};
    find_shares(chain, run->first_piece + index, piece.shares);
    if (chain->fetches)
        plan_fetches(&piece, run->first_piece + index);
    conv_patch in = {0};
    for (size_t first = 0, turn = 1; first < chain->layer_count; turn++) {
        const size_t last = first + feeds_ring(chain->layers, chain->layer_count, first);
        in = run_layers(&piece, first, last, first ? &in : NULL, piece.scratch.images[turn % 2]);
        first = last + 1;
    }
    *piece.scratch.held_group = piece.shares->slice.first_group;
}

graft_status simd_run_chain(const simd_kernel *kernel, const graft_call *call,
                            graft_reason *reason) {
    const conv_chain *chain = (const conv_chain *)kernel;
    chain_run run = {chain, graft_buffer_data(&call->workspace), 0};
    (void)reason;
    for (size_t i = 0; chain->packs && call->first_part == 0 && i < chain->layer_count; i++) {
        const conv_layer *layer = &chain->layers[i];
        if (layer_packs_each_run(layer))
            simd_pack(layer, call->workers, (float *)run.workspace + layer->packed_at,
                      find_pack_scratch(&run, 0));
    }
    if (call->first_part == 0 && chain->shares_inputs)
        for (uint32_t worker = 0; worker < call->workers->count; worker++)
            *find_scratch(&run, worker).held_group = SIZE_MAX;
    const size_t first_part = simd_max(call->first_part, chain->packs) - chain->packs;
    const size_t end =
        simd_min((call->end_part - chain->packs) * chain->pieces_per_part, chain->pieces);
    run.first_piece = first_part * chain->pieces_per_part;
    simd_parallel(call->workers, end - run.first_piece, run_piece, &run);
    return GRAFT_OK;
}
