/* Running the tiles: copying each out of the picture, and its result into place. */
#include "api/tiles.h"

#include <math.h>

typedef struct interval {
    int64_t begin, end;
} interval;

/* The caller's buffer for a port. */
typedef struct canvas {
    char *data;
    size_t pitch;
} canvas;

typedef struct job {
    graft_tiles *tiles;
    const graft_input *inputs;
    const graft_output *outputs;
    interval changed[2]; /* in input pixels */
    interval starts[2];  /* of the tiles, before the last one is pulled back */
} job;

static int64_t clamp(int64_t number, int64_t least, int64_t most) {
    return number < least ? least : number > most ? most : number;
}

static graft_input buffer_of(const job *work, size_t port) {
    size_t input_count = work->tiles->family.graph->input_count;
    if (port < input_count)
        return work->inputs[port];
    const graft_output *given = &work->outputs[port - input_count];
    return (graft_input){given->data, given->bytes, given->row_pitch, given->offset};
}

static canvas canvas_of(const job *work, size_t port) {
    const tile_port *own = &work->tiles->ports[port];
    graft_input given = buffer_of(work, port);
    return (canvas){(char *)given.data + given.offset,
                    given.row_pitch ? given.row_pitch : (size_t)own->size[1] * own->pixel_bytes};
}

static bool is_used(const graft_tiles *tiles, size_t port) {
    return tiles->ports[port].whole.bytes && !tiles->family.bindings[port].values;
}

static bool check_buffer(const job *work, size_t port, fault *raised) {
    const tile_port *own = &work->tiles->ports[port];
    graft_input given = buffer_of(work, port);
    size_t row = (size_t)own->size[1] * own->pixel_bytes, rows = (size_t)own->size[0];
    if (!given.row_pitch)
        return graft_check_buffer(&own->whole, given, own->whole.bytes, raised);
    if (!work->tiles->family.bindings[port].pixels || given.row_pitch < row ||
        given.row_pitch > SIZE_MAX / 2 / rows)
        return INVALID(raised, "'%s' cannot have a row pitch of %zu", own->whole.name,
                       given.row_pitch);
    return graft_check_buffer(&own->whole, given, (rows - 1) * given.row_pitch + row, raised);
}

/* The positions of an output that the changed pixels can reach: all but those that a tile on either
 * side of them would get right. Near an edge, a mirrored border may carry them to the edge. */
static interval affected(const job *work, const tile_port *port, int side) {
    const tile_axis *along = &work->tiles->sides[side];
    const trace *own = &port->traces[side];
    int64_t size = port->size[side], unit = along->alignment;
    if (!port->is_cut || along->blend)
        return (interval){0, size};
    int64_t tile_end = floor_div(work->changed[side].begin - along->tile, unit) * unit;
    int64_t begin = scaled(own, tile_end) + port->tile[side] - own->after;
    int64_t end = scaled(own, ceil_div(work->changed[side].end, unit) * unit) + own->before;
    int64_t slack = scaled(own, unit) + 1;
    bool to_begin = !work->changed[side].begin || (own->before && begin <= 2 * own->before + slack);
    bool to_end = work->changed[side].end == along->picture ||
                  (own->after && end >= size - 2 * own->after - slack);
    return (interval){to_begin ? 0 : clamp(begin, 0, size), to_end ? size : clamp(end, 0, size)};
}

static void find_starts(job *work, int side) {
    const graft_tiles *tiles = work->tiles;
    const tile_axis *along = &tiles->sides[side];
    int64_t first = along->last, end = 0;
    for (size_t i = tiles->family.graph->input_count; i < tiles->family.port_count; i++) {
        const trace *own = &tiles->ports[i].traces[side];
        if (!tiles->ports[i].is_cut)
            continue;
        interval needed = affected(work, &tiles->ports[i], side);
        first = clamp(floor_div((needed.begin - own->before) * own->step, own->parts), 0, first);
        end = clamp(ceil_div((needed.end - own->before) * own->step, own->parts), end, INT64_MAX);
    }
    first -= first % along->alignment;
    int64_t count = clamp(ceil_div(end - first, along->step), 1,
                          1 + ceil_div(along->last - first, along->step));
    work->starts[side] = (interval){first, first + count * along->step};
}

static void copy_in(const job *work, size_t port, const int64_t *origin) {
    const tile_port *own = &work->tiles->ports[port];
    canvas from = canvas_of(work, port);
    int64_t top = own->is_cut ? origin[0] : 0, left = own->is_cut ? origin[1] : 0;
    size_t pixel = own->pixel_bytes, inside = (size_t)clamp(own->size[1] - left, 1, own->tile[1]);
    left = clamp(left, 0, own->size[1] - 1);
    char *to = own->buffer;
    for (size_t plane = 0; plane < own->planes; plane++) {
        for (int64_t y = 0; y < own->tile[0]; y++, to += (size_t)own->tile[1] * pixel) {
            size_t row = plane * (size_t)own->size[0] + (size_t)clamp(top + y, 0, own->size[0] - 1);
            memcpy(to, from.data + row * from.pitch + (size_t)left * pixel, inside * pixel);
            for (size_t x = inside; x < (size_t)own->tile[1]; x++)
                memcpy(to + x * pixel, to + (inside - 1) * pixel, pixel);
        }
    }
}

