#include "launch.h"

#include "recorder.h"

#include <inttypes.h>

/* What any kernel may use without opting in to more. */
enum { DEFAULT_SHARED_BYTES = 48 * 1024 };

static graft_status load_module(const cuda_gpu *gpu, const void *image, CUmodule *module,
                                graft_reason *reason) {
    CUresult result = gpu->driver.cuModuleLoadData(module, image);
    if (result != CUDA_SUCCESS)
        *module = NULL;
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "this build has no code that the driver can run on the GPU (%s)",
                          gpu->description);
    return cuda_check(&gpu->driver, result, "cuModuleLoadData", reason);
}

graft_status cuda_module_load(const cuda_gpu *gpu, const void *image, CUmodule *module,
                              graft_reason *reason) {
    return CUDA_WITHIN(gpu, reason, load_module(gpu, image, module, reason));
}

void cuda_module_unload(const cuda_gpu *gpu, CUmodule module) {
    if (module)
        CUDA_FREE(gpu, cuModuleUnload, module);
}

/* What the compiler made of a kernel. */
typedef struct kernel_needs {
    int registers, max_threads, static_shared_bytes;
} kernel_needs;

static graft_status find_needs(const cuda_gpu *gpu, CUfunction function, kernel_needs *needs,
                               graft_reason *reason) {
    const CUfunction_attribute attributes[] = {CU_FUNC_ATTRIBUTE_NUM_REGS,
                                               CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                               CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES};
    int *values[] = {&needs->registers, &needs->max_threads, &needs->static_shared_bytes};
    graft_status status = GRAFT_OK;
    for (size_t i = 0; status == GRAFT_OK && i < sizeof attributes / sizeof *attributes; i++)
        status = CUDA_CALL_IN(gpu, reason, cuFuncGetAttribute, values[i], attributes[i], function);
    return status;
}

static graft_status check_limits(const cuda_gpu *gpu, const cuda_launch *launch,
                                 const kernel_needs *needs, graft_reason *reason) {
    const struct {
        const char *what;
        int64_t needed, limit;
    } limits[] = {
        {"blocks along x", launch->grid[0], gpu->max_grid[0]},
        {"blocks along y", launch->grid[1], gpu->max_grid[1]},
        {"blocks along z", launch->grid[2], gpu->max_grid[2]},
        {"registers in a block", (int64_t)needs->registers * launch->threads, gpu->max_registers},
        {"threads in a block", launch->threads,
         needs->max_threads < gpu->max_threads ? needs->max_threads : gpu->max_threads},
        {"bytes of shared memory", launch->shared_bytes + needs->static_shared_bytes,
         gpu->max_shared_bytes},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i].needed > limits[i].limit)
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "%s needs %" PRId64 " %s, and the GPU allows %" PRId64, launch->name,
                              limits[i].needed, limits[i].what, limits[i].limit);
    return GRAFT_OK;
}

graft_status cuda_launch_prepare(const cuda_gpu *gpu, CUmodule module, cuda_launch *launch,
                                 graft_reason *reason) {
    kernel_needs needs = {0};
    for (int axis = 0; axis < 3; axis++)
        launch->grid[axis] = launch->grid[axis] ? launch->grid[axis] : 1;
    graft_status status =
        CUDA_CALL_IN(gpu, reason, cuModuleGetFunction, &launch->function, module, launch->name);
    if (status == GRAFT_OK)
        status = find_needs(gpu, launch->function, &needs, reason);
    if (status == GRAFT_OK)
        status = check_limits(gpu, launch, &needs, reason);
    /* Executors share the function, so each opts in to the same amount: all there is. */
    if (status == GRAFT_OK &&
        launch->shared_bytes + needs.static_shared_bytes > DEFAULT_SHARED_BYTES)
        status = CUDA_CALL_IN(gpu, reason, cuFuncSetAttribute, launch->function,
                              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              gpu->max_shared_bytes - needs.static_shared_bytes);
    return status;
}

graft_status cuda_launch_run(const cuda_gpu *gpu, const cuda_launch *launch, const void *arguments,
                             void *stream, graft_reason *reason) {
    void *parameters[] = {(void *)arguments};
    const CUDA_KERNEL_NODE_PARAMS kernel = {.func = launch->function,
                                            .gridDimX = (unsigned)launch->grid[0],
                                            .gridDimY = (unsigned)launch->grid[1],
                                            .gridDimZ = (unsigned)launch->grid[2],
                                            .blockDimX = (unsigned)launch->threads,
                                            .blockDimY = 1,
                                            .blockDimZ = 1,
                                            .sharedMemBytes = (unsigned)launch->shared_bytes,
                                            .kernelParams = parameters};
    cuda_recorder *recorder = cuda_recorder_of(stream);
    if (recorder)
        return recorder->add(recorder, &kernel, reason);
    return CUDA_WITHIN(
        gpu, reason,
        cuda_check(&gpu->driver,
                   gpu->driver.cuLaunchKernel(kernel.func, kernel.gridDimX, kernel.gridDimY,
                                              kernel.gridDimZ, kernel.blockDimX, 1, 1,
                                              kernel.sharedMemBytes, stream, parameters, NULL),
                   launch->name, reason));
}

graft_status cuda_check_sizes(const graft_node *node, graft_reason *reason) {
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const graft_tensor *tensor =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (tensor && graft_element_count(tensor) > INT32_MAX)
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "a tensor has %" PRId64 " elements, and the kernels index at most %d",
                              graft_element_count(tensor), INT32_MAX);
    }
    return GRAFT_OK;
}
