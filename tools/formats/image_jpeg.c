/* JPEG files, with libjpeg-turbo. */
#include "../common/text.h"
#include "image_codecs.h"
#include "image_colour.h"
#include "image_exif.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

/* Each scan visits the whole picture. Encoders write about ten. */
enum { MOST_SCANS = 100, QUALITY = 95 };

#define START_OF_IMAGE "\xff\xd8\xff"
#define MPF_PREFIX "MPF"
#define CONTAINER_ITEM "Item:Length=\""

typedef struct failure {
    struct jpeg_error_mgr manager; /* first, so that libjpeg's pointer leads here */
    jmp_buf escape;
    const char *context;
    graft_error *error;
    bool truncated;
} failure;

typedef struct reader {
    struct jpeg_decompress_struct jpeg;
    failure failed;
    JOCTET *profile;
    size_t attached_bytes;
    bool complete; /* every pixel has been read */
} reader;

static void fail(j_common_ptr jpeg) {
    failure *failed = (failure *)jpeg->err;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (failed->truncated)
        error_set(failed->error, "the JPEG file is truncated");
    else
        error_set(failed->error, "cannot %s the JPEG file: %s", failed->context, message);
    longjmp(failed->escape, 1);
}

/* Where data is missing, libjpeg only warns and makes up pixels. Its other warnings are harmless.
 */
static void judge_warning(j_common_ptr jpeg, int level) {
    int code = level < 0 ? jpeg->err->msg_code : JMSG_NOMESSAGE;
    ((failure *)jpeg->err)->truncated |= code == JWRN_JPEG_EOF;
    if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_ARITH_BAD_CODE)
        fail(jpeg);
}

static struct jpeg_error_mgr *catch_failures(failure *failed, const char *context,
                                             graft_error *error) {
    *failed = (failure){.context = context, .error = error};
    jpeg_std_error(&failed->manager);
    failed->manager.error_exit = fail;
    failed->manager.emit_message = judge_warning;
    return &failed->manager;
}

static void limit_scans(j_common_ptr jpeg) {
    failure *failed = (failure *)jpeg->err;
    if (((j_decompress_ptr)jpeg)->input_scan_number > MOST_SCANS) {
        error_set(failed->error, "the JPEG file is past the limit of %d scans", MOST_SCANS);
        longjmp(failed->escape, 1);
    }
}

static bool starts_with(jpeg_saved_marker_ptr marker, const char *prefix, size_t size) {
    return marker->data_length >= size && memcmp(marker->data, prefix, size) == 0;
}

/* memmem, which Windows lacks. */
static const void *find_bytes(const void *bytes, size_t size, const char *wanted, size_t length) {
    for (const char *at = bytes; size >= length; at++, size--)
        if (*at == *wanted && memcmp(at, wanted, length) == 0)
            return at;
    return NULL;
}

/* Android cameras list their depth maps and videos in XMP. */
static size_t container_bytes(jpeg_saved_marker_ptr marker) {
    const JOCTET *at = marker->data, *end = at + marker->data_length;
    size_t total = 0;
    while ((at = find_bytes(at, (size_t)(end - at), CONTAINER_ITEM, strlen(CONTAINER_ITEM)))) {
        uint32_t length = 0;
        for (at += strlen(CONTAINER_ITEM); at < end && *at >= '0' && *at <= '9'; at++)
            length = length * 10 + (*at - '0');
        total += length;
    }
    return total;
}

/* Of several EXIF blocks, the first with an orientation counts. */
static void read_markers(reader *in, decoding *file) {
    size_t indexed = 0, contained = 0;
    for (jpeg_saved_marker_ptr marker = in->jpeg.marker_list; marker; marker = marker->next) {
        if (!file->orientation && starts_with(marker, EXIF_PREFIX, sizeof EXIF_PREFIX))
            file->orientation = exif_orientation(marker->data, marker->data_length);
        else if (!indexed && starts_with(marker, MPF_PREFIX, sizeof MPF_PREFIX))
            indexed = exif_attached_bytes(marker->data + sizeof MPF_PREFIX,
                                          marker->data_length - sizeof MPF_PREFIX);
        else
            contained += container_bytes(marker);
    }
    in->attached_bytes = indexed > contained ? indexed : contained;
}

