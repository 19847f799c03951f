// What every recorded driver call starts and ends with.
#pragma once

#include <cuda.h>

#include <algorithm>

#include "shim/hooks/thread_context.h"
#include "shim/process/writer.h"

namespace gputap::shim {

inline bool enter_driver() {
  if (context.in_driver || !writer.ready()) [[unlikely]] {
    return false;
  }
  context.in_driver = true;
  return true;
}

inline uint8_t driver_flags(bool captured) {
  return (captured ? wire::kCaptured : 0) | (context.in_library ? wire::kInLibrary : 0);
}
inline int16_t result_code(CUresult result) { return static_cast<int16_t>(std::min<unsigned>(result, INT16_MAX)); }

}  // namespace gputap::shim