/* The part of an output that one tile writes, and where the tile lies in it. */
typedef struct portion {
    interval written;
    int64_t origin;
    int64_t rise_end, fall_begin, ramp; /* where it is blended with the tiles before and after */
} portion;

static portion portion_of(const job *work, const tile_port *port, int side, int64_t start) {
    const tile_axis *along = &work->tiles->sides[side];
    const trace *own = &port->traces[side];
    if (!port->is_cut)
        return (portion){{0, 1}, 0, 0, 1, 0};
    interval needed = affected(work, port, side);
    int64_t ramp = scaled(own, along->blend), begin = start ? scaled(own, start) + own->before : 0;
    int64_t next =
        start < along->last ? scaled(own, start + along->step) + own->before : needed.end;
    return (portion){{clamp(begin, needed.begin, needed.end), clamp(next + ramp, 0, needed.end)},
                     scaled(own, clamp(start, 0, along->last)),
                     start ? begin + ramp : 0,
                     next,
                     ramp};
}

static double rise_at(const portion *of, int64_t at) {
    return at < of->rise_end ? 1 - ((double)(of->rise_end - at) - 0.5) / (double)of->ramp : 1;
}

static void blend_elements(graft_dtype dtype, size_t bytes, double share, char *to,
                           const char *from) {
    size_t size = graft_dtype_size(dtype);
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t a = 0, b = 0; /* a frame need not be aligned */
        memcpy(&a, to + at, size);
        memcpy(&b, from + at, size);
        double old = graft_element_get(&a, dtype, 0);
        double mixed = old + share * (graft_element_get(&b, dtype, 0) - old);
        if (graft_is_float(dtype) || dtype == GRAFT_U8)
            graft_element_set(&a, dtype, 0, dtype == GRAFT_U8 ? floor(mixed + 0.5) : mixed);
        else if (share > 0.5) /* labels have no mean */
            a = b;
        memcpy(to + at, &a, size);
    }
}

static void blend_fields(size_t bits, size_t bytes, double share, char *to, const char *from) {
    uint64_t a = 0, b = 0, mixed = 0, mask = (UINT64_C(1) << bits) - 1;
    memcpy(&a, to, bytes);
    memcpy(&b, from, bytes);
    for (size_t shift = 0; shift < 8 * bytes; shift += bits)
        mixed |= (uint64_t)((1 - share) * (double)(a >> shift & mask) +
                            share * (double)(b >> shift & mask) + 0.5)
                 << shift;
    memcpy(to, &mixed, bytes);
}

static void blend_pixel(const graft_port *port, graft_pixels format, size_t bytes, double share,
                        char *to, const char *from) {
    if (format == GRAFT_PIXELS_RGBA16 || format == GRAFT_PIXELS_RGB10A2)
        blend_fields(format == GRAFT_PIXELS_RGBA16 ? 16 : 10, bytes, share, to, from);
    else
        blend_elements(!format                          ? port->dtype
                       : format <= GRAFT_PIXELS_BGRA8   ? GRAFT_U8
                       : format == GRAFT_PIXELS_RGBA16F ? GRAFT_F16
                                                        : GRAFT_F32,
                       bytes, share, to, from);
}

/* Blended tiles have weights that rise and fall linearly, and add up to 1. Each is mixed in by its
 * share of the weights so far, which needs no second picture. */
static void copy_out(const job *work, size_t port, const int64_t *start) {
    const tile_port *own = &work->tiles->ports[port];
    canvas to = canvas_of(work, port);
    portion down = portion_of(work, own, 0, start[0]), across = portion_of(work, own, 1, start[1]);
    size_t pixel = own->pixel_bytes;
    int64_t end = across.written.end;
    for (size_t plane = 0; across.written.begin < end && plane < own->planes; plane++) {
        for (int64_t y = down.written.begin; y < down.written.end; y++) {
            char *row = to.data + (plane * (size_t)own->size[0] + (size_t)y) * to.pitch;
            const char *from =
                own->buffer + (plane * (size_t)own->tile[0] + (size_t)(y - down.origin)) *
                                  (size_t)own->tile[1] * pixel;
            double high = rise_at(&down, y);
            int64_t x = across.written.begin;
            for (; x < end && (high < 1 || x < across.rise_end); x++) {
                double fall = x < across.fall_begin ? 1
                                                    : 1 - ((double)(x - across.fall_begin) + 0.5) /
                                                              (double)across.ramp;
                blend_pixel(&own->whole, work->tiles->family.bindings[port].pixels, pixel,
                            high * rise_at(&across, x) * fall / (1 - high + high * fall),
                            row + (size_t)x * pixel, from + (size_t)(x - across.origin) * pixel);
            }
            memcpy(row + (size_t)x * pixel, from + (size_t)(x - across.origin) * pixel,
                   (size_t)(end - x) * pixel);
        }
    }
}

