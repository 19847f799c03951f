// Makes the NCCL calls that a script lists, through ordinary linking. tests/support/script.h writes the scripts.
// Communicators and unique ids are numbered; ids pass between processes as files in the current directory.
#include <nccl.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/gpu.h"
#include "tests/sim/marks.h"

namespace {

using Numbers = std::vector<int>;
using Command = std::function<ncclResult_t(const Numbers&)>;

std::map<int, ncclComm_t> comms;

CUstream stream_of(int number) { return reinterpret_cast<CUstream>(static_cast<uintptr_t>(number)); }

ncclResult_t publish_id(int number, ncclResult_t result, const ncclUniqueId& id) {
  const std::string name = "id" + std::to_string(number);
  std::ofstream(name + ".draft").write(id.internal, sizeof id);
  std::filesystem::rename(name + ".draft", name);
  return result;
}

ncclUniqueId await_id(int number) {
  ncclUniqueId id;
  while (!std::ifstream("id" + std::to_string(number)).read(id.internal, sizeof id)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return id;
}

ncclResult_t settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress) std::this_thread::yield();
  return state;
}

// The handle arrives in a variable that is gone before the communicator is first used.
[[gnu::noinline]] ncclComm_t split_and_wait(ncclComm_t parent, int color, int key) {
  const auto child = std::make_unique<ncclComm_t>();
  ncclCommSplit(parent, color, key, child.get(), nullptr);
  EXPECT(settle(parent) == ncclSuccess && settle(*child) == ncclSuccess);
  return *child;
}

std::map<std::string, Command> communicator_commands() {
  return {
      {"id",
       [](const Numbers& n) {
         ncclUniqueId id;
         return publish_id(n[0], ncclGetUniqueId(&id), id);
       }},
      {"grow_id",
       [](const Numbers& n) {
         ncclUniqueId id;
         return publish_id(n[0], ncclCommGetUniqueId(comms[n[1]], &id), id);
       }},
      {"init", [](const Numbers& n) { return ncclCommInitRank(&comms[n[0]], n[1], await_id(n[0]), n[2]); }},
      {"init_nonblocking",
       [](const Numbers& n) {
         ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
         config.blocking = 0;
         return ncclCommInitRankConfig(&comms[n[0]], n[1], await_id(n[0]), n[2], &config);
       }},
      {"init_scalable",
       [](const Numbers& n) {
         ncclUniqueId id = await_id(n[0]);
         return ncclCommInitRankScalable(&comms[n[0]], n[1], n[2], 1, &id, nullptr);
       }},
      {"init_with_id", [](const Numbers& n) { return ncclCommInitRank(&comms[n[0]], n[1], await_id(n[3]), n[2]); }},
      {"init_all",
       [](const Numbers& n) {
         std::vector<ncclComm_t> made(n[1]);
         const ncclResult_t result = ncclCommInitAll(made.data(), n[1], nullptr);
         for (int rank = 0; rank < n[1]; ++rank) comms[n[0] + rank] = made[rank];
         return result;
       }},
      {"split", [](const Numbers& n) { return ncclCommSplit(comms[n[1]], n[2], n[3], &comms[n[0]], nullptr); }},
      {"split_and_wait",
       [](const Numbers& n) { return comms[n[0]] = split_and_wait(comms[n[1]], n[2], n[3]), ncclSuccess; }},
      {"shrink",
       [](const Numbers& n) {
         Numbers excluded(n.begin() + 2, n.end());
         return ncclCommShrink(comms[n[1]], excluded.data(), static_cast<int>(excluded.size()), &comms[n[0]], nullptr,
                               0);
       }},
      {"grow",
       [](const Numbers& n) {  // the new communicator, its parent or -1, its size, this rank or -1, has the id
         const ncclUniqueId id = n[4] != 0 ? await_id(n[0]) : ncclUniqueId{};
         return ncclCommGrow(comms[n[1]], n[2], n[4] != 0 ? &id : nullptr, n[3], &comms[n[0]], nullptr);
       }},
      {"window",
       [](const Numbers& n) {
         ncclWindow_t window = nullptr;
         CUdeviceptr memory = 0;
         cuMemAlloc(&memory, 4096);
         return ncclCommWindowRegister(comms[n[0]], reinterpret_cast<void*>(memory), 4096, &window,
                                       NCCL_WIN_COLL_SYMMETRIC);
       }},
      {"settle", [](const Numbers& n) { return settle(comms[n[0]]); }},
      {"finalize", [](const Numbers& n) { return ncclCommFinalize(comms[n[0]]); }},
      {"revoke", [](const Numbers& n) { return ncclCommRevoke(comms[n[0]], 0); }},
      {"destroy", [](const Numbers& n) { return ncclCommDestroy(comms[n[0]]); }},
      {"abort", [](const Numbers& n) { return ncclCommAbort(comms[n[0]]); }},
  };
}

