/* The game's buffers and images as ports, and the three ways of ordering a run against its work. */
#include "game.h"

#include <graft/half.h>
#include <graft/tune.h>

#include <math.h>

enum { WIDTH = 37, HEIGHT = 150, PIXELS = WIDTH * HEIGHT, FRAME_BYTES = 4 * PIXELS };

#define IMAGE(format, ...)                                                                         \
    BINDING(.domain = GRAFT_VULKAN, .image = true, .pixels = format, __VA_ARGS__)

static graft_runtime *runtime;
static graft_graph *graph;

static void start(void) {
    runtime = test_runtime();
    graph = NULL;
}

static void stop(void) {
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}

/* y = 1 - x */
static void load_inverter(int channels) {
    graft_graph_destroy(graph);
    graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,%d,%d,%d]}],"
        "'constants':[{'name':'one','dtype':'f32','shape':[],'values':[1]}],"
        "'outputs':['y'],'nodes':[{'op':'sub','inputs':['one','x'],'name':'y','outputs':['y']}]}",
        channels, HEIGHT, WIDTH);
}

static graft_executor *create(const graft_executor_options *options) {
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, options, &executor, &error));
    return executor;
}

static graft_executor *between_images(const char *backends) {
    const graft_binding ports[] = {IMAGE(GRAFT_PIXELS_RGBA8, .output = false),
                                   IMAGE(GRAFT_PIXELS_RGBA8, .output = true)};
    load_inverter(4);
    return create(GAME_OPTIONS(ports, 2, .backends = backends));
}

static graft_status enqueue(graft_executor *executor, const graft_vulkan_image *in,
                            graft_vulkan_image *out, graft_error *error) {
    return graft_enqueue(executor, &(graft_input){.data = in}, 1, &(graft_output){.data = out}, 1,
                         error);
}

/* ---- Formats ---- */

typedef struct format_case {
    VkFormat format;
    graft_pixels pixels;
    int bytes;
    int bits[4], shifts[4]; /* of red, green, blue and alpha */
    bool is_float, needs_view, input_only;
} format_case;

static const format_case formats[] = {
    {VK_FORMAT_R8G8B8A8_UNORM, GRAFT_PIXELS_RGBA8, 4, {8, 8, 8, 8}, .shifts = {0, 8, 16, 24}},
    {VK_FORMAT_R8G8B8A8_SRGB, GRAFT_PIXELS_RGBA8, 4, {8, 8, 8, 8}, .shifts = {0, 8, 16, 24}},
    {VK_FORMAT_B8G8R8A8_UNORM, GRAFT_PIXELS_BGRA8, 4, {8, 8, 8, 8}, .shifts = {16, 8, 0, 24}},
    {VK_FORMAT_B8G8R8A8_SRGB, GRAFT_PIXELS_BGRA8, 4, {8, 8, 8, 8}, .shifts = {16, 8, 0, 24}},
    {VK_FORMAT_R16G16B16A16_UNORM,
     GRAFT_PIXELS_RGBA16,
     8,
     {16, 16, 16, 16},
     .shifts = {0, 16, 32, 48}},
    {VK_FORMAT_A2B10G10R10_UNORM_PACK32,
     GRAFT_PIXELS_RGB10A2,
     4,
     {10, 10, 10, 2},
     .shifts = {0, 10, 20, 30}},
    {VK_FORMAT_A2R10G10B10_UNORM_PACK32,
     GRAFT_PIXELS_RGB10A2,
     4,
     {10, 10, 10, 2},
     {20, 10, 0, 30},
     .needs_view = true},
    {VK_FORMAT_R16G16B16A16_SFLOAT,
     GRAFT_PIXELS_RGBA16F,
     8,
     {16, 16, 16, 16},
     {0, 16, 32, 48},
     .is_float = true},
    {VK_FORMAT_B10G11R11_UFLOAT_PACK32,
     GRAFT_PIXELS_RGBA16F,
     4,
     {11, 11, 10},
     {0, 11, 22},
     .is_float = true,
     .needs_view = true},
    {VK_FORMAT_R32_SFLOAT, GRAFT_PIXELS_R32F, 4, {32}, .is_float = true},
    {VK_FORMAT_D32_SFLOAT, GRAFT_PIXELS_R32F, 4, {32}, .is_float = true, .input_only = true},
    {VK_FORMAT_D32_SFLOAT_S8_UINT,
     GRAFT_PIXELS_R32F,
     4,
     {32},
     .is_float = true,
     .input_only = true},
    {VK_FORMAT_D16_UNORM, GRAFT_PIXELS_R32F, 2, {16}, .needs_view = true, .input_only = true},
    {VK_FORMAT_X8_D24_UNORM_PACK32,
     GRAFT_PIXELS_R32F,
     4,
     {24},
     .needs_view = true,
     .input_only = true},
    {VK_FORMAT_D24_UNORM_S8_UINT,
     GRAFT_PIXELS_R32F,
     4,
     {24},
     .needs_view = true,
     .input_only = true}};

