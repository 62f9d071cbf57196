/* Graphs around one layer, on the statically linked plugin. */
#ifndef GRAFT_TESTS_LAYERS_H
#define GRAFT_TESTS_LAYERS_H

#include "support/support.h"
#include "vulkan/kernel.h"

typedef struct layer {
    const char *op, *dtype;
    const char *x, *w, *bias; /* shapes, as "1,3,8,8". `w` and `bias` may be NULL */
    const char *attrs;
    bool channels_last; /* x, of rank 4, is given and the result is wanted in that order */
    bool run_time;      /* w and the bias are not constants */
} layer;

/* With cpu_ref and vulkan, which runs no known-answer tests. Unless `pose` is NULL, it may change
 * what the device is said to have, and so which kernels are chosen. */
graft_runtime *layer_runtime(void (*pose)(vulkan_features *features));

/* The layer's node, named `layer`, and a leaky relu. */
graft_graph *layer_graph(graft_runtime *runtime, const layer *l);

/* Attention over [heads, queries or keys, depth] with an added mask. Its last product is `layer`.
 */
graft_graph *attention_graph(graft_runtime *runtime, const char *dtype, int heads, int queries,
                             int keys, int depth);

/* On vulkan alone. The inputs from `first_fixed` on are constants. */
graft_executor *layer_executor(graft_graph *graph, graft_executor_options options,
                               const test_tensors *inputs, size_t first_fixed);

/* The kernel of the step that runs `layer`. The caller frees it. */
char *layer_kernel(const graft_executor *executor);

#endif
