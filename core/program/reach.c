#include "program/reach.h"

#include <math.h>

/* Far past any real network, and so small that no product below overflows. */
enum { MOST_RATIO = 1 << 20 };

int64_t graft_common_divisor(int64_t a, int64_t b) {
    return b ? graft_common_divisor(b, a % b) : a ? a : 1;
}

static int64_t at_least(int64_t least, int64_t number) {
    return number > least ? number : least;
}

static op_reach reach_of(const node *each, op_operand at) {
    return each->op->reach ? each->op->reach(&each->bound, at) : (op_reach){0};
}

static bool refuse(const node *each, const char *why, fault *raised) {
    graft_fault_about(raised, "node", each->bound.name);
    graft_raise(raised, GRAFT_UNSUPPORTED, "this %s %s", each->bound.op, why);
    graft_fault_about(raised, NULL, NULL);
    return false;
}

static bool is_one_number(const value *fixed) {
    size_t size = graft_dtype_size(fixed->tensor.dtype), bytes = graft_tensor_bytes(&fixed->tensor);
    const char *values = fixed->constant->values;
    return bytes <= size || memcmp(values, values + size, bytes - size) == 0;
}

/* Whether a value that does not come from the axis is the same all along one of its own. */
static bool is_level(const value *of, int axis) {
    if (of->tensor.shape[axis] == 1 || of->constant)
        return of->tensor.shape[axis] == 1 || is_one_number(of);
    const node *maker = of->producer;
    if (!maker || maker->bound.input_count != 1 || maker->is_view)
        return false;
    const graft_tensor *source = maker->bound.inputs[0];
    for (int own = 0; own < source->rank; own++) {
        op_reach reach = reach_of(maker, (op_operand){0, own, 0});
        if (reach.step == 1 && reach.axis == axis && !reach.first)
            return source->shape[own] == 1 &&
                   !has_trait(maker, OP_PROLOGUE | OP_WINDOW | OP_SUMS_FLOATS);
    }
    return false;
}

static bool tells_position(const traced_axis *traced, const node *each, size_t input, int axis) {
    const value *read = input_of(each, input);
    if (!read || traced->traces[read->index].step || (traced->as_rows && !read->constant))
        return false;
    for (int own = 0; own < read->tensor.rank; own++) {
        op_reach reach = reach_of(each, (op_operand){input, own, 0});
        if (reach.step && reach.axis == axis && !is_level(read, own))
            return true;
    }
    return false;
}

/* Carries the trace of one input into that of an output. */
static bool follow(traced_axis *traced, const node *each, op_operand at, fault *raised) {
    const graft_tensor *x = each->bound.inputs[at.input], *y = each->bound.outputs[at.output];
    const trace *from = &traced->traces[((const value *)x)->index];
    trace *to = &traced->traces[((const value *)y)->index];
    op_reach reach = reach_of(each, at);
    if (!reach.step || y->shape[reach.axis] <= 1 || reach.step > MOST_RATIO ||
        reach.parts > MOST_RATIO || from->before + from->after > MOST_RATIO * (int64_t)MOST_RATIO)
        return refuse(each, traced->as_rows ? "mixes the rows" : "can read any part of the picture",
                      raised);
    int64_t parts = from->parts * reach.parts, step = from->step * reach.step;
    int64_t common = graft_common_divisor(parts, step);
    int64_t end =
        ceil_div((x->shape[at.axis] - from->after) * reach.parts - reach.last, reach.step);
    trace made = {
        parts / common, step / common, reach.axis,
        at_least(to->before, ceil_div(from->before * reach.parts - reach.first, reach.step)),
        at_least(to->after, y->shape[reach.axis] - end)};
    traced->alignment *= made.step / graft_common_divisor(traced->alignment, made.step);
    if (traced->as_rows && (made.before || made.after || made.step > 1))
        return refuse(each, "mixes the rows", raised);
    if (made.parts > MOST_RATIO || traced->alignment > MOST_RATIO ||
        (to->step && (to->step != made.step || to->parts != made.parts || to->axis != made.axis)))
        return refuse(each, "joins positions that are far apart", raised);
    *to = made;
    return true;
}

static bool trace_node(traced_axis *traced, const node *each, fault *raised) {
    for (size_t input = 0; input < each->bound.input_count; input++) {
        const trace *from =
            input_of(each, input) ? &traced->traces[input_of(each, input)->index] : NULL;
        for (size_t output = 0; from && from->step && output < each->bound.output_count; output++)
            if (!follow(traced, each, (op_operand){input, from->axis, output}, raised))
                return false;
    }
    const trace *made = &traced->traces[output_of(each)->index];
    for (size_t input = 0; made->step && input < each->bound.input_count; input++)
        if (tells_position(traced, each, input, made->axis))
            return refuse(each, "has an operand that differs with the position", raised);
    return true;
}

