/* The plugin as it ships, on a machine without an NVIDIA driver. This does not link the emulator.
 */
#include "support/support.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SKIPPED = 77, MAX_PLUGIN_BYTES = 15000000 };

/* In NVIDIA's toolkit, and in conda-forge's. */
static const char *const stub_drivers[] = {CUDA_HOME "/lib64/stubs/libcuda.so",
                                           CUDA_HOME "/targets/x86_64-linux/lib/stubs/libcuda.so"};

static void check_listing(void *words, const graft_plugin_info *info) {
    if (strcmp(info->name, "cuda_native") != 0)
        return;
    struct stat file;
    ck_assert(!info->available);
    test_assert_contains(info->reason, *(const char **)words);
    ck_assert_str_eq(info->rows[0]->op, "conv");
    ck_assert_int_eq(stat(info->path, &file), 0);
    ck_assert_int_lt(file.st_size, MAX_PLUGIN_BYTES);
    *(const char **)words = NULL;
}

static void check_unavailable(const char *words) {
    graft_runtime *runtime = test_runtime();
    ck_assert_int_eq(graft_plugin_list(runtime, true, check_listing, (void *)&words, NULL),
                     GRAFT_OK);
    ck_assert_msg(!words, "cuda_native is not listed");
    graft_graph *graph = test_node(runtime, "conv", "f32[1,2,5] f32[3,2,2]", "");
    ck_assert_double_le(test_against_reference(graph, NULL, 1), test_tolerance(GRAFT_F32));
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}

START_TEST(it_loads_and_the_graph_runs_on_the_cpu) {
    check_unavailable("no NVIDIA driver: libcuda.so.1");
}
END_TEST

/* The stub is recognised only after every call has been found in it. */
START_TEST(nvidias_own_library_has_every_call_that_is_used) {
    ck_assert_ptr_nonnull(dlopen(stub_drivers[_i], RTLD_NOW));
    check_unavailable("the CUDA Toolkit's stub");
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, it_loads_and_the_graph_runs_on_the_cpu);
    for (int i = 0; i < TEST_COUNT(stub_drivers); i++)
        if (access(stub_drivers[i], R_OK) == 0)
            tcase_add_loop_test(tests, nvidias_own_library_has_every_call_that_is_used, i, i + 1);
}

int main(void) {
    return dlopen("libcuda.so.1", RTLD_NOW) ? SKIPPED : test_main("cuda without a driver", add);
}
