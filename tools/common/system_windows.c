#include "system_windows.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <malloc.h>

/* From the C library, whose headers lack it. CommandLineToArgvW would load all of the shell. */
int __wgetmainargs(int *count, wchar_t ***arguments, wchar_t ***environment, int expand, int *mode);

bool fail_with_last_error(void) {
    static const struct {
        DWORD error;
        int number;
    } known[] = {{ERROR_FILE_NOT_FOUND, ENOENT},
                 {ERROR_PATH_NOT_FOUND, ENOENT},
                 {ERROR_INVALID_DRIVE, ENOENT},
                 {ERROR_BAD_NETPATH, ENOENT},
                 {ERROR_DIRECTORY, ENOTDIR},
                 {ERROR_ACCESS_DENIED, EACCES},
                 {ERROR_WRITE_PROTECT, EROFS},
                 {ERROR_SHARING_VIOLATION, EBUSY},
                 {ERROR_UNABLE_TO_REMOVE_REPLACED, EBUSY},
                 {ERROR_ALREADY_EXISTS, EEXIST},
                 {ERROR_FILE_EXISTS, EEXIST},
                 {ERROR_DISK_FULL, ENOSPC},
                 {ERROR_INVALID_NAME, EINVAL},
                 {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
                 {ERROR_NO_UNICODE_TRANSLATION, EILSEQ},
                 {ERROR_NOT_ENOUGH_MEMORY, ENOMEM}};
    DWORD error = GetLastError();
    errno = EIO;
    for (size_t i = 0; i < ARRAYSIZE(known); i++)
        if (known[i].error == error)
            errno = known[i].number;
    return false;
}

static char *narrow_copy(const wchar_t *wide) {
    int bytes = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc((size_t)bytes);
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, bytes, NULL, NULL);
    return text;
}

static UINT code_page_before;

/* The console outlives the command. */
static void restore_code_page(void) {
    fflush(NULL);
    SetConsoleOutputCP(code_page_before);
}

char **system_start(char **argv) {
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX);
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    DWORD mode;
    if (GetConsoleMode(handle_of_stream(stderr), &mode))
        SetConsoleMode(handle_of_stream(stderr), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    code_page_before = GetConsoleOutputCP();
    if (code_page_before != CP_UTF8 && SetConsoleOutputCP(CP_UTF8))
        atexit(restore_code_page);

    /* Those that `main` gets have lost every letter that the user's code page lacks. */
    int count = 0, new_mode = 0;
    wchar_t **wide = NULL, **environment;
    __wgetmainargs(&count, &wide, &environment, FALSE, &new_mode);
    argv = wide ? calloc((size_t)count + 1, sizeof *argv) : NULL;
    bool whole = argv != NULL;
    for (int i = 0; whole && i < count; i++)
        whole = (argv[i] = narrow_copy(wide[i])) != NULL;
    return whole ? argv : NULL;
}

char *system_variable(const char *name) {
    wchar_t wide[MAX_PATH];
    bool fits = MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, MAX_PATH);
    const wchar_t *value = fits ? _wgetenv(wide) : NULL;
    return narrow_copy(value ? value : L"");
}

void *system_allocate(size_t bytes, size_t alignment) {
    return _aligned_malloc(bytes ? bytes : 1, alignment);
}

void system_release(void *memory) {
    _aligned_free(memory);
}

/* Large pages need a privilege here. */
void system_will_fill(void *memory, size_t bytes) {
    (void)memory, (void)bytes;
}

/* The pages are the C library's. */
void system_has_used(void *memory, size_t bytes) {
    (void)memory, (void)bytes;
}

double now_ms(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&ticks);
    return 1e3 * (double)ticks.QuadPart / (double)frequency.QuadPart;
}

double system_memory_bytes(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return (double)status.ullTotalPhys;
}

HANDLE handle_of_stream(FILE *stream) {
    return (HANDLE)_get_osfhandle(_fileno(stream));
}

/* _isatty is true of NUL too. */
bool system_is_terminal(FILE *stream) {
    DWORD mode;
    return GetConsoleMode(handle_of_stream(stream), &mode);
}

