#include "image_alpha.h"

#include "image_codecs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WAITING, QUEUED, COLOURED };

/* Colours spread outwards one ring of pixels at a time. */
typedef struct bleeding {
    image *picture;
    uint8_t *states;
    uint32_t *queue;
    size_t queued;
} bleeding;

bool image_has_alpha_below(const image *picture, uint16_t level) {
    size_t count = channels_have_alpha(picture->channels) ? picture->width * picture->height : 0;
    for (size_t pixel = 0; pixel < count; pixel++) {
        if (image_alpha(picture, pixel) < level)
            return true;
    }
    return false;
}

/* The pixel and those around it. Returns their number. */
static size_t neighbourhood(const image *picture, size_t pixel, size_t found[9]) {
    size_t x = pixel % picture->width, y = pixel / picture->width, count = 0;
    for (size_t row = y - (y > 0); row <= y + 1 && row < picture->height; row++) {
        for (size_t column = x - (x > 0); column <= x + 1 && column < picture->width; column++)
            found[count++] = row * picture->width + column;
    }
    return count;
}

static void queue_neighbours(bleeding *work, size_t pixel) {
    size_t near[9];
    for (size_t i = neighbourhood(work->picture, pixel, near); i-- > 0;) {
        if (work->states[near[i]] == WAITING) {
            work->states[near[i]] = QUEUED;
            work->queue[work->queued++] = (uint32_t)near[i];
        }
    }
}

/* The mean of the coloured neighbours, of which the more opaque count for more. */
static void colour_in(const bleeding *work, size_t pixel) {
    const image *picture = work->picture;
    size_t near[9], colours = picture->channels - 1;
    double sums[MAX_CHANNELS] = {0}, total = 0;
    for (size_t i = neighbourhood(picture, pixel, near); i-- > 0;) {
        if (work->states[near[i]] != COLOURED)
            continue;
        double weight = image_alpha(picture, near[i]) + 1;
        total += weight;
        for (size_t channel = 0; channel < colours; channel++)
            sums[channel] += weight * picture->samples[near[i] * picture->channels + channel];
    }
    for (size_t channel = 0; channel < colours; channel++)
        picture->samples[pixel * picture->channels + channel] =
            (uint16_t)lround(sums[channel] / total);
}

static void spread(bleeding *work, size_t count) {
    for (size_t pixel = 0; pixel < count; pixel++)
        work->states[pixel] = image_alpha(work->picture, pixel) ? COLOURED : WAITING;
    for (size_t pixel = 0; pixel < count; pixel++) {
        if (work->states[pixel] == COLOURED)
            queue_neighbours(work, pixel);
    }
    for (size_t ring = 0, end = work->queued; ring < end; end = work->queued) {
        for (size_t i = ring; i < end; i++)
            colour_in(work, work->queue[i]);
        for (; ring < end; ring++) {
            work->states[work->queue[ring]] = COLOURED;
            queue_neighbours(work, work->queue[ring]);
        }
    }
}

bool image_bleed(const image *picture, image *copy, graft_error *error) {
    *copy = *picture;
    copy->colour.profile = NULL;
    if (!image_allocate(copy, error))
        return false;
    size_t count = picture->width * picture->height;
    memcpy(copy->samples, picture->samples, count * picture->channels * sizeof *copy->samples);
    bleeding work = {copy, calloc(count, 1), malloc(count * sizeof *work.queue), 0};
    bool done = work.states && work.queue;
    if (done)
        spread(&work, count);
    free(work.states);
    free(work.queue);
    return done || image_lacks_memory(error);
}

/* Where the centre of pixel `index` of `size` falls among `source_size` pixels. */
static double source_position(size_t index, size_t size, size_t source_size) {
    double position = ((double)index + 0.5) * (double)source_size / (double)size - 0.5;
    double last = (double)(source_size - 1);
    return position < 0 ? 0 : position < last ? position : last;
}

double image_resized_alpha(const image *picture, const image *resized, size_t x, size_t y) {
    double across = source_position(x, resized->width, picture->width);
    double down = source_position(y, resized->height, picture->height);
    size_t column = (size_t)across, row = (size_t)down;
    across -= (double)column;
    down -= (double)row;
    size_t top = row * picture->width + column, bottom = top + (down > 0 ? picture->width : 0);
    size_t right = across > 0;
    double upper =
        (1 - across) * image_alpha(picture, top) + across * image_alpha(picture, top + right);
    double lower =
        (1 - across) * image_alpha(picture, bottom) + across * image_alpha(picture, bottom + right);
    return ((1 - down) * upper + down * lower) / IMAGE_WHITE;
}
