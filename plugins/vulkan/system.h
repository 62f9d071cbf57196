/* What differs between operating systems: the loader's name, and locks. */
#ifndef VULKAN_SYSTEM_H
#define VULKAN_SYSTEM_H

#ifdef _WIN32
typedef struct graft_vk_mutex {
    void *lock; /* an SRWLOCK */
} graft_vk_mutex;
#else
#include <pthread.h>
typedef pthread_mutex_t graft_vk_mutex;
#endif

void graft_vk_mutex_init(graft_vk_mutex *mutex);
void graft_vk_mutex_destroy(graft_vk_mutex *mutex);
void graft_vk_lock(graft_vk_mutex *mutex);
void graft_vk_unlock(graft_vk_mutex *mutex);

extern const char graft_vk_loader_name[];

#endif
