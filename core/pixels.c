/* 8-bit RGBA and BGRA frames to and from tensors. */
#include "channels.h"
#include "executor.h"

/* A fixed count lets the compiler vectorise the loops over a block. */
enum { BLOCK = 64, PIXELS_PER_PIECE = 16384, ALPHA = 3 };

typedef struct conversion {
    frame image;
    const graft_tensor *tensor;
    unsigned char *pixels;
    size_t row_pitch;
    int64_t rows_per_piece;
    int byte_of[PIXEL_BYTES]; /* of red, green, blue and alpha within a pixel */
    float black, range;
    bool reading;
} conversion;

bool graft_frame_of(const graft_tensor *tensor, int64_t channel_axis, frame *found) {
    int first = tensor->rank - 3;
    if ((!graft_is_float(tensor->dtype) && tensor->dtype != GRAFT_U8) || first < 0 || first > 1 ||
        (first && tensor->shape[0] != 1))
        return false;
    found->channel_axis = tensor->rank + (int)channel_axis;
    found->row_axis = channel_axis == CHANNELS_FIRST ? first + 1 : first;
    found->channels = tensor->shape[found->channel_axis];
    found->height = tensor->shape[found->row_axis];
    found->width = tensor->shape[found->row_axis + 1];
    return graft_is_channel_count(found->channels);
}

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
    return 8 * (little_endian ? job->byte_of[channel] : ALPHA - job->byte_of[channel]);
}

static void read_block(const conversion *job, const uint32_t *pixels, int64_t start, int count) {
    static const float luma[] = {0.299F, 0.587F, 0.114F};
    bool grey = job->image.channels == 1;
    float levels[BLOCK];
    for (int64_t channel = 0; channel < (grey ? 3 : job->image.channels); channel++) {
        int shift = shift_of(job, channel);
        float scale = job->range * (grey ? luma[channel] : 1);
        for (int i = 0; (!grey || !channel) && i < BLOCK; i++)
            levels[i] = job->black;
        for (int i = 0; i < BLOCK; i++)
            levels[i] += (float)(int32_t)(pixels[i] >> shift & 255) / 255 * scale;
        if (!grey || channel == 2)
            exchange(job, start, grey ? 0 : channel, levels, count);
    }
}

static void write_block(const conversion *job, uint32_t *pixels, int64_t start, int count) {
    bool grey = job->image.channels == 1;
    uint32_t opaque = job->image.channels == PIXEL_BYTES ? 0 : 255U << shift_of(job, ALPHA);
    float levels[BLOCK] = {0};
    float scale = 255 / job->range;
    float black = job->black;
    for (int i = 0; i < BLOCK; i++)
        pixels[i] = opaque;
    for (int64_t channel = 0; channel < (grey ? 3 : job->image.channels); channel++) {
        int shift = shift_of(job, channel);
        exchange(job, start, grey ? 0 : channel, levels, count);
        for (int i = 0; i < BLOCK; i++) {
            float level = (levels[i] - black) * scale + 0.5F;
            level = level > 0 ? level : 0; /* NaN too */
            level = level < 255 ? level : 255;
            pixels[i] |= (uint32_t)(int32_t)level << shift;
        }
    }
}

static void convert_rows(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const conversion *job = argument;
    const int64_t *strides = &job->tensor->strides[job->image.row_axis];
    int64_t first = (int64_t)piece * job->rows_per_piece;
    uint32_t pixels[BLOCK] = {0};
    for (int64_t y = first; y < first + job->rows_per_piece && y < job->image.height; y++) {
        for (int64_t x = 0; x < job->image.width; x += BLOCK) {
            int count = job->image.width - x < BLOCK ? (int)(job->image.width - x) : BLOCK;
            unsigned char *in_frame =
                job->pixels + (size_t)y * job->row_pitch + (size_t)x * PIXEL_BYTES;
            if (job->reading) {
                memcpy(pixels, in_frame, (size_t)count * PIXEL_BYTES);
                read_block(job, pixels, y * strides[0] + x * strides[1], count);
            } else {
                write_block(job, pixels, y * strides[0] + x * strides[1], count);
                memcpy(in_frame, pixels, (size_t)count * PIXEL_BYTES);
            }
        }
    }
}

void graft_convert_pixels(graft_executor *executor, const step *at) {
    const graft_binding *binding = &executor->options.bindings[at->port];
    const port *callers = &executor->ports[at->port];
    int red = binding->pixels == GRAFT_PIXELS_BGRA8 ? 2 : 0;
    conversion job = {.image = callers->image,
                      .tensor = &at->operands->tensor,
                      .pixels = graft_buffer_data(&callers->buffer),
                      .row_pitch = callers->row_pitch,
                      .byte_of = {red, 1, 2 - red, ALPHA},
                      .black = binding->black,
                      .range = binding->white - binding->black,
                      .reading = at->kind == STEP_READ_PIXELS};
    if (binding->black == binding->white) {
        job.black = 0;
        job.range = job.tensor->dtype == GRAFT_U8 ? 255 : 1;
    }
    if (!callers->public.bytes)
        return;
    job.rows_per_piece = PIXELS_PER_PIECE / job.image.width + 1;
    const graft_workers *workers = &executor->crew.workers;
    workers->parallel_for(workers, (size_t)((job.image.height - 1) / job.rows_per_piece + 1),
                          convert_rows, &job);
}
