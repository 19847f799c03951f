// The questions that the shim asks the driver. None of them queues work, waits, or disturbs a capture.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

#include "shim/loader/doors.h"

namespace gputap::shim {

// A driver function that the shim calls itself. `sibling` is any other function of the same library.
template <class Function>
class DriverQuery {
 public:
  explicit constexpr DriverQuery(const char* symbol) : symbol_(symbol) {}

  // Null if this driver lacks it.
  Function get(const void* sibling) {
    const uint32_t epoch = unload_epoch.load(std::memory_order_relaxed);
    if (epoch_.load(std::memory_order_acquire) != epoch) [[unlikely]] {
      address_.store(find_helper(symbol_, sibling), std::memory_order_relaxed);
      epoch_.store(epoch, std::memory_order_release);
    }
    return reinterpret_cast<Function>(address_.load(std::memory_order_relaxed));
  }

 private:
  const char* symbol_;
  std::atomic<void*> address_{nullptr};
  std::atomic<uint32_t> epoch_{0};
};

// What a thread needs to learn its device with one cheap call.
struct KnownContext {
  uint32_t epoch = 0;
  int device = -1;
  CUcontext handle = nullptr;
  CUresult (*get_current)(CUcontext*) = nullptr;
  int* error_number = nullptr;  // &errno, which would otherwise cost a call
};

inline constinit thread_local KnownContext known_context;
// Never less than the number of captures in progress. While it is 0, no stream needs asking.
inline constinit std::atomic<int> open_captures{0};

int learn_device(const void* sibling);
bool ask_capturing(uint64_t stream, const void* sibling);

// The ordinal of the current context's device, or -1.
[[gnu::always_inline]] inline int current_device(const void* sibling) {
  KnownContext& known = known_context;
  if (known.epoch == unload_epoch.load(std::memory_order_relaxed)) [[likely]] {
    const int saved_errno = *known.error_number;
    CUcontext handle = nullptr;
    known.get_current(&handle);
    *known.error_number = saved_errno;
    if (handle == known.handle) [[likely]] {
      return known.device;
    }
  }
  return learn_device(sibling);
}

inline bool is_capturing(uint64_t stream, const void* sibling) {
  return open_captures.load(std::memory_order_relaxed) > 0 && ask_capturing(stream, sibling);
}

}  // namespace gputap::shim
