// Buffers that the simulated driver can recognise in a kernel's arguments.
//
// A test gives each operation its own. The launch log then says which operations each kernel was really handed, with
// no model of how NCCL groups them. Like a GPU's, these addresses cannot be read from the host.
#pragma once

#include <cstdint>
#include <optional>

namespace sim {

constexpr uint64_t kFirstMark = 0x1357'0000'5400'0000;
constexpr uint64_t kPatternBits = 0xffff'0000'fc00'0000;
constexpr uint64_t kMarkBytes = 64U << 20;

constexpr uint64_t marked_buffer(uint64_t mark) { return kFirstMark + (mark << 32); }

constexpr std::optional<uint64_t> mark_of(uint64_t address) {
  return (address & kPatternBits) == kFirstMark ? std::optional((address - kFirstMark) >> 32) : std::nullopt;
}

}  // namespace sim
