#include "plan.h"

#include "../dequantize.h"

#include <stdatomic.h>

enum {
    SMALL_PIECE = 1 << 14, /* elements; less than two of these wakes no thread */
    LARGE_PIECE = 1 << 16,
    PIECES_PER_WORKER = 4, /* so that a worker that comes late still finds work */
    PART = 1 << 19,        /* elements between two chances to hand a frame back */
    MAX_PARTS = 1 << 16,   /* of one stage */
    ALIGNMENT = 64
};

typedef struct plan_kernel {
    simd_kernel head;
    const simd_isa *isa;
    const simd_stage *stages;
    size_t local_offset, local_bytes;
} plan_kernel;

typedef struct simd_rejection {
    atomic_bool made;
    graft_reason *reason;
} simd_rejection;

void simd_reject(const simd_job *job, const char *format, ...) {
    if (atomic_exchange(&job->rejection->made, true))
        return;
    graft_reason *reason = job->rejection->reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason->text, sizeof reason->text, format, arguments);
    va_end(arguments);
    reason->attribute[0] = '\0';
}

typedef struct stage_loop {
    const simd_stage *stage;
    simd_job job; /* that of the loop's first piece, on worker 0 */
} stage_loop;

static void run_piece(void *argument, size_t piece, uint32_t worker) {
    const stage_loop *loop = argument;
    simd_job job = loop->job;
    job.piece += piece;
    if (job.local)
        job.local += worker * job.local_bytes / sizeof *job.local;
    loop->stage->run(loop->stage, &job);
}

static void note_piece(void *ran, size_t piece, uint32_t worker) {
    (void)piece, (void)worker;
    *(bool *)ran = true;
}

/* simd_parallel runs a single piece without the workers, who alone know. */
static bool is_cancelled(const graft_workers *workers) {
    bool ran = false;
    workers->parallel_for(workers, 1, note_piece, &ran);
    return !ran;
}

static void run_parts(stage_loop *loop, const graft_workers *workers, size_t first, size_t end) {
    const simd_stage *stage = loop->stage;
    simd_job *job = &loop->job;
    job->pieces = stage->pieces;
    job->workers = stage->pieces == 1 ? workers : NULL;
    if (!stage->rounds) {
        job->piece = simd_share(stage->pieces, first, stage->parts).first;
        simd_parallel(workers, simd_share(stage->pieces, end - 1, stage->parts).end - job->piece,
                      run_piece, loop);
        return;
    }
    job->piece = 0;
    for (job->round = first; job->round < end && !job->rejection->made; job->round++) {
        if (job->round > first && is_cancelled(workers))
            return;
        simd_parallel(workers, stage->pieces, run_piece, loop);
    }
}

static graft_status run_plan(const simd_kernel *head, const graft_call *call,
                             graft_reason *reason) {
    const plan_kernel *kernel = (const plan_kernel *)head;
    simd_rejection rejection = {false, reason};
    stage_loop loop = {kernel->stages,
                       {kernel->isa, graft_buffer_data(&call->workspace),
                        .local_bytes = kernel->local_bytes, .call = call, .rejection = &rejection}};
    if (kernel->local_bytes)
        loop.job.local = (float *)(loop.job.workspace + kernel->local_offset);
    size_t before = 0; /* the parts of earlier stages */
    for (; loop.stage && !rejection.made; loop.stage = loop.stage->next) {
        size_t first = simd_max(call->first_part, before);
        size_t end = simd_min(call->end_part, before + loop.stage->parts);
        if (first < end)
            run_parts(&loop, call->workers, first - before, end - before);
        /* Pieces may have been skipped, and a later stage may trust what they were to write. */
        if (loop.stage->pieces > 1 && is_cancelled(call->workers))
            return GRAFT_OK;
        before += loop.stage->parts;
    }
    return rejection.made ? GRAFT_INVALID : GRAFT_OK;
}

/* Gives the offset of `count` times `size` more bytes of workspace. */
static size_t take_workspace(simd_plan *plan, size_t count, size_t size) {
    size_t offset = plan->step->workspace_bytes;
    if (offset > SIZE_MAX / 2 || (size && count > (SIZE_MAX / 2 - offset) / size))
        plan->status = graft_fail(plan->reason, GRAFT_OUT_OF_MEMORY, NULL,
                                  "the workspace would outgrow the address space");
    else
        plan->step->workspace_bytes = simd_round_up(offset + count * size, ALIGNMENT);
    return offset;
}

static void admit_strides(const simd_plan *plan, graft_tensor *const *tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (tensors[i] && tensors[i] != plan->dense && !plan->all_dense)
            tensors[i]->flags |= GRAFT_TENSOR_STRIDED;
}

graft_status simd_prepare_plan(const simd_isa *isa, graft_step *step, simd_plan_fn *build,
                               graft_reason *reason) {
    plan_kernel *kernel = simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_plan}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    simd_plan plan = {
        .isa = isa, .step = step, .reason = reason, .node = simd_skip_dequantize(step, 0)};
    step->claimed = plan.node + 1;
    build(&plan, step->nodes[plan.node]);
    kernel->isa = isa;
    kernel->stages = plan.first;
    step->part_count = 0;
    for (const simd_stage *stage = plan.first; stage; stage = stage->next) {
        kernel->local_bytes = simd_max(kernel->local_bytes, stage->local_bytes);
        step->part_count += stage->parts;
    }
    kernel->local_bytes = simd_round_up(kernel->local_bytes, ALIGNMENT);
    kernel->local_offset = take_workspace(&plan, step->workers->count, kernel->local_bytes);
    for (size_t i = 0; i < step->claimed && plan.status == GRAFT_OK; i++) {
        admit_strides(&plan, step->nodes[i]->inputs, step->nodes[i]->input_count);
        admit_strides(&plan, step->nodes[i]->outputs, step->nodes[i]->output_count);
    }
    return plan.status;
}

