// The rank that the others keep waiting for. It is the one that waits least itself, so no two clocks are compared.
#pragma once

#include <optional>

#include "tools/analysis/waits.h"
#include "tools/hangs/words.h"

namespace gputap::hangs {

std::optional<analysis::Finding> find_straggler(const Scene& scene);

// For a profiler's files, which have no standings.
std::optional<analysis::Finding> find_straggler(const analysis::Waits& waits, size_t processes);

}  // namespace gputap::hangs
