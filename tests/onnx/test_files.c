/* Files that are damaged or not ONNX at all, and external data. */
#define _POSIX_C_SOURCE 200809L
#include "support/support.h"
#include "writer.h"

#include <sys/stat.h>
#include <unistd.h>

static void expect_path(const char *path, graft_status expected, const char *cause) {
    onnx_import import;
    ck_assert_int_eq(onnx_import_file(path, &import), expected);
    test_assert_contains(onnx_or_empty(import.message), cause);
    onnx_import_free(&import);
}

static void expect_bad_bytes(const void *bytes, size_t size, const char *cause) {
    writer_save("model.onnx", bytes, size);
    expect_path("model.onnx", GRAFT_INVALID, cause);
}

#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"

static const char *const mistakes[][2] = {
    {"", "empty"},
    {LFS_POINTER, "not an ONNX model"},
    {"{\"graft\": 1}", "not an ONNX model"},
    {"\x08\x07", "no graph"},
    {"\x3a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "damaged"},
    {"\x3a\x02\x10\x01\x3a\x02\x10\x01", "damaged"},
};

START_TEST(a_file_of_another_kind_is_refused) {
    expect_bad_bytes(mistakes[_i][0], strlen(mistakes[_i][0]), mistakes[_i][1]);
}
END_TEST

START_TEST(an_unreadable_path_is_named) {
    ck_assert_int_eq(mkfifo("pipe", S_IRWXU), 0);
    expect_path("absent.onnx", GRAFT_IO_ERROR, "absent.onnx: No such file");
    expect_path(".", GRAFT_IO_ERROR, "not a regular file");
    expect_path("pipe", GRAFT_IO_ERROR, "not a regular file");
}
END_TEST

START_TEST(every_truncation_is_refused) {
    model_run run = {.job = plain_job()};
    onnx_text model = writer_model(
        &run, "opset 13; in x f32[N:1,1,4]; const w f32[3,1,3]; Conv x,w y pads=[1,1]; out y");
    for (size_t size = 1; size < model.size; size++)
        expect_bad_bytes(model.data, size, "truncated");
    free(model.data);
    harness_free(&run);
}
END_TEST

/* Graphs in attributes in nodes in graphs, with every length in four bytes. */
START_TEST(deep_nesting_is_refused) {
    enum { LEVELS = 300000, HEAD_BYTES = 5 };
    static const uint8_t tags[] = {1 << 3 | 2, 5 << 3 | 2, 6 << 3 | 2};
    model_run run = {.job = plain_job()};
    onnx_text model = writer_model(&run, "opset 13; in y f32[1]; out y");
    onnx_text nested = plain_text();
    for (size_t level = 0; level < LEVELS; level++) {
        size_t size = (LEVELS - 1 - level) * HEAD_BYTES;
        const uint8_t head[HEAD_BYTES] = {tags[level % 3], (uint8_t)(size | 0x80),
                                          (uint8_t)(size >> 7 | 0x80), (uint8_t)(size >> 14 | 0x80),
                                          (uint8_t)(size >> 21)};
        onnx_text_add(&nested, head, sizeof head);
    }
    onnx_text_add(&nested, model.data + 2, (size_t)model.data[1]);
    onnx_text file = plain_text();
    writer_field(&file, 7, nested.data, nested.size);
    onnx_text_add(&file, model.data + 2 + model.data[1], model.size - 2 - (size_t)model.data[1]);
    writer_save("model.onnx", file.data, file.size);
    expect_path("model.onnx", GRAFT_INVALID, "limit of 32 levels");
    free(file.data);
    free(nested.data);
    free(model.data);
    harness_free(&run);
}
END_TEST

START_TEST(limits_are_stated) {
    enum { LONG_NAME = 20000, FIELDS = 8000001, NODES = 250000 };
    char *description = test_format("opset 13; out %0*d", LONG_NAME, 0);
    writer_expect_failure(description, GRAFT_INVALID, "limit of 16384");
    free(description);

    char *fields = memset(malloc(2 * FIELDS), 1 << 3, 2 * FIELDS);
    expect_bad_bytes(fields, 2 * FIELDS, "limit of 8000000 fields");
    for (size_t i = 0; i < FIELDS; i++)
        memcpy(fields + 2 * i, (const char[]){8 << 3 | 2, 0}, 2);
    expect_bad_bytes(fields, 2 * FIELDS, "limit of 2000000 nodes");
    for (size_t i = 0; i < FIELDS; i++)
        fields[2 * i] = 1 << 3 | 2; /* a graph's node, and a node's input */
    onnx_text graph = plain_text();
    onnx_text node = plain_text();
    writer_field(&graph, 7, fields, 2 * (NODES + 1));
    expect_bad_bytes(graph.data, graph.size, "limit of 250000 nodes");
    writer_field(&node, 1, fields, 2 * (NODES + 1));
    graph.size = 0;
    writer_field(&graph, 7, node.data, node.size);
    expect_bad_bytes(graph.data, graph.size, "limit of 250000 fields");
    free(graph.data);
    free(node.data);
    free(fields);

    ck_assert_int_eq(truncate("model.onnx", (off_t)INT32_MAX + 1), 0);
    expect_path("model.onnx", GRAFT_INVALID, "limit of 2 GiB");
}
END_TEST

enum { STORED = 22 };

/* The model lies in "mod", with the numbers from 0 up in "mod/sub/w.bin" and in "outside.bin". */
static void lay_out_files(void) {
    float numbers[STORED];
    for (int i = 0; i < STORED; i++)
        numbers[i] = (float)i;
    ck_assert(!mkdir("mod", S_IRWXU) && !mkdir("mod/sub", S_IRWXU) && !mkdir("mod2", S_IRWXU));
    writer_save("mod/sub/w.bin", numbers, sizeof numbers);
    writer_save("mod2/w.bin", numbers, sizeof numbers);
    writer_save("outside.bin", numbers, sizeof numbers);
    writer_save("mod/pointer.bin", LFS_POINTER, strlen(LFS_POINTER));
    ck_assert(!symlink("sub/w.bin", "mod/near") && !symlink("../outside.bin", "mod/far") &&
              !symlink("../mod2", "mod/sibling") && !mkfifo("mod/pipe", S_IRWXU));
}

static void save_external(model_run *run, const char *place) {
    writer_save_model(run, "mod/model.onnx",
                      onnx_format(&run->job,
                                  "opset 13; const w f32[20] external=%s; ReduceSum w y; out y",
                                  place));
}

static void expect_sum(model_run *run, const char *path, const char *sum) {
    graft_runtime *runtime = test_runtime();
    ck_assert_msg(
        harness_run(run, runtime, path, NULL) &&
            harness_agree(&run->job, run->outputs[0], writer_tensor(&run->job, sum), 0, 0),
        "%s", run->job.message.data);
    graft_runtime_destroy(runtime);
}

START_TEST(external_data_is_read) {
    model_run run = {.job = plain_job()};
    lay_out_files();
    save_external(&run, "./sub/w.bin,8,80");
    expect_sum(&run, "mod/model.onnx", "f32[1]=230");
    save_external(&run, "near");
    expect_sum(&run, "mod/model.onnx", "f32[1]=190");

    /* As in a download cache: both files are links into one other folder. */
    ck_assert(!symlink("mod/model.onnx", "model.onnx") && !symlink("mod/sub/w.bin", "near"));
    expect_sum(&run, "model.onnx", "f32[1]=190");
    ck_assert(!symlink("../mod/model.onnx", "mod2/model.onnx") && !symlink("../near", "mod2/near"));
    expect_sum(&run, "mod2/model.onnx", "f32[1]=190");
    harness_free(&run);
}
END_TEST

static const struct {
    const char *place;
    graft_status status;
    const char *cause;
} bad_places[] = {
    {"../outside.bin", GRAFT_INVALID, "outside the model's folder"},
    {"sub/../../absent.bin", GRAFT_INVALID, "outside the model's folder"},
    {"/sub/w.bin", GRAFT_INVALID, "outside the model's folder"},
    {"far", GRAFT_INVALID, "outside the model's folder"},
    {"sibling/w.bin", GRAFT_INVALID, "outside the model's folder"},
    {"absent.bin", GRAFT_IO_ERROR, "\"absent.bin\", which belongs beside the model"},
    {"pipe", GRAFT_IO_ERROR, "not a regular file"},
    {"pointer.bin", GRAFT_INVALID, "Git LFS pointer"},
    {"sub/w.bin,12", GRAFT_INVALID, "past the end"},
    {"sub/w.bin,18446744073709551615", GRAFT_INVALID, "past the end"},
    {"sub/w.bin,-4", GRAFT_INVALID, "bad external location, offset or length"},
    {"sub/w.bin,0,76", GRAFT_INVALID, "does not match its shape"},
};

START_TEST(bad_external_data_is_refused) {
    model_run run = {.job = plain_job()};
    lay_out_files();
    save_external(&run, bad_places[_i].place);
    expect_path("mod/model.onnx", bad_places[_i].status, bad_places[_i].cause);
    harness_free(&run);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, a_file_of_another_kind_is_refused, 0, TEST_COUNT(mistakes));
    tcase_add_test(tests, an_unreadable_path_is_named);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, deep_nesting_is_refused);
    tcase_add_test(tests, limits_are_stated);
    tcase_add_test(tests, external_data_is_read);
    tcase_add_loop_test(tests, bad_external_data_is_refused, 0, TEST_COUNT(bad_places));
}

int main(void) {
    return test_main("onnx files", add_tests);
}
