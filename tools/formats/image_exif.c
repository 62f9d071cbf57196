#include "image_exif.h"

#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

enum { MPF_ENTRIES_TAG = 0xb002, MPF_ENTRY_BYTES = 16, MPF_SIZE_OFFSET = 4 };

/* NULL if there is no memory. libexif reads at most 64 KB. */
static ExifData *load(const unsigned char *tiff, size_t size) {
    size = size < UINT16_MAX ? size : UINT16_MAX;
    unsigned char *block = malloc(sizeof EXIF_PREFIX + size);
    ExifData *data = block ? exif_data_new() : NULL;
    if (data) {
        memcpy(block, EXIF_PREFIX, sizeof EXIF_PREFIX);
        memcpy(block + sizeof EXIF_PREFIX, tiff, size);
        exif_data_unset_option(data, EXIF_DATA_OPTION_IGNORE_UNKNOWN_TAGS);
        exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(data, block, (unsigned)(sizeof EXIF_PREFIX + size));
    }
    free(block);
    return data;
}

static const ExifEntry *find(ExifData *data, int tag) {
    const ExifEntry *entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], tag) : NULL;
    return entry && entry->data ? entry : NULL;
}

uint32_t exif_orientation(const unsigned char *data, size_t size) {
    size_t prefix = sizeof EXIF_PREFIX;
    prefix = size >= prefix && memcmp(data, EXIF_PREFIX, prefix) == 0 ? prefix : 0;
    ExifData *exif = load(data + prefix, size - prefix);
    const ExifEntry *entry = find(exif, EXIF_TAG_ORIENTATION);
    uint32_t orientation = 0;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
        orientation = exif_get_long(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return orientation;
}

size_t exif_attached_bytes(const unsigned char *index, size_t size) {
    ExifData *exif = load(index, size);
    const ExifEntry *list = find(exif, MPF_ENTRIES_TAG);
    size_t total = 0;
    for (size_t i = 1; list && i < list->size / MPF_ENTRY_BYTES; i++)
        total += exif_get_long(list->data + i * MPF_ENTRY_BYTES + MPF_SIZE_OFFSET,
                               exif_data_get_byte_order(exif));
    exif_data_unref(exif);
    return total;
}
