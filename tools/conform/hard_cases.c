/* Convolutions that have broken other runtimes, as recipes for generate_conv. */
#include "generators.h"

/* Lists are per axis. A zero stride, dilation or number of groups stands for 1. */
typedef struct hard_conv {
    const char *why;
    int32_t x[2 + MAX_AXES], weights[2 + MAX_AXES];
    bool transposed;
    int32_t groups, stride[MAX_AXES], dilation[MAX_AXES];
    int32_t before[MAX_AXES], after[MAX_AXES], output_padding[MAX_AXES];
} hard_conv;

/* clang-format off */
static const hard_conv cases[] = {
    {"per-sample weights as a grouped transposed convolution",
     {1, 2048, 8, 16}, {2048, 256, 3, 3}, .transposed = true, .groups = 4, .stride = {2, 2},
     .before = {1, 1}, .after = {1, 1}, .output_padding = {1, 1}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 2, 2}, .transposed = true, .stride = {2, 2}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 3, 3}, .transposed = true, .stride = {3, 3}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 4, 4}, .transposed = true, .stride = {4, 4}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 5, 5}, .transposed = true, .stride = {5, 5}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 2, 3}, .transposed = true, .stride = {2, 3}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 3, 2}, .transposed = true, .stride = {3, 2}},
    {"transposed, kernel equal to stride",
     {1, 8, 9, 7}, {8, 5, 1, 2}, .transposed = true, .stride = {1, 2}},
    {"transposed, one output channel",
     {1, 8, 16, 16}, {8, 1, 3, 3}, .transposed = true, .stride = {2, 2}, .before = {1, 1},
     .after = {1, 1}},
    {"transposed, one output channel, kernel equal to stride",
     {2, 24, 10, 12}, {24, 1, 2, 2}, .transposed = true, .stride = {2, 2}},
    {"transposed, kernel smaller than stride: some outputs get only the bias",
     {1, 6, 5, 5}, {6, 4, 1, 2}, .transposed = true, .stride = {2, 3}},
    {"dilated, 1-D",
     {2, 6, 11}, {4, 6, 3}, .dilation = {2}, .before = {1}, .after = {1}},
    {"transposed, dilated and grouped, 1-D",
     {2, 6, 7}, {6, 2, 3}, .transposed = true, .groups = 2, .stride = {2}, .dilation = {2},
     .before = {1}, .after = {1}, .output_padding = {1}},
    {"dilated, 2-D",
     {2, 6, 11, 10}, {4, 6, 3, 3}, .dilation = {2, 3}, .before = {1, 1}, .after = {1, 1}},
    {"transposed, dilated and grouped, 2-D",
     {2, 6, 7, 6}, {6, 2, 3, 3}, .transposed = true, .groups = 2, .stride = {2, 2},
     .dilation = {2, 3}, .before = {1, 1}, .after = {1, 1}, .output_padding = {1, 0}},
    {"dilated, 3-D",
     {2, 6, 11, 10, 9}, {4, 6, 3, 3, 3}, .dilation = {2, 3, 2}, .before = {1, 1, 1},
     .after = {1, 1, 1}},
    {"transposed, dilated and grouped, 3-D",
     {2, 6, 7, 6, 5}, {6, 2, 3, 3, 3}, .transposed = true, .groups = 2, .stride = {2, 2, 3},
     .dilation = {2, 3, 2}, .before = {1, 1, 1}, .after = {1, 1, 1}, .output_padding = {1, 0, 2}},
    {"transposed, kernel equal to stride",
     {1, 8, 16, 16}, {8, 3, 2, 2}, .transposed = true, .stride = {2, 2}},
    {"transposed, asymmetric padding, batch 4",
     {4, 32, 8, 8}, {32, 176, 3, 3}, .transposed = true, .stride = {2, 2}, .after = {1, 1}},
    {"output_padding equal to the stride but below the dilation",
     {1, 1, 8, 8}, {1, 3, 2, 2}, .transposed = true, .dilation = {2, 2}, .before = {3, 3},
     .after = {3, 3}, .output_padding = {1, 1}},
    {"1x1 in two groups on a single pixel",
     {1, 4, 1, 1}, {16, 2, 1, 1}, .groups = 2},
    {"more than 65,536 output channels",
     {1, 1, 3}, {65537, 1, 3}, .before = {1}, .after = {1}},
    {"an axis longer than a CUDA grid allows in y",
     {1, 1, 176000}, {32, 1, 7}, .before = {3}, .after = {3}},
    {"grouped transposed, one output channel per group",
     {1, 128, 10, 2}, {128, 1, 1, 3}, .transposed = true, .groups = 64, .stride = {1, 2},
     .before = {0, 1}, .after = {0, 1}, .output_padding = {0, 1}},
    {"dilated depthwise",
     {1, 4, 5, 5}, {4, 1, 3, 3}, .groups = 4, .dilation = {2, 2}, .before = {2, 2},
     .after = {2, 2}},
    {"3-D transposed with output_padding",
     {1, 16, 6, 8, 10}, {16, 8, 3, 3, 3}, .transposed = true, .stride = {2, 2, 2},
     .before = {1, 1, 1}, .after = {1, 1, 1}, .output_padding = {1, 1, 1}},
    {"stride larger than the kernel, padding on one side",
     {1, 32, 1, 67, 4}, {48, 32, 1, 1, 1}, .stride = {1, 3, 1}, .before = {0, 0, 1}},
};
/* clang-format on */

