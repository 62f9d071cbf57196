#include "api/state.h"

#include "api/executor.h"
#include "program/sliding.h"

/* Either two halves that take turns, or a history that slides along a buffer of two windows. What
 * is written to the second window is copied to the first, so going back there costs nothing. */
typedef struct state_slot {
    const char *name;
    size_t input, output; /* indices among the graph's inputs and outputs */
    graft_tensor type;
    char *memory;
    void *on_device; /* if the values lie there, and only pass through `memory` */
    size_t bytes, capacity;
    size_t start;       /* of the present values */
    size_t block_bytes; /* how far it slides in a run, or 0 */
} state_slot;

struct state_set {
    heap *heap;
    atomic_size_t holds;
    _Atomic(state_set *) source;
    atomic_bool is_current; /* it has taken over from its source, or has none */
    /* For state on a device, until its executor goes. The queue is not the executor's, whose
     * semaphores and command buffer are meant for a run. */
    const device *device;
    void *queue;
    graft_status failure; /* of the device, which has spoilt the values until they are reset */
    graft_reason why;
    size_t count, input_count;
    state_slot slots[];
};

typedef enum direction { FROM_DEVICE, TO_DEVICE, ZEROS_TO_DEVICE } direction;

/* Copies a slot's present values, if they lie on a device. Only the first direction waits. */
static void transfer(state_set *states, const state_slot *slot, direction way) {
    if (!slot->on_device || states->failure != GRAFT_OK)
        return;
    const graft_device_ext *calls = &states->device->calls;
    size_t bytes = way == ZEROS_TO_DEVICE ? slot->capacity / 2 : slot->bytes;
    const graft_buffer ends[] = {
        {NULL, way == ZEROS_TO_DEVICE ? NULL : slot->memory, slot->start, bytes},
        {states->device->provider->plugin.domain, slot->on_device, slot->start, bytes}};
    graft_status status = atomic_load(&states->device->lost)
                              ? graft_fail(&states->why, GRAFT_DEVICE_LOST, NULL, "it is lost")
                              : calls->copy(states->queue, &ends[way != FROM_DEVICE],
                                            &ends[way == FROM_DEVICE], &states->why);
    if (status == GRAFT_OK)
        status = way == FROM_DEVICE ? calls->wait(states->queue, true, &states->why)
                                    : calls->flush(states->queue, true, &states->why);
    states->failure = status;
}

static graft_status outcome_of(const state_set *states, graft_error *error) {
    if (states && states->failure != GRAFT_OK && error) {
        error->message[0] = '\0';
        graft_append(error->message, sizeof error->message, "the state's device failed: %s",
                     states->why.text);
    }
    return states ? states->failure : GRAFT_OK;
}

/* An executor that was derived from this one may yet want the values. */
static void leave_device(state_set *states) {
    const device *on = states->device;
    for (size_t i = 0; states->is_current && states->holds > 1 && i < states->count; i++)
        transfer(states, &states->slots[i], FROM_DEVICE);
    on->calls.queue_destroy(states->queue);
    for (state_slot *slot = states->slots; slot < states->slots + states->count; slot++) {
        if (slot->on_device)
            on->calls.release(on->state, slot->on_device);
        slot->on_device = NULL;
    }
}

static bool put_on_device(state_set *states, state_slot *slot, const device *on, fault *raised) {
    void *native, *handle;
    graft_status *status = &states->failure;
    if (!states->device && (*status = on->calls.queue_create(on->state, NULL, &states->queue,
                                                             &native, &states->why)) == GRAFT_OK)
        states->device = on;
    if (*status == GRAFT_OK && on->calls.reserve)
        *status = on->calls.reserve(states->queue, 0, 1, &states->why);
    if (*status == GRAFT_OK && (*status = on->calls.allocate(on->state, slot->capacity, NULL,
                                                             &handle, &states->why)) == GRAFT_OK)
        slot->on_device = handle;
    transfer(states, slot, ZEROS_TO_DEVICE);
    return *status == GRAFT_OK ||
           RAISE(raised, *status, "the state of '%s': %s", slot->name, states->why.text);
}

static void free_values(state_set *states) {
    for (; states->count; states->count--)
        graft_heap_give(states->heap, states->slots[states->count - 1].memory);
}

