/* graft/half.h, for every half and every boundary between two. */
#include "support/support.h"

#include <graft/half.h>

#include <math.h>

enum { SIGN = 0x8000, INFINITE = 0x7c00, FRACTION_BITS = 10, BIAS = 15 };

/* From the definition; for INFINITE it gives the next power of two. */
static float value_of(unsigned magnitude) {
    int exponent = (int)(magnitude >> FRACTION_BITS);
    unsigned fraction = magnitude % (1U << FRACTION_BITS) + (exponent ? 1U << FRACTION_BITS : 0);
    return ldexpf((float)fraction, (exponent ? exponent : 1) - BIAS - FRACTION_BITS);
}

START_TEST(widens_every_half) {
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        unsigned magnitude = half % SIGN;
        float wide = graft_f16_to_f32((uint16_t)half);
        float wanted = magnitude == INFINITE ? INFINITY : value_of(magnitude);
        bool right = magnitude > INFINITE ? isnan(wide) : fabsf(wide) == wanted;
        if (!right || !signbit(wide) != (half < SIGN))
            ck_abort_msg("%#x widens to %a", half, wide);
    }
}
END_TEST

static void assert_narrows(float value, unsigned wanted) {
    if (graft_f32_to_f16(value) != wanted || graft_f32_to_f16(-value) != (wanted | SIGN))
        ck_abort_msg("%a narrows to %#x, not %#x", value, graft_f32_to_f16(value), wanted);
}

START_TEST(narrows_to_the_nearest_half_with_ties_to_even) {
    for (unsigned half = 0; half < INFINITE; half++) {
        float middle = (value_of(half) + value_of(half + 1)) / 2;
        assert_narrows(value_of(half), half);
        assert_narrows(nextafterf(middle, 0), half);
        assert_narrows(middle, half + half % 2);
        assert_narrows(nextafterf(middle, INFINITY), half + 1);
    }
    assert_narrows(0x1p-149F, 0);
    assert_narrows(1e30F, INFINITE);
    assert_narrows(INFINITY, INFINITE);
    ck_assert(isnan(graft_f16_to_f32(graft_f32_to_f16(NAN))));
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, widens_every_half);
    tcase_add_test(tests, narrows_to_the_nearest_half_with_ties_to_even);
}

int main(void) {
    return test_main("half", add);
}
