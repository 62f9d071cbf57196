/* WebP files, with libwebp. */
#include "../common/text.h"
#include "image_codecs.h"
#include "image_colour.h"
#include "image_exif.h"

#include <webp/demux.h>
#include <webp/encode.h>
#include <webp/mux.h>

/* The header is "RIFF" and then the size of the rest, lowest byte first. */
enum { RIFF_SIZE_OFFSET = 4, RIFF_HEADER_BYTES = 8, FASTEST = 0 };

static bool damaged(graft_error *error) {
    return error_set(error, "the WebP file is damaged");
}

/* Empty if there is none. */
static WebPData find_chunk(const WebPDemuxer *chunks, const char *name) {
    WebPChunkIterator found;
    WebPData data = WebPDemuxGetChunk(chunks, name, 1, &found) ? found.chunk : (WebPData){0};
    WebPDemuxReleaseChunkIterator(&found);
    return data;
}

static bool read_webp(WebPAnimDecoder *decoder, decoding *file) {
    image *picture = file->picture;
    const WebPDemuxer *chunks = WebPAnimDecoderGetDemuxer(decoder);
    uint32_t frames = WebPDemuxGetI(chunks, WEBP_FF_FRAME_COUNT);
    if (frames > 1)
        return image_refuse_animation(frames, file->error);
    uint8_t *rgba = NULL;
    int time = 0;
    if (!WebPAnimDecoderGetNext(decoder, &rgba, &time))
        return damaged(file->error);
    if (!image_allocate(picture, file->error))
        return false;
    uint16_t *next = picture->samples;
    for (size_t pixel = 0; pixel < picture->width * picture->height; pixel++) {
        for (size_t channel = 0; channel < picture->channels; channel++)
            *next++ = rgba[pixel * RGBA + channel] * BYTE_TO_SAMPLE;
    }
    WebPData exif = find_chunk(chunks, "EXIF"), profile = find_chunk(chunks, "ICCP");
    if (exif.size)
        file->orientation = exif_orientation(exif.bytes, exif.size);
    return colour_set_profile(picture, profile.bytes, profile.size) ||
           image_lacks_memory(file->error);
}

bool decode_webp(decoding *file) {
    file->end = RIFF_HEADER_BYTES;
    for (size_t i = RIFF_SIZE_OFFSET; i < RIFF_HEADER_BYTES; i++)
        file->end += (size_t)file->bytes[i] << 8 * (i - RIFF_SIZE_OFFSET);
    if (file->end > file->size)
        return error_set(file->error, "the WebP file is truncated");
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(file->bytes, file->end, &features) != VP8_STATUS_OK)
        return damaged(file->error);
    *file->picture = (image){.width = (size_t)features.width,
                             .height = (size_t)features.height,
                             .channels = features.has_alpha ? RGBA : RGB,
                             .depth = 8};
    if (!image_check_size(file->picture->width, file->picture->height, file->error))
        return false;
    /* This decoder reads still pictures too, and an animation may have one frame. */
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&(WebPData){file->bytes, file->end}, NULL);
    bool done = decoder ? read_webp(decoder, file) : damaged(file->error);
    WebPAnimDecoderDelete(decoder);
    return done;
}

static uint32_t pack_argb(const uint8_t *pixel, size_t channels) {
    uint32_t argb = channels_have_alpha(channels) ? pixel[channels - 1] : UINT8_MAX;
    for (size_t i = 0; i < RGB; i++)
        argb = argb << 8 | pixel[channels < RGB ? 0 : i];
    return argb;
}

static bool compress(const image *picture, const image_rows *rows, WebPMemoryWriter *memory) {
    WebPConfig config;
    WebPPicture frame;
    if (!WebPConfigInit(&config) || !WebPConfigLosslessPreset(&config, FASTEST) ||
        !WebPPictureInit(&frame))
        return false;
    config.exact = 1; /* keeps the colours of transparent pixels */
    frame.use_argb = 1;
    frame.width = (int)picture->width;
    frame.height = (int)picture->height;
    frame.writer = WebPMemoryWrite;
    frame.custom_ptr = memory;
    bool done = WebPPictureAlloc(&frame);
    for (size_t y = 0; done && y < picture->height; y++) {
        const uint8_t *next = rows->at(rows->user, y);
        done = next != NULL;
        for (size_t x = 0; done && x < picture->width; x++, next += picture->channels)
            frame.argb[y * frame.argb_stride + x] = pack_argb(next, picture->channels);
    }
    done = done && WebPEncode(&config, &frame);
    WebPPictureFree(&frame);
    return done;
}

bool encode_webp(FILE *stream, const image *picture, const image_rows *rows, graft_error *error) {
    WebPMemoryWriter memory;
    WebPMemoryWriterInit(&memory);
    WebPMux *mux = WebPMuxNew();
    WebPData profile = {picture->colour.profile, picture->colour.profile_size}, whole = {0};
    bool done = mux && compress(picture, rows, &memory) &&
                WebPMuxSetImage(mux, &(WebPData){memory.mem, memory.size}, 0) == WEBP_MUX_OK &&
                (!profile.bytes || WebPMuxSetChunk(mux, "ICCP", &profile, 0) == WEBP_MUX_OK) &&
                WebPMuxAssemble(mux, &whole) == WEBP_MUX_OK;
    if (done)
        fwrite(whole.bytes, 1, whole.size, stream);
    WebPDataClear(&whole);
    WebPMuxDelete(mux);
    WebPMemoryWriterClear(&memory);
    return done || image_lacks_memory(error);
}
