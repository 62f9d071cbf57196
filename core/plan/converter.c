#include "plan/converter.h"

#include "base/tensor.h"
#include "graph/channels.h"
#include "program/ports.h"

#include <math.h>

/* A fixed count lets the compiler vectorise the loops over a block. */
enum { BLOCK = 64, ALPHA = 3 };
/* About a tenth of a millisecond, of bytes and of the other formats. */
enum { BYTE_PIXELS_PER_PIECE = 32768, OTHER_PIXELS_PER_PIECE = 2048 };

typedef struct frame {
    int64_t height, width, channels;
    int channel_axis, row_axis;
} frame;

typedef struct conversion {
    frame image;
    const graft_tensor *tensor;
    unsigned char *pixels;
    size_t row_pitch, pixel_bytes;
    int64_t rows_per_piece;
    size_t piece_count, pieces_per_part, first_piece;
    int byte_of[PIXEL_CHANNELS]; /* of red, green, blue and alpha within a pixel */
    double black[PIXEL_CHANNELS], range[PIXEL_CHANNELS]; /* of each of the tensor's channels */
    graft_pixels format;
    bool reading, linear, premultiplied;
    bool is_bytes; /* and needs no more than scaling */
} conversion;

typedef union block {
    uint32_t packed[BLOCK];
    float real[BLOCK];
    float reals[BLOCK][PIXEL_CHANNELS];
    uint16_t wide[BLOCK][PIXEL_CHANNELS];
} block;

static const double luma[] = {0.299, 0.587, 0.114};

/* Moves up to a block of one channel between the tensor and `levels`. */
static void exchange(const conversion *job, int64_t start, int64_t channel, float *levels,
                     int count) {
    const graft_tensor *tensor = job->tensor;
    size_t index = (size_t)(start + channel * tensor->strides[job->image.channel_axis]);
    size_t stride = (size_t)tensor->strides[job->image.row_axis + 1];
    if (tensor->dtype == GRAFT_F32 && stride == 1) {
        float *values = (float *)tensor->data + index;
        memcpy(job->reading ? values : levels, job->reading ? levels : values,
               (size_t)count * sizeof(float));
        return;
    }
    for (int i = 0; i < count; i++, index += stride) {
        float level = levels[i];
        if (!job->reading)
            levels[i] = (float)graft_element_get(tensor->data, tensor->dtype, index);
        else if (tensor->dtype == GRAFT_U8)
            ((uint8_t *)tensor->data)[index] = (uint8_t)(level > 255 ? 255
                                                         : level > 0 ? level + 0.5F
                                                                     : 0);
        else
            graft_element_set(tensor->data, tensor->dtype, index, level);
    }
}

static int shift_of(const conversion *job, int64_t channel) {
    static const uint32_t probe = 1;
    bool little_endian = *(const unsigned char *)&probe;
    if (job->format == GRAFT_PIXELS_RGB10A2)
        return 10 * (int)channel;
    return 8 * (little_endian ? job->byte_of[channel] : ALPHA - job->byte_of[channel]);
}

static void read_block(const conversion *job, const uint32_t *pixels, int64_t start, int count) {
    bool grey = job->image.channels == 1;
    float levels[BLOCK];
    for (int64_t channel = 0; channel < (grey ? 3 : job->image.channels); channel++) {
        int shift = shift_of(job, channel);
        float scale =
            grey ? (float)job->range[0] * (float)luma[channel] : (float)job->range[channel];
        float black = (float)job->black[channel];
        for (int i = 0; (!grey || !channel) && i < BLOCK; i++)
            levels[i] = black;
        for (int i = 0; i < BLOCK; i++)
            levels[i] += (float)(int32_t)(pixels[i] >> shift & 255) / 255 * scale;
        if (!grey || channel == 2)
            exchange(job, start, grey ? 0 : channel, levels, count);
    }
}

static void write_block(const conversion *job, uint32_t *pixels, int64_t start, int count) {
    bool grey = job->image.channels == 1;
    uint32_t opaque = job->image.channels == PIXEL_CHANNELS ? 0 : 255U << shift_of(job, ALPHA);
    float levels[BLOCK] = {0};
    for (int i = 0; i < BLOCK; i++)
        pixels[i] = opaque;
    for (int64_t channel = 0; channel < (grey ? 3 : job->image.channels); channel++) {
        int shift = shift_of(job, channel);
        int64_t own = grey ? 0 : channel;
        float scale = 255 / (float)job->range[own];
        float black = (float)job->black[own];
        exchange(job, start, own, levels, count);
        for (int i = 0; i < BLOCK; i++) {
            float level = (levels[i] - black) * scale + 0.5F;
            level = level > 0 ? level : 0; /* NaN too */
            level = level < 255 ? level : 255;
            pixels[i] |= (uint32_t)(int32_t)level << shift;
        }
    }
}

