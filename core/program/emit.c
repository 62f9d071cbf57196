#include "program/emit.h"

#include "program/fold.h"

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

static node *new_node(program *built, const emission *what) {
    const op_def *op = what->op;
    size_t output_count = 1 + op->extra_outputs;
    node *made = NEW(built->memory, node, 1);
    graft_tensor **tensors = NEW(built->memory, graft_tensor *, what->input_count + output_count);
    const graft_attr *attrs =
        graft_attrs_complete(op, what->attrs, what->attr_count, built->memory, built->raised);
    if (!made || !tensors || !attrs)
        return NULL;
    for (size_t i = 0; i < what->input_count; i++)
        tensors[i] = (graft_tensor *)what->inputs[i];
    for (size_t i = 0; i < output_count; i++) {
        bool named = what->source && i < what->source->output_count;
        value *output =
            graft_value_new(built, named ? what->source->outputs[i]->name : what->output_name,
                            &(graft_tensor){.size = sizeof(graft_tensor)});
        if (!(tensors[what->input_count + i] = (graft_tensor *)output))
            return NULL;
        if (named)
            what->outputs[i] = output;
    }
    *made = (node){.origin = what->origin, .op = op, .is_view = op->kind == OP_VIEW};
    made->bound = (graft_node){.size = sizeof made->bound,
                               .name = what->name,
                               .op = op->name,
                               .inputs = tensors,
                               .input_count = what->input_count,
                               .outputs = tensors + what->input_count,
                               .output_count = output_count,
                               .attrs = attrs,
                               .attr_count = op->attr_count};
    return made;
}

static bool settle_outputs(const node *made, fault *raised) {
    const graft_node *bound = &made->bound;
    for (size_t i = 0; i < bound->output_count; i++) {
        graft_tensor *type = bound->outputs[i];
        bool sane = graft_shape_is_sane(type->rank, type->shape);
        if (!graft_dtype_size(type->dtype) || (!sane && has_trait(made, OP_CUSTOM)))
            return INVALID(raised, "%s gave its output %zu an impossible type or shape", bound->op,
                           i + 1);
        if (!sane)
            return INVALID(raised,
                           "its output would be %s: the limit is " MAX_ELEMENTS_TEXT " elements",
                           graft_shape_text(type->shape, (size_t)type->rank).text);
        *type = graft_tensor_make(type->dtype, type->rank, type->shape);
    }
    return true;
}

static bool resolve(program *built, node *made) {
    const op_def *op = made->op;
    op_resolved resolved = {0};
    graft_reason reason = {0};
    void *locale = graft_os_enter_c_locale();
    graft_status status = op->infer ? op->infer(&made->bound, &reason)
                                    : op->resolve(&made->bound, &resolved, &reason);
    graft_os_leave_c_locale(locale);
    graft_reason_complete(&reason, status);
    if (status != GRAFT_OK)
        return INVALID(built->raised, "%s", reason.text);
    if (has_trait(made, OP_TAKES_A_TYPE))
        made->bound.input_count = 1;
    return settle_outputs(made, built->raised) &&
           (op->infer || keep_attrs(built->memory, &resolved, &made->bound));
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
    node *made = new_node(built, what);
    if (!made || !resolve(built, made))
        return NULL;
    value *output = output_of(made);
    if (what->op->kind == OP_SELECT) {
        *fate = GRAFT_FATE_VIEW;
        return input_of(made, 1);
    }
    if (has_trait(made, OP_CONCATENATES))
        drop_empty_inputs(&made->bound);
    if (made->is_view) {
        *fate = GRAFT_FATE_VIEW;
        value *base = viewed(input_of(made, 0));
        if (graft_same_shape(&base->tensor, &output->tensor))
            return base;
        ((graft_tensor **)made->bound.inputs)[0] = &base->tensor;
    }
    if (!graft_fold(built, made, what->per_executor))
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
