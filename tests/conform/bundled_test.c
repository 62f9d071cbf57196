/* The CPU plugins pass `graft conform`. */
#include "kit.h"

enum { HARD_CASES = 27 * 4, SWEEP = 2000 };

/* Under ASan the reference is too slow for the largest cases. */
#ifdef __SANITIZE_ADDRESS__
#define SWEEP_LIMIT "2e6"
#define LEFT_OUT 20
#else
#define SWEEP_LIMIT "inf"
#define LEFT_OUT 0
#endif

static const char *const plugins[] = {"cpu_simd", "cpu_ref"};

static double accepted_cases(const cJSON *results, const char *op) {
    return number_member(find_item(results, "rows", "op", op), "accepted");
}

/* Failures are printed alone, so that the test's message is about them. */
static const cJSON *conform(const char *plugin, const char *options) {
    shell(0,
          "graft conform %s %s --threads 3 --timeout 120 --json >results.json || "
          "{ grep '\"outcome\"' results.json >&2; exit 1; }; cat results.json",
          plugin, options);
    return printed_json();
}

START_TEST(every_row_passes) {
    const cJSON *results = conform(plugins[_i], "--cases 400 --max-flops 2e6");
    ck_assert_double_gt(accepted_cases(results, "conv"), 0);
    ck_assert_double_gt(accepted_cases(results, "unary"), 0);
}
END_TEST

START_TEST(cpu_simd_passes_every_hard_case_and_a_sweep_of_convolutions) {
    const cJSON *results =
        conform("cpu_simd", "--op conv --cases 2000 --seed 2 --max-flops " SWEEP_LIMIT);
    double hard_cases = number_member(results, "hard_cases");
    ck_assert_double_ge(hard_cases, HARD_CASES - LEFT_OUT);
    ck_assert_double_ge(accepted_cases(results, "conv"), SWEEP + hard_cases);
    ck_assert_int_gt(cJSON_GetArraySize(member(results, "fusions")), 0);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, every_row_passes, 0, TEST_COUNT(plugins));
    tcase_add_test(tests, cpu_simd_passes_every_hard_case_and_a_sweep_of_convolutions);
}

int main(void) {
    return test_main("bundled plugins", add);
}
