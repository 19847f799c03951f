// File operations whose errors name the file and the cause. All throw TraceError.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gputap::store {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// "cannot <action> <path>: <errno's text>"
[[noreturn]] void fail_on(std::string_view action, const std::filesystem::path& path, int error = errno);

// Nothing if the file does not exist.
std::optional<std::string> read_file(const std::filesystem::path& path, uint64_t limit);
void write_all(const Descriptor& file, const std::filesystem::path& path, std::string_view bytes);
// Readers see the old contents or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

void make_directories(const std::filesystem::path& path);
// Sorted; empty if the directory does not exist.
std::vector<std::filesystem::path> list_directory(const std::filesystem::path& path);

}  // namespace gputap::store
