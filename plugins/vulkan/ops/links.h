/* What an elementwise node does to a value, as links of a chain. */
#ifndef VULKAN_OPS_LINKS_H
#define VULKAN_OPS_LINKS_H

#include "../kernel.h"
#include "codes.h"
#include "common/chain.h"

/* Replaces the running value by function(value, operand). */
typedef struct chain_link {
    uint32_t function;
    bool swapped;
    float alpha, beta;
    graft_tensor operand;   /* broadcasts to the output; with no type, the operand is alpha */
    graft_tensor *tensor;   /* what holds the operand: a node's tensor, */
    vulkan_binding binding; /* or else this, */
    uint32_t start;         /* from this element on */
} chain_link;

enum { MAX_OWN_LINKS = 5 };

typedef struct chain_links {
    chain_link at[MAX_OWN_LINKS];
    int count;
} chain_links;

/* Adds a link, and returns it. `operand` may be NULL. */
chain_link *links_add(chain_links *links, uint32_t function, graft_tensor *operand);

/* The same for an operand with one value for each channel of `y`. */
chain_link *links_add_per_channel(chain_links *links, uint32_t function, graft_tensor *operand,
                                  const graft_tensor *y);

/* How far apart planes of this shape lie, so that each begins with a whole vector. */
int64_t plane_stride(const graft_tensor *shape);

/* Adds a link whose operand is one of several such planes of f32. */
chain_link *links_add_plane(chain_links *links, uint32_t function, const graft_tensor *shape,
                            vulkan_binding planes, int plane);

/* None if the match is not arithmetic on floats. */
chain_links links_of(vulkan_kernel *kernel, elementwise_match match);

#endif
