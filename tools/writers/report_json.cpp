#include "tools/writers/report_json.h"

#include "tools/writers/json_fields.h"

namespace gputap::writers {
namespace {

void write_collective(JsonWriter& json, const analysis::CollectiveRow& row) {
  json.fields("op", row.op, "library", "nccl", "calls", row.calls, "calls_without_kernel", row.calls_without_kernel,
              "kernels", row.kernels, "bytes", row.bytes, "gpu_us", nullptr);
}

void write_process_row(JsonWriter& json, const analysis::ProcessRow& row) {
  const model::Process& process = *row.process;
  json.fields("host", process.host, "pid", process.pid, "launches", row.launches, "ops", row.ops);
  json.key("lost").object([&] { write_counts(json, row.lost); });
  write_process(json, process);
  json.key("unfinished").objects(row.unfinished, [&](const model::Unfinished& call) {
    json.fields("tid", call.tid, "call", call.api->symbol, "time_ns", call.time_ns);
  });
  if (!process.store_error.empty()) json.fields("store_error", process.store_error);
}

}  // namespace

std::string report_json(const model::Trace& trace, const analysis::Summary& summary) {
  JsonWriter json;
  json.object([&] {
    json.fields("schema", 1, "launches", summary.launches, "comm_us", nullptr, "exposed_comm_us", nullptr);
    json.key("lost").object([&] { write_counts(json, summary.lost); });
    json.key("losses").objects(summary.lost_by_cause, [&](const auto& entry) {
      json.fields("cause", model::name_of(entry.first));
      write_counts(json, entry.second);
    });
    json.key("unreadable").values(trace.unreadable);
    json.key("tags").object(
        [&] { json.fields("exact", summary.exact, "candidates", summary.candidates, "none", summary.untagged); });
    json.key("not_counted").object([&] {
      json.fields("captured_launches", summary.captured_launches, "failed_launches", summary.failed_launches,
                  "dropped_ops", summary.dropped_ops, "graph_launches", summary.graph_launches);
    });
    json.key("collectives").objects(summary.collectives, [&](const auto& row) { write_collective(json, row); });
    json.key("collective_sizes").objects(summary.sizes, [&](const analysis::SizeRow& row) {
      write_collective(json, row);
      json.fields("size", row.size, "comm", comm_id(row.comm), "nranks",
                  row.comm != nullptr ? row.comm->nranks : std::nullopt);
    });
    json.key("kernels").objects(summary.kernels, [&](const analysis::KernelRow& row) {
      json.fields("kernel", row.name, "launches", row.launches);
    });
    json.key("processes").objects(summary.processes, [&](const auto& row) { write_process_row(json, row); });
    // The schema has these two, and nothing yet marks steps or makes findings.
    for (const char* list : {"steps", "findings"}) json.key(list).values(std::array<int, 0>());
  });
  json.end_line();
  return std::string(json.text());
}

}  // namespace gputap::writers
