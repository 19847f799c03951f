#pragma once

#include <string>

#include "tools/analysis/summary.h"

namespace gputap::writers {

std::string report_json(const model::Trace& trace, const analysis::Summary& summary);

}  // namespace gputap::writers
