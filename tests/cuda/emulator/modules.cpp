/* Modules and launches. The device code in a fatbin is not used: kernels are found by name. */
#include "block.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

struct CUfunc_st {
    const emulator::Kernel *kernel;
    CUcontext context;
    int max_shared_bytes;
};

struct CUmod_st {
    CUcontext context;
    std::map<std::string, CUfunc_st> functions;
};

namespace emulator {
namespace {

constexpr uint32_t FATBIN_MAGIC = 0xba55ed50;
constexpr int DEFAULT_SHARED_BYTES = 48 * 1024, MAX_ARGUMENT_BYTES = 4096;
constexpr int REGISTERS_PER_THREAD = 64;

std::map<std::string, long> runs;

std::map<std::string, const Kernel *> &kernels() {
    static std::map<std::string, const Kernel *> all;
    return all;
}

std::vector<char> copy_of(const void *memory, size_t bytes) {
    return {static_cast<const char *>(memory), static_cast<const char *>(memory) + bytes};
}

CUresult check_launch(CUfunction function, dim3 grid, dim3 threads, unsigned shared_bytes) {
    if (function->context != current_context())
        return violation(CUDA_ERROR_INVALID_HANDLE, "the kernel belongs to another context");
    if (std::min({grid.x, grid.y, grid.z}) == 0 || std::max(grid.y, grid.z) > UINT16_MAX ||
        grid.x > static_cast<unsigned>(settings.max_blocks))
        return violation(CUDA_ERROR_INVALID_VALUE, "the grid is out of range");
    if (threads.x == 0 || threads.x > static_cast<unsigned>(function->kernel->max_threads) ||
        threads.y != 1 || threads.z != 1)
        return violation(CUDA_ERROR_INVALID_VALUE, "the block is out of range");
    if (static_cast<int>(threads.x) * REGISTERS_PER_THREAD > settings.max_registers)
        return violation(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many registers");
    if (shared_bytes > static_cast<unsigned>(function->max_shared_bytes))
        return violation(CUDA_ERROR_INVALID_VALUE, "too much shared memory");
    if (function->kernel->argument_bytes > MAX_ARGUMENT_BYTES)
        return violation(CUDA_ERROR_INVALID_VALUE, "the arguments are too large");
    return CUDA_SUCCESS;
}

Work as_kernel(const char *name, long duration, Work work) {
    return [name, duration, body = std::move(work)] {
        runs[name]++;
        microseconds += duration;
        if (++counts.kernels == settings.fault_at)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        if (settings.broken && strstr(name, settings.broken))
            return CUDA_SUCCESS;
        open_memory();
        return body();
    };
}

CUresult enqueue_kernel(CUstream stream, Work work) {
    counts.launches += !is_capturing(stream);
    return enqueue(stream, std::move(work));
}

} // namespace

Kernel::Kernel(const char *kernel_name, void (*function)(const void *), size_t bytes, int threads)
    : name(kernel_name), entry(function), argument_bytes(bytes), max_threads(threads) {
    kernels()[name] = this;
}

CUresult make_launch(const CUDA_KERNEL_NODE_PARAMS &launch, Work &work) {
    dim3 grid = {launch.gridDimX, launch.gridDimY, launch.gridDimZ};
    dim3 threads = {launch.blockDimX, launch.blockDimY, launch.blockDimZ};
    unsigned shared_bytes = launch.sharedMemBytes;
    if (CUresult error = check_launch(launch.func, grid, threads, shared_bytes))
        return error;
    const Kernel *kernel = launch.func->kernel;
    work = as_kernel(kernel->name, 1,
                     [=, arguments = copy_of(launch.kernelParams[0], kernel->argument_bytes)] {
                         return run_grid(*kernel, grid, threads.x, shared_bytes, arguments.data());
                     });
    return CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

long emulator_runs_of(const char *kernel) {
    Call call(__func__, FREES);
    return runs[kernel];
}

CUresult emulator_enqueue(CUstream stream, void (*work)(const void *), const void *arguments,
                          size_t bytes, long duration) {
    DRIVER_CALL(CONTEXT);
    return enqueue_kernel(stream,
                          as_kernel("library", duration, [work, copy = copy_of(arguments, bytes)] {
                              work(copy.data());
                              return CUDA_SUCCESS;
                          }));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    if (reinterpret_cast<uintptr_t>(image) % sizeof(uint64_t) != 0 ||
        memcmp(image, &FATBIN_MAGIC, sizeof FATBIN_MAGIC) != 0)
        return violation(CUDA_ERROR_INVALID_IMAGE, "this is not an aligned fatbin");
    *module = new CUmod_st{current_context(), {}};
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE | FREES);
    if (module->context != current_context())
        return violation(CUDA_ERROR_INVALID_HANDLE, "the module belongs to another context");
    delete module;
    counts.objects--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    auto found = kernels().find(name);
    if (found == kernels().end() || module->context != current_context())
        return violation(CUDA_ERROR_NOT_FOUND, name);
    CUfunc_st fresh = {found->second, module->context,
                       std::min(DEFAULT_SHARED_BYTES, shared_bytes_limit())};
    *function = &module->functions.try_emplace(name, fresh).first->second;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    DRIVER_CALL(CONTEXT);
    if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
        *value = REGISTERS_PER_THREAD;
    else if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *value = function->kernel->max_threads;
    else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *value = 0;
    else
        return violation(CUDA_ERROR_INVALID_VALUE, "this attribute is not emulated");
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    DRIVER_CALL(CONTEXT);
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        value > shared_bytes_limit())
        return violation(CUDA_ERROR_INVALID_VALUE, "the attribute or its value is out of range");
    function->max_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **) {
    DRIVER_CALL(CONTEXT);
    Work work;
    if (CUresult error = make_launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                      shared_bytes, parameters, nullptr, nullptr, nullptr},
                                     work))
        return error;
    return enqueue_kernel(stream, std::move(work));
}