/* Gives a random sample's bits, and its value. Floats are sixteenths, which every format holds, and
 * colours go past 1. */
static uint64_t random_sample(const format_case *in, int channel, uint64_t *seed, float *value) {
    const int bits = in->bits[channel];
    if (!in->is_float) {
        const int64_t white = (INT64_C(1) << bits) - 1, level = test_random_int(seed, 0, white);
        *value = (float)((double)level / (double)white);
        return (uint64_t)level;
    }
    *value = (float)test_random_int(seed, 0, in->input_only ? 16 : 31) / 16;
    uint32_t word;
    memcpy(&word, value, sizeof word);
    return bits == 32 ? word : (uint64_t)graft_f32_to_f16(*value) >> (bits == 16 ? 0 : 15 - bits);
}

/* Reads and writes one image. The tensor lies on the host, where its values can be checked. */
static void check_format(const format_case *in, bool viewed, const char *backends) {
    static float tensor[4 * PIXELS], inverse[4 * PIXELS], result[4 * PIXELS];
    static unsigned char pixels[8 * PIXELS];
    const size_t bytes = (size_t)in->bytes * PIXELS;
    const int channels = in->bits[3] ? 4 : in->bits[1] ? 3 : 1;
    uint64_t seed = in->format;
    for (int i = 0; i < PIXELS; i++) {
        uint64_t pixel = 0;
        for (int c = 0; c < channels; c++) {
            pixel |= random_sample(in, c, &seed, &tensor[c * PIXELS + i]) << in->shifts[c];
            inverse[c * PIXELS + i] = 1 - tensor[c * PIXELS + i];
        }
        memcpy(pixels + i * in->bytes, &pixel, (size_t)in->bytes);
    }
    load_inverter(channels);
    graft_executor *executor =
        create(GAME_OPTIONS(&IMAGE(in->pixels, .output = false), 1, .backends = backends));
    graft_vulkan_image image =
        game_image(in->format, WIDTH, HEIGHT, viewed ? VK_IMAGE_USAGE_SAMPLED_BIT : 0);
    VkCommandBuffer commands = game_commands();
    game_fill(commands, &image, pixels, bytes);
    game_submit(commands, VK_NULL_HANDLE, VK_NULL_HANDLE);
    assert_ok(graft_enqueue(executor, &(graft_input){.data = &image}, 1,
                            &(graft_output){.data = result, .bytes = sizeof result}, 1, &error));
    for (int i = 0; i < channels * PIXELS; i++)
        if (!(fabsf(result[i] - inverse[i]) < 1e-6F))
            ck_abort_msg("format %d, value %d: %g, not %g", in->format, i, result[i], inverse[i]);

    const VkImageUsageFlags usage = viewed ? VK_IMAGE_USAGE_STORAGE_BIT : 0;
    const bool is_srgb =
        in->format == VK_FORMAT_R8G8B8A8_SRGB || in->format == VK_FORMAT_B8G8R8A8_SRGB;
    if (!in->input_only && !(viewed && is_srgb) && game_supports(in->format, usage)) {
        graft_executor *writer =
            create(GAME_OPTIONS(&IMAGE(in->pixels, .output = true), 1, .backends = backends));
        image = game_image(in->format, WIDTH, HEIGHT, usage);
        image.final_layout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
        assert_ok(graft_enqueue(writer, &(graft_input){.data = inverse, .bytes = sizeof inverse}, 1,
                                &(graft_output){.data = &image}, 1, &error));
        memset(inverse, 0, sizeof inverse); /* the host's memory is free at once */
        const void *written = game_fetch(commands = game_commands(), &image, bytes);
        game_submit(commands, VK_NULL_HANDLE, VK_NULL_HANDLE);
        game_finish();
        ck_assert_msg(memcmp(written, pixels, bytes) == 0, "format %d is written wrong",
                      in->format);
        graft_executor_destroy(writer);
    }
    graft_executor_destroy(executor);
}

