/* Help, bad usage, models that are not models, and output files. */
#define _POSIX_C_SOURCE 200809L
#include "user.h"

#include <signal.h>

static const char *const commands[] = {"run",     "explain", "verify", "bench",
                                       "plugins", "import",  "conform"};

START_TEST(each_command_has_help) {
    shell(0, "graft --help");
    test_assert_contains(printed, commands[_i]);
    shell(0, "graft %s --help", commands[_i]);
    char *usage = test_format("graft %s", commands[_i]);
    test_assert_contains(printed, usage);
    ck_assert_str_eq(complained, "");
    free(usage);
}
END_TEST

START_TEST(every_option_is_in_the_manuals) {
    shell(0,
          "sed 's/\\\\-/-/g' '%s/docs/graft.1' >man; "
          "for c in run explain verify bench tune plugins import; do graft help $c; done | "
          "grep -o -- '--[a-z-]*' | sort -u >options; test $(wc -l <options) -gt 15 || exit 1; "
          "for o in $(cat options); do for f in man '%s/docs/command.md'; do "
          "grep -q -- $o \"$f\" || echo $o is not in $f; done; done",
          SOURCE_DIR, SOURCE_DIR);
    ck_assert_str_eq(printed, "");
}
END_TEST

START_TEST(the_version_is_the_librarys) {
    shell(0, "graft --version");
    ck_assert_str_eq(printed, "graft " PACKAGE_VERSION "\n");
}
END_TEST

/* `sum` is a + b, and `difference` is a - b. */
static void write_pair(void) {
    write_graph("pair.json",
                "'inputs': [{'name': 'left', 'dtype': 'f32', 'shape': ['N']},"
                "           {'name': 'right', 'dtype': 'f32', 'shape': ['N']}],"
                "'nodes': [{'op': 'add', 'inputs': ['left', 'right'], 'outputs': ['sum']},"
                "          {'op': 'sub', 'inputs': ['left', 'right'], 'outputs': ['difference']}],"
                "'outputs': ['sum', 'difference']");
    write_floats("a.npy", "(2,)", (float[]){5, 7}, 2);
    write_floats("b.npy", "(2,)", (float[]){1, 2}, 2);
    write_floats("three.npy", "(3,)", (float[]){1, 2, 3}, 3);
}

#define PAIR "graft run pair.json --in left=a.npy --in right=b.npy "

