/* Loading graphs and weights: what people write, and what must be refused. */
#include "scene.h"

#include <math.h>
#include <stdio.h>

#define INPUT "'inputs':[{'name':'x','dtype':'f32','shape':[1,2,3]}]"
#define GRAPH(nodes) "{'graft':1," INPUT ",'nodes':[" nodes "],'outputs':['y']}"
#define RELU(rest) GRAPH("{'op':'relu','inputs':['x'],'outputs':['y']" rest "}")
#define CONSTANT(rest) "{'graft':1,'constants':[{'name':'y'," rest "}],'outputs':['y']}"
#define CONV(attrs) GRAPH("{'op':'conv','inputs':['x','x'],'outputs':['y'],'attrs':{" attrs "}}")

static const char *const refused[][2] = {
    {"", "the file is empty"},
    {"[1]", "not a Graft graph"},
    {"{'graft':2,'new':1}", "format version 2"},
    {"{'graft':1,\n  // why\n}", "line 2, column 3: JSON does not allow a comment"},
    {"{'graft':1,\r\n'\xc3\xa9':[1,]}", "line 2, column 7: JSON does not allow a trailing comma"},
    {"{'graft':1 'a':2}", "line 1, column 12"},
    {"{'graft':1} x", "column 13: text follows"},
    {"{'graft':1", "ends early"},
    {"{'graft':-Infinity}", "no bare NaN or Infinity"},
    {"{'graft':True}", "true, false and null"},
    {"{'graft':1,'metadata':[{'a':{'b':1,'c':2,'b':3}}]}", "duplicate key 'b' in 'metadata'"},
    {RELU(",'metadata':{'a':1,'a':1}"), "node 'y': duplicate key 'a'"},
    {CONSTANT("'dtype':'f32','shape':[0]"), "'values'"},
    {GRAPH("{'op':'relu','inputs':['x'],'outputs':['y']},{'op':'pool','inputs':['x'],'outputs':['z'"
           "]}"),
     "node 'z': pool needs the attribute 'function'"},
    {"```json\n{}\n```", "Markdown fence"},
    {CONSTANT("'dtype':'f32','shape':[1],'values':['0.5']"), "value 0 is not a number"},
    {RELU(",'name':''"), "node 'y': 'name' must be a string that is not empty"},
    {"{'graft", "ends inside a string"},
    {"{'\xe9':1}", "not UTF-8"},
    {"{'a\\u0000b':1}", "control character"},
    {"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"},
    {"PK\x03\x04....", ".pt"},
    {"{'graft':1,'graft':1}", "duplicate key 'graft'"},
    {"{'graft':1,'node':[]}", "unknown key 'node' in the graph; did you mean 'nodes'?"},
    {"{'graft':1,'nodes':{}}", "'nodes' must be a list"},
    {"{'graft':1}", "at least one value"},
    {"{'graft':1," INPUT ",'outputs':['x','x']}", "names 'x' twice"},
    {"{'graft':1,'weights':'w','outputs':['y']}", "pass them in graft_graph_options"},
    {"{'graft':1,'inputs':[{'name':'y','dtype':'f64','shape':[]}],'outputs':['y']}",
     "input 'y': 'dtype' is 'f64'"},
    {"{'graft':1,'inputs':[{'name':'y','dtype':'u8','shape':[-1]}],'outputs':['y']}",
     "or a symbol"},
    {"{'graft':1,'inputs':[{'name':'y','dtype':'u8','shape':[1,1,1,1,1,1,1,1,1]}],'outputs':['y']}",
     "limit of 8"},
    {"{'graft':1,'inputs':[{'name':'y','dtype':'u8','shape':[4e9,4e9,4e9]}],'outputs':['y']}",
     "too large"},
    {"{'graft':1,'inputs':[7],'outputs':['y']}", "input '#1': an input must be a JSON object"},
    {CONSTANT("'dtype':'f32','shape':[3],'values':[1,2]"),
     "a flat list of 3 'values', but it has 2"},
    {CONSTANT("'dtype':'u8','shape':[2],'values':[1,256]"), "value 1 does not fit the type u8"},
    {CONSTANT("'dtype':'i64','shape':[1],'values':[9223372036854775807]"), "write it as a string"},
    {CONSTANT("'dtype':'f32','shape':['N'],'values':[]"), "axis 0"},
    {GRAPH("{'op':'rleu','inputs':['x'],'outputs':['y']}"),
     "node 'y': unknown op 'rleu'; did you mean 'relu'?"},
    {GRAPH("{'op':'relu','inputs':['xx'],'outputs':['y']}"), "did you mean 'x'?"},
    {GRAPH("{'op':'transpose','inputs':['x','x'],'outputs':['y']}"), "takes exactly 1"},
    {GRAPH("{'op':'add','inputs':['','x'],'outputs':['y']}"), "input 1 of add cannot be left out"},
    {GRAPH("{'op':'relu','inputs':['x'],'outputs':['x']}"), "'x' is defined twice"},
    {GRAPH("{'op':'relu','inputs':['x'],'outputs':[]}"), "must name one value"},
    {GRAPH("{'op':'relu','inputs':['z'],'outputs':['y']},{'op':'relu','inputs':['y'],'outputs':['z'"
           "]}"),
     "cycle"},
    {GRAPH("{'op':'exp','inputs':['x'],'outputs':['y']},{'name':'y','op':'exp','inputs':['x'],'"
           "outputs':['z']}"),
     "two nodes have this name"},
    {RELU(",'atrs':{}"), "did you mean 'attrs'?"},
    {CONV("'strides':2"), "conv has no attribute 'strides'; did you mean 'stride'?"},
    {CONV("'stride':1.5"), "'stride' must be a whole number"},
    {CONV("'stride':true"), "'stride' must be a whole number"},
    {CONV("'transposed':'yes'"), "must be true or false"},
    {CONV("'groups':1,'groups':1"), "duplicate key 'groups'"},
    {CONV("'groups':{}"), "must be a number"},
    {CONV("'auto_pad':'SAME_UPPER'"), "did you mean 'same_upper'?"},
    {GRAPH("{'op':'reshape','inputs':['x'],'outputs':['y']}"), "needs the attribute 'shape'"},
    /* These need shapes, so they are found when the executor is made. */
    {CONV("'stride':0"), "node 'y': stride"},
    {CONV("'stride':-1"), "node 'y': stride"},
    {CONV("'groups':3"), "groups is 3, which does not divide"},
    {GRAPH("{'op':'tile','inputs':['x'],'outputs':['y'],'attrs':{'repeats':[99999,99999,99999]}}"),
     SIZE_MAX > UINT32_MAX ? "2^40" : "2^28"},
    {"{'graft':1,'inputs':[{'name':'y','dtype':'u8','shape':[2,'N']}],'outputs':['y']}",
     "nothing gives the size 'N'"},
};

