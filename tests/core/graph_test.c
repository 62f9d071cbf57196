/* Loading graphs and weights: what people write, and what must be refused. */
#include "scene.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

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
    {GRAPH("{'op':'relu','inputs':['x','x'],'outputs':['y']}"), "takes exactly 1"},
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
    /* These need shapes, so they are found when the executor is made. */
    {CONV("'stride':0"), "node 'y': stride"},
    {GRAPH("{'op':'reshape','inputs':['x'],'outputs':['y']}"), "needs the attribute 'shape'"},
    {GRAPH("{'op':'reshape','inputs':['x','x'],'outputs':['y']}"),
     "input 'x': its values decide a shape"},
    {GRAPH("{'op':'tile','inputs':['x'],'outputs':['y'],'attrs':{'repeats':[99999,99999,99999]}}"),
     "2^40"},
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

static test_tensors run_constant_graph(graft_graph *graph) {
    test_tensors results = test_run_on(graph, NULL, &(test_tensors){0});
    graft_graph_destroy(graph);
    return results;
}

START_TEST(strings_spell_what_numbers_cannot) {
    graft_runtime *runtime = mock_runtime(NULL);
    test_tensors results = run_constant_graph(test_graph(
        runtime, "{'outputs':['i','f'],'$schema':'s','metadata':{'a':[]},'graft':1.0,'constants':["
                 "{'values':['9223372036854775807',2.0],'name':'i','dtype':'i64','shape':[2.0]},"
                 "{'name':'f','dtype':'f16','shape':[3],'values':['-inf','NaN',0.5]}]}"));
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

static const char weights_graph[] =
    "{\"graft\":1,\"weights\":\"w.safetensors\",\"outputs\":[\"w\"]}";

/* The header, written with ', and then the data. */
static size_t make_weights(char *file, const char *header, const void *data, size_t bytes) {
    uint64_t length = strlen(header);
    memcpy(file, &length, sizeof length);
    for (size_t i = 0; i < length; i++)
        file[sizeof length + i] = header[i] == '\'' ? '"' : header[i];
    memcpy(file + sizeof length + length, data, bytes);
    return sizeof length + length + bytes;
}

#define ENTRY(dtype, shape, offsets)                                                               \
    "'w':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"

START_TEST(weights_are_read_whatever_their_form) {
    static const struct {
        const char *header;
        unsigned char data[16];
    } forms[] = {
        {"{" ENTRY("F32", "[1]", "[0,4]") "}", {0, 0, 0xc0, 0x3f}},
        {"{'__metadata__':{'a':'b'},'u':{'dtype':'I8','shape':[1],'data_offsets':[0,1]}," ENTRY(
             "F32", "[]", "[1,5]") "}  ",
         {9, 0, 0, 0xc0, 0x3f}},
        {"{" ENTRY("BF16", "[1]", "[0,2]") "}", {0xc0, 0x3f}},
        {"{" ENTRY("F64", "[1]", "[0,8]") "}", {0, 0, 0, 0, 0, 0, 0xf8, 0x3f}}};
    char file[256];
    graft_graph_options options = {
        sizeof options, .weights = file, .borrow_weights = _i % 2,
        .weights_size = make_weights(file, forms[_i / 2].header, forms[_i / 2].data, 16)};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_ok(graft_graph_load_memory(runtime, weights_graph, sizeof weights_graph, &options,
                                      &graph, &error));
    if (!options.borrow_weights)
        memset(file, 0, sizeof file);
    test_tensors results = run_constant_graph(graph);
    ck_assert_int_eq(results.at[0].dtype, GRAFT_F32);
    ck_assert_double_eq(test_get(&results.at[0], 0), 1.5);
    test_tensors_free(&results);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(bad_weights_are_refused_with_their_cause) {
    static const char *const cases[][2] = {
        {"{" ENTRY("F32", "[4]", "[0,16]") "}",
         "w.safetensors: tensor 'w': its data ends at offset 16"},
        {"{" ENTRY("F32", "[4]", "[0,8]") "}", "needs 16 bytes, but it has 8"},
        {"{" ENTRY("F32", "[1]", "[4,0]") "}", "rising data_offsets"},
        {"{" ENTRY("I16", "[1]", "[0,2]") "}", "its dtype is I16"},
        {"{" ENTRY("F32", "[4294967296,4294967296]", "[0,0]") "}", "too large"},
        {"{" ENTRY("U8", "[1]", "[0,1]") "," ENTRY("U8", "[1]", "[1,2]") "}", "duplicate"},
        {"{'v':{'dtype':'U8','shape':[8],'data_offsets':[0,8]}," ENTRY("U8", "[8]", "[0,8]") "}",
         "overlaps"},
        {"{}", "the output 'w' is no graph input"},
        {"[]", "not a JSON object"}};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    char file[256];
    graft_graph_options options = {sizeof options, .weights = file};
    for (int i = 0; i < TEST_COUNT(cases); i++) {
        options.weights_size = make_weights(file, cases[i][0], &(uint64_t){0}, 8);
        assert_fails(graft_graph_load_memory(runtime, weights_graph, sizeof weights_graph, &options,
                                             &graph, &error),
                     GRAFT_INVALID, cases[i][1]);
    }
    size_t whole = make_weights(file, "{" ENTRY("F32", "[2]", "[0,8]") "}", &(uint64_t){0}, 8);
    for (options.weights_size = 0; options.weights_size < whole; options.weights_size++)
        assert_fails(graft_graph_load_memory(runtime, weights_graph, sizeof weights_graph, &options,
                                             &graph, &error),
                     GRAFT_INVALID,
                     options.weights_size < 8 ? "not a safetensors file" : "truncated");
    graft_runtime_destroy(runtime);
}
END_TEST

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

START_TEST(weights_must_lie_in_the_graphs_folder) {
    char folder[] = "/tmp/graft-test-XXXXXX";
    char file[256];
    size_t size = make_weights(file, "{" ENTRY("F32", "[1]", "[0,4]") "}", &(float){2}, 4);
    ck_assert(mkdtemp(folder) && chdir(folder) == 0 && mkdir("m", 0700) == 0);
    write_file("mw", file, size);
    write_file("m/w", file, size);
    ck_assert_int_eq(symlink("../mw", "m/link"), 0);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    const char *names[] = {"../mw", "link", "/dev/null", "absent", "w"};
    for (int i = 0; i < TEST_COUNT(names); i++) {
        char *json = test_format("{\"graft\":1,\"weights\":\"%s\",\"outputs\":[\"w\"]}", names[i]);
        write_file("m/g.json", json, strlen(json));
        free(json);
        if (i < 4)
            assert_fails(graft_graph_load(runtime, "m/g.json", NULL, &graph, &error),
                         i < 3 ? GRAFT_INVALID : GRAFT_IO_ERROR,
                         i < 3 ? "outside the graph's folder"
                               : "m/g.json: cannot open its weights m/absent");
    }
    assert_fails(graft_graph_load(runtime, "m", NULL, &graph, &error), GRAFT_IO_ERROR,
                 "not a regular file");
    assert_ok(graft_graph_load(runtime, "m/g.json", NULL, &graph, &error));
    write_file("m/w", "rewritten", 9);
    test_tensors results = run_constant_graph(graph);
    ck_assert_double_eq(test_get(&results.at[0], 0), 2);
    test_tensors_free(&results);
    graft_runtime_destroy(runtime);
    const char *made[] = {"m/g.json", "m/link", "m/w", "mw", "m", folder};
    for (int i = 0; i < TEST_COUNT(made); i++)
        ck_assert_int_eq(remove(made[i]), 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_bad_graph_is_refused_with_its_cause, 0, TEST_COUNT(refused));
    tcase_add_test(tests, strings_spell_what_numbers_cannot);
    tcase_add_loop_test(tests, text_may_have_a_mark_or_be_utf16, 0, 5);
    tcase_add_test(tests, a_deep_graph_in_any_order_needs_no_deep_stack);
    tcase_add_loop_test(tests, weights_are_read_whatever_their_form, 0, 8);
    tcase_add_test(tests, bad_weights_are_refused_with_their_cause);
    tcase_add_test(tests, weights_must_lie_in_the_graphs_folder);
}

int main(void) {
    return test_main("graphs", add);
}
