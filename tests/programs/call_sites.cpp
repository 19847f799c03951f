// Launches a communication kernel from nested functions, and prints their lines, outermost first.
#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "tests/programs/gpu.h"

#define AT_THIS_LINE(call) (printf("%s:%d\n", __func__, __LINE__), call, void(fflush(stdout)))

namespace {

CUfunction kernel = nullptr;

[[gnu::always_inline]] inline void inlined() {
  AT_THIS_LINE(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
}

[[gnu::noinline]] void outer() { AT_THIS_LINE(inlined()); }

}  // namespace

int main() {
  use_device(0);
  kernel = load_kernel("_ZN4vllm26cross_device_reduce_2stageEv");
  AT_THIS_LINE(outer());

  // libunwind has functions of these names, and must not take over the host's exceptions.
  Dl_info thrower{};
  EXPECT(dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &thrower) != 0);
  EXPECT(std::string(thrower.dli_fname).find("libgcc_s") != std::string::npos);
  EXPECT(dlsym(RTLD_DEFAULT, "unw_backtrace") == nullptr);
  try {
    throw std::runtime_error("");
  } catch (const std::runtime_error&) {
    return 0;
  }
}
