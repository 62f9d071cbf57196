/* Streams of frames, and folders. */
#include "pictures.h"

#define GREY_VIDEO "YUV4MPEG2 W2 H1 Cmono F30000:1001 A1:1 XCOLORRANGE=FULL\n"
#define SUM "graft run sum.json --state before=total "

static void write_text(const char *path, const char *text) {
    write_bytes(path, text, strlen(text));
}

/* Adds each frame to those before it. */
static void write_accumulator(void) {
    write_graph("sum.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 1, 'H', 'W']},"
                "           {'name': 'before', 'dtype': 'f32', 'shape': [1, 1, 'H', 'W']}],"
                "'nodes': [{'op': 'add', 'inputs': ['before', 'x'], 'outputs': ['total']},"
                "          {'op': 'identity', 'inputs': ['total'], 'outputs': ['y']}],"
                "'outputs': ['y', 'total']");
    write_png("a.png", &(png_file){PNG(2, 1, 8, PNG_GREY, "\1\2")});
    write_png("b.png", &(png_file){PNG(2, 1, 8, PNG_GREY, "\x10\x20")});
    write_text("x.y4m", GREY_VIDEO "FRAME\n\1\2FRAME Ip\n\x10\x20");
}

START_TEST(state_goes_from_frame_to_frame) {
    write_accumulator();
    shell(0, "cat x.y4m | " SUM "--in - --out -");
    ck_assert_str_eq(printed, GREY_VIDEO "FRAME\n\1\2FRAME\n\x11\x22");
    ck_assert_str_eq(complained, "");
    shell(0, SUM "--in x.y4m --out y.npy --out total=t.png --range 0,255");
    expect_floats("y.npy", "(2, 1, 1, 1, 2)", (float[]){1, 2, 17, 34}, 4);
    expect_picture("t.png", 2, 1, 1, "\x11\x22");
    shell(0,
          SUM "--in a.png --out - >first.png && cat a.png b.png | " SUM "--in - --out - >both && "
              "tail -c +$(($(wc -c <first.png) + 1)) both >second.png");
    expect_picture("first.png", 2, 1, 1, "\1\2");
    expect_picture("second.png", 2, 1, 1, "\x11\x22");
}
END_TEST

START_TEST(colour_survives_each_layout) {
    static const char *const videos[] = {
        "YUV4MPEG2 W3 H3 C420mpeg2\nFRAME\nabcdefghi\x70\x80\x90\x78\x88\x70\x80\x90",
        "YUV4MPEG2 W3 H1 C422\nFRAME\nabc\x70\x80\x90\x78",
        "YUV4MPEG2 W5 H1 C411\nFRAME\nabcde\x70\x80\x90\x78",
        "YUV4MPEG2 W1 H1 C444p10\nFRAME\n\x21\2\xf1\1\x33\2"};
    write_identity("f32", ANY_RGB);
    write_text("x.y4m", videos[_i]);
    shell(0, "graft run same.json --in x.y4m --out y.y4m && cmp x.y4m y.y4m");
}
END_TEST

START_TEST(red_is_red) {
    write_identity("f32", ANY_RGB);
    write_text("x.y4m", "YUV4MPEG2 W1 H1\nFRAME\n\x51\x5a\xf0");
    shell(0, "graft run same.json --in - --out y.png <x.y4m");
    expect_picture("y.png", 1, 1, 3, "\xfe\0\0");
}
END_TEST

START_TEST(a_bad_video_is_refused_and_leaves_no_file) {
    static const char *const cases[][2] = {
        {"head -c -1 x.y4m", "frame 2: the Y4M video is truncated"},
        {"cat x.y4m; echo more", "frame 3: the Y4M video is damaged"},
        {"head -n 1 x.y4m", "has no frames"},
        {"echo YUV4MPEG2 W2", "no width or height"},
        {"echo YUV4MPEG2 W2 H2 C444alpha", "'444alpha' is not supported"},
        {"echo YUV4MPEG2 W99999 H99999", "past the limit"},
        {"cat a.png; head -c -1 b.png", "frame 2: the PNG file is truncated"},
        {"cat a.png graphs/photo.png", "the state cannot be carried"},
        {"true", "an empty file, not a Y4M or PNG stream"}};
    write_accumulator();
    shell(2, "(%s) | " SUM "--in - --out y.y4m", cases[_i][0]);
    test_assert_contains(complained, cases[_i][1]);
    shell(1, "test -e y.y4m");
}
END_TEST

