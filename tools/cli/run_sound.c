/* A job on a sound, block by block. */
#include "../common/text.h"
#include "../formats/sound.h"
#include "inputs.h"
#include "job.h"
#include "tiling.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_BLOCK = 4096, LONG_SOUND = 1 << 16, STEREO = 2 };

/* Where samples lie in a tensor. Every axis but that of time counts channels. */
typedef struct sound_layout {
    size_t channels, length;
    size_t stride; /* from one sample to the next */
} sound_layout;

typedef struct sound_output {
    sound_file file;
    sound_layout layout;
    float *samples; /* of one block */
} sound_output;

typedef struct sound_job {
    job *work;
    size_t input;
    sound_file source;
    sound_layout layout;
    int32_t time_axis;
    bool is_whole;  /* one run takes the whole sound */
    size_t block;   /* the new samples in each run. Silence fills the tensor before them */
    float *samples; /* of one block */
    /* A mono model runs on each channel, with an executor and so a state for each. The first
     * executor is the session's. */
    size_t voices;
    graft_executor **executors;
    sound_output *outputs;
} sound_job;

static sound_layout layout_of(const ndarray *tensor, int32_t time_axis) {
    sound_layout layout = {1, (size_t)tensor->shape[time_axis], 1};
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        layout.channels *= axis == time_axis ? 1 : (size_t)tensor->shape[axis];
        layout.stride *= axis > time_axis ? (size_t)tensor->shape[axis] : 1;
    }
    return layout;
}

static size_t index_of(const sound_layout *layout, size_t channel, size_t time) {
    return (channel / layout->stride * layout->length + time) * layout->stride +
           channel % layout->stride;
}

static bool holds_sound(graft_dtype dtype, int32_t rank) {
    return (dtype == GRAFT_F32 || dtype == GRAFT_F16) && rank > 0;
}

/* The last free axis, or else the longest. A free first axis is the batch if another is long. */
static int32_t find_time_axis(int32_t rank, const int64_t *shape) {
    int32_t longest = 0, last_free = -1;
    for (int32_t axis = 0; axis < rank; axis++) {
        longest = shape[axis] >= shape[longest] ? axis : longest;
        last_free = shape[axis] < 0 ? axis : last_free;
    }
    return last_free > 0 || (!last_free && shape[longest] <= STEREO) ? last_free : longest;
}

/* Makes the input's tensor, with `history` samples before each block, and reads the others. */
static int make_inputs(sound_job *sound, size_t history) {
    session *active = sound->work->active;
    const char *path = active->files[sound->input];
    graft_port port;
    if (inputs_port(active, sound->input, &port))
        return EXIT_BAD_INPUT;
    if (port.any_shape)
        port = (graft_port){.name = port.name, port.dtype, 3, .shape = {1, 1, -1}};
    shape_text declared = shape_format(port.rank, port.shape, port.symbols);
    if (!holds_sound(port.dtype, port.rank))
        return complain(EXIT_BAD_INPUT, "%s: input '%s' is %s %s, which cannot hold a sound", path,
                        port.name, graft_dtype_name(port.dtype), declared.text);
    int32_t time = sound->time_axis = find_time_axis(port.rank, port.shape);
    /* Without state, the ends of blocks would be heard. */
    sound->is_whole = port.shape[time] < 0 && !active->given->states.count;
    if (port.shape[time] < 0)
        port.shape[time] =
            (sound->is_whole ? sound->source.length : USUAL_BLOCK) + (int64_t)history;
    for (int32_t axis = 0; axis < port.rank; axis++) {
        if (port.shape[axis] < 0)
            port.shape[axis] = 1;
    }
    ndarray *tensor = &active->inputs[sound->input];
    graft_error error;
    inputs_forget(active);
    ndarray_free(tensor);
    if (!ndarray_create(tensor, port.dtype, port.rank, port.shape, &error))
        return complain(EXIT_FAILED, "%s: %s", path, error.message);
    sound->layout = layout_of(tensor, time);
    sound->block = sound->layout.length - history;
    sound->voices = sound->layout.channels == 1 ? sound->source.channels : 1;
    if (!tensor->count || sound->voices * sound->layout.channels != sound->source.channels)
        return complain(
            EXIT_BAD_INPUT, "%s: input '%s' is %s, which takes %zu channels, but the sound has %zu",
            path, port.name, declared.text, sound->layout.channels, sound->source.channels);
    int outcome = inputs_read(active, true);
    return outcome ? outcome : inputs_convert(active, false);
}

static int bind_inputs(const sound_job *sound) {
    session *active = sound->work->active;
    return sound->is_whole && sound->layout.length > LONG_SOUND && tiling_try(active)
               ? EXIT_DONE
               : session_bind(active);
}

