#include "plan.h"

typedef struct native_pass {
    struct native_pass *next;
    cuda_launch launch;
    native_place places[SLOT_COUNT];
    const void *args;
    size_t bytes;
} native_pass;

struct native_kernel {
    const native_session *session;
    native_pass *first, *last;
    void *table;
    const graft_node *node;
    int64_t *error_word;
    native_explain *explain;
    char name[96]; /* the launches, joined by '+' */
};

/* Room for the arguments of any kernel. */
typedef union any_args {
    void *data[SLOT_COUNT];
    elementwise_args elementwise;
    conv_args conv;
    pool_args pool;
    gemm_args gemm;
    halo_args halo;
    reduce_args reduce;
    resize_args resize;
    move_args move;
    scalar_args scalar;
    convert_args convert;
} any_args;

_Static_assert(offsetof(convert_args, from) == SLOT_X * sizeof(void *) &&
                   offsetof(convert_args, to) == SLOT_Y * sizeof(void *),
               "convert's addresses are slots like any others");

enum { SCRATCH_ALIGNMENT = 256 };

void *plan_allocate(native_plan *plan, size_t bytes) {
    if (plan->status != GRAFT_OK)
        return NULL;
    void *memory = plan->step->allocate(plan->step, bytes);
    if (!memory)
        plan->status = graft_fail(plan->reason, GRAFT_OUT_OF_MEMORY, NULL,
                                  "no memory for %zu bytes of a kernel's plan", bytes);
    return memory;
}

static void add_pass(native_plan *plan, const cuda_launch *launch, const void *args, size_t bytes,
                     const native_place *places) {
    native_pass *pass = plan_allocate(plan, sizeof *pass + bytes);
    if (!pass)
        return;
    native_kernel *kernel = plan->kernel;
    pass->launch = *launch;
    pass->args = memcpy(pass + 1, args, bytes);
    pass->bytes = bytes;
    memcpy(pass->places, places, sizeof pass->places);
    if (!kernel->last || strcmp(kernel->last->launch.name, launch->name) != 0) {
        size_t length = strlen(kernel->name);
        (void)snprintf(kernel->name + length, sizeof kernel->name - length, "%s%s",
                       length ? "+" : "", launch->name);
    }
    *(kernel->last ? &kernel->last->next : &kernel->first) = pass;
    kernel->last = pass;
}

static bool require_family(native_plan *plan, native_family family) {
    if (!plan_can_use(plan, family))
        PLAN_REFUSE(plan, NULL, "the kernel %s was withdrawn: %s", native_family_names[family],
                    plan->session->withdrawals[family].text);
    return plan->status == GRAFT_OK;
}

void plan_launch(native_plan *plan, native_family family, cuda_launch launch, const void *args,
                 size_t bytes, const native_place *places) {
    if (!require_family(plan, family))
        return;
    const native_session *session = plan->session;
    launch.name = launch.name ? launch.name : native_family_names[family];
    plan->status =
        cuda_launch_prepare(&session->device->gpu, session->module, &launch, plan->reason);
    add_pass(plan, &launch, args, bytes, places);
}

void plan_threads(native_plan *plan, native_family family, int64_t threads, const void *args,
                  size_t bytes, const native_place *places) {
    cuda_launch launch = {.grid = {cuda_ceil_div(threads, BLOCK_THREADS)},
                          .threads = BLOCK_THREADS};
    plan_launch(plan, family, launch, args, bytes, places);
}

void plan_conversion(native_plan *plan, const graft_tensor *from, const graft_tensor *to,
                     native_place source, native_place target) {
    if (!require_family(plan, FAMILY_convert))
        return;
    const native_session *session = plan->session;
    cuda_convert convert;
    plan->status = cuda_convert_prepare(&session->device->gpu, session->convert_module, from, to,
                                        &convert, plan->reason);
    add_pass(plan, &convert.launch, &convert.args, sizeof convert.args,
             (native_place[SLOT_COUNT]){[SLOT_X] = source, [SLOT_Y] = target});
}

