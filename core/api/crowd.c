/* A crowd has executors for a ladder of sizes, which share their weights and one arena. A run takes
 * the smallest that is large enough, and fills its spare rows with copies of the first. */
#include "api/sizes.h"

#include <graft/crowd.h>

enum { MOST_RUNGS = 160 }; /* each is four fifths of the one before */

/* A port's tensor is `outer` blocks of rows. One without rows is a single block. */
typedef struct row_port {
    int axis;
    size_t outer, row_bytes;
    char *buffer; /* for the most rows */
    char *state;  /* an output shares its input's */
} row_port;

struct graft_crowd {
    size_family family;
    row_port *ports;
    graft_input *inputs;
    graft_output *outputs;
    graft_executor *rungs[MOST_RUNGS];
    size_t rung_rows[MOST_RUNGS], rung_count;
    uint64_t runs; /* that have succeeded */
};

static int *find_row_axes(size_family *family, size_t rows, fault *raised) {
    const graft_graph *graph = family->graph;
    int *axes = NEW(&family->memory, int, graph->input_count);
    bool found = false;
    for (size_t i = 0; axes && i < graph->input_count; i++) {
        const graft_binding *binding = &family->bindings[i];
        const graft_port *port = &graph->inputs[i].port;
        axes[i] = -1;
        for (int axis = binding->values || binding->pixels ? 0 : binding->rank; axis-- > 0;)
            if ((port->any_shape || port->symbols[axis]) && binding->shape[axis] == (int64_t)rows)
                axes[i] = axis;
        found |= axes[i] >= 0;
    }
    return !axes || found ||
                   INVALID(raised,
                           "no input has a free axis that is bound to %zu rows; if the model fixes "
                           "that axis, let the importer free it",
                           rows)
               ? axes
               : NULL;
}

