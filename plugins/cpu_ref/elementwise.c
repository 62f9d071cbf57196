/* unary, binary, where, cast and range. Integer arithmetic is unsigned, so that it wraps. */
#include "ref.h"

#define SQRT_HALF 0.70710678118654752440
#define SQRT_2_OVER_PI 0.79788456080286535588
#define GELU_CUBIC 0.044715

/* clang-format off */
#define AS_UNARY_CASE(constant, name, floats) case constant: return (floats);
#define AS_FLOAT_CASE(constant, name, floats, integers) case constant: return (floats);
#define AS_INTEGER_CASE(constant, name, floats, integers) case constant: return (integers);
/* clang-format on */

typedef enum unary_function { UNARY_FUNCTIONS(CHOICE_CONSTANT, ) } unary_function;
typedef enum binary_function { BINARY_FUNCTIONS(CHOICE_CONSTANT, ) } binary_function;

static int64_t negate(int64_t x) {
    return (int64_t)(0 - (uint64_t)x);
}

static double unary_float(unary_function function, double x, double alpha, double beta) {
    switch (function) { UNARY_FUNCTIONS(AS_UNARY_CASE, ) }
    return NAN;
}

static int64_t unary_integer(unary_function function, int64_t x, int64_t alpha, int64_t beta) {
    switch (function) {
    case FUNCTION_relu:
        return x > 0 ? x : 0;
    case FUNCTION_clip:
        return ref_clamp(x, alpha, beta);
    case FUNCTION_neg:
        return negate(x);
    case FUNCTION_abs:
        return x < 0 ? negate(x) : x;
    case FUNCTION_sign:
        return (x > 0) - (x < 0);
    default:
        return !x;
    }
}

graft_status graft_ref_unary(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    unary_function function = CHOICE_OF(node, "function", UNARY_FUNCTIONS);
    double alpha = graft_attr_float(node, "alpha");
    double beta = graft_attr_float(node, "beta");
    int64_t low = ref_to_integer(alpha, x->dtype);
    int64_t high = ref_to_integer(beta, x->dtype);
    ref_range part = ref_part(call, graft_element_count(y));
    for (int64_t i = part.begin; i < part.end; i++) {
        if (ref_is_float(x))
            ref_store(y, i, unary_float(function, ref_load(x, i), alpha, beta));
        else
            ref_store_int(y, i, unary_integer(function, ref_load_int(x, i), low, high));
    }
    return GRAFT_OK;
}

static double float_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : copysign(rest, b);
}

static int64_t integer_mod(int64_t a, int64_t b) {
    int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_pow(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (int64_t)result;
}

/* Narrower types come widened, and are cut again when they are stored. */
static int64_t shift_left(int64_t a, int64_t count) {
    return (uint64_t)count < 64 ? (int64_t)((uint64_t)a << count) : 0;
}

static int64_t shift_right(int64_t a, int64_t count) {
    count = (uint64_t)count < 64 ? count : 63;
    return a < 0 ? ~(~a >> count) : a >> count;
}

static inline double binary_float(binary_function function, double a, double b) {
    /* NOLINTNEXTLINE(bugprone-branch-clone): the functions of bits have no result on floats */
    switch (function) { BINARY_FUNCTIONS(AS_FLOAT_CASE, ) }
    return NAN;
}

static int64_t binary_integer(binary_function function, int64_t a, int64_t b) {
    switch (function) { BINARY_FUNCTIONS(AS_INTEGER_CASE, ) }
    return 0;
}

static bool divides_by_zero(binary_function function, int64_t a, int64_t b) {
    if (function == FUNCTION_pow)
        return a == 0 && b < 0;
    return b == 0 &&
           (function == FUNCTION_div || function == FUNCTION_mod || function == FUNCTION_fmod);
}

typedef struct binary_job {
    const graft_tensor *a, *b, *y;
    binary_function function;
    ref_line line;
} binary_job;

static void binary_float_lines(ref_walk *walk, int64_t first, const void *argument) {
    const binary_job job = *(const binary_job *)argument;
    for (int64_t i = first; i < first + walk->count; i++, ref_walk_next(walk))
        for (int64_t j = 0; j < job.line.count; j++) {
            double left = ref_load(job.a, walk->offsets[0] + j * job.line.strides[0]);
            double right = ref_load(job.b, walk->offsets[1] + j * job.line.strides[1]);
            ref_store(job.y, i * job.line.count + j, binary_float(job.function, left, right));
        }
}

graft_status graft_ref_binary(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    binary_job job = {node->inputs[0], node->inputs[1], node->outputs[0],
                      .function = CHOICE_OF(node, "function", BINARY_FUNCTIONS)};
    ref_walk walk = ref_walk_broadcast(node);
    if (ref_is_float(job.a)) {
        job.line = ref_walk_take_line(&walk);
        graft_ref_share(call, &walk, job.line.count, binary_float_lines, &job);
        return GRAFT_OK;
    }
    ref_range part = ref_walk_part(call, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        int64_t left = ref_load_int(job.a, walk.offsets[0]);
        int64_t right = ref_load_int(job.b, walk.offsets[1]);
        if (divides_by_zero(job.function, left, right))
            return graft_fail(reason, GRAFT_INVALID, NULL,
                              "integer division by zero at element %lld", (long long)i);
        ref_store_int(job.y, i, binary_integer(job.function, left, right));
    }
    return GRAFT_OK;
}

graft_status graft_ref_where(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    ref_walk walk = ref_walk_broadcast(node);
    ref_range part = ref_walk_part(call, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        int chosen = ref_load_int(node->inputs[0], walk.offsets[0]) ? 1 : 2;
        ref_copy(node->outputs[0], i, node->inputs[chosen], walk.offsets[chosen]);
    }
    return GRAFT_OK;
}

graft_status graft_ref_cast(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    ref_range part = ref_part(call, graft_element_count(node->outputs[0]));
    for (int64_t i = part.begin; i < part.end; i++)
        ref_copy(node->outputs[0], i, node->inputs[0], i);
    return GRAFT_OK;
}

graft_status graft_ref_range(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    const graft_tensor *start = node->inputs[0];
    const graft_tensor *step = node->inputs[2];
    const graft_tensor *y = node->outputs[0];
    ref_range part = ref_part(call, y->shape[0]);
    for (int64_t i = part.begin; i < part.end; i++) {
        if (ref_is_float(y)) {
            ref_store(y, i, ref_load(start, 0) + (double)i * ref_load(step, 0));
        } else {
            uint64_t distance = (uint64_t)i * (uint64_t)ref_load_int(step, 0);
            ref_store_int(y, i, (int64_t)((uint64_t)ref_load_int(start, 0) + distance));
        }
    }
    return GRAFT_OK;
}
