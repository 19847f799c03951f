// The questions that the shim asks the driver. None of them queues work, waits, or disturbs a capture.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

#include "shim/loader/doors.h"
#include "shim/process/guest.h"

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

struct KnownContext {
  CUcontext handle = nullptr;
  uint32_t epoch = 0;
  int device = -1;
};

inline constinit DriverQuery<CUresult (*)(CUcontext*)> get_current_context("cuCtxGetCurrent");
inline constinit thread_local KnownContext known_context;
// Changes when a context ends, since its handle may then be reused.
inline constinit std::atomic<uint32_t> context_epoch{1};
// Never less than the number of captures in progress. While it is 0, no stream needs asking.
inline constinit std::atomic<int> open_captures{0};

int ask_device(const void* sibling);
bool ask_capturing(uint64_t stream, const void* sibling);

// The ordinal of the current context's device, or -1.
inline int current_device(const void* sibling) {
  const KeepErrno keep_errno;
  CUcontext handle = nullptr;
  if (const auto query = get_current_context.get(sibling)) query(&handle);
  const uint32_t epoch = context_epoch.load(std::memory_order_relaxed);
  if (known_context.handle != handle || known_context.epoch != epoch) [[unlikely]] {
    known_context = {handle, epoch, handle == nullptr ? -1 : ask_device(sibling)};
  }
  return known_context.device;
}

inline bool is_capturing(uint64_t stream, const void* sibling) {
  return open_captures.load(std::memory_order_relaxed) > 0 && ask_capturing(stream, sibling);
}

}  // namespace gputap::shim
