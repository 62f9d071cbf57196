/* Draws a scene with Vulkan, and has Graft upscale it into the swapchain's image, on the same
 * device and queue. All the calls to Graft are in this file. */
#include "renderer.h"

#include <graft/report.h>
#include <graft/tune.h>
#include <graft/vulkan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TUNING_MILLISECONDS = 3000, LARGEST_SIDE = 4096 };

typedef struct game {
    renderer screen;
    graft_vulkan_device device;
    graft_vulkan_queue order;
    graft_executor *current;
    bool cpu_first, paused;
    int32_t frame;

    /* The worker makes `spare`, and after the swap that is the old one, which it destroys next. */
    SDL_Thread *worker;
    SDL_atomic_t worker_is_done, quitting;
    graft_executor *spare;
} game;

static void lock_queue(void *mutex) {
    SDL_LockMutex(mutex);
}

static void unlock_queue(void *mutex) {
    SDL_UnlockMutex(mutex);
}

static graft_status make_upscaler(game *g, graft_graph *graph, graft_error *error) {
    const renderer *r = &g->screen;
    g->device = (graft_vulkan_device){.size = sizeof g->device,
                                      .instance = r->instance,
                                      .physical_device = r->gpu,
                                      .device = r->device,
                                      .queue = r->queue,
                                      .queue_family = r->family,
                                      .frames_in_flight = FRAMES_IN_FLIGHT,
                                      .user = r->queue_lock,
                                      .lock_queue = lock_queue,
                                      .unlock_queue = unlock_queue};
    g->order = (graft_vulkan_queue){.size = sizeof g->order};
    graft_binding ports[] = {{sizeof *ports, .rank = 4, .shape = {1, 3, r->height, r->width},
                              .domain = GRAFT_VULKAN, .image = true, .pixels = GRAFT_PIXELS_RGBA8},
                             {sizeof *ports, .output = true, .domain = GRAFT_VULKAN, .image = true,
                              .pixels = GRAFT_PIXELS_BGRA8}};
    graft_executor_options options = {.size = sizeof options,
                                      .backends = "vulkan,cpu_simd,cpu_ref",
                                      .bindings = ports,
                                      .binding_count = 2,
                                      .queue_domain = GRAFT_VULKAN,
                                      .device = &g->device,
                                      .queue = &g->order};
    return graft_executor_create(graph, &options, &g->current, error);
}

/* Graft's barriers order it after the scene, and the semaphores order it with the swapchain. */
static graft_status upscale(game *g, graft_error *error) {
    const renderer *r = &g->screen;
    graft_vulkan_image small = {.size = sizeof small,
                                .image = r->scene,
                                .format = SCENE_FORMAT,
                                .width = r->width,
                                .height = r->height,
                                .layout = SCENE_LAYOUT};
    graft_vulkan_image big = {.size = sizeof big,
                              .image = r->targets[r->target],
                              .format = WINDOW_FORMAT,
                              .width = 2 * r->width,
                              .height = 2 * r->height,
                              .final_layout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR};
    g->order = (graft_vulkan_queue){.size = sizeof g->order,
                                    .wait_count = 1,
                                    .wait = &r->acquired[r->slot],
                                    .signal_count = 1,
                                    .signal = &r->finished[r->target]};
    return graft_enqueue(g->current, &(graft_input){.data = &small}, 1,
                         &(graft_output){.data = &big}, 1, error);
}

/* ---- On the worker's thread, while frames go on ---- */

static graft_status derive(game *g, const char *tuning, graft_error *error) {
    graft_executor_options options = {.size = sizeof options};
    graft_executor_get_options(g->current, &options);
    options.tuning = tuning;
    if (!tuning)
        options.backends = g->cpu_first ? "cpu_simd,vulkan,cpu_ref" : "vulkan,cpu_simd,cpu_ref";
    graft_executor_destroy(g->spare);
    g->spare = NULL;
    return graft_executor_derive(g->current, &options, &g->spare, error);
}

static int finish_work(game *g, graft_status status, const graft_error *error) {
    if (status != GRAFT_OK && status != GRAFT_CANCELLED)
        fprintf(stderr, "Nothing changes: %s\n", error->message);
    SDL_AtomicSet(&g->worker_is_done, true);
    return status;
}

static int change_backend(void *argument) {
    game *g = argument;
    graft_error error;
    g->cpu_first = !g->cpu_first;
    return finish_work(g, derive(g, NULL, &error), &error);
}

