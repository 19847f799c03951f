// Reads trace directories into the model.
#pragma once

#include <filesystem>
#include <vector>

#include "tools/model/trace.h"

namespace gputap::readers {

enum class Depth {
  whole,
  as_needed,  // in a large trace, only a process with a fault is read whole, and the rest are skimmed
  standings,  // all are skimmed
};

// Throws store::TraceError, with the cause, if one is missing, foreign or too new.
model::Trace read_traces(const std::vector<std::filesystem::path>& directories, Depth depth = Depth::whole);

}  // namespace gputap::readers