/* Traces `rows`, which is two at least, one more, and two, and notes where each port has them. */
static bool trace_rows(graft_crowd *made, const int *axes, int64_t rows, fault *raised) {
    size_family *family = &made->family;
    region scratch = {.heap = family->memory.heap};
    const int64_t sizes[] = {rows, rows + 1, 2};
    graft_executor *bound[COUNT_OF(sizes)] = {0};
    traced_axis traced[COUNT_OF(sizes)];
    bool apart = true;
    for (size_t i = 0; apart && i < COUNT_OF(sizes); i++) {
        graft_family_resize(family, axes, sizes[i]);
        apart = (bound[i] = graft_family_make(family, UP_TO_PROGRAM, (graft_buffer){0}, raised));
        traced[i] = (traced_axis){apart ? &bound[i]->first.program : NULL, .as_rows = true};
        apart = apart && graft_trace_axis(&traced[i], axes, &scratch, raised) &&
                (!i || graft_traces_agree(&traced[0], &traced[i], sizes[i] - rows, raised));
    }
    for (size_t i = 0; apart && i < family->port_count; i++) {
        const graft_tensor *type = &traced[0].bound->port_values[i]->tensor;
        const graft_tensor *larger = &traced[1].bound->port_values[i]->tensor;
        row_port *port = &made->ports[i];
        *port = (row_port){-1, 1, graft_tensor_bytes(type), NULL, NULL};
        for (int axis = 0; port->axis < 0 && axis < type->rank; axis++)
            port->axis = type->shape[axis] != larger->shape[axis] ? axis : -1;
        for (int axis = 0; axis < port->axis; axis++)
            port->outer *= (size_t)type->shape[axis];
        if (port->axis >= 0 && port->row_bytes)
            port->row_bytes /= port->outer * (size_t)rows;
        if (graft_tensor_bytes(larger) - graft_tensor_bytes(type) !=
                (port->axis < 0 ? 0 : port->outer * port->row_bytes) ||
            family->bindings[i].pixels)
            apart =
                RAISE(raised, GRAFT_UNSUPPORTED, "'%s' is not a tensor with a part for each row",
                      family->bindings[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        graft_executor_destroy(bound[i]);
    graft_region_clear(&scratch);
    return apart;
}

static size_t rows_in(const row_port *port, size_t rows) {
    return port->axis < 0 ? 1 : rows;
}

static size_t bytes_for(const row_port *port, size_t rows) {
    return port->outer * rows_in(port, rows) * port->row_bytes;
}

static bool pair_state(graft_crowd *made, size_t input, size_t rows, fault *raised) {
    size_family *family = &made->family;
    size_t output = family->graph->input_count;
    while (strcmp(family->bindings[output].name, family->states[input]) != 0)
        output++;
    row_port *from = &made->ports[output], *to = &made->ports[input];
    if (from->outer != to->outer || from->row_bytes != to->row_bytes ||
        (from->axis < 0) != (to->axis < 0))
        return INVALID(raised, "the output '%s' does not have the shape of its state '%s'",
                       family->states[input], family->states[output]);
    if (!(to->state = from->state = graft_region_block(&family->memory, bytes_for(to, rows))))
        return false;
    memset(to->state, 0, bytes_for(to, rows));
    return true;
}

static bool allocate_ports(graft_crowd *made, size_t rows, fault *raised) {
    size_family *family = &made->family;
    size_t input_count = family->graph->input_count;
    for (size_t i = 0; i < family->port_count; i++) {
        size_t bytes = bytes_for(&made->ports[i], rows);
        char *buffer = made->ports[i].buffer = graft_region_block(&family->memory, bytes);
        if (!buffer || (i < input_count && family->states[i] && !pair_state(made, i, rows, raised)))
            return false;
        if (i < input_count)
            made->inputs[i] = (graft_input){memset(buffer, 0, bytes), .bytes = bytes};
        else
            made->outputs[i - input_count] = (graft_output){buffer, .bytes = bytes};
    }
    return true;
}

static bool make_rungs(graft_crowd *made, const int *axes, size_t rows, fault *raised) {
    size_family *family = &made->family;
    graft_family_resize(family, axes, (int64_t)rows);
    if (!graft_family_take_tuning(family, raised))
        return false;
    graft_executor *measured = graft_family_make(family, UP_TO_PLAN, (graft_buffer){0}, raised);
    graft_buffer lent = {.bytes = measured ? measured->first.plan.host_arena.bytes : 0};
    graft_executor_destroy(measured);
    if (!measured || !(lent.handle = graft_region_block(&family->memory, lent.bytes)))
        return false;
    memset(lent.handle, 0, lent.bytes);
    for (; rows; rows -= rows < 5 ? 1 : rows / 5) {
        graft_family_resize(family, axes, (int64_t)rows);
        made->rung_rows[made->rung_count] = rows;
        if (!(made->rungs[made->rung_count++] = graft_family_make(family, WHOLE, lent, raised)))
            return false;
        /* A tuning's choices are for one size, but a wrong backend is not trusted at any. */
        family->options.tuning = NULL;
        family->inherited.choice_count = 0;
    }
    return true;
}

static bool build(graft_crowd *made, size_t rows, fault *raised) {
    size_family *family = &made->family;
    made->ports = NEW(&family->memory, row_port, family->port_count);
    made->inputs = NEW(&family->memory, graft_input, family->graph->input_count);
    made->outputs = NEW(&family->memory, graft_output, family->graph->output_count);
    if (!rows)
        return INVALID(raised, "a crowd needs room for one row at least");
    const int *axes = find_row_axes(family, rows, raised);
    return made->ports && made->inputs && made->outputs && axes &&
           trace_rows(made, axes, rows > 1 ? (int64_t)rows : 2, raised) &&
           allocate_ports(made, rows, raised) && make_rungs(made, axes, rows, raised);
}

graft_status graft_crowd_create(graft_graph *graph, const graft_executor_options *options,
                                size_t most_rows, graft_crowd **crowd, graft_error *error) {
    if (crowd)
        *crowd = NULL;
    if (!graph || !crowd)
        return graft_null_argument(__func__, error);
    heap *memory = &graph->runtime->heap;
    fault raised = {.file = graph->name};
    graft_crowd *made = graft_heap_take_zeroed(memory, sizeof *made);
    bool built = made && graft_family_open(&made->family, graph, options, &raised) &&
                 build(made, most_rows, &raised);
    if (built)
        *crowd = made;
    else
        graft_crowd_destroy(made);
    return graft_conclude(built, &raised, memory, error);
}

void graft_crowd_destroy(graft_crowd *crowd) {
    if (!crowd)
        return;
    while (crowd->rung_count)
        graft_executor_destroy(crowd->rungs[--crowd->rung_count]);
    graft_family_close(&crowd->family, crowd);
}

const graft_executor *graft_crowd_executor(const graft_crowd *crowd) {
    return crowd ? crowd->rungs[0] : NULL;
}

int32_t graft_crowd_axis(const graft_crowd *crowd, bool output, size_t index) {
    const graft_graph *graph = crowd ? crowd->family.graph : NULL;
    if (!graph || index >= (output ? graph->output_count : graph->input_count))
        return -1;
    return crowd->ports[index + (output ? graph->input_count : 0)].axis;
}

void *graft_crowd_state(graft_crowd *crowd, size_t input) {
    return crowd && input < crowd->family.graph->input_count ? crowd->ports[input].state : NULL;
}

/* Copies `rows` rows between tensors that have room for `to_rows` and `from_rows`. */
static void copy_rows(const row_port *port, size_t rows, char *to, size_t to_rows, const char *from,
                      size_t from_rows) {
    for (size_t block = 0; port->row_bytes && block < port->outer; block++)
        memcpy(to + block * to_rows * port->row_bytes, from + block * from_rows * port->row_bytes,
               rows_in(port, rows) * port->row_bytes);
}

static void fill_spare_rows(const row_port *port, size_t rows, size_t room) {
    for (size_t block = 0; port->axis >= 0 && block < port->outer; block++) {
        char *first = port->buffer + block * room * port->row_bytes;
        if (!rows)
            memset(first, 0, port->row_bytes);
        for (size_t row = rows ? rows : 1; row < room; row++)
            memcpy(first + row * port->row_bytes, first, port->row_bytes);
    }
}

static bool check_buffers(const graft_crowd *crowd, size_t rows, const graft_input *inputs,
                          const graft_output *outputs, fault *raised) {
    const program *bound = &crowd->rungs[0]->first.program;
    if (rows > crowd->rung_rows[0])
        return INVALID(raised, "the crowd has room for %zu rows, not %zu", crowd->rung_rows[0],
                       rows);
    for (size_t i = 0; i < bound->port_count; i++) {
        const graft_output *output =
            i < bound->input_count ? NULL : &outputs[i - bound->input_count];
        graft_input given =
            output ? (graft_input){output->data, .bytes = output->bytes} : inputs[i];
        if (!crowd->ports[i].state && !bound->bindings[i].values &&
            !graft_check_buffer(&bound->ports[i], given, bytes_for(&crowd->ports[i], rows), raised))
            return false;
    }
    return true;
}

/* An output without rows is due even when there are none. */
static bool has_work(const graft_crowd *crowd, size_t rows) {
    for (size_t i = crowd->family.graph->input_count; i < crowd->family.port_count; i++)
        if (bytes_for(&crowd->ports[i], rows))
            return true;
    return false;
}

graft_status graft_crowd_run(graft_crowd *crowd, size_t rows, const graft_input *inputs,
                             size_t input_count, const graft_output *outputs, size_t output_count,
                             graft_error *error) {
    if (!crowd || !outputs || (input_count && !inputs))
        return graft_null_argument(__func__, error);
    const graft_graph *graph = crowd->family.graph;
    if (input_count != graph->input_count || output_count != graph->output_count)
        return graft_misuse("give a buffer for each of the graph's inputs and outputs", error);
    fault raised; /* its message is left unset: this is on the path of every run */
    raised.status = GRAFT_OK;
    raised.file = raised.kind = NULL;
    if (!check_buffers(crowd, rows, inputs, outputs, &raised) || !has_work(crowd, rows))
        return graft_conclude(!raised.status, &raised, NULL, error);
    size_t rung = crowd->rung_count - 1, most = crowd->rung_rows[0];
    while (crowd->rung_rows[rung] < rows)
        rung--;
    size_t room = crowd->rung_rows[rung];
    for (size_t i = 0; i < input_count; i++) {
        const row_port *port = &crowd->ports[i];
        if (port->state)
            copy_rows(port, rows, port->buffer, room, port->state, most);
        else if (!crowd->family.bindings[i].values && bytes_for(port, rows))
            copy_rows(port, rows, port->buffer, room,
                      (const char *)inputs[i].data + inputs[i].offset, rows);
        fill_spare_rows(port, rows, room);
    }
    /* Random ops go on from one run to the next, whichever executor does it. */
    crowd->rungs[rung]->run_count = crowd->runs;
    graft_status status = graft_run(crowd->rungs[rung], crowd->inputs, input_count, crowd->outputs,
                                    output_count, error);
    for (size_t i = 0; status == GRAFT_OK && i < output_count; i++) {
        const row_port *port = &crowd->ports[input_count + i];
        if (port->state)
            copy_rows(port, rows, port->state, most, port->buffer, room);
        else if (bytes_for(port, rows))
            copy_rows(port, rows, (char *)outputs[i].data + outputs[i].offset, rows, port->buffer,
                      room);
    }
    crowd->runs += status == GRAFT_OK;
    return status;
}
