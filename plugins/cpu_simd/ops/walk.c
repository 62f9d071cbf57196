#include "walk.h"

#include "../dequantize.h"

enum {
    SQUARE_SIDE = 32, /* of a tile that transposes */
    WHOLE_VECTORS = 16,
    SMALL_TILE = 64
};

static ptrdiff_t magnitude(ptrdiff_t stride) {
    return stride < 0 ? -stride : stride;
}

static bool continues(const simd_walk_axis *inner, const simd_walk_axis *outer, int view_count) {
    for (int view = 0; view < view_count; view++)
        if (outer->strides[view] != inner->strides[view] * (ptrdiff_t)inner->size)
            return false;
    return true;
}

/* Sorts the axes by the last view's strides, and joins those that every view can take as one. */
static void collect_axes(simd_walk *walk, const simd_space *space, const simd_view *views) {
    const simd_view *lead = &views[walk->view_count - 1];
    int order[SIMD_MAX_AXES], count = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        if (space->shape[axis] == 1)
            continue;
        int place = count++;
        ptrdiff_t stride = simd_view_stride(lead, axis);
        for (; place > 0 && simd_view_stride(lead, order[place - 1]) > stride; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    walk->rank = 0;
    for (int i = 0; i < count; i++) {
        simd_walk_axis *axis = &walk->axes[walk->rank];
        axis->size = space->shape[order[i]];
        axis->tile = 1;
        for (int view = 0; view < walk->view_count; view++)
            axis->strides[view] = simd_view_stride(&views[view], order[i]);
        if (walk->rank > 0 && continues(axis - 1, axis, walk->view_count))
            axis[-1].size *= axis->size;
        else
            walk->rank++;
    }
    while (walk->rank < 2)
        walk->axes[walk->rank++] = (simd_walk_axis){.size = 1, .tile = 1};
}

/* The axis along which some view is contiguous although its columns are not, or 0. */
static int crossing_axis(const simd_walk *walk) {
    for (int view = 0; view < walk->view_count; view++)
        for (int axis = 1; axis < walk->rank && magnitude(walk->axes[0].strides[view]) > 1; axis++)
            if (walk->axes[axis].strides[view] == 1)
                return axis;
    return 0;
}

static size_t tile_side(size_t size, size_t room) {
    if (size <= room)
        return size;
    return room < WHOLE_VECTORS ? room : room - room % WHOLE_VECTORS;
}

static void choose_tile(simd_walk *walk) {
    simd_walk_axis *axes = walk->axes;
    int crossing = crossing_axis(walk);
    int row = crossing ? crossing : 1;
    /* Two short axes, as in a pixel shuffle, would make tiles of a few elements. */
    for (int axis = 1; axis < walk->rank && axes[0].size * axes[row].size < SMALL_TILE; axis++)
        if (axes[axis].size > axes[row].size)
            row = axis;
    size_t room = crossing ? simd_max(SQUARE_SIDE, SIMD_TILE / axes[row].size) : SIMD_TILE;
    axes[0].tile = tile_side(axes[0].size, room);
    axes[row].tile = tile_side(axes[row].size, SIMD_TILE / axes[0].tile);
    walk->row_axis = row;
}

static void move_to(simd_walk *walk, simd_walk_axis *axis, size_t position) {
    ptrdiff_t distance = (ptrdiff_t)position - (ptrdiff_t)axis->position;
    for (int view = 0; view < walk->view_count; view++) {
        simd_block *block = &walk->blocks[view];
        block->data += distance * axis->strides[view] * (ptrdiff_t)graft_dtype_size(block->dtype);
    }
    axis->position = position;
}

void simd_walk_begin(simd_walk *walk, const simd_space *space, const simd_view *views, int count,
                     const simd_job *job) {
    walk->view_count = count;
    walk->started = false;
    collect_axes(walk, space, views);
    choose_tile(walk);
    for (int view = 0; view < count; view++)
        walk->blocks[view] =
            (simd_block){simd_view_data(&views[view], job), views[view].dtype,
                         walk->axes[walk->row_axis].strides[view], walk->axes[0].strides[view]};
    size_t tiles = 1;
    for (int i = 0; i < walk->rank; i++)
        tiles *= simd_divide_up(walk->axes[i].size, walk->axes[i].tile);
    simd_range share = simd_share(tiles, job->piece, job->pieces);
    walk->left = share.end - share.first;
    for (int i = 0; i < walk->rank; i++) {
        simd_walk_axis *axis = &walk->axes[i];
        size_t along = simd_divide_up(axis->size, axis->tile);
        axis->position = 0;
        move_to(walk, axis, share.first % along * axis->tile);
        share.first /= along;
    }
}

bool simd_walk_next(simd_walk *walk) {
    if (walk->left == 0)
        return false;
    walk->left--;
    for (int i = 0; walk->started && i < walk->rank; i++) {
        simd_walk_axis *axis = &walk->axes[i];
        size_t next = axis->position + axis->tile;
        if (axis->tile < axis->size)
            move_to(walk, axis, next < axis->size ? next : 0);
        if (next < axis->size)
            break;
    }
    walk->started = true;
    const simd_walk_axis *column = &walk->axes[0], *row = &walk->axes[walk->row_axis];
    walk->columns = simd_min(column->tile, column->size - column->position);
    walk->rows = simd_min(row->tile, row->size - row->position);
    return true;
}

typedef struct copy_stage {
    simd_stage head;
    simd_space space;
    simd_view views[2]; /* from, to */
} copy_stage;

static void run_copy(const simd_stage *head, const simd_job *job) {
    const copy_stage *stage = (const copy_stage *)head;
    simd_walk walk;
    simd_walk_begin(&walk, &stage->space, stage->views, 2, job);
    while (simd_walk_next(&walk))
        job->isa->block->move(&walk.blocks[1], &walk.blocks[0], walk.rows, walk.columns);
}

void simd_add_copy(simd_plan *plan, const simd_space *space, const simd_view *to,
                   const simd_view *from) {
    copy_stage stage = {{.run = run_copy, .work = simd_space_count(space)}, *space, {*from, *to}};
    if (stage.head.work > 0)
        simd_add_stage(plan, &stage, sizeof stage);
}

static simd_view add_converted(simd_plan *plan, const graft_tensor *tensor, simd_view copy) {
    simd_space space = simd_space_of(tensor);
    simd_view view = simd_view_of(tensor, tensor->rank);
    simd_add_copy(plan, &space, &copy, &view);
    return copy;
}

simd_view simd_as_dtype(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype) {
    return tensor->dtype == dtype
               ? simd_view_of(tensor, tensor->rank)
               : add_converted(plan, tensor, simd_scratch_like(plan, tensor, dtype));
}

simd_view simd_dense_output(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype) {
    plan->all_dense = true;
    if (tensor->dtype == dtype && tensor->layout == GRAFT_LAYOUT_PLAIN)
        return simd_view_of(tensor, tensor->rank);
    simd_space space = simd_space_of(tensor);
    return simd_dense_scratch(plan, dtype, &space);
}

simd_view simd_dense_input(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype) {
    const graft_node *writer = simd_plan_writer(plan, tensor);
    if (writer && !(tensor = simd_dequantize_whole(plan->isa, writer, plan->step))) {
        plan->status = graft_fail(plan->reason, GRAFT_OUT_OF_MEMORY, NULL,
                                  "no memory for a dequantised constant");
        return simd_zero_view();
    }
    simd_view view = simd_dense_output(plan, tensor, dtype);
    return view.tensor ? view : add_converted(plan, tensor, view);
}

void simd_write_output(simd_plan *plan, const graft_tensor *tensor, const simd_view *values) {
    simd_space space = simd_space_of(tensor);
    simd_view to = simd_view_of(tensor, tensor->rank);
    if (values->tensor != tensor)
        simd_add_copy(plan, &space, &to, values);
}
