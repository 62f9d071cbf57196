#include "effect.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS = 64 };

static graft_status fail(graft_error *error, graft_status status, const char *cause) {
    snprintf(error->message, sizeof error->message, "%s", cause);
    return status;
}

/* Of the sizes that a port leaves open, a batch becomes 1 and any other `length`. */
static graft_binding bind_input(const graft_port *port, int64_t length) {
    graft_binding binding = {.size = sizeof binding, .name = port->name, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t chosen = axis == 0 && port->rank > 1 ? 1 : length;
        binding.shape[axis] = port->shape[axis] < 0 ? chosen : port->shape[axis];
    }
    return binding;
}

static bool is_mono(const graft_port *port) {
    int long_axes = 0;
    for (int axis = 0; axis < port->rank; axis++)
        long_axes += port->shape[axis] > 1;
    return port->dtype == GRAFT_F32 && port->bytes > 0 && long_axes <= 1;
}

static graft_status prepare(audio_effect *effect, graft_graph *graph, int64_t block,
                            graft_error *error) {
    size_t ports = effect->ports = graft_graph_input_count(graph);
    if (ports == 0 || ports > MOST_PORTS || ports != graft_graph_output_count(graph))
        return fail(error, GRAFT_UNSUPPORTED, "it needs 1 to 64 inputs, and an output for each");
    graft_binding bindings[MOST_PORTS] = {bind_input(graft_graph_input(graph, 0), block)};
    for (size_t i = 1; i < ports; i++) {
        bindings[i] = bind_input(graft_graph_input(graph, i), 1);
        bindings[i].state = graft_graph_output(graph, i)->name;
    }
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = ports,
                                      .backends = "cpu_simd,cpu_ref"};
    graft_status status = graft_executor_create(graph, &options, &effect->executor, error);
    if (status != GRAFT_OK)
        return status;

    for (size_t i = 0; i < ports; i++)
        if (graft_executor_output(effect->executor, i)->shape_varies)
            return fail(error, GRAFT_UNSUPPORTED, "data decides its shapes, so runs may allocate");
    const graft_port *in = graft_executor_input(effect->executor, 0);
    const graft_port *out = graft_executor_output(effect->executor, 0);
    if (!is_mono(in) || !is_mono(out) || in->bytes != out->bytes)
        return fail(error, GRAFT_UNSUPPORTED,
                    "its first input and output must be mono f32 sound, of the same length");

    effect->block = in->bytes / sizeof(float);
    effect->latency = (uint32_t)effect->block - 1;
    effect->in = malloc(in->bytes);
    effect->out = malloc(out->bytes);
    if (!effect->in || !effect->out)
        return fail(error, GRAFT_OUT_OF_MEMORY, "out of memory");
    effect_reset(effect);
    return GRAFT_OK;
}

graft_status effect_open(audio_effect *effect, graft_graph *graph, int64_t block,
                         graft_error *error) {
    *effect = (audio_effect){0};
    graft_status status = prepare(effect, graph, block, error);
    if (status != GRAFT_OK)
        effect_close(effect);
    return status;
}

void effect_close(audio_effect *effect) {
    graft_executor_destroy(effect->executor);
    free(effect->in);
    free(effect->out);
    *effect = (audio_effect){0};
}

/* graft_run would allocate if a backend failed, which graft_wait only reports. */
static graft_status run_block(audio_effect *effect, graft_error *error) {
    graft_input in[MOST_PORTS] = {{effect->in, .bytes = effect->block * sizeof(float)}};
    graft_output out[MOST_PORTS] = {{effect->out, .bytes = effect->block * sizeof(float)}};
    graft_status status =
        graft_submit(effect->executor, in, effect->ports, out, effect->ports, error);
    if (status == GRAFT_OK)
        status = graft_wait(effect->executor, error);
    for (size_t i = 0; status == GRAFT_OK && i < effect->block; i++)
        if (!isfinite(effect->out[i]))
            status = fail(error, GRAFT_INVALID, "it gave a sample that is infinite or NaN");
    return status;
}

graft_status effect_process(audio_effect *effect, const float *in, float *out, size_t samples,
                            graft_error *error) {
    graft_status status = GRAFT_OK;
    if (!effect->executor) {
        memmove(out, in, samples * sizeof *out);
        return status;
    }
    for (size_t i = 0; i < samples; i++) {
        effect->in[effect->filled++] = in[i];
        if (effect->filled == effect->block) {
            if (!effect->bypassed) {
                status = run_block(effect, error);
                effect->bypassed = status != GRAFT_OK;
            }
            if (effect->bypassed)
                memcpy(effect->out, effect->in, effect->block * sizeof *out);
            effect->filled = 0;
        }
        out[i] = effect->out[effect->filled];
    }
    return status;
}

void effect_reset(audio_effect *effect) {
    if (!effect->executor)
        return;
    graft_state_reset(effect->executor, NULL);
    memset(effect->out, 0, effect->block * sizeof *effect->out);
    effect->filled = 0;
    effect->bypassed = false;
}
