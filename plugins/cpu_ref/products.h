/* What conv and matmul share. Each splits its output into blocks of one row, summed in double. */
#ifndef GRAFT_CPU_REF_PRODUCTS_H
#define GRAFT_CPU_REF_PRODUCTS_H

#include "ref.h"

enum {
    REF_BLOCK = 256,
    REF_UNROLL = 4,
    REF_SHARED_PRODUCTS = 1 << 18 /* below this, waking the workers costs more than it saves */
};

static inline int64_t ref_block_count(int64_t columns) {
    return (columns + REF_BLOCK - 1) / REF_BLOCK;
}

static inline ref_range ref_block(int64_t block, int64_t columns) {
    return (ref_range){block * REF_BLOCK, ref_clamp((block + 1) * REF_BLOCK, 0, columns)};
}

/* Room to widen the two factors, if they are f16. */
static inline double ref_factors_workspace(const graft_node *node) {
    int64_t count = graft_element_count(node->inputs[0]) + graft_element_count(node->inputs[1]);
    return node->inputs[0]->dtype == GRAFT_F16 ? (double)count * sizeof(float) : 0;
}

/* Float input 0 or 1, as f32. Widening is the first of two passes. */
static inline const float *ref_factor(const graft_node *node, size_t index,
                                      const graft_call *call) {
    const graft_tensor *factor = node->inputs[index];
    int64_t count = graft_element_count(factor);
    if (factor->dtype != GRAFT_F16 || count == 0)
        return factor->data;
    float *wide = ref_workspace(call);
    wide += index ? graft_element_count(node->inputs[0]) : 0;
    graft_call first = ref_pass(call, 0, 2);
    ref_range part = ref_part(&first, count);
    for (int64_t i = part.begin; i < part.end; i++)
        wide[i] = (float)ref_load(factor, i);
    return wide;
}

/* Adds `weight` times each of `count` values to as many sums. */
static inline void ref_accumulate(double *restrict sums, int64_t sum_step,
                                  const float *restrict values, int64_t value_step, int64_t count,
                                  double weight) {
    int64_t i = 0;
    /* The same as the loop below, in a form that compilers turn into vector code. */
    if (sum_step == 1 && value_step == 1)
        for (; i + REF_UNROLL <= count; i += REF_UNROLL)
            for (int j = 0; j < REF_UNROLL; j++)
                sums[i + j] += weight * values[i + j];
    for (; i < count; i++)
        sums[i * sum_step] += weight * values[i * value_step];
}

typedef struct ref_loop {
    graft_piece_fn *function;
    void *argument;
    size_t first;
} ref_loop;

static inline void ref_loop_piece(void *argument, size_t piece, uint32_t worker) {
    const ref_loop *loop = argument;
    loop->function(loop->argument, loop->first + piece, worker);
}

/* Does the call's part of the pieces. */
static inline void ref_for_each(const graft_call *call, int64_t pieces, double products,
                                graft_piece_fn *function, void *argument) {
    graft_call own = call->nodes[0]->inputs[0]->dtype == GRAFT_F16 ? ref_pass(call, 1, 2) : *call;
    ref_range part = ref_part(&own, pieces);
    ref_loop loop = {function, argument, (size_t)part.begin};
    size_t count = (size_t)(part.end - part.begin);
    if (count && products >= REF_SHARED_PRODUCTS)
        call->workers->parallel_for(call->workers, count, ref_loop_piece, &loop);
    else
        for (size_t piece = 0; piece < count; piece++)
            ref_loop_piece(&loop, piece, 0);
}

#endif