/* With cpu_simd the core converts the frame, so a small range tries the views in bands. */
START_TEST(images_of_every_format_are_read_and_written) {
    const bool viewed = _i & 1, on_cpu = _i & 2;
    spy.range_limit = on_cpu ? 64 * WIDTH * 8 : 0;
    graft_executor *keeper = between_images(on_cpu ? "cpu_simd" : "vulkan");
    int checked = 0;
    for (const format_case *each = formats; each < formats + TEST_COUNT(formats); each++) {
        if ((each->needs_view && !viewed) ||
            !game_supports(each->format, viewed ? VK_IMAGE_USAGE_SAMPLED_BIT : 0))
            continue;
        check_format(each, viewed, on_cpu ? "cpu_simd" : "vulkan");
        checked++;
    }
    ck_assert_int_ge(checked, 9);
    graft_executor_destroy(keeper);
}
END_TEST

/* ---- Order ---- */

typedef struct frame {
    unsigned char pixels[FRAME_BYTES];
    graft_vulkan_image in, out;
    const unsigned char *result;
} frame;

static void draw(VkCommandBuffer commands, frame *next, uint64_t seed) {
    for (int i = 0; i < FRAME_BYTES; i++)
        next->pixels[i] = (unsigned char)test_random(&seed);
    next->in = game_image(VK_FORMAT_R8G8B8A8_UNORM, WIDTH, HEIGHT,
                          seed & 1 ? VK_IMAGE_USAGE_SAMPLED_BIT : 0);
    next->out = game_image(VK_FORMAT_R8G8B8A8_UNORM, WIDTH, HEIGHT,
                           seed & 2 ? VK_IMAGE_USAGE_STORAGE_BIT : 0);
    next->out.final_layout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    game_fill(commands, &next->in, next->pixels, FRAME_BYTES);
}

static void assert_inverted(const frame *done) {
    for (int i = 0; i < FRAME_BYTES; i++)
        if (done->result[i] != 255 - done->pixels[i])
            ck_abort_msg("byte %d is %d, from %d", i, done->result[i], done->pixels[i]);
}

enum { BARRIERS, SEMAPHORES, RECORDED };

static void play(graft_executor *executor, frame *next, int order, uint64_t seed) {
    VkSemaphore drawn = order == SEMAPHORES ? game_semaphore(false) : VK_NULL_HANDLE;
    VkSemaphore done = order == SEMAPHORES ? game_semaphore(false) : VK_NULL_HANDLE;
    VkCommandBuffer commands = game_commands();
    draw(commands, next, seed);
    game.queue = (graft_vulkan_queue){.size = sizeof game.queue,
                                      .command_buffer = order == RECORDED ? commands : NULL,
                                      .wait_count = order == SEMAPHORES,
                                      .signal_count = order == SEMAPHORES,
                                      .wait = &drawn,
                                      .signal = &done};
    if (order != RECORDED) {
        game_submit(commands, VK_NULL_HANDLE, drawn);
        commands = game_commands();
    }
    assert_ok(enqueue(executor, &next->in, &next->out, &error));
    ck_assert_uint_eq(game.queue.wait_count + game.queue.signal_count, 0);
    next->result = game_fetch(commands, &next->out, FRAME_BYTES);
    game_submit(commands, done, VK_NULL_HANDLE);
}

