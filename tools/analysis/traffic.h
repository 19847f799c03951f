// How one operation or one communication kernel counts, in every table.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tools/model/names.h"

namespace gputap::analysis {

struct Totals {
  uint64_t calls = 0;
  uint64_t calls_without_kernel = 0;
  uint64_t kernels = 0;
  std::optional<uint64_t> bytes;  // only NCCL's calls say how much they move

  void add(const Totals& more, uint64_t times = 1) {
    calls += more.calls * times;
    calls_without_kernel += more.calls_without_kernel * times;
    kernels += more.kernels * times;
    if (more.bytes) bytes = bytes.value_or(0) + *more.bytes * times;
  }
};

// Valid as long as the event that it came from.
struct Traffic {
  std::string_view op;
  std::string_view library = model::kNccl;
  std::string_view hint;         // what an unknown NCCL kernel's name suggests
  std::optional<uint64_t> size;  // of each call, if they are equal
  const model::Comm* comm = nullptr;
  const model::Kernel* kernel = nullptr;
  const model::Stack* stack = nullptr;
  std::string_view site_op;  // what was called there, which in a fused group is only a part of `op`
  Totals totals;
};

inline Traffic traffic_of(const model::Operation& operation) {
  const std::optional<uint64_t> bytes = model::bytes_of(operation);
  const Totals totals{.calls = 1, .calls_without_kernel = operation.kernels == 0 ? 1U : 0U, .bytes = bytes};
  const model::Bundle* bundle = operation.bundle.get();
  const std::string_view op = operation.api->role_name;
  if (bundle == nullptr) return {op, model::kNccl, "", bytes, operation.comm, nullptr, operation.stack, op, totals};
  return {bundle->name, model::kNccl, "", bundle->size, bundle->comm, bundle->kernel, operation.stack, op, totals};
}

// For a launch that communicates. One that carries several calls goes with the first one's site.
inline Traffic traffic_of(const model::Launch& launch) {
  if (const model::Bundle* bundle = launch.bundle.get()) {
    return {bundle->name,
            model::kNccl,
            "",
            bundle->size,
            bundle->comm,
            launch.kernel,
            launch.ops[0]->stack,
            launch.ops[0]->api->role_name,
            {.kernels = 1}};
  }
  const model::Kernel& kernel = *launch.kernel;
  const bool is_nccl = kernel.library == model::kNccl;
  return {.op = is_nccl ? model::kUnknown : kernel.op,
          .library = kernel.library,
          .hint = is_nccl ? kernel.op : "",
          .kernel = &kernel,
          .stack = launch.stack,
          .site_op = is_nccl ? model::kUnknown : kernel.op,
          .totals = {.calls = kernel.is_call ? 1U : 0U, .kernels = 1}};
}

template <class Visit>
void visit_traffic(const model::Graph& graph, Visit visit) {
  for (const model::Graph::Collective& collective : graph.ops) visit(traffic_of(*collective.operation), 1);
  for (const auto& [launch, count] : graph.kernels) {
    if (launch->communicates()) visit(traffic_of(*launch), count);
  }
}

}  // namespace gputap::analysis
