// Kills at an exact step, through ptrace.
//   kill_at STRIDE          at every so many instructions of two launches and a wait, kills a child. Run under the
//   shim.
//                           Prints each child's pid, and how many of its launches had returned
//   kill_at N COMMAND...    kills the command on its way into its Nth system call, over all threads. Exits with 3 if
//                           it ended before that
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "tests/programs/gpu.h"

namespace {

constexpr unsigned kMoreThanAChunk = 200;

auto& returned =
    *static_cast<std::atomic<unsigned>*>(mmap(nullptr, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

// Stopped, after `first` launches. It then makes `more`, and waits for them.
pid_t start_child(unsigned first, unsigned more) {
  const pid_t child = fork();
  if (child == 0) {
    use_device(0);
    CUfunction kernel = load_kernel("work");
    cuStreamSynchronize(nullptr);
    for (unsigned number = 1; number <= first + more; ++number) {
      launch(kernel, nullptr, number);
      returned = number;
      if (number == first) EXPECT(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
    }
    cuStreamSynchronize(nullptr);
    returned = first + more + 1;
    pause();
  }
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
  return child;
}

void step(pid_t child) { EXPECT(ptrace(PTRACE_SINGLESTEP, child, 0, 0) == 0 && waitpid(child, nullptr, 0) == child); }

void end_child(pid_t child, unsigned launches) {
  EXPECT(kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child);
  printf("%d %u\n", child, std::min(returned.load(), launches));
  EXPECT(fflush(stdout) == 0);
}

// The one that takes the most instructions, since it moves on to a new chunk.
unsigned longest_launch() {
  std::vector<int> instructions(kMoreThanAChunk);
  const pid_t child = start_child(2, kMoreThanAChunk);
  for (; returned + 1 < kMoreThanAChunk; step(child)) ++instructions[returned + 1];
  end_child(child, UINT32_MAX);
  return std::max_element(instructions.begin() + 4, instructions.end()) - instructions.begin();
}

int kill_at_instructions(int stride) {
  const unsigned last = longest_launch();
  for (int instructions = 0; returned != last + 1 || instructions == 0; instructions += stride) {
    const pid_t child = start_child(last - 2, 2);
    for (int made = 0; made < instructions && returned <= last; ++made) step(child);
    end_child(child, last);
  }
  return 0;
}

int kill_at_call(int calls, char** command) {
  const pid_t child = fork();
  if (child == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    execvp(command[0], command);
    _exit(127);
  }
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
  EXPECT(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL) == 0);
  std::map<pid_t, bool> is_inside;
  for (pid_t thread = child; thread > 0; thread = waitpid(-1, &status, __WALL)) {
    if (!WIFSTOPPED(status)) continue;
    const bool enters = WSTOPSIG(status) == (SIGTRAP | 0x80) && (is_inside[thread] = !is_inside[thread]);
    if (enters && --calls == 0) kill(child, SIGKILL);
    ptrace(PTRACE_SYSCALL, thread, 0, 0);
  }
  return calls > 0 ? 3 : 0;
}

}  // namespace

int main(int count, char** arguments) {
  EXPECT(count > 1);
  return count == 2 ? kill_at_instructions(std::stoi(arguments[1]))
                    : kill_at_call(std::stoi(arguments[1]), arguments + 2);
}
