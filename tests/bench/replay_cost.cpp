// What the shim adds to the replay of a 1,000-node graph, beside what it adds to one launch. Run under the shim.
#include "tests/bench/batches.h"
#include "tests/bench/two_ranks.h"

namespace {

// Of every ten nodes, one is an ncclAllReduce and one a custom all-reduce.
CUgraphExec capture_graph(const FirstOfTwoRanks& rank, CUfunction compute) {
  CUfunction custom = load_kernel("_ZN4vllm26cross_device_reduce_1stageEv");
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  EXPECT(cuStreamBeginCapture(rank.stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
  for (int node = 0; node < 1000; ++node) {
    node % 10 == 0 ? rank.all_reduce() : launch(node % 10 == 5 ? custom : compute, rank.stream);
  }
  EXPECT(cuStreamEndCapture(rank.stream, &graph) == CUDA_SUCCESS);
  EXPECT(cuGraphInstantiateWithFlags(&executable, graph, 0) == CUDA_SUCCESS);
  return executable;
}

}  // namespace

int main() {
  const FirstOfTwoRanks rank;
  CUfunction compute = load_kernel("compute");
  CUgraphExec graph = capture_graph(rank, compute);
  const auto time_launches = [&](decltype(&cuLaunchKernel) launch) {
    return time_batch([=](int) { launch(compute, 1, 1, 1, 32, 1, 1, 0, rank.stream, nullptr, nullptr); });
  };
  const auto time_replays = [&](decltype(&cuGraphLaunch) replay) {
    // The collector follows every operation of a replay, half a million in a batch. Else the ring would fill.
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    return time_batch([=](int) { replay(graph, rank.stream); });
  };
  const auto bare_launch = bare_driver_function<decltype(&cuLaunchKernel)>("cuLaunchKernel");
  const auto bare_replay = bare_driver_function<decltype(&cuGraphLaunch)>("cuGraphLaunch");
  EXPECT(bare_launch != cuLaunchKernel && bare_replay != cuGraphLaunch);

  const std::vector<double> added_ns = medians_of_turns(2, [&](size_t method) {
    return method == 0 ? time_launches(cuLaunchKernel) - time_launches(bare_launch)
                       : time_replays(cuGraphLaunch) - time_replays(bare_replay);
  });
  printf("  %-34s %6.1f ns\n", "one launch", added_ns[0]);
  printf("  %-34s %6.1f ns  %5.2fx a launch\n", "one replay of 1,000 nodes", added_ns[1], added_ns[1] / added_ns[0]);
  (void)fflush(stdout);
  _Exit(0);  // NCCL's threads are still running
}
