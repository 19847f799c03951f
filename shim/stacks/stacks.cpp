#include "shim/stacks/stacks.h"

#include <array>

#include "shim/hooks/handle_cache.h"
#include "shim/process/definitions.h"
#include "shim/process/guest.h"
#include "shim/stacks/native.h"
#include "shim/stacks/python.h"
#include "shim/wire/byte_writer.h"
#include "shim/wire/hash.h"

namespace gputap::shim {
namespace {

constinit HandleCache<8192> known_stacks;

uint64_t id_of(std::span<void* const> addresses) {
  const uint64_t native = wire::hash_bytes(addresses.data(), addresses.size_bytes());
  return wire::derive_identity(native + native_generation(), hash_python_frames()) | 1;
}

std::string encode(const wire::Stack& stack) {
  wire::ByteWriter out;
  const auto field = [&]<class Field>(const Field& value) {
    if constexpr (std::is_integral_v<Field>) {
      out.number(value);
    } else {
      out.text(value);
    }
  };
  wire::visit_stack(stack, field, [&](const auto& list) { out.number(list.size()); });
  return out.bytes();
}

[[gnu::noinline]] uint64_t define_stack(std::span<void* const> addresses) try {
  const SlowPath slow_path;
  find_python();  // which a host may load at any time
  const uint64_t id = id_of(addresses);
  if (!is_defined(id)) {
    wire::Stack stack;
    describe_native_frames(addresses, stack);
    describe_python_frames(stack);
    if (stack.note.empty() && std::max(addresses.size(), stack.python.size()) == wire::kMostFrames) {
      stack.note = "the outermost frames are left out";
    }
    define(wire::Defined::stack, id, encode(stack));
  }
  const ShimLock lock;
  known_stacks.put(id, 1);
  return id;
} catch (const std::bad_alloc&) {
  return 0;
}

}  // namespace

void prepare_stacks() {
  if (!process.takes_stacks) return;
  const SlowPath slow_path;
  find_python();
}

uint64_t take_stack() {
  const KeepErrno keep_errno;
  std::array<void*, wire::kMostFrames> buffer;
  const std::span addresses(buffer.data(), unwind(buffer));
  const uint64_t id = id_of(addresses);
  return known_stacks.find(id) != 0 ? id : define_stack(addresses);
}

}  // namespace gputap::shim
