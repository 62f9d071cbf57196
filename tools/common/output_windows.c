/* The part of files.h that writes, for Windows. */
#include "files.h"
#include "system_windows.h"

#include <errno.h>
#include <io.h>

bool file_locate(const char *path, char target[PATH_BYTES]) {
    wchar_t *wide = wide_path(path);
    bool found = wide && final_path(wide, target, PATH_BYTES);
    if (wide && !found && GetLastError() == ERROR_FILE_NOT_FOUND) {
        wchar_t *name = wcsrchr(wide, L'\\') + 1, first = *name;
        *name = L'\0';
        found = final_path(wide, target, PATH_BYTES);
        *name = first;
        int length = found ? (int)strlen(target) : 0;
        length -= length && target[length - 1] == '/';
        found = found && narrow_path(name - 1, target + length, PATH_BYTES - length);
    }
    free_keeping_error(wide);
    return found || fail_with_last_error();
}

bool file_is_stream(const char *path) {
    return system_path_kind(path) == PATH_IS_STREAM;
}

bool file_is_same_place(const char *path, const char *other) {
    if (file_is_stream(path) || file_is_stream(other))
        return strcmp(path, other) == 0;
    char first[PATH_BYTES], second[PATH_BYTES];
    if (!file_locate(path, first) || !file_locate(other, second))
        return false;
    wchar_t *a = wide_path(first), *b = wide_path(second);
    bool same = a && b && CompareStringOrdinal(a, -1, b, -1, TRUE) == CSTR_EQUAL;
    free(a);
    free(b);
    return same;
}

/* While this is set, the file vanishes however the process ends. */
static bool set_doomed(HANDLE handle, bool doomed) {
    FILE_DISPOSITION_INFO wish = {doomed};
    return SetFileInformationByHandle(handle, FileDispositionInfo, &wish, sizeof wish);
}

static bool open_beside(output_file *file) {
    static unsigned serial;
    char target[PATH_BYTES];
    if (!file_locate(file->path, target) || !(file->target = strdup(target)) ||
        !(file->temporary.path = malloc(PATH_BYTES)))
        return false;
    HANDLE handle = INVALID_HANDLE_VALUE;
    do {
        snprintf(file->temporary.path, PATH_BYTES, "%.*s.graft-%lu-%u",
                 (int)(path_name(target) - target), target, GetCurrentProcessId(), serial++);
        wchar_t *wide = wide_path(file->temporary.path);
        if (wide)
            handle = CreateFileW(wide, GENERIC_WRITE | DELETE, 0, NULL, CREATE_NEW, 0, NULL);
        free_keeping_error(wide);
    } while (handle == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_EXISTS);
    if (handle != INVALID_HANDLE_VALUE)
        (void)set_doomed(handle, true);
    return (file->stream = stream_of_handle(handle, true)) != NULL;
}

static bool may_replace(const char *path) {
    FILE *old = open_existing(path, true);
    return old && fclose(old) == 0;
}

bool output_open(output_file *file, const char *path, graft_error *error) {
    *file = (output_file){.path = path};
    path_kind kind = system_path_kind(path);
    errno = EISDIR;
    bool opened = kind == PATH_IS_STREAM
                      ? (file->stream = open_existing(path, true)) != NULL
                      : (kind == PATH_IS_MISSING || (kind == PATH_IS_FILE && may_replace(path))) &&
                            open_beside(file);
    return opened || file_error("write", path, error);
}

/* Only an attempt tells what an access list allows. A pipe's reader would take it for the end. */
bool file_check_writable(const char *path, graft_error *error) {
    output_file trial = {0};
    bool writable = file_is_stream(path) || output_open(&trial, path, error);
    output_discard(&trial);
    return writable;
}

bool output_close(output_file *file, graft_error *error) {
    bool whole = fflush(file->stream) == 0 && !ferror(file->stream) &&
                 (!file->target || _commit(_fileno(file->stream)) == 0);
    /* A temporary file lasts only while it is open. */
    if (whole && !file->target) {
        whole = fclose(file->stream) == 0;
        file->stream = NULL;
    }
    return whole || file_error("write", file->path, error);
}

typedef enum commit_step { PUT_IN_PLACE, TAKE_BACK, CLEAN_UP } commit_step;

/* What was there before keeps a temporary name until the clean-up. */
static bool advance(output_file *file, commit_step step) {
    if (!file->target)
        return true;
    char old_path[PATH_BYTES];
    snprintf(old_path, sizeof old_path, "%s-old", file->temporary.path);
    wchar_t *target = wide_path(file->target), *fresh = wide_path(file->temporary.path),
            *old = wide_path(old_path);
    bool done = target && fresh && old;
    if (done && step == PUT_IN_PLACE) {
        (void)set_doomed(handle_of_stream(file->stream), false);
        fclose(file->stream);
        file->stream = NULL;
        file->is_new = GetFileAttributesW(target) == INVALID_FILE_ATTRIBUTES;
        done = (file->is_new ? MoveFileW(fresh, target)
                             : ReplaceFileW(target, fresh, old, REPLACEFILE_IGNORE_MERGE_ERRORS,
                                            NULL, NULL)) ||
               fail_with_last_error();
        if (!done) /* it may have failed halfway */
            MoveFileW(old, target);
    } else if (done && step == TAKE_BACK) {
        done = file->is_new ? DeleteFileW(target)
                            : MoveFileExW(old, target, MOVEFILE_REPLACE_EXISTING);
    } else if (done) {
        DeleteFileW(fresh);
        if (GetFileAttributesW(target) != INVALID_FILE_ATTRIBUTES)
            DeleteFileW(old);
    }
    free(target);
    free(fresh);
    free(old);
    return done;
}

static SRWLOCK committing = SRWLOCK_INIT;

/* Ctrl-C arrives on a thread of its own, and goes on to end the process once the commit is over. */
static BOOL WINAPI wait_for_commit(DWORD event) {
    (void)event;
    AcquireSRWLockExclusive(&committing);
    ReleaseSRWLockExclusive(&committing);
    return FALSE;
}

bool output_commit_all(output_file *files, size_t count, graft_error *error) {
    SetConsoleCtrlHandler(wait_for_commit, TRUE);
    AcquireSRWLockExclusive(&committing);
    size_t placed = 0;
    while (placed < count && advance(&files[placed], PUT_IN_PLACE))
        placed++;
    bool done = placed == count || file_error("write", files[placed].path, error);
    for (size_t i = 0; i < count; i++)
        if (done || i >= placed || advance(&files[i], TAKE_BACK))
            advance(&files[i], CLEAN_UP);
    ReleaseSRWLockExclusive(&committing);
    SetConsoleCtrlHandler(wait_for_commit, FALSE);
    return done;
}

void output_discard(output_file *file) {
    if (file->stream)
        fclose(file->stream);
    free(file->temporary.path);
    free(file->target);
    *file = (output_file){0};
}
