/* unary, binary, where and cast. */
#include "resolve.h"

#include <math.h>

typedef struct function_def {
    const char *name;
    op_range range;
    uint32_t types;
    unsigned sensitivity[2];
    bool gives_bool;
    size_t parameter_count; /* of `alpha` and `beta` */
    double defaults[2];
} function_def;

/* Each list yields both the table and the attribute's choices. */
/* clang-format off */
#define UNARY_FUNCTIONS(X) \
    X("relu", OP_KEEPS, .types = OP_NUMBERS) \
    X("leaky_relu", OP_KEEPS, .types = OP_FLOATS, .parameter_count = 1, .defaults = {0.01}) \
    X("clip", OP_KEEPS, .types = OP_NUMBERS, .parameter_count = 2, .defaults = {-INFINITY, INFINITY}) \
    X("hard_sigmoid", OP_BOUNDS, .types = OP_FLOATS, .parameter_count = 2, .defaults = {0.2, 0.5}) \
    X("hard_swish", OP_KEEPS, .types = OP_FLOATS) \
    X("elu", OP_KEEPS, .types = OP_FLOATS, .parameter_count = 2, .defaults = {1, 1}) \
    X("sigmoid", OP_BOUNDS, .types = OP_FLOATS) \
    X("silu", OP_KEEPS, .types = OP_FLOATS) \
    X("tanh", OP_BOUNDS, .types = OP_FLOATS) \
    X("gelu", OP_KEEPS, .types = OP_FLOATS) \
    X("gelu_tanh", OP_KEEPS, .types = OP_FLOATS) \
    X("softplus", OP_KEEPS, .types = OP_FLOATS) \
    X("mish", OP_KEEPS, .types = OP_FLOATS) \
    X("erf", OP_BOUNDS, .types = OP_FLOATS) \
    X("sqrt", OP_KEEPS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("reciprocal", OP_INVERTS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("exp", OP_GROWS, .types = OP_FLOATS) \
    X("log", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("sin", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_PHASE}) \
    X("cos", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_PHASE}) \
    X("floor", OP_KEEPS, .types = OP_FLOATS, .sensitivity = {OP_STEP}) \
    X("ceil", OP_KEEPS, .types = OP_FLOATS, .sensitivity = {OP_STEP}) \
    X("round", OP_KEEPS, .types = OP_FLOATS, .sensitivity = {OP_STEP}) \
    X("neg", OP_KEEPS, .types = OP_NUMBERS) \
    X("abs", OP_KEEPS, .types = OP_NUMBERS) \
    X("not", OP_KEEPS, .types = OP_BOOLS) \
    LATER_UNARY_FUNCTIONS(X)

/* Those that came after release 1.0. */
#define LATER_UNARY_FUNCTIONS(X) \
    X("tan", OP_INVERTS, .types = OP_FLOATS, .sensitivity = {OP_PHASE}) \
    X("asin", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("acos", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("atan", OP_BOUNDS, .types = OP_FLOATS) \
    X("sinh", OP_GROWS, .types = OP_FLOATS) \
    X("cosh", OP_GROWS, .types = OP_FLOATS) \
    X("asinh", OP_BOUNDS, .types = OP_FLOATS) \
    X("acosh", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("atanh", OP_BOUNDS, .types = OP_FLOATS, .sensitivity = {OP_POLE}) \
    X("sign", OP_BOUNDS, .types = OP_NUMBERS, .sensitivity = {OP_STEP}) \
    X("is_nan", OP_BOUNDS, .types = OP_FLOATS, .gives_bool = true) \
    X("is_inf", OP_BOUNDS, .types = OP_FLOATS, .gives_bool = true, .sensitivity = {OP_STEP})

#define BINARY_FUNCTIONS(X) \
    X("add", OP_KEEPS, .types = OP_NUMBERS) \
    X("sub", OP_KEEPS, .types = OP_NUMBERS) \
    X("mul", OP_MULTIPLIES, .types = OP_NUMBERS) \
    X("div", OP_DIVIDES, .types = OP_NUMBERS, .sensitivity = {0, OP_POLE}) \
    X("mod", OP_KEEPS, .types = OP_NUMBERS, .sensitivity = {OP_STEP, OP_STEP}) \
    X("fmod", OP_KEEPS, .types = OP_NUMBERS, .sensitivity = {OP_STEP, OP_STEP}) \
    X("pow", OP_GROWS, .types = OP_NUMBERS, .sensitivity = {OP_POLE}) \
    X("min", OP_KEEPS, .types = OP_NUMBERS) \
    X("max", OP_KEEPS, .types = OP_NUMBERS) \
    X("prelu", OP_KEEPS, .types = OP_FLOATS) \
    X("equal", OP_BOUNDS, .types = OP_ANY_TYPE, .gives_bool = true, .sensitivity = {OP_STEP, OP_STEP}) \
    X("less", OP_BOUNDS, .types = OP_NUMBERS, .gives_bool = true, .sensitivity = {OP_STEP, OP_STEP}) \
    X("greater", OP_BOUNDS, .types = OP_NUMBERS, .gives_bool = true, .sensitivity = {OP_STEP, OP_STEP}) \
    X("and", OP_KEEPS, .types = OP_BOOLS) \
    X("or", OP_KEEPS, .types = OP_BOOLS) \
    LATER_BINARY_FUNCTIONS(X)

#define LATER_BINARY_FUNCTIONS(X) \
    X("bit_and", OP_KEEPS, .types = OP_INTEGERS) \
    X("bit_or", OP_KEEPS, .types = OP_INTEGERS) \
    X("bit_xor", OP_KEEPS, .types = OP_INTEGERS) \
    X("shift_left", OP_KEEPS, .types = OP_INTEGERS) \
    X("shift_right", OP_KEEPS, .types = OP_INTEGERS)
/* clang-format on */

#define AS_DEF(text, effect, ...) {.name = (text), .range = (effect), __VA_ARGS__},
#define AS_CHOICE(text, ...) "|" text

static const function_def unary_functions[] = {UNARY_FUNCTIONS(AS_DEF){0}};
static const function_def binary_functions[] = {BINARY_FUNCTIONS(AS_DEF){0}};
static const char unary_choices[] = UNARY_FUNCTIONS(AS_CHOICE);
static const char binary_choices[] = BINARY_FUNCTIONS(AS_CHOICE);
static const char later_unary_choices[] = LATER_UNARY_FUNCTIONS(AS_CHOICE);
static const char later_binary_choices[] = LATER_BINARY_FUNCTIONS(AS_CHOICE);

/* Gives the list's nameless end if there is no such function. */
static const function_def *find_function(const function_def *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list;
}

extern const op_def graft_op_unary, graft_op_binary;

const op_def *graft_op_find_function(const char *name, const char **function) {
    *function = find_function(unary_functions, name)->name;
    if (*function)
        return &graft_op_unary;
    *function = find_function(binary_functions, name)->name;
    return *function ? &graft_op_binary : NULL;
}

static op_numerics function_numerics(const graft_node *node) {
    const function_def *def =
        find_function(node->input_count == 1 ? unary_functions : binary_functions,
                      graft_attr_string(node, "function"));
    op_numerics numerics = {def->range, {def->sensitivity[0], def->sensitivity[1]}};
    const graft_tensor *exponent = strcmp(def->name, "pow") == 0 ? node->inputs[1] : NULL;
    if (exponent && exponent->constant && exponent->dtype == GRAFT_F32 &&
        graft_element_count(exponent) == 1) {
        float power = *(const float *)exponent->constant;
        numerics.range = power < 0 ? OP_INVERTS : power > 1 ? OP_GROWS : OP_KEEPS;
        numerics.sensitivity[0] = power > 0 && power == floorf(power) ? 0 : OP_POLE;
    }
    return numerics;
}

static const graft_attr_spec unary_specs[] = {
    {.name = "function", .type = GRAFT_ATTR_STRING, .required = true, .choices = unary_choices + 1},
    {.name = "alpha", .type = GRAFT_ATTR_FLOAT},
    {.name = "beta", .type = GRAFT_ATTR_FLOAT},
};

static graft_status resolve_unary(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    const function_def *def = find_function(unary_functions, graft_attr_string(node, "function"));
    OP_TRY(graft_op_check_data(node, 0, def->types, reason));
    graft_op_put_string(resolved, "function", def->name, NULL);
    for (size_t i = 0; i < OP_COUNT(def->defaults); i++) {
        const char *name = unary_specs[1 + i].name;
        const graft_attr *attr = graft_attr_find(node, name);
        double value = attr->is_default ? def->defaults[i] : attr->floats[0];
        bool used = i < def->parameter_count;
        OP_REQUIRE(used || value == 0, name, "%s is %g, but %s has no %s", name, value, def->name,
                   name);
        OP_REQUIRE(!isnan(value), name, "%s is NaN", name);
        graft_op_put_float(resolved, name, value, !used);
    }
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    return graft_op_set_output(node, def->gives_bool ? GRAFT_BOOL : node->inputs[0]->dtype, &shape,
                               reason);
}

const op_def graft_op_unary = {.name = "unary",
                               .reach = graft_op_reach_broadcast,
                               OP_INPUTS(1, 1),
                               OP_ATTRS(unary_specs),
                               .later_values = later_unary_choices + 1,
                               .parameters = {"alpha", "beta"},
                               .numerics = function_numerics,
                               .traits = OP_ELEMENTWISE,
                               .resolve = resolve_unary};

static graft_status broadcast_output(const graft_node *node, graft_dtype dtype,
                                     graft_reason *reason) {
    op_shape shape = {0};
    for (size_t i = 0; i < node->input_count; i++)
        OP_REQUIRE(graft_op_broadcast(&shape, node->inputs[i]->shape, node->inputs[i]->rank), NULL,
                   "shapes %s and %s do not broadcast",
                   graft_op_list_text(shape.sizes, (size_t)shape.rank).text,
                   OP_SHAPE_TEXT(node->inputs[i]));
    return graft_op_set_output(node, dtype, &shape, reason);
}

static const graft_attr_spec binary_specs[] = {
    {.name = "function",
     .type = GRAFT_ATTR_STRING,
     .required = true,
     .choices = binary_choices + 1},
};

static graft_status resolve_binary(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    const function_def *def = find_function(binary_functions, graft_attr_string(node, "function"));
    OP_TRY(graft_op_check_data(node, 0, def->types, reason));
    graft_op_put_string(resolved, "function", def->name, NULL);
    return broadcast_output(node, def->gives_bool ? GRAFT_BOOL : node->inputs[0]->dtype, reason);
}

const op_def graft_op_binary = {.name = "binary",
                                .reach = graft_op_reach_broadcast,
                                OP_INPUTS(2, 2),
                                OP_ATTRS(binary_specs),
                                .later_values = later_binary_choices + 1,
                                .numerics = function_numerics,
                                .traits = OP_ELEMENTWISE,
                                .resolve = resolve_binary};

static graft_status resolve_where(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    (void)resolved;
    OP_TRY(graft_op_check_type(node->inputs[0], "condition", OP_BOOLS, reason));
    OP_TRY(graft_op_check_data(node, 1, OP_ANY_TYPE, reason));
    return broadcast_output(node, node->inputs[1]->dtype, reason);
}

const op_def graft_op_where = {.name = "where",
                               .reach = graft_op_reach_broadcast,
                               OP_INPUTS(3, 3),
                               .data_input = 1,
                               .resolve = resolve_where};

static const graft_attr_spec cast_specs[] = {
    {.name = "to", .type = GRAFT_ATTR_STRING, .choices = "f32|f16|u8|i32|i64|bool|i8"},
};

static graft_status resolve_cast(const graft_node *node, op_resolved *resolved,
                                 graft_reason *reason) {
    (void)resolved;
    const graft_attr *to = graft_attr_find(node, "to");
    const graft_tensor *like = graft_node_input(node, 1);
    OP_REQUIRE(to->is_default == (like != NULL), "to",
               "give either the attribute to or a second input whose type to take");
    graft_dtype dtype = like ? like->dtype : graft_op_read_dtype(node, "to");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    return graft_op_set_output(node, dtype, &shape, reason);
}

static op_numerics cast_numerics(const graft_node *node) {
    graft_dtype from = node->inputs[0]->dtype;
    graft_dtype to = node->outputs[0]->dtype;
    if (!(GRAFT_BIT(to) & OP_FLOATS))
        return (op_numerics){OP_BOUNDS, {OP_STEP}};
    return (op_numerics){.range = GRAFT_BIT(from) & OP_INDICES           ? OP_COUNTS
                                  : from == GRAFT_F16 && to == GRAFT_F32 ? OP_WIDENS
                                                                         : OP_MOVES};
}

const op_def graft_op_cast = {.name = "cast",
                              .reach = graft_op_reach_broadcast,
                              OP_INPUTS(1, 2),
                              OP_ATTRS(cast_specs),
                              .numerics = cast_numerics,
                              .traits = OP_CONVERTS | OP_TAKES_A_TYPE,
                              .copies = graft_op_always,
                              .resolve = resolve_cast};
