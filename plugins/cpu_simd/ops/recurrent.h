/* One step of a recurrent cell, once its products are known. */
#ifndef SIMD_OPS_RECURRENT_H
#define SIMD_OPS_RECURRENT_H

#include "../choices.h"

typedef enum cell_kind { SIMD_CELLS(CHOICE_CONSTANT, ) } cell_kind;
typedef enum cell_function { SIMD_CELL_FUNCTIONS(CHOICE_CONSTANT, ) } cell_function;

enum { ACTIVATE_GATE, ACTIVATE_CELL, ACTIVATE_OUTPUT, CELL_ACTIVATIONS };

typedef struct cell_activation {
    cell_function function;
    float alpha, beta;
} cell_activation;

typedef struct simd_cell {
    cell_kind kind;
    size_t gates, hidden;
    size_t padded; /* `hidden` in whole vectors */
    cell_activation activations[CELL_ACTIVATIONS];
    float clip; /* infinite for none */
    bool linear_before_reset, input_forget;
    bool standard; /* sigmoid and tanh, with no clip, peepholes or coupled gates */
} simd_cell;

/* One row of the batch. */
typedef struct cell_row {
    const float *from_input, *from_state; /* the two products: `padded` floats for each gate */
    const float *bias, *peepholes;        /* as the node has them; may be NULL */
    float *h, *c;                         /* `padded` floats each */
    float *y;
} cell_row;

enum { SMALL_CELL = 64 }; /* hidden units, whose weights are about as large as the nearest cache */

/* Steps of one row, with the state's weights as f32 panels that are `width` columns wide. */
typedef struct cell_steps {
    const float *weights;
    size_t width, count;
    size_t input_step; /* from one step's `from_input` to the next's */
    ptrdiff_t y_step;
} cell_steps;

typedef struct simd_recurrent_kernels {
    /* For a GRU without `linear_before_reset`: sets `c` to the state times the reset gate. */
    void (*reset)(const simd_cell *cell, const cell_row *row);
    /* Updates the state, and copies `h` to `y`. */
    void (*advance)(const simd_cell *cell, const cell_row *row);
    /* Multiplies the state too. For a small, standard LSTM, or GRU with `linear_before_reset`. */
    void (*advance_many)(const simd_cell *cell, const cell_row *first, const cell_steps *steps);
} simd_recurrent_kernels;

#endif
