/* grid_sample and roi_align. Each output pixel is a few weighted input pixels, so both work with
 * the channels last. Positions are doubles: a float's last place is 1e-4 of a pixel in a wide
 * image.
 */
#include "sampling.h"

#include "ops.h"
#include "walk.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { SIMD_GRID_MODES(CHOICE_CONSTANT, ) };
enum { SIMD_GRID_PADDINGS(CHOICE_CONSTANT, ) };
enum { SIMD_POOL_FUNCTIONS(CHOICE_CONSTANT, ) };
enum { SIMD_ROI_COORDINATES(CHOICE_CONSTANT, ) };
enum { MAX_AXES = 3, CUBIC_TAPS = 4, MAX_SAMPLES = 4096 };

/* The first member of either stage. */
typedef struct sampling_stage {
    simd_stage head;
    const graft_tensor *x;
    simd_view image, places, results; /* dense f32 */
    size_t channels, image_floats;
} sampling_stage;

/* The tensor itself if it is f32 with its channels last, or else room for it in that form. */
static simd_view channels_last(simd_plan *plan, const graft_tensor *tensor) {
    graft_tensor wanted = *tensor;
    graft_set_layout(&wanted, GRAFT_LAYOUT_CHANNELS_LAST);
    bool fits = tensor->layout == wanted.layout || tensor->shape[1] == 1;
    return fits && tensor->dtype == GRAFT_F32 ? simd_view_of(tensor, tensor->rank)
                                              : simd_scratch_like(plan, &wanted, GRAFT_F32);
}

/* Adds a stage of `bytes`, whose items are the output's pixels, and each reads so many taps. */
static void add_sampling(simd_plan *plan, const graft_node *node, sampling_stage *stage,
                         size_t bytes, size_t taps) {
    enum { WORK_PER_PIXEL = 32 };
    const graft_tensor *x = stage->x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    simd_space space = simd_space_of(x);
    simd_view from = simd_view_of(x, x->rank);
    simd_choose_layout(y, GRAFT_LAYOUT_CHANNELS_LAST);
    stage->image = channels_last(plan, x);
    if (!stage->image.tensor)
        simd_add_copy(plan, &space, &stage->image, &from);
    stage->places = simd_dense_input(plan, node->inputs[1], GRAFT_F32);
    stage->results = channels_last(plan, y);
    stage->channels = x->shape[1];
    stage->image_floats = graft_element_count(x) / x->shape[0];
    stage->head.items = graft_element_count(y) / stage->channels;
    stage->head.work = stage->head.items * (WORK_PER_PIXEL + stage->channels * taps / 4);
    plan->all_dense = true;
    simd_add_stage(plan, stage, bytes);
    simd_write_output(plan, y, &stage->results);
}

/* ---- grid_sample ---- */

typedef struct grid_stage {
    sampling_stage base;
    grid_axis axes[MAX_AXES]; /* the last axis first, as in the grid */
    int axis_count, mode, padding;
    bool align_corners;
    size_t points; /* for each image */
} grid_stage;

static int64_t reflection_period(const grid_stage *stage, const grid_axis *axis) {
    return stage->align_corners && axis->size > 1 ? 2 * (axis->size - 1) : 2 * axis->size;
}

/* The pixel that stands in for one outside, or -1. */
static int64_t find_pixel(const grid_stage *stage, const grid_axis *axis, int64_t index) {
    if (stage->padding != GRID_REFLECTION)
        return stage->padding == GRID_ZEROS ? -1 : index < 0 ? 0 : axis->size - 1;
    int64_t period = reflection_period(stage, axis);
    index = (index % period + period) % period;
    return index < axis->size ? index : period - index - (period == 2 * axis->size);
}

/* A position that reads the same, and is near enough to fit an integer. */
static double bring_near(const grid_stage *stage, const grid_axis *axis, double position) {
    double margin = stage->padding == GRID_BORDER && stage->mode != GRID_CUBIC ? 0 : CUBIC_TAPS;
    if (stage->padding == GRID_REFLECTION)
        return fmod(position, (double)reflection_period(stage, axis));
    return fmin(fmax(position, -margin), (double)(axis->size - 1) + margin);
}

static float cubic_weight(float distance) {
    const float a = -0.75F;
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : a * (distance - 1) * (distance - 2) * (distance - 2);
}

/* Returns the number of taps. */
static size_t find_any_taps(const grid_stage *stage, const grid_axis *axis, double position,
                            sampling_tap taps[CUBIC_TAPS]) {
    if (!isfinite(position))
        return 0;
    if (position < 0 || position > (double)(axis->size - 1))
        position = bring_near(stage, axis, position);
    const int reach = stage->mode == GRID_CUBIC ? CUBIC_TAPS : stage->mode == GRID_LINEAR ? 2 : 1;
    const int64_t first = reach == 1 ? llrint(position) : (int64_t)floor(position) - reach / 2 + 1;
    size_t count = 0;
    for (int64_t index = first; index < first + reach; index++) {
        int64_t pixel = index >= 0 && index < axis->size ? index : find_pixel(stage, axis, index);
        double distance = fabs(position - (double)index);
        float weight = reach == CUBIC_TAPS ? cubic_weight((float)distance)
                       : reach == 2        ? (float)(1 - distance)
                                           : 1;
        if (pixel >= 0)
            taps[count++] = (sampling_tap){pixel * axis->step, weight};
    }
    return count;
}

