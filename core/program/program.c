#include "program/program.h"

value *graft_value_new(program *built, const char *name, const graft_tensor *type) {
    value *made = NEW(built->memory, value, 1);
    if (made)
        *made = (value){.tensor = *type, .name = name, .index = built->value_count++};
    return made;
}

void graft_value_fix(value *fixed, constant *to) {
    fixed->constant = to;
    fixed->tensor.constant = to->values;
    fixed->tensor.constant_id = to->id;
    fixed->tensor.data = (void *)to->values;
}

value *graft_value_empty(program *built) {
    static const int64_t nothing = 0;
    graft_tensor type = graft_tensor_make(GRAFT_F32, 1, &nothing);
    value *empty = graft_value_new(built, "", &type);
    constant *values = empty ? graft_store_add(built->constants, &nothing) : NULL;
    if (values)
        graft_value_fix(empty, values);
    return values ? empty : NULL;
}

bool graft_add_node(program *built, node *added) {
    for (size_t i = 0; i < added->bound.output_count; i++)
        ((value *)added->bound.outputs[i])->producer = added;
    added->index = built->node_count++;
    if (added->origin != NONE)
        built->outcomes[added->origin].node = added;
    return graft_list_add(&built->nodes, built->memory, added);
}

void graft_find_live(program *built) {
    for (size_t i = 0; i < built->nodes.count; i++) {
        node *each = built->nodes.items[i];
        for (size_t j = 0; j < each->bound.output_count; j++)
            ((value *)each->bound.outputs[j])->readers = 0;
    }
    for (size_t i = 0; i < built->input_count; i++)
        built->port_values[i]->readers = 0;
    for (size_t i = built->input_count; i < built->port_count; i++) {
        built->port_values[i] = current(built->port_values[i]);
        built->port_values[i]->readers++;
    }
    for (size_t i = built->nodes.count; i-- > 0;) {
        node *each = built->nodes.items[i];
        each->live = false;
        for (size_t j = 0; j < each->bound.output_count; j++)
            each->live |= ((value *)each->bound.outputs[j])->readers > 0;
        for (size_t j = 0; each->live && j < each->bound.input_count; j++)
            if (input_of(each, j))
                input_of(each, j)->readers++;
    }
}
