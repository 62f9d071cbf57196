/* Any bytes are either refused with a message, or read as a picture that can be written again. */
#define _POSIX_C_SOURCE 200809L
#include "../../tools/formats/image.h"
#include "fuzz.h"

#include <stdlib.h>

enum { MOST_WRITTEN_PIXELS = 4096 };

static const void *row_at(void *user, size_t y) {
    static uint16_t row[MOST_WRITTEN_PIXELS * MAX_CHANNELS];
    const image *picture = user;
    size_t count = picture->width * picture->channels;
    for (size_t i = 0; i < count; i++)
        row_set_sample(row, picture->depth, i, picture->samples[y * count + i]);
    return row;
}

static void check_round_trip(image *picture) {
    char *bytes = NULL;
    size_t size = 0;
    graft_error error;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream || !image_write(stream, KIND_PNG, picture, &(image_rows){row_at, picture}, &error))
        abort();
    fclose(stream);
    image again;
    if (!image_decode((const unsigned char *)bytes, size, &again, &error) ||
        again.width != picture->width || again.height != picture->height ||
        again.channels != picture->channels)
        abort();
    for (size_t i = 0; i < again.width * again.height * again.channels; i++) {
        if (abs(again.samples[i] - picture->samples[i]) > (again.depth == 8) * BYTE_TO_SAMPLE / 2)
            abort();
    }
    image_free(&again);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    image picture;
    graft_error error;
    error.message[0] = '\0';
    bool decoded = image_decode(data, size, &picture, &error);
    if (!decoded && !error.message[0])
        abort();
    if (decoded && picture.width * picture.height <= MOST_WRITTEN_PIXELS)
        check_round_trip(&picture);
    image_free(&picture);
    return 0;
}
