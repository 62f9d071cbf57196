#include "tiling.h"

#include "../common/text.h"

#include <inttypes.h>
#include <string.h>

/* Past this, tiles are faster than a whole run, since their values stay in the caches. */
enum { LARGE_PICTURE_PIXELS = 1 << 20 };

static graft_status create(session *active, graft_error *error) {
    const options *given = active->given;
    graft_tiles_destroy(active->tiles);
    active->tiles = NULL;
    executor_request request;
    graft_status status = GRAFT_OUT_OF_MEMORY;
    error_set(error, "out of memory");
    graft_runtime_set_memory_limit(active->loaded.runtime, (size_t)given->memory_limit * MEGABYTE);
    if (session_request(active, &request))
        status = graft_tiles_create(
            active->loaded.graph, &request.options,
            &(graft_tile_options){sizeof(graft_tile_options), given->tile, given->blend},
            &active->tiles, error);
    session_request_free(&request);
    return status;
}

static graft_status create_with_input_frames(session *active, graft_error *error) {
    for (size_t i = 0; i < active->input_count; i++) {
        const source_image *source = &active->pictures[i];
        if (source->picture.width && !source->is_converted && !active->input_states[i] &&
            frame_can_stand_for(&active->inputs[i]))
            active->input_frames[i] = pixels_frame_for(source);
    }
    graft_status status = create(active, error);
    if (status != GRAFT_OK)
        session_unbind(active);
    return status;
}

/* The pixels of the largest input that looks like a picture. */
static double picture_pixels(const session *active, int32_t least_rank) {
    double most = 0;
    for (size_t i = 0; i < active->input_count; i++) {
        const ndarray *tensor = &active->inputs[i];
        const image_layout *layout = &active->pictures[i].layout;
        double pixels = (double)layout->width * (double)layout->height;
        if (!layout->width && tensor->rank >= least_rank && tensor->rank <= 4) {
            const int64_t *end = tensor->shape + tensor->rank;
            pixels = (double)end[-2] * (double)(end[-3] > end[-1] ? end[-3] : end[-1]);
        }
        most = pixels > most ? pixels : most;
    }
    return most;
}

static bool fits_whole(const session *active) {
    graft_memory_info memory;
    return session_measure(active, &memory) == GRAFT_OK &&
           (double)memory.total + (double)memory.ports <=
               (double)active->given->memory_limit * MEGABYTE;
}

static int refuse(const options *given, graft_status status, const graft_error *error) {
    bool could_blend = !given->blend && strstr(error->message, "tiles cannot give");
    return complain(exit_status_of(status), "%s%s", error->message,
                    could_blend
                        ? "; for a model that makes a picture, --blend 32 hides the seams instead"
                        : "");
}

int tiling_choose(session *active) {
    const options *given = active->given;
    bool is_asked = options_ask_for_tiles(given);
    bool is_large = picture_pixels(active, 4) > LARGE_PICTURE_PIXELS;
    bool may_try = !given->states.count && picture_pixels(active, 3) > 0;
    if (session_executor_fits(active))
        return session_bind(active);
    session_unbind(active);
    bool is_needed = may_try && !is_asked && given->memory_limit && !fits_whole(active);
    graft_status status = GRAFT_OK;
    graft_error error;
    if (is_asked || is_needed || (may_try && is_large))
        status = create_with_input_frames(active, &error);
    if (active->tiles) {
        session_describe_outputs(active);
        return EXIT_DONE;
    }
    if (is_asked)
        return refuse(given, status, &error);
    int outcome = session_bind(active);
    if (outcome == EXIT_FAILED && is_needed && status == GRAFT_UNSUPPORTED)
        refuse(given, status, &error);
    return outcome;
}

bool tiling_try(session *active) {
    graft_error ignored;
    session_unbind(active);
    if (create(active, &ignored) != GRAFT_OK)
        return false;
    session_describe_outputs(active);
    return true;
}

int tiling_bind_again(session *active) {
    graft_error error;
    graft_status status = create(active, &error);
    return status == GRAFT_OK ? EXIT_DONE : refuse(active->given, status, &error);
}

int tiling_run(session *active, bool (*progress)(void *user, double share, int64_t final_rows),
               void *user) {
    const graft_tile_info *info = graft_tiles_info(active->tiles);
    if (active->given->verbose)
        complain(EXIT_DONE, "%" PRId64 " by %" PRId64 " tiles of %" PRId64 "x%" PRId64 " pixels%s",
                 info->count[1], info->count[0], info->tile[1], info->tile[0],
                 info->blended ? ", blended" : "");
    graft_tile_run how = {.size = sizeof how, .progress = progress, .user = user};
    graft_error error;
    graft_status status =
        graft_tiles_run(active->tiles, active->input_buffers, active->input_count,
                        active->output_buffers, active->output_count, &how, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
}
