#pragma once

#include <string>
#include <vector>

namespace gputap::collector {

// A command line with what looks like a secret replaced by ***, since traces get passed around.
std::vector<std::string> mask_secrets(std::vector<std::string> arguments);

}  // namespace gputap::collector
