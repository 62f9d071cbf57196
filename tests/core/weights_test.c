/* Reading safetensors, and finding the file that a graph names. */
#include "scene.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static test_tensors run_constant_graph(graft_graph *graph) {
    test_tensors results = test_run_on(graph, NULL, &(test_tensors){0});
    graft_graph_destroy(graph);
    return results;
}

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

#define CONSTANT(name, value)                                                                      \
    "\"constants\":[{\"name\":\"" name "\",\"dtype\":\"f32\",\"shape\":[1],\"values\":[" value "]" \
    "}"                                                                                            \
    "]"
#define NODE(op) ",\"nodes\":[{\"op\":\"" op "\",\"inputs\":[\"v\"],\"outputs\":[\"w\"]}]"

/* The file's `w` is 1.5. */
static const struct {
    const char *graph, *header, *logged;
    double result;
} hidings[] = {
    {CONSTANT("w", "2"), "{" ENTRY("F32", "[1]", "[0,4]") "}", "constant 'w' hides", 2},
    {CONSTANT("w", "1.5"), "{" ENTRY("F32", "[1]", "[0,4]") "}", NULL, 1.5},
    {CONSTANT("w", "1.5"), "{" ENTRY("F32", "[1,1]", "[0,4]") "}", "constant 'w' hides", 1.5},
    {CONSTANT("w", "2"), "{" ENTRY("I8", "[4]", "[0,4]") "}", "constant 'w' hides", 2},
    {CONSTANT("v", "2") NODE("identity"), "{" ENTRY("F32", "[1]", "[0,4]") "}", "output 'w' hides",
     2},
    {CONSTANT("v", "1.5") NODE("identity"), "{" ENTRY("F32", "[1]", "[0,4]") "}", NULL, 1.5},
    {CONSTANT("v", "1.5") NODE("neg"), "{" ENTRY("F32", "[1]", "[0,4]") "}", "output 'w' hides",
     -1.5},
};

START_TEST(the_log_names_a_value_that_hides_other_weights) {
    char file[256];
    graft_graph_options options = {
        sizeof options, .weights = file,
        .weights_size = make_weights(file, hidings[_i].header, &(float){1.5F}, sizeof(float))};
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    char *json = test_format("{\"graft\":1,%s,\"outputs\":[\"w\"]}", hidings[_i].graph);
    graft_graph *graph;
    assert_ok(graft_graph_load_memory(runtime, json, strlen(json), &options, &graph, &error));
    if (hidings[_i].logged)
        test_assert_contains(book.log, hidings[_i].logged);
    else
        ck_assert_str_eq(book.log, "");
    test_tensors results = run_constant_graph(graph);
    ck_assert_double_eq(test_get(&results.at[0], 0), hidings[_i].result);
    test_tensors_free(&results);
    free(json);
    graft_runtime_destroy(runtime);
}
END_TEST

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

START_TEST(another_kind_of_file_is_named) {
    static const char files[][2][40] = {
        {"version https://git-lfs.github.com", "a Git LFS pointer"},
        {"PK\3\4\0\0\0\0x/data.pkl", "a PyTorch .pt or a NumPy .npz"},
        {"\x93NUMPY\1\0\x76\0{", "a NumPy .npy file"},
        {"\1\0\0\x08\0\0\0\0{", "limit of 128 MiB"}};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_graph_options options = {sizeof options, .weights = files[_i][0],
                                   .weights_size = sizeof files[_i][0]};
    assert_fails(graft_graph_load_memory(runtime, weights_graph, sizeof weights_graph, &options,
                                         &graph, &error),
                 GRAFT_INVALID, files[_i][1]);
    graft_runtime_destroy(runtime);
}
END_TEST

#define MODELS "mod\xc3\xa8les"

/* Links, and where there is no target, weights. */
static const struct {
    const char *path, *target;
} layout[] = {
    {MODELS "w", NULL},          {MODELS "/w", NULL},      {MODELS "/far", "../" MODELS "w"},
    {MODELS "/near", "w"},       {MODELS "/loop", "loop"}, {MODELS "/sub/g.json", "../g.json"},
    {MODELS "/sub/near", "../w"}};

