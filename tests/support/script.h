// Writes programs for tests/programs/nccl_script, runs them on a released libnccl, and checks the trace against the
// calls that were made and against the simulated driver's own log.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/support/sandbox.h"

struct NcclRelease {
  std::string name;
  std::string environment;  // which has `sim` use it
  int minor;
};

// The release that the build found, then those in NCCL_RELEASES.
std::vector<NcclRelease> nccl_releases();

// Runs `test` as a subcase for each release from 2.<first_minor> on.
void for_each_nccl(int first_minor, const std::function<void(const NcclRelease&)>& test);

// The same for the simulated RCCL, in each of its launch styles, and then for both vendors.
void for_each_rccl(const std::function<void(const NcclRelease&)>& test);
void for_each_vendor(int first_minor, const std::function<void(const NcclRelease&)>& test);

enum Dtype { kInt8 = 0, kInt32 = 2, kFloat16 = 6, kFloat32 = 7, kFloat64 = 8, kBfloat16 = 9 };
enum Reduction { kSum = 0, kProd, kMax, kMin, kAvg };

struct Op {
  std::string call;
  int comm = 0;
  int stream = 0x100;
  int count = 4096;
  Dtype dtype = kFloat32;
  Reduction reduction = kSum;
  int peer = 0;           // or the root
  bool in_place = false;  // a receive into the buffer of the send just before it
};

// One process's calls.
class Script {
 public:
  explicit Script(int device) { add("device", {device}); }

  Script& add(const std::string& command, const std::vector<int>& numbers = {});
  Script& op(const Op& op, bool must_fail = false);
  Script& group(const std::vector<Op>& ops, const std::string& end = "group_end");
  // Rank 0 makes the id.
  Script& init(int comm, int nranks, int rank, const std::string& command = "init");

  std::string text;
  std::vector<Op> ops;
};

struct TracedScript {
  Lines lines;
  Lines ops;
  Lines launches;

  // Each launch as its tag and operations, such as "exact all_reduce broadcast".
  [[nodiscard]] Words tags() const;
};

constexpr const char* kThroughCtypes = "python3 \"$PY\"/nccl_script.py";

struct ScriptOptions {
  std::string interpreter = "nccl_script";
  std::string environment;
};

// Runs the scripts side by side under a bare preload. For each, checks that:
//   - its operations are in the trace as they were called, and nothing was lost;
//   - the trace has the launches that the driver logged, in order;
//   - an exact tag is the very set of operations that the driver found in that kernel's arguments;
//   - a list of candidates includes that set, and a kernel that was handed operations is never untagged.
std::vector<TracedScript> trace_scripts(const Sandbox& box, const NcclRelease& release,
                                        const std::vector<Script>& scripts, const ScriptOptions& options = {});
