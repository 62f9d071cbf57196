#include "weights.h"

enum { QUANTIZED, SCALE, ZERO_POINT };

/* ---- Quantised constants ---- */

static bool dequantizes_constants(const graft_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant)
            return false;
    return node_is(node, "dequantize");
}

const graft_node *find_dequantize(const graft_step *step, size_t end, const graft_tensor *tensor) {
    for (size_t i = 0; i < end; i++)
        if (step->nodes[i]->outputs[0] == tensor)
            return step->nodes[i];
    return NULL;
}

size_t skip_dequantize(const graft_step *step) {
    size_t end = 0;
    while (end < step->node_count && dequantizes_constants(step->nodes[end]))
        end++;
    if (end == step->node_count)
        return 0;
    const graft_node *reader = step->nodes[end];
    for (size_t i = 0; i < end; i++) {
        const graft_tensor *value = step->nodes[i]->outputs[0];
        if (value->last_use != end || value->readers != GRAFT_BIT(end))
            return 0;
    }
    for (size_t i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] && reader->inputs[i]->view_of)
            return 0;
    bool is_product = node_is(reader, "conv") || node_is(reader, "matmul");
    return is_product && !find_dequantize(step, end, reader->inputs[0]) ? end : 0;
}

static double constant_at(const graft_tensor *tensor, int64_t index) {
    switch (tensor->dtype) {
    case GRAFT_F32:
        return ((const float *)tensor->constant)[index];
    case GRAFT_F16:
        return graft_f16_to_f32(((const uint16_t *)tensor->constant)[index]);
    case GRAFT_U8:
        return ((const uint8_t *)tensor->constant)[index];
    case GRAFT_I8:
        return ((const int8_t *)tensor->constant)[index];
    default:
        return ((const int32_t *)tensor->constant)[index];
    }
}

/* Floats that are known at prepare. */
typedef struct known_values {
    const graft_tensor *values, *scale, *zero_point;
    int64_t inner, size, block; /* where the scale varies; `size` is 0 if it does not */
    bool rounded;               /* to f16 */
} known_values;

static known_values values_of(const graft_tensor *tensor, const graft_node *dequantize) {
    if (!dequantize)
        return (known_values){.values = tensor};
    known_values known = {.values = dequantize->inputs[QUANTIZED],
                          .scale = graft_node_input(dequantize, SCALE),
                          .zero_point = graft_node_input(dequantize, ZERO_POINT),
                          .inner = 1,
                          .block = graft_attr_int(dequantize, "block"),
                          .rounded = tensor->dtype == GRAFT_F16};
    if (known.scale && graft_element_count(known.scale) > 1) {
        int axis = (int)graft_attr_int(dequantize, "axis");
        known.size = tensor->shape[axis];
        while (++axis < tensor->rank)
            known.inner *= tensor->shape[axis];
    }
    return known;
}

static float value_at(const known_values *known, int64_t index) {
    double value = constant_at(known->values, index);
    int64_t at = known->size ? index / known->inner % known->size : 0;
    if (known->size && known->block) {
        int64_t outer = index / known->inner / known->size;
        at = outer * vulkan_ceil_div(known->size, known->block) + at / known->block;
        at = at * known->inner + index % known->inner;
    }
    value -= known->zero_point ? constant_at(known->zero_point, at) : 0;
    value *= known->scale ? constant_at(known->scale, at) : 1;
    return known->rounded ? graft_f16_to_f32(graft_f32_to_f16((float)value)) : (float)value;
}

graft_status dequantize_operand(vulkan_kernel *kernel, size_t end, chain_link *link) {
    const graft_node *node = find_dequantize(kernel->step, end, link->tensor);
    if (!node)
        return GRAFT_OK;
    const known_values known = values_of(link->tensor, node);
    const size_t count = (size_t)graft_element_count(link->tensor);
    float *values = kernel->step->allocate(kernel->step, count * sizeof *values);
    if (!values)
        return graft_fail(kernel->reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the bias");
    for (size_t i = 0; i < count; i++)
        values[i] = value_at(&known, (int64_t)i);
    link->tensor = NULL;
    link->operand.dtype = GRAFT_F32;
    return vulkan_table(kernel, values, count * sizeof *values, &link->binding);
}

bool has_nonfinite_weight(const product *p) {
    const known_values known = values_of(p->w, p->dequantize);
    const int64_t count = has_constant_weights(p) ? graft_element_count(p->w) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(value_at(&known, i)))
            return true;
    return false;
}

/* ---- Packing ---- */

/* All that a pack depends on, besides the constant. */
typedef struct pack_key {
    int64_t matrices, groups, taps, inputs, columns, width, dtype;
    weight_strides from;
    int64_t inner, size, block, rounded;
    uint64_t scale_id, zero_point_id;
} pack_key;

typedef struct packing {
    pack_key key;
    known_values known;
    const graft_workers *workers;
    int64_t panel;
    char *memory;
} packing;

