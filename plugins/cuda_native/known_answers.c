#include "known_answers.h"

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
