// The wrappers for the CUDA driver, one for each role.
#pragma once

#include <cuda.h>

#include <tuple>

#include "shim/hooks/arguments.h"
#include "shim/hooks/driver.h"
#include "shim/hooks/kernel_names.h"
#include "shim/hooks/launch.h"
#include "shim/loader/resolver.h"
#include "shim/process/writer.h"

namespace gputap::shim {

struct DriverCall {
  wire::Api api;
  uint64_t stream;
  uint64_t handle;
  uint64_t bytes;
  bool captured = false;
  uint64_t start = 0;
};

// Out of line, since some seventy wrappers share them.
bool begin_driver_call(DriverCall& call, const void* real);
void end_driver_call(const DriverCall& call, CUresult result);

// The event or graph that a call is about, else the context or memory that it names first.
template <class... Arguments>
uint64_t handle_among(const Arguments&... arguments) {
  if constexpr (kTakes<CUevent, Arguments...>) {
    return as_number(first_of<CUevent>(nullptr, arguments...));
  } else if constexpr (sizeof...(arguments) > 0) {
    const auto& first = std::get<0>(std::tie(arguments...));
    if constexpr (std::is_integral_v<std::remove_cvref_t<decltype(first)>>) {
      return first;
    } else if constexpr (!std::is_same_v<std::remove_cvref_t<decltype(first)>, CUstream>) {
      return as_number(first);
    }
  }
  return 0;
}

template <wire::Api api, class... Arguments>
CUresult trace_call(CUresult (*real)(Arguments...), Arguments... arguments) {
  constexpr bool kIsCopy = kInfo<api>.role == wire::Role::copy;
  DriverCall call{api, 0, kIsCopy ? 0 : handle_among(arguments...), kIsCopy ? last_of<size_t>(0, arguments...) : 0};
  if (kIsCopy || kTakes<CUstream, Arguments...>) {
    call.stream = stream_number<api>(first_of<CUstream>(nullptr, arguments...));
  }
  if (!begin_driver_call(call, reinterpret_cast<void*>(real))) return real(arguments...);
  const CUresult result = real(arguments...);
  end_driver_call(call, result);
  return result;
}

template <class Handle, class Owner, class... Name>
CUresult get_kernel(CUresult (*real)(Handle*, Owner, Name...), Handle* handle, Owner owner, Name... name) {
  const CUresult result = real(handle, owner, name...);
  if (result != CUDA_SUCCESS || handle == nullptr) return result;
  if constexpr (std::is_same_v<Owner, CUmodule>) {
    note_function(as_number(*handle), as_number(owner), name...);
  } else if constexpr (std::is_same_v<Owner, CUlibrary>) {
    note_library_kernel(as_number(*handle), as_number(owner), name...);
  } else {
    note_function_of_kernel(as_number(*handle), as_number(owner));
  }
  return result;
}

template <wire::Api api, class Owner>
CUresult unload(CUresult (*real)(Owner), Owner owner) {
  constexpr bool kOwnsKernels = kTakes<Owner, CUmodule, CUlibrary>;
  forget_kernels(kOwnsKernels ? handle_among(owner) : 0, reinterpret_cast<void*>(real));
  if (!kOwnsKernels) unload_epoch.fetch_add(1);
  // Tearing down is no reason to start tracing: a runtime does it at exit even if it never found a GPU.
  return process.tracing.load() == Tracing::on ? trace_call<api>(real, owner) : real(owner);
}

template <wire::Api api, class... Arguments>
CUresult begin_capture(CUresult (*real)(Arguments...), Arguments... arguments) {
  if (context.in_driver) return real(arguments...);
  open_captures.fetch_add(1);
  const CUresult result = trace_call<api>(real, arguments...);
  if (result != CUDA_SUCCESS) open_captures.fetch_sub(1);
  return result;
}

template <wire::Api api>
CUresult end_capture(CUresult (*real)(CUstream, CUgraph*), CUstream stream, CUgraph* graph) {
  if (context.in_driver) return real(stream, graph);
  const CUresult result = trace_call<api>(real, stream, graph);
  // After other errors the capture may go on. Counting one too many costs only a query for each launch.
  if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    int open = open_captures.load();
    while (open > 0 && !open_captures.compare_exchange_weak(open, open - 1)) {
    }
  }
  return result;
}

template <wire::Api api, class... Arguments>
[[gnu::always_inline]] inline CUresult hook(CUresult (*real)(Arguments...), Arguments... arguments) {
  using enum wire::Role;
  constexpr wire::Role kRole = kInfo<api>.role;
  if constexpr (kRole == launch) {
    return shim::launch<api>(real, arguments...);
  } else if constexpr (kRole == resolver) {
    return resolve(real, arguments...);
  } else if constexpr (kRole == get_kernel) {
    return shim::get_kernel(real, arguments...);
  } else if constexpr (kRole == unload) {
    return shim::unload<api>(real, arguments...);
  } else if constexpr (kRole == begin_capture) {
    return shim::begin_capture<api>(real, arguments...);
  } else if constexpr (kRole == end_capture) {
    return shim::end_capture<api>(real, arguments...);
  } else {
    return trace_call<api>(real, arguments...);
  }
}

}  // namespace gputap::shim
