/* Loads a library that a plugin needs only at run time, such as a GPU's driver. Such a library
 * starts threads and registers exit handlers, so its code is never unmapped. */
#ifndef PLUGINS_SHARED_LIBRARY_H
#define PLUGINS_SHARED_LIBRARY_H

#include <stdio.h>
#include <string.h>

typedef struct library_failure {
    char text[400];
} library_failure;

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* It looks beside the program and in System32, and never in the working directory. */
static inline void *shared_library_open(const char *name, library_failure *why) {
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);
    HMODULE library = LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (library)
        GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, name, &library);
    else if (GetLastError() == ERROR_MOD_NOT_FOUND)
        (void)snprintf(why->text, sizeof why->text, "%s, or a DLL that it needs, is missing", name);
    else
        (void)snprintf(why->text, sizeof why->text, "%s: Windows error %lu", name, GetLastError());
    SetThreadErrorMode(mode, NULL);
    return library;
}

static inline void *shared_library_symbol(void *library, const char *name) {
    FARPROC function = GetProcAddress(library, name);
    void *address;
    memcpy((void *)&address, (const void *)&function, sizeof address);
    return address;
}

static inline void shared_library_close(void *library) {
    FreeLibrary(library);
}
#else
#include <dlfcn.h>

static inline void *shared_library_open(const char *name, library_failure *why) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        (void)snprintf(why->text, sizeof why->text, "%s", dlerror());
    return library;
}

static inline void *shared_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

static inline void shared_library_close(void *library) {
    (void)dlclose(library);
}
#endif

#endif