/* The queue is held shut, so a wait of any kind would never end. */
static VkSemaphore shut_the_queue(void) {
    VkSemaphore gate = game_semaphore(true);
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {.sType =
                                                VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .waitSemaphoreValueCount = 1,
                                            .pWaitSemaphoreValues = &(uint64_t){1}};
    VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, 1, &gate,
                         .pWaitDstStageMask = &stage};
    VK(vkQueueSubmit(game.device.queue, 1, &info, VK_NULL_HANDLE));
    return gate;
}

START_TEST(frames_are_in_flight_together_and_the_cpu_never_waits) {
    static frame frames[3];
    graft_executor *executor = between_images("vulkan");
    for (uint64_t round = 0; round < 3; round++) {
        const spy_state before = spy;
        /* A binary semaphore may not be waited for behind a gate that is still shut. */
        const bool gated = _i != SEMAPHORES;
        VkSemaphore gate = gated ? shut_the_queue() : VK_NULL_HANDLE;
        for (int i = 0; i < TEST_COUNT(frames); i++)
            play(executor, &frames[i], _i, 3 * round + (uint64_t)i);
        if (_i == BARRIERS)
            ck_assert_int_eq(graft_poll(executor, 0, NULL), GRAFT_PENDING);
        ck_assert_int_eq(spy.blocking_waits, before.blocking_waits);
        ck_assert_int_eq(spy.submissions - before.submissions, _i == RECORDED ? 0 : 3);
        ck_assert_int_eq(spy.allocations, before.allocations);
        if (gated)
            game_signal(gate, 1);
        assert_ok(graft_wait(executor, &error));
        game_finish();
        for (int i = 0; i < TEST_COUNT(frames); i++)
            assert_inverted(&frames[i]);
    }
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(timeline_semaphores_order_a_run) {
    static frame one;
    graft_executor *executor = between_images("vulkan");
    VkSemaphore timeline = game_semaphore(true);
    VkCommandBuffer commands = game_commands();
    draw(commands, &one, 1);
    game_submit(commands, VK_NULL_HANDLE, VK_NULL_HANDLE);
    game_finish();
    const uint64_t start = 5, finish = 7;
    game.queue =
        (graft_vulkan_queue){sizeof game.queue, NULL, 1, 1, &timeline, &timeline, &start, &finish};
    assert_ok(enqueue(executor, &one.in, &one.out, &error));
    ck_assert_int_eq(graft_poll(executor, 0, NULL), GRAFT_PENDING);
    game_signal(timeline, start);
    assert_ok(graft_wait(executor, &error));
    VkSemaphoreWaitInfo reached = {
        VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &timeline, &finish};
    VK(((PFN_vkWaitSemaphoresKHR)vkGetDeviceProcAddr(game.device.device, "vkWaitSemaphoresKHR"))(
        game.device.device, &reached, UINT64_MAX));
    graft_executor_destroy(executor);
}
END_TEST

static graft_executor *swap_to(graft_executor *from, const char *backends) {
    graft_executor_options options = {.size = sizeof options};
    graft_executor *executor;
    graft_executor_get_options(from, &options);
    options.backends = backends;
    assert_ok(graft_executor_derive(from, &options, &executor, &error));
    graft_executor_destroy(from);
    ck_assert(test_ran_on(executor, "y", backends));
    return executor;
}

START_TEST(the_backend_is_swapped_while_the_ports_stay_images) {
    static frame frames[6];
    graft_executor *executor = between_images("vulkan");
    for (int i = 0; i < TEST_COUNT(frames); i++) {
        if (i == 2 || i == 4)
            executor = swap_to(executor, i == 2 ? "cpu_simd" : "vulkan");
        play(executor, &frames[i], _i, (uint64_t)i);
    }
    game_finish();
    for (int i = 0; i < TEST_COUNT(frames); i++)
        assert_inverted(&frames[i]);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_run_that_needs_the_cpu_cannot_be_recorded) {
    static frame one;
    graft_executor *executor = between_images("cpu_simd");
    draw(game.queue.command_buffer = game_commands(), &one, 1);
    assert_fails(enqueue(executor, &one.in, &one.out, &error), GRAFT_INVALID, "the CPU needs");
    play(executor, &one, BARRIERS, 2);
    game_finish();
    assert_inverted(&one);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_failed_submission_is_repeated_and_each_semaphore_is_used_once) {
    static frame one;
    graft_executor *executor = between_images("vulkan");
    spy.failure = VK_ERROR_OUT_OF_HOST_MEMORY;
    spy.fail_submission = spy.submissions + 1;
    play(executor, &one, SEMAPHORES, 1);
    game_finish();
    assert_inverted(&one);
    spy.failure = VK_ERROR_DEVICE_LOST;
    one.out.final_layout = one.out.layout;
    assert_fails(enqueue(executor, &one.in, &one.out, &error), GRAFT_DEVICE_LOST, "lies only on");
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(one_image_is_both_input_and_output) {
    static frame one;
    graft_executor *executor = between_images("vulkan");
    VkCommandBuffer commands = game.queue.command_buffer = game_commands();
    draw(commands, &one, 1);
    one.in.view = VK_NULL_HANDLE;
    one.out = one.in;
    one.out.final_layout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    assert_ok(enqueue(executor, &one.in, &one.out, &error));
    one.result = game_fetch(commands, &one.out, FRAME_BYTES);
    game_submit(commands, VK_NULL_HANDLE, VK_NULL_HANDLE);
    game_finish();
    assert_inverted(&one);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_wrong_image_is_refused_with_its_cause) {
    static frame one;
    graft_executor *executor = between_images("vulkan");
    play(executor, &one, BARRIERS, 1);
    game_finish();
    graft_vulkan_image wrong[] = {one.out, one.out, one.out, one.out, one.out};
    const char *words[] = {"'y' lacks its 'size'", "is 38x150, but the port is 37x150",
                           "does not suit", "needs a 'layout'", "leave out its 'view'"};
    wrong[0].size = 0;
    wrong[1].width++;
    wrong[2].format = VK_FORMAT_B8G8R8A8_UNORM;
    wrong[3].layout = wrong[3].final_layout = VK_IMAGE_LAYOUT_UNDEFINED;
    wrong[4] = game_image(VK_FORMAT_R8G8B8A8_SRGB, WIDTH, HEIGHT, VK_IMAGE_USAGE_SAMPLED_BIT);
    wrong[4].final_layout = VK_IMAGE_LAYOUT_GENERAL;
    for (int i = 0; i < TEST_COUNT(wrong); i++)
        assert_fails(enqueue(executor, &one.in, &wrong[i], &error), GRAFT_INVALID, words[i]);
    assert_fails(enqueue(executor, NULL, &one.out, &error), GRAFT_INVALID, "its image is NULL");
    play(executor, &one, BARRIERS, 2);
    game_finish();
    assert_inverted(&one);
    graft_executor *deviceless =
        create(OPTIONS(&IMAGE(GRAFT_PIXELS_RGBA8, .output = false), 1, .backends = "vulkan"));
    static float tensor[4 * PIXELS];
    assert_fails(graft_run(deviceless, &(graft_input){.data = &one.in}, 1,
                           &(graft_output){.data = tensor, .bytes = sizeof tensor}, 1, &error),
                 GRAFT_INVALID, "needs the host's device");
    graft_executor_destroy(deviceless);
    graft_executor_destroy(executor);
}
END_TEST

/* ---- Buffers and state ---- */

START_TEST(buffers_lie_at_any_offset_and_pitch_and_their_neighbours_are_kept) {
    enum { PITCH = 4 * WIDTH + 7, BYTES = 3 + PITCH * HEIGHT, TENSOR = 16 * PIXELS };
    const graft_binding ports[] = {
        BINDING(.domain = GRAFT_VULKAN),
        BINDING(.output = true, .domain = GRAFT_VULKAN, .pixels = GRAFT_PIXELS_RGBA8)};
    load_inverter(4);
    graft_executor *executor = create(GAME_OPTIONS(ports, 2, .backends = _i ? "cpu_simd" : NULL));
    game_buffer in = game_buffer_create(4 + TENSOR), out = game_buffer_create(BYTES);
    for (int i = 0; i < 4 * PIXELS; i++)
        ((float *)in.mapped)[1 + i] = (float)(i % 251) / 255;
    assert_ok(graft_run(executor, &(graft_input){&in.port, TENSOR, 0, 4}, 1,
                        &(graft_output){&out.port, BYTES - 3, PITCH, 3}, 1, &error));
    for (int i = 0; i < BYTES; i++) {
        const int row = (i - 3) / PITCH, byte = (i - 3) % PITCH;
        const int element = byte % 4 * PIXELS + row * WIDTH + byte / 4;
        const int wanted = i < 3 || byte >= 4 * WIDTH ? 0xee : 255 - element % 251;
        if (((unsigned char *)out.mapped)[i] != wanted)
            ck_abort_msg("byte %d is not %d", i, wanted);
    }
    graft_executor_destroy(executor);
}
END_TEST

/* Adds 1, 2 and 3 to the state, and gives the memory that the negated sum arrives in. */
static const float *accumulate(graft_executor *executor) {
    game_buffer in = game_buffer_create(12), out = game_buffer_create(12);
    memcpy(in.mapped, (float[]){1, 2, 3}, 12);
    assert_ok(graft_enqueue(executor, (graft_input[]){{&in.port, 12, 0, 0}, {0}}, 2,
                            (graft_output[]){{&out.port, 12, 0, 0}, {0}}, 2, &error));
    return out.mapped;
}

static void assert_sum(graft_executor *executor, float wanted) {
    const float *result = accumulate(executor);
    game_finish();
    ck_assert_float_eq(result[2], -wanted);
}

START_TEST(state_stays_on_the_device) {
    graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[3]},"
                 "{'name':'sum','dtype':'f32','shape':[3]}],'outputs':['y','next'],"
                 "'nodes':[{'op':'add','inputs':['x','sum'],'name':'next','outputs':['next']},"
                 "{'op':'neg','inputs':['next'],'name':'y','outputs':['y']}]}");
    const graft_binding ports[] = {BINDING("x", .domain = GRAFT_VULKAN),
                                   BINDING("y", .domain = GRAFT_VULKAN),
                                   BINDING("sum", .state = "next")};
    graft_executor *executor = create(GAME_OPTIONS(ports, 3, .backends = "vulkan"));
    game_finish();
    VkSemaphore gate = shut_the_queue();
    const float *results[3] = {accumulate(executor), accumulate(executor)};
    assert_ok(graft_state_reset(executor, &error));
    results[2] = accumulate(executor);
    game_signal(gate, 1);
    game_finish();
    for (int i = 0; i < 3; i++)
        ck_assert_float_eq(results[i][2], i == 1 ? -6 : -3);

    float values[3];
    assert_ok(graft_state_read(executor, 1, values, sizeof values, &error));
    ck_assert(values[0] == 1 && values[2] == 3);
    assert_ok(graft_state_write(executor, 1, (float[]){0, 0, 100}, sizeof values, &error));
    assert_sum(executor, 103);
    assert_sum(executor = swap_to(executor, "cpu_simd"), 106);
    assert_sum(executor = swap_to(executor, "vulkan"), 109);
    graft_executor *derived;
    assert_ok(graft_executor_derive(executor, NULL, &derived, &error));
    assert_sum(executor, 112);
    assert_sum(derived, 115);
    graft_executor_destroy(derived);
    graft_executor_destroy(executor);
}
END_TEST

