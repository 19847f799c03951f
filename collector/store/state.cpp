#include "collector/store/state.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "collector/store/directory.h"
#include "collector/store/file.h"
#include "collector/store/json.h"
#include "shim/wire/out_pattern.h"
#include "shim/wire/rendezvous.h"

namespace gputap::store {
namespace {

constexpr std::string_view kStateSuffix = ".state";

ProcessState parse_process(const rapidjson::Value& entry) {
  ProcessState process;
  process.folder = text_in(entry, "folder");
  process.ring = text_in(entry, "ring");
  process.error = text_in(entry, "error");
  for (const auto& call : array_in(entry, "calls")) {
    process.calls.push_back({number_in(call, "tid"), std::string(text_in(call, "call")), number_in(call, "since_ns")});
  }
  for (const auto& comm : array_in(entry, "comms")) {
    const auto count = [&](const char* key) { return static_cast<uint64_t>(number_in(comm, key)); };
    process.comms.push_back({number_in(comm, "number"), count("collectives"), count("sends"), count("recvs")});
  }
  return process;
}

}  // namespace

std::string this_place() {
  struct stat shm {};
  stat(wire::kShmDirectory, &shm);
  return fmt::format("{}:{}", wire::host_name(), shm.st_dev);
}

std::filesystem::path state_path(const std::filesystem::path& trace, uint64_t collector_id) {
  return trace / fmt::format("{}.{:016x}{}", safe_file_name(wire::host_name()), collector_id, kStateSuffix);
}

void write_state(const std::filesystem::path& path, const CollectorState& state) {
  JsonWriter json;
  json.object([&] {
    json.fields("schema", 1, "place", state.place, "pid", state.pid, "heartbeat_ns", state.heartbeat_ns);
    json.key("processes").objects(state.processes, [&](const ProcessState& process) {
      json.fields("folder", process.folder, "ring", process.ring, "error", process.error);
      json.key("calls").objects(process.calls, [&](const OpenCall& call) {
        json.fields("tid", call.tid, "call", call.call, "since_ns", call.since_ns);
      });
      json.key("comms").objects(process.comms, [&](const CommPosition& comm) {
        json.fields("number", comm.number, "collectives", comm.collectives, "sends", comm.sends, "recvs", comm.recvs);
      });
    });
  });
  json.end_line();
  replace_file(path, json.text());
}

std::vector<CollectorState> read_states(const std::filesystem::path& trace) {
  std::vector<CollectorState> states;
  for (const std::filesystem::path& path : list_directory(trace)) {
    const std::unique_ptr file = path.extension() == kStateSuffix ? read_json(path) : nullptr;
    if (!file) continue;
    CollectorState& state = states.emplace_back();
    state.place = text_in(*file, "place");
    state.pid = number_in(*file, "pid");
    state.heartbeat_ns = number_in(*file, "heartbeat_ns");
    for (const auto& entry : array_in(*file, "processes")) state.processes.push_back(parse_process(entry));
  }
  return states;
}

}  // namespace gputap::store
