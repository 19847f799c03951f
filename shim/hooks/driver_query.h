// A driver function that the shim calls itself.
#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "shim/loader/doors.h"
#include "shim/loader/objects.h"
#include "shim/process/guest.h"

namespace gputap::shim {

template <class Function>
class DriverQuery {
 public:
  explicit constexpr DriverQuery(const char* symbol) : symbol_(symbol) {}

  // From the same library as `sibling`, since a wheel's runtime may be loaded beside the system's. Null if it lacks it.
  Function get(const void* sibling) {
    const auto address = reinterpret_cast<uintptr_t>(sibling);
    for (const Found* found = current(); found != nullptr; found = found->next) {
      if (address >= found->begin && address < found->end) return found->function;
    }
    return find(sibling);
  }

 private:
  // Immutable, and never freed, since other threads may be reading it.
  struct Found {
    uint32_t epoch;
    uintptr_t begin;
    uintptr_t end;
    Function function;
    const Found* next;
  };

  [[nodiscard]] const Found* current() const {
    const Found* first = first_.load(std::memory_order_acquire);
    return first != nullptr && first->epoch == unload_epoch.load(std::memory_order_relaxed) ? first : nullptr;
  }

  [[gnu::noinline]] Function find(const void* sibling) {
    const KeepErrno keep_errno;
    const uint32_t epoch = unload_epoch.load();
    const auto address = reinterpret_cast<uintptr_t>(sibling);
    const LoadedObject library = object_at(sibling).value_or(LoadedObject{.begin = address, .end = address + 1});
    const auto function = reinterpret_cast<Function>(find_helper(symbol_, sibling));
    const ShimLock lock;
    if (const auto* found = new (std::nothrow) Found{epoch, library.begin, library.end, function, current()}) {
      first_.store(found, std::memory_order_release);
    }
    return function;
  }

  const char* symbol_;
  std::atomic<const Found*> first_{nullptr};
};

}  // namespace gputap::shim
