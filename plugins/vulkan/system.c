#include "system.h"

#include <string.h>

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

graft_vk_function *graft_vk_loader_open(void **library) {
    /* These folders leave out the working directory. */
    *library = LoadLibraryExA(graft_vk_loader_name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return *library ? (graft_vk_function *)GetProcAddress(*library, "vkGetInstanceProcAddr") : NULL;
}

void graft_vk_loader_close(void *library) {
    FreeLibrary(library);
}

#else
#include <dlfcn.h>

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

graft_vk_function *graft_vk_loader_open(void **library) {
    *library = dlopen(graft_vk_loader_name, RTLD_NOW | RTLD_LOCAL);
    void *symbol = *library ? dlsym(*library, "vkGetInstanceProcAddr") : NULL;
    graft_vk_function *function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

void graft_vk_loader_close(void *library) {
    dlclose(library);
}
#endif