int standard_descriptor(const char *path) {
    static const char *const names[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (int i = 0; i < (int)ARRAYSIZE(names); i++)
        if (strcmp(path, names[i]) == 0)
            return i;
    return -1;
}

path_kind system_path_kind(const char *path) {
    if (standard_descriptor(path) >= 0)
        return PATH_IS_STREAM;
    wchar_t *wide = wide_path(path);
    path_kind kind = wide && is_device_path(wide) ? PATH_IS_STREAM : PATH_IS_MISSING;
    DWORD attributes = wide && !kind ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
    if (attributes != INVALID_FILE_ATTRIBUTES)
        kind = attributes & FILE_ATTRIBUTE_DIRECTORY ? PATH_IS_FOLDER : PATH_IS_FILE;
    else if (!kind)
        fail_with_last_error();
    free(wide);
    return kind;
}

static FILE *stream_of_descriptor(int descriptor, bool writing) {
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, writing ? "wb" : "rb");
    if (!stream && descriptor >= 0)
        _close(descriptor);
    return stream;
}

FILE *stream_of_handle(HANDLE handle, bool writing) {
    if (handle == INVALID_HANDLE_VALUE) {
        fail_with_last_error();
        return NULL;
    }
    int descriptor = _open_osfhandle((intptr_t)handle, writing ? _O_WRONLY : _O_RDONLY);
    if (descriptor < 0)
        CloseHandle(handle);
    return stream_of_descriptor(descriptor, writing);
}

FILE *open_existing(const char *path, bool writing) {
    if (standard_descriptor(path) >= 0)
        return stream_of_descriptor(_dup(standard_descriptor(path)), writing);
    wchar_t *wide = wide_path(path);
    HANDLE handle =
        wide ? open_shared(wide, writing ? GENERIC_WRITE : GENERIC_READ) : INVALID_HANDLE_VALUE;
    free_keeping_error(wide);
    return stream_of_handle(handle, writing);
}

FILE *system_open(const char *path) {
    if (system_path_kind(path) != PATH_IS_FOLDER)
        return open_existing(path, false);
    errno = EISDIR;
    return NULL;
}

bool system_file_size(FILE *stream, uint64_t *bytes) {
    HANDLE handle = handle_of_stream(stream);
    LARGE_INTEGER size;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileSizeEx(handle, &size))
        return false;
    *bytes = (uint64_t)size.QuadPart;
    return true;
}

bool system_seek(FILE *stream, int64_t position) {
    return _fseeki64(stream, position, SEEK_SET) == 0;
}

int64_t system_tell(FILE *stream) {
    return _ftelli64(stream);
}

void *system_map(FILE *stream, size_t bytes) {
    HANDLE section = CreateFileMappingW(handle_of_stream(stream), NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return NULL;
    void *mapping = MapViewOfFile(section, FILE_MAP_READ, 0, 0, bytes);
    CloseHandle(section);
    return mapping;
}

void system_unmap(void *mapping, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(mapping);
}

bool system_make_folder(const char *path) {
    wchar_t *wide = wide_path(path);
    bool made = (wide && CreateDirectoryW(wide, NULL)) || fail_with_last_error();
    free(wide);
    return made;
}

bool system_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user) {
    return visit_folder(path, visit, user) || fail_with_last_error();
}

struct system_thread {
    HANDLE handle;
    void (*work)(void *user);
    void *user;
};

static DWORD WINAPI enter_thread(void *argument) {
    const system_thread *thread = argument;
    thread->work(thread->user);
    return 0;
}

system_thread *system_thread_start(void (*work)(void *user), void *user) {
    system_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (system_thread){NULL, work, user};
    if ((thread->handle = CreateThread(NULL, 0, enter_thread, thread, 0, NULL)))
        return thread;
    free(thread);
    return NULL;
}

void system_thread_join(system_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    free(thread);
}

system_semaphore *system_semaphore_create(void) {
    return CreateSemaphoreW(NULL, 0, MAXLONG, NULL);
}

void system_semaphore_post(system_semaphore *semaphore) {
    ReleaseSemaphore(semaphore, 1, NULL);
}

void system_semaphore_wait(system_semaphore *semaphore) {
    WaitForSingleObject(semaphore, INFINITE);
}

void system_semaphore_destroy(system_semaphore *semaphore) {
    if (semaphore)
        CloseHandle(semaphore);
}