static const struct {
    const char *graph, *weights;
    graft_status status;
    const char *cause;
} places[] = {
    {"g.json", "w", GRAFT_OK, ""},
    {"g.json", "near", GRAFT_OK, ""},
    {"g.json", ".\\\\sub\\\\..\\\\w", GRAFT_OK, ""},
    {"sub/g.json", "near", GRAFT_OK, ""}, /* two links into one folder, as in a download cache */
    {"g.json", "../" MODELS "w", GRAFT_INVALID, "outside the graph's folder"},
    {"g.json", "../absent", GRAFT_INVALID, "outside the graph's folder"},
    {"g.json", "far", GRAFT_INVALID, "outside the graph's folder"},
    {"g.json", "/w", GRAFT_INVALID, "outside the graph's folder"},
    {"g.json", "absent", GRAFT_IO_ERROR, "g.json: cannot open its weights " MODELS "/absent"},
    {"g.json", "loop", GRAFT_IO_ERROR, "cannot open its weights"},
    {"g.json", "sub", GRAFT_IO_ERROR, "not a regular file"},
    {"g.json", "pipe", GRAFT_IO_ERROR, "not a regular file"},
    {"sub", "w", GRAFT_IO_ERROR, "not a regular file"},
    {"pipe", "w", GRAFT_IO_ERROR, "not a regular file"}};

static char folder[] = BUILD_DIR "/tests/core/scratch-XXXXXX";

static void lay_out_files(const char *weights_name) {
    char file[256];
    size_t size = make_weights(file, "{" ENTRY("F32", "[1]", "[0,4]") "}", &(float){2}, 4);
    ck_assert(mkdtemp(folder) && !chdir(folder) && !mkdir(MODELS, S_IRWXU) &&
              !mkdir(MODELS "/sub", S_IRWXU) && !mkfifo(MODELS "/pipe", S_IRWXU));
    for (int i = 0; i < TEST_COUNT(layout); i++) {
        if (layout[i].target)
            ck_assert_int_eq(symlink(layout[i].target, layout[i].path), 0);
        else
            write_file(layout[i].path, file, size);
    }
    char *json = test_format("{\"graft\":1,\"weights\":\"%s\",\"outputs\":[\"w\"]}", weights_name);
    write_file(MODELS "/g.json", json, strlen(json));
    free(json);
}

static void remove_files(void) {
    const char *const others[] = {MODELS "/g.json", MODELS "/pipe", MODELS "/sub", MODELS, folder};
    for (int i = 0; i < TEST_COUNT(layout); i++)
        ck_assert_int_eq(remove(layout[i].path), 0);
    for (int i = 0; i < TEST_COUNT(others); i++)
        ck_assert_int_eq(remove(others[i]), 0);
}

START_TEST(weights_are_a_file_in_the_graphs_folder) {
    lay_out_files(places[_i].weights);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    char *path = test_format(MODELS "/%s", places[_i].graph);
    assert_fails(graft_graph_load(runtime, path, NULL, &graph, &error), places[_i].status,
                 places[_i].cause);
    if (graph) {
        write_file(MODELS "/w", "rewritten", 9);
        test_tensors results = run_constant_graph(graph);
        ck_assert_double_eq(test_get(&results.at[0], 0), 2);
        test_tensors_free(&results);
    }
    free(path);
    graft_runtime_destroy(runtime);
    remove_files();
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, weights_are_read_whatever_their_form, 0, 8);
    tcase_add_test(tests, bad_weights_are_refused_with_their_cause);
    tcase_add_loop_test(tests, the_log_names_a_value_that_hides_other_weights, 0,
                        TEST_COUNT(hidings));
    tcase_add_loop_test(tests, another_kind_of_file_is_named, 0, 4);
    tcase_add_loop_test(tests, weights_are_a_file_in_the_graphs_folder, 0, TEST_COUNT(places));
}

int main(void) {
    return test_main("weights", add);
}
