/* A plugin as its author shipped it for version 1.0, built from the kept headers alone. It uses
 * every level of the ABI and all three extensions. Its device is host memory under another name. */
#include <graft/ext/custom_ops.h>
#include <graft/ext/device.h>
#include <graft/ext/replay.h>

enum { MOST_RECORDED = 8, PARTS = 2 };

typedef struct kernel {
    const graft_node *node;
    const graft_tensor *y;
    graft_buffer factors;
    bool relu;
} kernel;

typedef struct instance {
    const graft_host *host;
    int replays, attached;
} instance;

/* Serves as a recording too. */
typedef struct queue {
    instance *owner;
    bool is_recording;
    const kernel *recorded[MOST_RECORDED];
    size_t count;
} queue;

/* ---- kept.split: both outputs are `x`, one times `gain` and one plus the sum of the rest ---- */

static const graft_attr_spec specs[] = {
    {"gain", GRAFT_ATTR_FLOAT, true, 0, NULL},  {"count", GRAFT_ATTR_INT, false, 100, NULL},
    {"flag", GRAFT_ATTR_BOOL, false, 0, NULL},  {"unit", GRAFT_ATTR_STRING, false, 0, "m|km"},
    {"whole", GRAFT_ATTR_INTS, false, 0, NULL}, {"real", GRAFT_ATTR_FLOATS, false, 0, NULL}};

static graft_status infer(const graft_node *node, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    if (x->dtype != GRAFT_F32)
        return graft_fail(reason, GRAFT_INVALID, NULL, "it needs f32, not %s",
                          graft_dtype_name(x->dtype));
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i]->dtype = x->dtype;
        node->outputs[i]->rank = x->rank;
        memcpy(node->outputs[i]->shape, x->shape, sizeof x->shape);
    }
    return GRAFT_OK;
}

static void split(const graft_node *node, int64_t i) {
    double sum = (double)(graft_attr_int(node, "count") + graft_attr_int(node, "flag")) +
                 (double)strlen(graft_attr_string(node, "unit"));
    for (size_t j = 0; j < graft_attr_find(node, "whole")->count; j++)
        sum += (double)graft_attr_ints(node, "whole")[j];
    for (size_t j = 0; j < graft_attr_find(node, "real")->count; j++)
        sum += graft_attr_floats(node, "real")[j];
    float x = ((const float *)node->inputs[0]->data)[i];
    ((float *)node->outputs[0]->data)[i] = x * (float)graft_attr_float(node, "gain");
    ((float *)node->outputs[1]->data)[i] = x + (float)sum;
}

/* ---- Kernels: that op, and a product with a constant that takes a relu after it ---- */

static void compute_part(void *argument, size_t part, uint32_t worker) {
    const kernel *work = argument;
    const float *factors = graft_buffer_data(&work->factors);
    const float *x = graft_buffer_data(&work->node->inputs[0]->buffer);
    (void)worker;
    for (int64_t i = (int64_t)part; i < graft_element_count(work->y); i += PARTS) {
        if (!factors)
            split(work->node, i);
        else
            ((float *)work->y->data)[i] =
                work->relu && x[i] * factors[i] < 0 ? 0 : x[i] * factors[i];
    }
}

static void fill(void *argument, void *memory) {
    const graft_tensor *factors = argument;
    memcpy(memory, factors->constant, (size_t)graft_element_count(factors) * sizeof(float));
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    kernel *made = step->kernel = step->allocate(step, sizeof *made);
    if (!made || state != step->queue)
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "no memory, or another's queue");
    made->node = node;
    made->relu = step->node_count > 1 && strcmp(node->op, "binary") == 0 &&
                 strcmp(step->nodes[1]->op, "unary") == 0 && node->outputs[0]->last_use == 1 &&
                 step->nodes[1]->inputs[0] == node->outputs[0];
    made->y = step->nodes[made->relu]->outputs[0];
    step->claimed += made->relu;
    step->workspace_bytes = 100;
    step->part_count = PARTS;
    step->accuracy = GRAFT_ACCURACY_WINOGRAD;
    step->recordable = true;
    step->kernel_name = made->relu ? "fused" : "single";
    if (strcmp(node->op, "kept.split") == 0)
        return GRAFT_OK;
    graft_tensor *factors = graft_node_input(node, 1);
    if (!factors || !factors->constant_id)
        return graft_fail(reason, GRAFT_UNSUPPORTED, "factors", "it needs constant factors");
    factors->flags |= GRAFT_TENSOR_PACKED;
    return step->pack(step, factors, "key", 3, (size_t)graft_element_count(factors) * sizeof(float),
                      fill, factors, &made->factors);
}

static graft_status run(void *work, const graft_call *call, graft_reason *reason) {
    queue *onto = call->queue;
    if (call->nodes[0] != ((kernel *)work)->node || call->workspace.bytes != 100 ||
        call->first_part != 0 || call->end_part != PARTS || onto->count == MOST_RECORDED)
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "this is not what was prepared");
    if (onto->is_recording)
        onto->recorded[onto->count++] = work;
    else
        call->workers->parallel_for(call->workers, PARTS, compute_part, work);
    return GRAFT_OK;
}

/* ---- The device ---- */

static graft_status open_device(void *self, uint32_t index, void **device, void **native,
                                graft_reason *reason) {
    *device = *native = self;
    return index ? graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "it has one device") : GRAFT_OK;
}

