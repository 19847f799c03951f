// A driver client that does what its arguments say, in order, as in `steps launch=100 wait launch=5 exit=3`.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/gpu.h"

namespace {

CUfunction kernel = nullptr;
unsigned launched = 0;
std::vector<char> ballast;
std::atomic<int> child_signals{0};

// The grid's width numbers the launches from 1, so that a test can tell which are in the trace.
void launch_some(long count) {
  for (long made = 0; made < count; ++made) launch(kernel, nullptr, ++launched);
}

// The file always holds the number of launches that have returned.
void launch_until_killed(const std::string& file) {
  const int fd = open(file.c_str(), O_RDWR | O_CREAT, 0644);
  EXPECT(ftruncate(fd, sizeof(uint64_t)) == 0);
  auto* returned = static_cast<std::atomic<uint64_t>*>(mmap(nullptr, sizeof(uint64_t), PROT_WRITE, MAP_SHARED, fd, 0));
  while (true) {
    launch_some(1);
    returned->store(launched);
    if (launched % 50 == 0) usleep(100);
    if (launched == 5000) say("busy");
  }
}

// All alive at once, each with its own 2,000 launches.
void launch_from_threads(int count) {
  std::barrier all_started(count);
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      use_device(1);
      launch(kernel);
      all_started.arrive_and_wait();
      for (unsigned number = 2; number <= 2000; ++number) launch(kernel, nullptr, number);
    });
  }
}

// Each launch happens after the one before, on a thread of its own.
void launch_from_short_threads(int count) {
  for (int made = 0; made < count; ++made) std::thread(launch_some, 1).join();
}

void await_line() {
  say("waiting");
  for (char letter = 0; letter != '\n' && read(STDIN_FILENO, &letter, 1) == 1;) {
  }
}

void in_child(const std::function<void()>& work, bool wait_for_it) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  if (wait_for_it) EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// Each thread forks ten children, while the others are inside the shim. Each child launches once.
void fork_from_threads(int count) {
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      use_device(0);
      for (int child = 0; child < 10; ++child) {
        for (int made = 0; made < 100; ++made) launch(kernel);
        in_child([] { launch(kernel); }, true);
      }
    });
  }
}

// Five million a second at most.
void launch_paced(long count) {
  for (long made = 1; made <= count; ++made) {
    launch(kernel);
    if (made % 5000 == 0) usleep(1000);
  }
}

// Of one kernel named "captured". Every replay is of the same graph.
void replay() {
  static CUgraphExec executable = [] {
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    CUgraphExec made = nullptr;
    EXPECT(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
    EXPECT(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
    launch(load_kernel("captured"), stream);
    EXPECT(cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS && cuGraphInstantiate(&made, graph, 0) == CUDA_SUCCESS);
    return made;
  }();
  EXPECT(cuGraphLaunch(executable, nullptr) == CUDA_SUCCESS);
}

void cancel_a_waiting_thread() {
  static std::atomic<bool> unwound{false};
  std::thread waiter([] {
    const std::shared_ptr<void> on_unwind(nullptr, [](void*) { unwound = true; });
    cuStreamSynchronize(nullptr);
  });
  pthread_cancel(waiter.native_handle());
  waiter.join();
  EXPECT(unwound);
}

// What the shim must leave as it was.
void print_process_state() {
  for (const char* folder : {"/proc/self/fd", "/proc/self/task"}) {
    printf("%s %td\n", folder, std::distance(std::filesystem::directory_iterator(folder), {}));
  }
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  for (int number = 1; number < SIGRTMIN - 2; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    printf("%d%d", action.sa_handler != SIG_DFL ? 1 : 0, sigismember(&blocked, number));
  }
  say("");
}

using Step = std::function<void(const std::string&)>;

std::map<std::string, Step> all_steps(char** argv) {
  return {
      {"launch", [](const std::string& count) { launch_some(std::stol(count)); }},
      {"paced", [](const std::string& count) { launch_paced(std::stol(count)); }},
      {"replay", [](const std::string&) { replay(); }},
      {"forking_threads", [](const std::string& count) { fork_from_threads(std::stoi(count)); }},
      {"forever", launch_until_killed},
      {"threads", [](const std::string& count) { launch_from_threads(std::stoi(count)); }},
      {"short_threads", [](const std::string& count) { launch_from_short_threads(std::stoi(count)); }},
      {"kernel", [](const std::string& name) { kernel = load_kernel(name.c_str()); }},
      {"sync", [](const std::string&) { cuStreamSynchronize(nullptr); }},
      {"cancel", [](const std::string&) { cancel_a_waiting_thread(); }},
      {"wait", [](const std::string&) { await_line(); }},
      {"fork", [](const std::string& count) { in_child([&] { launch_some(std::stol(count)); }, true); }},
      {"fork_idle", [](const std::string&) { in_child(await_line, false); }},
      {"exec", [argv](const std::string& step) { execl("/proc/self/exe", argv[0], step.c_str(), nullptr); }},
      {"cd", [](const std::string& folder) { EXPECT(chdir(folder.c_str()) == 0); }},
      {"close_all",
       [](const std::string&) {
         for (int fd = 3; fd < 1024; ++fd) close(fd);
       }},
      {"allocate", [](const std::string& mebibytes) { ballast.assign(std::stoul(mebibytes) << 20, 1); }},
      {"subreaper", [](const std::string&) { EXPECT(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0); }},
      {"count_sigchld", [](const std::string&) { EXPECT(signal(SIGCHLD, [](int) { ++child_signals; }) != SIG_ERR); }},
      {"childless",
       [](const std::string&) {
         EXPECT(waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD && child_signals == 0);
       }},
      {"errno",
       [](const std::string&) {
         errno = EDOM;
         launch_some(1);
         EXPECT(errno == EDOM);
       }},
      {"state", [](const std::string&) { print_process_state(); }},
      {"exit", [](const std::string& status) { _exit(std::stoi(status)); }},
  };
}

}  // namespace

int main(int argc, char** argv) {
  use_device(0);
  kernel = load_kernel("work");
  const std::map<std::string, Step> steps = all_steps(argv);
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    if (argument == "--") break;
    steps.at(argument.substr(0, argument.find('=')))(argument.substr(argument.find('=') + 1));
  }
}
