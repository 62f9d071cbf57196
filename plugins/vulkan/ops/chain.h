/* Builds the chain that ends a kernel: the first node's own last steps, such as a bias, and then as
 * many of the following elementwise nodes as fit. A chain sees the output as a matrix: some axes
 * are its columns, and the others its rows. chain.glsl is the other side. */
#ifndef VULKAN_OPS_CHAIN_H
#define VULKAN_OPS_CHAIN_H

#include "links.h"

/* CHAIN_PUSH. Each tensor has a stride between columns, and three for the rows. */
typedef struct chain_args {
    uint32_t strides[CHAIN_BINDINGS][4];
    uint32_t columns;
} chain_args;

typedef struct vulkan_chain {
    chain_args args;
    uint32_t constants[CHAIN_CONSTANTS];
    vulkan_binding bindings[CHAIN_BINDINGS];
    int64_t rows, columns;
    graft_tensor *y;
    uint32_t x_form, x_strides[4]; /* of the `x` of plan_links */
} vulkan_chain;

/* Claims nodes, and picks the layout and float type of the step's output. The first node's inputs
 * must have their final types and layouts, and keep them. */
graft_status plan_chain(vulkan_kernel *kernel, const chain_links *own, uint32_t column_axes,
                        bool channels_last, vulkan_chain *chain);

/* The same for a kernel that itself does the nodes whose bits are in `claimed`. */
graft_status plan_chain_after(vulkan_kernel *kernel, uint32_t claimed, const chain_links *own,
                              uint32_t column_axes, bool channels_last, vulkan_chain *chain);

/* For a kernel that finishes columns from one that is no multiple of 4, or fewer than are left. */
void chain_forbid_vectors(vulkan_chain *chain);

/* Sets the first bindings, and the first of `constants`, which the dispatch is given. Unless it has
 * push constants, which must then begin with the chain's, it gets those too. */
void chain_attach(const vulkan_chain *chain, vulkan_dispatch *dispatch, uint32_t *constants);

/* Dispatches the chain on the sum of `parts` dense f32 matrices that follow each other. */
graft_status plan_chain_launch(vulkan_kernel *kernel, const vulkan_chain *chain,
                               vulkan_binding source, int64_t parts);

/* Plans a step that is nothing but links, applied to `x`. */
graft_status plan_links(vulkan_kernel *kernel, graft_tensor *x, const chain_links *links);

/* Copies floats of one shape between any strides and types. */
graft_status plan_conversion(vulkan_kernel *kernel, const graft_tensor *from,
                             const graft_tensor *to, vulkan_binding source, vulkan_binding target);

#endif
