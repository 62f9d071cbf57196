/* Jobs on tensors, pictures and the frames of a video. */
#include "../common/text.h"
#include "../formats/video.h"
#include "inputs.h"
#include "job.h"
#include "picture_rows.h"
#include "tiling.h"

#include <stdatomic.h>
#include <string.h>

enum { ABANDONED = -1 };

static bool takes_picture(const destination *own) {
    return kind_is_image(own->kind) || own->kind == KIND_Y4M;
}

/* A destination that has no kind yet takes that of the input. */
static int check_destination(job *work, size_t index) {
    session *active = work->active;
    destination *own = &work->destinations[index];
    const source_image *original = session_original(active);
    if (*own->path && !own->kind)
        own->kind = work->video.bits ? KIND_Y4M : original->picture.width ? KIND_PNG : KIND_NPY;
    if (own->kind == KIND_WAV)
        return job_refuse_kind(work, index, "a .wav output needs a WAV input, to give it a rate");
    if (!takes_picture(own))
        return EXIT_DONE;
    if (!active->outputs[index].data && session_output(active, index)->shape_varies) {
        /* One whose shape is not known yet will get the original's alpha if it can. */
        own->picture.channels = kind_holds_alpha(own->kind) ? RGBA : RGB;
        return EXIT_DONE;
    }
    pixel_output output = {&active->outputs[index], graft_graph_output(active->loaded.graph, index),
                           own->kind};
    graft_error error;
    if (!pixels_find_layout(&output, original, &own->layout, &own->picture, &error))
        return job_refuse_kind(work, index, error.message);
    return image_check_format(own->kind, &own->picture, &error)
               ? EXIT_DONE
               : complain(EXIT_BAD_INPUT, "%s: output '%s': %s", own->path, output.port->name,
                          error.message);
}

static int check_destinations(job *work) {
    int outcome = EXIT_DONE;
    for (size_t i = 0; !outcome && i < work->active->output_count; i++)
        outcome = check_destination(work, i);
    return outcome;
}

static int fill_inputs(const job *work) {
    bool any_alpha = false;
    for (size_t i = 0; i < work->active->output_count; i++) {
        const destination *own = &work->destinations[i];
        any_alpha |= takes_picture(own) && channels_have_alpha(own->picture.channels);
    }
    return inputs_convert(work->active, any_alpha);
}

/* Tiles write pictures as frames, which are far smaller than tensors. */
static int bind_output_frames(const job *work) {
    session *active = work->active;
    bool any = false;
    for (size_t i = 0; i < active->output_count; i++) {
        const destination *own = &work->destinations[i];
        if (takes_picture(own) && frame_can_stand_for(&active->outputs[i])) {
            active->output_frames[i] = (rgba_frame){own->layout, .depth = own->picture.depth};
            any = true;
        }
    }
    return any ? tiling_bind_again(active) : EXIT_DONE;
}

/* Whatever can be refused is refused here, since the run may be long. */
static int prepare(job *work) {
    session *active = work->active;
    int outcome = inputs_read(active, true);
    if (!outcome)
        outcome = tiling_choose(active);
    if (!outcome)
        outcome = check_destinations(work);
    if (!outcome && active->tiles)
        outcome = bind_output_frames(work);
    if (!outcome)
        outcome = fill_inputs(work);
    return outcome ? outcome : session_allocate(active);
}

/* Writes one output's picture, perhaps on a thread of its own while its rows are being made. */
typedef struct writer {
    job *work;
    size_t output;
    system_semaphore *more; /* is posted when `final_rows` changes */
    atomic_int final_rows;
    bool done;
    graft_error error;
} writer;

static bool wait_for_row(void *user, size_t y) {
    writer *out = user;
    int rows;
    while ((rows = atomic_load(&out->final_rows)) != ABANDONED && (size_t)rows <= y)
        system_semaphore_wait(out->more);
    return rows != ABANDONED;
}

static void announce_rows(writer *out, int rows) {
    if (out->more && atomic_exchange(&out->final_rows, rows) != rows)
        system_semaphore_post(out->more);
}

static bool write_video_frame(FILE *stream, writer *out, const picture_rows *rows) {
    destination *own = &out->work->destinations[out->output];
    if (!own->format.bits) {
        own->format = y4m_format_for(&own->picture, &out->work->video);
        y4m_write_header(stream, &own->format);
    }
    if (own->format.width != own->picture.width || own->format.height != own->picture.height)
        return error_set(&out->error, "the frames of a Y4M video cannot change their size");
    return y4m_write_frame(stream, &own->format, &rows->picture, &rows->rows, &out->error);
}

static void write_picture(void *user) {
    writer *out = user;
    const session *active = out->work->active;
    const destination *own = &out->work->destinations[out->output];
    FILE *stream = out->work->files[out->output].stream;
    rgba_frame converted = {own->layout, .depth = own->picture.depth};
    const rgba_frame *bound = &active->output_frames[out->output];
    picture_rows rows = {.frame = bound->pixels ? bound : &converted,
                         .original = session_original(active),
                         .picture = own->picture,
                         .wait = out->more ? wait_for_row : NULL,
                         .user = out};
    out->done = (bound->pixels ||
                 frame_from_tensor(&active->outputs[out->output], &active->given->output_scale,
                                   &converted, &out->error)) &&
                picture_rows_open(&rows, &out->error) &&
                (own->kind == KIND_Y4M
                     ? write_video_frame(stream, out, &rows)
                     : image_write(stream, own->kind, &rows.picture, &rows.rows, &out->error));
    if (out->done && (fflush(stream) != 0 || ferror(stream)))
        out->done = file_error("write", own->path, &out->error);
    picture_rows_close(&rows);
    frame_free(&converted);
}

