/* Every form of image, read and written through the command. */
#include "pictures.h"

#define TO_NPY "graft run same.json --in x.png --out y.npy"
#define TO_PNG "graft run same.json --in x.png --out y.png"

/* Red, and a dull blue: 0x33 is 0.2. */
#define TWO_COLOURS "\xff\x00\x00\x33\x66\x99"
static const png_file two_colours = {PNG(2, 1, 8, PNG_RGB, TWO_COLOURS)};

/* Each is 2x1, and read as RGBA with channels last. */
static const struct {
    png_file png;
    float values[8];
} forms[] = {
    {{PNG(2, 1, 8, PNG_RGB, TWO_COLOURS)}, {1, 0, 0, 1, .2F, .4F, .6F, 1}},
    {{PNG(2, 1, 8, PNG_RGBA, "\xff\0\0\x33\x33\x66\x99\0")}, {1, 0, 0, .2F, .2F, .4F, .6F, 0}},
    {{PNG(2, 1, 8, PNG_GREY, "\x33\xff")}, {.2F, .2F, .2F, 1, 1, 1, 1, 1}},
    {{PNG(2, 1, 8, PNG_GREY, "\0\x33\0\xff"), .interlaced = true}, {.2F, .2F, .2F, 1, 1, 1, 1, 1}},
    {{PNG(2, 1, 8, PNG_GREY, "\x33\xff"), .surplus = 2 << 20}, {.2F, .2F, .2F, 1, 1, 1, 1, 1}},
    {{PNG(2, 1, 2, PNG_GREY, "\xc0"), .transparency = BYTES("\0\3")}, {1, 1, 1, 0, 0, 0, 0, 1}},
    {{PNG(2, 1, 1, PNG_GREY, "\x40")}, {0, 0, 0, 1, 1, 1, 1, 1}},
    {{PNG(2, 1, 8, PNG_GREY_ALPHA, "\x33\x66\xff\0")}, {.2F, .2F, .2F, .4F, 1, 1, 1, 0}},
    {{PNG(2, 1, 4, PNG_PALETTE, "\x10"), .palette = BYTES(TWO_COLOURS)},
     {.2F, .4F, .6F, 1, 1, 0, 0, 1}},
    {{PNG(2, 1, 8, PNG_PALETTE, "\0\1"), .palette = BYTES(TWO_COLOURS),
      .transparency = BYTES("\x66")},
     {1, 0, 0, .4F, .2F, .4F, .6F, 1}},
    {{PNG(2, 1, 8, PNG_RGB, TWO_COLOURS), .transparency = BYTES("\0\xff\0\0\0\0")},
     {1, 0, 0, 0, .2F, .4F, .6F, 1}},
    {{PNG(2, 1, 16, PNG_GREY, "\0\1\xff\xff")},
     {1 / 65535.F, 1 / 65535.F, 1 / 65535.F, 1, 1, 1, 1, 1}},
    {{PNG(2, 1, 16, PNG_RGB, "\x80\x01\0\0\xff\xff\0\x64\0\0\0\0")},
     {32769 / 65535.F, 0, 1, 1, 100 / 65535.F, 0, 0, 1}},
};

START_TEST(each_form_gives_its_values) {
    write_identity("f32", "'H', 'W', 4");
    write_png("x.png", &forms[_i].png);
    shell(0, TO_NPY);
    expect_floats("y.npy", "(1, 2, 4)", forms[_i].values, 8);
}
END_TEST