/* How many samples shorter than its input the first sound comes out. */
static size_t shortfall(const sound_job *sound) {
    const session *active = sound->work->active;
    for (size_t i = 0; sound->is_whole && i < active->output_count; i++) {
        const ndarray *tensor = &active->outputs[i];
        if (sound->work->destinations[i].kind != KIND_WAV || !tensor->count ||
            tensor->rank != active->inputs[sound->input].rank)
            continue;
        size_t length = (size_t)tensor->shape[sound->time_axis];
        return length > STEREO && length < sound->layout.length ? sound->layout.length - length : 0;
    }
    return 0;
}

/* A network without padding needs silence before the sound, as long as its reach. A sound that is
 * shorter than that must be made longer to find the reach. */
static int bind_with_silence(sound_job *sound) {
    int outcome = make_inputs(sound, 0);
    if (outcome || !sound->is_whole)
        return outcome ? outcome : bind_inputs(sound);
    graft_memory_info memory;
    size_t silence =
        session_measure(sound->work->active, &memory) == GRAFT_INVALID ? LONG_SOUND : 0;
    if (silence)
        outcome = make_inputs(sound, silence);
    if (!outcome)
        outcome = bind_inputs(sound);
    if (outcome || shortfall(sound) == silence)
        return outcome;
    outcome = make_inputs(sound, shortfall(sound));
    return outcome ? outcome : bind_inputs(sound);
}

static int check_output(sound_job *sound, size_t index) {
    job *work = sound->work;
    const ndarray *tensor = &work->active->outputs[index];
    destination *own = &work->destinations[index];
    if (*own->path && !own->kind)
        own->kind = work->in_folder ? KIND_WAV : KIND_NPY;
    if (own->kind == KIND_WAV) {
        int32_t time = tensor->rank - 1;
        while (time >= 0 && (size_t)tensor->shape[time] != sound->block)
            time--;
        if (holds_sound(tensor->dtype, tensor->rank) && tensor->count && time >= 0) {
            sound->outputs[index].layout = layout_of(tensor, time);
            return EXIT_DONE;
        }
    } else if (!own->kind || own->kind == KIND_NPY) {
        return own->kind && work->active->output_states[index] && sound->voices > 1
                   ? complain(EXIT_BAD_INPUT,
                              "%s: each channel has a state of its own; save that of a mono file",
                              own->path)
                   : EXIT_DONE;
    }
    graft_error why;
    error_set(&why, "%s %s %s a sound of %zu samples, as the input is; write a %s file",
              graft_dtype_name(tensor->dtype), shape_format(tensor->rank, tensor->shape, NULL).text,
              own->kind == KIND_WAV ? "is not" : "may be", sound->block,
              own->kind == KIND_WAV ? ".npy" : ".wav or .npy");
    return job_refuse_kind(work, index, why.message);
}

static int add_voices(sound_job *sound) {
    session *active = sound->work->active;
    sound->executors[0] = active->executor;
    int outcome = EXIT_DONE;
    for (size_t i = 1; !outcome && active->given->states.count && i < sound->voices; i++) {
        active->executor = NULL;
        outcome = session_create_executor(active, active->loaded.graph, GRAFT_VERIFY_OFF);
        sound->executors[i] = active->executor;
        if (!outcome)
            outcome = session_start_state(active);
    }
    active->executor = sound->executors[0];
    return outcome;
}

static int open_output(sound_job *sound, size_t index) {
    sound_output *out = &sound->outputs[index];
    const output_file *file = &sound->work->files[index];
    size_t channels = sound->voices * out->layout.channels;
    graft_error error;
    if (!sound_create(&out->file, file->stream, &sound->source, channels, &error))
        return complain(EXIT_BAD_INPUT, "%s: %s", file->path, error.message);
    out->samples = calloc(sound->block, channels * sizeof *out->samples);
    return out->samples ? EXIT_DONE : complain_of(GRAFT_OUT_OF_MEMORY, NULL);
}

static int prepare(sound_job *sound) {
    job *work = sound->work;
    session *active = work->active;
    int outcome = bind_with_silence(sound);
    if (outcome)
        return outcome;
    work->is_sequence = !sound->is_whole || sound->voices > 1;
    sound->samples = calloc(sound->block, sound->source.channels * sizeof *sound->samples);
    sound->executors = calloc(sound->voices, sizeof(graft_executor *));
    sound->outputs = calloc(active->output_count, sizeof *sound->outputs);
    if (!sound->samples || !sound->executors || !sound->outputs)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    for (size_t i = 0; !outcome && i < active->output_count; i++)
        outcome = check_output(sound, i);
    if (!outcome)
        outcome = session_allocate(active);
    if (!outcome)
        outcome = add_voices(sound);
    if (!outcome)
        outcome = job_begin(work);
    for (size_t i = 0; !outcome && i < active->output_count; i++)
        outcome = work->destinations[i].kind == KIND_WAV ? open_output(sound, i) : EXIT_DONE;
    return outcome;
}

