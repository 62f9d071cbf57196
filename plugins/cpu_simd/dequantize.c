#include "dequantize.h"

#include "ops/program.h"

enum { X, SCALE, ZERO, CHUNK = 256, BYTE_SHIFT = 128 };

static bool dequantizes_constants(const graft_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return false;
    return strcmp(node->op, "dequantize") == 0;
}

/* A matmul takes in only a bias that has one value for each column. */
static bool may_take(const graft_node *reader, size_t input) {
    const graft_tensor *tensor = reader->inputs[input];
    if (strcmp(reader->op, "gather") == 0)
        return input == 0;
    if (strcmp(reader->op, "matmul") == 0 && input == 2)
        return reader->inputs[1]->rank > 1 &&
               (!tensor->rank || graft_element_count(tensor) == tensor->shape[tensor->rank - 1]);
    return input > 0 && (strcmp(reader->op, "conv") == 0 || strcmp(reader->op, "matmul") == 0 ||
                         strcmp(reader->op, "recurrent") == 0);
}

/* Whether Winograd's method could save a convolution far more than it costs to widen and transform
 * the weights in every run. It must have many pixels, and windows that overlap. A line that is not
 * padded alike at both ends may be causal, which rules the method out. */
static bool has_work_to_save(const graft_node *conv) {
    enum { LEAST_PIXELS = 512, LEAST_CHANNELS = 8 };
    const graft_tensor *weights = conv->inputs[1];
    const graft_tensor *image =
        graft_attr_int(conv, "transposed") ? conv->inputs[0] : conv->outputs[0];
    const int64_t *padding = graft_attr_ints(conv, "padding");
    const int last = weights->rank - 1;
    return weights->shape[0] >= LEAST_CHANNELS && weights->shape[1] >= LEAST_CHANNELS &&
           graft_element_count(image) / image->shape[1] >= LEAST_PIXELS &&
           weights->shape[last] >= graft_attr_ints(conv, "stride")[last - 2] + 2 &&
           (last > 2 || (padding[0] && padding[0] == padding[1])) &&
           !(conv->outputs[0]->hints & GRAFT_HINT_EXACT);
}

/* conv/rules.c keeps that method from blurs and masked convolutions, but cannot see computed
 * weights. These are neither if their first filters have both signs and use every tap. */
static bool has_ordinary_weights(const simd_isa *isa, const graft_node *node) {
    const size_t count = graft_element_count(node->outputs[0]), taps = node->outputs[0]->strides[1];
    float values[CHUNK];
    const size_t seen = simd_min(count, CHUNK);
    bool positive = false, negative = false, used = true;
    simd_dequantize(isa, node, 0, seen, values);
    for (size_t tap = 0; used && tap < taps; tap++) {
        used = false;
        for (size_t at = tap; at < seen; at += taps) {
            positive |= values[at] > 0;
            negative |= values[at] < 0;
            used |= values[at] != 0;
        }
    }
    return used && positive && negative;
}

bool simd_widens_in_each_run(const simd_isa *isa, const graft_step *step, size_t first) {
    const graft_node *node = step->nodes[first];
    const graft_node *reader = step->nodes[simd_skip_dequantize(step, first)];
    return reader != node && strcmp(reader->op, "conv") == 0 &&
           reader->inputs[1] == node->outputs[0] && !simd_is_lean(step) &&
           has_work_to_save(reader) && has_ordinary_weights(isa, node);
}

size_t simd_skip_dequantize(const graft_step *step, size_t first) {
    size_t end = first;
    while (end < step->node_count && dequantizes_constants(step->nodes[end]))
        end++;
    if (end == first || end == step->node_count)
        return first;
    for (size_t i = first; i < end; i++)
        if (step->nodes[i]->outputs[0]->last_use != end)
            return first;
    const graft_node *reader = step->nodes[end];
    for (size_t i = 0; i < reader->input_count; i++)
        if (simd_find_writer(step, first, end, reader->inputs[i]) && !may_take(reader, i))
            return first;
    return end;
}

const graft_node *simd_find_writer(const graft_step *step, size_t first, size_t end,
                                   const graft_tensor *tensor) {
    for (size_t i = first; i < end; i++)
        if (step->nodes[i]->outputs[0] == tensor)
            return step->nodes[i];
    return NULL;
}

/* Reads `count` elements of a constant, `step` apart, or else repeats `absent`. */
static void read_floats(const simd_isa *isa, const graft_tensor *tensor, size_t first,
                        ptrdiff_t step, size_t count, float absent, float *to) {
    simd_block from = {(char *)&absent, GRAFT_F32, 0, 0};
    if (tensor)
        from = (simd_block){(char *)tensor->constant + first * graft_dtype_size(tensor->dtype),
                            tensor->dtype, 0, step};
    simd_block target = simd_dense_block(to, GRAFT_F32, count);
    isa->block->move(&target, &from, 1, count);
}

