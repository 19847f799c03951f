// Who was traced.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gputap::model {

// One rank's end of a communicator.
struct Comm {
  std::string id;            // equal on all its ranks
  std::string_view made_by;  // empty if the shim did not see it made
  std::optional<int64_t> rank;
  std::optional<int64_t> nranks;
  std::optional<int64_t> device;
  std::optional<int64_t> nccl_version;
};

struct Kernel {
  std::string name;  // demangled
  bool is_nccl = false;
};

enum class Status {
  ended,
  running,
  cut,  // its end was never stored, and no collector is known to hold its ring
};

constexpr std::string_view name_of(Status status) {
  return status == Status::ended ? "ended" : status == Status::running ? "running" : "cut";
}

struct Process {
  std::string host;
  int64_t pid = 0;
  int64_t parent_pid = 0;
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  int64_t start_ns = 0;
  int64_t until_ns = 0;  // the last time that it is known to have been alive
  Status status = Status::cut;
  std::string store_error;  // why its collector is not storing records
  int run = 0;              // from 1
  std::optional<int64_t> global_rank;
  std::map<int64_t, Comm> comms;                 // by number
  std::unordered_map<uint64_t, Kernel> kernels;  // by id
};

}  // namespace gputap::model