START_TEST(a_bad_graph_is_refused_with_its_cause) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_executor *executor;
    graft_error error;
    graft_status status = test_try_graph(runtime, &graph, &error, "%s", refused[_i][0]);
    if (status == GRAFT_OK)
        status = graft_executor_create(graph, NULL, &executor, &error);
    ck_assert_int_eq(status, GRAFT_INVALID);
    test_assert_contains(error.message, "graph: ");
    test_assert_contains(error.message, refused[_i][1]);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(strings_spell_what_numbers_cannot) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(
        runtime, "{'outputs':['i','f'],'$schema':'s','metadata':{'a':[]},'graft':1.0,'constants':["
                 "{'values':['9223372036854775807',2.0],'name':'i','dtype':'i64','shape':[2.0]},"
                 "{'name':'f','dtype':'f16','shape':[3],'values':['-inf','NaN',0.5]}]}");
    test_tensors results = test_run_on(graph, NULL, &(test_tensors){0});
    graft_graph_destroy(graph);
    ck_assert_int_eq(((int64_t *)results.at[0].data)[0], INT64_MAX);
    ck_assert(test_get(&results.at[1], 0) == -INFINITY && isnan(test_get(&results.at[1], 1)));
    ck_assert_double_eq(test_get(&results.at[1], 2), 0.5);
    test_tensors_free(&results);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(text_may_have_a_mark_or_be_utf16) {
    static const uint16_t text[] =
        u"\ufeff{\"graft\":1,\r\n\"outputs\":[\"\u00e9\U0001F600\"],\"inputs\":"
        u"[{\"name\":\"\u00e9\U0001F600\",\"dtype\":\"u8\",\"shape\":[]}]}";
    static const char utf8[] =
        "\xef\xbb\xbf{\"graft\":1,\"outputs\":[\"\\u00e9\\ud83d\\ude00\"],\"inputs\":"
        "[{\"name\":\"\xc3\xa9\xf0\x9f\x98\x80\",\"dtype\":\"u8\",\"shape\":[]}]}";
    unsigned char bytes[sizeof text];
    for (size_t i = 0; i < sizeof text; i++)
        bytes[i] = (unsigned char)(text[i / 2] >> ((i + (size_t)_i) % 2 * 8));
    size_t skipped = _i / 2 == 1 ? 2 : 0;
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_ok(_i < 4 ? graft_graph_load_memory(runtime, bytes + skipped, sizeof bytes - skipped,
                                               NULL, &graph, &error)
                     : graft_graph_load_memory(runtime, utf8, sizeof utf8, NULL, &graph, &error));
    ck_assert_str_eq(graft_graph_input(graph, 0)->name, "\xc3\xa9\xf0\x9f\x98\x80");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_deep_graph_in_any_order_needs_no_deep_stack) {
    enum { NODES = 30000, NODE_BYTES = 80 };
    char *nodes = malloc((size_t)NODES * NODE_BYTES);
    char *end = nodes;
    for (int i = NODES; i > 0; i--)
        end +=
            snprintf(end, NODE_BYTES, "{'op':'neg','inputs':['v%d'],'outputs':['v%d']},", i - 1, i);
    end[-1] = '\0';
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime,
                                    "{'graft':1,'inputs':[{'name':'v0','dtype':'f32','shape':[2]}],"
                                    "'nodes':[%s],'outputs':['v%d']}",
                                    nodes, NODES);
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors results = test_run_on(graph, "cpu_ref", &inputs);
    ck_assert_mem_eq(results.at[0].data, inputs.at[0].data, inputs.at[0].bytes);
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    free(nodes);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_bad_graph_is_refused_with_its_cause, 0, TEST_COUNT(refused));
    tcase_add_test(tests, strings_spell_what_numbers_cannot);
    tcase_add_loop_test(tests, text_may_have_a_mark_or_be_utf16, 0, 5);
    tcase_add_test(tests, a_deep_graph_in_any_order_needs_no_deep_stack);
}

int main(void) {
    return test_main("graphs", add);
}