static bool run_tile(const job *work, const int64_t *start, fault *raised) {
    graft_tiles *tiles = work->tiles;
    const graft_graph *graph = tiles->family.graph;
    int64_t origin[] = {clamp(start[0], 0, tiles->sides[0].last),
                        clamp(start[1], 0, tiles->sides[1].last)};
    for (size_t i = 0; i < graph->input_count; i++)
        if (is_used(tiles, i))
            copy_in(work, i, origin);
    tiles->executor->run_count = 0; /* so every tile draws the same random numbers */
    raised->status = graft_run(tiles->executor, tiles->inputs, graph->input_count, tiles->outputs,
                               graph->output_count, &raised->error);
    for (size_t i = graph->input_count; !raised->status && i < tiles->family.port_count; i++)
        if (is_used(tiles, i))
            copy_out(work, i, start);
    return !raised->status;
}

static bool run_all(const job *work, const graft_tile_run *how, fault *raised) {
    const tile_axis *sides = work->tiles->sides;
    const tile_port *first = &work->tiles->ports[work->tiles->family.graph->input_count];
    const interval *starts = work->starts;
    double area =
        (double)(starts[0].end - starts[0].begin) * (double)(starts[1].end - starts[1].begin);
    double done = 0;
    int64_t start[2], final_rows = 0;
    for (start[0] = starts[0].begin; start[0] < starts[0].end; start[0] += sides[0].step) {
        for (start[1] = starts[1].begin; start[1] < starts[1].end; start[1] += sides[1].step) {
            if (!run_tile(work, start, raised))
                return false;
            done += (double)sides[0].step * (double)sides[1].step;
            if (start[1] + sides[1].step == starts[1].end && first->is_cut)
                final_rows = done == area ? first->size[0]
                                          : clamp(portion_of(work, first, 0, start[0]).fall_begin,
                                                  0, first->size[0]);
            if (how->progress && !how->progress(how->user, done / area, final_rows))
                return RAISE(raised, GRAFT_CANCELLED, "the run was cancelled");
        }
    }
    return true;
}

static interval within(int64_t begin, int64_t length, int64_t size) {
    begin = clamp(begin, INT32_MIN, size);
    return (interval){clamp(begin, 0, size),
                      clamp(begin + clamp(length, 0, INT64_MAX / 2), 0, size)};
}

graft_status graft_tiles_run(graft_tiles *tiles, const graft_input *inputs, size_t input_count,
                             const graft_output *outputs, size_t output_count,
                             const graft_tile_run *given, graft_error *error) {
    if (!tiles || !inputs || !outputs)
        return graft_null_argument(__func__, error);
    if (input_count != tiles->family.graph->input_count ||
        output_count != tiles->family.graph->output_count)
        return graft_misuse("give a buffer for each of the graph's inputs and outputs", error);
    graft_tile_run how;
    if (!graft_read_sized(&how, sizeof how, given))
        return graft_misuse("graft_tile_run.size is not set", error);
    graft_rectangle changed =
        how.changed ? *how.changed : (graft_rectangle){0, 0, INT64_MAX, INT64_MAX};
    job work = {tiles, inputs, outputs,
                .changed = {within(changed.y, changed.height, tiles->sides[0].picture),
                            within(changed.x, changed.width, tiles->sides[1].picture)}};
    fault raised = {0};
    for (size_t i = 0; i < tiles->family.port_count; i++)
        if (is_used(tiles, i) && !check_buffer(&work, i, &raised))
            return graft_conclude(false, &raised, NULL, error);
    bool idle = work.changed[0].begin == work.changed[0].end ||
                work.changed[1].begin == work.changed[1].end;
    interval down = affected(&work, &tiles->ports[input_count], 0);
    interval across = affected(&work, &tiles->ports[input_count], 1);
    idle |= output_count == 1 && (down.begin >= down.end || across.begin >= across.end);
    if (how.redone)
        *how.redone = idle ? (graft_rectangle){0}
                           : (graft_rectangle){across.begin, down.begin, across.end - across.begin,
                                               down.end - down.begin};
    find_starts(&work, 0);
    find_starts(&work, 1);
    os_float_state host = graft_os_enter_default_floats();
    bool ran = idle || run_all(&work, &how, &raised);
    graft_os_leave_default_floats(host);
    return graft_conclude(ran, &raised, NULL, error);
}