/* ---- Tuning ---- */

/* A candidate that ran and was right has a time, and one that was dropped has a reason. */
static void assert_timed(const graft_tuning *tuning, const char *label) {
    const char *line = strstr(tuning->summary, label);
    ck_assert_msg(line && strspn(line + strlen(label), "0123456789"), "%s", tuning->summary);
}

static graft_tuning *tune(const graft_executor *like) {
    graft_tuning *tuning;
    graft_tune_options options = {sizeof options, .milliseconds = 600000};
    assert_ok(graft_tune(like, &options, &tuning, &error));
    assert_timed(tuning, "vulkan: ");
    return tuning;
}

START_TEST(tuning_leaves_the_games_run_alone_and_its_result_takes_images) {
    static frame one;
    graft_executor *first = between_images("vulkan,cpu_simd,cpu_ref"), *tuned;
    VkSemaphore never = game_semaphore(false);
    game.queue.wait_count = 1;
    game.queue.wait = &never;
    graft_tuning *tuning = tune(first);
    ck_assert_uint_eq(game.queue.wait_count, 1);
    graft_executor_options options = {.size = sizeof options};
    graft_executor_get_options(first, &options);
    options.tuning = tuning->text;
    assert_ok(graft_executor_derive(first, &options, &tuned, &error));
    graft_tuning_destroy(tuning);
    graft_executor_destroy(first);
    graft_report *report;
    assert_ok(graft_report_create(tuned, &report, &error));
    ck_assert_ptr_null(report->tuning_ignored);
    graft_report_destroy(report);
    play(tuned, &one, SEMAPHORES, 1);
    game_finish();
    assert_inverted(&one);
    graft_executor_destroy(tuned);
}
END_TEST

