#include "tools/analysis/summary.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "tools/model/names.h"

namespace gputap::analysis {
namespace {

void add(Totals& total, const Totals& more) {
  total.calls += more.calls;
  total.calls_without_kernel += more.calls_without_kernel;
  total.kernels += more.kernels;
  total.bytes += more.bytes;
}

template <class Map, class Weight>
auto largest_first(Map&& rows_by_key, Weight weight) {
  std::vector<typename std::remove_cvref_t<Map>::mapped_type> rows;
  rows.reserve(rows_by_key.size());
  for (auto& entry : rows_by_key) rows.push_back(std::move(entry.second));
  std::ranges::stable_sort(rows, std::greater<>(), weight);
  return rows;
}

class Summariser {
 public:
  void add_process(const model::TracedProcess& process) {
    summary_.processes.emplace_back().process = &process;
    process.read([this](const model::Event& event) { std::visit(*this, event); });
    for (const auto& [kernel, launches] : std::exchange(launches_of_kernel_, {})) {
      const std::optional name = kernel != nullptr ? std::optional(kernel->name) : std::nullopt;
      kernels_.try_emplace(name, KernelRow{name}).first->second.launches += launches;
    }
  }

  Summary finish() {
    const auto by_traffic = [](const Totals& row) { return std::tuple(row.bytes, row.calls, row.kernels); };
    std::map<std::string, CollectiveRow> collectives;
    for (const auto& [key, row] : sizes_)
      add(collectives.try_emplace(row.op, CollectiveRow{{}, row.op}).first->second, row);
    summary_.collectives = largest_first(collectives, by_traffic);
    summary_.sizes = largest_first(sizes_, by_traffic);
    summary_.kernels = largest_first(kernels_, &KernelRow::launches);
    return std::move(summary_);
  }

  void operator()(const model::Operation& operation) {
    summary_.dropped_ops += operation.dropped ? 1 : 0;
    if (!operation.ran()) return;
    ++summary_.processes.back().ops;
    const std::optional<uint64_t> bytes = model::bytes_of(operation);
    SizeRow& row = operation.bundle ? row_of(*operation.bundle)
                                    : row_of({std::string(operation.api->role_name), bytes, operation.comm});
    add(row, {.calls = 1, .calls_without_kernel = operation.kernels == 0 ? 1U : 0U, .bytes = bytes.value_or(0)});
  }

  void operator()(const model::Launch& launch) {
    if (!launch.ran()) {
      ++(launch.result == 0 ? summary_.captured_launches : summary_.failed_launches);
      return;
    }
    ++summary_.launches;
    ++summary_.processes.back().launches;
    ++launches_of_kernel_[launch.kernel];
    if (launch.bundle) {
      ++(launch.tag == model::Tag::exact ? summary_.exact : summary_.candidates);
      ++row_of(*launch.bundle).kernels;
    } else if (launch.kernel != nullptr && launch.kernel->is_nccl) {
      ++summary_.untagged;
      ++row_of({std::string(model::kUnknown), std::nullopt, nullptr}).kernels;
    }
  }

  void operator()(const model::Call& call) {
    if (call.api->role == wire::Role::graph_launch && call.result == 0 && !call.captured) ++summary_.graph_launches;
  }

  void operator()(const model::Unfinished& call) { summary_.processes.back().unfinished.push_back(call); }

  void operator()(const model::Loss& loss) {
    for (store::Counts* counts :
         {&summary_.lost, &summary_.lost_by_cause[loss.cause], &summary_.processes.back().lost}) {
      store::add(*counts, loss.counts);
    }
  }

 private:
  SizeRow& row_of(const model::Bundle& bundle) {
    const std::string_view comm = bundle.comm != nullptr ? std::string_view(bundle.comm->id) : "";
    const auto [entry, is_new] = sizes_.try_emplace({bundle.size, bundle.name, comm});
    if (is_new) entry->second = {{{}, bundle.name}, bundle.size, bundle.comm};
    return entry->second;
  }

  Summary summary_;
  std::map<std::tuple<std::optional<uint64_t>, std::string, std::string_view>, SizeRow> sizes_;
  std::map<std::optional<std::string>, KernelRow> kernels_;
  std::unordered_map<const model::Kernel*, uint64_t> launches_of_kernel_;
};

}  // namespace

Summary summarise(const model::Trace& trace) {
  Summariser summariser;
  for (const auto& process : trace.processes) summariser.add_process(*process);
  return summariser.finish();
}

}  // namespace gputap::analysis
