// A small job shaped like training: two-way tensor parallel inside a two-stage pipeline, a process for each rank.
//   usage: train_job RANKS     Four, or two for a single stage.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string>

#include "tests/programs/gpu.h"

namespace {

constexpr int kSteps = 50;
constexpr int kLayers = 4;
constexpr size_t kActivations = 1U << 19;
constexpr size_t kWeights = 1U << 21;
constexpr const char* kKernels = R"(
  .version 7.0
  .target sm_75
  .address_size 64
  .visible .entry attention() { ret; }
  .visible .entry feed_forward() { ret; }
)";

#define NCCL(call) EXPECT((call) == ncclSuccess)

void train(int rank, int nranks, const ncclUniqueId& id) {
  ncclComm_t world = nullptr;
  ncclComm_t stage = nullptr;
  NCCL(ncclCommInitRank(&world, nranks, id, rank));
  NCCL(ncclCommSplit(world, rank / 2, rank, &stage, nullptr));
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  EXPECT(cuStreamCreate(&stream, 0) == CUDA_SUCCESS && cuMemAlloc(&memory, 8 * kWeights) == CUDA_SUCCESS);
  auto* in = reinterpret_cast<float*>(memory);
  float* out = in + kWeights;
  const std::array kernels{load_kernel("attention", kKernels), load_kernel("feed_forward", kKernels)};

  NCCL(ncclBcast(in, kWeights, ncclFloat32, 0, world, stream));
  for (int step = 0; step < kSteps; ++step) {
    for (int layer = 0; layer < 2 * kLayers; ++layer) {
      launch(kernels[layer % 2], stream);
      NCCL(ncclAllReduce(in, out, kActivations, ncclBfloat16, ncclSum, stage, stream));
    }
    const int other_stage = (rank + nranks / 2) % nranks;
    NCCL(ncclGroupStart());
    NCCL(ncclSend(out, kActivations, ncclBfloat16, other_stage, world, stream));
    NCCL(ncclRecv(in, kActivations, ncclBfloat16, other_stage, world, stream));
    NCCL(ncclGroupEnd());
    NCCL(ncclReduceScatter(in, out, kWeights / nranks, ncclFloat32, ncclAvg, world, stream));
    NCCL(ncclAllGather(out, in, kWeights / nranks, ncclBfloat16, world, stream));
    NCCL(ncclAllReduce(in, out, 1, ncclFloat32, ncclMax, world, stream));
    EXPECT(cuStreamSynchronize(stream) == CUDA_SUCCESS);
  }
  NCCL(ncclCommDestroy(stage));
  NCCL(ncclCommDestroy(world));
}

}  // namespace

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  const int nranks = std::stoi(argv[1]);
  std::array<int, 2> ids{};
  EXPECT(pipe(ids.data()) == 0);
  for (int rank = 0; rank < nranks; ++rank) {
    if (fork() != 0) continue;
    alarm(120);  // so that one rank's failure does not leave the others waiting
    use_device(rank);
    ncclUniqueId id;
    if (rank == 0) NCCL(ncclGetUniqueId(&id));
    for (int other = 1; rank == 0 && other < nranks; ++other) EXPECT(write(ids[1], &id, sizeof id) == sizeof id);
    if (rank != 0) EXPECT(read(ids[0], &id, sizeof id) == sizeof id);
    train(rank, nranks, id);
    return 0;
  }
  for (int status = 0; wait(&status) > 0;) EXPECT(status == 0);
}
