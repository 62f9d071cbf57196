/* A picture comes back looking the same: its colour space, its depth and its edges. */
#include "pictures.h"

#include <lcms2.h>
#include <math.h>

static const char *const names[] = {"y.png", "y.jpg", "y.webp"};
enum { FORMATS = TEST_COUNT(names) };

/* Closes the profile. Its bytes last until the next call. */
static byte_string save(cmsHPROFILE profile) {
    static char bytes[4096];
    cmsUInt32Number size = 0;
    ck_assert(cmsSaveProfileToMem(profile, NULL, &size) && size < sizeof bytes / 2);
    ck_assert(cmsSaveProfileToMem(profile, bytes, &size));
    cmsCloseProfile(profile);
    return (byte_string){bytes, size};
}

/* With ProPhoto's primaries, or grey. */
static byte_string make_profile(bool is_grey, double gamma) {
    cmsToneCurve *curve = cmsBuildGamma(NULL, gamma);
    cmsCIExyYTRIPLE primaries = {{0.7347, 0.2653, 1}, {0.1596, 0.8404, 1}, {0.0366, 0.0001, 1}};
    cmsHPROFILE profile = is_grey ? cmsCreateGrayProfile(cmsD50_xyY(), curve)
                                  : cmsCreateRGBProfile(cmsD50_xyY(), &primaries,
                                                        (cmsToneCurve *[]){curve, curve, curve});
    cmsFreeToneCurve(curve);
    return save(profile);
}

/* What the file's profile makes of these samples. It must be one for the file's channels. */
static cmsCIExyY shown(const char *path, int channels, const double *samples) {
    picture found = read_picture(path);
    free(found.samples);
    ck_assert_int_eq(found.channels, channels);
    cmsHPROFILE own = cmsOpenProfileFromMem(found.profile, found.profile_size);
    ck_assert(own && cmsGetColorSpace(own) == (channels == 1 ? cmsSigGrayData : cmsSigRgbData));
    cmsHPROFILE xyz = cmsCreateXYZProfile();
    cmsHTRANSFORM transform =
        cmsCreateTransform(own, channels == 1 ? TYPE_GRAY_DBL : TYPE_RGB_DBL, xyz, TYPE_XYZ_DBL,
                           INTENT_RELATIVE_COLORIMETRIC, 0);
    cmsCIEXYZ light;
    cmsDoTransform(transform, samples, &light, 1);
    cmsDeleteTransform(transform);
    cmsCloseProfile(own);
    cmsCloseProfile(xyz);
    cmsCIExyY colour;
    cmsXYZ2xyY(&colour, &light);
    return colour;
}

static void expect_gamma(const char *path, int channels, double gamma) {
    ck_assert_double_eq_tol(shown(path, channels, (double[]){.4, .4, .4}).Y, pow(.4, gamma), 1e-3);
}

START_TEST(a_profile_is_kept_from_any_format_to_any) {
    byte_string profile = make_profile(false, 1.8);
    const uint8_t *rgba = (const uint8_t *)"abc\xff";
    if (_i / FORMATS == 0)
        write_png("x", &(png_file){PNG(1, 1, 8, PNG_RGB, "abc"), .profile = profile});
    else if (_i / FORMATS == 1)
        write_jpeg("x", &(jpeg_file){1, 1, 3, rgba, .profile = profile});
    else
        write_webp("x", &(webp_file){1, 1, .rgba = rgba, .profile = profile});
    write_identity("f32", ANY_RGB);
    shell(0, "graft run same.json --in x --out %s", names[_i % FORMATS]);
    picture found = read_picture(names[_i % FORMATS]);
    ck_assert_uint_eq(found.profile_size, profile.size);
    ck_assert_mem_eq(found.profile, profile.data, profile.size);
    for (int i = 0; i < 3; i++)
        ck_assert_int_le(abs(found.samples[i] - rgba[i]), 1);
    free(found.samples);
}
END_TEST

START_TEST(a_padded_profile_is_kept) {
    byte_string profile = make_profile(false, 1.8);
    profile.size += 5;
    write_jpeg("x", &(jpeg_file){1, 1, 3, (const uint8_t *)"abc", .profile = profile});
    write_identity("f32", ANY_RGB);
    shell(0, "graft run same.json --in x --out y.png");
    expect_gamma("y.png", 3, 1.8);
}
END_TEST