static bool on_tile(void *user, double share, int64_t final_rows) {
    const sound_job *sound = user;
    (void)final_rows;
    job_show(sound->work, ((double)sound->work->runs + share) / (double)sound->voices);
    return true;
}

/* Silence follows the `length` samples of a short last block. */
static int run_voice(sound_job *sound, size_t voice, size_t length) {
    session *active = sound->work->active;
    size_t history = sound->layout.length - sound->block;
    for (size_t channel = 0; channel < sound->layout.channels; channel++) {
        size_t first = index_of(&sound->layout, channel, history);
        const float *from = sound->samples + voice + channel;
        for (size_t t = 0; t < sound->block; t++)
            ndarray_set(&active->inputs[sound->input], first + t * sound->layout.stride,
                        t < length ? from[t * sound->source.channels] : 0);
    }
    active->executor = sound->executors[sound->executors[voice] ? voice : 0];
    int outcome = active->tiles ? tiling_run(active, on_tile, sound) : session_run(active);
    if (!outcome)
        outcome = session_collect(active, false);
    active->executor = sound->executors[0];
    for (size_t i = 0; !outcome && i < active->output_count; i++) {
        const sound_output *out = &sound->outputs[i];
        for (size_t channel = 0; channel < out->layout.channels; channel++) {
            size_t first = index_of(&out->layout, channel, 0);
            float *to = out->samples + voice * out->layout.channels + channel;
            for (size_t t = 0; t < length; t++)
                to[t * out->file.channels] =
                    (float)ndarray_get(&active->outputs[i], first + t * out->layout.stride);
        }
    }
    return outcome ? outcome : job_stack(sound->work);
}

static int run_block(sound_job *sound, size_t length) {
    const session *active = sound->work->active;
    graft_error error;
    if (!sound_read(&sound->source, sound->samples, length, &error))
        return complain(EXIT_BAD_INPUT, "%s: %s", active->files[sound->input], error.message);
    int outcome = EXIT_DONE;
    for (size_t voice = 0; !outcome && voice < sound->voices; voice++)
        outcome = run_voice(sound, voice, length);
    for (size_t i = 0; !outcome && i < active->output_count; i++) {
        sound_output *out = &sound->outputs[i];
        if (out->samples && !sound_write(&out->file, out->samples, length, &error))
            outcome = complain(EXIT_BAD_INPUT, "%s: %s", sound->work->files[i].path, error.message);
    }
    return outcome;
}

static void report_damage(const sound_file *file, const char *path) {
    if (file->past_full_scale)
        complain(EXIT_DONE, "warning: %s: %" PRIu64 " samples %s; the peak is %+.1f dBFS", path,
                 file->past_full_scale,
                 sound_clips(file) ? "were clipped"
                                   : "are past full scale, and will clip when played",
                 20 * log10(file->peak));
    if (file->not_finite)
        complain(EXIT_DONE, "warning: %s: %" PRIu64 " samples were NaN or infinite, and are silent",
                 path, file->not_finite);
}

static int run_blocks(sound_job *sound) {
    int64_t total = sound->source.length;
    int outcome = prepare(sound);
    for (int64_t done = 0; !outcome && done < total; done += (int64_t)sound->block) {
        job_show(sound->work, (double)done / (double)total);
        outcome = run_block(sound, total - done < (int64_t)sound->block ? (size_t)(total - done)
                                                                        : sound->block);
    }
    return outcome ? outcome : session_collect(sound->work->active, true);
}

int run_sound(job *work, size_t input) {
    const char *path = work->active->files[input];
    if (options_ask_for_tiles(work->active->given))
        return complain(EXIT_BAD_INPUT, "%s: tiles are for pictures; --shape sets a sound's block",
                        path);
    file_view view;
    graft_error error;
    if (!file_view_open(path, file_wants_any, &view, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    sound_job sound = {.work = work, .input = input};
    int outcome = !sound_open(&sound.source, view.bytes, view.size, &error)
                      ? complain(EXIT_BAD_INPUT, "%s: %s", path, error.message)
                  : sound.source.length <= 0
                      ? complain(EXIT_BAD_INPUT, "%s: the sound has no samples", path)
                      : run_blocks(&sound);
    for (size_t i = 0; sound.outputs && i < work->active->output_count; i++) {
        sound_close(&sound.outputs[i].file);
        free(sound.outputs[i].samples);
        if (!outcome)
            report_damage(&sound.outputs[i].file, work->destinations[i].path);
    }
    for (size_t i = 1; sound.executors && i < sound.voices; i++)
        graft_executor_destroy(sound.executors[i]);
    free(sound.outputs);
    free(sound.executors);
    free(sound.samples);
    sound_close(&sound.source);
    file_view_close(&view);
    return outcome ? outcome : job_finish(work);
}
