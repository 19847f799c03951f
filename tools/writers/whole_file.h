// A file that appears only when it is whole, and is gzipped if its name says so.
#pragma once

#include <memory>
#include <string>

#include "collector/store/file.h"

namespace gputap::writers {

// Only one may exist at a time. Throws store::TraceError.
class WholeFile {
 public:
  // "-" is stdout. That, a pipe or a device is written as the text comes.
  explicit WholeFile(const std::string& path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  void write(std::string_view text) { put(text, false); }
  void finish();

 private:
  struct Deflater;

  void put(std::string_view text, bool is_last);

  std::string name_;
  std::filesystem::path target_;
  std::string draft_;  // empty if there is none
  store::Descriptor file_;
  std::unique_ptr<Deflater> deflater_;
};

}  // namespace gputap::writers
