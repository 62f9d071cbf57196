/* The command between two real ffmpegs. */
#include "user.h"

#include <stdio.h>

enum { SKIPPED = 77, FRAMES = 3, FRAME_BYTES = 128 * 96 * 3 };

#define FFMPEG "ffmpeg -v error -threads 1 "
#define UPSCALE " | graft run graphs/upscale.json --in - --out - | " FFMPEG
#define AS_RGB "-i - -f rawvideo -pix_fmt rgb24 "

/* The two streams differ by their subsampled colour alone. */
START_TEST(both_kinds_of_stream_pass_through) {
    shell(0, FFMPEG "-i graphs/photo.png -vf scale=64:48,loop=2:1,hue=h=n*90 -pix_fmt yuv420p "
                    "-c:v ffv1 in.mkv");
    shell(0, FFMPEG "-i in.mkv -f yuv4mpegpipe -" UPSCALE AS_RGB "y4m.rgb");
    ck_assert_str_eq(complained, "");
    shell(0, FFMPEG "-i in.mkv -f image2pipe -c:v png -" UPSCALE "-f image2pipe " AS_RGB "png.rgb");
    ck_assert_str_eq(complained, "");
    size_t sizes[2];
    unsigned char *y4m = (unsigned char *)test_read_file("y4m.rgb", &sizes[0]);
    unsigned char *png = (unsigned char *)test_read_file("png.rgb", &sizes[1]);
    ck_assert_uint_eq(sizes[0], (size_t)FRAMES * FRAME_BYTES);
    ck_assert_uint_eq(sizes[1], sizes[0]);
    double between_streams = 0, between_frames = 0;
    for (size_t i = 0; i < sizes[0]; i++) {
        between_streams += abs(y4m[i] - png[i]);
        between_frames += abs(y4m[i] - png[(i + FRAME_BYTES) % sizes[0]]);
    }
    ck_assert_double_lt(between_streams / (double)sizes[0], 3);
    ck_assert_double_gt(between_frames / (double)sizes[0], 10);
    free(y4m);
    free(png);
}
END_TEST

static bool has_ffmpeg(void) {
    const char *line = "ffmpeg -version >/dev/null 2>&1";
#ifdef _WIN32
    return host_shell(line) == 0;
#else
    return system(line) == 0; // NOLINT(cert-env33-c)
#endif
}

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, both_kinds_of_stream_pass_through);
}

int main(void) {
    if (!has_ffmpeg()) {
        puts("skipped: ffmpeg is not installed");
        return SKIPPED;
    }
    return test_main("ffmpeg", add);
}
