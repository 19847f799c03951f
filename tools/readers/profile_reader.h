// Reads PyTorch profiler files into the model.
#pragma once

#include <filesystem>
#include <vector>

#include "tools/model/trace.h"

namespace gputap::readers {

// Each is a file or a directory of them. Throws store::TraceError, with the cause.
model::Trace read_profiles(const std::vector<std::filesystem::path>& paths);

}  // namespace gputap::readers
