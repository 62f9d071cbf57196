#include "isolation.h"

#include "../common/system_windows.h"
#include "../common/text.h"

#include <io.h>
#include <process.h>

/* Set for the new process: its end of the channel. */
#define LINK_VARIABLE "GRAFT_CONFORM_LINK"

enum { PIPE_BYTES = 1 << 16 };

/* Only a named pipe can be read with a time limit. It takes one client, which is connected here. */
bool channel_pair(channel ends[2]) {
    static unsigned serial;
    char name[64];
    snprintf(name, sizeof name, "\\\\.\\pipe\\graft-%lu-%u", GetCurrentProcessId(), serial++);
    HANDLE server = CreateNamedPipeA(
        name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
        PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
    if (server == INVALID_HANDLE_VALUE)
        return false;
    HANDLE client = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING,
                                FILE_FLAG_OVERLAPPED, NULL);
    if (client == INVALID_HANDLE_VALUE)
        CloseHandle(server);
    ends[0] = (channel)server;
    ends[1] = (channel)client;
    return client != INVALID_HANDLE_VALUE;
}

static ptrdiff_t transfer(channel end, void *data, size_t most, bool sending, DWORD milliseconds) {
    HANDLE pipe = (HANDLE)end;
    OVERLAPPED request = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    DWORD moved = 0, bytes = most < PIPE_BYTES ? (DWORD)most : PIPE_BYTES;
    bool started = (sending ? WriteFile(pipe, data, bytes, NULL, &request)
                            : ReadFile(pipe, data, bytes, NULL, &request)) ||
                   GetLastError() == ERROR_IO_PENDING;
    if (started && WaitForSingleObject(request.hEvent, milliseconds) == WAIT_TIMEOUT)
        CancelIoEx(pipe, &request);
    bool is_open = started && (GetOverlappedResult(pipe, &request, &moved, TRUE) ||
                               GetLastError() == ERROR_OPERATION_ABORTED);
    CloseHandle(request.hEvent);
    return is_open ? (ptrdiff_t)moved : -1;
}

bool channel_send(channel end, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ptrdiff_t sent = transfer(end, (char *)data + done, bytes - done, true, INFINITE);
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

ptrdiff_t channel_receive(channel end, void *data, size_t most, int milliseconds) {
    return transfer(end, data, most, false, (DWORD)milliseconds);
}

void channel_close(channel end) {
    CloseHandle((HANDLE)end);
}

void process_exit(int status) {
    for (;;)
        TerminateProcess(GetCurrentProcess(), (UINT)status);
}

static LONG WINAPI die_quietly(EXCEPTION_POINTERS *crash) {
    process_exit((int)crash->ExceptionRecord->ExceptionCode);
}

static void become_child(channel link) {
    SetHandleInformation((HANDLE)link, HANDLE_FLAG_INHERIT, 0);
    SetErrorMode(GetErrorMode() | SEM_NOGPFAULTERRORBOX);
    SetUnhandledExceptionFilter(die_quietly);
}

/* Windows kills the members of this job when its handle closes, as it does when we end. */
static void tie_to_this_process(HANDLE process) {
    static HANDLE job;
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
    if (!job && (job = CreateJobObjectW(NULL, NULL)))
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, process);
}

