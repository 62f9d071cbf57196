#include "sound.h"

#include "../common/system.h"
#include "../common/text.h"

#ifdef HAVE_SOUND

#include <errno.h>
#include <math.h>
#include <sndfile.h>
#include <string.h>

/* Programs that write to a pipe put a size of about 2 or 4 GiB in the header. */
enum { UNKNOWN_SIZE = 0x7fff0000, RIFF_HEAD = 8, MOST_CHANNELS = 1024 };

static sf_count_t get_size(void *user) {
    return ((sound_file *)user)->size;
}

static sf_count_t tell(void *user) {
    return ((sound_file *)user)->position;
}

static sf_count_t seek(sf_count_t offset, int whence, void *user) {
    sound_file *sound = user;
    int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? sound->position : sound->size;
    if (offset < -from || offset > INT64_MAX - from ||
        (sound->stream && !system_seek(sound->stream, from + offset)))
        return -1;
    return sound->position = from + offset;
}

static sf_count_t read_bytes(void *to, sf_count_t count, void *user) {
    sound_file *sound = user;
    count = count < sound->size - sound->position ? count : sound->size - sound->position;
    if (!sound->bytes || count <= 0)
        return 0;
    memcpy(to, sound->bytes + sound->position, (size_t)count);
    sound->position += count;
    return count;
}

static sf_count_t write_bytes(const void *from, sf_count_t count, void *user) {
    sound_file *sound = user;
    count = (sf_count_t)fwrite(from, 1, (size_t)count, sound->stream);
    sound->position += count;
    sound->size = sound->position > sound->size ? sound->position : sound->size;
    return count;
}

static bool open_as(sound_file *sound, int mode, SF_INFO *info, graft_error *error) {
    SF_VIRTUAL_IO calls = {get_size, seek, read_bytes, write_bytes, tell};
    if (!(sound->handle = sf_open_virtual(&calls, mode, info, sound)))
        return error_set(error, "cannot %s the WAV file: %s",
                         mode == SFM_READ ? "decode" : "encode", sf_strerror(NULL));
    sound->channels = (size_t)info->channels;
    sound->rate = info->samplerate;
    sound->format = info->format;
    sound->length = info->frames;
    return true;
}

/* libsndfile reads what is left of such a file without a word. */
static bool is_truncated(const unsigned char *bytes, size_t size) {
    if (size < RIFF_HEAD || memcmp(bytes, "RIFF", 4) != 0)
        return false;
    uint32_t stated = bytes[4] | bytes[5] << 8 | bytes[6] << 16 | (uint32_t)bytes[7] << 24;
    return stated > size && stated < UNKNOWN_SIZE; /* some count the head too */
}

bool sound_open(sound_file *sound, const unsigned char *bytes, size_t size, graft_error *error) {
    *sound = (sound_file){.bytes = bytes, .size = (int64_t)size};
    return is_truncated(bytes, size) ? error_set(error, "the WAV file is truncated")
                                     : open_as(sound, SFM_READ, &(SF_INFO){0}, error);
}

bool sound_create(sound_file *sound, FILE *stream, const sound_file *like, size_t channels,
                  graft_error *error) {
    *sound = (sound_file){.stream = stream};
    if (channels > MOST_CHANNELS)
        return error_set(error, "a WAV file cannot have %zu channels", channels);
    SF_INFO info = {.samplerate = like->rate, .channels = (int)channels, .format = like->format};
    if (!open_as(sound, SFM_WRITE, &info, error))
        return false;
    sf_command(sound->handle, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE); /* it holds the time */
    sf_command(sound->handle, SFC_SET_NORM_DOUBLE, NULL, SF_FALSE);
    int speakers[MOST_CHANNELS], bytes = (int)(channels * sizeof *speakers);
    if (channels == like->channels &&
        sf_command(like->handle, SFC_GET_CHANNEL_MAP_INFO, speakers, bytes))
        sf_command(sound->handle, SFC_SET_CHANNEL_MAP_INFO, speakers, bytes);
    return true;
}

bool sound_read(sound_file *sound, float *samples, size_t length, graft_error *error) {
    return sf_readf_float(sound->handle, samples, (sf_count_t)length) == (sf_count_t)length ||
           error_set(error, "the WAV file is damaged: its samples end early");
}

/* The integer that full scale would be, or 0 for floats. */
static double full_scale(const sound_file *sound) {
    switch (sound->format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_FLOAT:
    case SF_FORMAT_DOUBLE:
        return 0;
    case SF_FORMAT_PCM_U8:
        return 0x1p7;
    case SF_FORMAT_PCM_24:
        return 0x1p23;
    case SF_FORMAT_PCM_32:
        return 0x1p31;
    default:
        return 0x1p15;
    }
}

bool sound_clips(const sound_file *sound) {
    return full_scale(sound) > 0;
}

/* libsndfile writes with another scale than it reads with, so the integers are made here. */
static double level_of(sound_file *sound, double sample, double scale) {
    if (!isfinite(sample)) {
        sound->not_finite++;
        return 0;
    }
    sound->past_full_scale += fabs(sample) > 1;
    sound->peak = fmax(sound->peak, fabs(sample));
    return scale > 0 ? fmin(fmax(round(sample * scale), -scale), scale - 1) : sample;
}

bool sound_write(sound_file *sound, const float *samples, size_t length, graft_error *error) {
    double levels[MOST_CHANNELS], scale = full_scale(sound);
    size_t most = MOST_CHANNELS / sound->channels * sound->channels;
    for (size_t left = length * sound->channels, count; left; left -= count) {
        count = left < most ? left : most;
        for (size_t i = 0; i < count; i++)
            levels[i] = level_of(sound, *samples++, scale);
        if (sf_write_double(sound->handle, levels, (sf_count_t)count) != (sf_count_t)count)
            return error_set(error, "cannot write: %s",
                             ferror(sound->stream) ? strerror(errno) : sf_strerror(sound->handle));
    }
    return sound->size <= UINT32_MAX || (sound->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_RF64 ||
           error_set(error, "a WAV file ends at 4 GiB; give the input as RF64");
}

void sound_close(sound_file *sound) {
    if (sound->handle)
        sf_close(sound->handle);
    sound->handle = NULL;
}

#else

static bool no_sound(graft_error *error) {
    return error_set(error, "this build has no sound support; configure says why");
}

bool sound_open(sound_file *sound, const unsigned char *bytes, size_t size, graft_error *error) {
    (void)sound, (void)bytes, (void)size;
    return no_sound(error);
}

bool sound_create(sound_file *sound, FILE *stream, const sound_file *like, size_t channels,
                  graft_error *error) {
    (void)sound, (void)stream, (void)like, (void)channels;
    return no_sound(error);
}

bool sound_read(sound_file *sound, float *samples, size_t length, graft_error *error) {
    (void)sound, (void)samples, (void)length;
    return no_sound(error);
}

bool sound_write(sound_file *sound, const float *samples, size_t length, graft_error *error) {
    (void)sound, (void)samples, (void)length;
    return no_sound(error);
}

bool sound_clips(const sound_file *sound) {
    (void)sound;
    return false;
}

void sound_close(sound_file *sound) {
    (void)sound;
}

#endif
