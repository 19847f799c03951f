// Using the other parts of gputap.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace gputap::commands {

// These throw if it is missing.
std::filesystem::path shim_path();
std::filesystem::path scripts_path();

// Changes to this process's environment, for a command or a shell.
using Variables = std::map<std::string, std::string>;

// Each extends a list once, at its end. They throw for a path that the list cannot hold.
void add_folder(Variables& variables, const std::string& list, const std::filesystem::path& folder);
void preload_shim(Variables& variables);

enum class CollectorUse {
  foreground,  // shares stderr and the terminal's signals
  detached,    // shares nothing but the stdin that it is given
};

// Throws if it cannot be started.
pid_t spawn_collector(std::vector<std::string> arguments, CollectorUse use, int stdin_fd = -1);

// Gets what this host's rings hold for a trace onto the disk, so that reading it straight after a job is complete.
// Failing that, says why on stderr: the trace can still be read.
void collect_rings(const std::filesystem::path& trace);

}  // namespace gputap::commands