static bool keep_tuning(void *quitting, double share) {
    (void)share;
    return !SDL_AtomicGet(quitting);
}

static int tune(void *argument) {
    game *g = argument;
    graft_tune_options options = {sizeof options, .milliseconds = TUNING_MILLISECONDS,
                                  .progress = keep_tuning, .user = &g->quitting};
    graft_tuning *tuning;
    graft_error error;
    graft_status status = graft_tune(g->current, &options, &tuning, &error);
    if (status == GRAFT_OK) {
        puts(tuning->summary);
        status = derive(g, tuning->text, &error);
        graft_tuning_destroy(tuning);
    }
    return finish_work(g, status, &error);
}

/* ---- On the main thread ---- */

static void tell_placement(const game *g) {
    graft_report *report;
    if (graft_report_create(g->current, &report, NULL) != GRAFT_OK)
        return;
    int on_gpu = 0, on_cpu = 0;
    for (size_t i = 0; i < report->node_count; i++)
        if (!report->nodes[i]->added && report->nodes[i]->backend)
            ++*(strcmp(report->nodes[i]->backend, GRAFT_VULKAN) == 0 ? &on_gpu : &on_cpu);
    printf("%d nodes on vulkan, and %d on the CPU\n", on_gpu, on_cpu);
    graft_report_destroy(report);
}

static void swap_when_ready(game *g) {
    if (!SDL_AtomicSet(&g->worker_is_done, false))
        return;
    int status;
    SDL_WaitThread(g->worker, &status);
    g->worker = NULL;
    if (status != GRAFT_OK)
        return;
    graft_executor *old = g->current;
    g->current = g->spare;
    g->spare = old;
    tell_placement(g);
}

static void read_keys(game *g) {
    for (SDL_Event event; SDL_PollEvent(&event);) {
        SDL_Keycode key = event.type == SDL_KEYDOWN && !event.key.repeat ? event.key.keysym.sym : 0;
        if (event.type == SDL_QUIT || key == SDLK_ESCAPE)
            SDL_AtomicSet(&g->quitting, true);
        if ((key == SDLK_b || key == SDLK_t) && !g->worker)
            g->worker = SDL_CreateThread(key == SDLK_b ? change_backend : tune, "graft", g);
        if (key == SDLK_SPACE) {
            g->paused = !g->paused;
            printf("%s at frame %d\n", g->paused ? "Paused" : "Resumed", (int)g->frame);
        }
    }
}

static graft_status play(game *g, graft_error *error) {
    puts("B changes the backend, T tunes, Space pauses, and Escape quits");
    tell_placement(g);
    for (; !SDL_AtomicGet(&g->quitting); read_keys(g)) {
        swap_when_ready(g);
        fflush(stdout);
        g->frame += !g->paused;
        if (!renderer_draw(&g->screen, g->frame))
            continue;
        graft_status status = upscale(g, error);
        if (status != GRAFT_OK)
            return status;
        renderer_present(&g->screen);
    }
    return GRAFT_OK;
}

static uint32_t side(const char *text) {
    char *end;
    long pixels = strtol(text, &end, 10);
    return pixels > 0 && pixels <= LARGEST_SIDE && !*end ? (uint32_t)pixels : 0;
}

int main(int argc, char **argv) {
    uint32_t width = argc == 4 ? side(argv[2]) : 640, height = argc == 4 ? side(argv[3]) : 360;
    if ((argc != 2 && argc != 4) || argv[1][0] == '-' || !width || !height) {
        fputs("Usage: upscale GRAPH [WIDTH HEIGHT]\n"
              "GRAPH is a 2x upscaler, such as graphs/upscale.json. The size is the scene's.\n",
              stderr);
        return 2;
    }
    game g = {0};
    renderer_open(&g.screen, width, height);
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_error error;
    bool failed = graft_runtime_create(NULL, &runtime, &error) ||
                  graft_graph_load(runtime, argv[1], NULL, &graph, &error) ||
                  make_upscaler(&g, graph, &error) || play(&g, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    SDL_AtomicSet(&g.quitting, true);
    SDL_WaitThread(g.worker, NULL);
    graft_executor_destroy(g.spare);
    graft_executor_destroy(g.current); /* before the device */
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    renderer_close(&g.screen);
    return failed;
}
