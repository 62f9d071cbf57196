#include "balance.h"

#include <math.h>

enum { MOST_TINY_IN_COLUMN = 8, MOST_TINY_IN_TERM = 4 }; /* one in so many */

bool simd_read_balance(const float *record, size_t terms, size_t packed_columns,
                       balanced_matrix *matrix) {
    const size_t padded = held_row_floats(terms);
    float *factors = (float *)record + LINE_FLOATS;
    *matrix = (balanced_matrix){terms, factors, factors + padded, factors + 2 * padded,
                                factors + 2 * padded + packed_columns};
    return *record != 0;
}

/* And clears it. */
static float take_term_sum(const panel_matrix *packed, const weight_census *census, size_t term) {
    float *lanes = census->term_sums + term * packed->isa->lanes, sum = 0;
    for (size_t lane = 0; lane < packed->isa->lanes; lane++)
        sum += lanes[lane];
    memset(lanes, 0, packed->isa->lanes * sizeof *lanes);
    return sum;
}

/* The factors get mixed signs, which keep the sums of pairs small where values share a mean. None
 * is above 1, so no input overflows. False if a weight is not finite. */
static bool find_factors(const panel_matrix *packed, const balanced_matrix *matrix,
                         const weight_census *census) {
    static const float root_mean_square = 1.25F; /* of normal numbers, over their mean size */
    float largest = 0, total = 0;
    for (size_t term = 0; term < matrix->terms; term++) {
        matrix->factors[term] = take_term_sum(packed, census, term);
        largest = matrix->factors[term] > largest ? matrix->factors[term] : largest;
    }
    float live_columns = 0;
    for (size_t column = 0; column < packed->columns; column++)
        live_columns += matrix->scales[column] > 0;
    for (size_t column = 0; column < packed->columns; column++)
        total += matrix->scales[column] *= largest / live_columns * root_mean_square;
    for (size_t term = 0; term < matrix->terms; term++) {
        const uint32_t hash = (uint32_t)(term * term) * UINT32_C(0x9e3779b1);
        const uint32_t mask = term % 3 == 0 && term + 2 < matrix->terms ? UINT32_MAX : 0;
        total += matrix->factors[term] /= hash >> 31 ? -largest : largest;
        memcpy(matrix->starts_pair + term, &mask, sizeof mask);
    }
    return fabsf(total) < 1e30F;
}

/* Every input adds to the error of every output, so each must matter to most of them: a matrix may
 * not hide inputs behind zeros. As with a transform, weights of one sign must keep a sum's sign. */
static bool is_even(const panel_matrix *packed, const balanced_matrix *matrix,
                    weight_census *census) {
    const simd_pair_kernels *kernels = packed->isa->pairs;
    memset(census->term_sums, 0, matrix->terms * packed->isa->lanes * sizeof(float));
    for (size_t i = 0; i < packed->panels; i++)
        kernels->measure(matrix, (balanced_panel[]){packed->panel(packed->owner, i)}, census);
    if (!census->positive || !census->negative || !find_factors(packed, matrix, census))
        return false;
    for (size_t i = 0; i < packed->panels; i++)
        kernels->count_tiny(matrix, (balanced_panel[]){packed->panel(packed->owner, i)}, census);
    for (size_t term = 0; term < matrix->terms; term++)
        if (take_term_sum(packed, census, term) * MOST_TINY_IN_TERM > (float)packed->columns)
            return false;
    for (size_t column = 0; column < packed->columns; column++)
        if (census->column_sums[column] * MOST_TINY_IN_COLUMN > (float)matrix->terms)
            return false;
    return true;
}

void simd_balance(const panel_matrix *packed, float *record, float *scratch) {
    balanced_matrix matrix;
    weight_census census = {scratch + packed->packed_columns, scratch, false, false};
    simd_read_balance(record, packed->terms, packed->packed_columns, &matrix);
    *record = is_even(packed, &matrix, &census);
    for (size_t i = 0; *record != 0 && i < packed->panels; i++)
        packed->isa->pairs->balance(&matrix, (balanced_panel[]){packed->panel(packed->owner, i)});
}
