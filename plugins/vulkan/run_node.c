/* Running one node without the core, for the known-answer tests. */
#include "session.h"
#include "step.h"
#include "upload.h"

enum { MOST_HOLDINGS = 64 };

/* Stands in for the core's side of an offer. */
typedef struct trial {
    graft_step step; /* first, so that its calls find the rest */
    graft_vk_device *device;
    graft_vk_queue *queue;
    graft_reason *reason;
    void *blocks[MOST_HOLDINGS];
    graft_vk_buffer *buffers[MOST_HOLDINGS];
    size_t block_count, buffer_count;
} trial;

static void *allocate(graft_step *step, size_t bytes) {
    trial *work = (trial *)step;
    return work->block_count < MOST_HOLDINGS
               ? work->blocks[work->block_count++] = step->host->allocate(step->host, bytes)
               : NULL;
}

static graft_status put_on_device(trial *work, size_t bytes, const void *contents,
                                  graft_buffer *placed) {
    if (work->buffer_count == MOST_HOLDINGS)
        return out_of_memory(work->reason);
    TRY(graft_vk_upload(work->device, bytes, contents, &work->buffers[work->buffer_count],
                        work->reason));
    *placed = whole_buffer(work->buffers[work->buffer_count++]);
    return GRAFT_OK;
}

static graft_status pack(graft_step *step, const graft_tensor *constant, const void *key,
                         size_t key_bytes, size_t bytes, graft_fill_fn *fill, void *argument,
                         graft_buffer *packed) {
    (void)constant, (void)key, (void)key_bytes;
    trial *work = (trial *)step;
    void *contents = allocate(step, bytes);
    if (!contents)
        return out_of_memory(work->reason);
    fill(argument, contents);
    return put_on_device(work, bytes, contents, packed);
}

static void in_turn(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                    void *argument) {
    (void)workers;
    for (size_t i = 0; i < pieces; i++)
        function(argument, i, 0);
}

static graft_tensor *tensor_at(const graft_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index]
                                     : node->outputs[index - node->input_count];
}

static graft_status run(trial *work, const graft_node *node, const graft_tensor *before) {
    const graft_step *step = &work->step;
    graft_call call = {.size = sizeof call, .nodes = &node, .node_count = 1, .end_part = 1};
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        graft_tensor *each = tensor_at(node, i);
        if (!each)
            continue;
        if (each->dtype != before[i].dtype ||
            memcmp(each->strides, before[i].strides, sizeof each->strides) != 0)
            return graft_fail(work->reason, GRAFT_UNSUPPORTED, "layout",
                              "the kernel chose another layout or type than its test has");
        TRY(put_on_device(work, (size_t)graft_element_count(each) * graft_dtype_size(each->dtype),
                          each->data, &each->buffer));
    }
    TRY(put_on_device(work, step->workspace_bytes, NULL, &call.workspace));
    TRY(graft_vk_uploads_finish(work->device, work->reason));
    TRY(graft_vk_queue_create(work->device, NULL, 1, &work->queue, work->reason));
    TRY(graft_vk_queue_reserve(work->queue, 0, 0, work->reason));
    call.queue = work->queue;
    TRY(graft_vk_step_run(step->kernel, &call, work->reason));
    for (size_t i = 0; i < node->output_count; i++)
        TRY(graft_vk_queue_copy(work->queue, &(graft_buffer){.handle = node->outputs[i]->data},
                                &node->outputs[i]->buffer, work->reason));
    TRY(graft_vk_queue_wait(work->queue, true, work->reason));
    return step->check ? step->check(step->kernel, work->reason) : GRAFT_OK;
}

static graft_status prepare_and_run(trial *work, vulkan_session *session, char *kernel_name) {
    const graft_node *node = work->step.nodes[0];
    size_t count = node->input_count + node->output_count;
    graft_tensor *before = allocate(&work->step, count * sizeof *before);
    if (!before)
        return out_of_memory(work->reason);
    for (size_t i = 0; i < count; i++)
        if (tensor_at(node, i))
            before[i] = *tensor_at(node, i);
    TRY(graft_vk_prepare(session, &work->step, work->reason));
    (void)snprintf(kernel_name, 64, "%s", work->step.kernel_name ? work->step.kernel_name : "");
    graft_status status = run(work, node, before);
    if (status != GRAFT_OK && work->queue)
        (void)graft_vk_queue_wait(work->queue, true, &(graft_reason){0});
    graft_vk_queue_destroy(work->queue);
    graft_vk_step_release(work->step.kernel);
    return status;
}

graft_status vulkan_run_node(vulkan_session *session, const graft_node *node, char *kernel_name,
                             graft_reason *reason) {
    static const graft_workers alone = {sizeof alone, 1, in_turn};
    const graft_host *host = session->device->host;
    trial work = {.step = {.size = sizeof work.step,
                           .host = host,
                           .workers = &alone,
                           .nodes = &node,
                           .node_count = 1,
                           .insist = true,
                           .allocate = allocate,
                           .pack = pack,
                           .claimed = 1},
                  .device = session->device,
                  .reason = reason};
    kernel_name[0] = '\0';
    graft_status status = prepare_and_run(&work, session, kernel_name);
    while (work.buffer_count)
        graft_vk_upload_release(work.device, work.buffers[--work.buffer_count]);
    while (work.block_count)
        host->release(host, work.blocks[--work.block_count]);
    return status;
}
