// Reads trace directories into the model.
#pragma once

#include <filesystem>
#include <vector>

#include "tools/model/trace.h"

namespace gputap::readers {

// Throws store::TraceError, with the cause, if one is missing, foreign or too new.
model::Trace read_traces(const std::vector<std::filesystem::path>& directories);

}  // namespace gputap::readers
