// The wrappers for kernel launches: the hot path.
#pragma once

#include <cuda.h>

#include "shim/hooks/arguments.h"
#include "shim/hooks/driver.h"
#include "shim/hooks/driver_call.h"
#include "shim/hooks/kernel_names.h"

namespace gputap::shim {

// Fills in all that is known before the call, a field at a time so that no byte is stored twice.
[[gnu::always_inline]] inline void begin_launch(wire::Launch& launch, wire::Api api, const CUlaunchConfig& config,
                                                uint64_t stream, uint64_t kernel, wire::CallSlot& slot) {
  launch.header.kind = wire::Kind::launch;
  launch.header.flags = 0;
  launch.header.api = api;
  launch.header.size = sizeof launch;
  launch.kernel = kernel;
  launch.stream = stream;
  launch.grid = {config.gridDimX, config.gridDimY, config.gridDimZ};
  // No driver accepts a block of more than 1,024 threads, so 16 bits are wrong only for a launch that fails.
  const auto narrow = [](unsigned size) { return static_cast<uint16_t>(size); };
  launch.block = {narrow(config.blockDimX), narrow(config.blockDimY), narrow(config.blockDimZ)};
  launch.shared_bytes = config.sharedMemBytes;
  const uint64_t start = launch.start = now();
  show_call(slot, api, start, stream, kernel);
}

[[gnu::always_inline]] inline void complete_launch(wire::Launch& launch, CUresult result, const void* real) {
  launch.header.time = now();
  launch.header.result = result_code(result);
  launch.device = static_cast<int16_t>(current_device(real));
}

// Records a launch that has returned: its name if that is new, and its group if NCCL made it.
void record_launch(wire::Launch& launch, CUfunction function, void** parameters, void** extra, const void* real);

// cuLaunchKernel, and the cooperative launch, which has no `extra`.
template <class... Rest>
CUlaunchConfig config_of(CUfunction /*function*/, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                         unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, Rest... /*rest*/) {
  return {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0};
}

inline const CUlaunchConfig& config_of(const CUlaunchConfig* config, CUfunction /*function*/, void** /*parameters*/,
                                       void** /*extra*/) {
  static constexpr CUlaunchConfig kNoConfig{};
  return config != nullptr ? *config : kNoConfig;
}

template <wire::Api api, class... Arguments>
[[gnu::noinline]] CUresult trace_any_launch(CUresult (*real)(Arguments...), Arguments... arguments) {
  if (!enter_driver()) return real(arguments...);
  const CUlaunchConfig& config = config_of(arguments...);
  CUfunction function = first_of<CUfunction>(nullptr, arguments...);
  const uint64_t stream = stream_number<api>(config.hStream);
  const bool captured = is_capturing(stream, reinterpret_cast<void*>(real));
  wire::CallSlot& slot = writer.slot().driver;
  wire::Launch launch{};
  begin_launch(launch, api, config, stream, sent_kernel_id(as_number(function)), slot);
  launch.header.flags = driver_flags(captured);

  const CUresult result = real(arguments...);

  complete_launch(launch, result, reinterpret_cast<void*>(real));
  clear_call(slot);
  constexpr bool kHasExtra = (std::is_same_v<Arguments, void**> + ...) == 2;
  record_launch(launch, function, first_of<void**>(nullptr, arguments...),
                kHasExtra ? last_of<void**>(nullptr, arguments...) : nullptr, reinterpret_cast<void*>(real));
  context.in_driver = false;
  return result;
}

// Nearly every launch is the application's own, of a kernel that has been seen, with no capture open. Its record is
// built straight in the ring before the call, so that almost nothing has to be kept across it.
template <wire::Api api, class... Arguments>
[[gnu::always_inline]] inline CUresult launch(CUresult (*real)(Arguments...), Arguments... arguments) {
  auto* const place = writer.reserve<wire::Launch>();
  // With no look at the epoch: it changes with a chunk, and the launch that takes a chunk goes the long way.
  const uint64_t kernel = sent_kernels.ids.find(as_number(first_of<CUfunction>(nullptr, arguments...)));
  if (place == nullptr || kernel == 0 || context.in_driver || context.in_library ||
      open_captures.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    return trace_any_launch<api>(real, arguments...);
  }
  context.in_driver = true;
  const CUlaunchConfig& config = config_of(arguments...);
  wire::Launch& launch = *place;
  wire::CallSlot& slot = writer.slot().driver;
  begin_launch(launch, api, config, stream_number<api>(config.hStream), kernel, slot);

  const CUresult result = real(arguments...);

  complete_launch(launch, result, reinterpret_cast<void*>(real));
  clear_call(slot);
  writer.commit(sizeof launch, wire::kLaunches);
  context.in_driver = false;
  return result;
}

}  // namespace gputap::shim
