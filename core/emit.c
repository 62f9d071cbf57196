/* Adding one op to a program, for the graph's own nodes and for rewrites alike. */
#include "program.h"

value *graft_value_new(program *built, const char *name, const graft_tensor *type) {
    value *made = NEW(built->memory, value, 1);
    if (made)
        *made = (value){.tensor = *type, .name = name};
    return made;
}

void graft_value_fix(value *fixed, constant *to) {
    fixed->constant = to;
    fixed->tensor.constant = to->values;
    fixed->tensor.constant_id = to->id;
    fixed->tensor.data = (void *)to->values;
}

bool graft_add_node(program *built, node *added) {
    for (size_t i = 0; i < added->bound.output_count; i++)
        ((value *)added->bound.outputs[i])->producer = added;
    if (added->origin != NONE)
        built->outcomes[added->origin].node = added;
    return graft_list_add(&built->nodes, built->memory, added);
}

/* Moves resolved attributes out of the op's scratch. */
static bool keep_attrs(region *memory, const op_resolved *resolved, graft_node *bound) {
    graft_attr *attrs =
        graft_region_copy(memory, resolved->attrs, resolved->attr_count * sizeof *attrs);
    bound->attrs = attrs;
    bound->attr_count = resolved->attr_count;
    for (size_t i = 0; attrs && i < resolved->attr_count; i++) {
        graft_attr *attr = &attrs[i];
        bool is_float = attr->type == GRAFT_ATTR_FLOAT || attr->type == GRAFT_ATTR_FLOATS;
        if (attr->type == GRAFT_ATTR_STRING)
            continue;
        void *numbers =
            graft_region_copy(memory, is_float ? (const void *)attr->floats : attr->ints,
                              attr->count * sizeof(int64_t));
        attr->floats = is_float ? numbers : NULL;
        attr->ints = is_float ? NULL : numbers;
        if (!numbers)
            return false;
    }
    return attrs;
}

static node *resolve(program *built, const emission *what) {
    const op_def *op = what->op;
    node *made = NEW(built->memory, node, 1);
    graft_tensor **tensors = NEW(built->memory, graft_tensor *, what->input_count + 1);
    value *output = graft_value_new(built, what->output_name, &(graft_tensor){0});
    const graft_attr *attrs =
        graft_attrs_complete((attr_specs){op->name, op->attrs, op->attr_count}, what->attrs,
                             what->attr_count, built->memory, built->raised);
    if (!made || !tensors || !output || !attrs)
        return NULL;
    for (size_t i = 0; i < what->input_count; i++)
        tensors[i] = (graft_tensor *)what->inputs[i];
    tensors[what->input_count] = &output->tensor;
    made->origin = what->origin;
    made->op = op;
    made->is_view = op->kind == OP_VIEW;
    made->bound = (graft_node){.size = sizeof made->bound,
                               .name = what->name,
                               .op = op->name,
                               .inputs = tensors,
                               .input_count = what->input_count,
                               .outputs = tensors + what->input_count,
                               .output_count = 1,
                               .attrs = attrs,
                               .attr_count = op->attr_count};

    op_resolved resolved = {0};
    graft_reason reason = {0};
    graft_tensor *type = &output->tensor;
    void *locale = graft_os_enter_c_locale();
    graft_status status = op->resolve(&made->bound, &resolved, &reason);
    graft_os_leave_c_locale(locale);
    if (status != GRAFT_OK)
        graft_raise(built->raised, GRAFT_INVALID, "%s", reason.text);
    else if (!graft_shape_is_sane(type->rank, type->shape))
        graft_raise(built->raised, GRAFT_INVALID,
                    "its output would be %s: the limit is 2^40 elements",
                    graft_shape_phrase(type->shape, (size_t)type->rank).text);
    if (built->raised->status)
        return NULL;
    *type = graft_tensor_make(type->dtype, type->rank, type->shape);
    if (graft_is_op(&made->bound, "cast"))
        made->bound.input_count = 1;
    return keep_attrs(built->memory, &resolved, &made->bound) ? made : NULL;
}

/* An empty input adds nothing to a concatenation, and few backends would take it. */
static void drop_empty_inputs(graft_node *concat) {
    graft_tensor **inputs = (graft_tensor **)concat->inputs;
    size_t kept = 0;
    for (size_t i = 0; i < concat->input_count; i++)
        if (graft_element_count(inputs[i]))
            inputs[kept++] = inputs[i];
    concat->input_count = kept;
}

static value *emit(program *built, const emission *what, graft_fate *fate) {
    node *made = resolve(built, what);
    if (!made)
        return NULL;
    value *output = output_of(made);
    if (graft_is_op(&made->bound, "concat"))
        drop_empty_inputs(&made->bound);
    if (made->is_view) {
        *fate = GRAFT_FATE_VIEW;
        value *base = viewed(input_of(made, 0));
        if (graft_same_shape(&base->tensor, &output->tensor))
            return base;
        ((graft_tensor **)made->bound.inputs)[0] = &base->tensor;
    }
    if (!graft_fold(built, made, what->op, what->per_executor))
        return NULL;
    if (output->constant)
        *fate = GRAFT_FATE_FOLDED;
    return output->constant || graft_add_node(built, made) ? output : NULL;
}

value *graft_emit(program *built, const emission *what) {
    graft_fate fate = GRAFT_FATE_UNUSED;
    if (what->origin != NONE)
        built->outcomes[what->origin].node = NULL;
    value *output = built->failed ? NULL : emit(built, what, &fate);
    if (what->origin != NONE)
        built->outcomes[what->origin].fate = fate;
    built->failed = !output;
    return output;
}

void graft_find_live(program *built) {
    for (size_t i = 0; i < built->nodes.count; i++) {
        node *each = built->nodes.items[i];
        for (size_t j = 0; j < each->bound.output_count; j++)
            ((value *)each->bound.outputs[j])->readers = 0;
    }
    for (size_t i = 0; i < built->graph->output_count; i++) {
        built->outputs[i] = current(built->outputs[i]);
        built->outputs[i]->readers++;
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
