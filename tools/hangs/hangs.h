// Why a job hangs or lags. The cost goes by the number of ranks, and not by how long the job has run.
#pragma once

#include <vector>

#include "tools/analysis/finding.h"
#include "tools/model/trace.h"

namespace gputap::hangs {

class Scene;

// Causes come before their effects.
std::vector<analysis::Finding> find_hangs(const Scene& scene);
// For each run.
std::vector<analysis::Finding> find_hangs(const model::Trace& trace);

}  // namespace gputap::hangs