static bool has_one_scale(const graft_node *node) {
    const graft_tensor *scale = graft_node_input(node, SCALE);
    return !scale || graft_element_count(scale) == 1;
}

/* Elements whose scales are the same, or lie side by side. */
typedef struct scale_run {
    size_t first, count;
    ptrdiff_t step;
} scale_run;

static scale_run find_scales(const graft_node *node, size_t element) {
    if (has_one_scale(node))
        return (scale_run){0, SIZE_MAX, 0};
    const graft_tensor *x = node->inputs[X];
    size_t axis = graft_attr_int(node, "axis"), block = graft_attr_int(node, "block");
    size_t size = x->shape[axis], inner = x->strides[axis];
    size_t place = element / inner % size, within = element % inner;
    if (!block)
        return inner == 1 ? (scale_run){place, size - place, 1}
                          : (scale_run){place, inner - within, 0};
    size_t row = element / inner / size * simd_divide_up(size, block) + place / block;
    return inner == 1 ? (scale_run){row, simd_min(block - place % block, size - place), 0}
                      : (scale_run){row * inner + within, inner - within, 1};
}

void simd_dequantize(const simd_isa *isa, const graft_node *node, size_t first, size_t count,
                     float *to) {
    static const simd_instruction instruction = {SIMD_DEQUANTIZE, {X, SCALE, ZERO}, .result = X};
    float scales[CHUNK], zeros[CHUNK];
    for (size_t done = 0, taken; done < count; done += taken) {
        scale_run run = find_scales(node, first + done);
        taken = simd_min(simd_min(run.count, CHUNK), count - done);
        read_floats(isa, node->inputs[X], first + done, 1, taken, 0, to + done);
        read_floats(isa, graft_node_input(node, SCALE), run.first, run.step, taken, 1, scales);
        read_floats(isa, graft_node_input(node, ZERO), run.first, run.step, taken, 0, zeros);
        isa->program->execute(&instruction, (float *const[]){to + done, scales, zeros}, taken);
    }
}

graft_tensor *simd_dequantize_whole(const simd_isa *isa, const graft_node *node, graft_step *step) {
    size_t count = graft_element_count(node->outputs[0]);
    graft_tensor *tensor = step->allocate(step, sizeof *tensor + count * sizeof(float));
    if (!tensor)
        return NULL;
    *tensor = *node->outputs[0];
    tensor->dtype = GRAFT_F32;
    tensor->constant = tensor->data = tensor + 1;
    simd_dequantize(isa, node, 0, count, tensor->data);
    return tensor;
}

graft_dtype simd_small_dtype(const graft_node *node, int column_axis) {
    graft_dtype dtype = node->inputs[X]->dtype;
    if (dtype == GRAFT_I32 ||
        (!has_one_scale(node) &&
         (graft_attr_int(node, "block") || graft_attr_int(node, "axis") != column_axis)))
        return GRAFT_F32;
    return dtype == GRAFT_F16 ? GRAFT_F16 : GRAFT_I8;
}

void simd_copy_small(const simd_isa *isa, const graft_node *node, const small_columns *from,
                     void *to, size_t width) {
    const graft_tensor *x = node->inputs[X];
    simd_block source = {(char *)x->constant + from->first * graft_dtype_size(x->dtype), x->dtype,
                         from->term_step, from->column_step};
    simd_block target = simd_dense_block(to, x->dtype, width);
    isa->block->move(&target, &source, from->terms, from->columns);
    for (size_t term = 0; x->dtype == GRAFT_U8 && term < from->terms; term++)
        for (size_t column = 0; column < from->columns; column++)
            ((uint8_t *)to)[term * width + column] ^= BYTE_SHIFT;
}

void simd_small_scale(const simd_isa *isa, const graft_node *node, size_t place, float *scale,
                      float *zero) {
    place = has_one_scale(node) ? 0 : place;
    read_floats(isa, graft_node_input(node, SCALE), place, 1, 1, 1, scale);
    read_floats(isa, graft_node_input(node, ZERO), place, 1, 1, 0, zero);
    *zero -= node->inputs[X]->dtype == GRAFT_U8 ? BYTE_SHIFT : 0;
}

dequantize_key simd_dequantize_key(const graft_node *node) {
    if (!node)
        return (dequantize_key){0};
    const graft_tensor *scale = graft_node_input(node, SCALE), *zero = graft_node_input(node, ZERO);
    return (dequantize_key){1, scale ? scale->constant_id : 0, zero ? zero->constant_id : 0,
                            graft_attr_int(node, "axis"), graft_attr_int(node, "block")};
}
