#include "pictures.h"

#include <stb_image.h>
#include <stb_image_write.h>
#include <stdio.h>

typedef struct buffer {
    uint8_t bytes[32768];
    size_t size;
} buffer;

static void put(buffer *to, const void *bytes, size_t size) {
    ck_assert_uint_le(to->size + size, sizeof to->bytes);
    if (size)
        memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void put_big_endian(buffer *to, uint32_t value, int size) {
    while (size-- > 0)
        put(to, (uint8_t[]){(uint8_t)(value >> 8 * size)}, 1);
}

static void put_chunk(buffer *to, const char *type, const void *data, size_t size) {
    put_big_endian(to, (uint32_t)size, 4);
    size_t start = to->size;
    put(to, type, 4);
    put(to, data, size);
    uint32_t sum = UINT32_MAX;
    for (size_t bit = 8 * start; bit < 8 * to->size; bit++)
        sum = (sum ^ to->bytes[bit / 8] >> bit % 8) & 1 ? sum >> 1 ^ 0xedb88320U : sum >> 1;
    put_big_endian(to, ~sum, 4);
}

/* A zlib stream of one block that is stored as it is. */
static buffer store(const buffer *plain) {
    buffer stream = {{0x78, 1, 1, plain->size & 0xff, plain->size >> 8, ~plain->size & 0xff,
                      (~plain->size >> 8) & 0xff},
                     7};
    put(&stream, plain->bytes, plain->size);
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < plain->size; i++) {
        low = (low + plain->bytes[i]) % 65521;
        high = (high + low) % 65521;
    }
    put_big_endian(&stream, high << 16 | low, 4);
    return stream;
}

/* In the library, but not in its header. */
unsigned char *stbi_zlib_compress(unsigned char *data, int size, int *new_size, int quality);

static buffer compress_with_zeros(const buffer *plain, int zeros) {
    unsigned char *whole = calloc(plain->size + (size_t)zeros, 1);
    ck_assert_ptr_nonnull(whole);
    int size = 0;
    unsigned char *packed = stbi_zlib_compress(memcpy(whole, plain->bytes, plain->size),
                                               (int)plain->size + zeros, &size, 1);
    buffer stream = {0};
    put(&stream, packed, (size_t)size);
    free(packed);
    free(whole);
    return stream;
}

void write_png(const char *path, const png_file *png) {
    buffer header = {0}, rows = {0}, file = {"\x89PNG\r\n\x1a\n", 8};
    put_big_endian(&header, png->width, 4);
    put_big_endian(&header, png->height, 4);
    put(&header, (uint8_t[]){png->depth, png->colour_type, 0, 0, 0}, 5);
    size_t row_size = png->rows.size / png->height;
    for (size_t at = 0; row_size && at < png->rows.size; at += row_size) {
        put(&rows, "", 1);
        put(&rows, png->rows.data + at, row_size);
    }
    buffer stream = png->surplus ? compress_with_zeros(&rows, png->surplus) : store(&rows);
    put_chunk(&file, "IHDR", header.bytes, header.size);
    if (png->palette.size)
        put_chunk(&file, "PLTE", png->palette.data, png->palette.size);
    if (png->transparency.size)
        put_chunk(&file, "tRNS", png->transparency.data, png->transparency.size);
    if (png->exif.size)
        put_chunk(&file, "eXIf", png->exif.data, png->exif.size);
    put_chunk(&file, "IDAT", stream.bytes, stream.size);
    put_chunk(&file, "IEND", NULL, 0);
    write_bytes(path, file.bytes, file.size);
}

static void collect(void *to, void *bytes, int size) {
    put(to, bytes, (size_t)size);
}

void write_jpeg(const char *path, int width, int height, const uint8_t *rgb, byte_string exif) {
    buffer plain = {0}, file = {"\xff\xd8", 2};
    ck_assert(stbi_write_jpg_to_func(collect, &plain, width, height, 3, rgb, 100));
    if (exif.size) {
        put(&file, "\xff\xe1", 2);
        put_big_endian(&file, (uint32_t)exif.size + 8, 2);
        put(&file, "Exif\0", 6);
        put(&file, exif.data, exif.size);
    }
    put(&file, plain.bytes + 2, plain.size - 2);
    write_bytes(path, file.bytes, file.size);
}

picture read_picture(const char *path) {
    picture read = {0};
    read.samples = stbi_load(path, &read.width, &read.height, &read.channels, 0);
    ck_assert_msg(read.samples, "%s is no image", path);
    return read;
}

void expect_picture(const char *path, int width, int height, int channels, const void *samples) {
    picture found = read_picture(path);
    ck_assert_int_eq(found.width, width);
    ck_assert_int_eq(found.height, height);
    ck_assert_int_eq(found.channels, channels);
    ck_assert_mem_eq(found.samples, samples, (size_t)(width * height * channels));
    free(found.samples);
}
