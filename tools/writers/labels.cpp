#include "tools/writers/labels.h"

#include "tools/model/frame_text.h"
#include "tools/text/text.h"

namespace gputap::writers {

std::string_view short_uuid(std::string_view uuid) { return uuid.substr(0, uuid.find('-', 4)); }

std::string rank_label(const model::Process& process) {
  return process.global_rank ? fmt::format("rank {}", *process.global_rank) : fmt::format("pid {}", process.pid);
}

std::string label_of(std::string_view op, std::string_view library, std::string_view hint) {
  std::string aside(library != model::kNccl ? library : "");
  if (!hint.empty()) aside.append(aside.empty() ? "" : ", ").append(hint).append("?");
  return aside.empty() ? std::string(op) : fmt::format("{} ({})", op, aside);
}

std::string label_of(const model::Operation& operation) {
  std::string label = label_of(operation.api->role_name, operation.library);
  if (const std::optional<uint64_t> bytes = model::bytes_of(operation)) label.append(" ").append(human_bytes(*bytes));
  if (const auto dtype = model::dtype_name(operation.dtype)) label.append(" ").append(*dtype);
  return label;
}

std::string label_of(const model::Launch& launch) {
  if (launch.ops.empty()) {
    const model::Kernel& kernel = *launch.kernel;
    return kernel.is_op_a_hint ? model::brief_name(kernel.name) : label_of(kernel.op, kernel.library);
  }
  const std::string_view doubt = launch.tag == model::Tag::exact ? "" : "?";
  if (launch.ops.size() == 1) return label_of(*launch.ops[0]).append(doubt);
  uint64_t bytes = 0;
  for (const auto& operation : launch.ops) bytes += model::bytes_of(*operation).value_or(0);
  return fmt::format("{} {} in {} calls{}", launch.bundle->name, human_bytes(bytes), launch.ops.size(), doubt);
}

std::string site_label(const model::Stack* stack) {
  return stack != nullptr && stack->site != nullptr ? model::frame_text(*stack->site, true, false) : "";
}

}  // namespace gputap::writers
