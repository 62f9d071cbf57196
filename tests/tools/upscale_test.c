/* The bundled upscaler: its quality, and what deny rules do to it. */
#include "pictures.h"

#include <math.h>

#define UPSCALER " graphs/upscale.json --in graphs/photo.png" ON_CPU

/* Keys's kernel with a = -0.5, which is Pillow's bicubic filter. */
static double cubic(double distance) {
    double d = fabs(distance);
    return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? ((2.5 - 0.5 * d) * d - 4) * d + 2 : 0;
}

static uint8_t bicubic_sample(const picture *small, int x, int y, int channel) {
    double sum = 0, weights = 0;
    for (int row = y / 2 - 2; row <= y / 2 + 2; row++) {
        for (int column = x / 2 - 2; column <= x / 2 + 2; column++) {
            if (row < 0 || row >= small->height || column < 0 || column >= small->width)
                continue;
            double weight = cubic(y / 2.0 - 0.25 - row) * cubic(x / 2.0 - 0.25 - column);
            sum += weight * small->samples[(row * small->width + column) * 3 + channel];
            weights += weight;
        }
    }
    return (uint8_t)fmin(fmax(round(sum / weights), 0), 255);
}

static int sample_count(const picture *image) {
    return image->width * image->height * image->channels;
}

static double psnr(const picture *image, const picture *original) {
    ck_assert_int_eq(image->width, original->width);
    ck_assert_int_eq(sample_count(image), sample_count(original));
    double squares = 0;
    for (int i = 0; i < sample_count(image); i++)
        squares += pow(image->samples[i] - original->samples[i], 2);
    return 10 * log10(255.0 * 255.0 * sample_count(image) / squares);
}

START_TEST(it_beats_bicubic_enlargement) {
    shell(0, "graft run" UPSCALER " --out big.png");
    picture small = read_picture("graphs/photo.png"), big = read_picture("big.png");
    picture original = read_picture("graphs/photo_original.png");
    double network = psnr(&big, &original);
    for (int i = 0; i < sample_count(&big); i++)
        big.samples[i] = bicubic_sample(&small, i / 3 % big.width, i / 3 / big.width, i % 3);
    double bicubic = psnr(&big, &original);
    ck_assert_double_eq_tol(bicubic, 33.87, 0.05); /* what Pillow itself gives */
    ck_assert_double_ge(network, bicubic + 0.8);
    free(small.samples);
    free(big.samples);
    free(original.samples);
}
END_TEST

static void expect_convolutions(const char *last_backend) {
    static const char *const others[] = {"features", "refine1", "refine2", "refine3", "refine4"};
    const cJSON *report = printed_json();
    for (int i = 0; i < TEST_COUNT(others); i++)
        ck_assert_str_eq(text_member(find_item(report, "nodes", "name", others[i]), "backend"),
                         "cpu_simd");
    ck_assert_str_eq(text_member(find_item(report, "nodes", "name", "enlarge"), "backend"),
                     last_backend);
}

START_TEST(its_convolutions_run_on_cpu_simd) {
    shell(0, "graft explain --json" UPSCALER);
    expect_convolutions("cpu_simd");
}
END_TEST

START_TEST(denying_transposed_moves_one_node_and_keeps_the_picture) {
    shell(0, "graft explain --json --deny cpu_simd:conv:transposed" UPSCALER);
    expect_convolutions("cpu_ref");
    const cJSON *node = find_item(printed_json(), "nodes", "name", "enlarge");
    const cJSON *refusal = find_item(node, "refusals", "backend", "cpu_simd");
    ck_assert_str_eq(text_member(refusal, "cause"), "denied");
    ck_assert_str_eq(text_member(refusal, "attribute"), "transposed");
    test_assert_contains(text_member(refusal, "reason"), "transposed");

    shell(0, "graft run --out fast.png" UPSCALER);
    shell(0, "graft run --out slow.png --deny cpu_simd:conv:transposed" UPSCALER);
    picture fast = read_picture("fast.png"), slow = read_picture("slow.png");
    /* Sums in another order may round a sample in ten thousand the other way, which is 88 dB. */
    ck_assert_double_gt(psnr(&fast, &slow), 85);
    free(fast.samples);
    free(slow.samples);
}
END_TEST

START_TEST(denying_two_attributes_moves_only_a_node_with_both) {
    shell(0, "graft explain --json --deny cpu_simd:conv:transposed+groups" UPSCALER);
    expect_convolutions("cpu_simd");
    shell(0,
          "graft explain graphs/modconv.json --json --deny cpu_simd:conv:transposed+groups" ON_CPU);
    ck_assert_str_eq(text_member(find_item(printed_json(), "nodes", "name", "upsample"), "backend"),
                     "cpu_ref");
}
END_TEST

START_TEST(one_transparent_pixel_becomes_four) {
    write_png("x.png", &(png_file){.width = 1,
                                   .height = 1,
                                   .depth = 8,
                                   .colour_type = PNG_RGBA,
                                   .rows = BYTES("\x80\x80\x80\x21")});
    shell(0, "graft run graphs/upscale.json --in x.png --out y.png");
    picture big = read_picture("y.png");
    ck_assert(big.width == 2 && big.height == 2 && big.channels == 4);
    for (int i = 3; i < sample_count(&big); i += 4)
        ck_assert_int_eq(big.samples[i], 0x21);
    free(big.samples);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, it_beats_bicubic_enlargement);
    tcase_add_test(tests, its_convolutions_run_on_cpu_simd);
    tcase_add_test(tests, denying_transposed_moves_one_node_and_keeps_the_picture);
    tcase_add_test(tests, denying_two_attributes_moves_only_a_node_with_both);
    tcase_add_test(tests, one_transparent_pixel_becomes_four);
}

int main(void) {
    return test_main("upscale", add);
}