static void fill_panel(void *argument, size_t panel, uint32_t worker) {
    (void)worker;
    const packing *job = argument;
    const pack_key *key = &job->key;
    const size_t bytes = (size_t)job->panel * graft_dtype_size((graft_dtype)key->dtype);
    void *to = memset(job->memory + panel * bytes, 0, bytes);
    const int64_t first = (int64_t)panel * key->width, left = key->columns - first;
    const int64_t lines = key->matrices * key->groups * key->taps * key->inputs;
    for (int64_t line = 0; line < lines; line++) {
        const int64_t tap = line / key->inputs, group = tap / key->taps;
        int64_t from = group * key->from.group + tap % key->taps * key->from.tap +
                       line % key->inputs * key->from.input + first * key->from.column;
        for (int64_t i = 0; i < key->width && i < left; i++, from += key->from.column) {
            const float value = value_at(&job->known, from);
            if (key->dtype == GRAFT_F16)
                ((uint16_t *)to)[line * key->width + i] = graft_f32_to_f16(value);
            else
                ((float *)to)[line * key->width + i] = value;
        }
    }
}

static void fill_pack(void *argument, void *memory) {
    packing *job = argument;
    job->memory = memory;
    job->workers->parallel_for(job->workers, vulkan_ceil_div(job->key.columns, job->key.width),
                               fill_panel, job);
}

/* Unless another offered node reads it too, the constant needs no copy on the device. */
static void mark_packed(const graft_step *step, graft_tensor *constant) {
    size_t reads = 0;
    for (size_t n = 0; n < step->node_count; n++)
        for (size_t i = 0; i < step->nodes[n]->input_count; i++)
            reads += step->nodes[n]->inputs[i] == constant;
    if (reads == 1)
        constant->flags |= GRAFT_TENSOR_PACKED;
}

graft_status pack_weights(vulkan_kernel *kernel, const product *p, int64_t width,
                          placed_weights *placed) {
    graft_step *step = kernel->step;
    const known_values known = values_of(p->w, p->dequantize);
    const bool halves = p->w->dtype == GRAFT_F16 ||
                        (known.values->dtype == GRAFT_F16 && !known.scale && !known.zero_point);
    /* On a processor, widening a weight costs more than using it. */
    const graft_dtype dtype = halves && !kernel->features->is_cpu ? GRAFT_F16 : GRAFT_F32;
    const int64_t group = p->taps * p->inputs * width;
    const int64_t matrices =
        graft_element_count(p->w) / (p->groups * p->taps * p->inputs * p->columns);
    const size_t element = graft_dtype_size(dtype);
    const int64_t alignment = VULKAN_ALIGNMENT / sizeof(uint16_t);
    packing job = {.key = {matrices, p->groups, p->taps, p->inputs, p->columns, width, dtype,
                           p->w_strides, known.inner, known.size, known.block, known.rounded,
                           known.scale ? known.scale->constant_id : 0,
                           known.zero_point ? known.zero_point->constant_id : 0},
                   .known = known,
                   .workers = step->workers,
                   .panel = (matrices * p->groups * group + alignment - 1) / alignment * alignment};
    const uint64_t panel_bytes = (uint64_t)job.panel * element;
    const uint64_t bytes = panel_bytes * vulkan_ceil_div(p->columns, width);
    if (panel_bytes > kernel->features->max_range || bytes > SIZE_MAX / 2)
        return REFUSE(
            kernel, NULL, "the weights of %lld outputs take %llu bytes, and the device binds %zu",
            (long long)width, (unsigned long long)panel_bytes, kernel->features->max_range);
    *placed = (placed_weights){.dtype = dtype,
                               .strides = {group, 1, width, p->inputs * width},
                               .matrix = group,
                               .panel = job.panel};
    mark_packed(step, p->dequantize ? p->dequantize->inputs[QUANTIZED] : p->w);
    graft_status status = step->pack(step, known.values, &job.key, sizeof job.key, (size_t)bytes,
                                     fill_pack, &job, &placed->binding.buffer);
    return status == GRAFT_OK
               ? GRAFT_OK
               : graft_fail(kernel->reason, status, NULL, "no memory for %llu bytes of weights",
                            (unsigned long long)bytes);
}

graft_status reorder_weights(vulkan_kernel *kernel, const product *p, placed_weights *placed) {
    const weight_strides *w = &p->w_strides;
    const graft_tensor from = {.dtype = p->w->dtype,
                               .rank = 4,
                               .shape = {p->groups, p->taps, p->inputs, p->columns},
                               .strides = {w->group, w->tap, w->input, w->column}};
    graft_tensor to = from;
    graft_set_layout(&to, GRAFT_LAYOUT_PLAIN);
    const size_t bytes = (size_t)graft_element_count(&to) * graft_dtype_size(to.dtype);
    *placed = (placed_weights){.binding = vulkan_workspace(kernel, bytes),
                               .dtype = to.dtype,
                               .strides = {to.strides[0], 1, to.strides[2], to.strides[1]}};
    return plan_conversion(kernel, &from, &to, vulkan_read(p->w), vulkan_written(placed->binding));
}
