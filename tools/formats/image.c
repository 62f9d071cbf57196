#include "image.h"

#include "../common/system.h"
#include "../common/text.h"
#include "image_codecs.h"
#include "image_colour.h"

#include <stdlib.h>
#include <string.h>

bool image_lacks_memory(graft_error *error) {
    return error_set(error, "not enough memory for the image");
}

bool image_refuse_animation(uint32_t frames, graft_error *error) {
    return error_set(error, "this is an animation of %u frames; give one picture at a time",
                     frames);
}

bool image_check_size(size_t width, size_t height, graft_error *error) {
    return (uint64_t)width * height <= IMAGE_MAX_PIXELS ||
           error_set(error, "the image is %zux%zu, past the limit of %d million pixels", width,
                     height, IMAGE_MAX_PIXELS / 1000000);
}

bool image_allocate(image *picture, graft_error *error) {
    size_t bytes = picture->width * picture->height * picture->channels * sizeof *picture->samples;
    picture->samples = malloc(bytes);
    system_will_fill(picture->samples, bytes);
    return picture->samples || image_lacks_memory(error);
}

void image_free(image *picture) {
    free(picture->samples);
    free(picture->colour.profile);
    *picture = (image){0};
}

#ifdef HAVE_IMAGES

static const struct {
    const char *name;
    size_t longest_side;
    bool (*decode)(decoding *file);
    bool (*encode)(FILE *stream, const image *picture, const image_rows *rows, graft_error *error);
} formats[] = {[KIND_PNG] = {"PNG", INT32_MAX, decode_png, encode_png},
               [KIND_JPEG] = {"JPEG", 65500, decode_jpeg, encode_jpeg},
               [KIND_WEBP] = {"WebP", 16383, decode_webp, encode_webp}};

/* EXIF's orientations 2 to 8, as steps that lead from an upright pixel to the stored one. */
static bool turn_upright(image *picture, uint32_t orientation, graft_error *error) {
    if (orientation < 2 || orientation > 8)
        return true;
    bool swap = orientation >= 5;
    bool mirror_x = orientation == 2 || orientation == 3 || orientation >= 7;
    bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    image upright = *picture;
    upright.width = swap ? picture->height : picture->width;
    upright.height = swap ? picture->width : picture->height;
    if (!image_allocate(&upright, error))
        return false;
    for (size_t y = 0; y < upright.height; y++) {
        for (size_t x = 0; x < upright.width; x++) {
            size_t column = swap ? y : x;
            size_t row = swap ? x : y;
            column = mirror_x ? picture->width - 1 - column : column;
            row = mirror_y ? picture->height - 1 - row : row;
            memcpy(upright.samples + (y * upright.width + x) * upright.channels,
                   picture->samples + (row * picture->width + column) * upright.channels,
                   upright.channels * sizeof *upright.samples);
        }
    }
    free(picture->samples);
    *picture = upright;
    return true;
}

/* Cameras append data of their own, which is harmless, and pad each frame of a stream. */
static bool check_nothing_follows(const decoding *file) {
    for (size_t at = file->end; at < file->size; at++) {
        const unsigned char *rest = file->bytes + at;
        bool last_of_its_run = at + 1 == file->size || rest[1] != rest[0];
        if (last_of_its_run && *rest && kind_is_input(sniff(rest, file->size - at).kind))
            return error_set(file->error,
                             "there is more than one picture: another starts at byte %zu; "
                             "give one at a time",
                             at);
        if (*rest != 0 && *rest != UINT8_MAX && *rest != '\r' && *rest != '\n')
            break;
    }
    return true;
}

bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error) {
    *picture = (image){0};
    decoding file = {.bytes = bytes, .size = size, .picture = picture, .error = error};
    file_type type = sniff(bytes, size);
    if (!kind_is_image(type.kind))
        return sniff_refuse(&type, "a PNG, JPEG or WebP file", error);
    return formats[type.kind].decode(&file) && check_nothing_follows(&file) &&
           turn_upright(picture, file.orientation, error);
}

bool image_check_format(file_kind kind, const image *picture, graft_error *error) {
    if (kind == KIND_Y4M)
        return true;
    size_t longest = formats[kind].longest_side;
    if (picture->width > longest || picture->height > longest)
        return error_set(error,
                         "the image is %zux%zu, and a %s file's sides end at %zu; write .png",
                         picture->width, picture->height, formats[kind].name, longest);
    return kind != KIND_JPEG || !channels_have_alpha(picture->channels) ||
           error_set(error, "a JPEG file cannot hold the image's alpha; write .png or .webp");
}

bool image_write(FILE *stream, file_kind kind, const image *picture, const image_rows *rows,
                 graft_error *error) {
    image tagged = *picture;
    bool is_grey = colour_channels(picture->channels) == GREY && kind != KIND_WEBP;
    bool done = colour_fit(&picture->colour, is_grey, kind != KIND_PNG, &tagged.colour)
                    ? formats[kind].encode(stream, &tagged, rows, error)
                    : image_lacks_memory(error);
    free(tagged.colour.profile);
    return done;
}

#else

static bool no_images(graft_error *error) {
    return error_set(error, "this build has no image support; configure says why");
}

bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error) {
    (void)bytes, (void)size;
    *picture = (image){0};
    return no_images(error);
}

bool image_check_format(file_kind kind, const image *picture, graft_error *error) {
    (void)picture;
    return kind == KIND_Y4M || no_images(error);
}

bool image_write(FILE *stream, file_kind kind, const image *picture, const image_rows *rows,
                 graft_error *error) {
    (void)stream, (void)kind, (void)picture, (void)rows;
    return no_images(error);
}

#endif
