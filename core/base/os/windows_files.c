/* Files and libraries on Windows. */
#include "base/os/os.h"
#include "base/os/windows_paths.h"

#include <stdio.h>

static bool because(os_cause *cause, const char *text) {
    (void)snprintf(cause->text, sizeof cause->text, "%s", text);
    return false;
}

static bool because_of_last_error(os_cause *cause) {
    DWORD error = GetLastError();
    if (error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND)
        return because(cause, "No such file or directory");
    if (error == ERROR_NO_UNICODE_TRANSLATION)
        return because(cause, "the path is not UTF-8");
    if (error == ERROR_FILENAME_EXCED_RANGE)
        return because(cause, "the path is too long");
    wchar_t words[sizeof cause->text / 3];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                      FORMAT_MESSAGE_MAX_WIDTH_MASK,
                                  NULL, error, 0, words, ARRAYSIZE(words), NULL);
    while (length && wcschr(L". \r\n", words[length - 1]))
        words[--length] = L'\0';
    if (!length ||
        !WideCharToMultiByte(CP_UTF8, 0, words, -1, cause->text, sizeof cause->text, NULL, NULL))
        (void)snprintf(cause->text, sizeof cause->text, "Windows error %lu", error);
    return false;
}

/* Merely opening a device can wait or have effects, so its name is refused. Free the result. */
static wchar_t *file_path(const char *path, os_cause *cause) {
    wchar_t *wide = wide_path(path);
    if (wide ? !is_device_path(wide) || because(cause, "not a regular file")
             : because_of_last_error(cause))
        return wide;
    free(wide);
    return NULL;
}

bool graft_os_file_open(const char *path, os_file *file, os_cause *cause) {
    wchar_t *wide = file_path(path, cause);
    if (!wide)
        return false;
    file->descriptor = open_shared(wide, GENERIC_READ);
    free_keeping_error(wide);
    if (file->descriptor == INVALID_HANDLE_VALUE)
        return because_of_last_error(cause);
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(file->descriptor) != FILE_TYPE_DISK ||
        !GetFileInformationByHandle(file->descriptor, &facts) ||
        (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)) {
        CloseHandle(file->descriptor);
        return because(cause, "not a regular file");
    }
    file->bytes = (uint64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
    return true;
}

bool graft_os_file_read(const os_file *file, uint64_t offset, void *to, size_t bytes,
                        os_cause *cause) {
    enum { MOST_AT_ONCE = 16 << 20 };
    for (size_t done = 0; done < bytes;) {
        uint64_t at = offset + done;
        OVERLAPPED place = {.Offset = (DWORD)at, .OffsetHigh = (DWORD)(at >> 32)};
        DWORD got = 0, wanted = bytes - done < MOST_AT_ONCE ? (DWORD)(bytes - done) : MOST_AT_ONCE;
        if (!ReadFile(file->descriptor, (char *)to + done, wanted, &got, &place) &&
            GetLastError() != ERROR_HANDLE_EOF)
            return because_of_last_error(cause);
        if (got == 0)
            return because(cause, "the file shrank while it was read");
        done += got;
    }
    return true;
}

void graft_os_file_close(const os_file *file) {
    CloseHandle(file->descriptor);
}

const void *graft_os_file_map(const os_file *file, os_cause *cause) {
    HANDLE mapping = CreateFileMappingW(file->descriptor, NULL, PAGE_READONLY, 0, 0, NULL);
    void *bytes = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, (size_t)file->bytes) : NULL;
    if (!bytes)
        because_of_last_error(cause);
    if (mapping)
        CloseHandle(mapping);
    return bytes;
}

void graft_os_file_unmap(const os_file *file, const void *bytes) {
    (void)file;
    UnmapViewOfFile(bytes);
}

bool graft_os_real_path(const char *path, char real[OS_PATH_MAX], os_cause *cause) {
    wchar_t *wide = file_path(path, cause);
    bool found = wide && (final_path(wide, real, OS_PATH_MAX) || because_of_last_error(cause));
    free(wide);
    return found;
}

bool graft_os_absolute_path(const char *path, char absolute[OS_PATH_MAX], os_cause *cause) {
    if (!path[0])
        return because(cause, "the path is empty");
    wchar_t *wide = wide_path(path);
    bool made = (wide && narrow_path(wide, absolute, OS_PATH_MAX)) || because_of_last_error(cause);
    free(wide);
    return made;
}

