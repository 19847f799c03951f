// Makes the launches that stdin lists, each at its time and for as long as it took. A line has the start and the end in
// nanoseconds, the stream, the grid, the block, the shared bytes and the kernel's name.
#include <array>
#include <chrono>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "tests/programs/gpu.h"

int main() {
  using Clock = std::chrono::steady_clock;
  struct Launch {
    int64_t start_ns, end_ns;
    uintptr_t stream;
    std::array<unsigned, 7> sizes;
    CUfunction kernel;
  };
  use_device(0);
  std::vector<Launch> launches;
  std::map<std::string, CUfunction> kernels;
  for (Launch launch{}; std::cin >> launch.start_ns >> launch.end_ns >> launch.stream; launches.push_back(launch)) {
    for (unsigned& size : launch.sizes) std::cin >> size;
    std::string name;
    std::getline(std::cin >> std::ws, name);
    if (!kernels.contains(name)) kernels[name] = load_kernel(name.c_str());
    launch.kernel = kernels[name];
  }
  const Clock::time_point origin = Clock::now();
  for (auto& [start_ns, end_ns, stream, sizes, kernel] : launches) {
    while (Clock::now() < origin + std::chrono::nanoseconds(start_ns)) {
    }
    Clock::time_point end = Clock::now() + std::chrono::nanoseconds(end_ns - start_ns);
    void* parameter = &end;
    cuLaunchKernel(kernel, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], sizes[6],
                   reinterpret_cast<CUstream>(stream), &parameter, nullptr);
  }
}