/* The other formats, and linear light, take doubles, so that a range of 0 to 65535 gives whole
 * numbers. A sample runs from 0 to this. */
static double white_of(const conversion *job, int64_t channel) {
    static const uint16_t whites[] = {0, UINT8_MAX, UINT8_MAX, UINT16_MAX, 1023, 1, 1, 1};
    return job->format == GRAFT_PIXELS_RGB10A2 && channel == ALPHA ? 3 : whites[job->format];
}

static double get_sample(const conversion *job, const block *pixels, int i, int64_t channel) {
    double white = white_of(job, channel), sample;
    if (job->format == GRAFT_PIXELS_R32F)
        sample = pixels->real[i];
    else if (job->format == GRAFT_PIXELS_RGBA32F)
        sample = pixels->reals[i][channel];
    else if (job->format == GRAFT_PIXELS_RGBA16F)
        sample = graft_element_get(pixels->wide[i], GRAFT_F16, (size_t)channel);
    else if (job->format == GRAFT_PIXELS_RGBA16)
        sample = pixels->wide[i][channel];
    else
        sample = pixels->packed[i] >> shift_of(job, channel) & (uint32_t)white;
    double light = sample / white;
    if (channel == ALPHA)
        return light;
    if (job->premultiplied) {
        double alpha = get_sample(job, pixels, i, ALPHA);
        light = alpha > 0 ? light / alpha : 0;
    }
    if (!job->linear)
        return light;
    return light <= 0.0031308 ? 12.92 * light : 1.055 * powf((float)light, 1 / 2.4F) - 0.055;
}

static void put_sample(const conversion *job, block *pixels, int i, int64_t channel,
                       double sample) {
    double white = white_of(job, channel), encoded = sample / white;
    if (job->linear && channel != ALPHA)
        sample = white * (encoded <= 0.04045 ? encoded / 12.92
                                             : powf((float)((encoded + 0.055) / 1.055), 2.4F));
    if (job->premultiplied && channel != ALPHA) /* a colour is clamped first, as a GPU does */
        sample = (white > 1 && sample > white ? white : sample) * get_sample(job, pixels, i, ALPHA);
    uint32_t level = (uint32_t)(sample > white ? white : sample > 0 ? sample + 0.5 : 0);
    if (job->format == GRAFT_PIXELS_R32F)
        pixels->real[i] = (float)sample;
    else if (job->format == GRAFT_PIXELS_RGBA32F)
        pixels->reals[i][channel] = (float)sample;
    else if (job->format == GRAFT_PIXELS_RGBA16F)
        graft_element_set(pixels->wide[i], GRAFT_F16, (size_t)channel, sample);
    else if (job->format == GRAFT_PIXELS_RGBA16)
        pixels->wide[i][channel] = (uint16_t)level;
    else
        pixels->packed[i] |= level << shift_of(job, channel);
}

static void read_samples(const conversion *job, const block *pixels, int64_t start, int count) {
    bool grey = job->image.channels == 1 && job->format != GRAFT_PIXELS_R32F;
    float levels[BLOCK];
    for (int64_t channel = 0; channel < job->image.channels; channel++) {
        for (int i = 0; i < count; i++) {
            double sample = 0;
            for (int each = 0; each < (grey ? 3 : 1); each++)
                sample += (grey ? luma[each] : 1) * get_sample(job, pixels, i, channel + each);
            levels[i] = (float)(sample * job->range[channel] + job->black[channel]);
        }
        exchange(job, start, channel, levels, count);
    }
}

static void write_samples(const conversion *job, block *pixels, int64_t start, int count) {
    int64_t channels = job->image.channels;
    float levels[BLOCK] = {0};
    memset(pixels, 0, sizeof *pixels);
    /* Alpha comes first, since the colours may be multiplied by it. */
    for (int64_t channel = job->format == GRAFT_PIXELS_R32F ? 0 : ALPHA; channel >= 0; channel--) {
        int64_t own = channels == 1 ? 0 : channel;
        bool opaque = channel == ALPHA && channels != PIXEL_CHANNELS;
        double white = white_of(job, channel), scale = white / job->range[own];
        if (!opaque)
            exchange(job, start, own, levels, count);
        for (int i = 0; i < count; i++)
            put_sample(job, pixels, i, channel,
                       opaque ? white : (levels[i] - job->black[own]) * scale);
    }
}

