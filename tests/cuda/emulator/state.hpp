/* What the parts of the emulated driver share. One lock guards all of it. */
#ifndef EMULATOR_STATE_HPP
#define EMULATOR_STATE_HPP

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "emulator.h"

#include <functional>
#include <mutex>

struct CUctx_st {
    int holds;
    CUresult sticky;
};

namespace emulator {

extern emulator_settings settings;
extern emulator_counts counts;

/* What a call needs. */
enum Needs {
    NOTHING = 0,
    CONTEXT = 1,    /* a current context, whose sticky error it then returns */
    NO_CAPTURE = 2, /* no capture under way that the thread's capture mode heeds */
    FREES = 4       /* it does its work even after a sticky error, and is never made to fail */
};

/* Holds the lock during a call of the driver, and checks what the call needs. */
struct Call {
    Call(const char *name, int needs);
    std::lock_guard<std::mutex> guard;
    CUresult error = CUDA_SUCCESS;
};

#define DRIVER_CALL(needs)                                                                         \
    emulator::Call call(__func__, needs);                                                          \
    if (call.error != CUDA_SUCCESS)                                                                \
    return call.error

/* Reports a broken rule, and returns `error`. */
CUresult violation(CUresult error, const char *what);

CUcontext current_context();
int shared_bytes_limit();

/* Work on a stream. Anything but CUDA_SUCCESS becomes the context's sticky error. */
using Work = std::function<CUresult()>;
CUresult enqueue(CUstream stream, Work work);
CUresult drain(CUstream stream);
void drain_all();
bool is_capturing(CUstream stream);

/* Spoils the captures that forbid this thread an unsafe call, and says whether there were any. */
bool interrupt_capture();

/* The device's clock, which only its work advances. */
extern long microseconds;

/* Device memory is accessible from open_memory until close_memory. */
void open_memory();
void close_memory();

/* Checks a launch, and makes its work, with a copy of the arguments. */
CUresult make_launch(const CUDA_KERNEL_NODE_PARAMS &launch, Work &work);

} // namespace emulator
#endif
