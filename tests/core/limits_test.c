/* Graphs at and past each stated limit. */
#include "scene.h"

#include <stdio.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

/* AddressSanitizer holds freed blocks back, so the peak then counts all that was ever taken. */
#ifdef __has_feature
enum { KEEPS_FREED_MEMORY = __has_feature(address_sanitizer) };
#elif defined(__SANITIZE_ADDRESS__)
enum { KEEPS_FREED_MEMORY = 1 };
#else
enum { KEEPS_FREED_MEMORY = 0 };
#endif

#define GRAPH(rest) "{'graft':1,'outputs':['y']," rest
#define INPUT(name) "{'name':'" name "','dtype':'u8','shape':[]}"

/* The head, `count` times the item, and the tail. The caller frees it. */
static char *repeat(const char *head, const char *item, size_t count, const char *tail) {
    char *text = malloc(strlen(head) + count * strlen(item) + strlen(tail) + 1);
    ck_assert_ptr_nonnull(text);
    char *end = stpcpy(text, head);
    while (count--)
        end = stpcpy(end, item);
    stpcpy(end, tail);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return text;
}

static const struct {
    const char *head, *item;
    size_t count;
    const char *tail, *cause;
} too_much[] = {
    {"{", "                ", 8 << 20, "}", "limit of 128 MiB"},
    {GRAPH("'metadata':"), "[", 64, "", "column 102: nesting is deeper than the limit of 64"},
    {GRAPH("'nodes':["), "{'op':'neg','inputs':['x'],'outputs':['y'],'attrs':{'alpha':0}},", 250000,
     "{}]}", "limit of 250000 nodes"},
    {GRAPH("'inputs':["), INPUT("x") ",", 500000, "{}]}", "limit of 1024 inputs"},
    {GRAPH("'inputs':["), INPUT("x") ",", 1023, "{}]}", "1024 inputs and outputs"},
    {GRAPH("'constants':[{'values':["), "0,", 4000000, "0]}]}", "limit of 4 million values"},
    {GRAPH("'inputs':[{'shape':["), "1,", 3000000, "1]}]}", "limit of 1000000 items"},
    {GRAPH("'nodes':[{'op':'neg','outputs':['y'],'attrs':{"), "'a':0,", 64, "'a':0}}]}",
     "at most 64 keys"}};

static long peak_kilobytes(void) {
#ifdef _WIN32
    return process_peak_kilobytes();
#else
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
#endif
}