ncclResult_t replay_capture(CUstream stream) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  EXPECT(cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS);
  EXPECT(cuGraphInstantiateWithFlags(&executable, graph, 0) == CUDA_SUCCESS);
  EXPECT(cuGraphLaunch(executable, stream) == CUDA_SUCCESS);
  EXPECT(cuGraphExecDestroy(executable) == CUDA_SUCCESS && cuGraphDestroy(graph) == CUDA_SUCCESS);
  return ncclSuccess;
}

std::map<std::string, Command> other_commands() {
  return {
      {"device", [](const Numbers& n) { return use_device(n[0]), ncclSuccess; }},
      {"kernel", [](const Numbers& n) { return launch(load_kernel("compute"), stream_of(n[0])), ncclSuccess; }},
      {"capture",
       [](const Numbers& n) {
         return cuStreamBeginCapture(stream_of(n[0]), CU_STREAM_CAPTURE_MODE_GLOBAL), ncclSuccess;
       }},
      {"replay", [](const Numbers& n) { return replay_capture(stream_of(n[0])); }},
      {"group_start", [](const Numbers&) { return ncclGroupStart(); }},
      {"group_end", [](const Numbers&) { return ncclGroupEnd(); }},
      {"group_simulate",
       [](const Numbers&) {
         ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
         return ncclGroupSimulateEnd(&estimate);
       }},
  };
}

// Its numbers are the communicator, stream, count, type, reduction, root or peer, and mark. A negative mark
// receives into the buffer of the operation before.
ncclResult_t operation(const std::string& call, const Numbers& n) {
  ncclComm_t comm = comms[n[0]];
  CUstream stream = stream_of(n[1]);
  const size_t count = n[2];
  const auto type = static_cast<ncclDataType_t>(n[3]);
  const auto reduction = static_cast<ncclRedOp_t>(n[4]);
  const int peer = n[5];
  auto* in = reinterpret_cast<char*>(sim::marked_buffer(n[6] < 0 ? -n[6] - 1 : n[6]));
  char* out = n[6] < 0 ? in : in + sim::kMarkBytes / 2;
  const ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
#define WITH_CONFIG(name, ...)                                               \
  if (call == #name) return name(in, out, count, __VA_ARGS__, comm, stream); \
  if (call == #name "Config") return name##Config(in, out, count, __VA_ARGS__, comm, stream, &config)
  WITH_CONFIG(ncclAllReduce, type, reduction);
  WITH_CONFIG(ncclBroadcast, type, peer);
  WITH_CONFIG(ncclReduce, type, reduction, peer);
  WITH_CONFIG(ncclAllGather, type);
  WITH_CONFIG(ncclReduceScatter, type, reduction);
  WITH_CONFIG(ncclAlltoAll, type);
  WITH_CONFIG(ncclGather, type, peer);
  WITH_CONFIG(ncclScatter, type, peer);
  if (call == "ncclBcast") return ncclBcast(in, count, type, peer, comm, stream);
  if (call == "ncclSend") return ncclSend(in, count, type, peer, comm, stream);
  if (call == "ncclSignal") return ncclSignal(peer, 0, 0, 0, comm, stream);
  EXPECT(call == "ncclRecv");
  return ncclRecv(out, count, type, peer, comm, stream);
}

}  // namespace

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  std::map<std::string, Command> commands = communicator_commands();
  commands.merge(other_commands());
  std::ifstream script(argv[1]);
  for (std::string line; std::getline(script, line);) {
    const bool must_fail = line.starts_with('!');
    std::istringstream words(line.substr(must_fail ? 1 : 0));
    std::string name;
    words >> name;
    const Numbers numbers{std::istream_iterator<int>(words), {}};
    const ncclResult_t result = name.starts_with("nccl") ? operation(name, numbers) : commands.at(name)(numbers);
    expect((result == ncclSuccess || result == ncclInProgress) != must_fail, line.c_str(), argv[1], result);
  }
  // NCCL's threads may still be running, and releases differ in how they take that at exit.
  _Exit(0);
}
