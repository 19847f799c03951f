// A collector's state file: a heartbeat, and where each of its processes stands right now.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace gputap::store {

struct OpenCall {
  int64_t tid;
  std::string call;
  int64_t since_ns;
};

struct CommPosition {
  int64_t number;
  uint64_t collectives;
  uint64_t sends;
  uint64_t recvs;
};

struct ProcessState {
  std::string folder;
  std::string ring;   // its file in /dev/shm; empty once something has unlinked that
  std::string error;  // why records are not being stored
  std::vector<OpenCall> calls;
  std::vector<CommPosition> comms;
};

struct CollectorState {
  std::string place;  // see this_place()
  int64_t pid = 0;
  int64_t heartbeat_ns = 0;
  std::vector<ProcessState> processes;
};

// Equal for programs that see the same /dev/shm.
std::string this_place();

std::filesystem::path state_path(const std::filesystem::path& trace, uint64_t collector_id);
void write_state(const std::filesystem::path& path, const CollectorState& state);
std::vector<CollectorState> read_states(const std::filesystem::path& trace);

}  // namespace gputap::store