START_TEST(past_a_limit_the_refusal_takes_little_memory) {
    enum { MOST_KILOBYTES = 50000 };
    char *json =
        repeat(too_much[_i].head, too_much[_i].item, too_much[_i].count, too_much[_i].tail);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    long before = peak_kilobytes();
    assert_fails(graft_graph_load_memory(runtime, json, strlen(json), NULL, &graph, &error),
                 GRAFT_INVALID, too_much[_i].cause);
    ck_assert_int_lt(peak_kilobytes() - before, MOST_KILOBYTES);
    free(json);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Each is given lists or objects of nearly four million values in all, between head and tail. */
static const struct {
    const char *head, *tail;
    enum { OBJECTS, LISTS, ONE_LIST } padding;
    bool in_weights;
    const char *cause;
} padded[] = {{GRAPH("'inputs':[" INPUT("y") "],'metadata':["), "]}", OBJECTS, false, NULL},
              {GRAPH("'inputs':[{'name':'y','dtype':'u8','shape':[],'metadata':["), "]}]}", LISTS,
               false, NULL},
              {GRAPH("'constants':[{'name':'y','dtype':'u8','shape':[3960000],'values':["), "]}]}",
               ONE_LIST, false, NULL},
              {"{'__metadata__':[", "]}", OBJECTS, true, NULL},
              {GRAPH("'padding':["), "]}", OBJECTS, false, "unknown key 'padding'"},
              {GRAPH("'nodes':["), "]}", OBJECTS, false, "unknown key '0'"},
              {GRAPH("'nodes':[{'op':'a.b','outputs':['y'],'attrs':{'a':["), "]}}]}", LISTS, false,
               "attribute 'a' must be"}};

START_TEST(below_the_limits_padding_takes_little_memory) {
    enum { GROUPS = 4, ITEMS = 990000, MOST_KILOBYTES = 100000 };
    static const char small[] = "{\"graft\":1,\"outputs\":[\"y\"],\"inputs\":[{\"name\":\"y\","
                                "\"dtype\":\"u8\",\"shape\":[]}]}";
    const char *brackets = (const char *[]){"{}", "[]", "  "}[padded[_i].padding];
    char *file = malloc((size_t)GROUPS * ITEMS * sizeof "'990000':'1',");
    ck_assert_ptr_nonnull(file);
    char *json = file + sizeof(uint64_t);
    char *end = stpcpy(json, padded[_i].head);
    for (int group = 0; group < GROUPS; group++) {
        end += sprintf(end, "%s%c", group ? "," : "", brackets[0]);
        for (int i = 0; i < ITEMS; i++)
            end = padded[_i].padding == OBJECTS ? end + sprintf(end, "'%d':'1',", i)
                                                : stpcpy(end, "1,");
        end[-1] = brackets[1];
    }
    uint64_t size = (uint64_t)(stpcpy(end, padded[_i].tail) - json);
    for (size_t i = 0; i < size; i++)
        json[i] = json[i] == '\'' ? '"' : json[i];
    memcpy(file, &size, sizeof size);

    graft_graph_options weights = {sizeof weights, .weights = file,
                                   .weights_size = sizeof size + size};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_error error = {""};
    long before = peak_kilobytes();
    graft_status status =
        padded[_i].in_weights
            ? graft_graph_load_memory(runtime, small, strlen(small), &weights, &graph, &error)
            : graft_graph_load_memory(runtime, json, size, NULL, &graph, &error);
    ck_assert_msg(status == (padded[_i].cause ? GRAFT_INVALID : GRAFT_OK), "%s", error.message);
    test_assert_contains(error.message, padded[_i].cause ? padded[_i].cause : "");
    if (!KEEPS_FREED_MEMORY)
        ck_assert_int_lt(peak_kilobytes() - before, MOST_KILOBYTES);
    free(file);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Only their syntax is checked, and that as strictly as anywhere else. */
START_TEST(what_is_not_read_must_still_be_json) {
    static const char *const wrong[] = {"[1 2]", "{'a' 1}", "{1:2}",  "[1}",   "{'a':1]", "[,1]",
                                        "[tru]", "['\\q']", "{'a':}", "[1:2]", "[[]{}]",  "[-]"};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    for (int i = 0; i < TEST_COUNT(wrong); i++)
        assert_fails(test_try_graph(runtime, &graph, &error, GRAPH("'metadata':%s}"), wrong[i]),
                     GRAFT_INVALID, "this is not valid JSON");
    graft_graph_destroy(test_graph(
        runtime,
        GRAPH("'metadata' : { 'a\\'':{'a':[ ],'b':{ }} ,'a\\'b':[{'a':-1e3},{'a':null}],'a':0},"
              "'\\u0069nputs':[" INPUT("y") "]}")));
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(the_deepest_nesting_loads) {
    char *closing = repeat("0", "]", 63, "}");
    char *json = repeat(GRAPH("'inputs':[" INPUT("y") "],'metadata':"), "[", 63, closing);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph_destroy(test_graph(runtime, "%s", json));
    free(closing);
    free(json);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(the_parsed_text_counts_against_the_memory_limit) {
    char *json = repeat(GRAPH("'nodes':["), "{},", 100000, "{}]}");
    graft_runtime *runtime = mock_runtime(
        &(graft_runtime_options){sizeof(graft_runtime_options), .memory_limit = 4 << 20});
    graft_graph *graph;
    assert_fails(graft_graph_load_memory(runtime, json, strlen(json), NULL, &graph, &error),
                 GRAFT_OUT_OF_MEMORY, "limit of 4194304 bytes");
    free(json);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Each sum reads 16 MiB and gives four bytes, so only a budget for work can end the folding. */
START_TEST(folding_ends_when_it_has_done_much_work) {
    enum { SUMS = 60 };
    char *nodes = NULL;
    char *outputs = NULL;
    for (int i = 0; i < SUMS; i++) {
        test_append(&nodes,
                    ",{'op':'reduce','inputs':['big'],'outputs':['s%d'],"
                    "'attrs':{'function':'sum'}}",
                    i);
        test_append(&outputs, "%s's%d'", i ? "," : "", i);
    }
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'constants':[{'name':'k','dtype':'f32','shape':[],'values':[1]}],"
        "'nodes':[{'op':'expand','inputs':['k'],'outputs':['big'],'attrs':{'shape':[4194304]}}%s],"
        "'outputs':[%s]}",
        nodes, outputs);
    graft_executor *executor = test_executor(graph, "cpu_ref");
    ck_assert(!test_ran_on(executor, "s0", "cpu_ref") && test_ran_on(executor, "s59", "cpu_ref"));
    free(nodes);
    free(outputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* The first is too large to fold, and must not hide that the second is a constant too. */
START_TEST(an_enormous_constant_is_refused) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'constants':[{'name':'k','dtype':'f32','shape':[],'values':[1]}],"
        "'nodes':[{'op':'expand','inputs':['k'],'outputs':['big'],'attrs':{'shape':[1.5e8]}},"
        "{'op':'cast','inputs':['big'],'outputs':['y'],'attrs':{'to':'i64'}}],'outputs':['y']}");
    graft_executor *executor;
    assert_fails(graft_executor_create(graph, NULL, &executor, &error), GRAFT_INVALID,
                 "node 'y': it would make a constant of 1200000000 bytes");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* The bytes that a graph of that many nodes and its executor hold. Node i reads the value i - 1, or
 * in a wide graph the input, and one concatenation reads them all. */
static double bytes_held(int count, bool wide) {
    char *json = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&json, &size);
    fputs("{'graft':1,'inputs':[{'name':'0','dtype':'f32','shape':[4]}],'nodes':[", text);
    for (int i = count; i > 0; i--)
        fprintf(text, "{'op':'neg','inputs':['%d'],'outputs':['%d']},", wide ? 0 : i - 1, i);
    fputs("{'op':'concat','attrs':{'axis':0},'outputs':['y'],'inputs':['0'", text);
    for (int i = wide ? 1 : count; i <= count; i++)
        fprintf(text, ",'%d'", i);
    fputs("]}],'outputs':['y']}", text);
    ck_assert_int_eq(fclose(text), 0);
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(runtime, "%s", json);
    graft_executor *executor = test_executor(graph, "cpu_simd,cpu_ref");
    graft_report *report;
    assert_ok(graft_report_create(executor, &report, &error));
    double bytes = (double)report->memory->total;
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    free(json);
    return bytes;
}

START_TEST(ten_times_the_nodes_take_ten_times_the_memory) {
    ck_assert_double_lt(bytes_held(10000, _i), 12 * bytes_held(1000, _i));
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, past_a_limit_the_refusal_takes_little_memory, 0,
                        TEST_COUNT(too_much));
    tcase_add_loop_test(tests, below_the_limits_padding_takes_little_memory, 0, TEST_COUNT(padded));
    tcase_add_test(tests, what_is_not_read_must_still_be_json);
    tcase_add_test(tests, the_deepest_nesting_loads);
    tcase_add_test(tests, the_parsed_text_counts_against_the_memory_limit);
    tcase_add_test(tests, folding_ends_when_it_has_done_much_work);
    tcase_add_test(tests, an_enormous_constant_is_refused);
    tcase_add_loop_test(tests, ten_times_the_nodes_take_ten_times_the_memory, 0, 2);
}

int main(void) {
    return test_main("limits", add);
}
