// What every command that reads traces takes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/commands/command.h"
#include "tools/model/window.h"

namespace gputap::commands {

// After storing what this host's rings hold for them.
model::Trace open_own_traces(const std::vector<std::filesystem::path>& directories);

class TraceArguments {
 public:
  void add_to(CLI::App& command);
  [[nodiscard]] model::Trace open() const;

 private:
  std::vector<std::string> paths_;
  std::optional<int> run_;
  model::Window window_;
};

}  // namespace gputap::commands