static void convert_block(const conversion *job, block *pixels, unsigned char *in_frame,
                          int64_t start, int count) {
    size_t bytes = (size_t)count * job->pixel_bytes;
    if (job->reading)
        memcpy(pixels, in_frame, bytes);
    if (job->reading && !job->is_bytes)
        read_samples(job, pixels, start, count);
    else if (job->reading)
        read_block(job, pixels->packed, start, count);
    else if (!job->is_bytes)
        write_samples(job, pixels, start, count);
    else
        write_block(job, pixels->packed, start, count);
    if (!job->reading)
        memcpy(in_frame, pixels, bytes);
}

static void convert_rows(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const conversion *job = argument;
    const int64_t *strides = &job->tensor->strides[job->image.row_axis];
    int64_t first = (int64_t)(job->first_piece + piece) * job->rows_per_piece;
    block pixels = {{0}};
    for (int64_t y = first; y < first + job->rows_per_piece && y < job->image.height; y++) {
        for (int64_t x = 0; x < job->image.width; x += BLOCK) {
            int count = job->image.width - x < BLOCK ? (int)(job->image.width - x) : BLOCK;
            unsigned char *in_frame =
                job->pixels + (size_t)y * job->row_pitch + (size_t)x * job->pixel_bytes;
            convert_block(job, &pixels, in_frame, y * strides[0] + x * strides[1], count);
        }
    }
}

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state;
    (void)reason;
    const graft_node *pixels = step->nodes[0];
    conversion *job = step->kernel = step->allocate(step, sizeof *job);
    if (!job)
        return GRAFT_OUT_OF_MEMORY;
    bool reading = !graft_attr_int(pixels, "to_frame");
    const graft_tensor *tensor = graft_tensor_at(pixels, reading);
    bool channels_first = graft_attr_int(pixels, "channel_axis") == CHANNELS_FIRST;
    int channel_axis = tensor->rank + (channels_first ? CHANNELS_FIRST : CHANNELS_LAST);
    int row_axis = tensor->rank - (channels_first ? 2 : 3);
    graft_pixels format = GRAFT_PIXELS_RGBA8;
    while (strcmp(graft_pixel_formats[format], graft_attr_string(pixels, "format")) != 0)
        format++;
    int red = format == GRAFT_PIXELS_BGRA8 ? 2 : 0;
    *job = (conversion){.image = {tensor->shape[row_axis], tensor->shape[row_axis + 1],
                                  tensor->shape[channel_axis], channel_axis, row_axis},
                        .byte_of = {red, 1, 2 - red, ALPHA},
                        .pixel_bytes = (size_t)graft_tensor_at(pixels, !reading)->shape[2],
                        .format = format,
                        .reading = reading,
                        .premultiplied = graft_attr_int(pixels, "premultiplied"),
                        .linear = graft_attr_int(pixels, "linear")};
    double black = graft_attr_float(pixels, "black");
    const double *mean = graft_attr_floats(pixels, "mean");
    const double *deviation = graft_attr_floats(pixels, "deviation");
    for (int i = 0; i < PIXEL_CHANNELS; i++) {
        job->black[i] = (black - mean[i]) / deviation[i];
        job->range[i] = (graft_attr_float(pixels, "white") - black) / deviation[i];
    }
    job->is_bytes = format <= GRAFT_PIXELS_BGRA8 && !job->linear && !job->premultiplied;
    job->pieces_per_part = 2 * (size_t)step->workers->count;
    job->rows_per_piece =
        (job->is_bytes ? BYTE_PIXELS_PER_PIECE : OTHER_PIXELS_PER_PIECE) / job->image.width + 1;
    job->piece_count = (size_t)((job->image.height - 1) / job->rows_per_piece + 1);
    step->part_count = (uint32_t)((job->piece_count - 1) / job->pieces_per_part + 1);
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)reason;
    conversion job = *(const conversion *)kernel;
    const graft_tensor *rows = graft_tensor_at(call->nodes[0], !job.reading);
    job.tensor = graft_tensor_at(call->nodes[0], job.reading);
    job.pixels = rows->data;
    job.row_pitch = (size_t)rows->strides[0];
    job.first_piece = (size_t)call->first_part * job.pieces_per_part;
    size_t end = (size_t)call->end_part * job.pieces_per_part;
    call->workers->parallel_for(call->workers,
                                (end < job.piece_count ? end : job.piece_count) - job.first_piece,
                                convert_rows, &job);
    return GRAFT_OK;
}

static const graft_row row =
    GRAFT_ROW("pixels", GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16) | GRAFT_BIT(GRAFT_U8), 0, 0,
              "to_frame format linear premultiplied channel_axis black white mean deviation");

const graft_plugin graft_converter = {.size = sizeof graft_converter,
                                      .name = "core",
                                      .rows = &row,
                                      .row_count = 1,
                                      .prepare = prepare,
                                      .run = run};

const session graft_converter_session = {.answer = {.rows = &row, .row_count = 1}};
