// What the shim adds to a launch that does nothing, beside the least that any recorder could add: two reads of the
// time-stamp counter and one 64-byte store into a ring that another process drains. Run under the shim. x86-64 only.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/batches.h"
#include "tests/programs/gpu.h"

namespace {

using namespace std::chrono_literals;
using Kernels = std::array<CUfunction, 64>;  // launched in turn, as a model's layers are
using Launch = decltype(&cuLaunchKernel);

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

double time_launches(Launch launch, const Kernels& kernels) {
  return time_batch([&, launch](int call) {
    launch(kernels[call % kernels.size()], 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  });
}

}  // namespace

int main() {
  floor_ring = static_cast<FloorRing*>(
      mmap(nullptr, sizeof(FloorRing), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  if (fork() == 0) drain_floor_ring();
  use_device(0);
  Kernels kernels{};
  for (size_t index = 0; index < kernels.size(); ++index) kernels[index] = load_kernel(std::to_string(index).c_str());

  bare = bare_driver_function<Launch>("cuLaunchKernel");
  void* resolved = nullptr;
  EXPECT(cuGetProcAddress("cuLaunchKernel", &resolved, 12000, 0, nullptr) == CUDA_SUCCESS);
  const std::array names{"the floor", "gputap, through cuGetProcAddress", "gputap, through its export"};
  const std::array<Launch, 3> methods{floor_launch, reinterpret_cast<Launch>(resolved), cuLaunchKernel};
  EXPECT(methods[1] != bare && methods[2] != bare);

  const std::vector<double> added_ns = medians_of_turns(methods.size(), [&](size_t method) {
    return time_launches(methods[method], kernels) - time_launches(bare, kernels);
  });
  for (size_t method = 0; method < methods.size(); ++method) {
    printf("  %-34s %6.1f ns  %5.2fx the floor\n", names[method], added_ns[method], added_ns[method] / added_ns[0]);
  }
  printf("  (medians of %d batches of %d; gputap saw %d launches)\n", kRounds, kBatchCalls,
         2 * (kWarmUpRounds + kRounds) * kBatchCalls);
}
