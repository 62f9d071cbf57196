/* Reads and writes WAV files, with libsndfile. Samples are interleaved, and full scale is 1.
 * Messages do not name the file. */
#ifndef GRAFT_TOOLS_SOUND_H
#define GRAFT_TOOLS_SOUND_H

#include <graft/graft.h>
#include <stdio.h>

/* It must not be moved while open. */
typedef struct sound_file {
    void *handle;
    size_t channels;
    int rate, format; /* the format is libsndfile's */
    int64_t length;   /* the samples in each channel of one that is read */
    /* What is read lies in memory, and what is written goes to a stream. */
    const unsigned char *bytes;
    FILE *stream;
    int64_t size, position;
    /* Of the samples that were written. */
    uint64_t past_full_scale, not_finite;
    double peak;
} sound_file;

/* The bytes must last until the sound is closed. */
bool sound_open(sound_file *sound, const unsigned char *bytes, size_t size, graft_error *error);

/* Starts a file of the rate and sample format of `like`, in a stream that can seek. */
bool sound_create(sound_file *sound, FILE *stream, const sound_file *like, size_t channels,
                  graft_error *error);

/* `length` counts the samples of one channel. */
bool sound_read(sound_file *sound, float *samples, size_t length, graft_error *error);
bool sound_write(sound_file *sound, const float *samples, size_t length, graft_error *error);

/* True unless its samples are floats, which hold values past full scale. */
bool sound_clips(const sound_file *sound);

/* Completes a file that is written; a failure shows in the stream's error flag. It accepts a zeroed
 * or closed one. */
void sound_close(sound_file *sound);

#endif
