#include "pool.h"

#include "../ops/plan.h"
#include "passes.h"
#include "share.h"

enum { AXES = 2, CHUNK = 16 };

typedef struct byte_pool {
    int8_shared shared; /* an item is a line of the output */
    const graft_tensor *x, *y;
    const int64_t *kernel, *stride, *padding;
} byte_pool;

/* Without dilation, every window holds some input. */
static bool takes_maxima(const graft_node *node) {
    return node_is(node, "pool") && node->inputs[0]->rank == 2 + AXES &&
           node->inputs[0]->shape[1] >= CHUNK && graft_element_count(node->outputs[0]) &&
           strcmp(graft_attr_string(node, "function"), "max") == 0 &&
           graft_attr_ints(node, "dilation")[0] == 1 && graft_attr_ints(node, "dilation")[1] == 1;
}

size_t int8_match_pool(const graft_step *step, size_t first) {
    const float largest_scale = 0x1p100F; /* which keeps every value finite */
    const graft_node *const *nodes = step->nodes + first;
    int8_unit from, to;
    if (nodes[0]->input_count == 0 || nodes[0]->inputs[0]->constant)
        return 0;
    if (takes_maxima(nodes[0]))
        return int8_is_byte(nodes[0]->inputs[0]->dtype);
    const bool undone = feeds_next_alone(step, first) && feeds_next_alone(step, first + 1) &&
                        takes_maxima(nodes[1]) &&
                        int8_constant_unit(nodes[0], "dequantize", &from) &&
                        int8_constant_unit(nodes[2], "quantize", &to) && from.scale == to.scale &&
                        from.zero == to.zero && to.scale < largest_scale &&
                        nodes[1]->inputs[0] == nodes[0]->outputs[0] &&
                        nodes[2]->inputs[0] == nodes[1]->outputs[0] &&
                        nodes[0]->inputs[0]->dtype == nodes[2]->outputs[0]->dtype;
    return undone ? 3 : 0;
}

static simd_range window_of(const byte_pool *pool, int axis, size_t output) {
    const int64_t first = (int64_t)output * pool->stride[axis] - pool->padding[axis];
    const int64_t end = first + pool->kernel[axis], size = pool->x->shape[2 + axis];
    return (simd_range){first < 0 ? 0 : first, end < size ? end : size};
}

/* Compilers make vectors of the loops over a chunk. `flip` makes the bytes unsigned. */
static inline __attribute__((always_inline)) void pool_chunk(const uint8_t *from,
                                                             const graft_tensor *x,
                                                             simd_range lines, simd_range pixels,
                                                             uint8_t *restrict to, size_t chunks) {
    enum { MOST_CHUNKS = 4 };
    const uint8_t flip = x->dtype == GRAFT_I8 ? INT8_SIGN : 0;
    uint8_t most[MOST_CHUNKS * CHUNK] = {0};
    for (size_t line = lines.first; line < lines.end; line++)
        for (size_t pixel = pixels.first; pixel < pixels.end; pixel++) {
            const uint8_t *bytes = from + line * x->strides[2] + pixel * x->strides[3];
            for (size_t i = 0; i < chunks * CHUNK; i++) {
                const uint8_t value = bytes[i] ^ flip;
                most[i] = value > most[i] ? value : most[i];
            }
        }
    for (size_t i = 0; i < chunks * CHUNK; i++)
        to[i] = most[i] ^ flip;
}

static void pool_line(const byte_pool *pool, size_t index) {
    const graft_tensor *x = pool->x, *y = pool->y;
    const size_t sample = index / y->shape[2], line = index % y->shape[2], channels = y->shape[1];
    const uint8_t *from = (const uint8_t *)x->data + sample * x->strides[0];
    uint8_t *to = (uint8_t *)y->data + sample * y->strides[0] + line * y->strides[2];
    const simd_range lines = window_of(pool, 0, line);
    for (int64_t pixel = 0; pixel < y->shape[3]; pixel++, to += y->strides[3]) {
        const simd_range pixels = window_of(pool, 1, pixel);
        size_t next = 0;
        for (; next + 4 * (size_t)CHUNK <= channels; next += 4 * (size_t)CHUNK)
            pool_chunk(from + next, x, lines, pixels, to + next, 4);
        for (; next < channels; next += CHUNK) {
            const size_t first = simd_min(next, channels - CHUNK);
            pool_chunk(from + first, x, lines, pixels, to + first, 1);
        }
    }
}

static void pool_lines(const void *pool, size_t first, size_t end, uint32_t worker) {
    (void)worker;
    for (size_t line = first; line < end; line++)
        pool_line(pool, line);
}

static graft_status run_pool(const simd_kernel *kernel, const graft_call *call,
                             graft_reason *reason) {
    (void)reason;
    int8_run_shares((const int8_shared *)kernel, call, pool_lines, kernel);
    return GRAFT_OK;
}

graft_status int8_prepare_pool(graft_step *step, graft_reason *reason) {
    byte_pool *pool = simd_new_kernel(step, sizeof *pool, (simd_kernel){run_pool}, reason);
    if (!pool)
        return GRAFT_OUT_OF_MEMORY;
    step->claimed = int8_match_pool(step, 0);
    const graft_node *node = step->nodes[step->claimed / 2];
    graft_tensor *ends[] = {step->nodes[0]->inputs[0], step->nodes[step->claimed - 1]->outputs[0]};
    for (int i = 0; i < 2; i++) {
        graft_set_layout(ends[i], GRAFT_LAYOUT_CHANNELS_LAST);
        ends[i]->flags |= GRAFT_TENSOR_STRIDED;
    }
    pool->x = ends[0];
    pool->y = ends[1];
    pool->kernel = graft_attr_ints(node, "kernel");
    pool->stride = graft_attr_ints(node, "stride");
    pool->padding = graft_attr_ints(node, "padding");
    const double bytes =
        (double)graft_element_count(pool->y) * (double)(pool->kernel[0] * pool->kernel[1]);
    int8_share(&pool->shared, step, pool->y->shape[0] * pool->y->shape[2], 2 * bytes / CHUNK);
    step->kernel_name = "int8 max pool";
    return GRAFT_OK;
}
