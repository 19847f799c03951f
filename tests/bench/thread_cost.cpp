// The CPU time that the shim adds to a launch when eight threads launch at once, beside when one does.
#include <barrier>
#include <numeric>

#include "tests/bench/floor.h"

namespace {

// Eight of these fit the default ring.
constexpr int kCalls = 2000;

double thread_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

[[gnu::noinline]] double cpu_ns_of(Launch launch, const Kernels& kernels) {
  const double start = thread_ns();
  for (int call = 0; call < kCalls; ++call)
    launch(kernels[call % kernels.size()], 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr);
  return (thread_ns() - start) / kCalls;
}

}  // namespace

int main() {
  constexpr size_t kThreads = 8;
  bare = bare_driver_function<Launch>("cuLaunchKernel");
  use_device(0);
  const Kernels kernels = load_kernels();
  std::array<double, kThreads> added_ns{};
  std::atomic<size_t> launching = 0;
  std::barrier turn(kThreads + 1);
  for (size_t index = 0; index < kThreads; ++index) {
    std::thread([&, index] {
      for (use_device(0); true; turn.arrive_and_wait()) {
        turn.arrive_and_wait();
        added_ns[index] = index < launching ? cpu_ns_of(cuLaunchKernel, kernels) - cpu_ns_of(bare, kernels) : 0;
      }
    }).detach();
  }
  const std::vector<double> medians = medians_of_turns(2, [&](size_t method) {
    launching = method == 0 ? 1 : kThreads;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    turn.arrive_and_wait();
    turn.arrive_and_wait();
    return std::accumulate(added_ns.begin(), added_ns.end(), 0.0) / static_cast<double>(launching);
  });
  printf("  one thread     %6.1f ns\n  eight threads  %6.1f ns  %.2fx\n", medians[0], medians[1],
         medians[1] / medians[0]);
  EXPECT(fflush(stdout) == 0);
  _exit(0);
}
