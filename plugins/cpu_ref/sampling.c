/* grid_sample and roi_align. Both blend a few pixels along each axis. */
#include "ref.h"

#include <float.h>

enum { MOST_TAPS = 4, MOST_SAMPLES = 4096, BOX_NUMBERS = 4 };

/* The pixels of one axis that a position reads. None: it lies in a padding of zeros. */
typedef struct taps {
    int count;
    int64_t index[MOST_TAPS];
    double weight[MOST_TAPS];
} taps;

static const taps only_pixel = {1, {0}, {1}};

static void add_tap(taps *to, int64_t index, double weight) {
    to->index[to->count] = index;
    to->weight[to->count++] = weight;
}

/* The sum of the weighted pixels of one plane, or the largest of them. `axes` ends with the last
 * axis, and has `only_pixel` where `x` has no such axis. */
static double blend(const graft_tensor *x, int64_t plane, const taps axes[REF_SPATIAL],
                    bool largest) {
    int64_t width = x->shape[x->rank - 1];
    int64_t first = plane * ref_span(x, 2, x->rank);
    int64_t area = x->shape[x->rank - 2] * width;
    double result = largest && axes[1].count && axes[2].count ? -INFINITY : 0;
    for (int i = 0; i < axes[0].count; i++)
        for (int j = 0; j < axes[1].count; j++)
            for (int k = 0; k < axes[2].count; k++) {
                int64_t at = axes[0].index[i] * area + axes[1].index[j] * width + axes[2].index[k];
                double term = axes[0].weight[i] * axes[1].weight[j] * axes[2].weight[k] *
                              ref_load(x, first + at);
                result = largest ? ref_max(result, term) : result + term;
            }
    return result;
}

/* ---- grid_sample ---- */

typedef enum grid_mode { GRID_MODES(CHOICE_CONSTANT, ) } grid_mode;
typedef enum grid_padding { GRID_PADDINGS(CHOICE_CONSTANT, ) } grid_padding;

typedef struct sampler {
    const graft_node *node;
    grid_mode mode;
    grid_padding padding;
    bool align_corners;
} sampler;

static double cubic_weight(double distance) {
    const double a = -0.75;
    double d = fabs(distance);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
}

/* Adds the pixel that stands at `position`, which may be far outside the axis. */
static void add_padded(const sampler *s, taps *to, double position, int64_t size, double weight) {
    double last = (double)(size - 1);
    if (s->padding == REFLECTION && size > 1) {
        double period = 2 * (s->align_corners ? last : (double)size);
        position = fmod(fmod(position, period) + period, period);
        position = position <= last ? position : period - position - !s->align_corners;
    }
    if (s->padding != ZEROS || (position >= 0 && position <= last))
        add_tap(to, (int64_t)ref_clip(position, 0, last), weight);
}

static taps grid_taps(const sampler *s, double coordinate, int64_t size) {
    taps found = {0};
    double span = (double)(size - s->align_corners);
    double shift = s->align_corners ? 0 : 0.5;
    if (s->mode == NEAREST) {
        /* In f32, so that every backend meets the same ties. */
        float scaled = ((float)coordinate + 1) * (float)(span / 2);
        float position = (float)ref_clip(scaled, -FLT_MAX, FLT_MAX) - (float)shift;
        add_padded(s, &found, nearbyintf(position), size, 1);
    } else {
        double position = (coordinate + 1) * span / 2 - shift;
        double below = floor(position);
        int reach = s->mode == CUBIC ? 2 : 1;
        for (int i = 1 - reach; i <= reach; i++) {
            double distance = position - below - i;
            add_padded(s, &found, below + i, size,
                       s->mode == CUBIC ? cubic_weight(distance) : 1 - fabs(distance));
        }
    }
    return found;
}

static void sample_points(ref_walk *part, int64_t first, const void *argument) {
    const sampler *s = argument;
    const graft_tensor *x = s->node->inputs[0];
    const graft_tensor *y = s->node->outputs[0];
    int spatial = x->rank - 2;
    int64_t points = ref_span(y, 2, y->rank);
    for (int64_t point = first; point < first + part->count; point++) {
        taps axes[REF_SPATIAL] = {only_pixel, only_pixel, only_pixel};
        bool finite = true;
        for (int i = 0; i < spatial; i++) {
            double coordinate = ref_load(s->node->inputs[1], point * spatial + i);
            finite &= (bool)isfinite(coordinate);
            if (finite)
                axes[REF_SPATIAL - 1 - i] = grid_taps(s, coordinate, x->shape[x->rank - 1 - i]);
        }
        for (int64_t channel = 0; channel < x->shape[1]; channel++) {
            int64_t plane = point / points * x->shape[1] + channel;
            ref_store(y, plane * points + point % points,
                      finite ? blend(x, plane, axes, false) : NAN);
        }
    }
}

