/* Image files as cameras and editors save them, damaged ones, and several in a row. */
#include "pictures.h"

/* The input has no ending: a file is known by its contents. */
#define RUN "graft run same.json --in x --out y.png"

enum { WIDTH = 48, HEIGHT = 32, PIXELS = WIDTH * HEIGHT };

/* A smooth picture, which no mirroring leaves the same. Its fourth channel is constant. */
static int level(int x, int y, int channel) {
    return (int[]){60 + 2 * x, 50 + 3 * y, 200 - x - y, 204}[channel];
}

static const uint8_t *scene(int channels) {
    static uint8_t samples[PIXELS * 4];
    for (int i = 0; i < PIXELS * channels; i++)
        samples[i] = level(i / channels % WIDTH, i / channels / WIDTH, i % channels);
    return samples;
}

/* `brightness` scales the colours, as black ink does. */
static void expect_scene(const char *path, int channels, double brightness, double tolerance) {
    picture found = read_picture(path);
    ck_assert(found.width == WIDTH && found.height == HEIGHT && found.depth == 8);
    ck_assert_int_eq(found.channels, channels);
    const uint8_t *wanted = scene(channels);
    for (int i = 0; i < PIXELS * channels; i++)
        ck_assert_double_eq_tol(found.samples[i], wanted[i] * brightness, tolerance);
    free(found.samples);
}

static void write_scene_jpeg(jpeg_file jpeg) {
    jpeg.width = WIDTH;
    jpeg.height = HEIGHT;
    jpeg.channels = jpeg.channels ? jpeg.channels : 3;
    jpeg.samples = scene(jpeg.channels);
    write_jpeg("x", &jpeg);
}

static void write_scene_webp(webp_file webp) {
    webp.width = WIDTH;
    webp.height = HEIGHT;
    webp.rgba = scene(4);
    write_webp("x", &webp);
}

static png_file scene_png(void) {
    return (png_file){WIDTH, HEIGHT, 8, PNG_RGB, .rows = {(const char *)scene(3), PIXELS * 3}};
}

/* Puts these bytes in place of the end marker. */
#define ENDING(bytes) "truncate -s -2 x; printf '" bytes "' >>x"

static const struct {
    jpeg_file jpeg;
    const char *edit;
} jpegs[] = {
    {{.channels = 3}, ":"},
    {{.channels = 1}, ":"},
    {{.progressive = true}, ":"},
    {{.arithmetic = true}, ":"},
    {{.restarts = true}, ":"},
    {{.stored = JCS_RGB}, ":"},
    {{.no_huffman_tables = true}, "! LC_ALL=C grep -qa \"$(printf '\\377\\304')\" x"},
    {{.channels = 4}, ":"},
    {{.channels = 4, .no_adobe_marker = true}, "! grep -qa Adobe x"},
    {{.channels = 4, .stored = JCS_YCCK}, ":"},
    {{.channels = 3}, ENDING("left over by a camera \\377\\0 and more\\377\\331")},
    {{.channels = 3}, ENDING("an unknown marker \\377\\2\\377\\331")},
    {{.channels = 3}, ENDING("")},
    {{.channels = 3}, "{ head -c 20 x; printf stray; tail -c +21 x; } >z; mv z x"},
    {{.channels = 3}, "cp x z; { printf 'a trailer with a preview'; cat z; } >>x"},
    {{.markers = {BYTES("\xe1"
                        "Exif\0\0MM\0*\xff\xff\xff\xff")}},
     ":"},
    {{.markers = {BYTES("\xe1"
                        "Exif\0\0" EXIF("\1")),
                  BYTES("\xe1"
                        "Exif\0\0" EXIF("\6"))}},
     ":"},
    {{.markers = {BYTES("\xe1"
                        "Exif\0\0" EXIF("\x09"))}},
     ":"},
    {{.profile = BYTES("no profile at all")}, ":"},
};

START_TEST(each_jpeg_opens) {
    int channels = jpegs[_i].jpeg.channels;
    write_identity("f32", ANY_RGB);
    write_scene_jpeg(jpegs[_i].jpeg);
    shell(0, "%s && " RUN, jpegs[_i].edit);
    ck_assert_str_eq(complained, "");
    expect_scene("y.png", channels == 1 ? 1 : 3, channels == 4 ? 0.8 : 1, 3.5);
}
END_TEST

static const webp_file webps[] = {{.lossy = false}, {.lossy = true}, {.frames = 1}};

START_TEST(each_webp_opens) {
    write_identity("f32", ANY_RGB);
    write_scene_webp(webps[_i]);
    shell(0, RUN);
    expect_scene("y.png", 4, 1, webps[_i].lossy ? 6.5 : 0.5);
}
END_TEST

