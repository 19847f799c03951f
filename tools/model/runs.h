#pragma once

#include <algorithm>
#include <vector>

#include "tools/model/process.h"

namespace gputap::model {

// Processes whose lives overlap, directly or through others, form one run. Runs are numbered from 1, oldest first.
inline void number_runs(std::vector<Process*> processes) {
  std::ranges::sort(processes, {}, &Process::start_ns);
  int run = 0;
  int64_t run_end = INT64_MIN;
  for (Process* process : processes) {
    if (run == 0 || process->start_ns > run_end) ++run;
    process->run = run;
    run_end = std::max(run_end, process->status == Status::running ? INT64_MAX : process->until_ns);
  }
}

}  // namespace gputap::model
