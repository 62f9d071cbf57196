/* Large pictures: --tile, --blend and --memory-limit. */
#include "pictures.h"

#include <math.h>

#define UPSCALE "graft run graphs/upscale.json" ON_CPU

static int largest_difference(const char *path, const char *other) {
    picture a = read_picture(path), b = read_picture(other);
    ck_assert(a.width == b.width && a.height == b.height && a.channels == b.channels);
    int largest = 0, bytes = a.depth == 16 ? 2 : 1;
    for (int i = 0; i < a.width * a.height * a.channels * bytes; i += bytes)
        largest = (int)fmax(largest, abs(a.samples[i] - b.samples[i]));
    free(a.samples);
    free(b.samples);
    return largest;
}

static char *make_noise(size_t size) {
    char *bytes = malloc(size);
    for (uint32_t i = 0, state = 1; i < size; i++, state = state * 1664525 + 1013904223)
        bytes[i] = (char)(state >> 24 < 64 ? 0 : state >> 24);
    return bytes;
}

static void write_noise(const char *path, int width, int height, int channels, int depth) {
    static const int types[] = {0, PNG_GREY, PNG_GREY_ALPHA, PNG_RGB, PNG_RGBA};
    size_t size = (size_t)width * (size_t)(height * channels * depth / 8);
    char *rows = make_noise(size);
    write_png(path, &(png_file){(uint32_t)width, (uint32_t)height, depth, types[channels],
                                .rows = {rows, size}});
    free(rows);
}

/* x.png, in grey. It is too large for write_png. */
static void write_large_noise(size_t width, size_t height) {
    char *samples = make_noise(width * height);
    char *header =
        test_format("{'descr': '|u1', 'fortran_order': False, 'shape': (%zu, %zu)}", height, width);
    write_npy("x.npy", 1, header, samples, width * height);
    write_identity("u8", "'H', 'W'");
    shell(0, "graft run same.json --in x.npy --out x.png");
    picture written = read_picture("x.png");
    ck_assert(memcmp(written.samples, samples, width * height) == 0);
    free(written.samples);
    free(header);
    free(samples);
}

START_TEST(tiles_give_the_whole_picture) {
    write_noise("x.png", 71, 53, 1 + _i % 4, _i < 4 ? 8 : 16);
    shell(0, UPSCALE " --in x.png --out whole.png");
    shell(0, UPSCALE " --in x.png --out tiled.png --tile 40 --verbose");
    test_assert_contains(complained, "tiles of 40x40 pixels");
    ck_assert_int_le(largest_difference("whole.png", "tiled.png"), 1);
}
END_TEST

START_TEST(every_kind_of_output_can_be_tiled) {
    write_graph("two.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [" ANY_RGB "]}],"
                            "'nodes': [{'op': 'mul', 'inputs': ['x', 'x'], 'outputs': ['y']},"
                            "          {'op': 'add', 'inputs': ['x', 'y'], 'outputs': ['z']}],"
                            "'outputs': ['y', 'z']");
    shell(0, "r='graft run two.json --range -1,1 --in graphs/photo.png'; "
             "for e in npy jpg webp y4m; do $r --out y=a.$e --out z=a.png && "
             "$r --out y=b.$e --out z=b.png --tile 64 && cmp a.$e b.$e && cmp a.png b.png || exit; "
             "done; r='graft run two.json --in a.npy'; "
             "$r --out z=c.npy && $r --out z=d.npy --tile 50 && cmp c.npy d.npy");
}
END_TEST

START_TEST(a_memory_limit_tiles_by_itself) {
    shell(0, UPSCALE " --in graphs/photo.png --out whole.png --verbose");
    ck_assert_ptr_null(strstr(complained, "tiles of"));
    shell(0,
          UPSCALE " --in graphs/photo.png --out tiled.png --memory-limit 4 --threads 1 --verbose");
    test_assert_contains(complained, "tiles of");
    ck_assert_int_le(largest_difference("whole.png", "tiled.png"), 1);
}
END_TEST

START_TEST(a_large_picture_is_tiled_by_default) {
    write_large_noise(1100, 1000);
    write_identity("f32", "1, 1, 'H', 'W'");
    shell(0, "graft run same.json --in x.png --out y.png --verbose");
    test_assert_contains(complained, "tiles of");
    ck_assert_int_eq(largest_difference("x.png", "y.png"), 0);
}
END_TEST

START_TEST(a_model_of_fixed_size_covers_any_picture) {
    write_identity("f32", "1, 3, 32, 48");
    write_noise("x.png", _i ? 101 : 20, 67, 3, 8);
    expect_refusal(2, "graft run same.json --in x.png --out y.png", "--tile 48");
    shell(0, "graft run same.json --in x.png --out y.png --tile 48");
    ck_assert_int_eq(largest_difference("x.png", "y.png"), 0);
    shell(0, "graft run same.json --in x.png --out x.npy --tile 48 && "
             "graft run same.json --in x.npy --out y.npy --tile 48 && cmp x.npy y.npy");
}
END_TEST

#define UNBOUNDED "graft run global.json --threads 1 --in x.png --out y.png" ON_CPU

START_TEST(an_unbounded_reach_is_named_and_blended_only_on_request) {
    write_graph("global.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [" ANY_RGB "]}],"
                "'nodes': [{'name': 'across', 'op': 'softmax', 'inputs': ['x'], 'outputs': ['s'],"
                "           'attrs': {'axis': 3}},"
                "          {'op': 'sub', 'inputs': ['s', 's'], 'outputs': ['zero']},"
                "          {'op': 'add', 'inputs': ['x', 'zero'], 'outputs': ['y']}],"
                "'outputs': ['y']");
    write_large_noise(600, 520);
    expect_refusal(1, UNBOUNDED " --tile 100", "'across'");
    test_assert_contains(complained, "--blend");
    expect_refusal(1, UNBOUNDED " --memory-limit 3", "'across'");
    shell(1, "test -e y.png");
    shell(0, UNBOUNDED " --tile 100 --blend 10");
    ck_assert_int_eq(largest_difference("x.png", "y.png"), 0);
    shell(0, UNBOUNDED " --memory-limit 3 --blend 10");
    ck_assert_int_eq(largest_difference("x.png", "y.png"), 0);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, tiles_give_the_whole_picture, 0, 8);
    tcase_add_test(tests, every_kind_of_output_can_be_tiled);
    tcase_add_test(tests, a_memory_limit_tiles_by_itself);
    tcase_add_test(tests, a_large_picture_is_tiled_by_default);
    tcase_add_loop_test(tests, a_model_of_fixed_size_covers_any_picture, 0, 2);
    tcase_add_test(tests, an_unbounded_reach_is_named_and_blended_only_on_request);
}

int main(void) {
    return test_main("tiles", add);
}