static const struct {
    const char *declared, *options, *shape;
    size_t count;
    float values[6];
} readings[] = {
    {ANY_RGB, "", "(1, 3, 1, 2)", 6, {1, .2F, 0, .4F, 0, .6F}},
    {"3, 1, 2", "", "(3, 1, 2)", 6, {1, .2F, 0, .4F, 0, .6F}},
    {"'N', 'C', 'H', 'W'", "", "(1, 3, 1, 2)", 6, {1, .2F, 0, .4F, 0, .6F}},
    {"'N', 'H', 'W', 3", "", "(1, 1, 2, 3)", 6, {1, 0, 0, .2F, .4F, .6F}},
    {"1, 1, 2, 3", "", "(1, 1, 2, 3)", 6, {1, 0, 0, .2F, .4F, .6F}},
    {"1, 1, 'H', 'W'", "", "(1, 1, 1, 2)", 2, {.299F, .363F}},
    {"'H', 'W'", "", "(1, 2)", 2, {.299F, .363F}},
    {ANY_RGB, "--range -1,1", "(1, 3, 1, 2)", 6, {1, -.6F, -1, -.2F, -1, .2F}},
    {ANY_RGB, "--mean .5,.4,0 --std .5,.2,2", "(1, 3, 1, 2)", 6, {1, -.6F, -2, 0, 0, .3F}},
    {ANY_RGB, "--range 0,10 --mean 2 --std 4", "(1, 3, 1, 2)", 6, {2, 0, -.5F, .5F, -.5F, 1}},
};

START_TEST(the_declared_shape_and_the_options_decide_the_tensor) {
    write_identity("f32", readings[_i].declared);
    write_png("x.png", &two_colours);
    shell(0, TO_NPY " %s", readings[_i].options);
    expect_floats("y.npy", readings[_i].shape, readings[_i].values, readings[_i].count);
}
END_TEST

START_TEST(bytes_stay_bytes) {
    write_identity("u8", "1, 'H', 'W', 3");
    write_png("x.png", &two_colours);
    shell(0, TO_NPY);
    expect_npy("y.npy", "|u1", TWO_COLOURS, 6);
}
END_TEST

/* At 3x3 the output's shape does not tell where its channels are. */
static const char *const round_trips[][3] = {{"f32", ANY_RGB, ""},
                                             {"f32", "1, 'H', 'W', 3", ""},
                                             {"f16", ANY_RGB, "--range -1,1"},
                                             {"u8", "'H', 'W', 3", ""}};

START_TEST(an_output_image_reverses_the_input) {
    static const png_file square = {PNG(3, 3, 8, PNG_RGB, "abcdefghijklmnopqrstuvwxyz!")};
    write_identity(round_trips[_i][0], round_trips[_i][1]);
    write_png("x.png", &square);
    shell(0, TO_PNG " %s", round_trips[_i][2]);
    expect_picture("y.png", 3, 3, 3, square.rows.data);
}
END_TEST

static const int small_sides[] = {1, 3, 4, 5};

/* At these sizes the channels would fit either end of the shape. The graph moves them across. */
START_TEST(the_graph_decides_where_the_channels_are) {
    static const char letters[] =
        "The quick brown fox jumps over the lazy dog, and then 1234567890 times more.";
    int width = small_sides[_i % 4], height = small_sides[_i / 4];
    write_png("x.png",
              &(png_file){width, height, 8, PNG_RGB, .rows = {letters, 3 * width * height}});
    for (int last = 0; last < 2; last++) {
        write_graph("move.json",
                    "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 'A', 'B', 'C']}],"
                    "'nodes': [{'op': 'transpose', 'inputs': ['x'], 'outputs': ['y'],"
                    "           'attrs': {'perm': [%s]}}], 'outputs': ['y']",
                    last ? "0, 3, 1, 2" : "0, 2, 3, 1");
        shell(0, "graft run move.json --in x.png --out y.png");
        expect_picture("y.png", width, height, 3, letters);
    }
    write_identity("f32", "1, 'H', 'W', 3");
    shell(0, TO_NPY " && graft run same.json --in y.npy --out y.png");
    expect_picture("y.png", width, height, 3, letters);
}
END_TEST

START_TEST(an_output_image_is_rounded_and_clamped) {
    write_identity("f32", "1, 6");
    write_floats("x.npy", "(1, 6)", (float[]){-3, 10.4F, 10.6F, 300, strtof("nan", NULL), 1e30F},
                 6);
    shell(0, "graft run same.json --in x.npy --out y.png --out-range 0,255");
    expect_picture("y.png", 6, 1, 1, (uint8_t[]){0, 10, 11, 255, 0, 255});
}
END_TEST

