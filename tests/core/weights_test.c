/* Reading safetensors, finding a graph's checkpoint, and the ports that a host names. */
#include "scene.h"

#include <ftw.h>
#include <graft/half.h>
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

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_files(void) {
    ck_assert_int_eq(nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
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

/* ---- Checkpoints ---- */

#define LOADING(...) ((graft_graph_options){.size = sizeof(graft_graph_options), __VA_ARGS__})
#define PORT(...)                                                                                  \
    { .size = sizeof(graft_port), __VA_ARGS__ }
#define INPUT(name, dtype) "{'name':'" name "','dtype':'" dtype "','shape':[2]}"
#define OP(output, op, inputs) "{'op':'" op "','inputs':[" inputs "],'outputs':['" output "']}"
#define CAST(output, input, to)                                                                    \
    "{'op':'cast','inputs':['" input "'],'outputs':['" output "'],'attrs':{'to':'" to "'}}"
#define GRAPH(inputs, nodes)                                                                       \
    "{'graft':1,'weights':'model.index.json','inputs':[" inputs "],'nodes':[" nodes                \
    "],'outputs':['y']}"

/* y = x * a + b */
#define AFFINE(dtype)                                                                              \
    GRAPH(INPUT("x", dtype), OP("t", "mul", "'x','a'") "," OP("y", "add", "'t','b'"))

static char *with_quotes(const char *text) {
    char *json = test_format("%s", text);
    for (char *c = json; (c = strchr(c, '\''));)
        *c = '"';
    return json;
}

static void write_text(const char *path, const char *text) {
    char *json = with_quotes(text);
    write_file(path, json, strlen(json));
    free(json);
}

static size_t put_number(char *to, const char *dtype, float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    uint16_t half = dtype[0] == 'B' ? (uint16_t)(bits >> 16) : graft_f32_to_f16(number);
    double wide = number;
    size_t bytes = strstr(dtype, "16") ? 2 : strstr(dtype, "64") ? 8 : 4;
    memcpy(to, bytes == 2 ? (void *)&half : bytes == 8 ? (void *)&wide : &number, bytes);
    return bytes;
}

/* Two numbers for `a`, and then two for `b`. */
static size_t make_pair(char *file, const char *a_type, const char *b_type, const float *numbers) {
    char data[32];
    size_t ends[4];
    for (size_t i = 0, at = 0; i < 4; i++)
        ends[i] = at += put_number(data + at, i < 2 ? a_type : b_type, numbers[i]);
    char *header = test_format("{'a':{'dtype':'%s','shape':[2],'data_offsets':[0,%zu]},"
                               "'b':{'dtype':'%s','shape':[2],'data_offsets':[%zu,%zu]}}",
                               a_type, ends[1], b_type, ends[1], ends[3]);
    size_t size = make_weights(file, header, data, ends[3]);
    free(header);
    return size;
}

static const float usual[] = {2, 3, 0.5F, -1};

static graft_status load_pair(graft_runtime *runtime, const char *text, const char *a_type,
                              const char *b_type, const float *numbers, graft_graph_options options,
                              graft_graph **graph, graft_error *error) {
    char file[256];
    char *json = with_quotes(text);
    options.weights = file;
    options.weights_size = make_pair(file, a_type, b_type, numbers);
    graft_status status =
        graft_graph_load_memory(runtime, json, strlen(json), &options, graph, error);
    free(json);
    return status;
}

/* Runs with [1,0] for the first input, [11,10] for the second, and so on. Destroys the graph. */
static void assert_gives(graft_graph *graph, graft_dtype dtype, double first, double second) {
    test_tensors inputs = {.count = graft_graph_input_count(graph)};
    for (size_t i = 0; i < inputs.count; i++) {
        inputs.at[i] = test_tensor_create(graft_graph_input(graph, i)->dtype, 1, (int64_t[]){2});
        test_set(&inputs.at[i], 0, 10 * (double)i + 1);
        test_set(&inputs.at[i], 1, 10 * (double)i);
    }
    test_tensors results = test_run_on(graph, "cpu_simd,cpu_ref", &inputs);
    ck_assert_int_eq(results.at[0].dtype, dtype);
    ck_assert_double_eq(test_get(&results.at[0], 0), first);
    ck_assert_double_eq(test_get(&results.at[0], 1), second);
    test_tensors_free(&results);
    test_tensors_free(&inputs);
    graft_graph_destroy(graph);
}

START_TEST(any_float_checkpoint_serves_either_graph) {
    static const char *const types[] = {"F32", "F16", "BF16", "F64"};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    for (int i = 0; i < 16; i++) {
        assert_ok(load_pair(runtime, _i ? AFFINE("f16") : AFFINE("f32"), types[i / 4], types[i % 4],
                            usual, LOADING(), &graph, &error));
        assert_gives(graph, _i ? GRAFT_F16 : GRAFT_F32, 2.5, -1);
    }
    graft_runtime_destroy(runtime);
}
END_TEST

/* The file has a = [2048,3] and b = [1,-1]. In f16, 2048 + 1 is 2048. */
#define SUM OP("s", "add", "'a','b'") ","
static const struct {
    const char *graph, *b_type;
    graft_dtype dtype;
    double first, second;
} typings[] = {
    /* Arithmetic among weights is widened too. */
    {GRAPH(INPUT("x", "f32"), SUM OP("y", "mul", "'s','x'")), "F16", GRAFT_F32, 2049, 0},
    {GRAPH(INPUT("i", "i64"), SUM CAST("x", "i", "f32") "," OP("y", "mul", "'s','x'")), "F16",
     GRAFT_F32, 2049, 0},
    {GRAPH(INPUT("i", "i64"), SUM OP("y", "gather", "'s','i'")), "F32", GRAFT_F32, 2, 2049},
    {GRAPH(INPUT("x", "f32"),
           SUM "{'op':'reduce','inputs':['a'],'outputs':['r'],'attrs':{'function':'max'}}," OP(
               "k", "equal", "'r','r'") "," OP("c", "select", "'k','s','a'") "," OP("y", "mul",
                                                                                    "'c','x'")),
     "F16", GRAFT_F32, 2049, 0},
    {GRAPH(INPUT("x", "f32"),
           SUM "{'op':'top_k','inputs':['x'],'outputs':['v','i'],'attrs':{'k':2}}," OP("y", "mul",
                                                                                       "'s','v'")),
     "F16", GRAFT_F32, 2049, 0},
    /* Nothing here is computed with an f32 value. */
    {GRAPH(INPUT("x", "f32"), SUM
           "{'op':'top_k','inputs':['x'],'outputs':['v','i'],'attrs':{'k':2}}," OP("y", "gather",
                                                                                   "'s','i'")),
     "F16", GRAFT_F16, 2048, 2},
    /* These have always been valid, and compute in f16. */
    {GRAPH(INPUT("i", "i64"), SUM OP("y", "gather", "'s','i'")), "F16", GRAFT_F16, 2, 2048},
    {GRAPH(INPUT("x", "f32"), SUM CAST("c", "s", "f32") "," OP("y", "mul", "'c','x'")), "F16",
     GRAFT_F32, 2048, 0},
    {GRAPH(INPUT("x", "f32"), SUM OP("c", "cast", "'s','x'") "," OP("y", "mul", "'c','x'")), "F16",
     GRAFT_F32, 2048, 0},
    {GRAPH(INPUT("x", "f32"),
           SUM OP("m", "equal", "'x','x'") "," OP("n", "equal", "'a','a'") "," OP(
               "k", "and", "'m','n'") "," OP("y", "where", "'k','s','a'")),
     "F16", GRAFT_F16, 2048, 2},
    {GRAPH(INPUT("x", "f32"), SUM "{'op':'argmax','inputs':['x'],'outputs':['i']}," OP(
                                  "g", "gather", "'s','i'") "," OP("y", "add", "'g','b'")),
     "F16", GRAFT_F16, 2048, 2047},
};

START_TEST(a_weight_takes_the_type_that_it_is_computed_with) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_ok(load_pair(runtime, typings[_i].graph, "F16", typings[_i].b_type,
                        (float[]){2048, 3, 1, -1}, LOADING(), &graph, &error));
    assert_gives(graph, typings[_i].dtype, typings[_i].first, typings[_i].second);
    graft_runtime_destroy(runtime);
}
END_TEST

/* y = a * b * x, where `a` is quantised and `b` is its scale. */
START_TEST(a_weight_to_dequantize_stays_f16) {
    static const char json[] =
        GRAPH(INPUT("x", "f32"),
              "{'op':'dequantize','inputs':['a','b'],'outputs':['d'],'attrs':{'axis':0}}," OP(
                  "y", "mul", "'d','x'"));
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_port weights[] = {PORT(.name = "a"), PORT(.name = "b")};
    assert_ok(load_pair(runtime, json, "F16", "F16", usual,
                        LOADING(.inputs = weights, .input_count = 2), &graph, &error));
    ck_assert_int_eq(graft_graph_input(graph, 1)->dtype, GRAFT_F16);
    ck_assert_int_eq(graft_graph_input(graph, 2)->dtype, GRAFT_F32);
    graft_graph_destroy(graph);
    assert_ok(load_pair(runtime, json, "F16", "F16", usual, LOADING(), &graph, &error));
    assert_gives(graph, GRAFT_F32, 1, 0);
    graft_runtime_destroy(runtime);
}
END_TEST

static const float large_b[] = {2, 3, 1e6F, 0};

START_TEST(a_weight_too_large_for_an_f16_graph_is_named) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_fails(
        load_pair(runtime, AFFINE("f16"), "F32", "F32", large_b, LOADING(), &graph, &error),
        GRAFT_INVALID, "model.index.json: tensor 'b': the graph computes with it in f16");
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_weight_that_does_not_fit_is_named_with_its_file) {
    static const char *const cases[][2] = {
        {AFFINE("i32"), "one type; input 1 is the tensor 'a', f16 [2], of model.index.json"},
        {GRAPH("{'name':'x','dtype':'f32','shape':[3]}",
               OP("n", "neg", "'b'") "," OP("y", "add", "'x','n'")),
         "do not broadcast; input 1 comes from the tensor 'b', f32 [2], of model.index.json"}};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_executor *executor;
    assert_ok(load_pair(runtime, cases[_i][0], "F16", "F16", usual, LOADING(), &graph, &error));
    assert_fails(graft_executor_create(graph, NULL, &executor, &error), GRAFT_INVALID,
                 cases[_i][1]);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(i8_weights_keep_their_type) {
    char file[256];
    graft_graph_options options = LOADING(.weights = file);
    options.weights_size =
        make_weights(file, "{" ENTRY("I8", "[2]", "[0,2]") "}", (int8_t[]){-128, 7}, 2);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_ok(graft_graph_load_memory(runtime, weights_graph, sizeof weights_graph, &options,
                                      &graph, &error));
    assert_gives(graph, GRAFT_I8, -128, 7);
    graft_runtime_destroy(runtime);
}
END_TEST

#define INDEX(a, b) "{'metadata':{'total_size':12},'weight_map':{'a':'" a "','b':'" b "'}}"

/* As Hugging Face's cache: a snapshot of links to files that are named by their hashes. The first
 * shard's `b` and the second's `a` are wrong, and no index picks them. */
static void lay_out_cache(const char *index) {
    char file[256];
    ck_assert(mkdtemp(folder) && !chdir(folder) && !mkdir("blobs", S_IRWXU) &&
              !mkdir("snapshot", S_IRWXU) && !symlink("../blobs/1", "snapshot/one") &&
              !symlink("../blobs/2", "snapshot/two") && !symlink("../blobs/3", "snapshot/g.json") &&
              !symlink("../blobs/4", "snapshot/model.index.json") &&
              !symlink("../private", "snapshot/far"));
    write_file("blobs/1", file, make_pair(file, "F16", "F16", (float[]){2, 3, 9, 9}));
    write_file("blobs/2", file, make_pair(file, "F32", "F32", (float[]){9, 9, 0.5F, -1}));
    write_file("private", file, make_pair(file, "F32", "F32", usual));
    write_file("snapshot/empty", file, make_weights(file, "{}", "", 0));
    write_text("blobs/3", AFFINE("f32"));
    write_text("blobs/4", index);
    write_text("elsewhere.json", AFFINE("f32"));
}

static const struct {
    const char *index;
    graft_status status;
    const char *cause;
} indexes[] = {
    {INDEX("one", "two"), GRAFT_OK, ""},
    {"\xef\xbb\xbf\r\n" INDEX(".\\\\one", "./two"), GRAFT_OK, ""},
    {"{'weight_map':{'a':'one','b':'two','unused':'absent'}}", GRAFT_OK, ""},
    {INDEX("one", "../private"), GRAFT_INVALID, "'../private' lie outside the index's folder"},
    {INDEX("one", "far"), GRAFT_INVALID, "'far' lie outside the index's folder"},
    {INDEX("one", "/two"), GRAFT_INVALID, "outside the index's folder"},
    {INDEX("one", "absent"), GRAFT_IO_ERROR,
     "model.index.json: tensor 'b': cannot open its weights snapshot/absent"},
    {INDEX("one", "empty"), GRAFT_INVALID, "tensor 'b': it is not in the shard snapshot/empty"},
    {INDEX("one", "model.index.json"), GRAFT_INVALID, "not a safetensors file"},
    {INDEX("one", ""), GRAFT_INVALID, "tensor 'b': its entry must be the name of a shard"},
    {"{'weight_map':{'a':'one'}}", GRAFT_INVALID,
     "'b' is no graph input, constant, weight of snapshot/model.index.json or"},
    {"{'weight_map':{'a':'one','a':'two'}}", GRAFT_INVALID, "tensor 'a': the name is a duplicate"},
    {"{'weight_map':{},'weight_map':{}}", GRAFT_INVALID, "duplicate key 'weight_map'"},
    {"```json\n" INDEX("one", "two"), GRAFT_INVALID, "model.index.json: line 1"},
    {"{'hidden_size':64}", GRAFT_INVALID, "nor an index with a 'weight_map'"}};

START_TEST(shards_lie_in_the_folder_of_their_index) {
    lay_out_cache(indexes[_i].index);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    for (int by_host = 0; by_host < 2; by_host++) {
        graft_graph_options options =
            LOADING(.weights_path = by_host ? "snapshot/model.index.json" : NULL);
        assert_fails(graft_graph_load(runtime, by_host ? "elsewhere.json" : "snapshot/g.json",
                                      &options, &graph, &error),
                     indexes[_i].status, indexes[_i].cause);
        if (graph)
            assert_gives(graph, GRAFT_F32, 2.5, -1);
    }
    graft_runtime_destroy(runtime);
    remove_files();
}
END_TEST

START_TEST(a_graph_cannot_leave_its_folder_by_way_of_an_index) {
    lay_out_cache(INDEX("private", "private"));
    ck_assert_int_eq(symlink("blobs/4", "link"), 0);
    write_text("blobs/g.json", "{'graft':1,'weights':'../link','outputs':['a']}");
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_fails(graft_graph_load(runtime, "blobs/g.json", NULL, &graph, &error), GRAFT_INVALID,
                 "'../private' lie outside the graph's folder");
    graft_runtime_destroy(runtime);
    remove_files();
}
END_TEST

START_TEST(the_host_may_name_weights_anywhere) {
    lay_out_cache(INDEX("one", "two"));
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_graph_options options = LOADING(.weights_path = "snapshot/far");
    char *json = with_quotes(AFFINE("f32"));
    assert_ok(graft_graph_load_memory(runtime, json, strlen(json), &options, &graph, &error));
    assert_gives(graph, GRAFT_F32, 2.5, -1);
    options.weights_path = "snapshot/one";
    assert_ok(graft_graph_load(runtime, "snapshot/g.json", &options, &graph, &error));
    assert_gives(graph, GRAFT_F32, 11, 9);
    options.weights_path = "absent";
    assert_fails(graft_graph_load(runtime, "snapshot/g.json", &options, &graph, &error),
                 GRAFT_IO_ERROR, "cannot open its weights absent");
    options.weights = json;
    options.weights_size = strlen(json);
    assert_fails(graft_graph_load(runtime, "snapshot/g.json", &options, &graph, &error),
                 GRAFT_INVALID, "only one of 'weights' and 'weights_path'");
    options.weights_path = NULL;
    assert_fails(graft_graph_load(runtime, "snapshot/g.json", &options, &graph, &error),
                 GRAFT_INVALID, "give an index as 'weights_path'");
    free(json);
    graft_runtime_destroy(runtime);
    remove_files();
}
END_TEST

/* ---- Ports that the host names ---- */

#define VECTOR(type) .dtype = (type), .rank = 1, .shape = {2}

static const struct {
    graft_port inputs[2];
    const char *output;
    const char *asked_for; /* the inputs afterwards */
    double first, second;
} cuts[] = {
    {{{0}}, "t", "x", 2, 0},
    {{{0}}, "b", "", 0.5, -1},
    {{PORT(.name = "x")}, "x", "x", 1, 0},
    {{PORT(.name = "x")}, "a", "x", 2, 3},
    {{PORT(.name = "b")}, NULL, "xb", 13, 10},
    {{PORT(.name = "a", VECTOR(GRAFT_U8)), PORT(.name = "x")}, "t", "xa", 11, 0},
    {{PORT(.name = "t", VECTOR(GRAFT_F32))}, NULL, "t", 1.5, -1},
    {{PORT(.name = "t", VECTOR(GRAFT_F16)), PORT(.name = "b")}, NULL, "tb", 12, 10},
    {{PORT(.name = "y", VECTOR(GRAFT_F32))}, NULL, "y", 1, 0},
};

/* The checkpoint is f16, and every part of the graph still computes in f32. */
START_TEST(any_name_is_a_port) {
    graft_graph_options options =
        LOADING(.inputs = cuts[_i].inputs,
                .input_count = (size_t)(!!cuts[_i].inputs[0].name + !!cuts[_i].inputs[1].name),
                .outputs = &cuts[_i].output, .output_count = cuts[_i].output != NULL);
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    assert_ok(load_pair(runtime, AFFINE("f32"), "F16", "F16", usual, options, &graph, &error));
    ck_assert_uint_eq(graft_graph_output_count(graph), 1);
    ck_assert_uint_eq(graft_graph_input_count(graph), strlen(cuts[_i].asked_for));
    for (size_t i = 0; cuts[_i].asked_for[i]; i++) {
        const graft_port *input = graft_graph_input(graph, i);
        ck_assert_int_eq(input->name[0], cuts[_i].asked_for[i]);
        ck_assert(input->dtype == GRAFT_F32 && input->rank == 1 && input->shape[0] == 2);
    }
    assert_gives(graph, GRAFT_F32, cuts[_i].first, cuts[_i].second);
    graft_runtime_destroy(runtime);
}
END_TEST

/* To read `b` for an f16 graph is an error. */
START_TEST(weights_that_are_cut_off_are_not_read) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_graph_options options = LOADING(.outputs = (const char *[]){"t"}, .output_count = 1);
    assert_ok(load_pair(runtime, AFFINE("f16"), "F32", "F32", large_b, options, &graph, &error));
    assert_gives(graph, GRAFT_F16, 2, 0);
    options = LOADING(.inputs = (graft_port[]){PORT(.name = "b")}, .input_count = 1);
    assert_ok(load_pair(runtime, AFFINE("f16"), "F32", "F32", large_b, options, &graph, &error));
    assert_gives(graph, GRAFT_F16, 13, 10);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_node_is_kept_for_its_other_output) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_port values = PORT(.name = "v", VECTOR(GRAFT_F32));
    assert_ok(load_pair(
        runtime,
        GRAPH(, "{'op':'top_k','inputs':['a'],'outputs':['v','i'],'attrs':{'k':2}}," OP(
                    "y", "gather", "'v','i'")),
        "F32", "F32", usual, LOADING(.inputs = &values, .input_count = 1), &graph, &error));
    assert_gives(graph, GRAFT_F32, 0, 1);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_constant_may_be_an_input) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_graph_options options =
        LOADING(.inputs = (graft_port[]){PORT(.name = "c")}, .input_count = 1);
    assert_ok(
        load_pair(runtime,
                  "{'graft':1,'constants':[{'name':'c','dtype':'f32','shape':[2],'values':[7,7]}],"
                  "'nodes':[" OP("y", "add", "'a','c'") "],'outputs':['y']}",
                  "F16", "F16", usual, options, &graph, &error));
    assert_gives(graph, GRAFT_F32, 3, 3);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(an_open_axis_is_bound_with_the_executor) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    graft_executor *executor;
    graft_port open = PORT(.name = "t", .dtype = GRAFT_F32, .rank = 2, .shape = {-1, 2});
    assert_ok(load_pair(runtime, AFFINE("f32"), "F32", "F32", usual,
                        LOADING(.inputs = &open, .input_count = 1), &graph, &error));
    assert_fails(graft_executor_create(graph, NULL, &executor, &error), GRAFT_INVALID,
                 "nothing gives the size 't[0]'");
    graft_binding rows = BINDING(.name = "t", .rank = 2, .shape = {5, 2});
    assert_ok(graft_executor_create(graph, OPTIONS(.bindings = &rows, .binding_count = 1),
                                    &executor, &error));
    ck_assert_uint_eq(graft_executor_output(executor, 0)->bytes, 10 * sizeof(float));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(bad_ports_are_refused_with_their_cause) {
    static const struct {
        graft_port inputs[2];
        const char *outputs[2], *cause;
    } cases[] = {{{PORT(.name = "t")}, {0}, "input 't': a node computes it, so state its dtype"},
                 {{PORT(.name = "t", .dtype = GRAFT_F32, .rank = 9)}, {0}, "its rank is 9"},
                 {{PORT(.name = "t", .dtype = GRAFT_F32, .rank = 1, .shape = {-2})},
                  {0},
                  "[-2] is negative"},
                 {{PORT(.name = "absent")}, {0}, "the input 'absent' is no graph input"},
                 {{PORT(.name = "a"), PORT(.name = "a")}, {0}, "'inputs' names 'a' twice"},
                 {{PORT(.name = NULL)}, {0}, "each input must be a value's name"},
                 {{{.name = "a"}}, {0}, "graft_port.size is not set"},
                 {{{0}}, {"absent"}, "the output 'absent' is no graph input"},
                 {{{0}}, {"t", "t"}, "'outputs' names 't' twice"}};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph;
    for (int i = 0; i < TEST_COUNT(cases); i++) {
        graft_graph_options options =
            LOADING(.inputs = cases[i].inputs, .outputs = cases[i].outputs);
        if (cases[i].outputs[0])
            options.output_count = cases[i].outputs[1] ? 2 : 1;
        else
            options.input_count = cases[i].inputs[1].name ? 2 : 1;
        assert_fails(
            load_pair(runtime, AFFINE("f32"), "F32", "F32", usual, options, &graph, &error),
            GRAFT_INVALID, cases[i].cause);
    }
    assert_fails(load_pair(runtime, AFFINE("f32"), "F32", "F32", usual, LOADING(.input_count = 1),
                           &graph, &error),
                 GRAFT_INVALID, "is NULL, but its count is not 0");
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(cutting_a_sharded_model_survives_any_failed_allocation) {
    lay_out_cache(INDEX("one", "two"));
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_port open = PORT(.name = "t", .dtype = GRAFT_F32, .rank = 1, .shape = {-1});
    graft_graph_options options = LOADING(.inputs = &open, .input_count = 1);
    graft_graph *graph = NULL;
    long blocks = book.blocks;
    for (long failing = 1; !graph; failing++) {
        ck_assert_int_eq(book.blocks, blocks);
        book.fail_at = book.calls + failing;
        graft_status status = graft_graph_load(runtime, "snapshot/g.json", &options, &graph, NULL);
        ck_assert_int_eq(status, book.calls < book.fail_at ? GRAFT_OK : GRAFT_OUT_OF_MEMORY);
    }
    graft_graph_destroy(graph);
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
    tcase_add_loop_test(tests, any_float_checkpoint_serves_either_graph, 0, 2);
    tcase_add_loop_test(tests, a_weight_takes_the_type_that_it_is_computed_with, 0,
                        TEST_COUNT(typings));
    tcase_add_test(tests, a_weight_to_dequantize_stays_f16);
    tcase_add_test(tests, a_weight_too_large_for_an_f16_graph_is_named);
    tcase_add_loop_test(tests, a_weight_that_does_not_fit_is_named_with_its_file, 0, 2);
    tcase_add_test(tests, i8_weights_keep_their_type);
    tcase_add_loop_test(tests, shards_lie_in_the_folder_of_their_index, 0, TEST_COUNT(indexes));
    tcase_add_test(tests, a_graph_cannot_leave_its_folder_by_way_of_an_index);
    tcase_add_test(tests, the_host_may_name_weights_anywhere);
    tcase_add_loop_test(tests, any_name_is_a_port, 0, TEST_COUNT(cuts));
    tcase_add_test(tests, weights_that_are_cut_off_are_not_read);
    tcase_add_test(tests, a_node_is_kept_for_its_other_output);
    tcase_add_test(tests, a_constant_may_be_an_input);
    tcase_add_test(tests, an_open_axis_is_bound_with_the_executor);
    tcase_add_test(tests, bad_ports_are_refused_with_their_cause);
    tcase_add_test(tests, cutting_a_sharded_model_survives_any_failed_allocation);
}

int main(void) {
    return test_main("weights", add);
}
