/* Elementwise nodes between quantised values, as a few passes over rows that are in the cache. */
#ifndef SIMD_INT8_PASSES_H
#define SIMD_INT8_PASSES_H

#include "../../common/chain.h"
#include "../activation.h"
#include "int8.h"

enum { INT8_MOST_PASSES = 6 };

typedef enum int8_extent { INT8_ONE, INT8_PER_COLUMN, INT8_WHOLE, INT8_OTHER } int8_extent;

typedef struct int8_chain {
    int axis;             /* of the columns; every other axis counts rows */
    graft_tensor *result; /* of the last node taken */
    size_t end;           /* the index in the offer after that node */
    size_t count;
    int filled; /* how far the last pass has got in its order of operations */
    struct int8_link {
        simd_activation activation; /* applied before the pass */
        int8_pass pass;
        graft_tensor *operand;
        int8_extent extent;
    } links[INT8_MOST_PASSES];
} int8_chain;

static inline bool int8_is_byte(graft_dtype dtype) {
    return dtype == GRAFT_U8 || dtype == GRAFT_I8;
}

static inline int32_t int8_byte_at(const void *bytes, graft_dtype dtype, size_t index) {
    return dtype == GRAFT_I8 ? ((const int8_t *)bytes)[index] : ((const uint8_t *)bytes)[index];
}

/* Whether the node is a `quantize` or `dequantize`, as `op` says, between f32 and bytes. */
bool int8_converts(const graft_node *node, const char *op);

/* The same, with one constant scale that is positive and finite, and a constant zero point. */
bool int8_constant_unit(const graft_node *node, const char *op, int8_unit *unit);

/* How an operand broadcasts to the chain's result. */
int8_extent int8_extent_of(const int8_chain *chain, const graft_tensor *operand);

/* The offer's node at `index`, if there is one and nothing else reads the chain's result. */
const graft_node *int8_sole_reader(const int8_chain *chain, const graft_step *step, size_t index);

/* Appends an addition or a product. The chain must have room, and the operand must broadcast. */
void int8_add_operation(int8_chain *chain, int8_operation operation, graft_tensor *operand,
                        int8_unit unit);

/* Takes in a node that reads the result, if a pass can do it. `widens` is NULL, or the `dequantize`
 * node before it, which must give its other operand. The chain must have room. */
bool int8_take_node(int8_chain *chain, const graft_node *node, const graft_node *widens);

/* Takes in the nodes that follow, as far as passes can do them. */
void int8_extend_chain(int8_chain *chain, const graft_step *step);

/* Gives the result and the operands of its size a layout with dense columns. */
void int8_set_layouts(const int8_chain *chain);

/* Some rows and columns of the result, and of its operands. */
typedef struct int8_region {
    size_t row, rows, row_step, column, columns;
} int8_region;

/* Where a region lies in a tensor of the result's shape. */
int8_rows int8_rows_of(const int8_chain *chain, const graft_tensor *tensor,
                       const int8_region *region);

/* Runs the passes from `from` to the result, with the values between them in `tile`. */
void int8_run_chain(const simd_isas *isas, const int8_chain *chain, int8_rows from,
                    const int8_rows *tile, const int8_region *region);

#endif
