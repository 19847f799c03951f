#include "tools/readers/trace_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <tuple>

#include "collector/store/directory.h"
#include "collector/store/process_reader.h"
#include "collector/store/rings.h"
#include "collector/store/state.h"
#include "shim/wire/clock.h"
#include "shim/wire/ring.h"
#include "tools/model/joiner.h"
#include "tools/model/names.h"
#include "tools/model/runs.h"
#include "tools/model/sites.h"
#include "tools/readers/comm_ids.h"
#include "tools/readers/untraced.h"

namespace gputap::readers {
namespace {

namespace fs = std::filesystem;

// A shared file system may show another host's file this late.
constexpr int64_t kFreshHeartbeatNs = 90 * wire::kNsPerSecond;

struct Liveness {
  std::set<std::string> local_rings;
  std::vector<store::CollectorState> states;
};

std::optional<int64_t> if_known(int64_t value) { return value >= 0 ? std::optional(value) : std::nullopt; }

void set_status(model::Process& process, const store::ProcessReader& reader, const Liveness& liveness) {
  if (reader.has_ended()) {
    process.status = model::Status::ended;
    return;
  }
  const std::string ring_ending = wire::hex(reader.definitions().process->ring_id).append(wire::kRingSuffix);
  bool is_held =
      std::ranges::any_of(liveness.local_rings, [&](const auto& ring) { return ring.ends_with(ring_ending); });
  for (const store::CollectorState& state : liveness.states) {
    const auto entry =
        std::ranges::find(state.processes, reader.folder().filename().native(), &store::ProcessState::folder);
    if (entry == state.processes.end()) continue;
    process.until_ns = std::max(process.until_ns, state.heartbeat_ns);
    if (state.heartbeat_ns < wire::clock_ns(CLOCK_REALTIME) - kFreshHeartbeatNs) continue;
    process.store_error = entry->error;
    // A ring that should be visible from here, and is not, has gone with its collector.
    is_held = is_held || state.place != store::this_place() || entry->ring.empty();
  }
  process.status = is_held ? model::Status::running : model::Status::cut;
}

std::optional<int64_t> global_rank_of(const model::Process& process) {
  if (const auto variable = process.environment.find("RANK"); variable != process.environment.end()) {
    const std::string& text = variable->second;
    int64_t rank = -1;
    if (std::from_chars(text.data(), text.data() + text.size(), rank).ptr == text.data() + text.size() && rank >= 0) {
      return rank;
    }
  }
  const model::Comm* widest = nullptr;
  for (const auto& [number, comm] : process.comms) {
    if (comm.rank && (widest == nullptr || comm.nranks > widest->nranks)) widest = &comm;
  }
  return widest != nullptr ? widest->rank : std::nullopt;
}

void describe_stacks(model::Process& process, const store::Definitions& definitions) {
  for (const auto& [id, frame] : definitions.frames) {
    process.frames[id] = {model::demangle(frame.function), frame.file, frame.line, frame.module, frame.offset};
  }
  for (const auto& [id, stored] : definitions.stacks) {
    model::Stack& stack = process.stacks[id];
    stack.note = stored.note;
    stack.identity = wire::hash_bytes(stored.frames.data(), stored.frames.size() * sizeof(uint64_t));
    for (const uint64_t frame : stored.frames) stack.frames.push_back(&process.frames[frame]);
    stack.site = model::site_of(stack.frames);
  }
}

void describe(model::Process& process, const store::Definitions& definitions, const CommIds& comm_ids) {
  const store::ProcessInfo& info = *definitions.process;
  process.host = info.host;
  process.pid = info.pid;
  process.parent_pid = info.parent_pid;
  process.command = info.command;
  process.neighbours = info.neighbours;
  process.traits = info.traits;
  process.timing = static_cast<wire::TimingMode>(std::min<uint64_t>(info.timing, wire::kTimingModes.size() - 1));
  process.fallback = static_cast<wire::Fallback>(definitions.fallback);
  for (const auto& [device, gpu] : definitions.gpus)
    process.gpus[device] = {gpu.uuid, (gpu.flags & wire::GpuSlot::kHasMps) != 0};
  process.start_ns = info.start_ns;
  for (const std::string& entry : info.environment) {
    const size_t equals = entry.find('=');
    process.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  for (const auto& [id, symbol] : definitions.kernels) {
    if (!symbol.empty()) process.kernels[id] = model::describe_kernel(symbol);
  }
  for (const auto& [number, comm] : definitions.comms) {
    const wire::ApiInfo* made_by = wire::find_api(static_cast<wire::Api>(comm.api));
    process.comms[number] = {wire::hex(comm_ids.id_of(comm.identity)),
                             made_by != nullptr ? made_by->symbol : "",
                             if_known(comm.rank),
                             if_known(comm.nranks),
                             if_known(comm.device),
                             if_known(comm.version)};
  }
  describe_stacks(process, definitions);
  process.graphs = &definitions.graphs;
  process.global_rank = global_rank_of(process);
}

// Adds the directory's processes that `readers` lacks, and what says whether they are alive.
void open_directory(const fs::path& directory, std::vector<std::shared_ptr<store::ProcessReader>>& readers,
                    Liveness& liveness, std::set<fs::path>& seen, model::Trace& trace) {
  store::check_trace(directory);
  // Before the segments, so that a process that ends in between is seen as ended and not as cut.
  for (std::string& ring : store::list_rings(store::scope_of_trace(directory)))
    liveness.local_rings.insert(std::move(ring));
  for (const fs::path& path : store::list_directory(directory)) {
    if (!store::is_state_file(path.native())) continue;
    if (std::optional state = store::read_state(path)) liveness.states.push_back(std::move(*state));
  }
  for (const fs::path& folder : store::list_process_folders(directory)) {
    if (!seen.insert(folder.filename()).second) continue;
    auto reader = std::make_shared<store::ProcessReader>(folder);
    if (reader->definitions().process) {
      readers.push_back(std::move(reader));
    } else {
      trace.unreadable.push_back(folder);
    }
  }
}

}  // namespace

model::Trace read_traces(const std::vector<fs::path>& directories) {
  model::Trace trace;
  std::vector<std::shared_ptr<store::ProcessReader>> readers;
  Liveness liveness;
  std::set<fs::path> seen;
  for (const fs::path& directory : directories) open_directory(directory, readers, liveness, seen, trace);
  trace.name = directories.size() == 1 ? directories[0].native() : fmt::format("{} traces", directories.size());

  CommIds comm_ids;
  for (const auto& reader : readers) {
    for (const auto& [number, comm] : reader->definitions().comms) comm_ids.learn(comm);
  }
  std::vector<model::Process*> processes;
  for (const auto& reader : readers) {
    model::TracedProcess& process = *trace.processes.emplace_back(std::make_unique<model::TracedProcess>());
    describe(process, reader->definitions(), comm_ids);
    process.until_ns = std::max(process.start_ns, reader->until_ns());
    set_status(process, *reader, liveness);
    process.read = [reader, &process](const model::EventSink& sink) {
      store::RecordCursor cursor(*reader);
      store::RecordCursor ahead(*reader);
      model::Joiner joiner(process, sink, [&] { return ahead.next(); });
      while (const store::Record* record = cursor.next()) joiner.add(*record);
      joiner.finish();
    };
    processes.push_back(&process);
  }
  model::number_runs(processes);
  for (const fs::path& directory : directories) {
    for (const store::GpuUsers& users : store::read_gpu_users(directory, trace.unreadable)) add_gpu_users(trace, users);
  }
  std::ranges::sort(trace.processes, {}, [](const auto& process) {
    return std::tuple(process->run, process->global_rank.value_or(INT64_MAX), process->host, process->pid);
  });
  return trace;
}

}  // namespace gputap::readers
