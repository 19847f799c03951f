// What the shim adds to a launch that does nothing, beside the least that any recorder could add: two reads of the
// time-stamp counter and one 64-byte store into a ring that another process drains. Run under the shim. x86-64 only.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/gpu.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kernels = std::array<CUfunction, 64>;  // launched in turn, as a model's layers are
using Launch = decltype(&cuLaunchKernel);

constexpr int kBatchCalls = 5000;
constexpr int kWarmUpRounds = 20;
constexpr int kRounds = 300;
constexpr auto kPause = 2ms;

struct FloorRing {
  static constexpr size_t kRecords = (4U << 20) / 64;
  alignas(64) std::atomic<uint64_t> published;
  alignas(64) std::array<std::array<uint64_t, 8>, kRecords> records;
};

Launch bare = nullptr;
FloorRing* floor_ring = nullptr;

[[gnu::noinline]] CUresult floor_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                        CUstream stream, void** parameters, void** extra) {
  const uint64_t start = __rdtsc();
  const CUresult result =
      bare(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, parameters, extra);
  const uint64_t next = floor_ring->published.load(std::memory_order_relaxed);
  floor_ring->records[next % FloorRing::kRecords] = {start,
                                                     __rdtsc(),
                                                     reinterpret_cast<uintptr_t>(function),
                                                     reinterpret_cast<uintptr_t>(stream),
                                                     grid_x,
                                                     block_x,
                                                     shared_bytes,
                                                     result};
  floor_ring->published.store(next + 1, std::memory_order_release);
  return result;
}

[[noreturn]] void drain_floor_ring() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (uint64_t next = 0;; std::this_thread::sleep_for(1ms)) {
    for (const uint64_t end = floor_ring->published.load(std::memory_order_acquire); next < end; ++next) {
      asm volatile("" : : "r"(floor_ring->records[next % FloorRing::kRecords][0]));
    }
  }
}

struct Method {
  const char* name;
  Launch launch;
  std::vector<double> added_ns{};
};

[[gnu::noinline]] double time_batch(Launch launch, const Kernels& kernels) {
  std::this_thread::sleep_for(kPause);
  const auto start = Clock::now();
  for (int call = 0; call < kBatchCalls; ++call)
    launch(kernels[call % kernels.size()], 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / kBatchCalls;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() {
  floor_ring = static_cast<FloorRing*>(
      mmap(nullptr, sizeof(FloorRing), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  if (fork() == 0) drain_floor_ring();
  use_device(0);
  Kernels kernels{};
  for (size_t index = 0; index < kernels.size(); ++index) kernels[index] = load_kernel(std::to_string(index).c_str());

  // dlvsym reaches the C library's own dlsym, and so the driver's own function.
  const auto true_dlsym = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"));
  bare = reinterpret_cast<Launch>(true_dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));
  void* resolved = nullptr;
  EXPECT(cuGetProcAddress("cuLaunchKernel", &resolved, 12000, 0, nullptr) == CUDA_SUCCESS);
  std::array methods{Method{"the floor", floor_launch},
                     Method{"gputap, through cuGetProcAddress", reinterpret_cast<Launch>(resolved)},
                     Method{"gputap, through its export", cuLaunchKernel}};
  EXPECT(methods[1].launch != bare && methods[2].launch != bare);

  for (int round = -kWarmUpRounds; round < kRounds; ++round) {
    const double bare_ns = time_batch(bare, kernels);
    for (size_t turn = 0; turn < methods.size(); ++turn) {
      Method& method = methods[(turn + kWarmUpRounds + round) % methods.size()];
      const double added_ns = time_batch(method.launch, kernels) - bare_ns;
      if (round >= 0) method.added_ns.push_back(added_ns);
    }
  }
  for (const Method& method : methods) {
    const double added_ns = median(method.added_ns);
    printf("  %-34s %6.1f ns  %5.2fx the floor\n", method.name, added_ns, added_ns / median(methods[0].added_ns));
  }
  printf("  (medians of %d batches of %d; gputap saw %d launches)\n", kRounds, kBatchCalls,
         2 * (kWarmUpRounds + kRounds) * kBatchCalls);
}
