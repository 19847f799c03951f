#pragma once

#include <algorithm>
#include <vector>

#include "tools/model/process.h"

namespace gputap::model {

// Hosts' clocks may differ by this much, once their known leads are taken off.
constexpr int64_t kClockDoubtNs = 2'000'000'000;

// Processes whose lives overlap, directly or through others, form one run. Runs are numbered from 1, oldest first.
inline void number_runs(const std::vector<Process*>& processes) {
  std::vector<std::pair<int64_t, Process*>> by_start;
  by_start.reserve(processes.size());
  for (Process* process : processes) by_start.emplace_back(process->start_ns - process->clock_lead_ns, process);
  std::ranges::sort(by_start, {}, [](const auto& entry) { return entry.first; });
  int run = 0;
  int64_t run_end = INT64_MIN;
  for (const auto& [start_ns, process] : by_start) {
    if (run == 0 || start_ns > run_end) ++run;
    process->run = run;
    run_end =
        std::max(run_end, process->status == Status::running ? INT64_MAX : process->until_ns - process->clock_lead_ns);
  }
}

}  // namespace gputap::model