START_TEST(many_frames_do_not_go_into_one_picture) {
    write_accumulator();
    expect_refusal(2, SUM "--in x.y4m --out y.png", "more than one picture");
}
END_TEST

START_TEST(a_folder_gives_a_folder_and_bad_files_are_skipped) {
    write_accumulator();
    shell(0, "mkdir in && cp a.png in && cp b.png in/c.png && cp graphs/photo.png 'in/d e.png' && "
             "head -c 40 a.png >in/b.png && echo >in/.hidden");
    expect_refusal(2, SUM "--in in --out new/out", "skipped in/b.png");
    test_assert_contains(complained, "skipped 1 of 4 files");
    expect_picture("new/out/c.png", 2, 1, 1, "\x10\x20");
    shell(0, "rm in/b.png && " SUM "--in in/ --out new/out && ls -A new/out");
    ck_assert_str_eq(printed, "a.png\nc.png\nd e.png\n");
}
END_TEST

START_TEST(a_result_that_is_no_picture_goes_to_npy) {
    write_accumulator();
    write_graph("flat.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 2]}],"
                             "'nodes': [{'op': 'reshape', 'inputs': ['x'], 'outputs': ['y'],"
                             "           'attrs': {'shape': [2]}}], 'outputs': ['y']");
    shell(0, "mkdir in && cp a.png in && graft run flat.json --in in --out out --range 0,255");
    expect_floats("out/a.png.npy", "(2,)", (float[]){1, 2}, 2);
}
END_TEST

START_TEST(no_input_is_overwritten) {
    write_accumulator();
    shell(0, "mkdir in out && cp a.png b.png in");
    expect_refusal(2, SUM "--in in --out out/../in/", "would overwrite the inputs");
    expect_refusal(2, SUM "--in in --out y.png", "needs a folder out");
#ifndef _WIN32
    expect_refusal(2, "ln -s ../in/b.png out/a.png && " SUM "--in in --out out",
                   "overwrite an input");
#endif
    shell(0, "cmp a.png in/a.png && cmp b.png in/b.png");
}
END_TEST

#ifndef _WIN32
/* The pipe stays open, so the command is in the middle of its video when the signal comes. */
START_TEST(an_interrupted_video_leaves_no_file) {
    write_accumulator();
    shell(0,
          "mkdir out && mkfifo frames results || exit; "
          "env --default-signal=INT " SUM "--in - --out y=out/y.y4m --out x=- <frames >results & "
          "exec 3>frames 4<results; cat x.y4m >&3; head -c 1 <&4 >first; kill -INT $!; wait $!; "
          "echo $? $(cat first) $(ls -A out)");
    ck_assert_str_eq(printed, "130 Y\n");
}
END_TEST
#endif

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, state_goes_from_frame_to_frame);
    tcase_add_loop_test(tests, colour_survives_each_layout, 0, 4);
    tcase_add_test(tests, red_is_red);
    tcase_add_loop_test(tests, a_bad_video_is_refused_and_leaves_no_file, 0, 9);
    tcase_add_test(tests, many_frames_do_not_go_into_one_picture);
    tcase_add_test(tests, a_folder_gives_a_folder_and_bad_files_are_skipped);
    tcase_add_test(tests, a_result_that_is_no_picture_goes_to_npy);
    tcase_add_test(tests, no_input_is_overwritten);
#ifndef _WIN32
    tcase_add_test(tests, an_interrupted_video_leaves_no_file);
#endif
}

int main(void) {
    return test_main("video", add);
}
