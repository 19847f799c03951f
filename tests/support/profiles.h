// For tests of PyTorch profiler files.
#pragma once

#include "tests/support/sandbox.h"

// Runs Python with all of tests/python/profiles.py imported, and gives what it prints.
inline Words with_profiles(const Sandbox& box, const std::string& code) {
  box.write("script.py", "from profiles import *\n" + code);
  return split_lines(box.output_of("python3 script.py"));
}

// Links them into the sandbox as ./public. False if this machine lacks them.
inline bool link_public_traces(const Sandbox& box) {
  const std::filesystem::path traces = build_directory().parent_path() / "../shared/data/traces";
  if (exists(traces)) create_directory_symlink(traces, box.path() / "public");
  return exists(traces);
}

constexpr const char* kNoPublicTraces = "the public traces are not in ../shared/data/traces";
