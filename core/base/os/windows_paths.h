/* UTF-8 paths to and from the form that Windows' wide calls take. The command uses these too. */
#ifndef GRAFT_WINDOWS_PATHS_H
#define GRAFT_WINDOWS_PATHS_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* These turn off the limit of 260 characters. */
#define LONG_PREFIX L"\\\\?\\"
#define LONG_SHARE_PREFIX L"\\\\?\\UNC\\"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

static inline bool wide_starts_with(const wchar_t *text, const wchar_t *start) {
    return wcsncmp(text, start, wcslen(start)) == 0;
}

/* For a result of wide_path. Names such as CON and COM1 are devices in every folder. */
static inline bool is_device_path(const wchar_t *path) {
    return wide_starts_with(path, L"\\\\.\\");
}

/* Frees `memory`, and keeps the last error for whoever reports it. */
static inline void free_keeping_error(void *memory) {
    DWORD error = GetLastError();
    free(memory);
    SetLastError(error);
}

static inline wchar_t *wide_allocate(size_t count) {
    wchar_t *text = malloc(count * sizeof *text);
    if (!text)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return text;
}

/* The absolute path, which the caller frees; or NULL, with the last error set. */
static inline wchar_t *wide_path(const char *path) {
    /* Room for a prefix; and for a pattern or an 8.3 name, which count towards the limit. */
    enum { PREFIX_ROOM = 8, SHORT_PATH = MAX_PATH - 16 };
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *given = count ? wide_allocate((size_t)count) : NULL;
    if (!given)
        return NULL;
    MultiByteToWideChar(CP_UTF8, 0, path, -1, given, count);
    SetLastError(ERROR_PATH_NOT_FOUND);
    DWORD room = path[0] ? GetFullPathNameW(given, 0, NULL, NULL) : 0;
    wchar_t *whole = room ? wide_allocate(PREFIX_ROOM + room) : NULL;
    DWORD length = whole ? GetFullPathNameW(given, room, whole + PREFIX_ROOM, NULL) : 0;
    free_keeping_error(given);
    if (!length || length >= room) {
        free_keeping_error(whole);
        return NULL;
    }
    const wchar_t *rest = whole + PREFIX_ROOM, *prefix = L"";
    if (length > SHORT_PATH && !wide_starts_with(rest, LONG_PREFIX) && !is_device_path(rest)) {
        bool is_share = rest[0] == L'\\';
        prefix = is_share ? LONG_SHARE_PREFIX : LONG_PREFIX;
        rest += is_share ? 2 : 0;
    }
    wmemcpy(whole, prefix, wcslen(prefix));
    wmemmove(whole + wcslen(prefix), rest, wcslen(rest) + 1);
    return whole;
}

/* Drops the prefix, and turns backslashes into slashes. Where it fails, the last error is set. */
static inline bool narrow_path(const wchar_t *wide, char *path, int bytes) {
    int used = 0;
    if (wide_starts_with(wide, LONG_SHARE_PREFIX)) {
        wide += wcslen(LONG_SHARE_PREFIX) - 1;
        path[used++] = '/';
    } else if (wide_starts_with(wide, LONG_PREFIX) && wide[4] && wide[5] == L':') {
        wide += wcslen(LONG_PREFIX);
    }
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path + used, bytes - used, NULL, NULL)) {
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
        return false;
    }
    for (char *c = path; (c = strchr(c, '\\'));)
        *c = '/';
    return true;
}

/* Opens a file or a folder that exists, and lets others go on changing, moving or deleting it. */
static inline HANDLE open_shared(const wchar_t *path, DWORD access) {
    return CreateFileW(path, access, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS,
                       NULL);
}

/* Wine's GetFinalPathNameByHandleW fails past 260 characters, so this makes the call that it makes.
 * Windows itself would answer with a device's name, which is not accepted. */
static inline DWORD path_from_wine(HANDLE file, wchar_t *path, size_t count) {
    enum { NAME_INFORMATION = 1 };
    typedef LONG WINAPI query_fn(HANDLE, int, void *, ULONG, ULONG *);
    FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll"), "NtQueryObject");
    query_fn *query = (query_fn *)(void (*)(void))found;
    struct {
        USHORT bytes, capacity;
        wchar_t *text; /* follows in the same buffer */
    } name;
    if (!query || query(file, NAME_INFORMATION, path, (ULONG)(count * sizeof *path), NULL) != 0)
        return 0;
    memcpy(&name, path, sizeof name);
    DWORD length = name.bytes / sizeof *path;
    if (!length || !wide_starts_with(name.text, L"\\??\\"))
        return 0;
    wmemmove(path, name.text, length)[length] = L'\0';
    path[1] = L'\\';
    return length;
}

/* Where `path` leads once links and junctions are followed, as narrow_path gives it. */
static inline bool final_path(const wchar_t *path, char *real, int bytes) {
    HANDLE file = open_shared(path, 0);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    wchar_t *found = wide_allocate((size_t)bytes);
    DWORD length = found ? GetFinalPathNameByHandleW(file, found, (DWORD)bytes, 0) : 0;
    DWORD error = length ? ERROR_FILENAME_EXCED_RANGE : GetLastError();
    if (found && !length)
        length = path_from_wine(file, found, (size_t)bytes);
    bool done = length && length < (DWORD)bytes && narrow_path(found, real, bytes);
    free(found);
    CloseHandle(file);
    SetLastError(error);
    return done;
}

/* Calls `visit` with the name of each entry until it returns false. Sets the last error. */
static inline bool visit_folder(const char *path, bool (*visit)(void *user, const char *name),
                                void *user) {
    wchar_t *folder = wide_path(path);
    size_t length = folder ? wcslen(folder) : 0;
    wchar_t *pattern = folder ? wide_allocate(length + 3) : NULL;
    WIN32_FIND_DATAW entry;
    HANDLE search = INVALID_HANDLE_VALUE;
    if (pattern) {
        length -= folder[length - 1] == L'\\';
        wmemcpy(pattern, folder, length);
        wmemcpy(pattern + length, L"\\*", 3);
        search = FindFirstFileW(pattern, &entry);
    }
    free_keeping_error(pattern);
    free_keeping_error(folder);
    if (search == INVALID_HANDLE_VALUE)
        return false;
    char name[3 * MAX_PATH];
    while (narrow_path(entry.cFileName, name, sizeof name) && visit(user, name) &&
           FindNextFileW(search, &entry)) {
    }
    FindClose(search);
    return true;
}

#endif