static bool read_pixels(reader *in, image *picture, graft_error *error) {
    j_decompress_ptr jpeg = &in->jpeg;
    /* Only in one scan of Huffman codes does libjpeg notice that data is missing. */
    bool needs_its_end = jpeg_has_multiple_scans(jpeg) || jpeg->arith_code;
    jpeg_start_decompress(jpeg);
    picture->channels = (size_t)jpeg->output_components;
    if (!image_allocate(picture, error))
        return false;
    size_t row_size = picture->width * picture->channels;
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, row_size, 1);
    for (size_t y = 0; y < picture->height; y++) {
        if (needs_its_end && in->failed.truncated)
            fail((j_common_ptr)jpeg);
        jpeg_read_scanlines(jpeg, row, 1);
        for (size_t i = 0; i < row_size; i++)
            picture->samples[y * row_size + i] = row[0][i] * BYTE_TO_SAMPLE;
    }
    return true;
}

/* Stray bytes after the pixels may look like any marker, or the end marker may be missing. Then the
 * picture is taken to end where another starts. */
static void find_end(reader *in, decoding *file) {
    if (in->failed.truncated) {
        file->end = file->size;
        in->complete = true;
        return;
    }
    const JOCTET *marker = in->jpeg.src->next_input_byte - 2;
    const JOCTET *next = find_bytes(marker, (size_t)(file->bytes + file->size - marker),
                                    START_OF_IMAGE, strlen(START_OF_IMAGE));
    file->end = next ? (size_t)(next - file->bytes) : file->size;
    in->complete = true;
    jpeg_finish_decompress(&in->jpeg);
    if (!in->failed.truncated)
        file->end = file->size - in->jpeg.src->bytes_in_buffer;
}

static void read_jpeg(reader *in, decoding *file) {
    j_decompress_ptr jpeg = &in->jpeg;
    image *picture = file->picture;
    struct jpeg_progress_mgr progress = {.progress_monitor = limit_scans};
    jpeg_create_decompress(jpeg);
    jpeg->progress = &progress;
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_save_markers(jpeg, JPEG_APP0 + 2, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    *picture = (image){.width = jpeg->image_width, .height = jpeg->image_height, .depth = 8};
    if (jpeg->out_color_space == JCS_UNKNOWN)
        ERREXIT(jpeg, JERR_BAD_J_COLORSPACE);
    read_markers(in, file);
    unsigned profile_size = 0;
    jpeg_read_icc_profile(jpeg, &in->profile, &profile_size);
    if (!image_check_size(picture->width, picture->height, file->error) ||
        !read_pixels(in, picture, file->error))
        return;
    if (jpeg->out_color_space == JCS_CMYK)
        colour_convert_cmyk(picture, in->profile, profile_size);
    if (colour_set_profile(picture, in->profile, profile_size))
        find_end(in, file);
    else
        image_lacks_memory(file->error);
}

static void try_to_read(reader *in, decoding *file) {
    if (!setjmp(in->failed.escape))
        read_jpeg(in, file);
}

bool decode_jpeg(decoding *file) {
    reader in = {0};
    in.jpeg.err = catch_failures(&in.failed, "decode", file->error);
    try_to_read(&in, file);
    jpeg_destroy_decompress(&in.jpeg);
    free(in.profile);
    file->end += in.attached_bytes;
    return in.complete;
}

static bool write_jpeg(j_compress_ptr jpeg, FILE *stream, const image *picture,
                       const image_rows *rows) {
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, stream);
    jpeg->image_width = picture->width;
    jpeg->image_height = picture->height;
    jpeg->input_components = (int)picture->channels;
    jpeg->in_color_space = picture->channels == GREY ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, QUALITY, TRUE);
    /* Colour keeps its full resolution. */
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
    if (picture->colour.profile)
        jpeg_write_icc_profile(jpeg, picture->colour.profile, picture->colour.profile_size);
    size_t row_size = picture->width * picture->channels;
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, row_size, 1);
    for (size_t y = 0; y < picture->height; y++) {
        const void *samples = rows->at(rows->user, y);
        if (!samples)
            return false;
        memcpy(row[0], samples, row_size);
        jpeg_write_scanlines(jpeg, row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

static bool try_to_write(j_compress_ptr jpeg, failure *failed, FILE *stream, const image *picture,
                         const image_rows *rows) {
    if (setjmp(failed->escape))
        return ferror(stream); /* which the caller reports, with its cause */
    return write_jpeg(jpeg, stream, picture, rows);
}

bool encode_jpeg(FILE *stream, const image *picture, const image_rows *rows, graft_error *error) {
    failure failed;
    struct jpeg_compress_struct jpeg = {.err = catch_failures(&failed, "encode", error)};
    bool done = try_to_write(&jpeg, &failed, stream, picture, rows);
    jpeg_destroy_compress(&jpeg);
    return done;
}
