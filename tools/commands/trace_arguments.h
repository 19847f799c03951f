// What every command that reads traces takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/commands/command.h"
#include "tools/model/trace.h"

namespace gputap::commands {

class TraceArguments {
 public:
  void add_to(CLI::App& command);
  [[nodiscard]] model::Trace open() const;

 private:
  std::vector<std::string> paths_;
  std::optional<int> run_;
};

}  // namespace gputap::commands