static const struct {
    int status;
    const char *line, *message;
} refusals[] = {
    {2, "graft", "Usage: graft COMMAND"},
    {2, "graft explian", "unknown command 'explian'; did you mean 'explain'?"},
    {2, "graft --verison", "unknown option '--verison'; did you mean '--version'?"},
    {2, "graft frobnicate", "unknown command 'frobnicate'; see 'graft --help'"},
    {2, "graft run", "'graft run' needs a model"},
    {2, "graft run pair.json a.npy", "unexpected argument 'a.npy'"},
    {2, "graft plugins cpu_ref", "unexpected argument 'cpu_ref'"},
    {2, "graft run pair.json --input a.npy", "unknown option '--input'; did you mean '--in'?"},
    {2, "graft run pair.json --thraeds 2", "did you mean '--threads'?"},
    {2, "graft run pair.json --zzzzzz", "see 'graft run --help'"},
    {2, "graft run pair.json --dot", "'graft run' does not take --dot"},
    {2, "graft run pair.json --in", "--in needs a value"},
    {2, "graft run pair.json --in --out y.npy", "--in needs a value"},
    {2, "graft explain pair.json --json=yes", "--json takes no value"},
    {2, "graft explain pair.json --json --dot", "not both"},
    {2, "graft bench pair.json --runs 0", "--runs takes a whole number from 1"},
    {2, "graft bench pair.json --threads -1", "--threads takes a whole number"},
    {2, "graft bench pair.json --device 1x", "not '1x'"},
    {2, "graft bench pair.json --precision f8", "f32, f16 or tf32, not 'f8'"},
    {2, "graft run pair.json --range 1,1", "two different numbers"},
    {2, "graft run pair.json --mean 1,nan", "a number, or one per channel"},
    {2, "graft run pair.json --std 1,0,1", "numbers above zero"},
    {2, "graft explain pair.json --shape left=two", "expected up to 8 sizes"},
    {2, "graft explain pair.json --shape left=-2", "expected up to 8 sizes"},
    {2, "graft explain pair.json --shape left=99999999999999999999", "too large"},
    {2, "graft explain pair.json --shape left=2,2", "expected shape [N], but got [2,2]"},
    {2, "graft explain pair.json --shape left=3 --in left=a.npy", "shape [3], but got [2]"},
    {2, "graft explain pair.json --in a.npy", "several inputs (left, right)"},
    {2, "graft explain pair.json --in rihgt=a.npy", "did you mean 'right'?"},
    {2, "graft explain pair.json --in left=", "nothing after the '='"},
    {2, "graft explain pair.json --in left=a.npy --in left=b.npy", "given twice for 'left'"},
    {2, "graft explain pair.json --in left=a.npy --in right=three.npy", "N is already 2"},
    {2, "graft explain pair.json --in left=none.npy", "none.npy: cannot read: No such file"},
    {2, "graft explain pair.json --in left=graphs", "graphs: cannot read: Is a directory"},
    {2, "graft explain pair.json --deny cpu_simd:conv:tranposed", "transposed"},
    {2, "graft explain pair.json --plugin a.npy", "a.npy"},
    {2, "graft explain none.json", "none.json"},
    {2, "echo '{\"graft\": 1,' >cut.json; graft explain cut.json", "cut.json"},
    {2, "sed s/add/ad/ pair.json >typo.json; graft explain typo.json", "'sum'"},
    {2, "graft explain a.npy", "a.npy: this is a .npy tensor, not a .json graph"},
    {2, "graft explain graphs/upscale.safetensors", "a safetensors file"},
    {2, "echo 'version https://git-lfs.github.com/spec/v1' >m.onnx; graft explain m.onnx",
     "m.onnx: this is a Git LFS pointer"},
    {2, "printf 'PK\\3\\4....net/data.pkl' >m.pt; graft explain m.pt", "a PyTorch .pt file"},
    {2, "graft import m.onnx", "needs -o GRAPH.json"},
    {2, "graft import m.onnx -o m.onnx", "must end in .json"},
    {2, "graft import pair.json -o m.json", "this is JSON text, not an ONNX model"},
    {2, "graft run pair.json --in left=a.npy --out sum=s.npy", "input 'right' (f32 [N]) needs a"},
    {2, PAIR, "give --out NAME=FILE for an output of the model (sum, difference)"},
    {2, PAIR "--out s.npy", "several outputs (sum, difference)"},
    {2, PAIR "--out summ=s.npy", "did you mean 'sum'?"},
    {2, PAIR "--out sum=s.bmp", "must end in .npy, .png, .jpg or .webp"},
    {2, PAIR "--out sum=s.png", "f32 [2] is not one image"},
    {2, PAIR "--out sum=s.npy --out difference=s.npy", "two outputs cannot go to one file"},
    {2, PAIR "--out sum=s.npy --out difference=./s.npy", "two outputs cannot go to one file"},
#ifndef _WIN32 /* Wine hides links that lead nowhere */
    {2, "ln -s s.npy l.npy; " PAIR "--out sum=s.npy --out difference=l.npy", "to one file"},
    {2, "ln -s l.npy l.npy; " PAIR "--out sum=l.npy", "Too many levels"},
#endif
    {2, PAIR "--out sum=/dev/stdin <a.npy", "/dev/stdin: cannot write"},
    {2, PAIR "--out sum=nowhere/s.npy", "nowhere/s.npy: cannot write: No such file"},
    {2, PAIR "--out sum=graphs", "graphs: cannot write: Is a directory"},
    {2, "graft --version >&-", "cannot write to standard output"},
    {1, PAIR "--out sum=s.npy --backends cpu_smid", "did you mean 'cpu_simd'?"},
    {1, PAIR "--out sum=s.npy --backends cpu_ref --deny cpu_ref:add", "'sum'"},
};

