/* Turns a run of unary, binary, where, cast, quantize and dequantize nodes into one program. */
#include "../../common/chain.h"
#include "integer.h"
#include "ops.h"

enum { MAX_INPUTS = 3, MAX_NODE_VALUES = MAX_INPUTS + 3 };

typedef struct chain {
    graft_step *step;
    simd_program *program;
    const graft_tensor *tensors[SIMD_MAX_VALUES]; /* what each value is, where it is a tensor */
    graft_layout layout;
} chain;

static bool fills_space(const graft_tensor *tensor, const simd_space *space) {
    return tensor->rank == space->rank &&
           memcmp(tensor->shape, space->shape, tensor->rank * sizeof *tensor->shape) == 0;
}

static int find_value(const chain *nodes, const graft_tensor *tensor) {
    for (int value = nodes->program->value_count - 1; value >= 0; value--)
        if (nodes->tensors[value] == tensor)
            return value;
    return -1;
}

static simd_value value_of(chain *nodes, const graft_tensor *tensor) {
    int found = find_value(nodes, tensor);
    if (found >= 0)
        return found;
    simd_program *program = nodes->program;
    simd_view view = simd_view_of(tensor, program->space.rank);
    simd_value value = simd_load(program, &view);
    nodes->tensors[value] = tensor;
    if (tensor->layout != GRAFT_LAYOUT_PLAIN && fills_space(tensor, &program->space))
        nodes->layout = tensor->layout;
    return value;
}

/* A power of 2 or 3, as in written-out norms and GELUs, needs no call to powf. Else 0. */
static int small_power(const graft_tensor *exponent) {
    if (!exponent->constant || graft_element_count(exponent) != 1)
        return 0;
    float value = exponent->dtype == GRAFT_F32
                      ? *(const float *)exponent->constant
                      : graft_f16_to_f32(*(const uint16_t *)exponent->constant);
    return value == 2 ? 2 : value == 3 ? 3 : 0;
}

static simd_value emit_binary(chain *nodes, const graft_node *node, simd_value a) {
    simd_program *program = nodes->program;
    simd_operation operation = CHOICE_OF(node, "function", SIMD_BINARY_OPERATIONS);
    int power = operation == SIMD_POW ? small_power(node->inputs[1]) : 0;
    if (power == 0)
        return simd_emit_binary(program, operation, a, value_of(nodes, node->inputs[1]));
    simd_value square = simd_emit_binary(program, SIMD_MUL, a, a);
    return power == 2 ? square : simd_emit_binary(program, SIMD_MUL, square, a);
}

static bool is_quantization(const graft_node *node) {
    return node_is(node, "quantize") || node_is(node, "dequantize");
}

static bool has_blocks(const graft_node *node) {
    return is_quantization(node) && graft_attr_int(node, "block") > 0;
}

/* A scale or a zero point, over the output's space. With blocks, its axis counts those. */
static simd_view parameter_view(const graft_node *node, const graft_tensor *parameter) {
    if (has_blocks(node))
        return simd_view_of(parameter, parameter->rank);
    simd_view view = {parameter, .dtype = parameter->dtype};
    view.step[graft_attr_int(node, "axis")] = graft_element_count(parameter) > 1;
    return view;
}

static simd_value emit_quantization(simd_program *program, const graft_node *node, simd_value x,
                                    const simd_view parameters[2]) {
    if (!graft_node_input(node, 1))
        return simd_emit_function(program, SIMD_IDENTITY, x);
    simd_value zero_point = simd_load(program, &parameters[1]);
    float low = node->outputs[0]->dtype == GRAFT_I8 ? INT8_MIN : 0;
    return simd_emit(program,
                     (simd_instruction){node_is(node, "quantize") ? SIMD_QUANTIZE : SIMD_DEQUANTIZE,
                                        {x, simd_load(program, &parameters[0]), zero_point},
                                        .activation = {0, low, low + UINT8_MAX}});
}

static void find_parameters(const graft_node *node, simd_view parameters[2]) {
    for (int i = 0; i < 2; i++) {
        const graft_tensor *given = graft_node_input(node, i + 1);
        parameters[i] = given ? parameter_view(node, given) : simd_zero_view();
    }
}

/* Adds a program for `count` blocks of `length`, from block `first` on. A further axis of its space
 * runs along a block. */
static void add_blocks(simd_plan *plan, const graft_node *node, int64_t first, int64_t count,
                       int64_t length) {
    const graft_tensor *y = node->outputs[0];
    const int64_t axis = graft_attr_int(node, "axis"), block = graft_attr_int(node, "block");
    simd_program program = {.space = simd_space_of(y)};
    program.space.shape[axis] = count;
    program.space.shape[program.space.rank++] = length;
    simd_view ends[] = {simd_view_of(node->inputs[0], y->rank), simd_view_of(y, y->rank)};
    simd_view parameters[2];
    find_parameters(node, parameters);
    for (int i = 0; i < 2; i++) {
        ends[i].start[axis] = first * block;
        ends[i].step[axis] = count > 1 ? block : 0;
        ends[i].axis[y->rank] = axis;
        ends[i].step[y->rank] = 1;
        parameters[i].start[axis] = first;
    }
    simd_store(&program, &ends[1],
               emit_quantization(&program, node, simd_load(&program, &ends[0]), parameters));
    if (count && length)
        simd_add_program(plan, &program);
}

