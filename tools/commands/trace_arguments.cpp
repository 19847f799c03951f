#include "tools/commands/trace_arguments.h"

#include <fmt/core.h>

#include "collector/store/directory.h"
#include "collector/store/rings.h"
#include "tools/commands/installation.h"
#include "tools/readers/trace_reader.h"

namespace gputap::commands {
namespace {

namespace fs = std::filesystem;

// A job's directory has no marker until a collector has served it.
bool is_trace(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable) &&
         (fs::exists(path / store::kMarkerName, unreadable) ||
          (fs::is_empty(path, unreadable) && !store::list_rings(store::scope_of_trace(path)).empty()));
}

fs::path newest_trace_here() {
  if (is_trace(".")) return ".";
  std::vector<fs::path> traces = store::list_directory(".");
  std::erase_if(traces, std::not_fn(is_trace));
  if (traces.empty()) {
    throw store::TraceError(
        "there is no trace in the current directory; name one, or make one with `gputap run -- CMD`");
  }
  return std::ranges::max(traces, {}, [](const fs::path& path) { return std::pair(fs::last_write_time(path), path); })
      .filename();
}

}  // namespace

void TraceArguments::add_to(CLI::App& command) {
  command.add_option("TRACE", paths_, "Trace directories (default: the newest in the current directory)")
      ->type_name("");
  command.add_option("--run", run_, "Only this run; a restart or requeue adds one, and they count from 1")
      ->type_name("N");
}

model::Trace TraceArguments::open() const {
  std::vector<fs::path> directories(paths_.begin(), paths_.end());
  if (directories.empty()) directories.push_back(newest_trace_here());
  for (const fs::path& directory : directories) collect_rings(directory);
  model::Trace trace = readers::read_traces(directories);
  if (run_) {
    const int runs = trace.processes.empty() ? 0 : trace.processes.back()->run;
    if (*run_ < 1 || *run_ > runs) {
      throw store::TraceError(
          fmt::format("there is no run {}: runs count from 1, and {} has {}", *run_, trace.name, runs));
    }
    std::erase_if(trace.processes, [&](const auto& process) { return process->run != run_; });
  }
  return trace;
}

}  // namespace gputap::commands