START_TEST(bad_usage_is_named) {
    write_pair();
    expect_refusal(refusals[_i].status, refusals[_i].line, refusals[_i].message);
    shell(0, "test ! -e s.npy");
}
END_TEST

START_TEST(inputs_and_outputs_go_by_name) {
    write_pair();
    shell(0, "graft run --out=difference=d.npy --in right=b.npy --in=left=a.npy --out sum=s.npy "
             "--threads 1 --no-fusion --no-rewrites --precision tf32 --device 0 -- pair.json");
    ck_assert_str_eq(printed, "");
    ck_assert_str_eq(complained, "");
    expect_floats("s.npy", "(2,)", (float[]){6, 9}, 2);
    expect_floats("d.npy", "(2,)", (float[]){4, 5}, 2);
}
END_TEST

START_TEST(a_missing_backend_is_passed_over) {
    write_pair();
    shell(0, PAIR "--out sum=s.npy --backends metal,cpu_ref");
    test_assert_contains(complained, "names 'metal': no plugin of that name");
    expect_floats("s.npy", "(2,)", (float[]){6, 9}, 2);
}
END_TEST

START_TEST(paths_may_be_odd) {
    write_identity("f32", "2");
    write_floats("lr=0.1 \xc3\xa9.npy", "(2,)", (float[]){5, 7}, 2);
    shell(0, "graft run same.json --in 'lr=0.1 \xc3\xa9.npy' --out ./k=1.NPY");
    shell(0, "cat k=1.NPY | graft run same.json --in /dev/stdin --out /dev/stdout | cat >y.npy");
    expect_floats("y.npy", "(2,)", (float[]){5, 7}, 2);
}
END_TEST

START_TEST(an_input_that_decides_a_shape_is_fixed) {
    write_graph("reshape.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2]},"
                "           {'name': 'to', 'dtype': 'i64', 'shape': [2]}], 'outputs': ['y'],"
                "'nodes': [{'op': 'reshape', 'inputs': ['x', 'to'], 'outputs': ['y']}]");
    write_floats("x.npy", "(2,)", (float[]){5, 7}, 2);
    write_npy("to.npy", 1, "{'descr': '<i8', 'fortran_order': False, 'shape': (2,)}",
              (int64_t[]){2, 1}, 16);
    shell(0, "graft run reshape.json --in x=x.npy --in to=to.npy --out y.npy");
    expect_floats("y.npy", "(2, 1)", (float[]){5, 7}, 2);
    expect_refusal(2, "graft bench reshape.json", "its values decide a shape");
}
END_TEST

START_TEST(a_failed_run_leaves_the_old_output) {
    write_graph("gather.json",
                "'inputs': [{'name': 'i', 'dtype': 'i32', 'shape': [1]}], 'outputs': ['y'],"
                "'constants': [{'name': 't', 'dtype': 'f32', 'shape': [2], 'values': [1, 2]}],"
                "'nodes': [{'name': 'pick', 'op': 'gather', 'inputs': ['t', 'i'],"
                "           'outputs': ['y']}]");
    write_npy("i.npy", 1, "{'descr': '<i4', 'fortran_order': False, 'shape': (1,)}", (int32_t[]){9},
              4);
    expect_refusal(2, "echo old >y.npy; graft run gather.json --in i.npy --out y.npy", "'pick'");
    shell(0, "cat y.npy");
    ck_assert_str_eq(printed, "old\n");
}
END_TEST

static void write_growing_graph(void) {
    write_graph("grow.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1]}], 'outputs': ['y', 'z'],"
                "'nodes': [{'op': 'neg', 'inputs': ['x'], 'outputs': ['y']},"
                "          {'op': 'tile', 'inputs': ['x'], 'outputs': ['z'],"
                "           'attrs': {'repeats': [500000]}}]");
    write_floats("x.npy", "(1,)", (float[]){5}, 1);
}

