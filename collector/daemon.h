// The resident collector: finds rings, gives each a session, and keeps the state files.
#pragma once

#include <filesystem>
#include <string>

namespace gputap::collector {

struct DaemonOptions {
  std::string scope;
  std::filesystem::path metrics_directory;  // in place of those that the processes name
  bool leaves_when_idle = false;            // else it stays until signalled
  bool stays_for_stdin = false;             // not idle while stdin is open
};

// Returns false if some ring could not be stored.
bool run_daemon(const DaemonOptions& options);

}  // namespace gputap::collector
