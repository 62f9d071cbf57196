/* Plays the live demo without a window, through SDL's events, and checks what it shows. */
#include "live/game.h"
#include "support/support.h"

#define GRAPH SOURCE_DIR "/graphs/upscale.json"

enum { RANDOM_ACTIONS = 200, DARK = 64 };

static game live;

static void press(SDL_Keycode key) {
    SDL_Event event = {.key = {.type = SDL_KEYDOWN, .keysym.sym = key}};
    ck_assert_int_eq(SDL_PushEvent(&event), 1);
}

static void resize(int width, int height) {
    SDL_SetWindowSize(live.screen.window, width * UPSCALE + PANEL_WIDTH,
                      height * UPSCALE + PANEL_HEIGHT);
}

/* Against cpu_ref in a runtime of its own; rounding may differ by one level. */
static void check_picture(const pipeline *shown) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph;
    graft_executor *reference;
    graft_binding frames[] = {{.size = sizeof *frames,
                               .rank = 4,
                               .shape = {1, 3, shown->made_for.height, shown->made_for.width},
                               .pixels = GRAFT_PIXELS_RGBA8},
                              {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {sizeof options, frames, 2, .backends = "cpu_ref"};
    ck_assert_int_eq(graft_graph_load(runtime, GRAPH, NULL, &graph, NULL), GRAFT_OK);
    ck_assert_int_eq(graft_executor_create(graph, &options, &reference, NULL), GRAFT_OK);
    size_t bytes = graft_executor_output(reference, 0)->bytes;
    unsigned char *expected = malloc(bytes);
    graft_input in = {shown->small, .bytes = graft_executor_input(reference, 0)->bytes};
    graft_output out = {expected, .bytes = bytes};
    ck_assert_int_eq(graft_run(reference, &in, 1, &out, 1, NULL), GRAFT_OK);

    int worst = 0;
    int reddest = 0;
    for (size_t i = 0; i < bytes; i++) {
        worst = SDL_max(worst, abs(expected[i] - shown->large[i]));
        reddest = SDL_max(reddest, i % PIXEL_BYTES ? 0 : expected[i]);
    }
    ck_assert_int_le(worst, 1);
    ck_assert_int_gt(reddest, DARK);
    free(expected);
    graft_executor_destroy(reference);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}

/* Plays on until a picture has been made with all that was asked for. */
static const pipeline *settle(void) {
    do
        ck_assert(game_frame(&live));
    while (!live.finished || !upscaler_is_settled(live.upscaler));
    check_picture(live.finished);
    return live.finished;
}

static void check_backends(const pipeline *shown, const char *of_first, const char *of_last) {
    ck_assert_str_eq(test_find_node(shown->report, "features")->backend, of_first);
    ck_assert_str_eq(test_find_node(shown->report, "enlarge")->backend, of_last);
}

static bool journal_holds(const char *part) {
    journal_line lines[JOURNAL_LINES];
    journal_read(&live.events, lines);
    for (int i = 0; i < JOURNAL_LINES; i++)
        if (strstr(lines[i].text, part))
            return true;
    return false;
}

static void start(void) {
    graft_error error;
    SDL_setenv("SDL_VIDEODRIVER", "dummy", true);
    SDL_setenv("CUDA_VISIBLE_DEVICES", "", true); /* the tests expect cpu_simd to come first */
    SDL_setenv("VK_DRIVER_FILES", "/dev/null", true);
    ck_assert_msg(game_open(&live, GRAPH, &error), "%s", error.message);
    resize(32, 24);
    check_backends(settle(), "cpu_simd", "cpu_simd");
}

static void stop(void) {
    game_close(&live);
}

START_TEST(b_goes_round_the_backends) {
    press(SDLK_b);
    check_backends(settle(), "cpu_ref", "cpu_ref");
    press(SDLK_b);
    check_backends(settle(), "cpu_simd", "cpu_simd");
}
END_TEST

START_TEST(d_denies_the_transposed_convolution_alone) {
    press(SDLK_d);
    check_backends(settle(), "cpu_simd", "cpu_ref");
    press(SDLK_d);
    check_backends(settle(), "cpu_simd", "cpu_simd");
}
END_TEST

START_TEST(f_fails_once_and_recovers) {
    press(SDLK_f);
    const pipeline *shown = settle();
    const graft_node_info *moved = test_find_node(shown->report, "enlarge");
    check_backends(shown, "cpu_simd", "cpu_simd");
    ck_assert_uint_eq(shown->report->recoveries, 1);
    ck_assert_uint_eq(moved->refusal_count, 1);
    ck_assert_int_eq(moved->refusals[0]->status, GRAFT_KERNEL_FAILED);
    ck_assert(journal_holds("node 'enlarge' on faulty"));
    resize(20, 20);
    ck_assert_uint_eq(settle()->report->recoveries, 0);
}
END_TEST

START_TEST(r_reloads_the_plugins) {
    press(SDLK_r);
    check_backends(settle(), "cpu_simd", "cpu_simd");
    ck_assert(journal_holds("reloaded cpu_simd"));
    ck_assert(journal_holds("reloaded cpu_ref"));
}
END_TEST

START_TEST(escape_quits) {
    press(SDLK_ESCAPE);
    ck_assert(!game_frame(&live));
}
END_TEST

/* Whether the window has the network's pixels in part of the picture's last row. */
static bool window_shows_result(const pipeline *shown, int x) {
    enum { COUNT = 8 };
    unsigned char seen[COUNT * PIXEL_BYTES];
    int y = shown->made_for.height * UPSCALE - 1;
    display_draw(&live.screen, shown, &live.events);
    ck_assert_int_eq(SDL_RenderReadPixels(live.screen.renderer, &(SDL_Rect){x, y, COUNT, 1},
                                          SDL_PIXELFORMAT_RGBA32, seen, sizeof seen),
                     0);
    int offset = (y * shown->made_for.width * UPSCALE + x) * PIXEL_BYTES;
    return memcmp(seen, shown->large + offset, sizeof seen) == 0;
}

START_TEST(the_picture_follows_the_window_and_the_divider) {
    resize(45, 31);
    const pipeline *shown = settle();
    ck_assert_int_eq(shown->made_for.width, 45);
    ck_assert_int_eq(shown->made_for.height, 31);
    ck_assert(window_shows_result(shown, 60));
    ck_assert(!window_shows_result(shown, 20));

    SDL_Event drag = {.motion = {.type = SDL_MOUSEMOTION, .state = SDL_BUTTON_LMASK, .x = 10}};
    ck_assert_int_eq(SDL_PushEvent(&drag), 1);
    ck_assert(window_shows_result(settle(), 20));
}
END_TEST

/* Requests that arrive while earlier ones are under way, and quitting in the middle of one. */
START_TEST(impatience_gives_no_wrong_picture) {
    static const SDL_Keycode keys[] = {SDLK_b, SDLK_d, SDLK_f, SDLK_r};
    uint64_t seed = 1;
    for (int i = 0; i < RANDOM_ACTIONS; i++) {
        int64_t action = test_random_int(&seed, 0, 2 * TEST_COUNT(keys));
        if (action < TEST_COUNT(keys))
            press(keys[action]);
        else if (action == TEST_COUNT(keys))
            resize((int)test_random_int(&seed, 16, 24), (int)test_random_int(&seed, 16, 24));
        ck_assert(game_frame(&live));
        if (live.finished)
            check_picture(live.finished);
    }
    settle();
    press(SDLK_f);
    ck_assert(game_frame(&live));
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, b_goes_round_the_backends);
    tcase_add_test(tests, d_denies_the_transposed_convolution_alone);
    tcase_add_test(tests, f_fails_once_and_recovers);
    tcase_add_test(tests, r_reloads_the_plugins);
    tcase_add_test(tests, escape_quits);
    tcase_add_test(tests, the_picture_follows_the_window_and_the_divider);
    tcase_add_test(tests, impatience_gives_no_wrong_picture);
}

int main(void) {
    return test_main("live", add);
}
