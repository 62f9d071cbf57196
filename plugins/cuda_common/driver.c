#include "driver.h"

#include "common/shared_library.h"

#ifdef _WIN32
#define DRIVER_LIBRARY "nvcuda.dll"
#else
#define DRIVER_LIBRARY "libcuda.so.1"
#endif
#define QUOTE(name) #name

enum { VERSION_PER_MAJOR = 1000, VERSION_PER_MINOR = 10 };

/* Any driver of the build's major version will do. */
#if CUDA_VERSION < 13000
#define NEEDED_DRIVER "driver 525 or later (CUDA 12)"
#elif CUDA_VERSION < 14000
#define NEEDED_DRIVER "driver 580 or later (CUDA 13)"
#else
#define NEEDED_DRIVER "a driver for the CUDA Toolkit that made it"
#endif
#define TOO_OLD "the NVIDIA driver is too old: this build needs " NEEDED_DRIVER ", and "

/* Errors after which every later call on the context fails too. */
static bool is_sticky(CUresult result) {
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_UNKNOWN:
        return true;
    default:
        return false;
    }
}

graft_status cuda_check(const cuda_driver *driver, CUresult result, const char *what,
                        graft_reason *reason) {
    if (result == CUDA_SUCCESS)
        return GRAFT_OK;
    const char *name = NULL, *text = NULL;
    if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS || !name)
        name = "an unknown error";
    if (driver->cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
        text = "no description";
    graft_status status = is_sticky(result)                    ? GRAFT_DEVICE_LOST
                          : result == CUDA_ERROR_OUT_OF_MEMORY ? GRAFT_OUT_OF_MEMORY
                                                               : GRAFT_KERNEL_FAILED;
    return graft_fail(reason, status, NULL, "%s failed with %s (%d): %s", what, name, (int)result,
                      text);
}

static graft_status find_calls(cuda_driver *driver, graft_reason *reason) {
#define CALL(name) {QUOTE(name), offsetof(cuda_driver, name)},
    static const struct {
        const char *symbol;
        size_t offset;
    } calls[] = {CUDA_DRIVER_CALLS(CALL)};
#undef CALL
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        void *address = shared_library_symbol(driver->library, calls[i].symbol);
        if (!address)
            return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, TOO_OLD DRIVER_LIBRARY " lacks %s",
                              calls[i].symbol);
        memcpy((char *)driver + calls[i].offset, (const void *)&address, sizeof address);
    }
    return GRAFT_OK;
}

static graft_status initialise(const cuda_driver *driver, graft_reason *reason) {
    CUresult result = driver->cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the NVIDIA driver finds no GPU");
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "no NVIDIA driver: " DRIVER_LIBRARY " is the CUDA Toolkit's stub");
    int version = 0;
    if (cuda_check(driver, result, "cuInit", reason) != GRAFT_OK ||
        CUDA_CALL(driver, reason, cuDriverGetVersion, &version) != GRAFT_OK)
        return GRAFT_UNSUPPORTED;
    if (version / VERSION_PER_MAJOR < CUDA_VERSION / VERSION_PER_MAJOR)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, TOO_OLD "this one has CUDA %d.%d",
                          version / VERSION_PER_MAJOR,
                          version % VERSION_PER_MAJOR / VERSION_PER_MINOR);
    return GRAFT_OK;
}

graft_status cuda_driver_load(cuda_driver *driver, graft_reason *reason) {
    library_failure why;
    driver->library = shared_library_open(DRIVER_LIBRARY, &why);
    if (!driver->library)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no NVIDIA driver: %s", why.text);
    graft_status status = find_calls(driver, reason);
    if (status == GRAFT_OK)
        status = initialise(driver, reason);
    if (status != GRAFT_OK)
        cuda_driver_unload(driver);
    return status;
}

void cuda_driver_unload(cuda_driver *driver) {
    shared_library_close(driver->library);
    driver->library = NULL;
}