static void let_go(state_set *states) {
    while (states && atomic_fetch_sub(&states->holds, 1) == 1) {
        state_set *source = states->source;
        free_values(states);
        graft_heap_give(states->heap, states);
        states = source;
    }
}

void graft_state_release(state_set *states) {
    if (states && states->device)
        leave_device(states);
    /* Those that were derived from it look only at its source. */
    if (states && !states->is_current)
        free_values(states);
    let_go(states);
}

static bool check_type(const state_slot *slot, const graft_port *from, fault *raised) {
    const graft_tensor *type = &slot->type;
    graft_tensor result = graft_tensor_make(from->dtype, from->rank, from->shape);
    graft_fault_about(raised, "the state of", slot->name);
    return (type->dtype == result.dtype && graft_same_shape(type, &result)) ||
           INVALID(raised, "it is %s %s, but the output '%s' is %s %s",
                   graft_dtype_name(type->dtype),
                   graft_shape_text(type->shape, (size_t)type->rank).text, from->name,
                   graft_dtype_name(result.dtype),
                   graft_shape_text(result.shape, (size_t)result.rank).text);
}

static bool add_slot(state_set *states, const program *bound, size_t input, fault *raised) {
    size_t output = graft_state_partner(bound, input);
    state_slot *slot = &states->slots[states->count++];
    *slot = (state_slot){bound->ports[input].name, input, output - bound->input_count,
                         bound->port_values[input]->tensor, .bytes = bound->ports[input].bytes};
    if (!bound->ports[output].shape_varies && !check_type(slot, &bound->ports[output], raised))
        return false;
    graft_fault_about(raised, NULL, NULL);
    for (size_t i = 0; i < bound->schedule.count; i++) {
        const node *each = bound->schedule.items[i];
        if (each->window_port != output)
            continue;
        slot->block_bytes = graft_tensor_bytes(&input_of(each, 1)->tensor);
        graft_set_layout(&slot->type, graft_window_layout(each));
    }
    slot->capacity =
        2 * ((slot->bytes + slot->block_bytes) / MEMORY_ALIGNMENT + 1) * MEMORY_ALIGNMENT;
    return (slot->memory = graft_heap_take_zeroed(states->heap, slot->capacity));
}

bool graft_state_create(const plan_basis *basis, state_set *source, state_set **made,
                        fault *raised) {
    const program *bound = basis->program;
    size_t count = 0;
    for (size_t i = 0; i < bound->input_count; i++)
        count += bound->bindings[i].state != NULL;
    if (!count)
        return true;
    state_set *states = *made =
        graft_heap_take_zeroed(bound->memory->heap, sizeof *states + count * sizeof(state_slot));
    if (!states)
        return false;
    states->heap = bound->memory->heap;
    states->holds = 1;
    states->input_count = bound->input_count;
    states->source = source;
    states->is_current = !source;
    if (source)
        atomic_fetch_add(&source->holds, 1);
    /* So that a long line of derived executors keeps no more than two. */
    if (source && source->is_current)
        let_go(atomic_exchange(&source->source, NULL));
    for (size_t i = 0; i < bound->input_count; i++) {
        const device *on = basis->port_locations[i]->device;
        if (bound->bindings[i].state &&
            (!add_slot(states, bound, i, raised) ||
             (on && !put_on_device(states, &states->slots[states->count - 1], on, raised))))
            return false;
    }
    return true;
}

static graft_tensor present(const state_slot *slot) {
    graft_tensor tensor = slot->type;
    tensor.data = slot->memory + slot->start;
    return tensor;
}

/* For new values, which then need no copy in the first window. */
static graft_tensor rewound(state_slot *slot) {
    slot->start = 0;
    return present(slot);
}

static state_slot *find_slot(state_set *states, size_t input) {
    for (size_t i = 0; states && i < states->count; i++)
        if (states->slots[i].input == input)
            return &states->slots[i];
    return NULL;
}

static void take_over(state_set *states) {
    if (states->is_current)
        return;
    state_set *source = states->source;
    while (!source->is_current)
        source = source->source;
    for (const state_slot *slot = states->slots; slot < states->slots + states->count; slot++) {
        const state_slot *old = find_slot(source, slot->input);
        if (!old || !graft_same_shape(&old->type, &slot->type))
            continue;
        graft_tensor to = present(slot);
        graft_tensor from = present(old);
        transfer(source, old, FROM_DEVICE);
        graft_dense_copy(&to, &from);
        if (source->failure != GRAFT_OK) {
            states->failure = source->failure;
            states->why = source->why;
        }
        transfer(states, slot, TO_DEVICE);
    }
    states->is_current = true;
}