/* Indices that had not reached the device would be out of range. */
START_TEST(tuning_times_runs_on_inputs_that_have_arrived) {
    spy.poison = true;
    graph = test_graph(runtime, "{'graft':1,'outputs':['y'],'inputs':["
                                "{'name':'x','dtype':'f32','shape':[8,8]},"
                                "{'name':'i','dtype':'i32','shape':[64]}],"
                                "'nodes':[{'op':'gather','inputs':['x','i'],'outputs':['y']}]}");
    const graft_binding indices = BINDING(.name = "i", .domain = GRAFT_VULKAN);
    graft_executor *executor = create(GAME_OPTIONS(&indices, 1, .backends = "vulkan"));
    graft_tuning_destroy(tune(executor));
    graft_executor_destroy(executor);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, images_of_every_format_are_read_and_written, 0, 4);
    tcase_add_loop_test(tests, frames_are_in_flight_together_and_the_cpu_never_waits, 0, 3);
    tcase_add_test(tests, timeline_semaphores_order_a_run);
    tcase_add_loop_test(tests, the_backend_is_swapped_while_the_ports_stay_images, 0, RECORDED);
    tcase_add_test(tests, a_run_that_needs_the_cpu_cannot_be_recorded);
    tcase_add_test(tests, a_failed_submission_is_repeated_and_each_semaphore_is_used_once);
    tcase_add_test(tests, one_image_is_both_input_and_output);
    tcase_add_test(tests, a_wrong_image_is_refused_with_its_cause);
    tcase_add_loop_test(tests, buffers_lie_at_any_offset_and_pitch_and_their_neighbours_are_kept, 0,
                        2);
    tcase_add_test(tests, state_stays_on_the_device);
    tcase_add_test(tests, tuning_leaves_the_games_run_alone_and_its_result_takes_images);
    tcase_add_test(tests, tuning_times_runs_on_inputs_that_have_arrived);
}

int main(void) {
    return game_main("vulkan's ports", add);
}
