#version 450
// variant: top_k
#extension GL_GOOGLE_include_directive : require
/* One pass of a merge sort of each line's positions, which keeps the first k of each run. An
 * invocation finds one element's place in its run: in the first pass by counting those that come
 * before it, and later by searching the run that its own is merged with. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint count, size, inner, k;
    uint run; /* the length that this pass sorts */
};

CONSTANT(0, uint, TYPE, 0);
CONSTANT(1, bool, LARGEST, true);
CONSTANT(2, bool, FIRST, false);
CONSTANT(3, bool, LAST, false);

INPUT(x, 0, TYPE)
OUTPUT(values, 1, TYPE)
OUTPUT(indices, 2, TYPE_I64)
BUFFERS(before, 3, readonly)
BUFFERS(after, 4, writeonly)

uint line_start;

uvec3 key_of(uint position) {
    uvec2 key = sort_key(x_bits(line_start + position * inner), TYPE);
    return uvec3(LARGEST ? ~key : key, position);
}

bool precedes(uvec3 a, uvec3 b) {
    return a.xy == b.xy ? a.z < b.z : is_less_unsigned(a.xy, b.xy);
}

void main() {
    uint line = GLOBAL_ID.x / size, at = GLOBAL_ID.x % size, start = at - at % run;
    uint place = FIRST ? 0 : at % (run / 2);
    if (GLOBAL_ID.x >= count || place >= k)
        return;
    line_start = line / inner * size * inner + line % inner;
    uvec3 own = key_of(FIRST ? at : before_words[GLOBAL_ID.x]);
    if (FIRST) {
        for (uint other = start; other < min(start + run, size); other++)
            place += uint(precedes(key_of(other), own));
    } else {
        uint other = min((at - place) ^ run / 2, size), low = 0;
        for (uint high = min(min(run / 2, k), size - other); low < high;) {
            uint middle = (low + high) / 2;
            if (precedes(key_of(before_words[line * size + other + middle]), own))
                low = middle + 1;
            else
                high = middle;
        }
        place += low;
    }
    if (!LAST) {
        after_words[line * size + start + place] = own.z;
    } else if (place < k) {
        uint to = (line / inner * k + place) * inner + line % inner;
        values_store_bits(to, x_bits(line_start + own.z * inner));
        indices_store_bits(to, uvec2(own.z, 0));
    }
}
