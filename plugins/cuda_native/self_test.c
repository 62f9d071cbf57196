/* Stands in for the core, to prepare and run each family's known answer when the device opens. */
#include "cuda_common/provider.h"
#include "gemm.h"
#include "known_answers.h"

enum { MAX_BLOCKS = 8 };

/* All the device memory that a test has. */
enum { AREA_PACK = ANSWER_TENSORS, AREA_WORKSPACE, AREA_COUNT, AREA_BYTES = ANSWER_ELEMENTS * 4 };

typedef struct trial {
    graft_step step; /* first, so that its callbacks can find the rest */
    const native_session *session;
    void *queue, *device_memory;
    graft_tensor tensors[ANSWER_TENSORS];
    void *blocks[MAX_BLOCKS];
    int block_count;
    answer_inputs values;
    union {
        float f32[ANSWER_ELEMENTS];
        uint16_t f16[2 * ANSWER_ELEMENTS];
    } areas[AREA_COUNT]; /* the host's copy of the device memory */
} trial;

static graft_buffer device_area(const trial *t, int area) {
    return (graft_buffer){CUDA_DOMAIN, t->device_memory, (size_t)area * AREA_BYTES, AREA_BYTES};
}

static void *allocate(graft_step *step, size_t bytes) {
    trial *t = (trial *)step;
    if (t->block_count == MAX_BLOCKS)
        return NULL;
    return t->blocks[t->block_count++] = step->host->allocate(step->host, bytes);
}

static graft_status pack(graft_step *step, const graft_tensor *constant, const void *key,
                         size_t key_bytes, size_t bytes, graft_fill_fn *fill, void *argument,
                         graft_buffer *packed) {
    (void)constant, (void)key, (void)key_bytes, (void)bytes;
    trial *t = (trial *)step;
    fill(argument, &t->areas[AREA_PACK]);
    *packed = device_area(t, AREA_PACK);
    return GRAFT_OK;
}

/* All but the inputs begins as NaN. */
static void set_up_tensors(trial *t, const known_answer *test) {
    memset(t->areas, UINT8_MAX, sizeof t->areas);
    for (int i = 0; i < ANSWER_TENSORS; i++) {
        graft_tensor *tensor = &t->tensors[i];
        *tensor = answer_tensor(test, i, t->values, &t->areas[i]);
        tensor->buffer = device_area(t, i);
        tensor->data = graft_buffer_data(&tensor->buffer);
    }
}

static graft_status run_on_device(trial *t, graft_reason *reason) {
    const graft_device_ext *memory = t->session->memory;
    graft_buffer on_host = {NULL, t->areas, 0, sizeof t->areas};
    graft_buffer all = {CUDA_DOMAIN, t->device_memory, 0, sizeof t->areas};
    graft_call call = {
        .size = sizeof call, .workspace = device_area(t, AREA_WORKSPACE), .queue = t->step.queue};
    graft_status status = memory->copy(t->queue, &all, &on_host, reason);
    if (status == GRAFT_OK)
        status = native_run(t->step.kernel, &call, reason);
    if (status == GRAFT_OK)
        status = memory->copy(t->queue, &on_host, &all, reason);
    graft_reason later;
    graft_status awaited = memory->wait(t->queue, true, status == GRAFT_OK ? reason : &later);
    return status == GRAFT_OK ? awaited : status;
}

static graft_status try_family(trial *t, native_family family, graft_reason *reason) {
    known_answer test = known_answer_of(family);
    graft_tensor *tensors[] = {&t->tensors[ANSWER_X], &t->tensors[ANSWER_W], &t->tensors[ANSWER_Y]};
    const graft_node node = answer_node(&test, tensors);
    const graft_node *nodes[] = {&node};
    t->step.nodes = nodes;
    t->step.workspace_bytes = 0;
    set_up_tensors(t, &test);
    /* With nothing else to choose from, the planner takes this family. */
    uint32_t usable = GRAFT_BIT(family) | (test.helpers & t->session->usable);
    graft_status status = native_prepare(t->session, usable, &t->step, reason);
    if (status == GRAFT_OK) {
        status = run_on_device(t, reason);
        native_release(t->step.kernel);
    }
    t->step.nodes = NULL;
    while (t->block_count > 0)
        t->step.host->release(t->step.host, t->blocks[--t->block_count]);
    return status == GRAFT_OK
               ? check_answer(&test, t->values, tensors[ANSWER_Y], &t->areas[ANSWER_Y], reason)
               : status;
}

static graft_status try_all(trial *t, native_session *session, graft_reason *reason) {
    uint32_t too_large = gemm_too_large(&session->device->gpu);
    draw_answer_inputs(t->values);
    for (int family = 0; family < FAMILY_COUNT; family++) {
        if (too_large & GRAFT_BIT(family))
            continue;
        graft_status status = try_family(t, family, &session->withdrawals[family]);
        if (status == GRAFT_DEVICE_LOST || status == GRAFT_OUT_OF_MEMORY)
            return graft_fail(reason, status, NULL, "while the kernel %s was tested, %s",
                              native_family_names[family], session->withdrawals[family].text);
        *(status == GRAFT_OK ? &session->usable : &session->withdrawn) |= GRAFT_BIT(family);
    }
    return GRAFT_OK;
}

graft_status native_self_test(native_session *session, graft_reason *reason) {
    const graft_host *host = session->device->host;
    const graft_device_ext *memory = session->memory;
    trial *t = host->allocate(host, sizeof *t);
    if (!t)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to test the kernels");
    t->step = (graft_step){
        .size = sizeof t->step, .host = host, .node_count = 1, .allocate = allocate, .pack = pack};
    t->session = session;
    graft_status status =
        memory->queue_create(session->device, NULL, &t->queue, &t->step.queue, reason);
    if (status == GRAFT_OK) {
        status =
            memory->allocate(session->device, sizeof t->areas, NULL, &t->device_memory, reason);
        if (status == GRAFT_OK)
            status = try_all(t, session, reason);
        memory->release(session->device, t->device_memory);
        memory->queue_destroy(t->queue);
    }
    host->release(host, t);
    return status;
}