static int outcome_of(const writer *out) {
    return out->done ? EXIT_DONE : complain(EXIT_BAD_INPUT, "%s", out->error.message);
}

static bool on_tile(void *user, double share, int64_t final_rows) {
    writer *out = user;
    if (!out->work->is_sequence)
        job_show(out->work, share);
    announce_rows(out, (int)final_rows);
    return true;
}

/* Tiles tell which rows of the first output are final, so it is encoded while they work. */
static int run_tiles(job *work) {
    session *active = work->active;
    const rgba_frame *frame = &active->output_frames[0];
    writer out = {.work = work};
    system_thread *thread = NULL;
    if (frame->pixels) {
        out.more = system_semaphore_create();
        if (!out.more || !(thread = system_thread_start(write_picture, &out))) {
            system_semaphore_destroy(out.more);
            return complain(EXIT_FAILED, "cannot start a thread");
        }
    }
    int outcome = tiling_run(active, on_tile, &out);
    if (!thread)
        return outcome;
    announce_rows(&out, outcome ? ABANDONED : (int)frame->layout.height);
    system_thread_join(thread);
    system_semaphore_destroy(out.more);
    return outcome ? outcome : outcome_of(&out);
}

/* A state's image file is written once, at the end; other pictures after each run. */
static bool is_final_picture(const job *work, size_t output) {
    return work->active->output_states[output] && kind_is_image(work->destinations[output].kind) &&
           work->files[output].target;
}

static int write_pictures(job *work, bool at_the_end) {
    const session *active = work->active;
    int outcome = EXIT_DONE;
    size_t first = active->output_frames[0].pixels ? 1 : 0; /* run_tiles has written that */
    for (size_t i = first; !outcome && i < active->output_count; i++) {
        writer out = {.work = work, .output = i, .done = true};
        if (takes_picture(&work->destinations[i]) && is_final_picture(work, i) == at_the_end)
            write_picture(&out);
        outcome = outcome_of(&out);
    }
    return outcome;
}

static int run_and_write(job *work) {
    session *active = work->active;
    int outcome = active->tiles ? job_begin(work) : session_run(active);
    if (!outcome)
        outcome = active->tiles ? run_tiles(work) : session_collect(active, true);
    if (!outcome)
        outcome = check_destinations(work);
    if (!outcome)
        outcome = job_begin(work);
    if (!outcome)
        outcome = write_pictures(work, false);
    return outcome ? outcome : job_stack(work);
}

static int finish(job *work) {
    int outcome = write_pictures(work, true);
    return outcome ? outcome : job_finish(work);
}

int run_pictures(job *work) {
    int outcome = prepare(work);
    if (!outcome)
        outcome = run_and_write(work);
    return outcome ? outcome : finish(work);
}

static int check_more_frames(const job *work) {
    for (size_t i = 0; i < work->active->output_count; i++) {
        const destination *own = &work->destinations[i];
        if (kind_is_image(own->kind) && work->files[i].target && !is_final_picture(work, i))
            return complain(EXIT_BAD_INPUT,
                            "%s: there is more than one picture; write to - or to a .y4m file",
                            own->path);
    }
    return EXIT_DONE;
}

/* Takes the picture. One like the last needs no new executor. */
static int take_frame(job *work, size_t input, image *picture) {
    session *active = work->active;
    image *last = &active->pictures[input].picture;
    bool is_alike = last->width == picture->width && last->height == picture->height &&
                    last->channels == picture->channels && last->depth == picture->depth;
    bool keeps_state = work->runs && active->given->states.count;
    if (!is_alike && keeps_state) {
        image_free(picture);
        return complain(
            EXIT_BAD_INPUT,
            "frame %zu has another size or format, so the state cannot be carried to it",
            work->runs + 1);
    }
    if (!is_alike)
        inputs_forget(active);
    image_free(last);
    *last = *picture;
    active->pictures[input].is_converted = false;
    if (!is_alike)
        return prepare(work);
    int outcome = check_destinations(work);
    return outcome ? outcome : fill_inputs(work);
}

static int run_frames(job *work, size_t input, FILE *stream, const char *name) {
    video_reader video;
    graft_error error;
    if (!video_open(&video, stream, &error))
        return complain(EXIT_BAD_INPUT, "%s: %s", name, error.message);
    work->video = video.format;
    work->is_sequence = true;
    uint64_t size = 0;
    bool has_size = system_file_size(stream, &size);
    int outcome = EXIT_DONE;
    while (!outcome && video_has_frame(&video)) {
        image picture;
        if (work->runs && check_more_frames(work))
            return EXIT_BAD_INPUT;
        if (!video_read(&video, &picture, &error)) {
            image_free(&picture);
            return complain(EXIT_BAD_INPUT, "%s: frame %zu: %s", name, work->runs + 1,
                            error.message);
        }
        outcome = take_frame(work, input, &picture);
        if (!outcome)
            outcome = run_and_write(work);
        if (has_size)
            job_show(work, (double)system_tell(stream) / (double)size);
    }
    if (!outcome && ferror(stream) && !file_error("read", name, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    return outcome || work->runs ? outcome
                                 : complain(EXIT_BAD_INPUT, "%s: the video has no frames", name);
}

int run_video(job *work, size_t input) {
    const char *path = work->active->files[input];
    bool is_dash = strcmp(path, "-") == 0;
    if (is_dash && system_is_terminal(stdin))
        return complain(EXIT_BAD_INPUT, "--in - reads a video: give it a pipe or a file");
    FILE *stream = is_dash ? stdin : system_open(path);
    graft_error error;
    if (!stream) {
        file_error("read", path, &error);
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    }
    int outcome = run_frames(work, input, stream, is_dash ? "standard input" : path);
    if (!is_dash)
        fclose(stream);
    return outcome ? outcome : finish(work);
}