static void close_device(void *device) {
    const instance *self = device;
    char tally[64];
    (void)snprintf(tally, sizeof tally, "%d replays, %d attached", self->replays, self->attached);
    self->host->log(self->host, GRAFT_LOG_DEBUG, tally);
}

static graft_status allocate(void *device, size_t bytes, const void *contents, void **handle,
                             graft_reason *reason) {
    const graft_host *host = ((instance *)device)->host;
    if (!(*handle = host->allocate(host, bytes)))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no room for %zu bytes", bytes);
    if (contents)
        memcpy(*handle, contents, bytes);
    return GRAFT_OK;
}

static void release(void *device, void *handle) {
    const graft_host *host = ((instance *)device)->host;
    host->release(host, handle);
}

static graft_status queue_create(void *device, void *host_queue, void **made, void **native,
                                 graft_reason *reason) {
    queue empty = {.owner = device};
    graft_status status = allocate(device, sizeof empty, &empty, made, reason);
    (void)host_queue;
    *native = *made;
    return status;
}

static void queue_destroy(void *gone) {
    release(((queue *)gone)->owner, gone);
}

static graft_status copy(void *onto, const graft_buffer *to, const graft_buffer *from,
                         graft_reason *reason) {
    if (((queue *)onto)->is_recording || (!to->domain && !from->domain))
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "this copy is not the device's");
    memcpy(graft_buffer_data(to), graft_buffer_data(from), from->bytes);
    return GRAFT_OK;
}

static graft_status await(void *awaited, bool block, graft_reason *reason) {
    (void)awaited, (void)block, (void)reason;
    return GRAFT_OK;
}

static graft_status begin(void *onto, graft_reason *reason) {
    (void)reason;
    ((queue *)onto)->is_recording = true;
    return GRAFT_OK;
}

static graft_status end(void *onto, void **recording, graft_reason *reason) {
    return allocate(((queue *)onto)->owner, sizeof(queue), onto, recording, reason);
}

static graft_status replay(void *onto, void *recording, graft_reason *reason) {
    const queue *steps = recording;
    (void)reason;
    for (size_t i = 0; i < steps->count * PARTS; i++)
        compute_part((void *)steps->recorded[i / PARTS], i % PARTS, 0);
    ((queue *)onto)->owner->replays++;
    return GRAFT_OK;
}

/* ---- The plugin ---- */

static graft_status create(const graft_host *host, void **made, graft_reason *reason) {
    instance self = {host, 0, 0};
    if (host->extension(host, "kept.unheard_of/1"))
        return graft_fail(reason, GRAFT_INVALID, NULL, "the core claims to know everything");
    return allocate(&self, sizeof self, &self, made, reason);
}

static void destroy(void *self) {
    release(self, self);
}

static graft_status open_session(void *self, graft_session *session, graft_reason *reason) {
    if (!session->device || session->state != self)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the session is not filled in");
    session->state = session->device; /* after a reload, the earlier generation's */
    session->row_count--;
    session->note = "a note";
    return GRAFT_OK;
}

static graft_status attach(void *self, void *native_queue, void **state, graft_reason *reason) {
    (void)reason;
    ((instance *)self)->attached++;
    *state = native_queue;
    return GRAFT_OK;
}

static void detach(void *state) {
    ((queue *)state)->owner->attached--;
}

static const void *extension(void *self, const char *id) {
    static const graft_device_ext device = {sizeof device, open_device,  close_device,  allocate,
                                            release,       queue_create, queue_destroy, NULL,
                                            copy,          await,        false};
    static const graft_replay_ext recorder = {sizeof recorder, begin, end, replay, release};
    static const graft_op_definition ops[] = {
        {sizeof *ops, "kept.unused", 1, 1, 1, NULL, 0, infer, NULL},
        {sizeof *ops, "kept.split", 1, 1, 2, specs, sizeof specs / sizeof *specs, infer, "{}"}};
    static const graft_custom_ops_ext custom = {sizeof custom, ops, 2};
    (void)self;
    if (strcmp(id, GRAFT_EXT_DEVICE) == 0)
        return &device;
    if (strcmp(id, GRAFT_EXT_REPLAY) == 0)
        return &recorder;
    return strcmp(id, GRAFT_EXT_CUSTOM_OPS) == 0 ? &custom : NULL;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    /* The last is withdrawn when the device opens. */
    static const graft_row rows[] = {
        GRAFT_ROW("kept.split", GRAFT_BIT(GRAFT_F32), 0, 0, "gain count flag unit whole real"),
        GRAFT_ROW("binary", GRAFT_BIT(GRAFT_F32), GRAFT_BIT(4), 0, "function=mul"),
        GRAFT_ROW("unary", GRAFT_BIT(GRAFT_F32), GRAFT_BIT(4), 0, "function=relu"),
        GRAFT_ROW("conv", GRAFT_BIT(GRAFT_F32), 0, 0, NULL)};
    static const graft_plugin plugin = {sizeof plugin,
                                        GRAFT_ABI_VERSION,
                                        "kept",
                                        "1.0",
                                        50,
                                        GRAFT_PLUGIN_FUSES,
                                        "kept",
                                        rows,
                                        sizeof rows / sizeof *rows,
                                        prepare,
                                        run,
                                        NULL,
                                        create,
                                        destroy,
                                        open_session,
                                        NULL,
                                        attach,
                                        detach,
                                        extension};
    return abi_version >= GRAFT_ABI_VERSION ? &plugin : NULL;
}