bool graft_os_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user,
                          os_cause *cause) {
    return visit_folder(path, visit, user) || because_of_last_error(cause);
}

/* ---- Libraries ---- */

/* The caller frees it. */
static wchar_t *path_of_module(HMODULE module) {
    wchar_t *path = wide_allocate(OS_PATH_MAX);
    DWORD length = path ? GetModuleFileNameW(module, path, OS_PATH_MAX) : 0;
    if (length && length < OS_PATH_MAX)
        return path;
    free(path);
    return NULL;
}

bool graft_os_own_path(char path[OS_PATH_MAX]) {
    static const wchar_t here = 0;
    const DWORD by_address =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE self;
    wchar_t *loaded = GetModuleHandleExW(by_address, &here, &self) ? path_of_module(self) : NULL;
    bool found = loaded && narrow_path(loaded, path, OS_PATH_MAX);
    free(loaded);
    os_cause ignored;
    return found && graft_os_real_path(path, path, &ignored);
}

static bool is_beside(const wchar_t *path, const char *name) {
    size_t folder = (size_t)(wcsrchr(path, L'\\') + 1 - path);
    wchar_t *joined = wide_allocate(folder + MAX_PATH);
    bool found = joined && MultiByteToWideChar(CP_ACP, 0, name, -1, joined + folder, MAX_PATH) &&
                 GetFileAttributesW(wmemcpy(joined, path, folder)) != INVALID_FILE_ATTRIBUTES;
    free(joined);
    return found;
}

/* Windows does not say which import is missing, so this goes through the list that it has read. */
static void name_missing_import(const wchar_t *path, os_cause *cause) {
    because(cause, "a DLL that it needs through another is missing");
    HMODULE mapped = LoadLibraryExW(path, NULL, LOAD_LIBRARY_AS_IMAGE_RESOURCE);
    if (!mapped)
        return;
    const char *image = (const char *)mapped - (uintptr_t)mapped % 4; /* less its flags */
    const IMAGE_NT_HEADERS *headers = (const void *)(image + ((IMAGE_DOS_HEADER *)image)->e_lfanew);
    DWORD list = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *import = (const void *)(image + list); list && import->Name;
         import++) {
        const char *name = image + import->Name;
        if (is_beside(path, name))
            continue;
        HMODULE found = LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
        if (!found) {
            (void)snprintf(cause->text, sizeof cause->text,
                           "it needs %.200s, which is not beside it, beside the program or in "
                           "System32",
                           name);
            break;
        }
        FreeLibrary(found);
    }
    FreeLibrary(mapped);
}

/* What it imports is looked for beside it, beside the program and in System32, and never in the
 * working directory or on PATH. */
static HMODULE load(const wchar_t *path, os_cause *cause) {
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);
    os_float_state floats = graft_os_enter_default_floats();
    HMODULE library = LoadLibraryExW(
        path, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    DWORD error = library ? NO_ERROR : GetLastError();
    if (error == ERROR_MOD_NOT_FOUND)
        name_missing_import(path, cause);
    else if (error == ERROR_BAD_EXE_FORMAT)
        because(cause, "the file is cut short, or is no DLL for this kind of processor");
    else if (error)
        because_of_last_error(cause);
    graft_os_leave_default_floats(floats);
    SetThreadErrorMode(mode, NULL);
    return library;
}

/* Copies are named PROCESS-HASH-NAME, in this folder of the user's temporary one. */
#define COPIES "graft-plugins"

static bool find_copies(char folder[OS_PATH_MAX]) {
    wchar_t temporary[MAX_PATH + 1 + sizeof COPIES];
    DWORD length = GetTempPathW(MAX_PATH + 1, temporary);
    if (!length || length > MAX_PATH)
        return false;
    wmemcpy(temporary + length, L"" COPIES, sizeof COPIES);
    CreateDirectoryW(temporary, NULL);
    return narrow_path(temporary, folder, OS_PATH_MAX);
}

static void delete_file(const char *path) {
    wchar_t *wide = wide_path(path);
    if (wide)
        DeleteFileW(wide);
    free(wide);
}

