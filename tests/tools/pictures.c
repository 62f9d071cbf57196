#define _POSIX_C_SOURCE 200809L
#include "pictures.h"

#include <png.h>
#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>
#include <zlib.h>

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

static void put_number(buffer *to, uint32_t value) {
    put(to, (uint8_t[]){value >> 24, value >> 16 & 0xff, value >> 8 & 0xff, value & 0xff}, 4);
}

static void put_chunk(buffer *to, const char *type, const void *data, size_t size) {
    put_number(to, (uint32_t)size);
    size_t start = to->size;
    put(to, type, 4);
    put(to, data, size);
    put_number(to, crc32(0, to->bytes + start, size + 4));
}

static void put_named_chunk(buffer *to, byte_string chunk) {
    if (chunk.size)
        put_chunk(to, chunk.data, chunk.data + 4, chunk.size - 4);
}

/* Without zeros the bytes are stored as they are, so that a test can find them. */
static void put_deflated(buffer *to, const void *bytes, size_t size, int zeros) {
    uint8_t *whole = calloc(size + (size_t)zeros + 1, 1);
    ck_assert_ptr_nonnull(whole);
    uLongf room = sizeof to->bytes - to->size;
    ck_assert_int_eq(compress2(to->bytes + to->size, &room, memcpy(whole, bytes, size),
                               size + (size_t)zeros, zeros ? 1 : 0),
                     Z_OK);
    to->size += room;
    free(whole);
}

void write_png(const char *path, const png_file *png) {
    buffer header = {0}, rows = {0}, stream = {0}, file = {"\x89PNG\r\n\x1a\n", 8};
    put_number(&header, png->width);
    put_number(&header, png->height);
    put(&header, (uint8_t[]){png->depth, png->colour_type, 0, 0, png->interlaced}, 5);
    size_t row_size = png->rows.size / (png->interlaced ? 1 : png->height);
    for (size_t at = 0; row_size && at < png->rows.size; at += row_size) {
        put(&rows, "", !png->interlaced);
        put(&rows, png->rows.data + at, row_size);
    }
    put_deflated(&stream, rows.bytes, rows.size, png->surplus);
    put_chunk(&file, "IHDR", header.bytes, header.size);
    if (png->profile.size) {
        buffer profile = {"name\0", 6};
        put_deflated(&profile, png->profile.data, png->profile.size, 0);
        put_chunk(&file, "iCCP", profile.bytes, profile.size);
    }
    for (int i = 0; i < TEST_COUNT(png->before); i++)
        put_named_chunk(&file, png->before[i]);
    if (png->palette.size)
        put_chunk(&file, "PLTE", png->palette.data, png->palette.size);
    if (png->transparency.size)
        put_chunk(&file, "tRNS", png->transparency.data, png->transparency.size);
    put_chunk(&file, "IDAT", stream.bytes, stream.size);
    put_named_chunk(&file, png->after);
    put_chunk(&file, "IEND", NULL, 0);
    write_bytes(path, file.bytes, file.size);
}

void write_jpeg(const char *path, const jpeg_file *jpeg) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct out = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    jpeg_create_compress(&out);
    jpeg_stdio_dest(&out, file);
    out.image_width = jpeg->width;
    out.image_height = jpeg->height;
    out.input_components = jpeg->channels;
    out.in_color_space = jpeg->channels == 1   ? JCS_GRAYSCALE
                         : jpeg->channels == 3 ? JCS_RGB
                                               : JCS_CMYK;
    jpeg_set_defaults(&out);
    if (jpeg->stored)
        jpeg_set_colorspace(&out, jpeg->stored);
    jpeg_set_quality(&out, 100, TRUE);
    if (jpeg->progressive)
        jpeg_simple_progression(&out);
    out.arith_code = jpeg->arithmetic;
    out.restart_interval = jpeg->restarts;
    out.write_Adobe_marker &= !jpeg->no_adobe_marker;
    jpeg_suppress_tables(&out, FALSE);
    for (int i = 0; jpeg->no_huffman_tables && i < 2; i++)
        out.dc_huff_tbl_ptrs[i]->sent_table = out.ac_huff_tbl_ptrs[i]->sent_table = TRUE;
    jpeg_start_compress(&out, FALSE);
    for (int i = 0; i < TEST_COUNT(jpeg->markers) && jpeg->markers[i].size; i++) {
        const JOCTET *marker = (const JOCTET *)jpeg->markers[i].data;
        jpeg_write_marker(&out, marker[0], marker + 1, jpeg->markers[i].size - 1);
    }
    if (jpeg->profile.size)
        jpeg_write_icc_profile(&out, (const JOCTET *)jpeg->profile.data, jpeg->profile.size);
    for (int y = 0; y < jpeg->height; y++)
        jpeg_write_scanlines(
            &out, &(JSAMPROW){(JSAMPROW)jpeg->samples + y * jpeg->width * jpeg->channels}, 1);
    jpeg_finish_compress(&out);
    jpeg_destroy_compress(&out);
    ck_assert_int_eq(fclose(file), 0);
}

static void set_chunk(WebPMux *mux, const char *name, byte_string chunk) {
    WebPData data = {(const uint8_t *)chunk.data, chunk.size};
    ck_assert(!chunk.size || WebPMuxSetChunk(mux, name, &data, 0) == WEBP_MUX_OK);
}

