/* Stores large weights as f16 or int8. Each keeps its name, as the output of a dequantize node. */
#include "lowering.h"

#include <graft/half.h>
#include <math.h>

/* Below these, a scale for each channel saves little, and the error is at its largest. */
enum { LEAST_COUNT = 1024, LEAST_PER_CHANNEL = 16, I8_MOST = 127, NO_AXIS = -1, ANY_AXIS = -2 };

#define F16_MOST 65504.0F
#define F16_LEAST_PEAK 0x1p-10F /* leaves 14 bits above f16's smallest number */

/* The axis of a weight along which its reader's outputs lie, or NO_AXIS if the reader would turn
 * it back into floats in every run. */
static int channel_axis(const onnx_graph *graph, const onnx_node *node, size_t slot, int rank) {
    if (strcmp(node->op, "conv") == 0 && slot == 1)
        return onnx_find_in_attributes(graph, node, "\"transposed\": true") ? 1 : 0;
    if (strcmp(node->op, "matmul") == 0 && slot == 0)
        return rank - (onnx_find_in_attributes(graph, node, "\"transpose_a\": true") ? 1 : 2);
    if (strcmp(node->op, "matmul") == 0 && slot == 1)
        return rank - (onnx_find_in_attributes(graph, node, "\"transpose_b\": true") ? 2 : 1);
    if ((strcmp(node->op, "gather") == 0 && slot == 0) ||
        (strcmp(node->op, "transpose") == 0 && rank == 2))
        return 0;
    return strcmp(node->op, "identity") == 0 || strcmp(node->op, "shape") == 0 ? ANY_AXIS : NO_AXIS;
}

static bool is_large(const onnx_value *value) {
    return value && value->constant && !value->listed && onnx_type_of(value->type)->is_float &&
           value->known->rank >= 2 && value->known->count >= LEAST_COUNT;
}

/* Maps each large constant to the axis that its first reader wants, unless any wants none. */
static void find_axes(onnx_graph *graph, onnx_names *axes) {
    for (const onnx_node *node = graph->first_node; node; node = node->next) {
        for (size_t i = onnx_is_live(graph, node) ? node->input_count : 0; i-- > 0;) {
            const onnx_value *value = node->inputs[i];
            if (!is_large(value))
                continue;
            int wanted = channel_axis(graph, node, i, (int)value->known->rank);
            int *axis = onnx_names_find(axes, value->name);
            if (!axis && (axis = onnx_allocate(&graph->job, 1, sizeof *axis))) {
                *axis = wanted;
                onnx_names_add(&graph->job, axes, value->name, axis);
            }
            if (axis && (*axis == ANY_AXIS || wanted == NO_AXIS))
                *axis = wanted;
        }
    }
}

/* A tensor whose elements the caller fills in. */
static onnx_tensor *new_tensor(onnx_job *job, onnx_type type, const int64_t *shape, size_t rank,
                               size_t count) {
    onnx_tensor *tensor = onnx_allocate(job, 1, sizeof *tensor);
    size_t size = onnx_type_of(type)->size;
    const uint8_t *data = onnx_allocate(job, count, size);
    if (!data)
        return NULL;
    *tensor = (onnx_tensor){type, rank, shape, count, count * size, data, .is_weight = true};
    return tensor;
}

/* The largest magnitude, or infinity if an element is not finite. */
static float peak_of(const onnx_tensor *tensor) {
    float peak = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        float element = onnx_tensor_float(tensor, i);
        peak = isfinite(element) ? fmaxf(peak, fabsf(element)) : INFINITY;
    }
    return peak;
}

static const onnx_tensor *as_f16(onnx_job *job, const onnx_tensor *from) {
    onnx_tensor *to = new_tensor(job, ONNX_F16, from->shape, from->rank, from->count);
    for (size_t i = 0; to && i < from->count; i++)
        ((uint16_t *)to->data)[i] = graft_f32_to_f16(onnx_tensor_float(from, i));
    return to;
}

/* The elements of one channel that lie together. */
static size_t run_length(const onnx_tensor *tensor, int axis) {
    size_t length = 1;
    for (size_t i = (size_t)axis + 1; i < tensor->rank; i++)
        length *= (size_t)tensor->shape[i];
    return length;
}

