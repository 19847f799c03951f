// The text report's table of steps or, where none are marked, of graph replays.
#pragma once

#include <string>

#include "tools/analysis/summary.h"
#include "tools/writers/layout.h"

namespace gputap::writers {

std::string steps_text(const analysis::Summary& summary, const TextLayout& layout);

}  // namespace gputap::writers
