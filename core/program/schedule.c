#include "program/schedule.h"

enum { DEEPEST_FEEDER = 4 };

/* The producer of an input, if it could wait until just before its one reader. */
static node *movable_producer(const node *reader, size_t index) {
    const value *input = input_of(reader, index);
    node *producer = input ? input->producer : NULL;
    bool movable =
        producer && !producer->is_view && producer->bound.output_count == 1 && input->readers == 1;
    return movable ? producer : NULL;
}

/* When a node's values come to be. Dequantising makes no new ones. */
static size_t computed_at(const node *each) {
    if (!has_trait(each, OP_DEQUANTIZES))
        return each->position;
    const node *source = input_of(each, 0)->producer;
    return source ? source->position : 0;
}

/* An elementwise node follows its main input, so that its other inputs are computed before the
 * whole chain. A convolution follows what prepares its input, unless that is itself an epilogue:
 * linking those would make the entire network one chain. */
static node *choose_predecessor(const node *each) {
    if (has_trait(each, OP_WINDOW) && each->op->range == OP_LAYER) {
        node *before = movable_producer(each, 0);
        bool prepares = before && (has_trait(before, OP_PROLOGUE) ||
                                   (has_trait(before, OP_ELEMENTWISE) && !before->follows));
        return prepares ? before : NULL;
    }
    if (has_trait(each, OP_QUANTIZES | OP_DEQUANTIZES))
        return movable_producer(each, 0);
    node *chosen = NULL;
    for (size_t i = 0; has_trait(each, OP_ELEMENTWISE) && i < each->bound.input_count; i++) {
        node *before = movable_producer(each, i);
        if (before && graft_same_shape(&output_of(before)->tensor, &output_of(each)->tensor) &&
            (!chosen || computed_at(before) > computed_at(chosen)))
            chosen = before;
    }
    return chosen;
}

/* Lists a node after the nodes that feed it alone: from constants alone, or by dequantising. A
 * backend can then claim them all together, and keep weights and activations small. Backwards. */
static bool add_with_feeders(program *built, node *reader, int depth) {
    reader->is_scheduled = true;
    if (!reader->is_view && !graft_list_add(&built->schedule, built->memory, reader))
        return false;
    bool takes_constants = depth ? depth < DEEPEST_FEEDER : !has_trait(reader, OP_ELEMENTWISE);
    for (size_t i = reader->bound.input_count; i-- > 0;) {
        const value *input = input_of(reader, i);
        node *feeder = input && input->readers == 1 ? input->producer : NULL;
        if (!feeder)
            continue;
        bool widens = !depth && has_trait(feeder, OP_DEQUANTIZES) && feeder != reader->follows;
        if ((widens || (takes_constants && input->from_constants)) &&
            feeder->bound.output_count == 1 && !feeder->is_scheduled &&
            !add_with_feeders(built, feeder, depth + 1))
            return false;
    }
    return true;
}

/* From the last node to the first, so that each chain runs where its end stood. */
static bool order_nodes(program *built) {
    list *schedule = &built->schedule;
    for (size_t i = built->nodes.count; i-- > 0;) {
        node *each = built->nodes.items[i];
        for (; each && each->live && !each->is_view && !each->is_scheduled; each = each->follows)
            if (!add_with_feeders(built, each, 0))
                return false;
    }
    for (size_t i = 0; i < schedule->count / 2; i++) {
        void *late = schedule->items[i];
        schedule->items[i] = schedule->items[schedule->count - 1 - i];
        schedule->items[schedule->count - 1 - i] = late;
    }
    for (size_t i = 0, frames = 0; i < schedule->count; i++) {
        node *each = schedule->items[i];
        each->position = i;
        each->tuned_position = i - frames;
        frames += each->op == &graft_op_pixels;
    }
    return true;
}

static void note_needs(const node *reader) {
    for (size_t i = 0; i < reader->bound.input_count; i++) {
        value *input = input_of(reader, i);
        if (!input)
            continue;
        viewed(input)->uses += !reader->is_view;
        input->needed_plain |= reader->is_view || reader->op == &graft_op_pixels;
    }
}

static size_t is_layer(const node *each) {
    return each->op->range == OP_LAYER;
}

/* Carries the counts of layers over a node's inputs, towards it or away from it. */
static void count_layers(node *reader, bool forwards) {
    for (size_t i = 0; reader->live && i < reader->bound.input_count; i++) {
        node *producer = input_of(reader, i) ? input_of(reader, i)->producer : NULL;
        if (!producer)
            continue;
        size_t *most = forwards ? &reader->bound.layers_before : &producer->bound.layers_after;
        size_t count = forwards ? producer->bound.layers_before + is_layer(producer)
                                : reader->bound.layers_after + is_layer(reader);
        *most = count > *most ? count : *most;
    }
}

bool graft_schedule(program *built) {
    for (size_t i = 0; i < built->nodes.count; i++) {
        count_layers(built->nodes.items[i], true);
        count_layers(built->nodes.items[built->nodes.count - 1 - i], false);
    }
    for (size_t i = 0; i < built->nodes.count; i++) {
        node *each = built->nodes.items[i];
        each->position = i;
        each->follows = each->live ? choose_predecessor(each) : NULL;
    }
    if (!order_nodes(built))
        return false;
    for (size_t i = 0; i < built->nodes.count; i++)
        if (((node *)built->nodes.items[i])->live)
            note_needs(built->nodes.items[i]);
    for (size_t i = 0; i < built->port_count; i++) {
        value *port = built->port_values[i];
        viewed(port)->meets_caller = true;
        viewed(port)->uses++;
        port->needed_plain = true;
    }
    return true;
}
