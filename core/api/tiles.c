/* Choosing how to cut a picture. */
#include "api/tiles.h"

#include "graph/channels.h"

#include <inttypes.h>

enum { USUAL_STEP = 512, MARGINS_PER_STEP = 8, FEW_ROWS = 16 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* The axis of an image's rows, which that of its columns follows. */
static int row_axis(int rank, const int64_t *shape, int64_t channel_axis) {
    if (!channel_axis && rank > 2)
        channel_axis =
            graft_is_channel_count(shape[rank - 1]) && !graft_is_channel_count(shape[rank - 3])
                ? CHANNELS_LAST
                : CHANNELS_FIRST;
    return rank - (channel_axis == CHANNELS_LAST && rank > 2 ? 3 : 2);
}

static int input_row_axis(const size_family *family, size_t input) {
    const graft_binding *binding = &family->bindings[input];
    if (binding->values)
        return -1;
    return row_axis(binding->rank, binding->shape,
                    binding->channel_axis ? binding->channel_axis
                                          : family->graph->inputs[input].port.channel_axis);
}

static bool find_picture(graft_tiles *made, fault *raised) {
    size_family *family = &made->family;
    tile_axis *sides = made->sides;
    for (size_t i = 0; i < family->graph->input_count; i++) {
        int rows = input_row_axis(family, i);
        const int64_t *size = family->bindings[i].shape + (rows < 0 ? 0 : rows);
        if (family->states[i])
            return RAISE(raised, GRAFT_UNSUPPORTED, "a model with state cannot run in tiles");
        if (rows >= 0 && size[0] * size[1] > sides[0].picture * sides[1].picture) {
            sides[0].picture = size[0];
            sides[1].picture = size[1];
        }
    }
    for (int side = 0; side < 2; side++) {
        tile_axis *along = &sides[side];
        along->tile = along->picture;
        along->alignment = 1;
        if (!(along->axes = NEW(&family->memory, int, family->graph->input_count)))
            return false;
        for (size_t i = 0; i < family->graph->input_count; i++) {
            const graft_port *port = &family->graph->inputs[i].port;
            const graft_binding *binding = &family->bindings[i];
            int rows = input_row_axis(family, i);
            bool is_cut = rows >= 0 && binding->shape[rows] == sides[0].picture &&
                          binding->shape[rows + 1] == sides[1].picture;
            along->axes[i] = is_cut ? rows + side : -1;
            if (is_cut && port->rank == binding->rank && !port->symbols[rows + side] &&
                port->shape[rows + side]) {
                along->is_fixed = true;
                along->tile = port->shape[rows + side];
            }
        }
    }
    return sides[0].picture || INVALID(raised, "no input is bound to the shape of a picture");
}

/* ---- The reach ---- */

typedef struct probe {
    graft_executor *bound;
    traced_axis traced[2];
    int64_t size[2];
} probe;

static graft_executor *make_at(graft_tiles *made, const int64_t *size, extent how_far,
                               fault *raised) {
    for (int side = 0; side < 2; side++)
        graft_family_resize(&made->family, made->sides[side].axes, size[side]);
    return graft_family_make(&made->family, how_far, (graft_buffer){0}, raised);
}

/* Its traces lie in its executor's memory. */
static bool trace_probe(const graft_tiles *made, probe *at, fault *raised) {
    const program *bound = &at->bound->first.program;
    int *axes = NEW(&at->bound->memory, int, bound->input_count);
    for (int side = 0; axes && side < 2; side++) {
        for (size_t i = 0; i < bound->input_count; i++)
            axes[i] = made->sides[side].is_whole ? -1
                      : made->sides[side].axes[i] >= 0 && bound->bindings[i].pixels
                          ? side
                          : made->sides[side].axes[i];
        at->traced[side] = (traced_axis){.bound = bound};
        if (!graft_trace_axis(&at->traced[side], axes, &at->bound->memory, raised))
            return false;
    }
    return axes;
}

/* Whether the graph does at another size what it does at that of `known`. */
static bool agrees_at(graft_tiles *made, const probe *known, int64_t height, int64_t width,
                      fault *raised) {
    probe other = {.size = {height, width}};
    bool agrees = (other.bound = make_at(made, other.size, UP_TO_PROGRAM, raised)) &&
                  trace_probe(made, &other, raised);
    for (int side = 0; agrees && side < 2; side++)
        agrees = made->sides[side].is_whole ||
                 graft_traces_agree(&known->traced[side], &other.traced[side],
                                    other.size[side] - known->size[side], raised);
    graft_executor_destroy(other.bound);
    return agrees;
}

static bool take_traces(graft_tiles *made, const probe *whole, fault *raised) {
    int64_t grown[2];
    for (int side = 0; side < 2; side++) {
        tile_axis *along = &made->sides[side];
        along->alignment = whole->traced[side].alignment;
        grown[side] = whole->size[side] + (along->is_fixed ? 0 : along->alignment);
    }
    for (size_t i = 0; i < made->family.port_count; i++) {
        trace *own = made->ports[i].traces;
        own[0] = *trace_of_port(&whole->traced[0], i);
        own[1] = *trace_of_port(&whole->traced[1], i);
        made->ports[i].is_cut = own[0].step || own[1].step;
        for (int side = 0; side < 2; side++) {
            if (own[side].step)
                made->sides[side].margin =
                    larger(made->sides[side].margin,
                           ceil_div(larger(own[side].before, own[side].after) * own[side].step,
                                    own[side].parts));
        }
        if (made->sides[0].is_whole && own[1].step && own[1].axis > 0)
            own[0] = (trace){1, 1, own[1].axis - 1, INT32_MAX, INT32_MAX};
        if (made->ports[i].is_cut &&
            (!own[0].step || !own[1].step || own[1].axis != own[0].axis + 1))
            return RAISE(raised, GRAFT_UNSUPPORTED, "the output '%s' is not a picture",
                         made->family.bindings[i].name);
    }
    return agrees_at(made, whole, grown[0], grown[1], raised);
}

/* Without a reach, each output is taken to show the whole tile, at whatever scale it has. */
static bool assume_traces(graft_tiles *made, const probe *tile, fault *raised) {
    const program *bound = &tile->bound->first.program;
    made->sides[0].alignment = made->sides[1].alignment = 1;
    for (size_t i = 0; i < made->family.port_count; i++) {
        const graft_tensor *type = &bound->port_values[i]->tensor;
        bool is_input = i < bound->input_count;
        int rows = is_input ? made->sides[0].axes[i]
                   : type->rank > 2
                       ? row_axis(type->rank, type->shape, bound->ports[i].channel_axis)
                       : -1;
        rows = rows >= 0 && bound->bindings[i].pixels ? 0 : rows;
        if (!is_input &&
            (rows < 0 || !graft_element_count(type) ||
             type->shape[rows] * tile->size[1] != type->shape[rows + 1] * tile->size[0]))
            return RAISE(raised, GRAFT_UNSUPPORTED,
                         "the output '%s' is not a picture of its input, so it cannot be blended",
                         bound->ports[i].name);
        made->ports[i].is_cut = rows >= 0;
        for (int side = 0; rows >= 0 && side < 2; side++) {
            int64_t size = type->shape[rows + side], *alignment = &made->sides[side].alignment;
            int64_t common = graft_common_divisor(size, tile->size[side]);
            int64_t unit = tile->size[side] / common;
            made->ports[i].traces[side] = (trace){size / common, unit, rows + side, 0, 0};
            *alignment *= unit / graft_common_divisor(*alignment, unit);
        }
    }
    return true;
}

/* ---- The size of a tile ---- */

/* The input pixels by which tiles must overlap, given the sizes in a probe. */
static int64_t overlap_of(const graft_tiles *made, const probe *known, int side) {
    const program *bound = &known->bound->first.program;
    int64_t overlap = made->sides[side].blend;
    for (size_t i = bound->input_count; i < bound->port_count; i++) {
        const trace *own = &made->ports[i].traces[side];
        if (!made->ports[i].is_cut || made->sides[side].is_whole)
            continue;
        int64_t kept = bound->port_values[i]->tensor.shape[own->axis] - own->before - own->after;
        overlap = larger(overlap, known->size[side] - floor_div(kept * own->step, own->parts));
    }
    return overlap;
}

/* The largest tile up to `most` that is in step with the picture's far edge. */
static int64_t fit_tile(const tile_axis *along, int64_t most) {
    if (along->is_fixed || most >= along->picture)
        return along->is_fixed ? along->tile : along->picture;
    return along->picture - ceil_div(along->picture - most, along->alignment) * along->alignment;
}

/* Gives the number of tiles, or 0 if they are too small to get anywhere. */
static int64_t lay_out(tile_axis *along, int64_t tile, int64_t overlap) {
    along->tile = tile;
    along->step = floor_div(tile - overlap, along->alignment) * along->alignment;
    along->last = larger(0, ceil_div(along->picture - tile, along->alignment)) * along->alignment;
    if (!along->last)
        along->step = along->alignment;
    return along->step > 0 ? 1 + ceil_div(along->last, along->step) : 0;
}

/* No value may shrink to one position, and a mirrored edge must not reach the far margin. */
static int64_t least_tile(const tile_axis *along, int64_t overlap) {
    return overlap + along->margin + along->blend + 3 * along->alignment - 1;
}

/* With `balanced`, tiles are as small as their number allows. */
static bool choose_tiles(graft_tiles *made, int64_t most, bool balanced, fault *raised) {
    for (int side = 0; side < 2; side++) {
        tile_axis *along = &made->sides[side];
        int64_t overlap = made->info.overlap[side], least = least_tile(along, overlap);
        int64_t tile = fit_tile(along, most), count = lay_out(along, tile, overlap);
        if (!count || (count > 1 && (along->is_fixed ? tile < 2 * along->blend : most < least)))
            return RAISE(raised, GRAFT_UNSUPPORTED,
                         "tiles of %" PRId64 " pixels are too small: they must overlap by %" PRId64
                         ", and so need %" PRId64,
                         along->is_fixed ? tile : most, overlap, least);
        while (balanced && !along->is_fixed && tile - along->alignment >= least &&
               lay_out(along, tile - along->alignment, overlap) == count)
            tile -= along->alignment;
        made->info.count[side] = lay_out(along, tile, overlap);
        made->info.tile[side] = tile;
    }
    return true;
}

/* ---- The executor ---- */

static void describe_port(const graft_tiles *made, size_t index, tile_port *port) {
    const program *bound = &made->executor->first.program;
    const graft_tensor *type = &bound->port_values[index]->tensor;
    port->whole = bound->ports[index];
    port->planes = 1;
    port->pixel_bytes = port->whole.bytes;
    port->size[0] = port->size[1] = port->tile[0] = port->tile[1] = 1;
    if (!port->is_cut)
        return;
    int rows = port->traces[0].axis, shown = rows;
    if (bound->bindings[index].pixels)
        shown = row_axis(port->whole.rank, port->whole.shape, port->whole.channel_axis);
    for (int axis = 0; axis < rows; axis++)
        port->planes *= (size_t)type->shape[axis];
    port->pixel_bytes = (size_t)type->strides[rows + 1] * graft_dtype_size(type->dtype);
    for (int side = 0; side < 2; side++) {
        const tile_axis *along = &made->sides[side];
        port->tile[side] = type->shape[rows + side];
        port->size[side] = port->whole.shape[shown + side] =
            larger(0, port->tile[side] + scaled(&port->traces[side], along->picture - along->tile));
    }
    port->whole.bytes = port->planes * (size_t)(port->size[0] * port->size[1]) * port->pixel_bytes;
}

static bool make_executor(graft_tiles *made, fault *raised) {
    graft_executor *executor = made->executor = make_at(made, made->info.tile, WHOLE, raised);
    size_t input_count = made->family.graph->input_count;
    if (executor && executor->first.program.is_later)
        return RAISE(raised, GRAFT_UNSUPPORTED, "some of its shapes depend on the data");
    for (size_t i = 0; executor && i < made->family.port_count; i++) {
        tile_port *port = &made->ports[i];
        size_t bytes = executor->first.program.ports[i].bytes;
        describe_port(made, i, port);
        if (!graft_shape_is_sane(port->whole.rank, port->whole.shape) ||
            (double)port->size[0] * (double)port->size[1] *
                    (double)(port->planes * port->pixel_bytes) >
                (double)MAX_BYTES)
            return INVALID(raised, "'%s' would be too large", port->whole.name);
        if (!(port->buffer = graft_region_block(&executor->memory, bytes)))
            return false;
        if (i < input_count)
            made->inputs[i] = (graft_input){port->buffer, .bytes = bytes};
        else
            made->outputs[i - input_count] = (graft_output){port->buffer, .bytes = bytes};
    }
    return executor;
}

/* Smaller tiles are better than the slower kernels that a plan falls back on to fit. */
static bool make_what_fits(graft_tiles *made, int64_t most, fault *raised) {
    int64_t least = larger(least_tile(&made->sides[0], made->info.overlap[0]),
                           least_tile(&made->sides[1], made->info.overlap[1]));
    for (most = larger(most, least);; most = most * 3 / 4) {
        bool is_last =
            most * 3 / 4 < 2 * least || (made->sides[0].is_fixed && made->sides[1].is_fixed);
        bool fits = choose_tiles(made, most, true, raised) && make_executor(made, raised);
        if (is_last || (fits ? !made->executor->first.plan.lean
                             : raised->status && raised->status != GRAFT_OUT_OF_MEMORY))
            return fits;
        graft_executor_destroy(made->executor);
        made->executor = NULL;
        raised->status = GRAFT_OK;
    }
}

static bool cut_exactly(graft_tiles *made, const probe *whole, int64_t asked, fault *raised) {
    int64_t *overlap = made->info.overlap;
    for (int side = 0; side < 2; side++)
        overlap[side] = overlap_of(made, whole, side);
    int64_t margins = larger(overlap[0], overlap[1]);
    return (asked ? choose_tiles(made, asked, false, raised) && make_executor(made, raised)
                  : make_what_fits(made, margins + larger(USUAL_STEP, MARGINS_PER_STEP * margins),
                                   raised)) &&
           agrees_at(made, whole, made->info.tile[0], made->info.tile[1], raised);
}

static bool blend_at(graft_tiles *made, const int64_t *size, fault *raised) {
    probe tile = {.size = {size[0], size[1]}};
    made->sides[0].tile = size[0];
    made->sides[1].tile = size[1];
    bool cut = (tile.bound = make_at(made, tile.size, UP_TO_PROGRAM, raised)) &&
               assume_traces(made, &tile, raised);
    graft_executor_destroy(tile.bound);
    return cut && choose_tiles(made, 0, false, raised) && make_executor(made, raised);
}

/* The model may need sizes of some multiple, so the tile stays as it was asked for, or is halved
 * until it fits the memory. */
static bool cut_to_blend(graft_tiles *made, const graft_tile_options *wanted, fault *raised) {
    bool is_fixed[2];
    for (int side = 0; side < 2; side++) {
        tile_axis *along = &made->sides[side];
        is_fixed[side] = along->is_fixed;
        along->is_fixed = true;
        along->blend = made->info.overlap[side] = wanted->blend;
    }
    made->info.blended = true;
    int64_t most = wanted->tile ? wanted->tile : USUAL_STEP;
    while (!wanted->tile && most < 2 * (int64_t)wanted->blend)
        most *= 2;
    for (;; most /= 2) {
        int64_t size[2];
        for (int side = 0; side < 2; side++)
            size[side] =
                is_fixed[side] ? made->sides[side].tile : smaller(made->sides[side].picture, most);
        if (blend_at(made, size, raised))
            return true;
        if (wanted->tile || most / 2 < 2 * (int64_t)wanted->blend ||
            (raised->status && raised->status != GRAFT_OUT_OF_MEMORY))
            return false;
        graft_executor_destroy(made->executor);
        made->executor = NULL;
        raised->status = GRAFT_OK;
    }
}

/* Where one tile holds all, no port is cut, and any model will do. */
static bool leave_whole(graft_tiles *made, fault *raised) {
    made->sides[0].alignment = made->sides[1].alignment = 1;
    for (size_t i = 0; i < made->family.port_count; i++)
        made->ports[i].is_cut = made->family.bindings[i].pixels;
    for (size_t i = 0; i < made->family.port_count; i++)
        for (int side = 0; side < 2; side++)
            made->ports[i].traces[side] = (trace){1, 1, side, INT32_MAX, INT32_MAX};
    return choose_tiles(made, INT64_MAX, false, raised) && make_executor(made, raised);
}

static bool is_one_tile(const tile_axis *along, int64_t asked) {
    return along->is_fixed ? along->tile == along->picture
                           : along->picture <= (asked ? asked : USUAL_STEP);
}

static bool build(graft_tiles *made, const graft_tile_options *wanted, fault *raised) {
    size_family *family = &made->family;
    made->ports = NEW(&family->memory, tile_port, family->port_count);
    made->inputs = NEW(&family->memory, graft_input, family->graph->input_count);
    made->outputs = NEW(&family->memory, graft_output, family->graph->output_count);
    if (!made->ports || !made->inputs || !made->outputs || !find_picture(made, raised))
        return false;
    probe whole = {.size = {made->sides[0].tile, made->sides[1].tile}};
    if (!(whole.bound = make_at(made, whole.size, UP_TO_PROGRAM, raised)))
        return false;
    if (!graft_family_take_tuning(family, raised)) {
        graft_executor_destroy(whole.bound);
        return false;
    }
    bool exact = trace_probe(made, &whole, raised) && take_traces(made, &whole, raised);
    /* A sound is a picture whose few rows are channels, which every node may mix. */
    if (!exact && raised->status && raised->status != GRAFT_OUT_OF_MEMORY &&
        made->sides[0].picture <= FEW_ROWS && made->sides[0].tile == made->sides[0].picture &&
        !is_one_tile(&made->sides[1], wanted->tile)) {
        made->sides[0].is_whole = made->sides[0].is_fixed = true;
        made->sides[0].margin = made->sides[1].margin = 0;
        raised->status = GRAFT_OK;
        exact = trace_probe(made, &whole, raised) && take_traces(made, &whole, raised);
    }
    bool cut = exact && cut_exactly(made, &whole, wanted->tile, raised);
    graft_executor_destroy(whole.bound);
    if (exact || !raised->status || raised->status == GRAFT_OUT_OF_MEMORY)
        return cut;
    bool is_whole =
        is_one_tile(&made->sides[0], wanted->tile) && is_one_tile(&made->sides[1], wanted->tile);
    if (!is_whole && !wanted->blend) {
        graft_append(raised->error.message, sizeof raised->error,
                     ", so tiles cannot give the result of the whole picture");
        return false;
    }
    raised->status = GRAFT_OK;
    return is_whole ? leave_whole(made, raised) : cut_to_blend(made, wanted, raised);
}

graft_status graft_tiles_create(graft_graph *graph, const graft_executor_options *options,
                                const graft_tile_options *tiling, graft_tiles **tiles,
                                graft_error *error) {
    if (tiles)
        *tiles = NULL;
    if (!graph || !tiles)
        return graft_null_argument(__func__, error);
    graft_tile_options wanted;
    if (!graft_read_sized(&wanted, sizeof wanted, tiling))
        return graft_misuse("graft_tile_options.size is not set", error);
    heap *memory = &graph->runtime->heap;
    fault raised = {.file = graph->name};
    graft_tiles *made = graft_heap_take_zeroed(memory, sizeof *made);
    bool built = made && graft_family_open(&made->family, graph, options, &raised) &&
                 build(made, &wanted, &raised);
    if (built) {
        made->info.size = sizeof made->info;
        made->info.executor = made->executor;
        *tiles = made;
    } else {
        graft_tiles_destroy(made);
    }
    return graft_conclude(built, &raised, memory, error);
}

void graft_tiles_destroy(graft_tiles *tiles) {
    if (!tiles)
        return;
    graft_executor_destroy(tiles->executor);
    graft_family_close(&tiles->family, tiles);
}

const graft_port *graft_tiles_input(const graft_tiles *tiles, size_t index) {
    return tiles && index < tiles->family.graph->input_count ? &tiles->ports[index].whole : NULL;
}

const graft_port *graft_tiles_output(const graft_tiles *tiles, size_t index) {
    const graft_graph *graph = tiles ? tiles->family.graph : NULL;
    return graph && index < graph->output_count ? &tiles->ports[graph->input_count + index].whole
                                                : NULL;
}

const graft_tile_info *graft_tiles_info(const graft_tiles *tiles) {
    return tiles ? &tiles->info : NULL;
}
