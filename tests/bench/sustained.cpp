// Launches at a steady rate. With `sync` it also waits each millisecond, which takes a stack.
//   usage: sustained LAUNCHES_A_SECOND SECONDS [sync]
#include <chrono>
#include <string>
#include <thread>

#include "tests/programs/gpu.h"

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  EXPECT(argc >= 3);
  const long each_millisecond = std::stol(argv[1]) / 1000;
  const long milliseconds = std::stol(argv[2]) * 1000;
  use_device(0);
  CUfunction kernel = load_kernel("nothing");

  const auto start = Clock::now();
  for (long tick = 1; tick <= milliseconds; ++tick) {
    for (long made = 0; made < each_millisecond; ++made) launch(kernel);
    if (argc > 3) cuStreamSynchronize(nullptr);
    std::this_thread::sleep_until(start + std::chrono::milliseconds(tick));
  }
  printf("  made %ld launches in %.2f s\n", each_millisecond * milliseconds,
         std::chrono::duration<double>(Clock::now() - start).count());
}