native_place plan_scratch(native_plan *plan, int64_t bytes) {
    native_place place = {.in_workspace = true, .buffer.offset = plan->step->workspace_bytes};
    plan->step->workspace_bytes +=
        (size_t)cuda_ceil_div(bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    return place;
}

native_place plan_table(native_plan *plan, const void *table, size_t bytes) {
    const native_session *session = plan->session;
    if (plan->status == GRAFT_OK)
        plan->status = session->memory->allocate(session->device, bytes, table,
                                                 &plan->kernel->table, plan->reason);
    return (native_place){.buffer.handle = plan->kernel->table};
}

static graft_status check(void *opaque, graft_reason *reason) {
    const native_kernel *kernel = opaque;
    int64_t word = *kernel->error_word;
    *kernel->error_word = 0;
    return word ? kernel->explain(kernel->node, word, reason) : GRAFT_OK;
}

native_place plan_error_word(native_plan *plan, native_explain *explain) {
    void *word = NULL;
    if (plan->step->size < offsetof(graft_step, check) + sizeof plan->step->check)
        PLAN_REFUSE(plan, NULL, "this libgraft is too old to hear of a bad value from the GPU");
    if (plan->status == GRAFT_OK)
        plan->status = CUDA_CALL_IN(&plan->session->device->gpu, plan->reason, cuMemAllocHost,
                                    &word, sizeof(int64_t));
    if (plan->status != GRAFT_OK)
        return place_of(NULL);
    plan->kernel->node = plan->node;
    plan->kernel->error_word = memset(word, 0, sizeof(int64_t));
    plan->kernel->explain = explain;
    plan->step->check = check;
    return (native_place){.buffer.handle = word};
}

typedef struct transposition {
    const graft_tensor *tensor;
    int64_t sizes[2]; /* the rows and the columns: also the pack's key */
} transposition;

/* A band of rows at a time, so that both sides stay in the cache. */
static void fill_transposed(void *argument, void *memory) {
    enum { BAND = 32 };
    const transposition *job = argument;
    int64_t rows = job->sizes[0], columns = job->sizes[1], count = graft_element_count(job->tensor);
    size_t size = graft_dtype_size(job->tensor->dtype);
    for (int64_t base = 0; base < count; base += rows * columns) {
        const char *from = (const char *)job->tensor->constant + base * size;
        char *to = (char *)memory + base * size;
        for (int64_t top = 0; top < rows; top += BAND)
            for (int64_t column = 0; column < columns; column++)
                for (int64_t row = top; row < rows && row < top + BAND; row++)
                    memcpy(to + (column * rows + row) * size,
                           from + (row * columns + column) * size, size);
    }
}

native_place plan_pack(native_plan *plan, graft_tensor *constant, const void *key, size_t key_bytes,
                       size_t bytes, graft_fill_fn *fill, void *argument) {
    native_place packed = {0};
    if (plan->status != GRAFT_OK)
        return packed;
    graft_status status = plan->step->pack(plan->step, constant, key, key_bytes, bytes, fill,
                                           argument, &packed.buffer);
    if (status != GRAFT_OK)
        plan->status =
            graft_fail(plan->reason, status, NULL, "%zu bytes of weights were not packed", bytes);
    constant->flags |= GRAFT_TENSOR_PACKED;
    return packed;
}

native_place plan_transposed(native_plan *plan, graft_tensor *tensor, int64_t rows,
                             int64_t columns) {
    native_place place = place_of(tensor);
    if (rows == 1 || columns == 1 || plan->status != GRAFT_OK)
        return place;
    int64_t count = graft_element_count(tensor);
    size_t bytes = (size_t)count * graft_dtype_size(tensor->dtype);
    if (tensor->constant) {
        transposition job = {tensor, {rows, columns}};
        return plan_pack(plan, tensor, job.sizes, sizeof job.sizes, bytes, fill_transposed, &job);
    }
    graft_tensor from = {
        .dtype = tensor->dtype, .rank = 3, .shape = {count / (rows * columns), rows, columns}};
    graft_tensor to = from;
    to.layout = GRAFT_LAYOUT_CHANNELS_LAST;
    native_place scratch = plan_scratch(plan, (int64_t)bytes);
    plan_conversion(plan, &from, &to, place, scratch);
    return scratch;
}

/* A constant that was packed for one launch may be read as it is by another. */
static void keep_what_is_read(const native_kernel *kernel) {
    for (const native_pass *pass = kernel->first; pass; pass = pass->next)
        for (int slot = 0; slot < SLOT_COUNT; slot++)
            if (pass->places[slot].tensor)
                pass->places[slot].tensor->flags &= ~(uint32_t)GRAFT_TENSOR_PACKED;
}

graft_status native_prepare(const native_session *session, uint32_t usable, graft_step *step,
                            graft_reason *reason) {
    native_plan plan = {.session = session,
                        .usable = usable,
                        .step = step,
                        .node = step->nodes[0],
                        .status = cuda_check_sizes(step->nodes[0], reason),
                        .reason = reason};
    native_kernel *kernel = plan.kernel = plan_allocate(&plan, sizeof *kernel);
    if (!kernel)
        return plan.status;
    kernel->session = session;
    native_planner_of(plan.node->op)(&plan);
    if (plan.status != GRAFT_OK) {
        native_release(kernel);
        return plan.status;
    }
    keep_what_is_read(kernel);
    step->kernel = kernel;
    step->kernel_name = kernel->name;
    step->recordable = true;
    return GRAFT_OK;
}

static void *address_of(const native_place *place, const graft_call *call) {
    if (place->in_workspace)
        return (char *)graft_buffer_data(&call->workspace) + place->buffer.offset;
    return place->tensor ? place->tensor->data : graft_buffer_data(&place->buffer);
}

graft_status native_run(void *opaque, const graft_call *call, graft_reason *reason) {
    const native_kernel *kernel = opaque;
    graft_status status = GRAFT_OK;
    for (const native_pass *pass = kernel->first; pass && status == GRAFT_OK; pass = pass->next) {
        any_args args;
        memcpy(&args, pass->args, pass->bytes);
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            void *address = address_of(&pass->places[slot], call);
            if (address)
                args.data[slot] = address;
        }
        status = cuda_launch_run(&kernel->session->device->gpu, &pass->launch, &args, call->queue,
                                 reason);
    }
    return status;
}

void native_release(void *opaque) {
    const native_kernel *kernel = opaque;
    kernel->session->memory->release(kernel->session->device, kernel->table);
    if (kernel->error_word)
        CUDA_FREE(&kernel->session->device->gpu, cuMemFreeHost, kernel->error_word);
}