/* A process that crashes, or keeps a plugin to its end, leaves the copy behind. */
static bool delete_if_orphaned(void *folder, const char *name) {
    char *end, *path = folder;
    DWORD owner = strtoul(name, &end, 10);
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, owner);
    if (process) {
        CloseHandle(process);
    } else if (GetLastError() == ERROR_INVALID_PARAMETER && *end == '-') {
        size_t length = strlen(path);
        (void)snprintf(path + length, OS_PATH_MAX - length, "/%s", name);
        delete_file(path);
        path[length] = '\0';
    }
    return true;
}

static uint64_t add_to_hash(uint64_t hash, const unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3U; /* FNV-1a */
    return hash;
}

/* Windows knows a mapped library by its path, so the path of a copy follows from the original's
 * path and contents: a new build is mapped anew, and the same file gives the same library. */
static wchar_t *path_for_copy(const char *path, const os_file *file) {
    os_cause ignored;
    char *real = malloc(OS_PATH_MAX), *copy = malloc(OS_PATH_MAX);
    const unsigned char *bytes = graft_os_file_map(file, &ignored);
    wchar_t *wide = NULL;
    if (real && copy && bytes && graft_os_real_path(path, real, &ignored)) {
        uint64_t hash = add_to_hash(0xcbf29ce484222325U, bytes, (size_t)file->bytes);
        hash = add_to_hash(hash, (const unsigned char *)real, strlen(real));
        if (find_copies(copy) && visit_folder(copy, delete_if_orphaned, copy)) {
            size_t length = strlen(copy);
            (void)snprintf(copy + length, OS_PATH_MAX - length, "/%lu-%016llx-%s",
                           GetCurrentProcessId(), (unsigned long long)hash, strrchr(real, '/') + 1);
            wide = wide_path(copy);
        }
    }
    if (bytes)
        graft_os_file_unmap(file, bytes);
    free(real);
    free(copy);
    return wide;
}

static HMODULE load_copy(const wchar_t *original, const wchar_t *copy, os_cause *cause) {
    HMODULE library = NULL;
    if (GetModuleHandleExW(0, copy, &library))
        return library;
    /* It takes its name only when whole, since another thread may be making it too. */
    size_t length = wcslen(copy);
    wchar_t *partial = wide_allocate(length + sizeof ".4294967295");
    if (partial) {
        wmemcpy(partial, copy, length)[length] = L'.';
        _ultow(GetCurrentThreadId(), partial + length + 1, 10);
        if (CopyFileW(original, partial, FALSE) &&
            !(SetFileAttributesW(partial, FILE_ATTRIBUTE_NORMAL) && MoveFileW(partial, copy)))
            DeleteFileW(partial);
    }
    free(partial);
    library = load(copy, cause);
    if (!library)
        DeleteFileW(copy);
    return library;
}

void *graft_os_library_open(const char *path, bool replaceable, os_cause *cause) {
    os_file file;
    if (!graft_os_file_open(path, &file, cause))
        return NULL;
    wchar_t *original = file_path(path, cause);
    bool was_mapped = original && GetModuleHandleW(original);
    /* The original comes first even where a copy is wanted, to bring in the DLLs beside it. */
    HMODULE library = original ? load(original, cause) : NULL;
    if (library && replaceable) {
        wchar_t *copy = path_for_copy(path, &file);
        if (!copy)
            because(cause, "it is in use, and cannot be copied to the temporary folder");
        HMODULE copied = copy ? load_copy(original, copy, cause) : NULL;
        free(copy);
        /* Where a policy forbids running the copy, the original serves, unless it may be stale. */
        if (copied || was_mapped) {
            FreeLibrary(library);
            library = copied;
        }
    }
    free(original);
    graft_os_file_close(&file);
    return library;
}

void *graft_os_library_symbol(void *library, const char *name) {
    FARPROC function = GetProcAddress(library, name);
    void *address;
    memcpy((void *)&address, (const void *)&function, sizeof address);
    return address;
}

/* A copy that another runtime still has mapped cannot be deleted, so the last one does it. */
void graft_os_library_close(void *library) {
    wchar_t *path = path_of_module(library);
    FreeLibrary(library);
    const wchar_t *name = path ? wcsstr(path, L"\\" COPIES "\\") : NULL;
    wchar_t *end;
    if (name && wcstoul(name + sizeof COPIES + 1, &end, 10) == GetCurrentProcessId() &&
        *end == L'-')
        DeleteFileW(path);
    free(path);
}