/* A gamma of 1, and ProPhoto's chromaticities: red's x is 0.7347. */
#define LINEAR BYTES("gAMA\0\1\x86\xa0")
#define WIDE                                                                                       \
    BYTES("cHRM\0\0\x87\x0a\0\0\x8c\x0a\0\1\x1e\xfe\0\0\x67\xa2\0\0\x3e\x58\0\1\x48\x48\0\0\x0e"   \
          "\x4c\0\0\0\x0a")

START_TEST(gamma_and_chromaticities_are_kept) {
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_RGB, "abc"), .before = {LINEAR, WIDE}});
    write_identity("f32", ANY_RGB);
    shell(0, "for y in y.png y.jpg y.webp; do graft run same.json --in x --out $y || exit; done");
    picture found = read_picture("y.png");
    ck_assert_mem_eq(found.samples, "abc", 3);
    ck_assert_double_eq_tol(found.gamma, 1, 1e-6);
    ck_assert_double_eq_tol(found.red_x, 0.7347, 1e-6);
    free(found.samples);
    for (int i = 1; i < FORMATS; i++) {
        expect_gamma(names[i], 3, 1);
        ck_assert_double_eq_tol(shown(names[i], 3, (double[]){1, 0, 0}).x, 0.7347, 1e-3);
    }
}
END_TEST

START_TEST(other_marks_are_kept_and_none_is_made_up) {
    write_identity("f32", ANY_RGB);
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_RGB, "abc"),
                               .before = {BYTES("sRGB\1"), BYTES("cICP\x09\x10\0\1")}});
    shell(0, "graft run same.json --in x --out y.png && grep -a sRGB y.png && grep -a cICP y.png");
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_RGB, "abc")});
    shell(0, "for y in y.png y.jpg y.webp; do graft run same.json --in x --out $y || exit; done; "
             "! grep -aE 'ICC|iCCP|sRGB|gAMA|cHRM|cICP' y.*");
}
END_TEST

START_TEST(a_profile_follows_the_outputs_channels) {
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_GREY, "a"), .profile = make_profile(true, 1.4)});
    write_identity("f32", ANY_RGB);
    shell(0, "graft run same.json --in x --out %s", names[_i]);
    int grey = strstr(names[_i], "webp") ? 3 : 1;
    expect_gamma(names[_i], grey, 1.4);
    shell(0, "graft run same.json --in x --mean 0,.1,.2 --out %s", names[_i]);
    expect_gamma(names[_i], 3, 1.4);
    write_png("x", &(png_file){PNG(1, 1, 8, PNG_RGB, "abc"), .profile = make_profile(false, 1.8)});
    write_identity("f32", "'H', 'W'");
    shell(0, "graft run same.json --in x --out %s", names[_i]);
    expect_gamma(names[_i], grey, 1.8);
}
END_TEST

/* Every ink is a neutral one, so cyan alone prints a lightness of 50. */
static cmsInt32Number print(const cmsUInt16Number inks[], cmsUInt16Number lab[], void *unused) {
    (void)unused;
    double lightness = 100;
    for (int i = 0; i < 4; i++)
        lightness *= 1 - inks[i] / 65535.0 / 2;
    cmsFloat2LabEncoded(lab, &(cmsCIELab){lightness, 0, 0});
    return TRUE;
}

static byte_string make_printer_profile(void) {
    cmsHPROFILE profile = cmsCreateProfilePlaceholder(NULL);
    cmsSetProfileVersion(profile, 2.1);
    cmsSetDeviceClass(profile, cmsSigOutputClass);
    cmsSetColorSpace(profile, cmsSigCmykData);
    cmsSetPCS(profile, cmsSigLabData);
    cmsPipeline *steps = cmsPipelineAlloc(NULL, 4, 3);
    cmsStage *table = cmsStageAllocCLut16bit(NULL, 2, 4, 3, NULL);
    ck_assert(cmsStageSampleCLut16bit(table, print, NULL, 0) &&
              cmsPipelineInsertStage(steps, cmsAT_END, table) &&
              cmsWriteTag(profile, cmsSigAToB0Tag, steps));
    cmsPipelineFree(steps);
    return save(profile);
}

