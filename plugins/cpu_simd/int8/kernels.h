/* The micro-kernels of quantised layers. They have instruction sets of their own, since processors
 * with the same float instructions differ in those for bytes.
 *
 * A word is 32 bits of inputs: four bytes, or two bytes widened to 16 bits. One instruction
 * multiplies a word by as many weights, and adds the products to a lane's sum. */
#ifndef SIMD_INT8_KERNELS_H
#define SIMD_INT8_KERNELS_H

#include "../simd.h"

enum { INT8_WORD = 4, INT8_SIGN = 0x80, INT8_NO_TERM = -1 };

/* Sums are scaled this many rows at a time, which every tile of the kernels divides. */
enum { INT8_TILE_ROWS = 48 };

/* Rows of bytes or floats. Strides count elements, and may be zero. */
typedef struct int8_rows {
    void *data;
    graft_dtype dtype;
    size_t row_stride, column_stride;
} int8_rows;

/* The weights of some columns, as the model holds them. */
typedef struct int8_weights {
    const uint8_t *data;
    const ptrdiff_t *terms; /* the offset of each term of each word, or INT8_NO_TERM */
    size_t words, columns, column_stride;
    uint8_t flip; /* makes them signed */
} int8_weights;

/* Rows of inputs times a panel of weights. A row is made of runs of words. Offsets count bytes. */
typedef struct int8_product {
    const uint8_t *inputs;
    const uint32_t *row_starts, *run_starts;
    size_t rows, runs, run_words;
    const int8_t *panel;  /* [word][column][term] */
    size_t vectors;       /* of columns */
    uintptr_t next_panel; /* an address to prefetch from, meanwhile */
} int8_product;

/* What turns sums of bytes into results. Each array has a value for every column. */
typedef struct int8_scaling {
    const int32_t *offsets;      /* added to the sums */
    const int32_t *weight_sums;  /* subtracted, times `input_zero` */
    const int32_t *weight_zeros; /* subtracted, times `input_sums` */
    /* NULL, or like the sums if `sums_by_column`, or else one vector for each row. */
    const int32_t *input_sums;
    bool sums_by_column;
    int32_t input_zero;
    const float *scales, *shifts; /* multiplied, and then added */
    float low, high;
    bool rounds; /* and then adds `zero` */
    int32_t zero;
    /* No input sums or shifts, scales of at most 1/2, and no clipping but that of the bytes. */
    bool only_saturates;
} int8_scaling;

/* One scale and zero point for a whole tensor. */
typedef struct int8_unit {
    float scale, zero;
} int8_unit;

typedef enum int8_operation { INT8_KEEP, INT8_ADD, INT8_MULTIPLY } int8_operation;

/* Dequantises, applies the operation, clips and quantises, in that order. */
typedef struct int8_pass {
    int8_unit from, operand, to;
    int8_operation operation;
    float low, high;
    bool quantizes;
    float lowest; /* of the quantised type */
} int8_pass;

/* Dense rows of floats, times bytes that lie column by column. A block is whole vectors. */
typedef struct int8_block_product {
    const float *inputs;
    const uint8_t *weights, *zeros; /* the zero points may be NULL */
    bool is_signed;
    const float *scales, *bias; /* the bias may be NULL */
    float *results;
    size_t rows, depth, columns, block;
} int8_block_product;

typedef struct int8_range {
    float least, most;
} int8_range;

typedef struct int8_kernels {
    const char *name;
    size_t lanes, terms;    /* of a vector, and of a word */
    size_t panel_vectors;   /* the most that `multiply` takes */
    graft_dtype input_type; /* u8 or i8: what `stage` turns bytes into */

    /* Copies bytes as the terms of words, with a row every `pitch` terms. */
    void (*stage)(uint8_t *to, size_t pitch, const int8_rows *from, size_t rows, size_t columns);
    /* Writes a panel, and the sum of each of its columns. */
    void (*pack)(const int8_weights *from, size_t vectors, int8_t *panel, int32_t *sums);
    /* Writes `vectors` vectors of sums for each row. */
    void (*multiply)(const int8_product *product, int32_t *sums);
    /* For depthwise layers: stages at most `terms` vectors of columns, as one vector for each row
     * and in an order of its own. */
    void (*stage_lanes)(uint8_t *to, const int8_rows *from, size_t rows, size_t columns);
    /* As `multiply` on such rows, with `terms` vectors, where each column has inputs of its own.
     * `run_starts` has an entry for each term of each run, and a run is one word. */
    void (*multiply_lanes)(const int8_product *product, int32_t *sums);
    /* The columns of `to` are dense. It may be the sums themselves, as f32. */
    void (*scale)(const int8_scaling *scaling, const int32_t *sums, size_t pitch,
                  const int8_rows *to, size_t rows, size_t columns);
    /* Columns are dense, but the operand's may have a stride of zero. `to` may be `from`. */
    void (*apply)(const int8_pass *pass, const int8_rows *from, const int8_rows *operand,
                  const int8_rows *to, size_t rows, size_t columns);
    /* The range of the floats and of zero. Both ends are NaN if a float is. */
    int8_range (*find_range)(const float *values, size_t count);
    /* For the columns from `first` up to `end`. */
    void (*multiply_blocks)(const int8_block_product *product, size_t first, size_t end);
} int8_kernels;

#endif
