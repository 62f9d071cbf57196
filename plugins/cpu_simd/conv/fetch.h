/* Fetching parts of tensors into the cache before they are needed.
 *
 * A transformed layer reads its inputs, multiplies, and writes its outputs in turns. On a large
 * image the first and the last would wait for memory, which the products leave idle. So between
 * them a piece fetches what it will write, and what the next piece will read. */
#ifndef SIMD_CONV_FETCH_H
#define SIMD_CONV_FETCH_H

#include "product.h"
#include "view.h"

enum { LINE_BYTES = 64, MOST_FETCHED_BOXES = 3 };

/* Equally spaced runs of bytes. */
typedef struct fetch_runs {
    uintptr_t first;
    size_t count, bytes, step;
} fetch_runs;

typedef struct fetch_queue {
    fetch_runs boxes[MOST_FETCHED_BOXES];
    size_t box_count;
    size_t lines; /* that are left */
    size_t done;  /* bytes of the last box's first run */
} fetch_queue;

/* Adds the first plane of a box that lies inside its tensor, if its rows have no gaps. Boxes are
 * fetched in the reverse order. */
static inline void fetch_box(fetch_queue *queue, const conv_view *view, const conv_box *box) {
    const size_t bytes = box->count[AXIS_X] * box->count[AXIS_CHANNEL] * sizeof(float);
    if (!view_is_patch(view) || box_is_empty(box) || queue->box_count == MOST_FETCHED_BOXES)
        return;
    fetch_runs runs = {(uintptr_t)view_patch(view, box).data, box->count[AXIS_Y], bytes,
                       (size_t)view->steps[AXIS_Y] * sizeof(float)};
    if (view->steps[AXIS_X] != (ptrdiff_t)box->count[AXIS_CHANNEL])
        return;
    queue->boxes[queue->box_count++] = runs;
    queue->lines += runs.count * simd_divide_up(runs.bytes, LINE_BYTES);
}

/* Has a product fetch up to so many of the lines that come next, in place of weights. */
static inline void fetch_during(fetch_queue *queue, size_t lines, simd_product *product) {
    product->fetched_bytes = 0;
    if (!queue->lines)
        return;
    fetch_runs *runs = &queue->boxes[queue->box_count - 1];
    const size_t left = simd_divide_up(runs->bytes - queue->done, LINE_BYTES);
    lines = simd_divide_up(left, simd_max(left / lines, 1));
    product->fetched = (const void *)(runs->first + queue->done);
    product->fetched_bytes = lines * LINE_BYTES;
    queue->lines -= lines;
    queue->done += lines * LINE_BYTES;
    if (queue->done >= runs->bytes) {
        queue->done = 0;
        runs->first += runs->step;
        queue->box_count -= --runs->count == 0;
    }
}

#endif
