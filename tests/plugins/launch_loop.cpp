// Threads that launch without the GIL, and a signal that holds half of them where they are until Python has shut down.
#include <pthread.h>

#include <array>
#include <atomic>
#include <csignal>
#include <ctime>
#include <thread>

#include "tests/programs/gpu.h"

namespace {

// The shim may be keeping Python waiting for this very thread.
constexpr int kMostHeldMilliseconds = 250;

struct Looper {
  pthread_t thread;
  std::atomic<int> launches;
};

std::array<Looper, 64> loopers;
std::atomic<int> claimed{0};
std::atomic<int> running{0};
std::atomic<int> held{0};
std::atomic<bool> has_python_ended{false};

void hold(int /*signal*/) {
  ++held;
  const timespec millisecond{0, 1'000'000};
  for (int waited = 0; !has_python_ended && waited < kMostHeldMilliseconds; ++waited) nanosleep(&millisecond, nullptr);
}

void await_launch(const Looper& looper) {
  for (const int before = looper.launches; looper.launches < before + 2;) std::this_thread::yield();
}

void see_each_launch_again() {
  has_python_ended = true;
  for (int index = 0; index < running; ++index) await_launch(loopers[index]);
  say("all threads went on");
}

}  // namespace

extern "C" void launch_forever(CUfunction kernel) {
  Looper& self = loopers.at(claimed++);
  self.thread = pthread_self();
  launch(kernel);
  for (++running;; ++self.launches) launch(kernel);
}

extern "C" void await_threads(int count) {
  while (running < count) std::this_thread::yield();
}

extern "C" void hold_threads() {
  EXPECT(signal(SIGUSR1, hold) != SIG_ERR && atexit(see_each_launch_again) == 0);
  for (int index = 0; index < running; index += 2) pthread_kill(loopers[index].thread, SIGUSR1);
  while (held < running / 2) std::this_thread::yield();
}

extern "C" void await_other_threads() {
  for (int index = 1; index < running; index += 2) await_launch(loopers[index]);
  say("the others launched during shutdown");
}
