/* WAV files, block by block. */
#include "user.h"

#include <math.h>
#include <stdio.h>

enum { INTEGERS = 1, FLOATS = 3, RATE = 22050, HEADER_BYTES = 44 };

static void write_wav(const char *path, uint32_t type, uint32_t bits, uint32_t channels,
                      const void *data, size_t size) {
    uint32_t stride = channels * bits / 8;
    uint32_t header[] = {0,
                         (uint32_t)size + HEADER_BYTES - 8,
                         0,
                         0,
                         16,
                         type | channels << 16,
                         RATE,
                         RATE * stride,
                         stride | bits << 16,
                         0,
                         (uint32_t)size};
    memcpy(header, "RIFF", 4);
    memcpy(header + 2, "WAVEfmt ", 8);
    memcpy(header + 9, "data", 4);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(header, HEADER_BYTES, 1, file) && fwrite(data, size, 1, file));
    ck_assert_int_eq(fclose(file), 0);
}

/* y.wav must have the format of x.wav, and end with `size` bytes of samples, which are returned. */
static void *read_result(size_t size) {
    size_t length = 0;
    char *source = test_read_file("x.wav", NULL), *file = test_read_file("y.wav", &length);
    ck_assert_mem_eq(file + 20, source + 20, 16);
    ck_assert_uint_ge(length, size + HEADER_BYTES);
    ck_assert_mem_eq(file + length - size - 8, "data", 4);
    free(source);
    return memmove(file, file + length - size, size);
}

static void expect_result(const void *samples, size_t size) {
    void *found = read_result(size);
    ck_assert_int_eq(memcmp(found, samples, size), 0);
    free(found);
}

START_TEST(each_sample_format_comes_back_unchanged) {
    static const char *const shapes[] = {"1, 1, 7", "'B', 2, 5", "1, 4, 2", "'T'", "'B', 'T', 1"};
    unsigned char bytes[2 * 12 * 24];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i * 73 + i / 5);
    write_identity("f32", shapes[_i]);
    for (uint32_t bits = 8; bits <= 32; bits += 8) {
        for (size_t i = 0; bits == 32 && i < sizeof bytes; i += 4)
            bytes[i] = 0; /* f32 holds 24 bits */
        write_wav("x.wav", INTEGERS, bits, 2, bytes, sizeof bytes);
        shell(0, "graft run same.json --in x.wav --out y.wav");
        ck_assert_str_eq(complained, "");
        expect_result(bytes, sizeof bytes);
    }
}
END_TEST

/* Each block of three samples is added to those before it. */
static void write_echo(void) {
    write_graph("echo.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 3]},"
                             "           {'name': 'h', 'dtype': 'f32', 'shape': [1, 3]}],"
                             "'nodes': [{'op': 'add', 'inputs': ['h', 'x'], 'outputs': ['y']},"
                             "          {'op': 'identity', 'inputs': ['y'], 'outputs': ['next']}],"
                             "'outputs': ['y', 'next']");
}

#define ECHO "graft run echo.json --state h=next --in x.wav "

START_TEST(each_channel_has_its_own_state) {
    write_echo();
    int16_t samples[] = {1, -10, 2, -20, 3, -30, 4, -40, 5, -50, 6, -60, 7, -70};
    int16_t sums[] = {1, -10, 2, -20, 3, -30, 5, -50, 7, -70, 9, -90, 12, -120};
    write_wav("x.wav", INTEGERS, 16, 2, samples, sizeof samples);
    shell(0, ECHO "--out y.wav");
    expect_result(sums, sizeof sums);
    expect_refusal(2, ECHO "--out y.wav --out next=h.npy", "a state of its own");
    shell(0, "mkdir in && cp x.wav in/a.wav && cp x.wav in/b.wav && "
             "graft run echo.json --state h=next --in in --out out && "
             "cmp y.wav out/a.wav && cmp y.wav out/b.wav");
}
END_TEST

START_TEST(tensors_are_stacked_and_state_is_saved) {
    write_echo();
    write_wav("x.wav", FLOATS, 32, 1, (float[]){1, 2, 3, 4}, 4 * sizeof(float));
    shell(0, ECHO "--out y.npy --out next=h.npy");
    expect_floats("y.npy", "(2, 1, 3)", (float[]){1, 2, 3, 5, 2, 3}, 6);
    expect_floats("h.npy", "(1, 3)", (float[]){5, 2, 3}, 3);
    shell(0, ECHO "--in h=h.npy --out y.wav");
    test_assert_contains(complained, "4 samples are past full scale");
    expect_result((float[]){6, 4, 6, 10}, 4 * sizeof(float));
}
END_TEST

