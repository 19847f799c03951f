// Another tool's preload, as a profiler has: it wraps a launch and dlsym, and says when it sees them.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

#include "shim/loader/arch.h"

namespace {

using Dlsym = void* (*)(void*, const char*);

void* libc_dlsym(void* handle, const char* name) {
  static const auto real = reinterpret_cast<Dlsym>(dlvsym(RTLD_DEFAULT, "dlsym", kOldestGlibcVersion));
  void* found = real(handle, name);
  asm volatile("");  // no tail call: RTLD_NEXT is to mean after this library
  return found;
}

}  // namespace

extern "C" void* dlsym(void* handle, const char* name) noexcept {
  if (strcmp(name, "asked_of_interposer") == 0) puts("interposer saw dlsym");
  return libc_dlsym(handle, name);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  puts("interposer saw a launch");
  // It turns the launch into another hooked call, which must not be counted again.
  const auto launch_ex = reinterpret_cast<decltype(&cuLaunchKernelEx)>(libc_dlsym(RTLD_DEFAULT, "cuLaunchKernelEx"));
  const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0};
  return launch_ex(&config, function, parameters, extra);
}
