/* The generator of each op, and whole cases made from them. */
#ifndef GRAFT_CONFORM_GENERATORS_H
#define GRAFT_CONFORM_GENERATORS_H

#include "../common/suggest.h"
#include "builder.h"

enum { MAX_AXES = 3 }; /* of a convolution or a pool */

generator generate_conv, generate_pool, generate_matmul;
generator generate_unary, generate_binary, generate_where, generate_cast;
generator generate_reduce, generate_argmax, generate_softmax;
generator generate_batch_norm, generate_group_norm, generate_layer_norm;
generator generate_resize, generate_pad, generate_depth_to_space, generate_space_to_depth;
generator generate_transpose, generate_concat, generate_slice, generate_gather;
generator generate_tile, generate_expand, generate_range, generate_convert;
generator generate_recurrent, generate_cumsum, generate_dft;
generator generate_grid_sample, generate_roi_align, generate_random;
generator generate_scatter, generate_top_k, generate_nonzero, generate_non_max_suppression;
generator generate_quantize, generate_dequantize;

typedef struct op_generator {
    const char *op;
    generator *generate;
    int edge_cases; /* how many tiny cases each row gets before the sweep */
    int weight;     /* its share of the sweep */
    int run_odds;   /* the percentage of its cases in which other nodes follow */
} op_generator;

/* NULL for a custom op. */
const op_generator *generator_find(const char *op);
suggestion generator_nearest(const char *op);

/* At times puts nodes between `x` and the node under test. They keep batch and channels. */
int add_prologue(builder *b, int x);

/* Builds `b->graph` from a recipe. False if it gives no case that the table admits. */
bool build_case(builder *b, recipe *plan);

/* Convolutions that have broken other runtimes, each in several types, layouts and kinds of
 * weights. Returns why the one at `index` is hard, or NULL past the last. */
const char *hard_case(size_t index, recipe *plan);

#endif
