/* The format does not name its matrix. BT.601 is used both ways, as ffmpeg does by default. */
#include "y4m.h"

#include "../common/text.h"
#include "image_codecs.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 2 * Y4M_LONGEST_TAGS };

#define BLUE_SPAN (2 * (1 - LUMA_BLUE))
#define RED_SPAN (2 * (1 - LUMA_RED))

static bool refuse_truncated(graft_error *error) {
    return error_set(error, "the Y4M video is truncated");
}

static bool read_line(FILE *stream, const char *word, char *line, graft_error *error) {
    size_t length = 0, word_length = strlen(word);
    for (int next; (next = getc(stream)) != '\n'; line[length++] = (char)next) {
        if (next == EOF)
            return refuse_truncated(error);
        if (length + 1 == LONGEST_LINE || !next)
            break;
    }
    line[length] = '\0';
    return (strncmp(line, word, word_length) == 0 && strchr(" ", line[word_length]) &&
            length + 1 < LONGEST_LINE) ||
           error_set(error, "the Y4M video is damaged: expected a line that begins with %s", word);
}

/* 0 unless the text is a number of up to nine digits. */
static size_t number_of(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return text[digits] || digits > 9 ? 0 : strtoul(text, NULL, 10);
}

static bool take_colour(y4m_format *format, const char *name, graft_error *error) {
    static const struct {
        const char *name;
        size_t width, height;
        bool bits_follow;
    } known[] = {{"420jpeg", 2, 2, false}, {"420mpeg2", 2, 2, false}, {"420paldv", 2, 2, false},
                 {"420", 2, 2, false},     {"420p", 2, 2, true},      {"422", 2, 1, false},
                 {"422p", 2, 1, true},     {"444", 1, 1, false},      {"444p", 1, 1, true},
                 {"411", 4, 1, false},     {"mono", 0, 0, false},     {"mono", 0, 0, true}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t length = strlen(known[i].name);
        if (strncmp(name, known[i].name, length) != 0)
            continue;
        size_t bits = known[i].bits_follow ? number_of(name + length) : name[length] ? 0 : 8;
        if (bits < 8 || bits > 16)
            continue;
        format->chroma_width = known[i].width;
        format->chroma_height = known[i].height;
        format->bits = (int)bits;
        snprintf(format->colour, sizeof format->colour, "%s", name);
        return true;
    }
    return error_set(
        error, "the Y4M colour format '%.20s' is not supported; use yuv420p or yuv444p", name);
}

bool y4m_read_header(FILE *stream, y4m_format *format, graft_error *error) {
    char line[LONGEST_LINE] = "";
    *format = (y4m_format){0};
    if (!read_line(stream, "YUV4MPEG2", line, error))
        return false;
    const char *colour = "420jpeg";
    for (char *tag, *next = strchr(line, ' '); next;) {
        tag = next + 1;
        if ((next = strchr(tag, ' ')))
            *next = '\0';
        format->full_range |= strcmp(tag, "XCOLORRANGE=FULL") == 0;
        if (*tag == 'W' || *tag == 'H')
            *(*tag == 'W' ? &format->width : &format->height) = number_of(tag + 1);
        else if (*tag == 'C')
            colour = tag + 1;
        else if (strlen(format->tags) + strlen(tag) + 1 >= sizeof format->tags)
            return error_set(error, "the Y4M header is too long");
        else if (*tag && strncmp(tag, "XYSCSS=", strlen("XYSCSS=")) != 0) /* it repeats C */
            text_append(format->tags, sizeof format->tags, " %s", tag);
    }
    if (!format->width || !format->height)
        return error_set(error, "the Y4M video is damaged: its header gives no width or height");
    return image_check_size(format->width, format->height, error) &&
           take_colour(format, colour, error);
}

/* Where a frame's planes lie, in samples, and what their values mean. */
typedef struct planes {
    size_t chroma_row, chroma_size, luma_size, bytes;
    float black, luma_range, neutral, chroma_range, largest;
    bool is_wide;
    unsigned char *data;
} planes;

static planes allocate_planes(const y4m_format *format) {
    float unit = (float)(1 << (format->bits - 8)), largest = 256 * unit - 1;
    planes made = {.luma_size = format->width * format->height,
                   .black = format->full_range ? 0 : 16 * unit,
                   .luma_range = format->full_range ? largest : 219 * unit,
                   .neutral = 128 * unit,
                   .chroma_range = format->full_range ? largest : 224 * unit,
                   .largest = largest,
                   .is_wide = format->bits > 8};
    if (format->chroma_width) {
        made.chroma_row = (format->width - 1) / format->chroma_width + 1;
        made.chroma_size = made.chroma_row * ((format->height - 1) / format->chroma_height + 1);
    }
    made.bytes = (made.luma_size + 2 * made.chroma_size) << made.is_wide;
    made.data = malloc(made.bytes);
    return made;
}

static inline unsigned nearest(float value, float largest) {
    return (unsigned)(int)((value < 0 ? 0 : value < largest ? value : largest) + 0.5F);
}

static inline float get(const planes *frame, size_t at) {
    const unsigned char *data = frame->data;
    return (float)(frame->is_wide ? data[2 * at] | data[2 * at + 1] << 8 : data[at]);
}

static inline void put(const planes *frame, size_t at, float value) {
    unsigned level = nearest(value, frame->largest);
    frame->data[at << frame->is_wide] = (unsigned char)level;
    if (frame->is_wide)
        frame->data[2 * at + 1] = (unsigned char)(level >> 8);
}