START_TEST(clipping_is_reported) {
    write_echo();
    write_wav("x.wav", INTEGERS, 16, 1, (int16_t[]){30000, -30000, 1, 30000, -30000, 1}, 12);
    shell(0, ECHO "--out y.wav");
    test_assert_contains(complained, "2 samples were clipped; the peak is +5.3 dBFS");
    expect_result((int16_t[]){30000, -30000, 1, 32767, -32768, 2}, 12);
}
END_TEST

#define EXAMPLE "graft run '" SOURCE_DIR "/examples/audio/"

START_TEST(the_streaming_example_sounds_like_the_offline_one) {
    enum { COUNT = 2 * 70001 };
    static float samples[COUNT];
    for (int i = 0; i < COUNT; i++)
        samples[i] = sinf((float)(i % 9973 * (i % 9973)) / 999) / 4;
    write_wav("x.wav", FLOATS, 32, 2, samples, sizeof samples);
    shell(0, EXAMPLE "offline.json' --in x.wav --out y.wav --verbose");
    test_assert_contains(complained, "by 1 tiles");
    float *whole = read_result(sizeof samples);
    shell(0, EXAMPLE "streaming.json' --in x.wav --out y.wav "
                     "$(for d in 1 4 16 64; do echo --state d$d.history=d$d.next; done)");
    float *blocks = read_result(sizeof samples);
    ck_assert_float_ne(whole[COUNT - 1], samples[COUNT - 1]);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += !(fabsf(blocks[i] - whole[i]) < 1e-5F);
    ck_assert_int_eq(wrong, 0);
    free(whole);
    free(blocks);
}
END_TEST

START_TEST(a_network_without_padding_keeps_the_length) {
    write_graph("max.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1, 1, 'T']}],"
                            "'nodes': [{'op': 'pool', 'inputs': ['x'], 'outputs': ['y'],"
                            "           'attrs': {'function': 'max', 'kernel': [3], 'stride': "
                            "[1]}}], 'outputs': ['y']");
    write_wav("x.wav", INTEGERS, 16, 1, (int16_t[]){-1, 9, 1, 2, 3, 1}, 12);
    shell(0, "graft run max.json --in x.wav --out y.wav");
    expect_result((int16_t[]){0, 9, 9, 9, 3, 3}, 12);
    write_wav("x.wav", INTEGERS, 16, 1, (int16_t[]){4, 1}, 4);
    shell(0, "graft run max.json --in x.wav --out y.wav");
    expect_result((int16_t[]){4, 4}, 4);
}
END_TEST

START_TEST(what_cannot_be_done_is_refused) {
    write_identity("f32", "1, 2, 'T'");
    write_wav("x.wav", INTEGERS, 16, 1, (int16_t[64]){0}, 128);
    expect_refusal(2, "graft run same.json --in x.wav --out y.wav", "takes 2 channels");
    write_identity("f32", "'T'");
    expect_refusal(2, "head -c 99 x.wav >z.wav; graft run same.json --in z.wav --out y.wav",
                   "z.wav: the WAV file is truncated");
    expect_refusal(2, "graft run same.json --in x.wav --out y.png", "write a .wav or .npy file");
    write_floats("x.npy", "(1,)", (float[]){0}, 1);
    expect_refusal(2, "graft run same.json --in x.npy --out y.wav", "needs a WAV input");
    shell(1, "test -e y.wav");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, each_sample_format_comes_back_unchanged, 0, 5);
    tcase_add_test(tests, each_channel_has_its_own_state);
    tcase_add_test(tests, tensors_are_stacked_and_state_is_saved);
    tcase_add_test(tests, clipping_is_reported);
    tcase_add_test(tests, the_streaming_example_sounds_like_the_offline_one);
    tcase_add_test(tests, a_network_without_padding_keeps_the_length);
    tcase_add_test(tests, what_cannot_be_done_is_refused);
}

int main(void) {
    return test_main("sound", add);
}
