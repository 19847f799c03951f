// Where a command's result goes.
#pragma once

#include <fcntl.h>

#include <string>
#include <string_view>

#include "collector/store/file.h"

namespace gputap::writers {

// Unbuffered. Throws store::TraceError if it cannot be written, so a full disk is never taken for success.
class Output {
 public:
  // An empty path, or "-", is stdout.
  explicit Output(const std::string& path = "") : name_(is_stdout(path) ? "standard output" : path) {
    file_ = store::Descriptor(is_stdout(path) ? dup(STDOUT_FILENO)
                                              : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file_) store::fail_on("write", name_);
  }

  void write(std::string_view bytes) const { store::write_all(file_, name_, bytes); }

 private:
  static bool is_stdout(const std::string& path) { return path.empty() || path == "-"; }

  std::string name_;
  store::Descriptor file_;
};

}  // namespace gputap::writers
