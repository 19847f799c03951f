// NVTX is compiled into each library that uses it. At its first use, each copy opens the file that
// NVTX_INJECTION64_PATH names, and lets that file's initialiser fill in its table of functions.
#pragma once

namespace gputap::shim {

constexpr const char* kNvtxInitializer = "InitializeInjectionNvtx2";

// For another tool's initialiser, one that runs it and then listens in on the functions that it installed.
void* share_nvtx_with(void* tool_initializer);

}  // namespace gputap::shim
