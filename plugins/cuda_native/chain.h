/* Builds the chain that ends a kernel: the first node's own last steps, such as a bias, and then as
 * many of the following elementwise nodes as fit. */
#ifndef CUDA_NATIVE_CHAIN_H
#define CUDA_NATIVE_CHAIN_H

#include "view.h"

/* A link before it is known which axes are the channels. */
typedef struct native_link {
    link_function function;
    bool swapped;
    float alpha, beta;
    graft_tensor operand; /* broadcasts to the output; no type if there is none */
    native_place place;
} native_link;

enum { MAX_OWN_LINKS = 5 };

typedef struct native_links {
    native_link at[MAX_OWN_LINKS];
    int count;
} native_links;

typedef struct native_chain {
    chain_args args;
    native_place places[SLOT_COUNT];
    int64_t rows, channels;
} native_chain;

/* Adds a link, and returns it. `operand` may be NULL. */
native_link *links_add(native_links *links, link_function function, graft_tensor *operand);

/* The same for an operand with one value for each channel of `y`. */
native_link *links_add_per_channel(native_links *links, link_function function,
                                   graft_tensor *operand, const graft_tensor *y);

/* Claims nodes, and picks the layout of the step's output. Inputs' layouts must be settled. */
void plan_chain(native_plan *plan, const native_links *own, uint32_t channel_axes,
                bool channels_last, native_chain *chain);

/* For a kernel whose own input has this stride between channels. */
octet_grid chain_grid(const native_chain *chain, uint32_t channel_stride);

/* Launches the chain on the sum of `parts` tensors that follow each other in `source`. */
void plan_chain_launch(native_plan *plan, native_chain *chain, matrix_view x, native_place source,
                       int64_t parts);

/* Plans a step that is nothing but links, applied to `x`. */
void plan_links(native_plan *plan, graft_tensor *x, const native_links *links);

#endif
