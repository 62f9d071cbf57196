/* Chooses a product's kernel and its tile, from the product's sizes and what the device reports. */
#ifndef VULKAN_TILING_H
#define VULKAN_TILING_H

#include "product.h"

typedef enum product_method {
    METHOD_DIRECT,
    METHOD_SHUFFLE, /* direct, by a subgroup whose lanes pass the weights around */
    METHOD_TILED,
    METHOD_COOPERATIVE,
    METHOD_DEPTHWISE
} product_method;

/* A workgroup is a grid of row_lanes by column_lanes invocations, `slices` times over. Each holds
 * the sums of `rows` rows by `quads` quads, which are four neighbouring columns. */
typedef struct tiling {
    product_method method;
    uint32_t row_lanes, column_lanes, rows, quads, slices;
    uint32_t depth;  /* the terms of one step through shared memory */
    uint32_t splits; /* workgroups that share one sum */
    vulkan_matrix_shape matrix;
    uint32_t subgroup_size, subgroups_down, subgroups_across;
} tiling;

static inline uint32_t tile_rows(const tiling *t) {
    return t->row_lanes * t->rows;
}

static inline uint32_t tile_columns(const tiling *t) {
    return t->column_lanes * t->quads * 4;
}

/* Its cores have few registers. */
bool is_mobile(const vulkan_features *features);

/* A guess, where the device does not tell. */
int64_t cores_of(const vulkan_features *features);

uint32_t tile_shared_bytes(const tiling *t);

/* The terms of the longest sum, with the inputs of each tap rounded up to whole quads. */
int64_t padded_terms(const product *p);

tiling choose_tiling(const vulkan_features *features, const product *p, bool direct_only,
                     int64_t most_splits);

tiling choose_depthwise_tiling(const vulkan_features *features, const product *p);

#endif
