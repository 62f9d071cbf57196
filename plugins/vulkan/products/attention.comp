#version 450
// variant: attention
// softmax(masks(scale * query key^T)) value, without storing the scores. A workgroup takes a tile
// of queries and walks over the keys, a tile at a time. Each query carries its highest score so
// far, and its sums are scaled down when that rises. GROUP_ID is the tile of queries, and the
// batch.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#include "kernel.glsl"
#include "../ops/access.glsl"
#include "../ops/functions.glsl"

// The operands, in the order of their bindings, forms, strides and offsets.
const uint QUERY = 0, KEY = 1, VALUE = 2, RESULT = 3, MASKS = 4;

CONSTANT4(0, FORMS);
CONSTANT4(4, MASK_FORMS); // 0: none. The last has a bit for each bool mask that hides where true
CONSTANT(8, uint, DEPTH_QUADS, 1);
CONSTANT(9, uint, VALUE_QUADS, 1);
CONSTANT(10, uint, QUERY_LANES, 1);
CONSTANT(11, uint, KEY_LANES, 1);
CONSTANT(12, uint, QUERIES, 1);   // of one invocation
CONSTANT(13, uint, KEY_QUADS, 1); // of one invocation, in each tile
CONSTANT(14, bool, ZERO_NAN_WEIGHTS, false);

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uvec2 strides[7]; // of rows and of columns
    uint query_count, key_count, depth, value_depth;
    float scale, mask_numbers[3];
};

INPUT(query, 0, FORMS.x)
INPUT(key, 1, FORMS.y)
INPUT(value, 2, FORMS.z)
OUTPUT(result, 3, FORMS.w)
INPUT(mask_0, 4, MASK_FORMS.x)
INPUT(mask_1, 5, MASK_FORMS.y)
INPUT(mask_2, 6, MASK_FORMS.z)

layout(binding = 7) readonly buffer Offsets {
    uint offsets[][8]; // for each batch
};

const uint INVOCATIONS = QUERY_LANES * KEY_LANES;
const uint TILE_QUERIES = QUERY_LANES * QUERIES, TILE_QUADS = KEY_LANES * KEY_QUADS;
const uint OWN_QUADS = (VALUE_QUADS + KEY_LANES - 1) / KEY_LANES; // of each result

// Odd pitches spread the rows over the banks. The keys and then the values take turns in one tile.
// The queries are left to the cache: a tile of them would halve the workgroups that a core holds.
const uint WEIGHT_PITCH = TILE_QUADS | 1;
const uint PITCH = (DEPTH_QUADS > VALUE_QUADS ? DEPTH_QUADS : VALUE_QUADS) | 1;
shared vec4 key_tile[4 * TILE_QUADS * PITCH];
shared vec4 weight_tile[TILE_QUERIES * WEIGHT_PITCH];
shared float lane_values[TILE_QUERIES * KEY_LANES];

#define LOWEST uintBitsToFloat(0xFF800000u)
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)

uint key_lane() {
    return KEY_LANES == 1 ? 0 : gl_LocalInvocationID.x % KEY_LANES;
}

// In the tile.
uint own_query(uint q) {
    return q * QUERY_LANES + gl_LocalInvocationID.x / KEY_LANES;
}

// Past the last query, that one again.
uint query_row(uint q) {
    return min(GROUP_ID.x * TILE_QUERIES + own_query(q), query_count - 1);
}

uint element_at(uint operand, uint row, uint column) {
    return offsets[GROUP_ID.y][operand] + row * strides[operand].x + column * strides[operand].y;
}

bvec4 first_of_quad(uint count) {
    return lessThan(uvec4(0, 1, 2, 3), uvec4(count));
}

// Zeros past the last key, and past the last column.
vec4 load_quad(uint operand, uint row, uint quad) {
    if (operand != QUERY && row >= key_count)
        return vec4(0);
    uint at = element_at(operand, row, 4 * quad), stride = strides[operand].y;
    uint count = min((operand == VALUE ? value_depth : depth) - 4 * quad, 4);
    vec4 values = operand == QUERY ? query_load4(at, stride, count)
                  : operand == KEY ? key_load4(at, stride, count)
                                   : value_load4(at, stride, count);
    return mix(vec4(0), values, first_of_quad(count));
}

// Neighbouring lanes own neighbouring quads of keys, so the tile holds the first of each quad, then
// the second, and so on.
uint key_place(uint quad, uint i) {
    return (i * TILE_QUADS + quad) * PITCH;
}

void share_keys(uint operand, uint quads, uint first_key) {
    for (uint i = gl_LocalInvocationID.x; i < 4 * TILE_QUADS * quads; i += INVOCATIONS) {
        uint row = i / quads, quad = i % quads;
        key_tile[key_place(row / 4, row % 4) + quad] = load_quad(operand, first_key + row, quad);
    }
}