START_TEST(jpeg_and_webp_are_written) {
    write_identity("f32", ANY_RGB);
    write_scene_webp((webp_file){0});
    shell(0, "graft run same.json --in x --out y.webp");
    expect_scene("y.webp", 4, 1, 0.5);
    expect_refusal(2, "graft run same.json --in x --out y.jpg", "cannot hold the image's alpha");
    png_file png = scene_png();
    write_png("x", &png);
    shell(0, "graft run same.json --in x --out y.jpg");
    expect_scene("y.jpg", 3, 1, 3.5);
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_GREY_ALPHA, "a\xff")});
    shell(0, "graft run same.json --in x --out y.jpg");
    expect_picture("y.jpg", 1, 1, 1, "a");
    static const char row[16384];
    write_png("x", &(png_file){sizeof row, 1, 8, PNG_GREY, .rows = {row, sizeof row}});
    expect_refusal(2, "graft run same.json --in x --out y.webp", "sides end at 16383");
}
END_TEST

static const char *const endings[] = {"png", "jpg", "webp"};

START_TEST(a_full_disk_is_named) {
    shell(2,
          "echo old >y.%s; ulimit -f 8; graft run graphs/upscale.json --in graphs/photo.png --out "
          "y.%s" ON_CPU,
          endings[_i], endings[_i]);
    test_assert_contains(complained, "cannot write: File too large");
    shell(0, "grep -x old y.%s", endings[_i]);
}
END_TEST

/* Under orientations 1 to 8, the stored corners that show at top left and at top right: 0 and 1 are
 * the top ones, and 2 and 3 the bottom ones. */
static const int corners[8][2] = {{0, 1}, {1, 0}, {3, 2}, {2, 3}, {0, 2}, {2, 0}, {3, 1}, {1, 3}};

START_TEST(jpeg_and_webp_are_turned_upright) {
    char marker[] = "\xe1"
                    "Exif\0\0" EXIF("?");
    int turn = _i % 8;
    *(char *)memchr(marker, '?', sizeof marker) = (char)(turn + 1);
    size_t skipped = _i % 2 ? 1 : 7; /* WebP files come with the prefix and without */
    write_identity("f32", ANY_RGB);
    if (_i < 8)
        write_scene_jpeg((jpeg_file){.markers = {BYTES("\xe1"
                                                       "Exif\0\0MM\0*\0\0\0\x08\0\0\0\0\0\0"),
                                                 BYTES(marker)}});
    else
        write_scene_webp((webp_file){.exif = {marker + skipped, sizeof marker - 1 - skipped}});
    shell(0, RUN);
    picture found = read_picture("y.png");
    ck_assert_int_eq(found.width, turn < 4 ? WIDTH : HEIGHT);
    for (int i = 0; i < 2 * 3; i++) {
        int corner = corners[turn][i / 3];
        int wanted = level(corner % 2 * (WIDTH - 1), corner / 2 * (HEIGHT - 1), i % 3);
        int x = i / 3 * (found.width - 1);
        ck_assert_int_le(abs(found.samples[x * found.channels + i % 3] - wanted), 3);
    }
    free(found.samples);
}
END_TEST

enum { SAMPLE_FILES = 7 };

static void write_sample_file(int index) {
    write_identity("f32", ANY_RGB);
    png_file png = scene_png();
    if (index == 0)
        write_png("x", &png);
    else if (index < 3)
        write_scene_webp(webps[index - 1]);
    else
        write_scene_jpeg((jpeg_file){
            .progressive = index == 4, .arithmetic = index == 5, .restarts = index == 6});
}

START_TEST(a_truncated_file_is_refused) {
    write_sample_file(_i);
    size_t size = 0;
    char *whole = test_read_file("x", &size);
    for (size_t kept = size - 8; kept > 12; kept = kept * 2 / 3) {
        write_bytes("x", whole, kept);
        expect_refusal(2, RUN, "file is truncated");
    }
    free(whole);
}
END_TEST

/* Whole scans are missing, so no scan is damaged. */
START_TEST(a_progressive_jpeg_needs_its_last_scan) {
    write_sample_file(4);
    size_t size = 0;
    char *whole = test_read_file("x", &size);
    for (size -= 2; memcmp(whole + size, "\xff\xda", 2) != 0;)
        size--;
    write_bytes("x", whole, size);
    expect_refusal(2, RUN, "the JPEG file is truncated");
    free(whole);
}
END_TEST

START_TEST(several_pictures_are_refused) {
    write_sample_file(_i);
    expect_refusal(
        2, "for i in $(seq 60); do cat x; done | graft run same.json --in /dev/stdin --out y.png",
        "more than one picture");
    expect_refusal(2, "cp x z; { head -c 99 /dev/zero; cat z; } >>x; " RUN,
                   "more than one picture");
    expect_refusal(2, "cat z graphs/photo.png >x; " RUN, "more than one picture");
    shell(0, "test ! -e y.png; { cat z; head -c 99 /dev/zero; echo other data; } >x; " RUN);
}
END_TEST