/* Colour is repeated here and averaged when it is written, so an unchanged frame is not blurred. */
static void to_samples(planes frame, const y4m_format *format, uint16_t *next) {
    float per_luma = IMAGE_WHITE / frame.luma_range, per_chroma = IMAGE_WHITE / frame.chroma_range;
    size_t shift = format->chroma_width / 2;
    for (size_t y = 0; y < format->height; y++) {
        size_t row = frame.luma_size + (y >> format->chroma_height / 2) * frame.chroma_row;
        for (size_t x = 0; x < format->width; x++) {
            float luma = (get(&frame, y * format->width + x) - frame.black) * per_luma;
            if (!frame.chroma_size) {
                *next++ = (uint16_t)nearest(luma, IMAGE_WHITE);
                continue;
            }
            size_t at = row + (x >> shift);
            float blue = (get(&frame, at) - frame.neutral) * (per_chroma * BLUE_SPAN);
            float red =
                (get(&frame, at + frame.chroma_size) - frame.neutral) * (per_chroma * RED_SPAN);
            float green = -LUMA_RED / LUMA_GREEN * red - LUMA_BLUE / LUMA_GREEN * blue;
            *next++ = (uint16_t)nearest(luma + red, IMAGE_WHITE);
            *next++ = (uint16_t)nearest(luma + green, IMAGE_WHITE);
            *next++ = (uint16_t)nearest(luma + blue, IMAGE_WHITE);
        }
    }
}

bool y4m_read_frame(FILE *stream, const y4m_format *format, image *picture, graft_error *error) {
    char line[LONGEST_LINE] = "";
    *picture = (image){format->width, format->height, format->chroma_width ? RGB : GREY,
                       .depth = format->bits > 8 ? 16 : 8};
    if (!read_line(stream, "FRAME", line, error))
        return false;
    planes frame = allocate_planes(format);
    if (!frame.data)
        return image_lacks_memory(error);
    bool done = fread(frame.data, 1, frame.bytes, stream) == frame.bytes
                    ? image_allocate(picture, error)
                    : refuse_truncated(error);
    if (done)
        to_samples(frame, format, picture->samples);
    free(frame.data);
    return done;
}

y4m_format y4m_format_for(const image *picture, const y4m_format *source) {
    y4m_format format = source->bits ? *source : (y4m_format){.bits = 8, .tags = " F25:1 Ip"};
    format.width = picture->width;
    format.height = picture->height;
    if (!source->bits || (!source->chroma_width && picture->channels >= RGB)) {
        format.chroma_width = format.chroma_height = 1;
        snprintf(format.colour, sizeof format.colour, "444");
        if (format.bits > 8)
            text_append(format.colour, sizeof format.colour, "p%d", format.bits);
    }
    return format;
}

void y4m_write_header(FILE *stream, const y4m_format *format) {
    fprintf(stream, "YUV4MPEG2 W%zu H%zu C%s%s\n", format->width, format->height, format->colour,
            format->tags);
}

/* Adds each pixel's differences of blue and red from its luma to a pair of `sums`. */
static void take_row(planes frame, const y4m_format *format, const image *picture, const void *row,
                     size_t y, float *sums) {
    int depth = picture->depth;
    size_t channels = picture->channels, step = channels >= RGB, shift = format->chroma_width / 2;
    for (size_t x = 0, width = format->width; x < width; x++) {
        float red = row_sample(row, depth, x * channels);
        float green = row_sample(row, depth, x * channels + step);
        float blue = row_sample(row, depth, x * channels + 2 * step);
        float luma = LUMA_RED * red + LUMA_GREEN * green + LUMA_BLUE * blue;
        put(&frame, y * width + x, frame.black + luma * (frame.luma_range / IMAGE_WHITE));
        sums[2 * (x >> shift)] += blue - luma;
        sums[2 * (x >> shift) + 1] += red - luma;
    }
}

/* Ends the row of colour whose last row of pixels is `y`, and clears the sums. */
static void put_chroma(planes frame, const y4m_format *format, size_t y, float *sums) {
    size_t start = frame.luma_size + y / format->chroma_height * frame.chroma_row;
    size_t height = y % format->chroma_height + 1;
    for (size_t x = 0; x < frame.chroma_row; x++, sums += 2) {
        size_t left = format->width - x * format->chroma_width;
        size_t count = height * (left < format->chroma_width ? left : format->chroma_width);
        float scale = frame.chroma_range / IMAGE_WHITE / (float)count;
        put(&frame, start + x, frame.neutral + sums[0] * scale * (1 / BLUE_SPAN));
        put(&frame, start + frame.chroma_size + x,
            frame.neutral + sums[1] * scale * (1 / RED_SPAN));
        sums[0] = sums[1] = 0;
    }
}

bool y4m_write_frame(FILE *stream, const y4m_format *format, const image *picture,
                     const image_rows *rows, graft_error *error) {
    planes frame = allocate_planes(format);
    float *sums = calloc(2 * format->width, sizeof *sums);
    bool has_memory = frame.data && sums;
    const void *row = NULL;
    for (size_t y = 0; has_memory && y < format->height && (row = rows->at(rows->user, y)); y++) {
        take_row(frame, format, picture, row, y, sums);
        if (frame.chroma_size && ((y + 1) % format->chroma_height == 0 || y + 1 == format->height))
            put_chroma(frame, format, y, sums);
    }
    if (row) {
        fputs("FRAME\n", stream);
        fwrite(frame.data, 1, frame.bytes, stream);
    }
    free(frame.data);
    free(sums);
    return has_memory ? row != NULL : image_lacks_memory(error);
}
