// Reads one process's folder as it was when the reader was made.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "collector/store/record.h"

namespace gputap::store {

class ProcessReader {
 public:
  // Reads the definitions and block headers. Throws TraceError.
  explicit ProcessReader(std::filesystem::path folder);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const Definitions& definitions() const { return definitions_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  [[nodiscard]] int64_t until_ns() const { return until_ns_; }

  // In the order in which the calls published them. Blocks that are missing or damaged come as losses.
  void read(const std::function<void(const Record&)>& visit) const;

 private:
  std::filesystem::path folder_;
  std::map<uint64_t, uint64_t> segments_;
  Definitions definitions_;
  bool has_ended_ = false;
  int64_t until_ns_ = 0;
};

}  // namespace gputap::store
