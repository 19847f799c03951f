// From a launch handle to the id of its kernel's name. Each name goes into the ring once.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/hooks/handle_cache.h"
#include "shim/process/attach.h"

namespace gputap::shim {

// Set in the ids of NCCL's ordinary kernels, whose first argument word is the same for every launch of a communicator.
constexpr uint64_t kKeyedKernel = 1;

struct SentKernels {
  std::atomic<uint32_t> epoch{0};
  HandleCache<4096> ids;
};
extern constinit SentKernels sent_kernels;

// 0 if its name has yet to be sent.
inline uint64_t sent_kernel_id(uint64_t handle) {
  const bool current =
      sent_kernels.epoch.load(std::memory_order_relaxed) == process.epoch.load(std::memory_order_relaxed);
  return current ? sent_kernels.ids.find(handle) : 0;
}

// Finds and sends the name; 0 if there is none. The driver is asked only about a handle that it has just accepted.
uint64_t send_kernel_name(uint64_t handle, bool accepted, const void* sibling, uint64_t time);

// The names that the application asks for are the only source on drivers before 12.3, and spare the others a query.
void note_function(uint64_t function, uint64_t module, const char* name);
void note_library_kernel(uint64_t kernel, uint64_t library, const char* name);
void note_function_of_kernel(uint64_t function, uint64_t kernel);

// Before a module, library or context goes, since its handles may be reused at once. `owner` is 0 for a context.
void forget_kernels(uint64_t owner, const void* sibling);

}  // namespace gputap::shim
