#include "system.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

const char graft_vk_loader_name[] = "vulkan-1.dll";

void graft_vk_mutex_init(graft_vk_mutex *mutex) {
    InitializeSRWLock((PSRWLOCK)mutex);
}

void graft_vk_mutex_destroy(graft_vk_mutex *mutex) {
    (void)mutex;
}

void graft_vk_lock(graft_vk_mutex *mutex) {
    AcquireSRWLockExclusive((PSRWLOCK)mutex);
}

void graft_vk_unlock(graft_vk_mutex *mutex) {
    ReleaseSRWLockExclusive((PSRWLOCK)mutex);
}

#else
#if defined(__APPLE__)
const char graft_vk_loader_name[] = "@rpath/libvulkan.1.dylib"; /* never the working directory */
#elif defined(__ANDROID__)
const char graft_vk_loader_name[] = "libvulkan.so";
#else
const char graft_vk_loader_name[] = "libvulkan.so.1";
#endif

void graft_vk_mutex_init(graft_vk_mutex *mutex) {
    pthread_mutex_init(mutex, NULL);
}

void graft_vk_mutex_destroy(graft_vk_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void graft_vk_lock(graft_vk_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void graft_vk_unlock(graft_vk_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}
#endif
