// Exports of the real driver that cuda.h hides behind macros.
#pragma once

#include <cuda.h>

#undef cuGetProcAddress

extern "C" {
CUresult cuGetProcAddress(const char* name, void** entry, int version, cuuint64_t flags);
decltype(cuLaunchKernel) cuLaunchKernel_ptsz;
decltype(cuLaunchKernelEx) cuLaunchKernelEx_ptsz;
decltype(cuLaunchCooperativeKernel) cuLaunchCooperativeKernel_ptsz;
decltype(cuStreamSynchronize) cuStreamSynchronize_ptsz;
#if CUDA_VERSION < 13000
CUresult cuCtxSynchronize_v2(CUcontext context);
#endif
}