START_TEST(a_cmyk_profile_is_applied_and_not_kept) {
    uint8_t inks[16][4];
    memset(inks, 0xff, sizeof inks);
    for (int i = 8; i < 16; i++)
        inks[i][0] = 0;
    write_jpeg("x", &(jpeg_file){16, 1, 4, (uint8_t *)inks, .profile = make_printer_profile()});
    write_identity("f32", ANY_RGB);
    shell(0, "graft run same.json --in x --out y.png");
    picture found = read_picture("y.png");
    ck_assert(found.channels == 3 && !found.profile_size);
    for (int i = 0; i < 16 * 3; i++)
        ck_assert_int_le(abs(found.samples[i] - (i < 8 * 3 ? 255 : 119)), 2);
    free(found.samples);
}
END_TEST

static const png_file deep[] = {
    {PNG(3, 1, 16, PNG_GREY, "\x80\0\x80\1\x80\2")},
    {PNG(2, 1, 16, PNG_GREY_ALPHA, "\x80\1\0\3\xff\xfe\0\0")},
    {PNG(1, 1, 16, PNG_RGB, "\0\1\x80\1\xff\xfe")},
    {PNG(1, 1, 16, PNG_RGBA, "\0\1\x80\1\xff\xfe\x12\x34")},
};

START_TEST(sixteen_bits_come_back) {
    write_png("x", &deep[_i]);
    write_identity("f32", ANY_RGB);
    shell(0, "graft run same.json --in x --out y.png");
    picture found = read_picture("y.png");
    ck_assert(found.depth == 16 && found.channels == _i + 1);
    ck_assert_mem_eq(found.samples, deep[_i].rows.data, deep[_i].rows.size);
    free(found.samples);
}
END_TEST

enum { SIDE = 12 };

/* A pale disc. What is transparent is black, or holds noise. */
static png_file sprite(bool noisy) {
    static char rgba[SIDE * SIDE][4];
    for (int i = 0; i < SIDE * SIDE; i++) {
        int x = i % SIDE - 5, y = i / SIDE - 6;
        char noise = (char)(noisy * i * 37);
        memcpy(rgba[i], x * x + y * y < 10 ? "\xff\xe6\x78\xff" : (char[]){noise, 0, noise, 0}, 4);
    }
    return (png_file){SIDE, SIDE, 8, PNG_RGBA, .rows = {(char *)rgba, sizeof rgba}};
}

START_TEST(a_sprite_gets_no_fringe) {
    png_file png = sprite(_i % 2);
    write_png("x", &png);
    write_graph(
        "grow.json",
        "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, %d, 'H', 'W']}],"
        "'nodes': [{'op': 'resize', 'inputs': ['x'], 'outputs': ['y'],"
        "           'attrs': {'mode': 'linear', 'scales': [1, 1, 2, 2]}}], 'outputs': ['y']",
        3 + _i / 2);
    shell(0, "graft run grow.json --in x --out y.png");
    picture found = read_picture("y.png");
    ck_assert(found.width == 2 * SIDE && found.channels == 4);
    int soft = 0;
    for (int i = 0; i < 4 * SIDE * SIDE; i++) {
        const uint8_t *pixel = found.samples + 4 * i;
        ck_assert(!pixel[3] || memcmp(pixel, "\xff\xe6\x78", 3) == 0);
        soft += pixel[3] % 255 != 0;
    }
    ck_assert_int_gt(soft, SIDE);
    free(found.samples);
}
END_TEST

START_TEST(hidden_colours_come_back_at_the_same_size) {
    png_file png = sprite(true);
    write_png("x", &png);
    write_identity("f32", _i ? "'H', 'W', 4" : ANY_RGB);
    shell(0, "graft run same.json --in x --out y.png");
    expect_picture("y.png", SIDE, SIDE, 4, png.rows.data);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, a_profile_is_kept_from_any_format_to_any, 0, FORMATS * FORMATS);
    tcase_add_test(tests, a_padded_profile_is_kept);
    tcase_add_test(tests, gamma_and_chromaticities_are_kept);
    tcase_add_test(tests, other_marks_are_kept_and_none_is_made_up);
    tcase_add_loop_test(tests, a_profile_follows_the_outputs_channels, 0, FORMATS);
    tcase_add_test(tests, a_cmyk_profile_is_applied_and_not_kept);
    tcase_add_loop_test(tests, sixteen_bits_come_back, 0, TEST_COUNT(deep));
    tcase_add_loop_test(tests, a_sprite_gets_no_fringe, 0, 4);
    tcase_add_loop_test(tests, hidden_colours_come_back_at_the_same_size, 0, 2);
}

int main(void) {
    return test_main("colour", add);
}
