/* Tiny nodes whose results on small integers are exact, with which a GPU's plugin tests its kernels
 * when it opens. Its names are short, so only the files of those tests include it. */
#ifndef COMMON_KNOWN_ANSWERS_H
#define COMMON_KNOWN_ANSWERS_H

#include <graft/plugin.h>

#include <math.h>

enum { ANSWER_RANK = 3, ANSWER_X = 0, ANSWER_W, ANSWER_Y, ANSWER_TENSORS };

typedef struct known_answer {
    const char *op;
    graft_dtype dtype;
    int64_t shapes[ANSWER_TENSORS][ANSWER_RANK]; /* of a batch of one; zeros if there is no w */
    const graft_attr *attrs;
    size_t attr_count;
    /* y[0, channel, position], from the inputs' values in the plain layout. */
    float (*expected)(const struct known_answer *test, const float *x, const float *w,
                      int64_t channel, int64_t position);
    uint32_t helpers; /* GRAFT_BITs of the other families that the node may use */
    bool unpacked;    /* x is plain, and w is not a constant */
} known_answer;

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
#define UNIT_STEPS INTS("stride", 1), INTS("dilation", 1), INTS("output_padding", 0)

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
    INTS("exclude_outside", 0),      INTS("antialias", 0),
    FLOATS("extrapolation", 0)};

static inline float expect_conv(const known_answer *test, const float *x, const float *w,
                                int64_t channel, int64_t position) {
    int64_t inputs = test->shapes[ANSWER_W][1], first = inputs == 1 ? channel : 0;
    float total = 0;
    for (int64_t in = 0; in < inputs; in++)
        for (int64_t tap = 0, at = position - PADDING; tap < TAPS; tap++, at++)
            if (at >= 0 && at < LENGTH)
                total += x[(first + in) * LENGTH + at] * w[(channel * inputs + in) * TAPS + tap];
    return total;
}

static inline float expect_transposed(const known_answer *test, const float *x, const float *w,
                                      int64_t channel, int64_t position) {
    int64_t outputs = test->shapes[ANSWER_W][1];
    float total = 0;
    for (int64_t in = 0; in < CHANNELS; in++)
        for (int64_t tap = 0, at = position + PADDING; tap < TAPS; tap++, at--)
            if (at >= 0 && at < LENGTH)
                total += x[in * LENGTH + at] * w[(in * outputs + channel) * TAPS + tap];
    return total;
}

static inline float expect_simple(const known_answer *test, const float *x, const float *w,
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

static inline known_answer simple(const char *op, int64_t channels, int64_t length,
                                  const graft_attr *attrs, size_t attr_count) {
    return (known_answer){
        .op = op,
        .dtype = GRAFT_F16,
        .shapes = {[ANSWER_X] = {1, CHANNELS, LENGTH}, [ANSWER_Y] = {1, channels, length}},
        .attrs = attrs,
        .attr_count = attr_count,
        .expected = expect_simple};
}

static inline known_answer with_w(known_answer test, int64_t first, int64_t second, int64_t third) {
    memcpy(test.shapes[ANSWER_W], (int64_t[]){first, second, third}, sizeof test.shapes[0]);
    return test;
}

static inline known_answer conv(graft_dtype dtype, int64_t outputs, int64_t inputs,
                                uint32_t helpers) {
    known_answer test = inputs == 1 ? simple("conv", outputs, LENGTH, ATTRS(depthwise))
                                    : simple("conv", outputs, LENGTH, ATTRS(dense));
    test.dtype = dtype;
    test.expected = expect_conv;
    test.helpers = helpers;
    test.shapes[ANSWER_X][1] = inputs == 1 ? CHANNELS : inputs;
    return with_w(test, outputs, inputs, TAPS);
}

/* ---- Running one ---- */

enum { ANSWER_ELEMENTS = 8192 }; /* at most, in a tensor */

/* The values of x and w. */
typedef float answer_inputs[ANSWER_Y][ANSWER_ELEMENTS];

static inline void draw_answer_inputs(answer_inputs values) {
    uint32_t random = 1;
    for (int i = 0; i < ANSWER_Y * ANSWER_ELEMENTS; i++) {
        random = random * 1664525 + 1013904223;
        values[i % ANSWER_Y][i / ANSWER_Y] = (float)((random >> 16) % 5) - 2;
    }
}

static inline int64_t offset_of(const graft_tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
        offset += index % tensor->shape[axis] * tensor->strides[axis];
    return offset;
}

/* Describes one of the test's tensors, and puts an input's values in `memory`. Unless the test says
 * otherwise, x has its channels last, and w is a constant. */
static inline graft_tensor answer_tensor(const known_answer *test, int which, answer_inputs values,
                                         void *memory) {
    graft_tensor tensor = {.size = sizeof tensor,
                           .dtype = test->dtype,
                           .rank = ANSWER_RANK,
                           .constant = which == ANSWER_W && !test->unpacked ? memory : NULL};
    memcpy(tensor.shape, test->shapes[which], sizeof test->shapes[which]);
    graft_set_layout(&tensor, which == ANSWER_X && !test->unpacked ? GRAFT_LAYOUT_CHANNELS_LAST
                                                                   : GRAFT_LAYOUT_PLAIN);
    for (int64_t at = 0; which != ANSWER_Y && at < graft_element_count(&tensor); at++) {
        if (test->dtype == GRAFT_F16)
            ((uint16_t *)memory)[offset_of(&tensor, at)] = graft_f32_to_f16(values[which][at]);
        else
            ((float *)memory)[offset_of(&tensor, at)] = values[which][at];
    }
    return tensor;
}

/* `tensors` has x, w and y. */
static inline graft_node answer_node(const known_answer *test, graft_tensor *const *tensors) {
    return (graft_node){.size = sizeof(graft_node),
                        .name = "known answer",
                        .op = test->op,
                        .inputs = tensors,
                        .input_count = test->shapes[ANSWER_W][0] ? 2 : 1,
                        .outputs = tensors + ANSWER_Y,
                        .output_count = 1,
                        .attrs = test->attrs,
                        .attr_count = test->attr_count};
}

static inline graft_status check_answer(const known_answer *test, answer_inputs values,
                                        const graft_tensor *y, const void *memory,
                                        graft_reason *reason) {
    for (int64_t i = 0; i < graft_element_count(y); i++) {
        int64_t at = offset_of(y, i);
        float result = y->dtype == GRAFT_F16 ? graft_f16_to_f32(((const uint16_t *)memory)[at])
                                             : ((const float *)memory)[at];
        float expected = test->expected(test, values[ANSWER_X], values[ANSWER_W], i / y->shape[2],
                                        i % y->shape[2]);
        if (result != expected && !(isnan(result) && isnan(expected)))
            return graft_fail(reason, GRAFT_MISMATCH, NULL,
                              "in its known-answer test, element %d is %g and not %g", (int)i,
                              result, expected);
    }
    return GRAFT_OK;
}

#endif