/* Each channel's peak becomes 127, or a little less where the scale is rounded up to an f16. */
static const onnx_tensor *scales_of(onnx_job *job, const onnx_tensor *from, int axis, bool half) {
    size_t channels = (size_t)from->shape[axis];
    size_t length = run_length(from, axis);
    onnx_tensor *wide = new_tensor(job, ONNX_F32, from->shape + axis, 1, channels);
    if (!wide)
        return NULL;
    float *scales = (float *)wide->data;
    for (size_t i = 0; i < from->count; i++) {
        float *scale = &scales[i / length % channels];
        *scale = fmaxf(*scale, fabsf(onnx_tensor_float(from, i)) / I8_MOST);
    }
    for (size_t i = 0; i < channels; i++) {
        uint16_t rounded = graft_f32_to_f16(scales[i]);
        if (half)
            scales[i] = graft_f16_to_f32(rounded + (graft_f16_to_f32(rounded) < scales[i]));
        scales[i] = scales[i] > 0 ? scales[i] : 1;
    }
    return half ? as_f16(job, wide) : wide;
}

static const onnx_tensor *as_i8(onnx_job *job, const onnx_tensor *from, const onnx_tensor *scales,
                                int axis) {
    size_t length = run_length(from, axis);
    onnx_tensor *to = new_tensor(job, ONNX_I8, from->shape, from->rank, from->count);
    for (size_t i = 0; to && i < from->count; i++) {
        float steps =
            onnx_tensor_float(from, i) / onnx_tensor_float(scales, i / length % scales->count);
        ((int8_t *)to->data)[i] = (int8_t)fmaxf(-I8_MOST, fminf(I8_MOST, rintf(steps)));
    }
    return to;
}

static onnx_value *add_constant(onnx_graph *graph, const onnx_value *weight, const char *role,
                                const onnx_tensor *tensor) {
    onnx_value *value = onnx_add_value(graph, onnx_join(graph, weight->name, role));
    if (value)
        *value = (onnx_value){value->name, tensor->type, tensor, .constant = true};
    return value;
}

/* `scales` may be NULL. */
static void replace(onnx_graph *graph, onnx_value *weight, const onnx_tensor *small,
                    const onnx_tensor *scales, int axis) {
    static const Onnx__Node none = ONNX__NODE__INIT;
    static const lowering_rule rule = {0};
    lowering l = {.graph = graph, .proto = &none, .rule = &rule};
    l.name = onnx_join(graph, weight->name, "dequantize");
    onnx_node *previous = graph->last_node;
    emit(&l, "dequantize", add_constant(graph, weight, scales ? "int8" : "f16", small),
         scales ? add_constant(graph, weight, "scale", scales) : NULL);
    if (scales)
        emit_int(&l, "axis", axis);
    if (graph->job.status != GRAFT_OK)
        return;
    l.node->outputs[0] = weight;
    weight->constant = false;
    emit_names(&l, previous);
    /* It goes before its readers. */
    l.node->next = graph->first_node;
    graph->first_node = l.node;
    graph->last_node = previous;
    previous->next = NULL;
}

static void shrink(onnx_graph *graph, onnx_value *weight, const onnx_tensor *loaded, int axis) {
    onnx_job *job = &graph->job;
    float peak = peak_of(loaded);
    if (graph->options->weight_type == GRAFT_F16) {
        const onnx_tensor *small =
            weight->type != ONNX_F16 && peak <= F16_MOST && (peak >= F16_LEAST_PEAK || peak == 0)
                ? as_f16(job, loaded)
                : NULL;
        if (small)
            replace(graph, weight, small, NULL, 0);
    } else if (isfinite(peak) && loaded->count / (size_t)loaded->shape[axis] >= LEAST_PER_CHANNEL) {
        const onnx_tensor *scales = scales_of(job, loaded, axis, weight->type == ONNX_F16);
        const onnx_tensor *small = scales ? as_i8(job, loaded, scales, axis) : NULL;
        if (small)
            replace(graph, weight, small, scales, axis);
    }
}

void onnx_shrink_weights(onnx_graph *graph) {
    onnx_job *job = &graph->job;
    onnx_names axes = {0};
    onnx_mark_live(graph, graph->outputs, graph->output_count);
    find_axes(graph, &axes);
    for (onnx_value *value = graph->first_constant; value; value = value->next_constant) {
        const int *axis = is_large(value) ? onnx_names_find(&axes, value->name) : NULL;
        uint8_t *data = axis && *axis >= 0 ? onnx_allocate_apart(job, value->known->bytes) : NULL;
        if (!data)
            continue;
        onnx_tensor loaded = *value->known;
        loaded.data = data;
        if (onnx_tensor_copy(job, &graph->file, value->known, data))
            shrink(graph, value, &loaded, *axis);
        job->host->release(job->host, data);
    }
}
