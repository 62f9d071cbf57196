/* The end of most kernels: a chain of elementwise functions, in f32, and then the store. See
 * chain.h. It follows the block of push constants. */
#extension GL_EXT_control_flow_attributes : require

#include "access.glsl"
#include "evaluate.glsl"

CONSTANT(0, uint, CHAIN_FORMS, 0);
CONSTANT(1, uint, CHAIN_LENGTH, 0);
CONSTANT4(2, CHAIN_WORDS_LOW);  /* two links in each word */
CONSTANT4(6, CHAIN_WORDS_HIGH); /* two more words of links, and the set of their functions */
CONSTANT4(10, CHAIN_NUMBERS_LOW);
CONSTANT4(14, CHAIN_NUMBERS_HIGH);
CONSTANT(18, uint, CHAIN_INNER_ROWS, 1);
CONSTANT(19, uint, CHAIN_MIDDLE_ROWS, 1);

#define CHAIN_FORM(slot) (CHAIN_FORMS >> slot * FORM_BITS)

OUTPUT(chain_y, 0, CHAIN_FORM(0))
INPUT(chain_1, 1, CHAIN_FORM(1))
INPUT(chain_2, 2, CHAIN_FORM(2))
INPUT(chain_3, 3, CHAIN_FORM(3))
INPUT(chain_4, 4, CHAIN_FORM(4))

/* The coordinates to which each tensor's strides apply. */
uvec4 chain_position(uint row, uint column) {
    return uvec4(column, split(row, uvec4(CHAIN_INNER_ROWS, CHAIN_MIDDLE_ROWS, UNBOUNDED, 1)).xyz);
}

uint chain_number(uint index) {
    return (index < 4 ? CHAIN_NUMBERS_LOW : CHAIN_NUMBERS_HIGH)[index % 4];
}

#define CHAIN_OPERAND(slot)                                                                        \
    if (type_of(CHAIN_FORM(slot)) != 0 && source == slot)                                          \
    operand = chain_##slot##_load4(offset_of(at, chain_strides[slot]) + start,                     \
                                   chain_strides[slot].x, count)

/* Finishes `count` neighbouring columns of a row. */
void chain_finish(uint row, uint column, uint count, vec4 value) {
    uvec4 at = chain_position(row, column);
    vec4 kept = value;
    [[unroll]] for (uint i = 0; i < CHAIN_LENGTH; i++) {
        uint link = (i < 8 ? CHAIN_WORDS_LOW : CHAIN_WORDS_HIGH)[i / 2 % 4] >> i % 2 * 16;
        uint source = link >> LINK_OPERAND_SHIFT & 7, number = link >> LINK_NUMBER_SHIFT & 15;
        uint function = link % (1 << LINK_OPERAND_SHIFT);
        float alpha = uintBitsToFloat(chain_number(number));
        uint start = number < CHAIN_NUMBERS && function != LINK_over_root ? chain_number(number) : 0;
        kept = (link & LINK_KEEP) != 0 ? value : kept;
        vec4 operand = source == OPERAND_KEPT ? kept : vec4(alpha);
        CHAIN_OPERAND(1);
        CHAIN_OPERAND(2);
        CHAIN_OPERAND(3);
        CHAIN_OPERAND(4);
        bool swapped = (link & LINK_SWAPPED) != 0;
        value = evaluate(CHAIN_WORDS_HIGH.zw, function, swapped ? operand : value,
                         swapped ? value : operand, alpha, uintBitsToFloat(chain_number(number + 1)));
    }
    chain_y_store4(offset_of(at, chain_strides[0]), chain_strides[0].x, count, value);
}

void chain_finish(uint row, uint column, vec4 value) {
    chain_finish(row, column, min(chain_columns - column, 4), value);
}
