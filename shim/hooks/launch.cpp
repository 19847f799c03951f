#include "shim/hooks/launch.h"

#include <cstring>

#include "shim/hooks/groups.h"

namespace gputap::shim {
namespace {

// NCCL passes one block in `extra` from 2.22 on, and a list of parameters before that.
uint64_t first_argument_word(void** parameters, void** extra) {
  const void* block = parameters != nullptr ? parameters[0] : nullptr;
  for (void** option = extra; option != nullptr && option[0] != CU_LAUNCH_PARAM_END; option += 2) {
    if (option[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) block = option[1];
  }
  uint64_t word = 0;
  if (block != nullptr) memcpy(&word, block, sizeof word);
  return word;
}

}  // namespace

void record_launch(wire::Launch& launch, CUfunction function, void** parameters, void** extra, const void* real) {
  if (launch.kernel == 0) {
    launch.kernel =
        send_kernel_name(as_number(function), launch.header.result == CUDA_SUCCESS, real, launch.header.time);
  }
  const Group& group = context.group;
  if (!group.closing && group.current_operation == 0 && group.handover == nullptr) {
    return writer.emit(launch, wire::kLaunches);
  }
  if (group.current_operation == 0) count_closing_launch();
  launch.header.kind = wire::Kind::group_launch;
  const uint64_t key = (launch.kernel & kKeyedKernel) != 0 ? first_argument_word(parameters, extra) : 0;
  writer.emit(wire::GroupLaunch{launch, key, group.number, group.current_operation}, wire::kLaunches);
}

}  // namespace gputap::shim
