// Buffers that the simulated driver can recognise in a kernel's arguments.
//
// A test gives each operation its own. The launch log then says which operations each kernel was really handed, with
// no model of how NCCL groups them. Like a GPU's, these addresses cannot be read from the host.
#pragma once

#include <cstdint>
#include <optional>

namespace sim {

constexpr uint64_t kFirstMark = 0x1357'0000'0000'0000;
constexpr uint64_t kMarkBytes = uint64_t{1} << 32;
constexpr uint64_t kMarks = 1U << 16;

constexpr uint64_t marked_buffer(uint64_t mark) { return kFirstMark + mark * kMarkBytes; }

constexpr std::optional<uint64_t> mark_of(uint64_t address) {
  const uint64_t mark = (address - kFirstMark) / kMarkBytes;
  return mark < kMarks ? std::optional(mark) : std::nullopt;
}

}  // namespace sim
