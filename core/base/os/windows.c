/* Memory, time, numbers and threads on Windows. windows_files.c has files and libraries. */
#include "base/os/os.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <locale.h>
#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <string.h>
#if defined(__x86_64__) || defined(_M_X64)
#define HAS_MXCSR
#include <xmmintrin.h>
#endif

enum { SPINS_PER_YIELD = 1024 };

void *graft_os_allocate(size_t bytes, size_t alignment) {
    return _aligned_malloc(bytes, alignment);
}

void graft_os_release(void *memory) {
    _aligned_free(memory);
}

size_t graft_os_memory_bytes(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    bool known = GlobalMemoryStatusEx(&status) && status.ullTotalPhys < SIZE_MAX;
    return known ? (size_t)status.ullTotalPhys : SIZE_MAX;
}

double graft_os_microseconds(void) {
    LARGE_INTEGER now, per_second;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&per_second);
    return (double)now.QuadPart * 1e6 / (double)per_second.QuadPart;
}

typedef struct host_locale {
    int scope;
    char name[];
} host_locale;

/* MinGW's C library, msvcrt.dll, has no locale for one thread. There the host's stays, which shows
 * only in messages: the code that reads and writes JSON allows for it. */
void *graft_os_enter_c_locale(void) {
    if (localeconv()->decimal_point[0] == '.')
        return NULL;
    const char *name = setlocale(LC_NUMERIC, NULL);
    host_locale *previous = malloc(sizeof *previous + strlen(name) + 1);
    if (!previous)
        return NULL;
    memcpy(previous->name, name, strlen(name) + 1);
    previous->scope = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    if (previous->scope == -1) {
        free(previous);
        return NULL;
    }
    (void)setlocale(LC_NUMERIC, "C");
    return previous;
}

void graft_os_leave_c_locale(void *previous) {
    host_locale *host = previous;
    if (!host)
        return;
    (void)setlocale(LC_NUMERIC, host->name);
    _configthreadlocale(host->scope);
    free(host);
}

#ifdef HAS_MXCSR
/* Only MinGW's mathematics uses the x87 unit. It needs the full precision, which Windows does not
 * give a new thread. */
os_float_state graft_os_enter_default_floats(void) {
    os_float_state previous = {.sse = _mm_getcsr()};
#ifdef __MINGW32__
    __asm__ volatile("fnstenv %0\n\tfninit" : "=m"(previous.whole));
#endif
    _mm_setcsr(_MM_MASK_MASK);
    return previous;
}

void graft_os_leave_default_floats(os_float_state previous) {
#ifdef __MINGW32__
    __asm__ volatile("fldenv %0" : : "m"(previous.whole));
#endif
    _mm_setcsr(previous.sse);
}
#else
os_float_state graft_os_enter_default_floats(void) {
    os_float_state previous = {0};
    (void)fegetenv(&previous.whole);
    (void)fesetenv(FE_DFL_ENV);
    return previous;
}

void graft_os_leave_default_floats(os_float_state previous) {
    (void)fesetenv(&previous.whole);
}
#endif

/* Without fork, an object has one owner for life. */
void graft_os_claim(os_owner *owner, void (*reset)(void *object), void *object) {
    enum { NONE, RESETTING, OWNED };
    int seen = NONE;
    if (atomic_load(owner) == NONE && atomic_compare_exchange_strong(owner, &seen, RESETTING)) {
        reset(object);
        atomic_store(owner, OWNED);
    }
    for (unsigned turn = 0; atomic_load(owner) != OWNED; turn++)
        graft_os_spin(turn);
}

void graft_os_mutex_init(os_mutex *mutex) {
    InitializeSRWLock((SRWLOCK *)&mutex->native);
}

void graft_os_mutex_destroy(os_mutex *mutex) {
    (void)mutex;
}

void graft_os_lock(os_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)&mutex->native);
}

void graft_os_unlock(os_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)&mutex->native);
}

void graft_os_condition_init(os_condition *condition) {
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void graft_os_condition_destroy(os_condition *condition) {
    (void)condition;
}

void graft_os_sleep_on(os_condition *condition, os_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)&mutex->native, INFINITE,
                              0);
}

void graft_os_wake_all(os_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

/* A process that spans several groups of 64 processors has no mask. */
os_cpus graft_os_process_cpus(void) {
    DWORD_PTR allowed = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    os_cpus cpus = {.mask = {allowed}};
    for (; allowed; allowed &= allowed - 1)
        cpus.count++;
    if (!cpus.count) {
        SYSTEM_INFO machine;
        GetSystemInfo(&machine);
        cpus.count = machine.dwNumberOfProcessors;
    }
    return cpus;
}

/* A new thread takes its priority and its processors from the process, not from its creator. */
bool graft_os_has_process_priority(void) {
    return true;
}

typedef struct thread_launch {
    void (*body)(void *);
    void *argument;
    HANDLE started;
} thread_launch;

static unsigned __stdcall run_thread(void *argument) {
    thread_launch launch = *(thread_launch *)argument;
    SetEvent(launch.started);
    launch.body(launch.argument);
    return 0;
}

bool graft_os_thread_start(os_thread *thread, void (*body)(void *), void *argument,
                           const os_cpus *cpus, bool *demoted) {
    enum { STACK_BYTES = 8 << 20 }; /* as on Linux, whatever the host's program asks for */
    (void)cpus, (void)demoted;
    thread_launch launch = {body, argument, CreateEventW(NULL, FALSE, FALSE, NULL)};
    if (!launch.started)
        return false;
    *thread = (HANDLE)_beginthreadex(NULL, STACK_BYTES, run_thread, &launch,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (*thread)
        WaitForSingleObject(launch.started, INFINITE);
    CloseHandle(launch.started);
    return *thread != NULL;
}

void graft_os_thread_join(os_thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

void graft_os_spin(unsigned turn) {
    if (turn % SPINS_PER_YIELD == SPINS_PER_YIELD - 1)
        SwitchToThread();
    YieldProcessor();
}
