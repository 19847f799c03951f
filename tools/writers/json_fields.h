// The fields that the JSON report and the JSONL export share.
#pragma once

#include "collector/store/json.h"
#include "tools/model/names.h"

namespace gputap::writers {

using store::JsonWriter;

inline std::optional<std::string_view> comm_id(const model::Comm* comm) {
  return comm != nullptr ? std::optional<std::string_view>(comm->id) : std::nullopt;
}

inline void write_counts(JsonWriter& json, const store::Counts& counts) {
  json.fields("launches", counts[wire::kLaunches], "ops", counts[wire::kOps], "other", counts[wire::kOthers]);
}

// Apart from its host and pid.
inline void write_process(JsonWriter& json, const model::Process& process) {
  json.fields("run", process.run, "global_rank", process.global_rank, "status", name_of(process.status), "parent_pid",
              process.parent_pid, "start_ns", process.start_ns, "until_ns", process.until_ns);
  json.key("command").values(process.command);
  json.key("environment").object([&] {
    for (const auto& [name, value] : process.environment) json.fields(name, value);
  });
  json.key("comms").objects(process.comms, [&](const auto& entry) {
    const model::Comm& comm = entry.second;
    json.fields("comm", comm.id, "rank", comm.rank, "nranks", comm.nranks, "device", comm.device, "made_by",
                comm.made_by.empty() ? std::nullopt : std::optional(comm.made_by), "nccl_version",
                model::version_name(comm.nccl_version));
  });
}

}  // namespace gputap::writers