static bool run_again(channel link, PROCESS_INFORMATION *started) {
    wchar_t program[PATH_BYTES];
    char number[32];
    snprintf(number, sizeof number, "%lld", (long long)link);
    STARTUPINFOW streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = handle_of_stream(stderr),
                            .hStdError = handle_of_stream(stderr)};
    SetHandleInformation(streams.hStdError, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    wchar_t *line = _wcsdup(GetCommandLineW());
    bool runs = line && GetModuleFileNameW(NULL, program, PATH_BYTES) &&
                SetHandleInformation((HANDLE)link, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
                SetEnvironmentVariableA(LINK_VARIABLE, number) &&
                CreateProcessW(program, line, NULL, NULL, TRUE, 0, NULL, NULL, &streams, started);
    DWORD cause = GetLastError();
    SetEnvironmentVariableA(LINK_VARIABLE, NULL);
    free(line);
    SetLastError(cause);
    return runs;
}

bool process_split(intptr_t *child, channel *link, graft_error *error) {
    char number[32] = "";
    if (GetEnvironmentVariableA(LINK_VARIABLE, number, sizeof number)) {
        *child = 0;
        *link = (channel)strtoll(number, NULL, 10);
        become_child(*link);
        return true;
    }
    channel ends[2];
    if (!channel_pair(ends))
        return error_set(error, "cannot connect to a new process: error %lu", GetLastError());
    PROCESS_INFORMATION started;
    bool runs = run_again(ends[1], &started) ||
                error_set(error, "cannot start a process: error %lu", GetLastError());
    channel_close(ends[1]);
    if (!runs) {
        channel_close(ends[0]);
        return false;
    }
    tie_to_this_process(started.hProcess);
    CloseHandle(started.hThread);
    *child = (intptr_t)started.hProcess;
    *link = ends[0];
    return true;
}

void process_stop(intptr_t child, graft_error *how) {
    enum { ABORT_STATUS = 3, FIRST_EXCEPTION = 0x100 };
    static const struct {
        DWORD code;
        const char *name;
    } known[] = {{EXCEPTION_ACCESS_VIOLATION, "access violation"},
                 {EXCEPTION_STACK_OVERFLOW, "stack overflow"},
                 {EXCEPTION_ILLEGAL_INSTRUCTION, "illegal instruction"},
                 {EXCEPTION_INT_DIVIDE_BY_ZERO, "division by zero"},
                 {STATUS_STACK_BUFFER_OVERRUN, "abort, or a damaged stack"}};
    HANDLE process = (HANDLE)child;
    DWORD status = 0;
    TerminateProcess(process, 1); /* one that is already ending keeps its own status */
    WaitForSingleObject(process, INFINITE);
    GetExitCodeProcess(process, &status);
    CloseHandle(process);
    const char *name = "an exception";
    for (size_t i = 0; i < COUNT_OF(known); i++)
        name = known[i].code == status ? known[i].name : name;
    if (status >= FIRST_EXCEPTION)
        error_set(how, "%s (0x%08lx)", name, status);
    else
        error_set(how, "the process exited with status %lu%s", status,
                  status == ABORT_STATUS ? ", as after abort" : "");
}

size_t page_bytes(void) {
    SYSTEM_INFO machine;
    GetSystemInfo(&machine);
    return machine.dwPageSize;
}

void *pages_create(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS);
}

void pages_destroy(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

bool pages_allow(void *pages, size_t bytes, bool allowed) {
    DWORD before;
    return !bytes ||
           VirtualProtect(pages, bytes, allowed ? PAGE_READWRITE : PAGE_NOACCESS, &before);
}

/* An exception handler takes no argument of ours. */
static void (*second_call)(void);
static bool (*fault_handler)(void *address);

static unsigned __stdcall run_second(void *unused) {
    (void)unused;
    second_call();
    return 0;
}

static LONG WINAPI on_exception(EXCEPTION_POINTERS *raised) {
    const EXCEPTION_RECORD *record = raised->ExceptionRecord;
    bool handled = record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION &&
                   fault_handler((void *)record->ExceptionInformation[1]);
    return handled ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

/* Wine lets a program use AVX-512, but does not save those registers. */
bool faults_keep_registers(void) {
    enum { AVX512_STATE = 0xe0 };
    return !__builtin_cpu_supports("avx512f") || (GetEnabledXStateFeatures() & AVX512_STATE);
}

bool run_catching_faults(void (*first)(void), void (*second)(void),
                         bool (*on_fault)(void *address)) {
    second_call = second;
    fault_handler = on_fault;
    HANDLE thread = (HANDLE)_beginthreadex(NULL, 0, run_second, NULL, 0, NULL);
    if (!thread)
        return false;
    void *handler = AddVectoredExceptionHandler(TRUE, on_exception);
    first();
    RemoveVectoredExceptionHandler(handler);
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
    return true;
}
