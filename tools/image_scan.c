#include "image_scan.h"

#include "image.h"
#include "text.h"

#include <string.h>

enum { TIFF_HEADER_SIZE = 8, TIFF_ENTRY_SIZE = 12, TIFF_VALUE_OFFSET = 8, ORIENTATION_TAG = 0x112 };
enum { PNG_SIGNATURE_SIZE = 8, PNG_CHUNK_OVERHEAD = 12 };
/* A row's overhead allows for interlacing, and the slack for encoders that write too much. */
enum { PNG_WIDEST_PIXEL = 8, PNG_ROW_OVERHEAD = 4, PNG_SLACK = 1 << 20 };
enum {
    JPEG_MARK = 0xff,
    JPEG_FIRST_FRAME = 0xc0,
    JPEG_PROGRESSIVE_FRAME = 0xc2,
    JPEG_FIRST_RESTART = 0xd0,
    JPEG_END = 0xd9,
    JPEG_SCAN = 0xda,
    JPEG_EXIF = 0xe1,
    /* Even a flat picture spends a bit on each block of 64 pixels; this leaves a wide margin. */
    JPEG_MOST_PIXELS_PER_BYTE = 2048
};

static uint32_t load(const unsigned char *bytes, size_t size, bool big_endian) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    return value;
}

/* Damaged EXIF data leaves the picture as it is stored, as viewers do. */
static int exif_orientation(const unsigned char *tiff, size_t size) {
    if (size < TIFF_HEADER_SIZE)
        return UPRIGHT;
    bool big_endian = tiff[0] == 'M';
    size_t at = load(tiff + 4, 4, big_endian);
    if (at > size - 2)
        return UPRIGHT;
    uint32_t entries = load(tiff + at, 2, big_endian);
    for (at += 2; entries > 0 && size - at >= TIFF_ENTRY_SIZE; entries--, at += TIFF_ENTRY_SIZE) {
        uint32_t value = load(tiff + at + TIFF_VALUE_OFFSET, 2, big_endian);
        if (load(tiff + at, 2, big_endian) == ORIENTATION_TAG && value >= UPRIGHT &&
            value <= LAST_ORIENTATION)
            return (int)value;
    }
    return UPRIGHT;
}

static bool check_pixels(uint64_t width, uint64_t height, graft_error *error) {
    return width * height <= IMAGE_MAX_PIXELS ||
           error_set(error, "the image is %zux%zu, past the limit of %d million pixels",
                     (size_t)width, (size_t)height, IMAGE_MAX_PIXELS / 1000000);
}

static uint32_t png_checksum(const unsigned char *bytes, size_t size) {
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        sum ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (0xedb88320U & -(sum & 1));
    }
    return ~sum;
}

static bool scan_png(const unsigned char *bytes, size_t size, image_facts *facts,
                     graft_error *error) {
    for (size_t at = PNG_SIGNATURE_SIZE; size - at >= PNG_CHUNK_OVERHEAD;) {
        size_t length = load(bytes + at, 4, true);
        if (length > size - at - PNG_CHUNK_OVERHEAD)
            break;
        const unsigned char *type = bytes + at + 4;
        const unsigned char *data = type + 4;
        bool critical = type[0] <= 'Z';
        if (critical && png_checksum(type, length + 4) != load(data + length, 4, true))
            return error_set(error, "the PNG file is damaged: a wrong checksum at byte %zu", at);
        if (memcmp(type, "IHDR", 4) == 0 && length >= 8) {
            size_t width = load(data, 4, true);
            size_t height = load(data + 4, 4, true);
            if (!check_pixels(width ? width : 1, height, error))
                return false;
            facts->most_inflated =
                height * (width * PNG_WIDEST_PIXEL + PNG_ROW_OVERHEAD) + PNG_SLACK;
        }
        if (memcmp(type, "eXIf", 4) == 0)
            facts->orientation = exif_orientation(data, length);
        if (memcmp(type, "IEND", 4) == 0)
            return true;
        at += length + PNG_CHUNK_OVERHEAD;
    }
    return error_set(error, "the PNG file is truncated");
}

size_t png_join_data(const unsigned char *bytes, unsigned char *joined) {
    size_t size = 0;
    for (const unsigned char *chunk = bytes + PNG_SIGNATURE_SIZE;
         memcmp(chunk + 4, "IEND", 4) != 0;) {
        size_t length = load(chunk, 4, true);
        if (memcmp(chunk + 4, "IDAT", 4) == 0) {
            memcpy(joined + size, chunk + 8, length);
            size += length;
        }
        chunk += length + PNG_CHUNK_OVERHEAD;
    }
    return size;
}

static bool check_jpeg_frame(const unsigned char *frame, size_t file_size, graft_error *error) {
    uint64_t height = load(frame + 1, 2, true);
    uint64_t width = load(frame + 3, 2, true);
    if (width * height / JPEG_MOST_PIXELS_PER_BYTE > file_size)
        return error_set(error, "the JPEG file is damaged: too small to hold %zux%zu pixels",
                         (size_t)width, (size_t)height);
    return check_pixels(width, height, error);
}

/* Within compressed data a mark is followed by zero or a restart, neither of which has a length. */
static bool starts_segment(const unsigned char *bytes) {
    return bytes[0] == JPEG_MARK && bytes[1] != JPEG_MARK && bytes[1] >= JPEG_FIRST_FRAME &&
           (bytes[1] < JPEG_FIRST_RESTART || bytes[1] >= JPEG_END);
}

static bool scan_jpeg(const unsigned char *bytes, size_t size, int *orientation,
                      graft_error *error) {
    static const char exif[] = "Exif\0";
    bool has_data = false;
    for (size_t at = 0; at + 2 <= size; at++) {
        if (!starts_segment(bytes + at))
            continue;
        int marker = bytes[at + 1];
        if (marker == JPEG_END)
            return has_data || error_set(error, "the JPEG file holds no picture");
        size_t length = size - at < 4 ? 0 : load(bytes + at + 2, 2, true);
        if (length < 2 || length > size - at - 2)
            break;
        const unsigned char *data = bytes + at + 4;
        size_t data_size = length - 2;
        if (marker == JPEG_EXIF && data_size >= sizeof exif && !memcmp(data, exif, sizeof exif))
            *orientation = exif_orientation(data + sizeof exif, data_size - sizeof exif);
        if (marker <= JPEG_PROGRESSIVE_FRAME && data_size > 4 &&
            !check_jpeg_frame(data, size, error))
            return false;
        has_data |= marker == JPEG_SCAN;
        at += length + 1;
    }
    return error_set(error, "the JPEG file is truncated");
}

bool image_scan(const unsigned char *bytes, size_t size, image_facts *facts, graft_error *error) {
    *facts = (image_facts){UPRIGHT, 0};
    return bytes[0] == JPEG_MARK ? scan_jpeg(bytes, size, &facts->orientation, error)
                                 : scan_png(bytes, size, facts, error);
}
