#pragma once

#include <nccl.h>

#include <array>

#include "tests/programs/gpu.h"

// Rank 0 of two. Kernels do nothing here, so once the ranks are connected it can go on alone.
struct FirstOfTwoRanks {
  FirstOfTwoRanks() {
    use_device(0);
    EXPECT(cuStreamCreate(&stream, 0) == CUDA_SUCCESS && cuMemAlloc(&buffer, 4 * kCount) == CUDA_SUCCESS);
    EXPECT(ncclCommInitAll(comms.data(), 2, nullptr) == ncclSuccess && ncclGroupStart() == ncclSuccess);
    all_reduce(0);
    all_reduce(1);
    EXPECT(ncclGroupEnd() == ncclSuccess);
  }

  void all_reduce(int rank = 0) const {
    auto* data = reinterpret_cast<void*>(buffer);
    EXPECT(ncclAllReduce(data, data, kCount, ncclFloat32, ncclSum, comms[rank], stream) == ncclSuccess);
  }

  static constexpr size_t kCount = 4096;
  std::array<ncclComm_t, 2> comms{};
  CUstream stream = nullptr;
  CUdeviceptr buffer = 0;
};
