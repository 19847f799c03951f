#include "tools/analysis/steps.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/model/step_markers.h"

namespace gputap::analysis {
namespace {

struct Framework {
  std::string_view name;  // as in its command, or as a folder of its files
  std::string_view advice;
};

constexpr std::array kFrameworks = std::to_array<Framework>({
    {"sglang", "SGLang marks them with SGLANG_ENABLE_NVTX_SCHEDULER=1 and the nvtx package"},
    {"vllm",
     "vLLM marks them with --profiler-config.profiler=cuda, from a POST to /start_profile on; older releases also with "
     "VLLM_NVTX_SCOPES_FOR_PROFILING=1 and the nvtx package"},
    {"megatron",
     "Megatron marks no steps, but with --profile, --profile-step-start and --profile-step-end it opens a window for "
     "--within profiler"},
    {"torch", "In PyTorch, put `with torch.cuda.nvtx.range(\"step\"):` around each"},
});

bool uses(const model::Process& process, std::string_view framework) {
  const std::string folder = "/" + std::string(framework) + "/";
  const auto in_command = [&](const std::string& word) { return word.find(framework) != std::string::npos; };
  const auto in_file = [&](const auto& entry) { return entry.second.file.find(folder) != std::string::npos; };
  return std::ranges::any_of(process.command, in_command) || std::ranges::any_of(process.frames, in_file);
}

}  // namespace

StepFinder::StepFinder(const std::optional<std::string>& pattern) {
  if (pattern) {
    markers_.push_back({*pattern});
    return;
  }
  for (const std::string_view known : model::kKnownMarkers) markers_.push_back({std::string(known)});
}

void StepFinder::settle(int64_t until_ns) {
  for (Marker& marker : markers_) {
    for (auto& rows = marker.ended_rows; !rows.empty() && rows.front().gpu_end_ns <= until_ns; rows.pop_front()) {
      sort_rows(rows.front().collectives);
      marker.packed.add(rows.front());
    }
  }
}

void StepFinder::end_process() {
  for (Marker& marker : markers_) marker.ended_rows.splice(marker.ended_rows.end(), marker.open_rows);
  settle(INT64_MAX);
  const auto best = std::ranges::find(markers_, true, &Marker::has_matched);
  if (best != markers_.end()) steps_.take_all(best->packed);
  for (Marker& marker : markers_) marker = {std::move(marker.pattern)};
  open_count_ = 0;
}

void StepFinder::start(const model::RangeStart& range) {
  const auto encloses = [&](const Marker::Open& step) {
    return step.tid == range.tid && step.is_pushed && range.is_pushed;
  };
  for (Marker& marker : markers_) {
    if (model::range_matches(marker.pattern, range.name)) {
      // A step inside a step is part of it.
      if (std::ranges::any_of(marker.open, encloses)) return;
      marker.open_rows.push_back({{}, process_, range.name, range.time_ns});
      marker.open.push_back({range.number, range.tid, range.is_pushed, std::prev(marker.open_rows.end())});
      marker.has_matched = true;
      ++open_count_;
    }
    if (marker.has_matched) return;  // those after it can no longer win
  }
}

void StepFinder::end(const model::RangeEnd& range) {
  for (Marker& marker : markers_) {
    const auto open = std::ranges::find(marker.open, range.number, &Marker::Open::range);
    if (open == marker.open.end()) continue;
    StepRow& row = *open->row;
    row.end_ns = range.time_ns;
    row.is_missing_work = row.is_missing_work || range.is_cut;
    if (row.gpu_end_ns != 0) {
      // Untimed kernels may come before its first timed one, but not before the step before has ended.
      const int64_t before_ns = std::exchange(marker.gpu_ends_ns[open->tid], row.gpu_end_ns);
      row.gpu_start_ns = std::min(row.gpu_start_ns, std::max(row.start_ns, before_ns));
    }
    marker.ended_rows.splice(marker.ended_rows.end(), marker.open_rows, open->row);
    marker.open.erase(open);
    --open_count_;
  }
}

void StepFinder::note_loss() {
  for (Marker& marker : markers_) {
    for (StepRow& row : marker.open_rows) row.is_missing_work = true;
  }
}

StepRow* StepFinder::Marker::step_of(int64_t tid) {
  if (open.empty()) return nullptr;
  const auto own = std::ranges::find(open.rbegin(), open.rend(), tid, &Open::tid);
  return &*(own != open.rend() ? *own : open.back()).row;
}

std::string step_advice(const model::Trace& trace) {
  if (trace.is_of_profiler())
    return "Give torch.profiler a schedule and call its step(), or use record_function(\"step\")";
  for (const auto& [name, advice] : kFrameworks) {
    const auto uses_it = [framework = name](const auto& process) { return uses(*process, framework); };
    if (std::ranges::any_of(trace.processes, uses_it)) return std::string(advice);
  }
  return "Put an NVTX or roctx range named \"step\" around each";
}

}  // namespace gputap::analysis