graft_status graft_ref_grid_sample(const graft_node *node, const graft_call *call,
                                   graft_reason *reason) {
    (void)reason;
    const graft_tensor *grid = node->inputs[1];
    sampler s = {node, CHOICE_OF(node, "mode", GRID_MODES),
                 CHOICE_OF(node, "padding_mode", GRID_PADDINGS),
                 graft_attr_int(node, "align_corners")};
    ref_walk walk = ref_walk_over(grid->shape, grid->rank - 1);
    graft_ref_share(call, &walk, node->inputs[0]->shape[1], sample_points, &s);
    return GRAFT_OK;
}

/* ---- roi_align ---- */

/* A box along one axis. */
typedef struct side {
    double start, bin, samples;
    int64_t size; /* of the image */
} side;

/* `axis` is 2 or 3. The box is measured in f32, so that every backend takes as many samples. */
static side measure_side(const graft_node *node, int64_t box, int axis) {
    enum { ROI_COORDINATES(CHOICE_CONSTANT, ) };
    bool shifted = CHOICE_OF(node, "coordinates", ROI_COORDINATES) == SHIFTED;
    float scale = (float)graft_attr_float(node, "spatial_scale");
    float shift = shifted ? 0.5F : 0;
    int64_t first = box * BOX_NUMBERS + (axis == 2);
    float start = (float)ref_load(node->inputs[1], first) * scale - shift;
    float end = (float)ref_load(node->inputs[1], first + 2) * scale - shift;
    float length = shifted ? end - start : (float)ref_max(end - start, 1);
    float bin = length / (float)node->outputs[0]->shape[axis];
    int64_t ratio = graft_attr_int(node, "sampling_ratio");
    double samples = ratio ? (double)ratio : ref_max(ceilf(bin), 0);
    return (side){start, bin, isfinite(end - start) ? samples : INFINITY,
                  node->inputs[0]->shape[axis]};
}

/* A sample up to one pixel outside the image takes the edge, and one further out is zero. */
static taps side_taps(const side *along, int64_t bin, int sample) {
    taps found = {0};
    double position = along->start + along->bin * ((double)bin + (sample + 0.5) / along->samples);
    if (position < -1 || position > (double)along->size)
        return found;
    position = ref_clip(position, 0, (double)(along->size - 1));
    int64_t below = (int64_t)position;
    add_tap(&found, below, 1 - (position - (double)below));
    add_tap(&found, ref_clamp(below + 1, 0, along->size - 1), position - (double)below);
    return found;
}

static double pool_bin(const graft_tensor *x, int64_t plane, const side sides[2], int64_t row,
                       int64_t column, bool largest) {
    int rows = (int)sides[0].samples;
    int columns = (int)sides[1].samples;
    double result = largest ? -INFINITY : 0;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            taps axes[] = {only_pixel, side_taps(&sides[0], row, i),
                           side_taps(&sides[1], column, j)};
            double sample = blend(x, plane, axes, largest);
            result = largest ? ref_max(result, sample) : result + sample / (rows * columns);
        }
    return rows && columns ? result : 0;
}

graft_status graft_ref_roi_align(const graft_node *node, const graft_call *call,
                                 graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    enum { POOL_FUNCTIONS(CHOICE_CONSTANT, ) };
    bool largest = CHOICE_OF(node, "mode", POOL_FUNCTIONS) == POOL_MAX;
    ref_walk walk = ref_walk_over(y->shape + 1, y->rank - 1);
    ref_range boxes = ref_part(call, y->shape[0]);
    for (int64_t box = boxes.begin; box < boxes.end; box++) {
        int64_t image = ref_load_int(node->inputs[2], box);
        side sides[] = {measure_side(node, box, 2), measure_side(node, box, 3)};
        if (image < 0 || image >= x->shape[0])
            return ref_bad_index(reason, image, 0, x->shape[0]);
        if (sides[0].samples > MOST_SAMPLES || sides[1].samples > MOST_SAMPLES)
            return graft_fail(reason, GRAFT_INVALID, NULL,
                              "box %lld is not finite, or needs more than %d samples along a bin",
                              (long long)box, MOST_SAMPLES);
        for (int64_t i = 0; i < walk.count; i++, ref_walk_next(&walk))
            ref_store(y, box * walk.count + i,
                      pool_bin(x, image * x->shape[1] + walk.index[0], sides, walk.index[1],
                               walk.index[2], largest));
    }
    return GRAFT_OK;
}