void *simd_plan_allocate(simd_plan *plan, size_t bytes) {
    if (plan->status != GRAFT_OK)
        return NULL;
    void *memory = plan->step->allocate(plan->step, bytes);
    if (!memory)
        plan->status = graft_fail(plan->reason, GRAFT_OUT_OF_MEMORY, NULL,
                                  "no memory for %zu bytes of a kernel", bytes);
    return memory;
}

void simd_add_stage(simd_plan *plan, const void *stage, size_t bytes) {
    simd_stage *added = simd_plan_allocate(plan, bytes);
    if (added)
        simd_link_stage(plan, memcpy(added, stage, bytes));
}

void simd_link_stage(simd_plan *plan, simd_stage *stage) {
    size_t workers = plan->step->workers->count, enough = workers * PIECES_PER_WORKER;
    size_t pieces =
        simd_max(stage->work / LARGE_PIECE, simd_min(stage->work / SMALL_PIECE, enough));
    size_t parts = simd_min(stage->work / PART, MAX_PARTS);
    if (stage->items && stage->items < pieces) {
        pieces = stage->items;
        parts = simd_min(parts, pieces / workers);
    }
    stage->pieces = stage->rounds ? stage->items : simd_max(pieces, 1);
    stage->parts = stage->rounds ? stage->rounds : simd_max(parts, 1);
    *(plan->last ? &plan->last->next : &plan->first) = stage;
    plan->last = stage;
}

const graft_node *simd_plan_writer(const simd_plan *plan, const graft_tensor *input) {
    return simd_find_writer(plan->step, 0, plan->node, input);
}

simd_view simd_scratch(simd_plan *plan, graft_dtype dtype, size_t count) {
    return (simd_view){.dtype = dtype,
                       .offset = take_workspace(plan, count, graft_dtype_size(dtype))};
}

simd_view simd_dense_scratch(simd_plan *plan, graft_dtype dtype, const simd_space *space) {
    simd_view view = simd_scratch(plan, dtype, simd_space_count(space));
    int64_t step = 1;
    for (int axis = space->rank - 1; axis >= 0; step *= space->shape[axis--])
        view.step[axis] = step;
    return view;
}

simd_view simd_scratch_like(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype) {
    graft_tensor dense = *tensor;
    graft_set_layout(&dense, tensor->layout);
    simd_view view = simd_scratch(plan, dtype, graft_element_count(tensor));
    memcpy(view.step, dense.strides, tensor->rank * sizeof *view.step);
    return view;
}

simd_space simd_space_of(const graft_tensor *tensor) {
    simd_space space = {.rank = tensor->rank};
    memcpy(space.shape, tensor->shape, tensor->rank * sizeof *space.shape);
    return space;
}

size_t simd_space_count(const simd_space *space) {
    size_t count = 1;
    for (int axis = 0; axis < space->rank; axis++)
        count *= space->shape[axis];
    return count;
}

simd_split simd_split_at(const graft_tensor *tensor, int axis) {
    simd_split split = {1, 1, 1};
    for (int i = 0; i < tensor->rank; i++)
        *(i < axis ? &split.outer : i == axis ? &split.size : &split.inner) *= tensor->shape[i];
    return split;
}

simd_view simd_zero_view(void) {
    static const int64_t zero;
    static const graft_tensor tensor = {.dtype = GRAFT_I64, .data = (void *)&zero};
    return simd_view_of(&tensor, 0);
}

simd_view simd_view_of(const graft_tensor *tensor, int rank) {
    simd_view view = {.tensor = tensor, .dtype = tensor->dtype};
    for (int axis = 0; axis < tensor->rank; axis++) {
        view.axis[rank - tensor->rank + axis] = axis;
        view.step[rank - tensor->rank + axis] = tensor->shape[axis] != 1;
    }
    return view;
}

void simd_memory_order(const graft_tensor *tensor, int order[GRAFT_MAX_RANK]) {
    bool channels_last = tensor->layout == GRAFT_LAYOUT_CHANNELS_LAST;
    for (int i = 0; i < tensor->rank; i++)
        order[i] = !channels_last || i == 0 ? i : i == tensor->rank - 1 ? 1 : i + 1;
}

void simd_choose_layout(graft_tensor *output, graft_layout wanted) {
    graft_set_layout(output, output->hints & GRAFT_HINT_PLAIN ? GRAFT_LAYOUT_PLAIN : wanted);
}

char *simd_view_data(const simd_view *view, const simd_job *job) {
    if (!view->tensor)
        return job->workspace + view->offset;
    int64_t first = 0;
    for (int axis = 0; axis < view->tensor->rank; axis++)
        first += view->start[axis] * view->tensor->strides[axis];
    return (char *)view->tensor->data + first * graft_dtype_size(view->dtype);
}
