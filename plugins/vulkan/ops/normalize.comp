#version 450
// variant: normalize
#extension GL_GOOGLE_include_directive : require
/* Softmax or a norm over each row of a dense matrix, and then the chain. A team measures a row, and
 * finishes it while it is still in the cache. */
#include "chain_types.glsl"
#include "kernel.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    CHAIN_PUSH;
    uint rows;
    float epsilon;
};

#include "chain.glsl"

CONSTANT(CHAIN_CONSTANTS, uint, FUNCTION, 0);
CONSTANT(CHAIN_CONSTANTS + 1, uint, X_FORM, 0);
CONSTANT(CHAIN_CONSTANTS + 2, uint, TEAM, 1);
const uint SPREAD = 1;

INPUT(x, CHAIN_BINDINGS, X_FORM)

#include "statistics.glsl"
#include "team.glsl"

void main() {
    const bool vectors = (X_FORM & ACCESS_VECTOR) != 0;
    uint row = team_number(), first = min(row, rows - 1) * chain_columns;
    uint end = row < rows ? chain_columns : 0, width = vectors ? 4 : 1;
    vec4 pivot = vec4(x_load(first));
    State s = empty_state();
    for (uint i = team_member() * width; i < end; i += TEAM * width)
        s = merge(s, state_of(vectors ? x_load4(first + i, 1, 4) : vec4(x_load(first + i)), pivot));
    s = team_share(team_merge(s));
    mat3x4 by = results_of(vectors ? merge_lanes(s) : s, pivot, chain_columns, epsilon);
    for (uint i = team_member() * 4; i < end; i += TEAM * 4) {
        precise vec4 shifted = x_load4(first + i, 1, min(end - i, 4)) - by[0];
        precise vec4 centred = shifted - by[1];
        chain_finish(row, i,
                     FUNCTION == REDUCE_SOFTMAX   ? exp(shifted) * by[2]
                     : FUNCTION == REDUCE_MOMENTS ? centred * by[2]
                                                  : centred);
    }
}
