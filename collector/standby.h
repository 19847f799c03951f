// Slurm kills a step's collector with the step. So each step keeps its own, which stands by while another one serves.
#pragma once

#include <string>

#include "collector/daemon.h"

namespace gputap::collector {

// As run_daemon. Returns at once if the step has a collector already.
bool run_for_step(const DaemonOptions& options, const std::string& step);

}  // namespace gputap::collector
