/* Plays a game that owns a Vulkan device, and watches every call that Graft makes on it. With the
 * validation layer installed, each test runs under synchronisation validation too. */
#ifndef GRAFT_TESTS_GAME_H
#define GRAFT_TESTS_GAME_H

#include "core/scene.h"

#include <graft/vulkan.h>

#define VK(call) ck_assert_int_eq(call, VK_SUCCESS)

typedef struct game_state {
    graft_vulkan_device device;
    graft_vulkan_queue queue;
    bool validated;
    int complaints, hazards; /* from validation: all of them, and those about synchronisation */
    char complaint[1024];    /* the first */
} game_state;

/* What Graft has done, and what the driver is made to do to it. */
typedef struct spy_state {
    int submissions, blocking_waits, barriers, dispatches, replays, pipelines, allocations;
    int live_allocations;
    uint32_t most_groups;
    size_t cache_bytes;

    int fail_submission; /* the number of the one that fails, and every later one if it is lost */
    VkResult failure;
    bool drop_barriers; /* those between two of Graft's commands */
    bool poison;        /* fills new memory with 0x7f, where it can be mapped */
    uint32_t group_limit, range_limit;
    size_t allocation_limit;
} spy_state;

extern game_state game;
extern spy_state spy;

/* A program's whole `main`. Without a driver it says so, and the tests count as skipped. */
int game_main(const char *name, void (*add)(TCase *tests));

/* Options for the game's device and queue. */
#define GAME_OPTIONS(...)                                                                          \
    OPTIONS(__VA_ARGS__, .queue_domain = GRAFT_VULKAN, .device = &game.device, .queue = &game.queue)

/* What follows lasts until the test ends. */

VkCommandBuffer game_commands(void);
void game_submit(VkCommandBuffer commands, VkSemaphore wait, VkSemaphore signal);
void game_finish(void);
VkSemaphore game_semaphore(bool timeline);
void game_signal(VkSemaphore timeline, uint64_t value);

typedef struct game_buffer {
    graft_vulkan_buffer port;
    void *mapped;
} game_buffer;

game_buffer game_buffer_create(size_t bytes);

bool game_supports(VkFormat format, VkImageUsageFlags usage);

/* With a view unless `usage` is 0. It can always be copied, and its layout is UNDEFINED. */
graft_vulkan_image game_image(VkFormat format, uint32_t width, uint32_t height,
                              VkImageUsageFlags usage);

/* These two record a copy. Fetching needs TRANSFER_SRC_OPTIMAL as the image's `final_layout`, and
 * gives memory that holds the pixels once the commands have finished. */
void game_fill(VkCommandBuffer commands, graft_vulkan_image *image, const void *pixels,
               size_t bytes);
const void *game_fetch(VkCommandBuffer commands, graft_vulkan_image *image, size_t bytes);

/* The spy's vkGetInstanceProcAddr. */
VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spy_find(VkInstance instance, const char *name);

#endif
