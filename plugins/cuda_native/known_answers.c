#include "known_answers.h"

#include <math.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define INTS(key, ...)                                                                             \
    {                                                                                              \
        .name = (key), .type = GRAFT_ATTR_INTS, .count = COUNT(((int64_t[]){__VA_ARGS__})),        \
        .ints = (const int64_t[]) {                                                                \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define FLOATS(key, ...)                                                                           \
    {                                                                                              \
        .name = (key), .type = GRAFT_ATTR_FLOATS, .count = COUNT(((double[]){__VA_ARGS__})),       \
        .floats = (const double[]) {                                                               \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define TEXT(key, value)                                                                           \
    { .name = (key), .type = GRAFT_ATTR_STRING, .string = (value) }
#define ATTRS(array) array, COUNT(array)
#define UNIT_STEPS INTS("stride", 1), INTS("dilation", 1)

/* The products take enough steps to go round every stage of their pipeline. */
enum { CHANNELS = 32, LENGTH = 40, TAPS = 7, PADDING = TAPS / 2, OUTPUTS = 24 };

static const graft_attr dense[] = {UNIT_STEPS, INTS("padding", PADDING, PADDING),
                                   INTS("transposed", 0), INTS("groups", 1)};
static const graft_attr depthwise[] = {UNIT_STEPS, INTS("padding", PADDING, PADDING),
                                       INTS("transposed", 0), INTS("groups", CHANNELS)};
static const graft_attr transposed[] = {UNIT_STEPS, INTS("padding", PADDING, PADDING),
                                        INTS("transposed", 1), INTS("groups", 1)};
static const graft_attr multiply[] = {TEXT("function", "mul")};
static const graft_attr rest[] = {TEXT("function", "fmod")};
static const graft_attr swap[] = {INTS("perm", 0, 2, 1)};
static const graft_attr sum[] = {TEXT("function", "sum"), INTS("axes", 2)};
static const graft_attr pairs[] = {UNIT_STEPS, INTS("padding", 0, 0), INTS("kernel", 2),
                                   TEXT("function", "max"), INTS("count_include_pad", 0)};
static const graft_attr doubling[] = {
    TEXT("mode", "nearest"),         TEXT("coordinates", "asymmetric"),
    TEXT("rounding", "floor"),       FLOATS("scales", 1, 1, 2),
    FLOATS("roi", 0, 0, 0, 1, 1, 1), FLOATS("cubic_a", 0),
    INTS("exclude_outside", 0),      INTS("antialias", 0)};

static float expect_conv(const known_answer *test, const float *x, const float *w, int64_t channel,
                         int64_t position) {
    int64_t inputs = test->shapes[ANSWER_W][1], first = inputs == 1 ? channel : 0;
    float total = 0;
    for (int64_t in = 0; in < inputs; in++)
        for (int64_t tap = 0, at = position - PADDING; tap < TAPS; tap++, at++)
            if (at >= 0 && at < LENGTH)
                total += x[(first + in) * LENGTH + at] * w[(channel * inputs + in) * TAPS + tap];
    return total;
}

static float expect_transposed(const known_answer *test, const float *x, const float *w,
                               int64_t channel, int64_t position) {
    int64_t outputs = test->shapes[ANSWER_W][1];
    float total = 0;
    for (int64_t in = 0; in < CHANNELS; in++)
        for (int64_t tap = 0, at = position + PADDING; tap < TAPS; tap++, at--)
            if (at >= 0 && at < LENGTH)
                total += x[in * LENGTH + at] * w[(in * outputs + channel) * TAPS + tap];
    return total;
}

static float expect_simple(const known_answer *test, const float *x, const float *w,
                           int64_t channel, int64_t position) {
    const float *line = x + (test->attrs == swap ? position : channel) * LENGTH;
    if (test->attrs == multiply)
        return line[position] * w[channel];
    if (test->attrs == rest)
        return fmodf(line[position], w[channel]);
    if (test->attrs == pairs)
        return fmaxf(line[position], line[position + 1]);
    if (test->attrs != sum)
        return line[test->attrs == swap       ? channel
                    : test->attrs == doubling ? position / 2
                                              : position];
    float total = 0;
    for (int i = 0; i < LENGTH; i++)
        total += line[i];
    return total;
}

static known_answer simple(const char *op, int64_t channels, int64_t length,
                           const graft_attr *attrs, size_t attr_count) {
    return (known_answer){
        .op = op,
        .dtype = GRAFT_F16,
        .shapes = {[ANSWER_X] = {1, CHANNELS, LENGTH}, [ANSWER_Y] = {1, channels, length}},
        .attrs = attrs,
        .attr_count = attr_count,
        .expected = expect_simple};
}

static known_answer with_w(known_answer test, int64_t first, int64_t second, int64_t third) {
    memcpy(test.shapes[ANSWER_W], (int64_t[]){first, second, third}, sizeof test.shapes[0]);
    return test;
}

static known_answer conv(graft_dtype dtype, int64_t outputs, int64_t inputs, uint32_t helpers) {
    known_answer test = inputs == 1 ? simple("conv", outputs, LENGTH, ATTRS(depthwise))
                                    : simple("conv", outputs, LENGTH, ATTRS(dense));
    test.dtype = dtype;
    test.expected = expect_conv;
    test.helpers = helpers;
    test.shapes[ANSWER_X][1] = inputs == 1 ? CHANNELS : inputs;
    return with_w(test, outputs, inputs, TAPS);
}

static known_answer unpacked_conv(void) {
    known_answer test = simple("conv", OUTPUTS, LENGTH, ATTRS(transposed));
    test.expected = expect_transposed;
    test.helpers = GRAFT_BIT(FAMILY_conv_sum_taps);
    test.unpacked = true;
    return with_w(test, CHANNELS, OUTPUTS, TAPS);
}

known_answer known_answer_of(native_family family) {
#define TILE_BIT(name, ...) | GRAFT_BIT(FAMILY_##name)
    const uint32_t f16_tiles = 0 GEMM_F16_TILES(TILE_BIT);
    /* An odd count of chunks takes both variants of the product. */
    if ((0 HALO_TILES(TILE_BIT)) & GRAFT_BIT(family))
        return conv(GRAFT_F16, OUTPUTS, 3 * (int64_t)OCTET, 0);
    switch (family) {
    case FAMILY_convert:
        return simple("convert", CHANNELS, LENGTH, NULL, 0);
    case FAMILY_elementwise:
        return with_w(simple("binary", CHANNELS, LENGTH, ATTRS(multiply)), 1, CHANNELS, 1);
    case FAMILY_move:
        return simple("transpose", LENGTH, CHANNELS, ATTRS(swap));
    case FAMILY_scalar:
        return with_w(simple("binary", CHANNELS, LENGTH, ATTRS(rest)), 1, CHANNELS, 1);
    case FAMILY_reduce:
        return simple("reduce", CHANNELS, 1, ATTRS(sum));
    case FAMILY_pool:
        return simple("pool", CHANNELS, LENGTH - 1, ATTRS(pairs));
    case FAMILY_resize:
        return simple("resize", CHANNELS, 2 * (int64_t)LENGTH, ATTRS(doubling));
    case FAMILY_conv_general:
        return conv(GRAFT_F32, 2, CHANNELS, 0);
    case FAMILY_depthwise_f16:
    case FAMILY_depthwise_f32:
        return conv(family == FAMILY_depthwise_f16 ? GRAFT_F16 : GRAFT_F32, CHANNELS, 1, 0);
    case FAMILY_conv_sum_taps:
        return conv(GRAFT_F16, 2, CHANNELS, f16_tiles);
    case FAMILY_gemm_f16_tn:
        return unpacked_conv();
    default:
        return conv(f16_tiles & GRAFT_BIT(family) ? GRAFT_F16 : GRAFT_F32, OUTPUTS, CHANNELS, 0);
    }
}