graft_status graft_state_ready(state_set *states, graft_error *error) {
    if (states)
        take_over(states);
    return outcome_of(states, error);
}

void graft_state_point(state_set *states, port_buffer *ports) {
    if (!states)
        return;
    for (state_slot *slot = states->slots; slot < states->slots + states->count; slot++) {
        size_t window = slot->bytes + slot->block_bytes;
        size_t written = slot->block_bytes ? slot->start : slot->capacity / 2 - slot->start;
        const char *domain = slot->on_device ? states->device->provider->plugin.domain : NULL;
        void *memory = slot->on_device ? slot->on_device : slot->memory;
        ports[slot->input].buffer = (graft_buffer){domain, memory, slot->start, slot->bytes};
        ports[states->input_count + slot->output].buffer =
            (graft_buffer){domain, memory, written, window};
    }
}

static void slide(state_slot *slot) {
    size_t window = slot->bytes + slot->block_bytes;
    size_t newest = slot->start + slot->bytes > window ? slot->start + slot->bytes : window;
    memcpy(slot->memory + newest - window, slot->memory + newest, slot->start + window - newest);
    slot->start = (slot->start + slot->block_bytes) % window;
}

bool graft_state_commit(state_set *states, const graft_port *outputs, fault *raised) {
    for (size_t i = 0; states && i < states->count; i++) {
        const graft_port *from = &outputs[states->slots[i].output];
        if (from->shape_varies && !check_type(&states->slots[i], from, raised))
            return false;
    }
    for (size_t i = 0; states && i < states->count; i++) {
        state_slot *slot = &states->slots[i];
        if (slot->block_bytes)
            slide(slot);
        else
            slot->start = slot->capacity / 2 - slot->start;
        if (outputs[slot->output].shape_varies)
            memcpy(present(slot).data, outputs[slot->output].data, slot->bytes);
    }
    return true;
}

/* ---- The host's calls ---- */

graft_status graft_state_reset(graft_executor *executor, graft_error *error) {
    graft_status status = check_idle(executor, "a call on state", error);
    if (status != GRAFT_OK)
        return status;
    state_set *states = executor->state;
    if (states) {
        states->is_current = true;
        states->failure = GRAFT_OK;
    }
    for (size_t i = 0; states && i < states->count; i++) {
        state_slot *slot = &states->slots[i];
        memset(rewound(slot).data, 0, slot->on_device ? 0 : slot->bytes);
        transfer(states, slot, ZEROS_TO_DEVICE);
    }
    executor->run_count = 0;
    return outcome_of(states, error);
}

static graft_status exchange(graft_executor *executor, size_t input, void *data, size_t bytes,
                             bool reading, graft_error *error) {
    graft_status status = check_idle(executor, "a call on state", error);
    if (status != GRAFT_OK)
        return status;
    state_slot *slot = find_slot(executor->state, input);
    if (!slot)
        return graft_misuse("that input is not bound as state", error);
    if (!data || bytes != slot->bytes)
        return graft_misuse("the buffer for state must have exactly its port's bytes", error);
    take_over(executor->state);
    graft_tensor hosts = graft_tensor_make(slot->type.dtype, slot->type.rank, slot->type.shape);
    hosts.data = data;
    graft_tensor own = reading ? present(slot) : rewound(slot);
    if (reading)
        transfer(executor->state, slot, FROM_DEVICE);
    graft_dense_copy(reading ? &hosts : &own, reading ? &own : &hosts);
    if (!reading)
        transfer(executor->state, slot, TO_DEVICE);
    return outcome_of(executor->state, error);
}

graft_status graft_state_read(graft_executor *executor, size_t input, void *data, size_t bytes,
                              graft_error *error) {
    return exchange(executor, input, data, bytes, true, error);
}

graft_status graft_state_write(graft_executor *executor, size_t input, const void *data,
                               size_t bytes, graft_error *error) {
    return exchange(executor, input, (void *)data, bytes, false, error);
}
