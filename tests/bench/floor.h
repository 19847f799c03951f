// The least that any recorder could add to a launch: two reads of the time-stamp counter, and one 64-byte store into a
// ring that another process drains. x86-64 only.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <x86intrin.h>

#include <array>
#include <atomic>
#include <csignal>
#include <string>

#include "tests/bench/batches.h"
#include "tests/programs/gpu.h"

using Kernels = std::array<CUfunction, 64>;  // launched in turn, as a model's layers are
using Launch = decltype(&cuLaunchKernel);

struct FloorRing {
  static constexpr size_t kRecords = (4U << 20) / 64;
  alignas(64) std::atomic<uint64_t> published;
  alignas(64) std::array<std::array<uint64_t, 8>, kRecords> records;
};

inline Launch bare = nullptr;
inline FloorRing* floor_ring = nullptr;

[[gnu::noinline]] inline CUresult floor_launch(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                               unsigned block_x, unsigned block_y, unsigned block_z,
                                               unsigned shared_bytes, CUstream stream, void** parameters,
                                               void** extra) {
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

inline void start_floor() {
  bare = bare_driver_function<Launch>("cuLaunchKernel");
  floor_ring = static_cast<FloorRing*>(
      mmap(nullptr, sizeof(FloorRing), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  if (fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (uint64_t next = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    for (const uint64_t end = floor_ring->published.load(std::memory_order_acquire); next < end; ++next) {
      asm volatile("" : : "r"(floor_ring->records[next % FloorRing::kRecords][0]));
    }
  }
}

inline Kernels load_kernels() {
  Kernels kernels{};
  for (size_t index = 0; index < kernels.size(); ++index) kernels[index] = load_kernel(std::to_string(index).c_str());
  return kernels;
}

// Over a batch of bare calls.
inline double added_to_launches(Launch launch, const Kernels& kernels) {
  const auto time_of = [&](Launch each) {
    return time_batch(
        [&, each](int call) { each(kernels[call % kernels.size()], 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr); });
  };
  return time_of(launch) - time_of(bare);
}