static const struct variant {
    graft_dtype dtype;
    bool channels_last, computed, bias;
} variants[] = {{GRAFT_F32, false, false, true},
                {GRAFT_F32, true, true, false},
                {GRAFT_F16, true, false, true},
                {GRAFT_F16, false, true, false}};

static const plugin_row every_conv = {"conv", FLOATS, 0, GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST),
                                      "transposed groups stride dilation padding output_padding"};

static int64_t or_one(int32_t value) {
    return value ? value : 1;
}

const char *hard_case(size_t index, recipe *plan) {
    if (index >= COUNT_OF(cases) * COUNT_OF(variants))
        return NULL;
    const hard_conv *conv = &cases[index / COUNT_OF(variants)];
    const struct variant *variant = &variants[index % COUNT_OF(variants)];
    int64_t groups = or_one(conv->groups);
    *plan = (recipe){.row = &every_conv, .seed = index, .size = SIZE_LARGE, .frozen = true};
    int axes = 0;
    for (; axes < MAX_AXES && conv->x[2 + axes]; axes++) {
        recipe_set(plan, "size", axes, 1, conv->x[2 + axes]);
        recipe_set(plan, "kernel", axes, 1, conv->weights[2 + axes]);
        recipe_set(plan, "stride", axes, 1, or_one(conv->stride[axes]));
        recipe_set(plan, "dilation", axes, 1, or_one(conv->dilation[axes]));
        recipe_set(plan, "padding", axes, 0, conv->before[axes]);
        recipe_set(plan, "padding", MAX_AXES + axes, 0, conv->after[axes]);
        recipe_set(plan, "output_padding", axes, 0, conv->output_padding[axes]);
    }
    recipe_set(plan, "rank", 0, 3, 2 + axes);
    recipe_set(plan, "batch", 0, 1, conv->x[0]);
    recipe_set(plan, "groups", 0, 1, groups);
    recipe_set(plan, "in", 0, 1, conv->x[1] / groups);
    recipe_set(plan, "out", 0, 1, conv->transposed ? conv->weights[1] : conv->weights[0] / groups);
    recipe_set(plan, "transposed", 0, false, conv->transposed);
    recipe_set(plan, "dtype", 0, GRAFT_F32, variant->dtype);
    recipe_set(plan, "channels_last", 0, false, variant->channels_last);
    recipe_set(plan, "wanted_last", 0, false, variant->channels_last);
    recipe_set(plan, "computed", 0, false, variant->computed);
    recipe_set(plan, "bias", 0, false, variant->bias);
    return conv->why;
}
