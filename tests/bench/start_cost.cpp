// How long a program that uses no GPU takes from its spawn to its end, with the shim preloaded and with an empty
// library.
//   usage: start_cost EMPTY_LIBRARY SHIM
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <string>

#include "tests/bench/batches.h"
#include "tests/programs/gpu.h"

int main(int count, char** arguments) {
  EXPECT(count == 3);
  const std::vector<double> medians = medians_of_turns(2, [&](size_t method) {
    constexpr int kSpawns = 5;
    EXPECT(setenv("LD_PRELOAD", arguments[1 + method], 1) == 0);
    std::string program = "/bin/true";
    const std::array<char*, 2> command{program.data()};
    const auto start = std::chrono::steady_clock::now();
    for (int spawned = 0; spawned < kSpawns; ++spawned) {
      pid_t child = 0;
      int status = 0;
      EXPECT(posix_spawn(&child, program.c_str(), nullptr, nullptr, command.data(), environ) == 0);
      EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kSpawns;
  });
  printf("  an empty library  %5.0f us\n  the shim          %5.0f us  %.2fx\n", medians[0], medians[1],
         medians[1] / medians[0]);
}