#define APPLY_MASK(index)                                                                          \
    if (MASK_FORMS[index] != 0) {                                                                  \
        uint at = element_at(MASKS + index, row, column), stride = strides[MASKS + index].y;       \
        if (is_float(MASK_FORMS[index]))                                                           \
            scores += mask_numbers[index] * mask_##index##_load4(at, stride, count);               \
        else                                                                                       \
            [[unroll]] for (uint i = 0; i < 4; i++)                                                \
                if ((mask_##index##_bits(at + min(i, count - 1) * stride).x != 0) ==               \
                    ((MASK_FORMS.w >> index & 1) != 0))                                            \
                    scores[i] = mask_numbers[index];                                               \
    }

vec4 masked(vec4 products, uint row, uint column) {
    if (column >= key_count)
        return vec4(LOWEST);
    uint count = min(key_count - column, 4);
    precise vec4 scores = products * scale;
    APPLY_MASK(0)
    APPLY_MASK(1)
    APPLY_MASK(2)
    return mix(vec4(LOWEST), scores, first_of_quad(count));
}

vec4 scores[QUERIES * KEY_QUADS], sums[QUERIES * OWN_QUADS];
float highest[QUERIES], total[QUERIES]; // the total is that of this invocation's weights

void score_keys(uint first_key) {
    [[unroll]] for (uint i = 0; i < QUERIES * KEY_QUADS; i++)
        scores[i] = vec4(0);
    vec4 queries[QUERIES], next[QUERIES];
    [[unroll]] for (uint q = 0; q < QUERIES; q++)
        next[q] = load_quad(QUERY, query_row(q), 0);
    [[dont_unroll]] for (uint d = 0; d < DEPTH_QUADS; d++) {
        [[unroll]] for (uint q = 0; q < QUERIES; q++) {
            queries[q] = next[q];
            next[q] = load_quad(QUERY, query_row(q), min(d + 1, DEPTH_QUADS - 1));
        }
        [[unroll]] for (uint k = 0; k < 4 * KEY_QUADS; k++) {
            vec4 keys = key_tile[key_place(k / 4 * KEY_LANES + key_lane(), k % 4) + d];
            [[unroll]] for (uint q = 0; q < QUERIES; q++)
                [[unroll]] for (uint i = 0; i < 4; i++)
                    scores[q * KEY_QUADS + k / 4][k % 4] += queries[q][i] * keys[i];
        }
    }
    [[unroll]] for (uint q = 0; q < QUERIES; q++) {
        vec4 high = vec4(highest[q]);
        [[unroll]] for (uint k = 0; k < KEY_QUADS; k++) {
            uint i = q * KEY_QUADS + k;
            scores[i] = masked(scores[i], query_row(q),
                               first_key + 4 * (k * KEY_LANES + key_lane()));
            high = max(high, scores[i]);
        }
        lane_values[own_query(q) * KEY_LANES + key_lane()] =
            max(max(high.x, high.y), max(high.z, high.w));
    }
}

// A score that is NaN or infinitely high makes its own weight NaN, whatever max() does with it.
void weigh_scores() {
    [[unroll]] for (uint q = 0; q < QUERIES; q++) {
        float high = highest[q];
        [[unroll]] for (uint lane = 0; lane < KEY_LANES; lane++)
            high = max(high, lane_values[own_query(q) * KEY_LANES + lane]);
        float shift = floatBitsToUint(high) == floatBitsToUint(LOWEST) ? 0 : high;
        float shrink = exp_of(vec4(highest[q] - shift)).x;
        highest[q] = high;
        total[q] *= shrink;
        [[unroll]] for (uint i = 0; i < OWN_QUADS; i++)
            sums[q * OWN_QUADS + i] *= shrink;
        [[unroll]] for (uint k = 0; k < KEY_QUADS; k++) {
            precise vec4 below = scores[q * KEY_QUADS + k] - shift;
            vec4 weights = exp_of(below);
            total[q] += weights.x + weights.y + weights.z + weights.w;
            weight_tile[own_query(q) * WEIGHT_PITCH + k * KEY_LANES + key_lane()] = weights;
        }
    }
}

void add_values() {
    [[dont_unroll]] for (uint k = 0; k < TILE_QUADS; k++) {
        vec4 weights[QUERIES];
        [[unroll]] for (uint q = 0; q < QUERIES; q++)
            weights[q] = weight_tile[own_query(q) * WEIGHT_PITCH + k];
        [[unroll]] for (uint v = 0; v < OWN_QUADS; v++) {
            uint quad = min(v * KEY_LANES + key_lane(), VALUE_QUADS - 1);
            [[unroll]] for (uint i = 0; i < 4; i++) {
                vec4 values = key_tile[key_place(k, i) + quad];
                [[unroll]] for (uint q = 0; q < QUERIES; q++)
                    sums[q * OWN_QUADS + v] += weights[q][i] * values;
            }
        }
    }
}

void store_results() {
    [[unroll]] for (uint q = 0; q < QUERIES; q++)
        lane_values[own_query(q) * KEY_LANES + key_lane()] = total[q];
    barrier();
    [[unroll]] for (uint q = 0; q < QUERIES; q++) {
        float whole = 0;
        [[unroll]] for (uint lane = 0; lane < KEY_LANES; lane++)
            whole += lane_values[own_query(q) * KEY_LANES + lane];
        bool undefined = is_nan(whole) || whole == 0;
        uint row = GROUP_ID.x * TILE_QUERIES + own_query(q);
        [[unroll]] for (uint v = 0; v < OWN_QUADS; v++) {
            uint column = 4 * (v * KEY_LANES + key_lane());
            vec4 mean = undefined ? vec4(ZERO_NAN_WEIGHTS ? 0 : NOT_A_NUMBER)
                                  : sums[q * OWN_QUADS + v] / whole;
            if (row < query_count && column < value_depth)
                result_store4(element_at(RESULT, row, column), 1, min(value_depth - column, 4),
                              mean);
        }
    }
}

void main() {
    [[unroll]] for (uint q = 0; q < QUERIES; q++) {
        highest[q] = LOWEST;
        total[q] = 0;
    }
    [[unroll]] for (uint i = 0; i < QUERIES * OWN_QUADS; i++)
        sums[i] = vec4(0);
    for (uint first_key = 0; first_key < key_count; first_key += 4 * TILE_QUADS) {
        share_keys(KEY, DEPTH_QUADS, first_key);
        barrier();
        score_keys(first_key);
        barrier();
        share_keys(VALUE, VALUE_QUADS, first_key);
        weigh_scores();
        barrier();
        add_values();
        barrier();
    }
    store_results();
}
