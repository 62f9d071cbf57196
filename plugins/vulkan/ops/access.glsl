/* Reading and writing tensors of any type through 32-bit words, which is all that every device has.
 * Offsets count elements. A form (codes.h) is a specialization constant, so only its own path is
 * compiled. */
#ifndef ACCESS_GLSL
#define ACCESS_GLSL

#include "codes.h"

/* Four constants from `index` on, as a uvec4. */
#define CONSTANT4(index, name)                                                                     \
    CONSTANT(index, uint, name##_0, 1);                                                            \
    CONSTANT(index + 1, uint, name##_1, 1);                                                        \
    CONSTANT(index + 2, uint, name##_2, 1);                                                        \
    CONSTANT(index + 3, uint, name##_3, 1);                                                        \
    const uvec4 name = uvec4(name##_0, name##_1, name##_2, name##_3)

/* Takes the coordinates along four axes off an index, innermost first. */
uvec4 split(inout uint index, uvec4 sizes) {
    uint a = index / sizes.x, b = a / sizes.y, c = b / sizes.z, d = c / sizes.w;
    uvec4 at = uvec4(index, a, b, c) - uvec4(a, b, c, d) * sizes;
    index = d;
    return at;
}

uint offset_of(uvec4 at, uvec4 strides) {
    uvec4 terms = at * strides;
    return terms.x + terms.y + terms.z + terms.w;
}

uint type_of(uint form) {
    return form & TYPE_MASK;
}

bool is_float(uint form) {
    return type_of(form) == TYPE_F32 || type_of(form) == TYPE_F16;
}

/* How many elements share a word. */
uint per_word(uint form) {
    uint type = type_of(form);
    return type == TYPE_F16 ? 2 : type == TYPE_U8 || type >= TYPE_BOOL ? 4 : 1;
}

/* To the nearest f16. packHalf2x16 may round towards zero, a bias that adds up over a network. */
uvec4 half_bits(vec4 x) {
    uvec4 bits = floatBitsToUint(x), size = bits & 0x7FFFFFFFu;
    uvec4 normal = min((size - 0x38000000u + 0xFFFu + (size >> 13 & 1)) >> 13, 0x7C00u);
    uvec4 denormal = uvec4(roundEven(uintBitsToFloat(min(size, 0x38800000u)) * exp2(24.0)));
    uvec4 y = mix(normal, denormal, lessThan(size, uvec4(0x38800000u)));
    return mix(y, uvec4(0x7E00u), greaterThan(size, uvec4(0x7F800000u))) | (bits >> 16 & 0x8000u);
}

uvec2 pack_halves(vec4 x) {
    uvec4 bits = half_bits(x);
    return bits.xz | bits.yw << 16;
}

vec4 unpack_halves(uvec2 words) {
    return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
}

float float_of_bits(uint bits, uint form) {
    return type_of(form) == TYPE_F16 ? unpackHalf2x16(bits).x : uintBitsToFloat(bits);
}

uint bits_of_float(float x, uint form) {
    return type_of(form) == TYPE_F16 ? half_bits(vec4(x)).x : floatBitsToUint(x);
}

#define BUFFERS(name, slot, qualifier)                                                             \
    layout(binding = slot) qualifier buffer name##_Words { uint name##_words[]; };                 \
    layout(binding = slot) qualifier buffer name##_Pairs { uvec2 name##_pairs[]; };                \
    layout(binding = slot) qualifier buffer name##_Quads { uvec4 name##_quads[]; };

/* name_bits gives any element, with zeros above it. name_load and name_load4 give floats: the
 * second takes `count` of them, `stride` apart, and its other lanes mean nothing. */
#define LOADS(name, form)                                                                          \
    uvec2 name##_bits(uint at) {                                                                   \
        uint each = per_word(form), width = 32 / each;                                             \
        if (type_of(form) == TYPE_I64)                                                             \
            return name##_pairs[at];                                                               \
        return uvec2(name##_words[at / each] >> at % each * width & ~0u >> 32 - width, 0);         \
    }                                                                                              \
    float name##_load(uint at) {                                                                   \
        if (type_of(form) == TYPE_F16)                                                             \
            return unpackHalf2x16(name##_words[at / 2] >> at % 2 * 16).x;                          \
        return uintBitsToFloat(name##_words[at]);                                                  \
    }                                                                                              \
    vec4 name##_load4(uint at, uint stride, uint count) {                                          \
        if (((form)&ACCESS_VECTOR) != 0)                                                           \
            return type_of(form) == TYPE_F16 ? unpack_halves(name##_pairs[at / 4])                 \
                                             : uintBitsToFloat(name##_quads[at / 4]);              \
        float first = name##_load(at);                                                             \
        if (((form)&ACCESS_SAME) != 0)                                                             \
            return vec4(first);                                                                    \
        uvec3 rest = at + min(uvec3(1, 2, 3), count - 1) * stride;                                 \
        return vec4(first, name##_load(rest.x), name##_load(rest.y), name##_load(rest.z));         \
    }

/* The counterparts of the loads. Another invocation may be writing the rest of a word, so a part
 * of one is written with atomics. ACCESS_VECTOR always writes four elements. */
#define STORES(name, form)                                                                         \
    void name##_store_bits(uint at, uvec2 bits) {                                                  \
        uint each = per_word(form), shift = at % each * (32 / each), mask = ~0u >> 32 - 32 / each; \
        if (type_of(form) == TYPE_I64) {                                                           \
            name##_pairs[at] = bits;                                                               \
        } else if (each == 1) {                                                                    \
            name##_words[at] = bits.x;                                                             \
        } else {                                                                                   \
            atomicAnd(name##_words[at / each], ~(mask << shift));                                  \
            atomicOr(name##_words[at / each], (bits.x & mask) << shift);                           \
        }                                                                                          \
    }                                                                                              \
    void name##_store(uint at, float value) {                                                      \
        name##_store_bits(at, uvec2(bits_of_float(value, form), 0));                               \
    }                                                                                              \
    void name##_store4(uint at, uint stride, uint count, vec4 value) {                             \
        bool halves = type_of(form) == TYPE_F16;                                                   \
        uvec4 bits = halves ? half_bits(value) : floatBitsToUint(value);                           \
        if (((form)&ACCESS_VECTOR) != 0 && halves)                                                 \
            name##_pairs[at / 4] = bits.xz | bits.yw << 16;                                        \
        else if (((form)&ACCESS_VECTOR) != 0)                                                      \
            name##_quads[at / 4] = bits;                                                           \
        else                                                                                       \
            for (uint i = 0; i < 4; i++)                                                           \
                if (i < count)                                                                     \
                    name##_store_bits(at + i * stride, uvec2(bits[i], 0));                         \
    }

#define INPUT(name, slot, form) BUFFERS(name, slot, readonly) LOADS(name, form)
#define OUTPUT(name, slot, form) BUFFERS(name, slot, ) STORES(name, form)

/* The word of vulkan_fault. */
#define FAULT(slot) layout(binding = slot) writeonly buffer Fault { uint fault; };

#endif
