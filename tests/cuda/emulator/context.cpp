/* Settings, devices, contexts, and the checks that every call goes through. */
#include "state.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace emulator {
namespace {

constexpr int MAX_DEVICES = 4, KIB = 1024;

std::mutex lock;
bool initialised;
CUctx_st contexts[MAX_DEVICES];
thread_local std::vector<CUcontext> context_stack;
thread_local const char *current_call = "";

int variable(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? static_cast<int>(strtol(text, nullptr, 10)) : otherwise;
}

emulator_settings default_settings() {
    emulator_settings defaults = {};
    defaults.capability = variable("CUDA_EMULATOR_SM", 90);
    defaults.multiprocessors = variable("CUDA_EMULATOR_MULTIPROCESSORS", 132);
    defaults.devices = variable("CUDA_EMULATOR_DEVICES", 1);
    defaults.order = static_cast<emulator_order>(variable("CUDA_EMULATOR_ORDER", 0));
    defaults.driver_version = CUDA_VERSION;
    defaults.max_registers = 64 * KIB;
    defaults.max_blocks = INT32_MAX;
    defaults.memory_bytes = size_t{4} << 30;
    defaults.fault_at = variable("CUDA_EMULATOR_FAULT_AT", 0);
    defaults.broken = getenv("CUDA_EMULATOR_BROKEN");
    return defaults;
}

CUresult check_device(CUdevice device) {
    if (!initialised)
        return violation(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (device < 0 || device >= settings.devices || device >= MAX_DEVICES)
        return violation(CUDA_ERROR_INVALID_DEVICE, "there is no such device");
    return CUDA_SUCCESS;
}

std::mutex &lock_after_a_turn() {
    if (settings.meanwhile)
        settings.meanwhile();
    return lock;
}

CUresult admit(int needs) {
    if (settings.failing_call && strstr(current_call, settings.failing_call))
        return settings.failure;
    if (!(needs & FREES) && ++counts.calls == settings.fail_at)
        return settings.failure;
    if ((needs & CONTEXT) && !current_context())
        return violation(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if ((needs & NO_CAPTURE) && interrupt_capture())
        return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture forbids this call");
    return (needs & CONTEXT) && !(needs & FREES) ? current_context()->sticky : CUDA_SUCCESS;
}

} // namespace

emulator_settings settings = default_settings();
emulator_counts counts;

Call::Call(const char *name, int needs) : guard(lock_after_a_turn()) {
    current_call = name;
    error = admit(needs);
}

CUresult violation(CUresult error, const char *what) {
    (void)fprintf(stderr, "CUDA emulator: %s: %s\n", current_call, what);
    counts.violations++;
    return error;
}

CUcontext current_context() {
    return context_stack.empty() ? nullptr : context_stack.back();
}

int shared_bytes_limit() {
    if (settings.max_shared_bytes)
        return settings.max_shared_bytes;
    switch (settings.capability) {
    case 75:
        return 64 * KIB;
    case 80:
        return 163 * KIB;
    case 90:
    case 100:
        return 227 * KIB;
    default:
        return 99 * KIB;
    }
}

} // namespace emulator

using namespace emulator;

emulator_settings *emulator_setup(void) {
    return &settings;
}

emulator_counts *emulator_count(void) {
    return &counts;
}

CUresult cuInit(unsigned) {
    DRIVER_CALL(NOTHING);
    initialised = settings.devices > 0;
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    DRIVER_CALL(NOTHING);
    *version = settings.driver_version;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(value)                                                                                \
    case value:                                                                                    \
        *name = #value;                                                                            \
        return CUDA_SUCCESS
    switch (error) {
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
        NAME(CUDA_ERROR_ILLEGAL_INSTRUCTION);
        NAME(CUDA_ERROR_LAUNCH_TIMEOUT);
    default:
        *name = nullptr;
        return CUDA_ERROR_INVALID_VALUE;
    }
#undef NAME
}

CUresult cuGetErrorString(CUresult, const char **text) {
    *text = "reported by the emulator";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    DRIVER_CALL(NOTHING);
    *count = settings.devices;
    return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int index) {
    DRIVER_CALL(NOTHING);
    *device = index;
    return check_device(index);
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device) {
    DRIVER_CALL(NOTHING);
    (void)snprintf(name, bytes, "Emulated GPU %d", device);
    return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    DRIVER_CALL(NOTHING);
    const std::pair<CUdevice_attribute, int> facts[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, settings.capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, settings.capability % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, settings.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, settings.max_registers},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes_limit()},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, settings.max_blocks},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, UINT16_MAX},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, UINT16_MAX}};
    for (const auto &fact : facts)
        if (fact.first == attribute) {
            *value = fact.second;
            return check_device(device);
        }
    return violation(CUDA_ERROR_INVALID_VALUE, "this attribute is not emulated");
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    DRIVER_CALL(NOTHING);
    if (CUresult error = check_device(device))
        return error;
    *context = &contexts[device];
    contexts[device].holds++;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    DRIVER_CALL(FREES);
    if (check_device(device) != CUDA_SUCCESS || contexts[device].holds == 0)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "the context is not held");
    if (--contexts[device].holds == 0)
        contexts[device].sticky = CUDA_SUCCESS;
    counts.objects--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    DRIVER_CALL(FREES);
    if (!context || context->holds == 0)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "the context is not held");
    context_stack.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    DRIVER_CALL(CONTEXT | FREES);
    if (context)
        *context = context_stack.back();
    context_stack.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current_context();
    return CUDA_SUCCESS;
}