bool graft_trace_axis(traced_axis *traced, const int *axes, region *from, fault *raised) {
    const program *bound = traced->bound;
    if (bound->is_later)
        return RAISE(raised, GRAFT_UNSUPPORTED, "some of its shapes depend on the data");
    traced->alignment = 1;
    if (!(traced->traces = NEW(from, trace, bound->value_count)))
        return false;
    for (size_t i = 0; i < bound->input_count; i++)
        if (axes[i] >= 0)
            traced->traces[bound->port_values[i]->index] = (trace){1, 1, axes[i], 0, 0};
    for (size_t i = 0; i < bound->nodes.count; i++) {
        const node *each = bound->nodes.items[i];
        if (each->live && !trace_node(traced, each, raised))
            return false;
    }
    return true;
}

/* ---- Comparing two sizes ---- */

static bool same_constants(const value *a, const value *b) {
    if (!a || !b || !a->constant || !b->constant || a->constant == b->constant)
        return (a ? a->constant : NULL) == (b ? b->constant : NULL);
    size_t bytes = graft_tensor_bytes(&a->tensor);
    if (!graft_same_shape(&a->tensor, &b->tensor)) {
        if (!bytes || !graft_tensor_bytes(&b->tensor) || !is_one_number(a) || !is_one_number(b))
            return false;
        bytes = graft_dtype_size(a->tensor.dtype);
    }
    return a->tensor.dtype == b->tensor.dtype &&
           memcmp(a->constant->values, b->constant->values, bytes) == 0;
}

/* Lists give sizes, which may differ; what they do to the axis is in the traces. */
static bool same_numbers(const graft_node *a, const graft_node *b) {
    for (size_t i = 0; i < a->attr_count && i < b->attr_count; i++)
        if (a->attrs[i].type == GRAFT_ATTR_FLOAT && *a->attrs[i].floats != *b->attrs[i].floats &&
            !(isnan(*a->attrs[i].floats) && isnan(*b->attrs[i].floats)))
            return false;
    return true;
}

/* Any axis may have the size of the traced one, or an offset that is computed from it. */
static bool reads_alike(const node *a, const node *b, size_t input, const trace *followed) {
    const graft_tensor *x = a->bound.inputs[input], *y = b->bound.inputs[input];
    for (int axis = 0; axis < x->rank && x->rank == y->rank; axis++) {
        op_operand at = {input, axis, 0};
        op_reach one = reach_of(a, at), other = reach_of(b, at);
        if (a->is_view && !(followed->step && axis == followed->axis))
            continue;
        if (one.first != other.first || one.last != other.last ||
            (!one.step && x->shape[axis] != y->shape[axis]))
            return false;
    }
    return x->rank == y->rank;
}

static bool nodes_agree(const traced_axis *first, const traced_axis *second, const node *a,
                        const node *b, int64_t longer) {
    if (a->origin != b->origin || a->bound.input_count != b->bound.input_count ||
        !same_numbers(&a->bound, &b->bound))
        return false;
    for (size_t i = 0; i < a->bound.input_count; i++) {
        const value *read = input_of(a, i);
        if (!same_constants(read, input_of(b, i)) || !read != !input_of(b, i) ||
            (read && !reads_alike(a, b, i, &first->traces[read->index])))
            return false;
    }
    const trace *one = &first->traces[output_of(a)->index];
    const trace *other = &second->traces[output_of(b)->index];
    return one->parts == other->parts && one->step == other->step && one->axis == other->axis &&
           (!one->step ||
            output_of(b)->tensor.shape[one->axis] - output_of(a)->tensor.shape[one->axis] ==
                longer / one->step * one->parts);
}

static const node *next_live(const program *bound, size_t *index) {
    while (*index < bound->nodes.count) {
        const node *each = bound->nodes.items[(*index)++];
        if (each->live)
            return each;
    }
    return NULL;
}

/* For those that no traced value leads to. Each row may get a copy, but a tile has no part. */
static bool outputs_agree(const traced_axis *first, const traced_axis *second, const char *why,
                          fault *raised) {
    for (size_t i = first->bound->input_count; i < first->bound->port_count; i++) {
        const value *a = first->bound->port_values[i], *b = second->bound->port_values[i];
        if (!same_constants(a, b) || (!first->as_rows && !trace_of_port(first, i)->step &&
                                      !graft_same_shape(&a->tensor, &b->tensor)))
            return RAISE(raised, GRAFT_UNSUPPORTED, "the output '%s' %s",
                         first->bound->ports[i].name, why);
    }
    return true;
}

bool graft_traces_agree(const traced_axis *first, const traced_axis *second, int64_t longer,
                        fault *raised) {
    const char *why =
        first->as_rows ? "depends on the number of rows" : "depends on the size of the picture";
    for (size_t i = 0, j = 0;;) {
        const node *a = next_live(first->bound, &i), *b = next_live(second->bound, &j);
        if (!a && !b)
            return outputs_agree(first, second, why, raised);
        if (!a || !b || !nodes_agree(first, second, a, b, longer))
            return refuse(a ? a : b, why, raised);
    }
}
