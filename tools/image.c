#include "image.h"

#include "image_scan.h"
#include "text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* stb_image allocates with malloc too. */
void image_free(image *picture) {
    free(picture->samples);
    picture->samples = NULL;
}

#ifdef HAVE_STB
#include <stb_image.h>
#include <stb_image_write.h>

/* EXIF's orientations 2 to 8, as steps that lead from an upright pixel to the stored one. */
static bool turn_upright(image *picture, int orientation) {
    bool swap = orientation >= 5;
    bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    size_t pixel_bytes = picture->channels * sizeof *picture->samples;
    image upright = {swap ? picture->height : picture->width,
                     swap ? picture->width : picture->height, picture->channels,
                     malloc(picture->width * picture->height * pixel_bytes)};
    for (size_t y = 0; upright.samples && y < upright.height; y++) {
        for (size_t x = 0; x < upright.width; x++) {
            size_t column = swap ? y : x;
            size_t row = swap ? x : y;
            column = mirror_x ? picture->width - 1 - column : column;
            row = mirror_y ? picture->height - 1 - row : row;
            memcpy(upright.samples + (y * upright.width + x) * upright.channels,
                   picture->samples + (row * picture->width + column) * upright.channels,
                   pixel_bytes);
        }
    }
    image_free(picture);
    *picture = upright;
    return upright.samples != NULL;
}

/* stb_image would inflate a PNG's data to gigabytes, however small the picture. */
static bool check_inflation(const unsigned char *bytes, size_t size, size_t most,
                            graft_error *error) {
    char *buffer = malloc(size + most);
    if (!buffer)
        return error_set(error, "not enough memory for the image");
    int joined = (int)png_join_data(bytes, (unsigned char *)buffer);
    bool fits = stbi_zlib_decode_buffer(buffer + size, (int)most, buffer, joined) >= 0;
    free(buffer);
    return fits || error_set(error, "the PNG file is damaged: its data does not match its size");
}

bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error) {
    *picture = (image){0};
    image_facts facts;
    if (size > INT_MAX)
        return error_set(error, "the image file is larger than 2 GB");
    if (!image_scan(bytes, size, &facts, error) ||
        (facts.most_inflated && !check_inflation(bytes, size, facts.most_inflated, error)))
        return false;
    int width = 0, height = 0, channels = 0;
    uint16_t *samples = stbi_load_16_from_memory(bytes, (int)size, &width, &height, &channels, 0);
    if (!samples) {
        const char *reason = stbi_failure_reason();
        return error_set(error, "cannot decode the image: %s", reason ? reason : "it is damaged");
    }
    *picture = (image){(size_t)width, (size_t)height, (size_t)channels, samples};
    return facts.orientation == UPRIGHT || turn_upright(picture, facts.orientation) ||
           error_set(error, "not enough memory for the image");
}

static void write_bytes(void *stream, void *bytes, int size) {
    fwrite(bytes, 1, (size_t)size, stream);
}

bool image_write_png(FILE *stream, const uint8_t *samples, size_t width, size_t height,
                     size_t channels, graft_error *error) {
    return stbi_write_png_to_func(write_bytes, stream, (int)width, (int)height, (int)channels,
                                  samples, (int)(width * channels)) ||
           error_set(error, "not enough memory for the image");
}

#else

static bool no_images(graft_error *error) {
    return error_set(error, "this build has no image support: install libstb-dev and rebuild");
}

bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error) {
    (void)bytes, (void)size;
    *picture = (image){0};
    return no_images(error);
}

bool image_write_png(FILE *stream, const uint8_t *samples, size_t width, size_t height,
                     size_t channels, graft_error *error) {
    (void)stream, (void)samples, (void)width, (void)height, (void)channels;
    return no_images(error);
}

#endif
