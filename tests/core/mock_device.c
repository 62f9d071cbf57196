/* The test device. A handle is a small number, so code that takes it for an address crashes. */
#include "mock.h"

#include <graft/ext/replay.h>

enum { MOST_BLOCKS = 4096, MOST_COMMANDS = 256 };

typedef struct block {
    _Atomic(char *) memory;
    size_t bytes;
} block;

typedef struct command {
    graft_status (*work)(void *argument, graft_reason *reason); /* or else it is a copy */
    void *argument;
    graft_buffer to, from;
} command;

typedef struct queue {
    command commands[MOST_COMMANDS];
    size_t count;
    bool polled; /* the first poll finds the device busy */
} queue;

static block blocks[MOST_BLOCKS];

void *mock_device_allocate(size_t bytes) {
    char *memory = malloc(bytes);
    for (uintptr_t i = 1; memory && i < MOST_BLOCKS; i++) {
        if (atomic_compare_exchange_strong(&blocks[i].memory, &(char *){NULL}, memory)) {
            blocks[i].bytes = bytes;
            mock.blocks++;
            return (void *)i;
        }
    }
    abort();
}

void mock_device_release(void *handle) {
    free(atomic_exchange(&blocks[(uintptr_t)handle].memory, NULL));
    mock.blocks--;
}

void *mock_address(const graft_buffer *buffer) {
    if (!buffer->domain || !buffer->handle)
        return graft_buffer_data(buffer);
    const block *in = &blocks[(uintptr_t)buffer->handle];
    if (!in->memory || buffer->offset + buffer->bytes > in->bytes)
        abort();
    return in->memory + buffer->offset;
}

static graft_status open_device(void *instance, uint32_t index, void **device, void **native,
                                graft_reason *reason) {
    if (index > 1)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "there is no device %u", index);
    *device = *native = instance;
    mock.devices++;
    return GRAFT_OK;
}

static void close_device(void *device) {
    (void)device;
    mock.devices--;
}

static graft_status allocate(void *device, size_t bytes, const void *contents, void **handle,
                             graft_reason *reason) {
    (void)device;
    graft_status status = mock_fault(NULL, NULL, AT_ALLOCATE, reason);
    if (status != GRAFT_OK)
        return status;
    *handle = mock_device_allocate(bytes);
    if (contents)
        memcpy(blocks[(uintptr_t)*handle].memory, contents, bytes);
    return GRAFT_OK;
}

static void release(void *device, void *handle) {
    (void)device;
    mock_device_release(handle);
}

static graft_status queue_create(void *device, void *host_queue, void **made, void **native,
                                 graft_reason *reason) {
    (void)reason;
    if (host_queue) {
        mock.host_queue = host_queue;
        mock.host_queue_taker = device;
        mock.host_queue_count++;
    }
    *made = *native = calloc(1, sizeof(queue));
    return *made ? GRAFT_OK : GRAFT_OUT_OF_MEMORY;
}

static graft_status reserve(void *onto, size_t bytes, size_t copies, graft_reason *reason) {
    (void)onto, (void)bytes, (void)reason;
    mock.reserved_copies = copies;
    return GRAFT_OK;
}

static graft_status push(queue *onto, command next) {
    if (onto->count == MOST_COMMANDS)
        abort();
    onto->commands[onto->count++] = next;
    return GRAFT_OK;
}

graft_status mock_enqueue(void *onto, graft_status (*work)(void *, graft_reason *),
                          void *argument) {
    return push(onto, (command){.work = work, .argument = argument});
}

/* A provider may read a host source at once, and fill a host target only in `wait`. */
static bool is_still_to_be_filled(const queue *work, const graft_buffer *source) {
    uintptr_t start = (uintptr_t)source->handle + source->offset;
    for (size_t i = 0; !source->domain && i < work->count; i++) {
        const graft_buffer *target = &work->commands[i].to;
        uintptr_t other = (uintptr_t)target->handle + target->offset;
        if (!target->domain && other < start + source->bytes && start < other + target->bytes)
            return true;
    }
    return false;
}

static graft_status copy(void *onto, const graft_buffer *to, const graft_buffer *from,
                         graft_reason *reason) {
    if (is_still_to_be_filled(onto, from))
        abort();
    mock.copies++;
    graft_status status = mock_fault(NULL, NULL, AT_COPY, reason);
    return status == GRAFT_OK ? push(onto, (command){.to = *to, .from = *from}) : status;
}

static graft_status wait(void *awaited, bool blocking, graft_reason *reason) {
    queue *work = awaited;
    work->polled = !blocking && work->count && !work->polled;
    if (work->polled)
        return GRAFT_PENDING;
    graft_status status = GRAFT_OK;
    for (size_t i = 0; status == GRAFT_OK && i < work->count; i++) {
        const command *next = &work->commands[i];
        if (next->work)
            status = next->work(next->argument, reason);
        else
            memcpy(mock_address(&next->to), mock_address(&next->from), next->from.bytes);
    }
    work->count = 0;
    return status;
}

static graft_status begin(void *recorded, graft_reason *reason) {
    return ((queue *)recorded)->count ? graft_fail(reason, GRAFT_INVALID, NULL, "the queue is busy")
                                      : GRAFT_OK;
}

static graft_status end(void *recorded, void **recording, graft_reason *reason) {
    (void)reason;
    *recording = malloc(sizeof(queue));
    if (!*recording)
        return GRAFT_OUT_OF_MEMORY;
    memcpy(*recording, recorded, sizeof(queue));
    ((queue *)recorded)->count = 0;
    return GRAFT_OK;
}

static graft_status replay(void *onto, void *recording, graft_reason *reason) {
    (void)reason;
    const queue *recorded = recording;
    for (size_t i = 0; i < recorded->count; i++)
        push(onto, recorded->commands[i]);
    mock.replays++;
    return GRAFT_OK;
}

static void release_recording(void *device, void *recording) {
    (void)device;
    free(recording);
}

static void *next_step(void *recorded) {
    return recorded;
}

/* A kernel finds its buffers only when it is awaited, so what it enqueues again is dropped. */
static void *amend(void *recording, size_t step) {
    static queue dropped;
    (void)recording, (void)step;
    dropped.count = 0;
    return &dropped;
}

const void *mock_device_extension(void *instance, const char *id) {
    (void)instance;
    static const graft_device_ext device = {
        sizeof device,         open_device, close_device, allocate, release,
        queue_create,          free,        reserve,      copy,     wait,
        .opaque_handles = true};
    static const graft_replay_ext recorder = {.size = sizeof recorder,
                                              .begin = begin,
                                              .end = end,
                                              .replay = replay,
                                              .release = release_recording};
    static const graft_replay_ext amender = {sizeof amender,    begin,     end,  replay,
                                             release_recording, next_step, amend};
    if (strcmp(id, GRAFT_EXT_DEVICE) == 0)
        return &device;
    if (strcmp(id, GRAFT_EXT_REPLAY) == 0 && mock.amends)
        return &amender;
    return strcmp(id, GRAFT_EXT_REPLAY) == 0 ? &recorder : NULL;
}
