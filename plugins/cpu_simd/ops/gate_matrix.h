/* The weights of some gates of a recurrent cell, packed in panels for conv/product.h. */
#ifndef SIMD_OPS_GATE_MATRIX_H
#define SIMD_OPS_GATE_MATRIX_H

#include "../conv/product.h"
#include "plan.h"

typedef struct gate_matrix {
    const graft_tensor *tensor;   /* [directions][gates * hidden][depth] */
    const graft_node *dequantize; /* that writes it, or NULL */
    size_t first_gate, gates, hidden;
    size_t padded; /* columns of a gate */
    size_t rows;   /* about how many are multiplied at once */

    size_t depth, panels, width; /* these are simd_add_gate_matrix's */
    graft_dtype dtype;
    const char *packed; /* NULL where each run packs computed weights, at `scratch` */
    simd_view scratch;
    product_span *spans;
    bool paired; /* the pack ends in a record for each direction (conv/balance.h) */
} gate_matrix;

/* Packs constant weights now, and adds a stage that packs computed ones. */
void simd_add_gate_matrix(simd_plan *plan, gate_matrix *matrix);

/* The scratch that a worker needs to multiply so many rows by the matrix. */
size_t simd_gate_matrix_scratch(const gate_matrix *matrix, size_t rows);

/* One direction's panels. */
const char *simd_gate_panels(const gate_matrix *matrix, size_t direction, const simd_job *job);

enum { MOST_GATE_ROWS = 96 };

/* Rows to be multiplied. Output rows have room for whole panels. */
typedef struct gate_rows {
    const float *in;
    float *out;
    const ptrdiff_t *in_rows, *out_rows;
    size_t count;
} gate_rows;

/* Shares out the panels of a large matrix, if the job has workers. It uses the start of the
 * workers' local memory. */
void simd_multiply_gates(const gate_matrix *matrix, size_t direction, const gate_rows *rows,
                         const simd_job *job);

#endif
