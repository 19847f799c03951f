// Launches a communication kernel from nested functions, and prints their lines, outermost first.
//   usage: call_sites [--from-signal]
#include <dlfcn.h>

#include <csignal>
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

int main(int argc, char** /*argv*/) {
  use_device(0);
  kernel = load_kernel("_ZN4vllm26cross_device_reduce_2stageEv");
  if (argc > 1) {
    (void)signal(SIGUSR1, [](int) { outer(); });
    AT_THIS_LINE((void)raise(SIGUSR1));
  } else {
    AT_THIS_LINE(outer());
  }

  // The shim's libgcc has a function of this name, and must not take over the host's exceptions.
  Dl_info thrower{};
  EXPECT(dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &thrower) != 0);
  EXPECT(std::string(thrower.dli_fname).find("libgcc_s") != std::string::npos);
  try {
    throw std::runtime_error("");
  } catch (const std::runtime_error&) {
    return 0;
  }
}
