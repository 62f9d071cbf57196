/* The elementwise ops that a chain lacks: comparisons, logic, remainders, integer arithmetic,
 * `where` and casts. Floats are computed in f32, and all other types in 64 bits. */
#include "integer.cuh"
#include "octet.cuh"

DEVICE bool is_float(element_type type) {
    return type == TYPE_F32 || type == TYPE_F16;
}

/* Rounds towards zero and saturates, with NaN as 0. */
DEVICE int64_t to_integer(float value, element_type type) {
    if (type == TYPE_BOOL || value != value)
        return type == TYPE_BOOL && value != 0;
    int64_t high = type == TYPE_U8 ? UINT8_MAX : type == TYPE_I32 ? INT32_MAX : INT64_MAX;
    int64_t low = type == TYPE_U8 ? 0 : -high - 1;
    return value >= static_cast<float>(high)  ? high
           : value <= static_cast<float>(low) ? low
                                              : static_cast<int64_t>(value);
}

DEVICE void store_scalar(const scalar_args &p, uint32_t index, float value) {
    if (is_float(p.y_type))
        store_float(p.data[SLOT_Y], index, p.y_type == TYPE_F16, value);
    else
        store_integer(p.data[SLOT_Y], index, p.y_type, to_integer(value, p.y_type));
}

DEVICE void store_scalar(const scalar_args &p, uint32_t index, int64_t value) {
    if (is_float(p.y_type))
        store_scalar(p, index, static_cast<float>(value));
    else
        store_integer(p.data[SLOT_Y], index, p.y_type, value);
}

/* From a remainder with the dividend's sign to one with the divisor's. */
template <typename T> DEVICE T floored(T rest, T divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/* The functions that read the same on floats and on integers. */
template <typename T> DEVICE T compare_or_copy(scalar_function function, T a, T b) {
    switch (function) {
    case SCALAR_equal:
        return a == b;
    case SCALAR_less:
        return a < b;
    case SCALAR_greater:
        return a > b;
    default:
        return a;
    }
}

DEVICE float compute(const scalar_args &p, float a, float b) {
    if (p.function != SCALAR_mod && p.function != SCALAR_fmod)
        return compare_or_copy(p.function, a, b);
    float rest = fmodf(a, b);
    return p.function == SCALAR_mod ? copysignf(floored(rest, b), b) : rest;
}

DEVICE int64_t negated(int64_t value) {
    return static_cast<int64_t>(0 - static_cast<uint64_t>(value));
}

DEVICE int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = static_cast<uint64_t>(base);
    for (uint64_t bits = static_cast<uint64_t>(exponent); bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return static_cast<int64_t>(result);
}

DEVICE int64_t integer_division(scalar_function function, int64_t a, int64_t b) {
    if (b == -1) /* the quotient of the lowest number would overflow */
        return function == SCALAR_div ? negated(a) : 0;
    int64_t quotient = a / b, rest = a - quotient * b;
    return function == SCALAR_div ? quotient : function == SCALAR_mod ? floored(rest, b) : rest;
}

DEVICE int64_t divided_by_zero(const scalar_args &p) {
    *static_cast<int64_t *>(p.data[SLOT_W]) = 1;
    return 0;
}

/* Unsigned arithmetic wraps. */
DEVICE int64_t compute(const scalar_args &p, int64_t a, int64_t b) {
    switch (p.function) {
    case SCALAR_add:
        return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    case SCALAR_sub:
        return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
    case SCALAR_mul:
        return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case SCALAR_div:
    case SCALAR_mod:
    case SCALAR_fmod:
        return b == 0 ? divided_by_zero(p) : integer_division(p.function, a, b);
    case SCALAR_pow:
        return a == 0 && b < 0 ? divided_by_zero(p) : integer_power(a, b);
    case SCALAR_min:
    case SCALAR_and:
        return a < b ? a : b;
    case SCALAR_max:
    case SCALAR_or:
        return a > b ? a : b;
    case SCALAR_not:
        return !a;
    case SCALAR_neg:
        return negated(a);
    case SCALAR_abs:
        return a < 0 ? negated(a) : a;
    case SCALAR_clip:
        a = a < p.low ? p.low : a;
        return a > p.high ? p.high : a;
    default:
        return compare_or_copy(p.function, a, b);
    }
}

DEVICE int64_t integer_input(const scalar_args &p, int input, uint32_t index) {
    const scalar_input &of = p.inputs[input];
    return load_integer(p.data[SLOT_LINKS + input], map_index(of.map, index), of.type);
}

DEVICE float float_input(const scalar_args &p, int input, uint32_t index) {
    const scalar_input &of = p.inputs[input];
    return load_float(p.data[SLOT_LINKS + input], map_index(of.map, index), of.type == TYPE_F16);
}

KERNEL(scalar, scalar_args, BLOCK_THREADS, 4) {
    uint32_t index = thread_index();
    if (index >= p.count)
        return;
    int first = 0; /* `where` copies the input that its condition picks */
    if (p.function == SCALAR_where)
        first = integer_input(p, 0, index) ? 1 : 2;
    bool binary = first == 0 && p.inputs[1].type;
    if (is_float(p.inputs[first].type))
        store_scalar(
            p, index,
            compute(p, float_input(p, first, index), binary ? float_input(p, 1, index) : 0));
    else
        store_scalar(
            p, index,
            compute(p, integer_input(p, first, index), binary ? integer_input(p, 1, index) : 0));
}
