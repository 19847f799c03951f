#include "tools/model/sites.h"

#include <algorithm>
#include <array>

#include "shim/wire/api.h"
#include "shim/wire/comm_kernels.h"

namespace gputap::model {
namespace {

enum Part { kFile, kFunction, kModule };
// What does the communicating, and what only passes a call along.
enum Kind { kCommunication, kPlumbing };

// A file matches anywhere after a slash. A function's qualified name or a module's file name matches at its start.
struct Wrapper {
  Kind kind;
  Part part;
  std::string_view text;
};

constexpr std::array kWrappers = std::to_array<Wrapper>({
    {kCommunication, kFile, "torch/distributed/"},
    {kCommunication, kFile, "torch/cuda/nccl.py"},
    {kCommunication, kFile, "vllm/distributed/"},
    {kCommunication, kFile, "vllm/_custom_ops.py"},
    {kCommunication, kFile, "custom_all_reduce.cu"},
    {kCommunication, kFile, "sglang/srt/distributed/"},
    {kCommunication, kFile, "sgl_kernel/"},
    {kCommunication, kFile, "flashinfer/comm/"},
    {kCommunication, kFile, "aiter/dist/"},
    {kCommunication, kFile, "deep_ep/buffer"},
    {kCommunication, kFile, "megatron/core/tensor_parallel/mappings.py"},
    {kCommunication, kFile, "megatron/core/pipeline_parallel/p2p_communication.py"},
    {kCommunication, kFile, "deepspeed/comm/"},
    {kCommunication, kFile, "cupyx/distributed/"},
    {kCommunication, kFunction, "c10d::"},
    {kCommunication, kFunction, "torch::cuda::nccl::"},
    {kCommunication, kFunction, "ncclLaunch"},
    {kCommunication, kFunction, "ncclGroupEnd"},
    {kCommunication, kFunction, "ncclEnqueueCheck"},
    {kCommunication, kModule, "libnccl"},
    {kCommunication, kModule, "librccl"},
    {kPlumbing, kFile, "torch/_ops.py"},
    {kPlumbing, kFile, "torch/_library/"},
    {kPlumbing, kFile, "torch/_compile.py"},
    {kPlumbing, kFile, "torch/_dynamo/eval_frame.py"},
    {kPlumbing, kFile, "torch/_tensor.py"},
    {kPlumbing, kFile, "torch/autograd/"},
    {kPlumbing, kFile, "torch/nn/modules/module.py"},
    {kPlumbing, kFile, "torch/utils/_contextlib.py"},
    {kPlumbing, kFile, "sglang/srt/utils/custom_op.py"},
    {kPlumbing, kFile, "deepspeed/utils/nvtx.py"},
    {kPlumbing, kFile, "triton/runtime/"},
    {kPlumbing, kFile, "triton/backends/"},
    {kPlumbing, kFile, "contextlib.py"},
    {kPlumbing, kFile, "include/c++/"},
    {kPlumbing, kFunction, "pybind11::"},
    {kPlumbing, kFunction, "cudaLaunch"},
    {kPlumbing, kFunction, "__device_stub"},
    {kPlumbing, kFunction, "__wrapper__device_stub"},
    {kPlumbing, kModule, "libtorch"},
    {kPlumbing, kModule, "libc10"},
    {kPlumbing, kModule, "libcudart"},
    {kPlumbing, kModule, "libamdhip64"},
    {kPlumbing, kModule, "_ctypes"},
    {kPlumbing, kModule, "_cffi_backend"},
    {kPlumbing, kModule, "libffi"},
    {kPlumbing, kModule, "libstdc++"},
    {kPlumbing, kModule, "libpthread"},
    {kPlumbing, kModule, "libc.so"},
});

// Static NCCL and the host stubs of communication kernels are in the application's own files, and go by their names.
const Wrapper* wrapper_of(const Frame& frame) {
  static constexpr Wrapper kByName{kCommunication, kFunction, ""};
  const std::string file = "/" + frame.file;
  const std::string function = frame.is_python() ? "" : wire::qualified_name(frame.function);
  const std::string_view module = std::string_view(frame.module).substr(frame.module.rfind('/') + 1);
  const auto* found = std::ranges::find_if(kWrappers, [&](const Wrapper& wrapper) {
    if (wrapper.part == kFile) return file.find("/" + std::string(wrapper.text)) != std::string::npos;
    return (wrapper.part == kFunction ? function : module).starts_with(wrapper.text);
  });
  if (found != kWrappers.end()) return found;
  const bool is_nccl_call = std::ranges::any_of(wire::kApis, [&](const wire::ApiInfo& api) {
    return function.ends_with(api.symbol) && function.size() <= api.symbol.size() + 1;
  });
  return is_nccl_call || (!function.empty() && wire::find_comm_kernel(function) != nullptr) ? &kByName : nullptr;
}

}  // namespace

const Frame* site_of(std::span<const Frame* const> frames) {
  // Under Python, a native frame with no line is a binding that says less than the line which called it.
  const bool has_python = std::ranges::any_of(frames, &Frame::is_python);
  const Frame* outermost_wrapper = nullptr;
  const Frame* nearest = nullptr;
  for (const Frame* frame : frames) {
    const Wrapper* wrapper = wrapper_of(*frame);
    if (wrapper != nullptr && wrapper->kind == kCommunication) {
      outermost_wrapper = frame;
      // A library's unnamed insides are not the caller.
      if (nearest != nullptr && !nearest->is_python() && nearest->module == frame->module) nearest = nullptr;
    }
    if (wrapper != nullptr || nearest != nullptr || (has_python && frame->line == 0) || frame->function == "_start")
      continue;
    nearest = frame;
    if (frame->is_python()) break;
  }
  if (nearest != nullptr || outermost_wrapper != nullptr) return nearest != nullptr ? nearest : outermost_wrapper;
  return frames.empty() ? nullptr : frames[0];
}

}  // namespace gputap::model