/* In f32, so that every backend meets the same ties. */
static double nearest_position(const grid_stage *stage, const grid_axis *axis, float coordinate) {
    float scaled = (coordinate + 1) * (float)axis->scale;
    if (isinf(scaled) && isfinite(coordinate))
        return copysignf(FLT_MAX, scaled);
    return scaled - (stage->align_corners ? 0 : 0.5F);
}

static size_t find_taps(const grid_stage *stage, int which, float coordinate,
                        sampling_tap taps[CUBIC_TAPS]) {
    const grid_axis *axis = &stage->axes[which];
    if (stage->mode == GRID_LINEAR && find_inner_taps(axis, coordinate, taps))
        return 2;
    return find_any_taps(stage, axis,
                         stage->mode == GRID_NEAREST ? nearest_position(stage, axis, coordinate)
                                                     : grid_position(axis, coordinate),
                         taps);
}

/* A volume's rows are every pair of a plane and a row. Returns their number. */
static size_t find_volume_rows(const grid_stage *stage, const float *point, sampling_tap *rows) {
    sampling_tap lines[CUBIC_TAPS], planes[CUBIC_TAPS];
    size_t line_count = find_taps(stage, 1, point[1], lines), count = 0;
    for (size_t plane = find_taps(stage, 2, point[2], planes); plane-- > 0;)
        for (size_t line = 0; line < line_count; line++)
            rows[count++] = (sampling_tap){planes[plane].offset + lines[line].offset,
                                           planes[plane].weight * lines[line].weight};
    return count;
}

static void sample_point(const grid_stage *stage, const simd_job *job, const float *image,
                         const float *point, float *to) {
    const int axes = stage->axis_count;
    sampling_tap columns[CUBIC_TAPS], rows[CUBIC_TAPS * CUBIC_TAPS];
    sampling_window window = {rows, columns, 1, find_taps(stage, 0, point[0], columns)};
    rows[0] = (sampling_tap){0, 1};
    if (axes > 1)
        window.row_count =
            axes == 2 ? find_taps(stage, 1, point[1], rows) : find_volume_rows(stage, point, rows);
    job->isa->sampling->sum(image, &window, stage->base.channels, to);
    for (int axis = 0; axis < axes; axis++)
        for (size_t c = 0; !isfinite(point[axis]) && c < stage->base.channels; c++)
            to[c] = NAN;
}

static void run_grid(const simd_stage *head, const simd_job *job) {
    const grid_stage *stage = (const grid_stage *)head;
    const size_t channels = stage->base.channels, axes = stage->axis_count;
    const float *images = (const float *)simd_view_data(&stage->base.image, job);
    const float *points = (const float *)simd_view_data(&stage->base.places, job);
    float *results = (float *)simd_view_data(&stage->base.results, job);
    const simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t i = share.first; i < share.end;) {
        const float *image = images + i / stage->points * stage->base.image_floats;
        const size_t end = simd_min(simd_round_up(i + 1, stage->points), share.end);
        while (i < end) {
            if (axes == 2 && stage->mode == GRID_LINEAR)
                i += job->isa->sampling->bilinear(image, stage->axes, channels, points + 2 * i,
                                                  end - i, results + i * channels);
            if (i == end)
                break;
            sample_point(stage, job, image, points + i * axes, results + i * channels);
            i++;
        }
    }
}

void simd_plan_grid_sample(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    grid_stage stage = {.base.head.run = run_grid,
                        .axis_count = x->rank - 2,
                        .mode = CHOICE_OF(node, "mode", SIMD_GRID_MODES),
                        .padding = CHOICE_OF(node, "padding_mode", SIMD_GRID_PADDINGS),
                        .align_corners = graft_attr_int(node, "align_corners"),
                        .points = simd_split_at(node->outputs[0], 1).inner};
    ptrdiff_t step = x->shape[1];
    for (int i = 0; i < stage.axis_count; i++) {
        int64_t size = x->shape[x->rank - 1 - i];
        stage.axes[i] = (grid_axis){size, step, (double)(size - stage.align_corners) / 2,
                                    (double)(size - 1) / 2};
        step *= size;
    }
    add_sampling(plan, node, &stage.base, sizeof stage,
                 (size_t)1 << stage.axis_count * (stage.mode == GRID_CUBIC ? 2 : 1));
}

/* ---- roi_align ---- */

