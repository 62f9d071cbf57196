/* The op `random`: its generator, its distributions, and what its numbers depend on. */
#include "../../plugins/common/random.h"
#include "support/support.h"

enum { COUNT = 20000 };

/* The known answers that Philox's authors publish with Random123. */
START_TEST(the_generator_is_philox) {
    uint32_t zeros[RANDOM_BLOCK] = {0};
    uint32_t pi[] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    random_philox(zeros, 0, 0);
    random_philox(pi, 0xa4093822, 0x299f31d0);
    ck_assert_mem_eq(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}),
                     sizeof zeros);
    ck_assert_mem_eq(pi, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), sizeof pi);
}
END_TEST

/* The output of an executor's run with this number. */
static test_tensors draw(const char *attrs, uint64_t seed, int run_number) {
    graft_runtime *runtime = test_runtime();
    char *all = test_format("'shape':%d,%s", COUNT, attrs);
    graft_graph *graph = test_node(runtime, "random", "", all);
    graft_executor_options options = {.size = sizeof options, .backends = "cpu_ref", .seed = seed};
    graft_executor *executor = NULL;
    ck_assert_int_eq(graft_executor_create(graph, &options, &executor, NULL), GRAFT_OK);
    test_tensors none = {0};
    test_tensors outputs = {0};
    for (int i = 0; i <= run_number; i++) {
        test_tensors_free(&outputs);
        outputs = test_run(executor, &none);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    free(all);
    return outputs;
}

/* The share of the numbers below each of three bounds is within four standard errors. */
START_TEST(the_numbers_follow_their_distribution) {
    static const struct {
        const char *attrs;
        double bounds[3], shares[3];
    } cases[] = {
        {"'low':-2,'high':6", {-2, 0, 6}, {0, 0.25, 1}},
        {"'distribution':'normal','mean':3,'scale':2", {-1, 3, 5}, {0.02275, 0.5, 0.84134}}};
    test_tensors y = draw(cases[_i].attrs, 1, 0);
    for (int i = 0; i < TEST_COUNT(cases[_i].bounds); i++) {
        double wanted = cases[_i].shares[i];
        double below = 0;
        for (size_t j = 0; j < COUNT; j++)
            below += test_get(&y.at[0], j) < cases[_i].bounds[i];
        ck_assert_double_le(fabs(below / COUNT - wanted), 4 * sqrt(wanted * (1 - wanted) / COUNT));
    }
    test_tensors_free(&y);
}
END_TEST

/* Independent numbers of mean 0 differ by the root of 2 times their size. */
START_TEST(the_seed_the_stream_and_the_run_each_decide_the_numbers) {
    test_tensors first = draw("'low':-1,'stream':5", 7, 0);
    test_tensors others[] = {draw("'low':-1,'stream':5", 7, 0), draw("'low':-1,'stream':6", 7, 0),
                             draw("'low':-1,'stream':5", 7 + (UINT64_C(1) << 32), 0),
                             draw("'low':-1,'stream':5", 7, 1)};
    ck_assert_mem_eq(others[0].at[0].data, first.at[0].data, first.at[0].bytes);
    for (int i = 0; i < TEST_COUNT(others); i++) {
        ck_assert_double_eq_tol(test_error(&others[i].at[0], &first.at[0]), i ? sqrt(2) : 0, 0.05);
        test_tensors_free(&others[i]);
    }
    test_tensors_free(&first);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, the_generator_is_philox);
    tcase_add_loop_test(tests, the_numbers_follow_their_distribution, 0, 2);
    tcase_add_test(tests, the_seed_the_stream_and_the_run_each_decide_the_numbers);
}

int main(void) {
    return test_main("cpu_ref random", add);
}