START_TEST(frames_without_end_markers_are_several_pictures) {
    write_sample_file(3);
    expect_refusal(2, "head -c -2 x >z; cat z z >x; " RUN, "more than one picture");
}
END_TEST

START_TEST(an_animation_is_refused) {
    write_identity("f32", ANY_RGB);
    write_scene_webp((webp_file){.frames = 3});
    expect_refusal(2, RUN, "an animation of 3 frames");
    write_png("x",
              &(png_file){PNG(1, 1, 8, PNG_GREY, "a"), .before = {BYTES("acTL\0\0\0\2\0\0\0\0")}});
    expect_refusal(2, RUN, "an animation of 2 frames");
}
END_TEST

/* Phones append a gain map or a depth map, here of 2048 bytes, and list it in one of these ways. */
static const byte_string attachment_lists[] = {
    BYTES("\xe2"
          "MPF\0MM\0*\0\0\0\x08\0\1\xb0\2\0\7\0\0\0\x20\0\0\0\x1a\0\0\0\0"
          "\0\3\0\0\0\0\4\0\0\0\0\0\0\0\0\0"
          "\0\0\0\0\0\0\x08\0\0\0\4\0\0\0\0\0"),
    BYTES("\xe1"
          "http://ns.adobe.com/xap/1.0/\0<Container:Item Item:Length=\"2048\"/>")};

START_TEST(a_photo_with_attachments_is_one_picture) {
    write_identity("f32", ANY_RGB);
    write_jpeg("map", &(jpeg_file){1, 1, 1, .samples = scene(1)});
    write_scene_jpeg((jpeg_file){.markers = {attachment_lists[_i]}});
    shell(0, "{ head -c -2 map; yes; } | head -c 2048 >>x; " RUN);
    expect_scene("y.png", 3, 1, 3.5);
    expect_refusal(2, "cat x x >z; mv z x; " RUN, "more than one picture");
}
END_TEST

static void write_jpeg_that_claims(const char *height_and_width, bool progressive) {
    write_scene_jpeg((jpeg_file){.progressive = progressive});
    size_t size = 0, at = 0;
    char *bytes = test_read_file("x", &size);
    while (memcmp(bytes + at, progressive ? "\xff\xc2" : "\xff\xc0", 2) != 0)
        at++;
    memcpy(bytes + at + 5, height_and_width, 4);
    write_bytes("x", bytes, size);
    free(bytes);
}

START_TEST(a_size_that_the_data_does_not_fit_is_refused) {
    write_identity("f32", ANY_RGB);
    write_png("x", &(png_file){PNG(60000, 60000, 8, PNG_GREY, "")});
    expect_refusal(2, RUN, "60000x60000, past the limit");
    write_png("x", &(png_file){PNG(9000, 9000, 8, PNG_GREY, "")});
    expect_refusal(2, RUN, "the PNG file is damaged: Not enough image data");
    for (int progressive = 0; progressive < 2; progressive++) {
        write_jpeg_that_claims("\xea\x60\xea\x60", progressive);
        expect_refusal(2, RUN, "60000x60000, past the limit");
        write_jpeg_that_claims("\x10\1\x10\1", progressive);
        expect_refusal(2, RUN, "premature end of data");
    }
    byte_string webp = BYTES("RIFF\x12\0\0\0WEBPVP8L\6\0\0\0\x2f\xff\xff\xff\x0f\0");
    write_bytes("x", webp.data, webp.size);
    expect_refusal(2, RUN, "16384x16384, past the limit");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, each_jpeg_opens, 0, TEST_COUNT(jpegs));
    tcase_add_loop_test(tests, each_webp_opens, 0, TEST_COUNT(webps));
    tcase_add_test(tests, jpeg_and_webp_are_written);
    tcase_add_loop_test(tests, a_full_disk_is_named, 0, TEST_COUNT(endings));
    tcase_add_loop_test(tests, jpeg_and_webp_are_turned_upright, 0, 2 * TEST_COUNT(corners));
    tcase_add_loop_test(tests, a_truncated_file_is_refused, 0, SAMPLE_FILES);
    tcase_add_test(tests, a_progressive_jpeg_needs_its_last_scan);
    tcase_add_loop_test(tests, several_pictures_are_refused, 0, SAMPLE_FILES);
    tcase_add_test(tests, frames_without_end_markers_are_several_pictures);
    tcase_add_test(tests, an_animation_is_refused);
    tcase_add_loop_test(tests, a_photo_with_attachments_is_one_picture, 0,
                        TEST_COUNT(attachment_lists));
    tcase_add_test(tests, a_size_that_the_data_does_not_fit_is_refused);
}

int main(void) {
    return test_main("formats", add);
}
