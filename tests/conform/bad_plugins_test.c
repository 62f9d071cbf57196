/* A file that does not load gets a clear message, and the other plugins still work. */
#include "kit.h"

#define BAD "'" KIT_DIR "/bad/%s.so'"

static const struct {
    const char *name, *message;
} bad_plugins[] = {
    {"not_a_library", "cannot load the plugin"},
    {"no_entry", "not a Graft plugin: it exports no graft_plugin_entry"},
    {"missing_dependency", "libgraft_absent.so.1"},
    {"newer_abi", "it needs plugin ABI version 2"},
    {"short_struct", "its graft_plugin struct is too short"},
    {"missing_function", "it lacks the function 'run'"},
    {"duplicate_name", "a plugin named 'cpu_ref' is already loaded"},
};

START_TEST(the_library_refuses_it_and_goes_on) {
    graft_runtime *runtime = test_runtime();
    char *path = test_format("%s/bad/%s.so", KIT_DIR, bad_plugins[_i].name);
    graft_error error;
    ck_assert_int_ne(graft_plugin_load(runtime, path, &error), GRAFT_OK);
    test_assert_contains(error.message, path);
    test_assert_contains(error.message, bad_plugins[_i].message);

    graft_graph *graph = test_node(runtime, "conv", "f32[1,3,8,8] f32[4,3,3,3]", "");
    ck_assert_double_le(test_against_reference(graph, NULL, 1), test_tolerance(GRAFT_F32));
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    free(path);
}
END_TEST

START_TEST(the_command_says_why_and_lists_the_others) {
    shell(2, "graft plugins --plugin " BAD, bad_plugins[_i].name);
    test_assert_contains(complained, bad_plugins[_i].message);
    expect_printed("available, the reference");

    shell(2, "graft conform " BAD, bad_plugins[_i].name);
    test_assert_contains(complained, bad_plugins[_i].message);
}
END_TEST

START_TEST(in_a_folder_it_does_not_hide_a_good_one) {
    shell(0,
          "mkdir more && cp " BAD " more/bad" PLUGIN_SUFFIX " && "
          "cp '%s/example.so' more/z" PLUGIN_SUFFIX " && "
          "GRAFT_PLUGIN_PATH=more graft explain " MIXED,
          bad_plugins[_i].name, KIT_DIR);
    test_assert_contains(complained, bad_plugins[_i].message);
    expect_printed("example runs 1 node");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, the_library_refuses_it_and_goes_on, 0, TEST_COUNT(bad_plugins));
    tcase_add_loop_test(tests, the_command_says_why_and_lists_the_others, 0,
                        TEST_COUNT(bad_plugins));
    tcase_add_loop_test(tests, in_a_folder_it_does_not_hide_a_good_one, 0, TEST_COUNT(bad_plugins));
}

int main(void) {
    return test_main("bad plugins", add);
}
