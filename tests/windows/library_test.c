/* Paths and plugins under Windows' rules. This program's code page is not UTF-8. */
#include "support/support.h"

#include "../../core/base/os/windows_paths.h"

#include <locale.h>

#define ODD "un dossier \xc3\xa9t\xc3\xa9 \xe6\x97\xa5\xe6\x9c\xac"
#define STAMP(number) BUILD_DIR "/tests/core/.libs/stamp" #number ".dll"

/* Each test starts in `top`, which holds secret.bin and `folder`; that holds g.json and w.bin. */
static char *top, *folder;
static graft_runtime *runtime;
static graft_error error;

static void write_file(const char *in, const char *name, const void *bytes, size_t size) {
    char *path = test_format("%s/%s", in, name);
    wchar_t *wide = wide_path(path);
    HANDLE file = CreateFileW(wide, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    DWORD written;
    ck_assert_msg(WriteFile(file, bytes, (DWORD)size, &written, NULL), "cannot write %s", path);
    CloseHandle(file);
    free(wide);
    free(path);
}

static void copy_file(const char *from, const char *in, const char *name) {
    size_t size;
    char *bytes = test_read_file(from, &size);
    write_file(in, name, bytes, size);
    free(bytes);
}

static void write_graph(const char *weights) {
    char *json = test_format("{\"graft\":1,\"weights\":\"%s\",\"outputs\":[\"w\"]}", weights);
    write_file(folder, "g.json", json, strlen(json));
    free(json);
}

static void enter(const char *path) {
    wchar_t *wide = wide_path(path);
    ck_assert(SetCurrentDirectoryW(wide));
    free(wide);
}

static void lay_out(int depth) {
    static const char weights[] = "\x36\0\0\0\0\0\0\0"
                                  "{\"w\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]}}"
                                  "\0\0\0\x40";
    top = test_format("Z:%s/tests/windows/scratch-XXXXXX", BUILD_DIR);
    ck_assert_ptr_nonnull(mkdtemp(top));
    enter(top);
    folder = test_format("%s", top);
    for (int i = 0; i < depth; i++) {
        test_append(&folder, "/" ODD);
        wchar_t *wide = wide_path(folder);
        ck_assert(CreateDirectoryW(wide, NULL));
        free(wide);
    }
    write_file(top, "secret.bin", weights, sizeof weights - 1);
    write_file(folder, "w.bin", weights, sizeof weights - 1);
    write_graph("w.bin");
    runtime = test_runtime();
}

static void clear_away(void) {
    graft_runtime_destroy(runtime);
    enter(top);
    ck_assert_int_eq(host_shell("rm -rf \"$PWD\""), 0);
    enter(BUILD_DIR);
    free(top);
    free(folder);
}

static char *with_backslashes(char *path) {
    for (char *c = path; (c = strchr(c, '/'));)
        *c = '\\';
    return path;
}

enum { SPELLINGS = 6, DEEP = 20 };

/* The caller frees it. */
static char *spell(int way, const char *name) {
    const char *relative = folder + strlen(top) + 1;
    switch (way) {
    case 0:
        return test_format("%s/%s", folder, name);
    case 1:
        return with_backslashes(test_format("%s/%s", folder, name));
    case 2:
        return with_backslashes(test_format("//?/%s/%s", folder, name));
    case 3:
        return with_backslashes(test_format("./%s/%s", relative, name));
    case 4:
        return test_format("z:%s\\%s", relative, name);
    default:
        return test_format("%s\\nowhere\\..\\%s", folder + strlen("Z:"), name);
    }
}

static double result_of(graft_graph *graph, const char *backends) {
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors outputs = test_run_on(graph, backends, &inputs);
    double first = test_get(&outputs.at[0], 0);
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_graph_destroy(graph);
    return first;
}

static double stamp(void) {
    return result_of(test_node(runtime, "neg", "f32[1]", ""), "stamp,cpu_ref");
}

#define assert_ok(call) ck_assert_msg((call) == GRAFT_OK, "%s", error.message)

START_TEST(a_graph_and_a_plugin_load_however_the_path_is_spelled) {
    ck_assert_uint_ne(GetACP(), CP_UTF8);
    lay_out(_i < SPELLINGS ? 1 : DEEP);
    ck_assert(_i < SPELLINGS || strlen(folder) > 2 * MAX_PATH);
    char *path = spell(_i % SPELLINGS, "g.json"), *plugins = spell(_i % SPELLINGS, "");
    graft_graph *graph;
    assert_ok(graft_graph_load(runtime, path, NULL, &graph, &error));
    ck_assert_double_eq(result_of(graph, NULL), 2);
    copy_file(STAMP(1), folder, "\xc3\xa9.DLL");
    assert_ok(graft_plugin_load_folder(runtime, plugins, &error));
    ck_assert_double_eq(stamp(), 1);
    free(path);
    free(plugins);
}
END_TEST

static const struct {
    const char *weights;
    graft_status status;
    const char *cause;
} places[] = {
    {"W.BIN", GRAFT_OK, ""},
    {"..\\\\" ODD "\\\\w.bin", GRAFT_OK, ""},
    {"..\\\\secret.bin", GRAFT_INVALID, "outside"},
    {"a/..\\\\..\\\\secret.bin", GRAFT_INVALID, "outside"},
    {"..\\\\absent.bin", GRAFT_INVALID, "outside"},
    {"Z:secret.bin", GRAFT_INVALID, "outside"},
    {"C:\\\\windows\\\\win.ini", GRAFT_INVALID, "outside"},
    {"\\\\secret.bin", GRAFT_INVALID, "outside"},
    {"\\\\\\\\?\\\\Z:\\\\secret.bin", GRAFT_INVALID, "outside"},
    {"w.bin:stream", GRAFT_INVALID, "outside"},
    {"NUL", GRAFT_IO_ERROR, "cannot open"},
    {"absent.bin", GRAFT_IO_ERROR, "No such file"},
};

START_TEST(weights_stay_in_the_graphs_folder) {
    lay_out(1);
    write_graph(places[_i].weights);
    for (int way = 0; way < SPELLINGS; way++) {
        char *path = spell(way, "g.json");
        graft_graph *graph;
        error.message[0] = '\0';
        graft_status status = graft_graph_load(runtime, path, NULL, &graph, &error);
        ck_assert_msg(status == places[_i].status, "%s: %d, %s", path, status, error.message);
        test_assert_contains(error.message, places[_i].cause);
        graft_graph_destroy(graph);
        free(path);
    }
}
END_TEST

START_TEST(a_path_that_is_not_utf8_is_refused) {
    lay_out(1);
    graft_graph *graph;
    ck_assert_int_eq(graft_graph_load(runtime, "\xe9.json", NULL, &graph, &error), GRAFT_IO_ERROR);
    test_assert_contains(error.message, "not UTF-8");
}
END_TEST

static bool count_copy(void *count, const char *name) {
    *(int *)count += strtoul(name, NULL, 10) == GetCurrentProcessId();
    return true;
}

static int count_copies(void) {
    char path[2 * MAX_PATH];
    int count = 0;
    strcpy(path + GetTempPathA(MAX_PATH, path), "graft-plugins");
    ck_assert(visit_folder(path, count_copy, &count));
    return count;
}

/* As a linker does it: the file is overwritten, which Windows refuses while it is mapped. */
START_TEST(a_loaded_plugin_can_be_overwritten_and_reloaded) {
    lay_out(1);
    char *path = spell(1, "stamp.dll");
    copy_file(STAMP(1), folder, "stamp.dll");
    assert_ok(graft_plugin_load(runtime, path, &error));
    ck_assert_double_eq(stamp(), 1);
    copy_file(STAMP(2), folder, "stamp.dll");
    ck_assert_double_eq(stamp(), 1);
    assert_ok(graft_plugin_reload(runtime, "stamp", &error));
    ck_assert_double_eq(stamp(), 2);
    ck_assert_int_eq(count_copies(), 1);
    assert_ok(graft_plugin_unload(runtime, "stamp", &error));
    ck_assert_int_eq(count_copies(), 0);
    free(path);
}
END_TEST

START_TEST(what_a_plugin_needs_is_found_beside_it_and_not_in_the_working_directory) {
    lay_out(1);
    char *path = spell(0, "needy.dll");
    copy_file(BUILD_DIR "/tests/conform/bad/missing_dependency.so", folder, "needy.dll");
    copy_file(BUILD_DIR "/tests/conform/absent.so", top, "libgraft_absent.so.1");
    ck_assert_int_eq(graft_plugin_load(runtime, path, &error), GRAFT_IO_ERROR);
    test_assert_contains(error.message, "it needs libgraft_absent.so.1");
    copy_file(BUILD_DIR "/tests/conform/absent.so", folder, "libgraft_absent.so.1");
    assert_ok(graft_plugin_load(runtime, path, &error));
    free(path);
}
END_TEST

START_TEST(the_hosts_decimal_comma_changes_no_number) {
    lay_out(1);
    ck_assert(setlocale(LC_NUMERIC, "German") && localeconv()->decimal_point[0] == ',');
    double result = result_of(test_node(runtime, "neg", "f32[1]=0.25", ""), NULL);
    ck_assert(localeconv()->decimal_point[0] == ',' && setlocale(LC_NUMERIC, "C"));
    ck_assert_double_eq(result, -0.25);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, NULL, clear_away);
    tcase_add_loop_test(tests, a_graph_and_a_plugin_load_however_the_path_is_spelled, 0,
                        2 * SPELLINGS);
    tcase_add_loop_test(tests, weights_stay_in_the_graphs_folder, 0, TEST_COUNT(places));
    tcase_add_test(tests, a_path_that_is_not_utf8_is_refused);
    tcase_add_test(tests, a_loaded_plugin_can_be_overwritten_and_reloaded);
    tcase_add_test(tests, what_a_plugin_needs_is_found_beside_it_and_not_in_the_working_directory);
    tcase_add_test(tests, the_hosts_decimal_comma_changes_no_number);
}

int main(void) {
    return test_main("windows library", add);
}
