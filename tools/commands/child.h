// Runs a command as if gputap were not between it and its caller.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gputap::commands {

// Passes on stdin and signals, and returns the command's wait status. As in a shell, one that is not found exits
// with 127, and one that cannot be executed with 126. Calls `meanwhile` a few times a second.
int run_child(std::vector<std::string> command, const std::map<std::string, std::string>& variables,
              const std::function<void()>& meanwhile = nullptr);

// The exit status to return. If the command was killed, this dies of the same signal instead.
int end_like(int wait_status);

}  // namespace gputap::commands