static simd_value emit_node(chain *nodes, const graft_node *node) {
    simd_program *program = nodes->program;
    simd_instruction instruction = {SIMD_ACTIVATE, .operands = {value_of(nodes, node->inputs[0])}};
    if (node_is(node, "binary"))
        return emit_binary(nodes, node, instruction.operands[0]);
    if (is_quantization(node)) {
        simd_view parameters[2];
        find_parameters(node, parameters);
        return emit_quantization(program, node, instruction.operands[0], parameters);
    }
    if (node_is(node, "where")) {
        instruction.operation = SIMD_SELECT;
        for (size_t i = 1; i < MAX_INPUTS; i++)
            instruction.operands[i] = value_of(nodes, node->inputs[i]);
    }
    /* What is left is an activation, `not`, or a cast, which the load and the store do. */
    if (node_is(node, "unary") && !simd_activation_of(node, &instruction.activation))
        return simd_emit_affine(program, instruction.operands[0], -1, 1);
    return simd_emit(program, instruction);
}

static bool reads_parameter_from(const chain *nodes, const graft_node *node) {
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && find_value(nodes, node->inputs[i]) >= 0)
            return true;
    return false;
}

static bool can_follow(const chain *nodes, const graft_node *node) {
    const simd_program *program = nodes->program;
    const graft_step *step = nodes->step;
    const graft_node *last = step->nodes[step->claimed - 1];
    const elementwise_op op = elementwise_op_of(node);
    /* A scale is read from memory, so it cannot be a value of the chain. */
    bool elementwise =
        is_quantization(node)
            ? !has_blocks(node) && !reads_parameter_from(nodes, node)
            : op != ELEMENTWISE_NONE && op != ELEMENTWISE_BATCH_NORM && !simd_needs_integers(node);
    /* A value is still a float until it is stored, so one that a store would round ends the run. */
    bool exact = simd_is_float(last->outputs[0]->dtype) || node_is(last, "binary") ||
                 node_is(last, "unary") || node_is(last, "quantize");
    size_t views = program->view_count + MAX_INPUTS + 1;
    for (size_t i = 0; i < step->claimed; i++)
        views += outlives_claim(step, i, step->claimed + 1);
    if (!elementwise || !exact || !fills_space(node->outputs[0], &program->space) ||
        views > SIMD_MAX_VIEWS || program->value_count + MAX_NODE_VALUES > SIMD_MAX_VALUES)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && find_value(nodes, node->inputs[i]) >= 0)
            return true;
    return false;
}

static void fuse_and_add(simd_plan *plan, chain *nodes, simd_value value) {
    graft_step *step = plan->step;
    simd_program *program = nodes->program;
    nodes->tensors[value] = step->nodes[0]->outputs[0];
    while (step->claimed < step->node_count && can_follow(nodes, step->nodes[step->claimed])) {
        /* Rounded as if it had been stored, so that fusing changes no result. */
        const graft_tensor *last = nodes->tensors[value];
        if (last->dtype == GRAFT_F16)
            nodes->tensors[simd_emit(
                program, (simd_instruction){SIMD_ROUND_TO_F16, .operands = {value}})] = last;
        const graft_node *node = step->nodes[step->claimed++];
        value = emit_node(nodes, node);
        nodes->tensors[value] = node->outputs[0];
    }
    for (size_t i = 0; i < step->claimed; i++) {
        graft_tensor *output = step->nodes[i]->outputs[0];
        if (!outlives_claim(step, i, step->claimed))
            continue;
        simd_choose_layout(output, nodes->layout);
        simd_view view = simd_view_of(output, output->rank);
        simd_store(program, &view, find_value(nodes, output));
    }
    simd_add_program(plan, program);
}

void simd_fuse_and_add(simd_plan *plan, simd_program *program, simd_value value,
                       graft_layout layout) {
    fuse_and_add(plan, &(chain){plan->step, program, .layout = layout}, value);
}

/* Not inlined, so that the stack never holds two programs. */
static __attribute__((noinline)) void add_chain(simd_plan *plan, const graft_node *node) {
    simd_program program = {.space = simd_space_of(node->outputs[0])};
    chain nodes = {plan->step, &program, .layout = GRAFT_LAYOUT_PLAIN};
    fuse_and_add(plan, &nodes, emit_node(&nodes, node));
}

void simd_plan_elementwise(simd_plan *plan, const graft_node *node) {
    /* A cast that does not give a float fuses with nothing, and may not be exact in one. */
    if (node_is(node, "cast") && !simd_is_float(node->outputs[0]->dtype)) {
        simd_plan_expand(plan, node);
        return;
    }
    plan->step->kernel_name = "elementwise";
    if (simd_needs_integers(node)) {
        simd_plan_integer_elementwise(plan, node);
    } else if (has_blocks(node)) {
        int64_t size = node->outputs[0]->shape[graft_attr_int(node, "axis")];
        int64_t block = graft_attr_int(node, "block");
        add_blocks(plan, node, 0, size / block, block);
        add_blocks(plan, node, size / block, 1, size % block);
    } else {
        add_chain(plan, node);
    }
}
