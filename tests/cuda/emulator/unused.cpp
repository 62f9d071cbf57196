/* Calls that cuDNN looks up, so that it offers the engines that it would with a driver. Only those
 * that it compiles at run time use them, so a call is a violation. */
#include "state.hpp"

/* Their real declarations do not matter, so these have other names in C++. */
#define UNUSED_CALL(name)                                                                          \
    GRAFT_EXPORT CUresult unused_##name() __asm__(#name);                                          \
    CUresult unused_##name() {                                                                     \
        emulator::Call call(#name, emulator::FREES);                                               \
        return emulator::violation(CUDA_ERROR_NOT_SUPPORTED, "this call is not emulated");         \
    }

UNUSED_CALL(cuCtxGetLimit)
UNUSED_CALL(cuCtxPopCurrent)
UNUSED_CALL(cuCtxPushCurrent)
UNUSED_CALL(cuKernelGetAttribute)
UNUSED_CALL(cuKernelSetAttribute)
UNUSED_CALL(cuLaunchCooperativeKernel)
UNUSED_CALL(cuLaunchKernelEx)
UNUSED_CALL(cuLibraryGetKernel)
UNUSED_CALL(cuLibraryLoadData)
UNUSED_CALL(cuLibraryLoadFromFile)
UNUSED_CALL(cuLibraryUnload)
UNUSED_CALL(cuLinkAddData)
UNUSED_CALL(cuLinkComplete)
UNUSED_CALL(cuLinkCreate)
UNUSED_CALL(cuLinkDestroy)
UNUSED_CALL(cuOccupancyMaxPotentialClusterSize)
