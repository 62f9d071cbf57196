#include "posix.h"
#include "glob.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <psapi.h>
#include <stdlib.h>
#include <string.h>
#include <tlhelp32.h>
#include <xmmintrin.h>

enum { LINE_BYTES = 8192 };

int host_shell(const char *line) {
    typedef LONG WINAPI spawn_fn(const char *const *arguments, int wait);
    spawn_fn *spawn = (spawn_fn *)(void (*)(void))GetProcAddress(GetModuleHandleA("ntdll"),
                                                                 "__wine_unix_spawnvp");
    wchar_t wide[LINE_BYTES];
    char folder[LINE_BYTES];
    if (!spawn || !GetCurrentDirectoryW(LINE_BYTES, wide))
        abort();
    /* Wine's drive Z: is the host's root. */
    WideCharToMultiByte(CP_UTF8, 0, wide + strlen("Z:"), -1, folder, sizeof folder, NULL, NULL);
    for (char *c = folder; (c = strchr(c, '\\'));)
        *c = '/';
    const char *arguments[] = {"/bin/sh", "-c", "cd \"$0\" && eval \"$1\"", folder, line, NULL};
    return spawn(arguments, TRUE);
}

static int run_with(const char *command, const char *first, const char *second) {
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "%s '%s' '%s'", command, first, second);
    return host_shell(line) ? -1 : 0;
}

int symlink(const char *target, const char *path) {
    return run_with("ln -s", target, path);
}

int mkfifo(const char *path, int mode) {
    (void)mode;
    return run_with("mkfifo -m", "600", path);
}

int remove_tree(const char *folder) {
    if (!SetCurrentDirectoryA(folder))
        return -1;
    int status = host_shell("rm -r \"$PWD\"");
    return SetCurrentDirectoryA(BUILD_DIR) ? status : -1;
}

char *stpcpy(char *to, const char *text) {
    return (char *)memcpy(to, text, strlen(text) + 1) + strlen(text);
}

char *mkdtemp(char *pattern) {
    static unsigned serial;
    char *digits = pattern + strlen(pattern) - strlen("XXXXXX");
    for (int attempt = 0; attempt < 1000; attempt++) {
        snprintf(digits, sizeof "XXXXXX", "%06lx", (GetTickCount() + serial++) & 0xffffff);
        if (CreateDirectoryA(pattern, NULL))
            return pattern;
    }
    return NULL;
}

int glob(const char *pattern, int flags, void *unused, glob_t *found) {
    (void)unused;
    if (!(flags & GLOB_APPEND))
        *found = (glob_t){0};
    char list[64], line[LINE_BYTES];
    snprintf(list, sizeof list, "/tmp/graft-glob-%lu-%lu", GetCurrentProcessId(), GetTickCount());
    snprintf(line, sizeof line, "ls -d %s >%s", pattern, list);
    int status = host_shell(line);
    FILE *names = fopen(list, "r");
    while (names && fgets(line, sizeof line, names)) {
        line[strcspn(line, "\n")] = '\0';
        char **paths = realloc(found->gl_pathv, (found->gl_pathc + 2) * sizeof *paths);
        if (!paths)
            abort();
        paths[found->gl_pathc++] = strdup(line);
        paths[found->gl_pathc] = NULL;
        found->gl_pathv = paths;
    }
    return !names || fclose(names) || remove(list) || status;
}

void globfree(glob_t *found) {
    while (found->gl_pathc)
        free(found->gl_pathv[--found->gl_pathc]);
    free(found->gl_pathv);
}

int setenv(const char *name, const char *value, int replace) {
    return replace || !getenv(name) ? _putenv_s(name, value) : 0;
}

int unsetenv(const char *name) {
    return _putenv_s(name, "");
}

char *strsep(char **rest, const char *separators) {
    char *word = *rest;
    if (word && (*rest = strpbrk(word, separators)))
        *(*rest)++ = '\0';
    return word;
}

int remove(const char *path) {
    return run_with("rm 2>/dev/null", "--", path);
}

void read_clock(struct timespec *now) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    now->tv_sec = ticks.QuadPart / rate.QuadPart;
    now->tv_nsec = (long)(ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart);
}

int truncate(const char *path, long long bytes) {
    char size[32];
    snprintf(size, sizeof size, "%lld", bytes);
    return run_with("truncate -s", size, path);
}

static FILE *open_scratch(void) {
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/graft-memory-%lu", GetCurrentProcessId());
    FILE *file = fopen(path, "w+bD"); /* deleted when closed */
    if (!file)
        abort();
    return file;
}

FILE *fmemopen(void *bytes, size_t size, const char *mode) {
    (void)mode;
    FILE *file = open_scratch();
    if (fwrite(bytes, 1, size, file) != size)
        abort();
    rewind(file);
    return file;
}

static struct {
    FILE *stream;
    char **text;
    size_t *size;
} memory;

FILE *open_memstream(char **text, size_t *size) {
    memory.text = text;
    memory.size = size;
    return memory.stream = open_scratch();
}

#undef fclose
int close_any_stream(FILE *stream) {
    if (stream == memory.stream) {
        size_t size = *memory.size = (size_t)ftell(stream);
        rewind(stream);
        if (!(*memory.text = calloc(size + 1, 1)) || fread(*memory.text, 1, size, stream) != size)
            abort();
        memory.stream = NULL;
    }
    return fclose(stream);
}

/* The bits of <fenv.h> are those of the SSE unit's flags. Returns those that trapped before. */
static int set_traps(int on, int off) {
    enum { MASK_SHIFT = 7 };
    unsigned state = _mm_getcsr();
    _mm_setcsr((state & ~((unsigned)on << MASK_SHIFT)) | (unsigned)off << MASK_SHIFT);
    return (int)(~state >> MASK_SHIFT) & _MM_EXCEPT_MASK;
}

int feenableexcept(int traps) {
    return set_traps(traps, 0);
}

int fedisableexcept(int traps) {
    return set_traps(0, traps);
}

int process_thread_count(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    int count = 0;
    for (BOOL more = Thread32First(snapshot, &thread); more; more = Thread32Next(snapshot, &thread))
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(snapshot);
    return count;
}

long process_peak_kilobytes(void) {
    PROCESS_MEMORY_COUNTERS counters;
    if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters))
        abort();
    return (long)(counters.PeakWorkingSetSize / 1024);
}

int process_has_library(const char *part_of_name) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE, 0);
    MODULEENTRY32 library = {.dwSize = sizeof library};
    BOOL more = Module32First(snapshot, &library);
    while (more && !strstr(library.szModule, part_of_name))
        more = Module32Next(snapshot, &library);
    CloseHandle(snapshot);
    return more;
}
