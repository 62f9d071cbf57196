/* The elementwise engine. A program is a few instructions that run over one tile at a time, in f32,
 * so that a chain of nodes reads and writes memory once. */
#ifndef SIMD_OPS_PROGRAM_H
#define SIMD_OPS_PROGRAM_H

#include "../activation.h"
#include "walk.h"

/* Truth values are 0 and 1. */
typedef enum simd_operation {
    SIMD_ALL_OPERATIONS(CHOICE_CONSTANT, ) SIMD_ACTIVATE, /* `activation` of a */
    SIMD_AFFINE,                                          /* a * alpha + beta, from `activation` */
    SIMD_ROUND_TO_F16,
    SIMD_QUANTIZE,   /* round(a / b) + c, from alpha up to beta */
    SIMD_DEQUANTIZE, /* (a - c) * b */
    SIMD_SELECT,     /* a ? b : c */
    SIMD_NORMALISE   /* (a - b) * c + d */
} simd_operation;

enum { SIMD_MAX_OPERANDS = 4, SIMD_MAX_VALUES = 32 };

/* Values are numbered in the order they are added. */
typedef uint8_t simd_value;

typedef struct simd_instruction {
    simd_operation operation;
    simd_value operands[SIMD_MAX_OPERANDS];
    simd_value result;
    simd_activation activation;
} simd_instruction;

typedef struct simd_program {
    simd_stage head;
    simd_space space;
    int view_count, load_count; /* loads come before stores */
    int value_count, instruction_count;
    simd_view views[SIMD_MAX_VIEWS];
    simd_value view_values[SIMD_MAX_VIEWS];
    simd_instruction instructions[SIMD_MAX_VALUES];
} simd_program;

typedef struct simd_program_kernels {
    /* Every operation but SIMD_ACTIVATE and those on bits. `values` holds each value's `count`
     * floats. */
    void (*execute)(const simd_instruction *instruction, float *const *values, size_t count);
} simd_program_kernels;

static inline void simd_scale_floats(const simd_isa *isa, float *values, size_t count,
                                     float scale) {
    isa->program->execute(&(simd_instruction){SIMD_AFFINE, .activation = {0, scale, 0}}, &values,
                          count);
}

simd_value simd_load(simd_program *program, const simd_view *view);
simd_value simd_emit(simd_program *program, simd_instruction instruction);

static inline simd_value simd_emit_binary(simd_program *program, simd_operation operation,
                                          simd_value a, simd_value b) {
    return simd_emit(program, (simd_instruction){operation, .operands = {a, b}});
}

static inline simd_value simd_emit_function(simd_program *program, simd_function function,
                                            simd_value x) {
    return simd_emit(program,
                     (simd_instruction){SIMD_ACTIVATE, {x}, .activation = {function, 0, 0}});
}

static inline simd_value simd_emit_affine(simd_program *program, simd_value x, float scale,
                                          float shift) {
    return simd_emit(program,
                     (simd_instruction){SIMD_AFFINE, {x}, .activation = {0, scale, shift}});
}

/* Comes after every load. The value is an instruction's result, and is stored once at most. */
void simd_store(simd_program *program, const simd_view *view, simd_value value);

void simd_add_program(simd_plan *plan, simd_program *program);

/* Ends a program that has computed the output of the step's first node as `value`. It claims the
 * elementwise nodes that follow, stores what is needed later, and adds the program to the plan. */
void simd_fuse_and_add(simd_plan *plan, simd_program *program, simd_value value,
                       graft_layout layout);

#endif
