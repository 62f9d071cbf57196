/* PNG files, with libpng. */
#include "../common/text.h"
#include "image_codecs.h"
#include "image_colour.h"
#include "image_exif.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

/* Lists of chunk names, as libpng takes them. */
static const png_byte parsed_chunks[] = "cHRM\0eXIf\0gAMA\0iCCP\0sRGB";
static const png_byte raw_chunks[] = "acTL\0cICP";
enum { NAME_BYTES = 5, COMPRESSION_LEVEL = 2 };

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

static void write_png(png_structp png, png_infop info, const image *picture, png_bytep row) {
    be_lenient(png);
    /* Several times faster than libpng's defaults, for files that are somewhat larger. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_level(png, COMPRESSION_LEVEL);
    write_header(png, info, picture);
    size_t row_size = picture->width * picture->channels;
    for (size_t y = 0; y < picture->height; y++) {
        const uint16_t *samples = picture->samples + y * row_size;
        for (size_t i = 0; i < row_size; i++) {
            if (picture->depth == 16)
                png_save_uint_16(row + 2 * i, samples[i]);
            else
                row[i] = sample_to_byte(samples[i]);
        }
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
}

static bool try_to_write(png_structp png, png_infop info, const image *picture, png_bytep row) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    write_png(png, info, picture, row);
    return true;
}

bool encode_png(FILE *stream, const image *picture, graft_error *error) {
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, error, fail_to_write, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_bytep row = malloc(picture->width * picture->channels * (size_t)picture->depth / 8);
    png_set_write_fn(png, stream, write_bytes, NULL);
    bool done = info && row ? try_to_write(png, info, picture, row) : image_lacks_memory(error);
    free(row);
    png_destroy_write_struct(&png, &info);
    return done;
}
