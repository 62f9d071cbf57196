/* A dispatch for each step, so that the whole GPU works on it. */
#include "reduce.h"
#include "rows.h"

extern const vulkan_shader vulkan_recurrent_shader;

enum { X, W, R, BIAS, LENGTHS, H0, C0, PEEPHOLES, INPUT_COUNT };
enum { SLOT_PEEPHOLES = LENGTHS + 1, SLOT_STATE, SLOT_Y, SLOT_C, SLOT_FAULT };
enum { START, RESET, STEP, FINISH };
enum { CELLS(CHOICE_CONSTANT, ) };
enum { STATE_PLANES = 3, ACTIVATION_COUNT = 3, LARGEST_TEAM = 32, MAX_STEPS = 1 << 16 };

typedef struct layer {
    struct {
        uint32_t phase, team, cell, type, inputs, hidden, batch;
        uint32_t reverse, linear_before_reset, input_forget, activations[ACTIVATION_COUNT];
        uint32_t optional_types[INPUT_COUNT - BIAS];
    } constants;
    struct {
        float alphas[QUAD], betas[QUAD], bound;
        uint32_t units, steps, step;
    } push;
    vulkan_binding state;
} layer;

static layer layer_of(const graft_node *node) {
    const graft_tensor *x = node->inputs[X];
    layer l = {
        .constants = {.cell = (uint32_t)CHOICE_OF(node, "cell", CELLS),
                      .type = x->dtype,
                      .inputs = (uint32_t)x->shape[2],
                      .hidden = (uint32_t)node->inputs[R]->shape[2],
                      .batch = (uint32_t)x->shape[1],
                      .reverse = strcmp(graft_attr_string(node, "direction"), "reverse") == 0,
                      .linear_before_reset = graft_attr_int(node, "linear_before_reset") != 0,
                      .input_forget = graft_attr_int(node, "input_forget") != 0,
                      .activations = {CHOICE_OF(node, "gate_activation", ACTIVATIONS),
                                      CHOICE_OF(node, "cell_activation", ACTIVATIONS),
                                      CHOICE_OF(node, "output_activation", ACTIVATIONS)}},
        .push = {.bound = (float)graft_attr_float(node, "clip"),
                 .units = (uint32_t)graft_element_count(node->outputs[1]),
                 .steps = (uint32_t)x->shape[0]}};
    for (size_t i = BIAS; i < INPUT_COUNT; i++)
        l.constants.optional_types[i - BIAS] = type_of(graft_node_input(node, i));
    for (int i = 0; i < ACTIVATION_COUNT; i++) {
        l.push.alphas[i] = (float)graft_attr_floats(node, "alpha")[i];
        l.push.betas[i] = (float)graft_attr_floats(node, "beta")[i];
    }
    return l;
}

static graft_status plan_phase(vulkan_kernel *kernel, layer *l, uint32_t phase) {
    const graft_node *node = first_node(kernel);
    vulkan_dispatch dispatch = {.shader = &vulkan_recurrent_shader,
                                CONSTANTS(l->constants),
                                PUSH(l->push),
                                .bindings[LENGTHS] = vulkan_read(graft_node_input(node, LENGTHS)),
                                .bindings[SLOT_STATE] = l->state};
    vulkan_binding *bindings = dispatch.bindings;
    bindings[SLOT_Y] = bindings[SLOT_C] = bindings[SLOT_FAULT] = vulkan_write(NULL);
    l->constants.phase = phase;
    l->constants.team = 1;
    if (phase == START) {
        bindings[X] = vulkan_read(graft_node_input(node, H0));
        bindings[W] = vulkan_read(graft_node_input(node, C0));
        if (bindings[LENGTHS].tensor)
            bindings[SLOT_FAULT] = vulkan_fault(kernel, "a length is out of range for the steps");
    } else if (phase == FINISH) {
        bindings[SLOT_Y] = vulkan_write(node->outputs[1]);
        bindings[SLOT_C] = vulkan_write(node->outputs[2]);
    } else {
        int64_t terms = (int64_t)l->constants.inputs + l->constants.hidden;
        for (size_t i = X; i <= BIAS; i++)
            bindings[i] = vulkan_read(graft_node_input(node, i));
        bindings[SLOT_PEEPHOLES] = vulkan_read(graft_node_input(node, PEEPHOLES));
        bindings[SLOT_Y] = vulkan_write(node->outputs[0]);
        l->constants.team = team_for(kernel, terms, LARGEST_TEAM);
        dispatch.work = QUAD * (uint64_t)terms / l->constants.team;
    }
    return launch(kernel, &dispatch, (int64_t)l->push.units * l->constants.team);
}

graft_status vulkan_prepare_recurrent(vulkan_kernel *kernel) {
    layer l = layer_of(first_node(kernel));
    if (l.push.steps > MAX_STEPS)
        return REFUSE(kernel, NULL, "the sequence has %u steps, and the kernel takes %d",
                      l.push.steps, MAX_STEPS);
    if ((int64_t)l.constants.inputs + l.constants.hidden > (int64_t)MAX_ROUNDS * LARGEST_TEAM)
        return REFUSE(kernel, NULL, "a gate sums more than the kernel's %d products",
                      MAX_ROUNDS * LARGEST_TEAM);
    l.state = vulkan_written(vulkan_workspace(kernel, STATE_PLANES * sizeof(float) * l.push.units));
    bool resets = l.constants.cell == CELL_GRU && !l.constants.linear_before_reset;
    graft_status status = plan_phase(kernel, &l, START);
    for (; l.push.step < l.push.steps && status == GRAFT_OK; l.push.step++) {
        if (resets)
            status = plan_phase(kernel, &l, RESET);
        if (status == GRAFT_OK)
            status = plan_phase(kernel, &l, STEP);
    }
    return status == GRAFT_OK ? plan_phase(kernel, &l, FINISH) : status;
}
