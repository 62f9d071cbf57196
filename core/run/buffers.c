#include "run/buffers.h"

static const char *kind_of(const run_state *run, size_t index) {
    return index < run->plan->basis.program->input_count ? "input" : "output";
}

static bool take_buffer(run_state *run, size_t index, graft_input given, fault *raised) {
    port_buffer *into = &run->ports[index];
    const location *at = run->plan->basis.port_locations[index];
    const graft_binding *binding = &run->plan->basis.program->bindings[index];
    const graft_port *facts = &run->plan->basis.program->ports[index];
    size_t needed = binding->values || binding->state ? 0 : facts->bytes;
    size_t alignment = binding->pixels ? 1 : graft_dtype_size(facts->dtype);
    if (alignment > _Alignof(int64_t)) /* which is 4 on 32-bit x86 */
        alignment = _Alignof(int64_t);
    graft_fault_about(raised, kind_of(run, index), facts->name);
    if (binding->image) {
        into->buffer = (graft_buffer){at->domain, (void *)given.data, 0, 0};
        return (given.data && !given.offset && !given.row_pitch) ||
               INVALID(raised, "its image is NULL, or has an offset or a row pitch");
    }
    if (binding->pixels && needed) {
        size_t row = (size_t)run->plan->basis.program->port_values[index]->tensor.strides[0];
        size_t rows = needed / row;
        into->row_pitch = given.row_pitch ? given.row_pitch : row;
        if (into->row_pitch < row || into->row_pitch > SIZE_MAX / 2 / rows)
            return INVALID(raised, "its row pitch is %zu, but a row has %zu bytes", given.row_pitch,
                           row);
        needed = (rows - 1) * into->row_pitch + row;
    } else if (given.row_pitch && needed) {
        return INVALID(raised, "it has a row pitch, but was not bound as pixels");
    }
    into->buffer = (graft_buffer){at->domain, (void *)given.data, given.offset, needed};
    if (!needed)
        return true;
    if (!given.data)
        return INVALID(raised, "its buffer is NULL");
    if (given.bytes < needed)
        return INVALID(raised, "its buffer has %zu bytes, but %s %s needs %zu", given.bytes,
                       binding->pixels ? "the frame for" : graft_dtype_name(facts->dtype),
                       graft_shape_text(facts->shape, (size_t)facts->rank).text, needed);
    bool opaque = at->device && at->device->calls.opaque_handles;
    return (((opaque ? 0 : (uintptr_t)given.data) + given.offset) & (alignment - 1)) == 0 ||
           INVALID(raised, "its buffer is not aligned to %zu bytes", alignment);
}

static bool overlap(const run_state *run, size_t first, size_t second) {
    const port_buffer *a = &run->ports[first];
    const port_buffer *b = &run->ports[second];
    const location *at = run->plan->basis.port_locations[first];
    if (at != run->plan->basis.port_locations[second] || !a->buffer.bytes || !b->buffer.bytes ||
        (at->device && at->device->calls.opaque_handles && a->buffer.handle != b->buffer.handle))
        return false;
    uintptr_t a_start = (uintptr_t)a->buffer.handle + a->buffer.offset;
    uintptr_t b_start = (uintptr_t)b->buffer.handle + b->buffer.offset;
    return a_start < b_start + b->buffer.bytes && b_start < a_start + a->buffer.bytes;
}

static bool take_all(run_state *run, const graft_input *inputs, size_t input_count,
                     const graft_output *outputs, size_t output_count, fault *raised) {
    const program *bound = run->plan->basis.program;
    if (input_count != bound->input_count || output_count != bound->graph->output_count)
        return INVALID(raised,
                       "the graph has %zu inputs and %zu outputs, but %zu and %zu were given",
                       bound->input_count, bound->graph->output_count, input_count, output_count);
    if ((input_count && !inputs) || !outputs)
        return INVALID(raised, "the array of %s is NULL", outputs ? "inputs" : "outputs");
    for (size_t i = 0; i < input_count; i++)
        if (!take_buffer(run, i, inputs[i], raised))
            return false;
    for (size_t i = input_count; i < input_count + output_count; i++) {
        const graft_output *given = &outputs[i - input_count];
        if (!take_buffer(run, i,
                         (graft_input){given->data, given->bytes, given->row_pitch, given->offset},
                         raised))
            return false;
        for (size_t j = 0; j < i; j++)
            if (overlap(run, i, j))
                return INVALID(raised, "its buffer overlaps that of the %s '%s'", kind_of(run, j),
                               bound->ports[j].name);
    }
    return true;
}

bool graft_buffers_take(run_state *run, const graft_input *inputs, size_t input_count,
                        const graft_output *outputs, size_t output_count, graft_error *error) {
    fault raised; /* its message is left unset: this is on the path of every run */
    raised.status = GRAFT_OK;
    raised.file = raised.kind = NULL;
    return graft_conclude(take_all(run, inputs, input_count, outputs, output_count, &raised),
                          &raised, NULL, error) == GRAFT_OK;
}