typedef struct roi_stage {
    sampling_stage base;
    simd_view batch_indices;
    size_t bins[2]; /* across, and down */
    int64_t sampling_ratio;
    float spatial_scale;
    bool largest, half_pixel;
} roi_stage;

/* The taps of a bin's samples along the width (0) or the height (1). False if the box is invalid.
 */
static bool find_bin_taps(const roi_stage *stage, const float *box, int axis, size_t bin,
                          sampling_tap *taps, size_t *count) {
    const graft_tensor *x = stage->base.x;
    const int64_t size = x->shape[3 - axis], step = x->shape[1] * (axis ? x->shape[3] : 1);
    /* The box is measured in f32, so that every backend takes as many samples. */
    const float shift = stage->half_pixel ? 0.5F : 0;
    const float low = box[axis] * stage->spatial_scale, high = box[axis + 2] * stage->spatial_scale;
    const float start = low - shift, extent = high - shift - start;
    const double width = (stage->half_pixel ? extent : fmaxf(extent, 1)) / (float)stage->bins[axis];
    const double samples = stage->sampling_ratio ? (double)stage->sampling_ratio : ceil(width);
    if (!isfinite(extent) || samples > MAX_SAMPLES)
        return false;
    const double share = stage->largest ? 1 : 1 / samples;
    *count = 0;
    for (int i = 0; i < samples; i++) {
        double position = start + width * ((double)bin + (i + 0.5) / samples);
        if (position < -1 || position > (double)size) {
            if (stage->largest)
                taps[(*count)++] = (sampling_tap){0, 0};
            continue;
        }
        position = position < 0 ? 0 : position > (double)(size - 1) ? (double)(size - 1) : position;
        const int64_t first = (int64_t)position;
        const double fraction = position - (double)first;
        taps[(*count)++] = (sampling_tap){first * step, (float)((1 - fraction) * share)};
        taps[(*count)++] =
            (sampling_tap){(first + (first + 1 < size)) * step, (float)(fraction * share)};
    }
    return true;
}

static size_t most_taps(const roi_stage *stage) {
    return 2 * (stage->sampling_ratio ? simd_min(stage->sampling_ratio, MAX_SAMPLES) : MAX_SAMPLES);
}

static void run_roi(const simd_stage *head, const simd_job *job) {
    const roi_stage *stage = (const roi_stage *)head;
    const sampling_stage *base = &stage->base;
    const simd_sampling_kernels *kernels = job->isa->sampling;
    const float *images = (const float *)simd_view_data(&base->image, job);
    const float *boxes = (const float *)simd_view_data(&base->places, job);
    const int64_t *indices = (const int64_t *)simd_view_data(&stage->batch_indices, job);
    float *results = (float *)simd_view_data(&base->results, job);
    sampling_tap *columns = (sampling_tap *)job->local, *rows = columns + most_taps(stage);
    sampling_window window = {rows, columns, 0, 0};
    const simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t i = share.first; i < share.end; i++) {
        const size_t line = i / stage->bins[0], box = line / stage->bins[1];
        if (indices[box] < 0 || indices[box] >= base->x->shape[0]) {
            simd_reject(job, "batch index %" PRId64 " is out of range for a batch of %" PRId64,
                        indices[box], base->x->shape[0]);
            return;
        }
        if (!find_bin_taps(stage, boxes + 4 * box, 0, i % stage->bins[0], columns,
                           &window.column_count) ||
            !find_bin_taps(stage, boxes + 4 * box, 1, line % stage->bins[1], rows,
                           &window.row_count)) {
            simd_reject(job, "box %zu is not finite, or needs more than %d samples in a bin", box,
                        MAX_SAMPLES);
            return;
        }
        const bool largest = stage->largest && window.row_count && window.column_count;
        (largest ? kernels->largest : kernels->sum)(images + indices[box] * base->image_floats,
                                                    &window, base->channels,
                                                    results + i * base->channels);
    }
}

void simd_plan_roi_align(simd_plan *plan, const graft_node *node) {
    enum { TYPICAL_TAPS = 16 };
    const graft_tensor *y = node->outputs[0];
    roi_stage stage = {.base.head.run = run_roi,
                       .batch_indices = simd_dense_input(plan, node->inputs[2], GRAFT_I64),
                       .bins = {y->shape[3], y->shape[2]},
                       .sampling_ratio = graft_attr_int(node, "sampling_ratio"),
                       .spatial_scale = (float)graft_attr_float(node, "spatial_scale"),
                       .largest = CHOICE_OF(node, "mode", SIMD_POOL_FUNCTIONS) == POOL_MAX,
                       .half_pixel =
                           CHOICE_OF(node, "coordinates", SIMD_ROI_COORDINATES) == ROI_HALF_PIXEL};
    stage.base.head.local_bytes = 2 * most_taps(&stage) * sizeof(sampling_tap);
    add_sampling(plan, node, &stage.base, sizeof stage, TYPICAL_TAPS);
}
