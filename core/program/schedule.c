#include "program/schedule.h"

/* The producer of an input, if it could wait until just before its one reader. */
static node *movable_producer(const node *reader, size_t index) {
    const value *input = input_of(reader, index);
    node *producer = input ? input->producer : NULL;
    bool movable =
        producer && !producer->is_view && producer->bound.output_count == 1 && input->readers == 1;
    return movable ? producer : NULL;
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
    node *chosen = NULL;
    for (size_t i = 0; has_trait(each, OP_ELEMENTWISE) && i < each->bound.input_count; i++) {
        node *before = movable_producer(each, i);
        if (before && graft_same_shape(&output_of(before)->tensor, &output_of(each)->tensor) &&
            (!chosen || before->position > chosen->position))
            chosen = before;
    }
    return chosen;
}

static bool add_chain(program *built, node *last) {
    for (node *each = last; each; each = each->follows)
        if (!graft_list_add(&built->schedule, built->memory, each))
            return false;
    size_t position = built->schedule.count;
    for (node *each = last; each; each = each->follows) {
        each->position = --position;
        built->schedule.items[position] = each;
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
        if (each->live && (each->follows = choose_predecessor(each)))
            each->follows->is_followed = true;
    }
    for (size_t i = 0; i < built->nodes.count; i++) {
        node *each = built->nodes.items[i];
        if (each->live && !each->is_view && !each->is_followed && !add_chain(built, each))
            return false;
    }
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