/* A limit on file size stands in for a full disk: the first output fits, and the second does not.
 */
START_TEST(a_full_disk_leaves_every_old_output) {
    write_growing_graph();
    expect_refusal(2,
                   "mkdir out; echo old | tee out/y.npy >out/z.npy; ulimit -f 16; "
                   "graft run grow.json --in x.npy --out y=out/y.npy --out z=out/z.npy",
                   "out/z.npy: cannot write: File too large");
    shell(0, "ls -A out; cat out/*");
    ck_assert_str_eq(printed, "y.npy\nz.npy\nold\nold\n");
}
END_TEST

START_TEST(an_open_file_is_written_where_it_stands) {
    write_pair();
    shell(0, PAIR "--out sum=/dev/stdout --out difference=/dev/fd/3 >s.npy 3>d.npy");
    expect_floats("s.npy", "(2,)", (float[]){6, 9}, 2);
    expect_floats("d.npy", "(2,)", (float[]){4, 5}, 2);
    shell(0, "cp d.npy both; " PAIR "--out sum=/dev/stdout >>both && cat d.npy s.npy | cmp - both");
}
END_TEST

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGKILL};

/* When the pipe opens, the first output is written, and the second cannot be finished. */
START_TEST(an_interrupted_run_leaves_nothing_behind) {
    write_growing_graph();
    shell(128 + interruptions[_i],
          "mkdir out; echo old >out/y.npy; mkfifo pipe; env --default-signal "
          "graft run grow.json --in x.npy --out y=out/y.npy --out z=pipe & "
          "exec 3<pipe; kill -%d $!; wait $!",
          interruptions[_i]);
    shell(0, "ls -A out; cat out/*");
    ck_assert_str_eq(printed, "y.npy\nold\n");
}
END_TEST

START_TEST(a_model_that_needs_too_much_memory_is_refused) {
    write_identity("f32", "'N', 'M'");
    expect_refusal(1, "graft bench same.json --shape 1000000,1000000", "and the machine has");
    expect_refusal(1, "graft bench same.json --shape 1000,1000 --memory-limit 5",
                   "it needs 9 MB, and the limit is 5 MB");
    shell(0, "graft verify same.json --shape 1000,1000 --memory-limit 9");
    shell(0, "graft verify same.json --shape 100,100 --memory-limit 5");
}
END_TEST

START_TEST(an_output_keeps_links_and_permissions) {
    write_pair();
    shell(0,
          "echo old >real.npy; chmod 600 real.npy; ln -s real.npy s.npy; umask 027; " PAIR
          "--out sum=s.npy --out difference=d.npy && test -L s.npy && stat -c %%a real.npy d.npy");
    ck_assert_str_eq(printed, "600\n640\n");
    expect_floats("real.npy", "(2,)", (float[]){6, 9}, 2);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, each_command_has_help, 0, TEST_COUNT(commands));
    tcase_add_test(tests, every_option_is_in_the_manuals);
    tcase_add_test(tests, the_version_is_the_librarys);
    tcase_add_loop_test(tests, bad_usage_is_named, 0, TEST_COUNT(refusals));
    tcase_add_test(tests, inputs_and_outputs_go_by_name);
    tcase_add_test(tests, a_missing_backend_is_passed_over);
    tcase_add_test(tests, paths_may_be_odd);
    tcase_add_test(tests, an_input_that_decides_a_shape_is_fixed);
    tcase_add_test(tests, a_failed_run_leaves_the_old_output);
    tcase_add_test(tests, a_full_disk_leaves_every_old_output);
    tcase_add_test(tests, an_open_file_is_written_where_it_stands);
    tcase_add_loop_test(tests, an_interrupted_run_leaves_nothing_behind, 0,
                        TEST_COUNT(interruptions));
    tcase_add_test(tests, a_model_that_needs_too_much_memory_is_refused);
    tcase_add_test(tests, an_output_keeps_links_and_permissions);
}

int main(void) {
    return test_main("usage", add);
}
