// What every command that reads traces takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/commands/command.h"
#include "tools/model/window.h"

namespace gputap::commands {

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
