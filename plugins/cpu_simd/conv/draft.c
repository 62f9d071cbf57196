#include "draft.h"

enum { HEADER_BYTES = 64 }; /* holds the block before, and keeps the alignment */

static void *allocate_in_draft(graft_step *step, size_t bytes) {
    conv_draft *draft = (conv_draft *)step;
    void **block = step->host->allocate(step->host, HEADER_BYTES + bytes);
    if (!block)
        return NULL;
    *block = draft->newest;
    draft->newest = block;
    return (char *)block + HEADER_BYTES;
}

void simd_begin_draft(conv_draft *draft, const graft_step *step) {
    *draft = (conv_draft){0};
    memcpy(&draft->step, step, simd_min(step->size, sizeof *step));
    draft->step.allocate = allocate_in_draft;
}

void simd_end_draft(conv_draft *draft) {
    while (draft->newest) {
        void **block = draft->newest;
        draft->newest = *block;
        draft->step.host->release(draft->step.host, block);
    }
}

/* Copies that follow each other in one block. Without the block they are only counted. */
typedef struct copier {
    char *block;
    size_t used;
} copier;

static void *copy_next(copier *to, const void *from, size_t bytes, size_t alignment) {
    if (!from)
        return NULL;
    const size_t first = simd_round_up(to->used, alignment);
    to->used = first + bytes;
    return to->block ? memcpy(to->block + first, from, bytes) : NULL;
}

#define COPY_ARRAY(to, array, count) copy_next(to, array, (count) * sizeof *(array), sizeof(void *))

static const float *copy_channels(copier *to, const conv_layer *layer, const float *values) {
    return copy_next(to, values, layer_channel_floats(layer) * sizeof *values,
                     LINE_FLOATS * sizeof *values);
}

static conv_layer *copy_layers(copier *to, const conv_layer *layers, size_t count) {
    conv_layer *copies = COPY_ARRAY(to, layers, count);
    for (size_t i = 0; i < count; i++) {
        conv_layer layer = layers[i];
        layer.finish.bias = copy_channels(to, &layer, layer.finish.bias);
        layer.finish.slope = copy_channels(to, &layer, layer.finish.slope);
        for (conv_axis *axis = layer.axes; axis < layer.axes + CONV_AXES; axis++)
            axis->phases = COPY_ARRAY(to, axis->phases, axis->phase_count);
        layer.source.prologue.ops =
            COPY_ARRAY(to, layer.source.prologue.ops, layer.source.prologue.count);
        layer.epilogue.ops = COPY_ARRAY(to, layer.epilogue.ops, layer.epilogue.count);
        if (copies)
            copies[i] = layer;
    }
    return copies;
}

conv_layer *simd_keep_layers(const conv_layer *layers, size_t count, graft_step *step) {
    copier counted = {0};
    copy_layers(&counted, layers, count);
    copier to = {step->allocate(step, counted.used), 0};
    return to.block ? copy_layers(&to, layers, count) : NULL;
}
