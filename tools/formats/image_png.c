/* PNG files, with libpng. ISA-L compresses them, several times faster than zlib's quickest level.
 */
#include "../common/text.h"
#include "image_codecs.h"
#include "image_colour.h"
#include "image_exif.h"

#include <isa-l/igzip_lib.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

/* Lists of chunk names, as libpng takes them. */
static const png_byte parsed_chunks[] = "cHRM\0eXIf\0gAMA\0iCCP\0sRGB";
static const png_byte raw_chunks[] = "acTL\0cICP";
enum { NAME_BYTES = 5, CHUNK_BYTES = 1 << 16, FILTER_STRIP = 64 };

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void fail_to_read(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), "the PNG file is damaged: %s", message);
    png_longjmp(png, 1);
}

static void read_bytes(png_structp png, png_bytep to, size_t size) {
    decoding *file = png_get_io_ptr(png);
    if (size > file->size - file->end) {
        error_set(file->error, "the PNG file is truncated");
        png_longjmp(png, 1);
    }
    memcpy(to, file->bytes + file->end, size);
    file->end += size;
}

/* Returns 1: the chunk has been dealt with. */
static int read_raw_chunk(png_structp png, png_unknown_chunkp chunk) {
    decoding *file = png_get_io_ptr(png);
    unsigned char *code_points = file->picture->colour.code_points;
    size_t size = sizeof file->picture->colour.code_points;
    if (memcmp(chunk->name, "cICP", 4) == 0 && chunk->size == size)
        memcpy(code_points, chunk->data, size);
    if (memcmp(chunk->name, "acTL", 4) == 0 && chunk->size >= 4 &&
        png_get_uint_32(chunk->data) > 1) {
        image_refuse_animation(png_get_uint_32(chunk->data), file->error);
        png_longjmp(png, 1);
    }
    return 1;
}

/* Any width is let through, as is the inexact copy of sRGB's profile that many editors embed. */
static void be_lenient(png_structp png) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_benign_errors(png, 1);
    png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
}

static bool read_colour(png_structp png, png_infop info, image *picture) {
    colour_space *colour = &picture->colour;
    double *xy = colour->chromaticities;
    png_get_gAMA(png, info, &colour->gamma);
    png_get_cHRM(png, info, xy, xy + 1, xy + 2, xy + 3, xy + 4, xy + 5, xy + 6, xy + 7);
    colour->is_srgb = png_get_sRGB(png, info, &colour->srgb_intent);
    png_charp name = NULL;
    png_bytep profile = NULL;
    png_uint_32 size = 0;
    int compression = 0;
    png_get_iCCP(png, info, &name, &compression, &profile, &size);
    return colour_set_profile(picture, profile, size);
}

static bool read_png(png_structp png, png_infop info, decoding *file) {
    image *picture = file->picture;
    be_lenient(png);
    png_set_read_fn(png, file, read_bytes);
    /* Text is of no use here, and could inflate to gigabytes. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, parsed_chunks,
                                sizeof parsed_chunks / NAME_BYTES);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, raw_chunks,
                                sizeof raw_chunks / NAME_BYTES);
    png_set_read_user_chunk_fn(png, NULL, read_raw_chunk);
    png_read_info(png, info);
    picture->width = png_get_image_width(png, info);
    picture->height = png_get_image_height(png, info);
    picture->depth = png_get_bit_depth(png, info) == 16 ? 16 : 8;
    if (!image_check_size(picture->width, picture->height, file->error))
        return false;
    png_set_expand_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    picture->channels = png_get_channels(png, info);
    if (!read_colour(png, info, picture))
        return image_lacks_memory(file->error);
    if (!image_allocate(picture, file->error))
        return false;
    size_t row_size = picture->width * picture->channels;
    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < picture->height; y++)
            png_read_row(png, (png_bytep)(picture->samples + y * row_size), NULL);
    }
    for (size_t i = 0; i < row_size * picture->height; i++)
        picture->samples[i] = png_get_uint_16((png_bytep)&picture->samples[i]);
    png_read_end(png, info);
    png_bytep exif = NULL;
    png_uint_32 exif_size = 0;
    if (png_get_eXIf_1(png, info, &exif_size, &exif))
        file->orientation = exif_orientation(exif, exif_size);
    return true;
}

static bool try_to_read(png_structp png, png_infop info, decoding *file) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_png(png, info, file);
}

bool decode_png(decoding *file) {
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, file->error, fail_to_read, ignore_warning);
    png_infop info = png_create_info_struct(png);
    bool done = info ? try_to_read(png, info, file) : image_lacks_memory(file->error);
    png_destroy_read_struct(&png, &info, NULL);
    return done;
}

static void fail_to_write(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), "cannot encode the PNG file: %s", message);
    png_longjmp(png, 1);
}

static void write_bytes(png_structp png, png_bytep bytes, size_t size) {
    fwrite(bytes, 1, size, png_get_io_ptr(png));
}

static void write_header(png_structp png, png_infop info, const image *picture) {
    int type = (picture->channels >= RGB ? PNG_COLOR_MASK_COLOR : 0) |
               (channels_have_alpha(picture->channels) ? PNG_COLOR_MASK_ALPHA : 0);
    png_set_IHDR(png, info, picture->width, picture->height, picture->depth, type,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    const colour_space *colour = &picture->colour;
    const double *xy = colour->chromaticities;
    if (colour->profile)
        png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, colour->profile,
                     colour->profile_size);
    else if (colour->is_srgb)
        png_set_sRGB(png, info, colour->srgb_intent);
    if (colour->gamma > 0)
        png_set_gAMA(png, info, colour->gamma);
    if (xy[1] > 0)
        png_set_cHRM(png, info, xy[0], xy[1], xy[2], xy[3], xy[4], xy[5], xy[6], xy[7]);
    png_write_info(png, info);
    if (colour->code_points[0])
        png_write_chunk(png, (png_const_bytep) "cICP", colour->code_points,
                        sizeof colour->code_points);
}

typedef struct compressor {
    struct isal_zstream deflate;
    uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
    png_byte chunk[CHUNK_BYTES];
    png_byte rows[]; /* the row above, this one, and this one filtered; each in whole strips */
} compressor;