void write_webp(const char *path, const webp_file *webp) {
    uint8_t *bytes = NULL;
    int width = webp->width, height = webp->height;
    size_t size = webp->lossy
                      ? WebPEncodeRGBA(webp->rgba, width, height, 4 * width, 100, &bytes)
                      : WebPEncodeLosslessRGBA(webp->rgba, width, height, 4 * width, &bytes);
    WebPMuxFrameInfo frame = {{bytes, size}, .duration = 40, .id = WEBP_CHUNK_ANMF};
    WebPMux *mux = WebPMuxNew();
    ck_assert((webp->frames ? WebPMuxSetAnimationParams(mux, &(WebPMuxAnimParams){0})
                            : WebPMuxSetImage(mux, &frame.bitstream, 0)) == WEBP_MUX_OK);
    for (int i = 0; i < webp->frames; i++)
        ck_assert(WebPMuxPushFrame(mux, &frame, 0) == WEBP_MUX_OK);
    set_chunk(mux, "EXIF", webp->exif);
    set_chunk(mux, "ICCP", webp->profile);
    WebPData file = {0};
    ck_assert(WebPMuxAssemble(mux, &file) == WEBP_MUX_OK);
    write_bytes(path, file.bytes, file.size);
    WebPDataClear(&file);
    WebPMuxDelete(mux);
    WebPFree(bytes);
}

static void keep_profile(picture *read, const void *profile, size_t size) {
    ck_assert_uint_le(size, sizeof read->profile);
    read->profile_size = size;
    if (size)
        memcpy(read->profile, profile, size);
}

static size_t row_bytes(const picture *read) {
    return (size_t)(read->width * read->channels * read->depth / 8);
}

static void allocate_samples(picture *read) {
    read->samples = malloc(row_bytes(read) * read->height);
    ck_assert_ptr_nonnull(read->samples);
}

static void read_png(uint8_t *bytes, size_t size, picture *read) {
    FILE *file = fmemopen(bytes, size, "rb");
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_read_info(png, info);
    *read = (picture){.width = (int)png_get_image_width(png, info),
                      .height = (int)png_get_image_height(png, info),
                      .channels = png_get_channels(png, info),
                      .depth = png_get_bit_depth(png, info)};
    allocate_samples(read);
    for (int y = 0; y < read->height; y++)
        png_read_row(png, read->samples + y * row_bytes(read), NULL);
    png_read_end(png, NULL);
    png_bytep profile = NULL;
    png_uint_32 profile_size = 0;
    png_get_iCCP(png, info, &(png_charp){NULL}, &(int){0}, &profile, &profile_size);
    keep_profile(read, profile, profile_size);
    png_get_gAMA(png, info, &read->gamma);
    png_get_cHRM(png, info, NULL, NULL, &read->red_x, NULL, NULL, NULL, NULL, NULL);
    png_destroy_read_struct(&png, &info, NULL);
    fclose(file);
}

static void read_jpeg(const uint8_t *bytes, size_t size, picture *read) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct in = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&in);
    jpeg_mem_src(&in, bytes, size);
    jpeg_save_markers(&in, JPEG_APP0 + 2, 0xffff);
    jpeg_read_header(&in, TRUE);
    jpeg_start_decompress(&in);
    *read = (picture){.width = (int)in.output_width,
                      .height = (int)in.output_height,
                      .channels = in.output_components,
                      .depth = 8};
    JOCTET *profile = NULL;
    unsigned profile_size = 0;
    jpeg_read_icc_profile(&in, &profile, &profile_size);
    keep_profile(read, profile, profile_size);
    free(profile);
    allocate_samples(read);
    for (int y = 0; y < read->height; y++)
        jpeg_read_scanlines(&in, &(JSAMPROW){read->samples + y * row_bytes(read)}, 1);
    jpeg_finish_decompress(&in);
    ck_assert_int_eq(errors.num_warnings, 0);
    jpeg_destroy_decompress(&in);
}

static void read_webp(const uint8_t *bytes, size_t size, picture *read) {
    WebPBitstreamFeatures found;
    ck_assert(WebPGetFeatures(bytes, size, &found) == VP8_STATUS_OK);
    *read = (picture){
        .width = found.width, .height = found.height, .channels = 3 + found.has_alpha, .depth = 8};
    allocate_samples(read);
    ck_assert((found.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
        bytes, size, read->samples, row_bytes(read) * read->height, (int)row_bytes(read)));
    WebPMux *mux = WebPMuxCreate(&(WebPData){bytes, size}, 0);
    WebPData profile = {0};
    if (WebPMuxGetChunk(mux, "ICCP", &profile) == WEBP_MUX_OK)
        keep_profile(read, profile.bytes, profile.size);
    WebPMuxDelete(mux);
}

picture read_picture(const char *path) {
    picture read;
    size_t size = 0;
    uint8_t *bytes = (uint8_t *)test_read_file(path, &size);
    if (strstr(path, ".jpg"))
        read_jpeg(bytes, size, &read);
    else if (strstr(path, ".webp"))
        read_webp(bytes, size, &read);
    else
        read_png(bytes, size, &read);
    free(bytes);
    return read;
}

void expect_picture(const char *path, int width, int height, int channels, const void *samples) {
    picture found = read_picture(path);
    ck_assert_int_eq(found.width, width);
    ck_assert_int_eq(found.height, height);
    ck_assert_int_eq(found.channels, channels);
    ck_assert_mem_eq(found.samples, samples, row_bytes(&found) * height);
    free(found.samples);
}
