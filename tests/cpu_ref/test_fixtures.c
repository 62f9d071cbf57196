/* cpu_ref against PyTorch in float64. make_fixtures.py describes the file. */
#include "support/support.h"

#include <graft/half.h>

#include <math.h>

enum { SAMPLES = 12, INPUT_RANGE = 4, LEAST_CASES = 200 };
enum { OP, INPUTS, ATTRS, SHAPE, NUMBERS, FIELD_COUNT };

/* The reference rounds once, so it is held to that and not to the bounds for other backends. */
static const double f32_rounding = 2e-7;
static const double f16_rounding = 6e-4;
static const double f16_tiniest = 0x1p-24;

static const char *path = SOURCE_DIR "/tests/cpu_ref/fixtures.tsv";

static double draw(uint64_t *state) {
    return graft_f16_to_f32(graft_f32_to_f16((float)test_random_real(state) * INPUT_RANGE));
}

static bool near(double actual, double wanted, double allowed) {
    return isnan(wanted) ? isnan(actual) : fabs(actual - wanted) <= allowed;
}

static void check_numbers(const test_tensor *y, char *numbers, uint64_t *state, int line) {
    double rounding = y->dtype == GRAFT_F16 ? f16_rounding : f32_rounding;
    double total = 0;
    double squares = 0;
    for (size_t i = 0; i < y->count; i++) {
        double term = (isfinite(test_get(y, i)) ? test_get(y, i) : 0) * draw(state);
        total += term;
        squares += term * term;
    }
    double wanted = strtod(numbers, &numbers);
    ck_assert_msg(near(total, wanted, 8 * rounding * sqrt(squares)),
                  "line %d in %s: the weighted sum is %.8g, not %.8g", line,
                  graft_dtype_name(y->dtype), total, wanted);
    for (size_t i = 0; i < y->count; i += y->count / SAMPLES + 1) {
        wanted = strtod(numbers, &numbers);
        ck_assert_msg(near(test_get(y, i), wanted, rounding * fabs(wanted) + f16_tiniest),
                      "line %d in %s: element %zu is %.8g, not %.8g", line,
                      graft_dtype_name(y->dtype), i, test_get(y, i), wanted);
    }
    ck_assert_str_eq(numbers, "");
}

static void check_line(graft_runtime *runtime, char **fields, int line) {
    graft_graph *graph = test_node(runtime, fields[OP], fields[INPUTS], fields[ATTRS]);
    test_tensors inputs = test_random_inputs(graph, 0);
    uint64_t state = (uint64_t)line;
    for (size_t input = 0; input < inputs.count; input++)
        for (size_t i = 0; i < inputs.at[input].count; i++)
            test_set(&inputs.at[input], i, draw(&state));
    test_tensors outputs = test_run_on(graph, "cpu_ref", &inputs);

    char *shape = test_shape_text(&outputs.at[0]);
    ck_assert_msg(strcmp(shape, fields[SHAPE]) == 0, "line %d: the shape is %s", line, shape);
    check_numbers(&outputs.at[0], fields[NUMBERS], &state, line);
    free(shape);
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_graph_destroy(graph);
}

START_TEST(matches_pytorch) {
    graft_runtime *runtime = test_runtime();
    char *text = test_read_file(path, NULL);
    for (char *type = strstr(text, "f32["); _i && type; type = strstr(type, "f32[")) {
        type[1] = '1';
        type[2] = '6';
    }
    int line = 0;
    for (char *next = text; *next;) {
        char *fields[FIELD_COUNT];
        for (int i = 0; i < FIELD_COUNT; i++) {
            fields[i] = next;
            next += strcspn(next, "\t\n");
            ck_assert_int_ne(*next, '\0');
            *next++ = '\0';
        }
        check_line(runtime, fields, ++line);
    }
    ck_assert_int_ge(line, LEAST_CASES);
    free(text);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, matches_pytorch, 0, 2);
}

int main(int argc, char **argv) {
    path = argc > 1 ? argv[1] : path;
    return test_main("cpu_ref fixtures", add);
}