START_TEST(alpha_is_carried_across_and_resized) {
    write_graph("wide.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 1, 1, 2]}],"
                             "'nodes': [{'op': 'tile', 'inputs': ['x'], 'outputs': ['y'],"
                             "           'attrs': {'repeats': [1, 1, 1, 2]}}], 'outputs': ['y']");
    write_png("x.png", &(png_file){PNG(2, 1, 8, PNG_GREY_ALPHA, "\x0a\x28\x14\xc8")});
    shell(0, "graft run wide.json --in x.png --out y.png");
    expect_picture("y.png", 4, 1, 2, (uint8_t[]){10, 40, 20, 80, 10, 160, 20, 200});
}
END_TEST

/* What "abc" over "def" looks like under orientations 1 to 8. */
static const char *const upright[] = {"abcdef", "cbafed", "fedcba", "defabc",
                                      "adbecf", "daebfc", "fcebda", "cfbead"};

START_TEST(a_png_is_turned_upright) {
    char exif[] = "eXIfII*\0\x08\0\0\0\1\0\x12\x01\3\0\1\0\0\0?\0\0\0";
    exif[22] = (char)(_i + 1);
    write_identity("u8", "'H', 'W'");
    png_file png = {PNG(3, 2, 8, PNG_GREY, "abcdef")};
    *(_i % 2 ? &png.after : png.before) = (byte_string)BYTES(exif);
    write_png("x.png", &png);
    shell(0, TO_NPY);
    expect_npy("y.npy", _i < 4 ? "(2, 3)" : "(3, 2)", upright[_i], 6);
}
END_TEST

static const char *const refusals[][4] = {
    {"f32", "1, 3, 224, 224", TO_NPY, "the image is 2x1, but shape [1,3,224,224] takes 224x224"},
    {"f32", "1, 8, 'H', 'W'", TO_NPY, "expected f32 [1,8,H,W], which is not one image"},
    {"f32", "4, 3, 'H', 'W'", TO_NPY, "not one image"},
    {"i64", ANY_RGB, TO_NPY, "give a .npy file"},
    {"f32", ANY_RGB, TO_NPY " --mean 1,2", "--mean has 2 numbers"},
    {"f32", ANY_RGB, "truncate -s -16 x.png; " TO_NPY, "the PNG file is truncated"},
    {"f32", ANY_RGB, "LC_ALL=C sed -i s/3f/3g/ x.png; " TO_NPY, "damaged: IDAT: "},
};

START_TEST(an_image_that_cannot_be_taken_is_named) {
    write_identity(refusals[_i][0], refusals[_i][1]);
    write_png("x.png", &two_colours);
    expect_refusal(2, refusals[_i][2], refusals[_i][3]);
    test_assert_contains(complained, "x.png: input 'x': ");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, each_form_gives_its_values, 0, TEST_COUNT(forms));
    tcase_add_loop_test(tests, the_declared_shape_and_the_options_decide_the_tensor, 0,
                        TEST_COUNT(readings));
    tcase_add_test(tests, bytes_stay_bytes);
    tcase_add_loop_test(tests, an_output_image_reverses_the_input, 0, TEST_COUNT(round_trips));
    tcase_add_loop_test(tests, the_graph_decides_where_the_channels_are, 0, 4 * 4);
    tcase_add_test(tests, an_output_image_is_rounded_and_clamped);
    tcase_add_test(tests, alpha_is_carried_across_and_resized);
    tcase_add_loop_test(tests, a_png_is_turned_upright, 0, TEST_COUNT(upright));
    tcase_add_loop_test(tests, an_image_that_cannot_be_taken_is_named, 0, TEST_COUNT(refusals));
}

int main(void) {
    return test_main("images", add);
}
