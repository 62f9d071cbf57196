/* Checking the caller's buffers before each run. */
#include "executor.h"

static const char *kind_of(const graft_executor *executor, size_t index) {
    return index < executor->input_count ? "input" : "output";
}

static bool take_buffer(graft_executor *executor, size_t index, graft_input given, fault *raised) {
    port *into = &executor->ports[index];
    const graft_binding *binding = &executor->options.bindings[index];
    const graft_port *facts = &into->public;
    size_t needed = binding->values ? 0 : facts->bytes;
    size_t alignment = binding->pixels ? 1 : graft_dtype_size(facts->dtype);
    graft_fault_about(raised, kind_of(executor, index), facts->name);
    if (binding->pixels && needed) {
        size_t row = into->row_bytes;
        size_t rows = needed / row;
        into->row_pitch = given.row_pitch ? given.row_pitch : row;
        if (into->row_pitch < row || into->row_pitch > SIZE_MAX / 2 / rows)
            return INVALID(raised, "its row pitch is %zu, but a row has %zu bytes", given.row_pitch,
                           row);
        needed = (rows - 1) * into->row_pitch + row;
    } else if (given.row_pitch && needed) {
        return INVALID(raised, "it has a row pitch, but was not bound as pixels");
    }
    into->buffer = (graft_buffer){into->site->domain, (void *)given.data, given.offset, needed};
    if (!needed)
        return true;
    if (!given.data)
        return INVALID(raised, "its buffer is NULL");
    if (given.bytes < needed)
        return INVALID(raised, "its buffer has %zu bytes, but %s %s needs %zu", given.bytes,
                       binding->pixels ? "the frame for" : graft_dtype_name(facts->dtype),
                       graft_shape_phrase(facts->shape, (size_t)facts->rank).text, needed);
    bool opaque = into->site->device && into->site->device->calls.opaque_handles;
    return (((opaque ? 0 : (uintptr_t)given.data) + given.offset) & (alignment - 1)) == 0 ||
           INVALID(raised, "its buffer is not aligned to %zu bytes", alignment);
}

static bool overlap(const port *a, const port *b) {
    if (a->site != b->site || !a->buffer.bytes || !b->buffer.bytes ||
        (a->site->device && a->site->device->calls.opaque_handles &&
         a->buffer.handle != b->buffer.handle))
        return false;
    uintptr_t a_start = (uintptr_t)a->buffer.handle + a->buffer.offset;
    uintptr_t b_start = (uintptr_t)b->buffer.handle + b->buffer.offset;
    return a_start < b_start + b->buffer.bytes && b_start < a_start + a->buffer.bytes;
}

static bool take_all(graft_executor *executor, const graft_input *inputs, size_t input_count,
                     const graft_output *outputs, size_t output_count, fault *raised) {
    if (input_count != executor->input_count || input_count + output_count != executor->port_count)
        return INVALID(raised,
                       "the graph has %zu inputs and %zu outputs, but %zu and %zu were given",
                       executor->input_count, executor->port_count - executor->input_count,
                       input_count, output_count);
    if ((input_count && !inputs) || !outputs)
        return INVALID(raised, "the array of %s is NULL", outputs ? "inputs" : "outputs");
    for (size_t i = 0; i < input_count; i++)
        if (!take_buffer(executor, i, inputs[i], raised))
            return false;
    for (size_t i = input_count; i < executor->port_count; i++) {
        const graft_output *given = &outputs[i - input_count];
        if (!take_buffer(executor, i,
                         (graft_input){given->data, given->bytes, given->row_pitch, given->offset},
                         raised))
            return false;
        for (size_t j = 0; j < i; j++)
            if (overlap(&executor->ports[i], &executor->ports[j]))
                return INVALID(raised, "its buffer overlaps that of the %s '%s'",
                               kind_of(executor, j), executor->ports[j].public.name);
    }
    return true;
}

bool graft_buffers_take(graft_executor *executor, const graft_input *inputs, size_t input_count,
                        const graft_output *outputs, size_t output_count, graft_error *error) {
    fault raised; /* its message is left unset: this is on the path of every run */
    raised.status = GRAFT_OK;
    raised.file = raised.kind = NULL;
    return graft_conclude(take_all(executor, inputs, input_count, outputs, output_count, &raised),
                          &raised, NULL, error) == GRAFT_OK;
}
