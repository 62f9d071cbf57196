/* Balancing a packed matrix for paired products (pairs.h). What that finds is kept in a record,
 * which begins with whether the matrix was balanced. */
#ifndef SIMD_CONV_BALANCE_H
#define SIMD_CONV_BALANCE_H

#include "pairs.h"

typedef struct panel_matrix {
    const simd_isa *isa;
    size_t terms, columns, packed_columns, panels;
    balanced_panel (*panel)(const void *owner, size_t index);
    const void *owner;
} panel_matrix;

static inline size_t balance_record_floats(size_t terms, size_t packed_columns) {
    return LINE_FLOATS + 2 * held_row_floats(terms) + 2 * packed_columns;
}

static inline size_t balance_scratch_floats(size_t terms, size_t packed_columns) {
    return terms * LINE_FLOATS + packed_columns;
}

/* For a product that has no window. */
static inline bool pairing_pays(size_t rows, size_t terms, size_t columns) {
    enum { FEWEST_ROWS = 8, FEWEST_TERMS = 96, FEWEST_COLUMNS = 64 };
    return rows >= FEWEST_ROWS && terms >= FEWEST_TERMS && columns >= FEWEST_COLUMNS;
}

/* Scales the weights in place and fills a zeroed record, unless they are too uneven. */
void simd_balance(const panel_matrix *packed, float *record, float *scratch);

/* False if the weights were left as they were, and so take plain sums. */
bool simd_read_balance(const float *record, size_t terms, size_t packed_columns,
                       balanced_matrix *matrix);

#endif
