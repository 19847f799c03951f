// Processes that have ended their work, or begun to tear down, and stay.
#pragma once

#include <vector>

#include "tools/hangs/words.h"

namespace gputap::hangs {

// Leaves out the processes that `findings` already accounts for.
void find_exit_hangs(const Scene& scene, std::vector<analysis::Finding>& findings);

}  // namespace gputap::hangs
