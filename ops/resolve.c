#include "resolve.h"

#include <inttypes.h>

static void append(op_text *out, const char *words) {
    size_t used = strlen(out->text);
    (void)snprintf(out->text + used, sizeof out->text - used, "%s", words);
}

op_text graft_op_list_text(const int64_t *values, size_t count) {
    op_text out = {"["};
    for (size_t i = 0; i < count && i < GRAFT_MAX_RANK; i++) {
        char number[24];
        (void)snprintf(number, sizeof number, "%s%" PRId64, i ? ", " : "", values[i]);
        append(&out, number);
    }
    append(&out, count > GRAFT_MAX_RANK ? ", ...]" : "]");
    return out;
}

int64_t graft_op_add(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

int64_t graft_op_multiply(int64_t a, int64_t b) {
    return b && a > INT64_MAX / b ? INT64_MAX : a * b;
}

int64_t graft_op_product(const int64_t *sizes, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product = graft_op_multiply(product, sizes[i]);
    return product;
}

op_shape graft_op_shape_of(const graft_tensor *tensor) {
    op_shape shape = {.rank = tensor->rank};
    memcpy(shape.sizes, tensor->shape, (size_t)tensor->rank * sizeof(int64_t));
    return shape;
}

bool graft_op_broadcast(op_shape *shape, const int64_t *sizes, int rank) {
    op_shape wide = {.rank = rank > shape->rank ? rank : shape->rank};
    for (int back = 1; back <= wide.rank; back++) {
        int64_t a = back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
        int64_t b = back <= rank ? sizes[rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        wide.sizes[wide.rank - back] = a == 1 ? b : a;
    }
    *shape = wide;
    return true;
}

graft_status graft_op_check_type(const graft_tensor *tensor, const char *what, uint32_t types,
                                 graft_reason *reason) {
    if (types & GRAFT_BIT(tensor->dtype))
        return GRAFT_OK;
    op_text wanted = {""};
    for (graft_dtype dtype = GRAFT_F32; dtype <= GRAFT_LAST_DTYPE; dtype++) {
        if (!(types & GRAFT_BIT(dtype)))
            continue;
        if (wanted.text[0])
            append(&wanted, types >> dtype == 1 ? " or " : ", ");
        append(&wanted, graft_dtype_name(dtype));
    }
    return graft_fail(reason, GRAFT_INVALID, NULL, "%s is %s, but must be %s", what,
                      graft_dtype_name(tensor->dtype), wanted.text);
}

graft_status graft_op_check_data(const graft_node *node, size_t first, uint32_t types,
                                 graft_reason *reason) {
    graft_dtype dtype = node->inputs[first]->dtype;
    for (size_t i = first + 1; i < node->input_count; i++)
        OP_REQUIRE(!node->inputs[i] || node->inputs[i]->dtype == dtype, NULL,
                   "input %zu is %s, but input %zu is %s; they must have one type", i,
                   graft_dtype_name(node->inputs[i]->dtype), first, graft_dtype_name(dtype));
    return graft_op_check_type(node->inputs[first], "the input", types, reason);
}

graft_status graft_op_check_rank(const graft_tensor *tensor, const char *what, int least, int most,
                                 graft_reason *reason) {
    OP_REQUIRE(least < most || tensor->rank == least, NULL,
               "%s has shape %s, but must have %d axes", what, OP_SHAPE_TEXT(tensor), least);
    OP_REQUIRE(tensor->rank >= least && tensor->rank <= most, NULL,
               "%s has shape %s, but must have %d to %d axes", what, OP_SHAPE_TEXT(tensor), least,
               most);
    return GRAFT_OK;
}

graft_status graft_op_check_sizes(const graft_tensor *tensor, const char *what,
                                  const op_shape *shape, graft_reason *reason) {
    size_t rank = (size_t)shape->rank;
    OP_REQUIRE(!tensor || (tensor->rank == shape->rank &&
                           memcmp(tensor->shape, shape->sizes, rank * sizeof(int64_t)) == 0),
               NULL, "%s has shape %s, but must be %s", what, OP_SHAPE_TEXT(tensor),
               graft_op_list_text(shape->sizes, rank).text);
    return GRAFT_OK;
}

graft_status graft_op_check_vector(const graft_tensor *tensor, const char *what, int64_t length,
                                   graft_reason *reason) {
    return graft_op_check_sizes(tensor, what, &(op_shape){1, {length}}, reason);
}

graft_status graft_op_check_fits(const graft_tensor *tensor, const char *what,
                                 const op_shape *shape, graft_reason *reason) {
    if (!tensor)
        return GRAFT_OK;
    op_shape wide = *shape;
    OP_REQUIRE(tensor->rank <= shape->rank &&
                   graft_op_broadcast(&wide, tensor->shape, tensor->rank) &&
                   memcmp(wide.sizes, shape->sizes, (size_t)shape->rank * sizeof(int64_t)) == 0,
               NULL, "%s has shape %s, which does not broadcast to %s", what, OP_SHAPE_TEXT(tensor),
               graft_op_list_text(shape->sizes, (size_t)shape->rank).text);
    return GRAFT_OK;
}

graft_status graft_op_check_count(const graft_attr *attr, size_t count, graft_reason *reason) {
    OP_REQUIRE(attr->count == count, attr->name, "%s has length %zu, but must have length %zu",
               attr->name, attr->count, count);
    return GRAFT_OK;
}

graft_status graft_op_check_range(const graft_attr *attr, int64_t least, int64_t most,
                                  graft_reason *reason) {
    for (size_t i = 0; i < attr->count; i++) {
        int64_t value = attr->ints[i];
        OP_REQUIRE(value >= least && value <= most, attr->name,
                   "%s %s %" PRId64 ", but must be at %s %" PRId64, attr->name,
                   attr->count > 1 ? "holds" : "is", value, value < least ? "least" : "most",
                   value < least ? least : most);
    }
    return GRAFT_OK;
}

graft_status graft_op_check_shape(const graft_attr *attr, int64_t least, graft_reason *reason) {
    OP_REQUIRE(attr->count <= GRAFT_MAX_RANK, attr->name, "%s has %zu axes, but the most is %d",
               attr->name, attr->count, GRAFT_MAX_RANK);
    return graft_op_check_range(attr, least, INT64_MAX, reason);
}

graft_status graft_op_read_axes(const graft_node *node, const char *name, int rank, op_axes *axes,
                                graft_reason *reason) {
    const graft_attr *attr = graft_attr_find(node, name);
    size_t count = attr->count ? attr->count : (size_t)rank;
    *axes = (op_axes){0};
    for (size_t i = 0; i < count; i++) {
        int64_t given = attr->count ? attr->ints[i] : (int64_t)i;
        OP_REQUIRE(given >= -rank && given < rank, name,
                   "%s names axis %" PRId64 ", but the rank is %d", name, given, rank);
        int axis = (int)(given < 0 ? given + rank : given);
        OP_REQUIRE(!axes->has[axis], name, "%s is %s, which names axis %d twice", name,
                   OP_LIST_TEXT(attr), axis);
        axes->has[axis] = true;
        axes->list[axes->count++] = axis;
    }
    return GRAFT_OK;
}

graft_status graft_op_read_axis(const graft_node *node, int *axis, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    int64_t given = graft_attr_int(node, "axis");
    OP_REQUIRE(given >= -x->rank && given < x->rank, "axis",
               "axis is %" PRId64 ", but the input has shape %s", given, OP_SHAPE_TEXT(x));
    *axis = (int)(given < 0 ? given + x->rank : given);
    return GRAFT_OK;
}

graft_dtype graft_op_read_dtype(const graft_node *node, const char *name) {
    graft_dtype dtype = GRAFT_F32;
    while (dtype < GRAFT_LAST_DTYPE && !op_string_is(node, name, graft_dtype_name(dtype)))
        dtype++;
    return dtype;
}

graft_status graft_op_set_output_at(const graft_node *node, size_t index, graft_dtype dtype,
                                    const op_shape *shape, graft_reason *reason) {
    int64_t extent = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        extent = graft_op_multiply(extent, shape->sizes[axis] ? shape->sizes[axis] : 1);
    OP_REQUIRE(extent <= OP_MAX_ELEMENTS, NULL, "the output would be too large: %s",
               graft_op_list_text(shape->sizes, (size_t)shape->rank).text);
    graft_tensor *output = node->outputs[index];
    output->dtype = dtype;
    output->rank = shape->rank;
    memcpy(output->shape, shape->sizes, sizeof output->shape);
    return GRAFT_OK;
}

graft_status graft_op_set_output(const graft_node *node, graft_dtype dtype, const op_shape *shape,
                                 graft_reason *reason) {
    return graft_op_set_output_at(node, 0, dtype, shape, reason);
}

graft_status graft_op_same_output(const graft_node *node, graft_reason *reason) {
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

static void retype_last(op_resolved *resolved, graft_attr_type type) {
    resolved->attrs[resolved->attr_count - 1].type = type;
}

void graft_op_put_ints(op_resolved *resolved, const char *name, const int64_t *values, size_t count,
                       int64_t usual) {
    int64_t *kept = resolved->ints + resolved->int_count;
    bool is_default = usual != OP_REQUIRED;
    for (size_t i = 0; i < count; i++) {
        kept[i] = values[i];
        is_default = is_default && values[i] == usual;
    }
    resolved->int_count += count;
    resolved->attrs[resolved->attr_count++] =
        (graft_attr){name, GRAFT_ATTR_INTS, is_default, count, kept, NULL, NULL};
}

void graft_op_put_int(op_resolved *resolved, const char *name, int64_t value, int64_t usual) {
    graft_op_put_ints(resolved, name, &value, 1, usual);
    retype_last(resolved, GRAFT_ATTR_INT);
}

void graft_op_put_bool(op_resolved *resolved, const char *name, bool value, bool usual) {
    graft_op_put_int(resolved, name, value, usual);
    retype_last(resolved, GRAFT_ATTR_BOOL);
}

void graft_op_put_floats(op_resolved *resolved, const char *name, const double *values,
                         size_t count, bool is_default) {
    double *kept = resolved->floats + resolved->float_count;
    memcpy(kept, values, count * sizeof *kept);
    resolved->float_count += count;
    resolved->attrs[resolved->attr_count++] =
        (graft_attr){name, GRAFT_ATTR_FLOATS, is_default, count, NULL, kept, NULL};
}

void graft_op_put_float(op_resolved *resolved, const char *name, double value, bool is_default) {
    graft_op_put_floats(resolved, name, &value, 1, is_default);
    retype_last(resolved, GRAFT_ATTR_FLOAT);
}

void graft_op_put_string(op_resolved *resolved, const char *name, const char *value,
                         const char *usual) {
    bool is_default = usual && strcmp(value, usual) == 0;
    resolved->attrs[resolved->attr_count++] =
        (graft_attr){name, GRAFT_ATTR_STRING, is_default, 0, NULL, NULL, value};
}

static bool is_first_choice(const char *choices, const char *value) {
    size_t length = strcspn(choices, "|");
    return strlen(value) == length && strncmp(value, choices, length) == 0;
}

void graft_op_keep(op_resolved *resolved, const graft_node *node, const graft_attr_spec *specs,
                   const char *name) {
    const graft_attr *attr = graft_attr_find(node, name);
    const graft_attr_spec *spec = &specs[attr - node->attrs];
    if (spec->type == GRAFT_ATTR_STRING) {
        bool is_default = !spec->required && is_first_choice(spec->choices, attr->string);
        graft_op_put_string(resolved, name, attr->string, is_default ? attr->string : NULL);
    } else if (spec->type == GRAFT_ATTR_FLOAT) {
        graft_op_put_float(resolved, name, *attr->floats, *attr->floats == spec->default_number);
    } else {
        graft_op_put_int(resolved, name, *attr->ints,
                         spec->required ? OP_REQUIRED : (int64_t)spec->default_number);
        retype_last(resolved, spec->type);
    }
}

void graft_op_keep_all(op_resolved *resolved, const graft_node *node,
                       const graft_attr_spec *specs) {
    for (size_t i = 0; i < node->attr_count; i++)
        graft_op_keep(resolved, node, specs, specs[i].name);
}

bool graft_op_always(const graft_node *node) {
    (void)node;
    return true;
}

bool graft_op_all_equal(const graft_node *node, const char *name, int64_t number) {
    const graft_attr *attr = graft_attr_find(node, name);
    for (size_t i = 0; i < attr->count; i++)
        if (attr->ints[i] != number)
            return false;
    return true;
}
