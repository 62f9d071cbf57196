#include "program.h"

simd_value simd_load(simd_program *program, const simd_view *view) {
    simd_value value = program->value_count++;
    simd_store(program, view, value);
    program->load_count++;
    return value;
}

simd_value simd_emit(simd_program *program, simd_instruction instruction) {
    instruction.result = program->value_count++;
    program->instructions[program->instruction_count++] = instruction;
    return instruction.result;
}

void simd_store(simd_program *program, const simd_view *view, simd_value value) {
    program->views[program->view_count] = *view;
    program->view_values[program->view_count++] = value;
}

/* What a value's own tile was last loaded with. A broadcast operand often stays the same. */
typedef struct loaded_tile {
    const char *data;
    size_t rows, columns;
} loaded_tile;

static float *own_tile(const simd_job *job, simd_value value) {
    return job->local + (size_t)value * SIMD_TILE;
}

/* Points each view's value at the view's own memory where that is dense f32, or else at a tile. */
static void bind_values(const simd_program *program, const simd_walk *walk, const simd_job *job,
                        float **values, loaded_tile *loaded) {
    for (int view = 0; view < program->view_count; view++) {
        const simd_block *block = &walk->blocks[view];
        simd_value value = program->view_values[view];
        bool direct =
            block->dtype == GRAFT_F32 && simd_block_is_dense(block, walk->rows, walk->columns);
        values[value] = direct ? (float *)block->data : own_tile(job, value);
        loaded_tile *last = &loaded[view];
        if (direct || view >= program->load_count ||
            (last->data == block->data && last->columns == walk->columns &&
             last->rows >= walk->rows))
            continue;
        simd_block tile = simd_dense_block(values[value], GRAFT_F32, walk->columns);
        job->isa->block->move(&tile, block, walk->rows, walk->columns);
        *last = (loaded_tile){block->data, walk->rows, walk->columns};
    }
}

static void run_program(const simd_stage *head, const simd_job *job) {
    const simd_program *program = (const simd_program *)head;
    const simd_isa *isa = job->isa;
    float *values[SIMD_MAX_VALUES] = {0};
    loaded_tile loaded[SIMD_MAX_VIEWS] = {0};
    for (int value = 0; value < program->value_count; value++)
        values[value] = own_tile(job, value);
    simd_walk walk;
    simd_walk_begin(&walk, &program->space, program->views, program->view_count, job);
    while (simd_walk_next(&walk)) {
        size_t count = walk.rows * walk.columns;
        bind_values(program, &walk, job, values, loaded);
        for (int i = 0; i < program->instruction_count; i++) {
            const simd_instruction *next = &program->instructions[i];
            if (next->operation == SIMD_ACTIVATE)
                isa->activation->apply(&next->activation, values[next->operands[0]],
                                       values[next->result], count);
            else
                isa->program->execute(next, values, count);
        }
        for (int view = program->load_count; view < program->view_count; view++) {
            simd_block tile =
                simd_dense_block(values[program->view_values[view]], GRAFT_F32, walk.columns);
            if (tile.data != walk.blocks[view].data)
                isa->block->move(&walk.blocks[view], &tile, walk.rows, walk.columns);
        }
    }
}

void simd_add_program(simd_plan *plan, simd_program *program) {
    program->head = (simd_stage){
        .run = run_program,
        .work = simd_space_count(&program->space),
        .local_bytes = (size_t)program->value_count * SIMD_TILE * sizeof(float),
    };
    simd_add_stage(plan, program, sizeof *program);
}