static size_t padded_row_bytes(const image *picture) {
    size_t bytes = picture->width * picture->channels * (size_t)picture->depth / 8;
    return (bytes / FILTER_STRIP + 2) * FILTER_STRIP;
}

/* A fixed count lets the compiler vectorise it. */
static void filter_strip(png_byte *restrict to, const png_byte *restrict row,
                         png_byte *restrict above) {
    for (size_t i = 0; i < FILTER_STRIP; i++) {
        to[i] = (png_byte)(row[i] - above[i]);
        above[i] = row[i];
    }
}

static void compress_row(png_structp png, compressor *work, png_bytep row, size_t size,
                         bool is_last) {
    struct isal_zstream *deflate = &work->deflate;
    deflate->next_in = row;
    deflate->avail_in = (uint32_t)size;
    deflate->end_of_stream = is_last;
    for (bool done = false; !done;) {
        if (isal_deflate(deflate) != COMP_OK)
            png_error(png, "compression failed");
        done = is_last ? deflate->internal_state.state == ZSTATE_END : !deflate->avail_in;
        if (!deflate->avail_out || (done && is_last)) {
            png_write_chunk(png, (png_const_bytep) "IDAT", work->chunk,
                            CHUNK_BYTES - deflate->avail_out);
            deflate->next_out = work->chunk;
            deflate->avail_out = CHUNK_BYTES;
        }
    }
}

static bool write_png(png_structp png, png_infop info, const image *picture, const image_rows *rows,
                      compressor *work) {
    be_lenient(png);
    write_header(png, info, picture);
    isal_deflate_init(&work->deflate);
    work->deflate.gzip_flag = IGZIP_ZLIB;
    work->deflate.level = 1;
    work->deflate.level_buf = work->tables;
    work->deflate.level_buf_size = sizeof work->tables;
    work->deflate.next_out = work->chunk;
    work->deflate.avail_out = CHUNK_BYTES;
    size_t count = picture->width * picture->channels, bytes = count * (size_t)picture->depth / 8;
    png_bytep above = work->rows, row = above + padded_row_bytes(picture);
    png_bytep filtered = row + padded_row_bytes(picture);
    filtered[0] = PNG_FILTER_VALUE_UP;
    for (size_t y = 0; y < picture->height; y++) {
        const void *samples = rows->at(rows->user, y);
        if (!samples)
            return false;
        memcpy(row, samples, bytes);
        for (size_t i = 0; picture->depth == 16 && i < count; i++)
            png_save_uint_16(row + 2 * i, row_sample(samples, 16, i));
        for (size_t at = 0; at < bytes; at += FILTER_STRIP)
            filter_strip(filtered + 1 + at, row + at, above + at);
        compress_row(png, work, filtered, 1 + bytes, y + 1 == picture->height);
    }
    png_write_chunk(png, (png_const_bytep) "IEND", NULL, 0);
    return true;
}

static bool try_to_write(png_structp png, png_infop info, const image *picture,
                         const image_rows *rows, compressor *work) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    return write_png(png, info, picture, rows, work);
}

bool encode_png(FILE *stream, const image *picture, const image_rows *rows, graft_error *error) {
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, error, fail_to_write, ignore_warning);
    png_infop info = png_create_info_struct(png);
    compressor *work = calloc(1, sizeof *work + 3 * padded_row_bytes(picture));
    png_set_write_fn(png, stream, write_bytes, NULL);
    bool done =
        info && work ? try_to_write(png, info, picture, rows, work) : image_lacks_memory(error);
    free(work);
    png_destroy_write_struct(&png, &info);
    return done;
}
