// `steps` numbers its launches in the grid's width, so a trace shows which it holds.
#pragma once

#include "tests/support/sandbox.h"

// Checks that each is stored once, in order, or lost where it belongs. Returns the last one's number.
inline int64_t check_numbering(const Sandbox& box) {
  const std::string walk = R"sh(gputap export --format jsonl trace | awk '
    match($0, /"lost":\{"launches":[0-9]+/) { next_launch += substr($0, RSTART + 19, RLENGTH - 19) }
    match($0, /"grid":\[[0-9]+/) { if (substr($0, RSTART + 8, RLENGTH - 8) + 0 != ++next_launch) { print; exit 1 } }
    END { print next_launch + 0 }')sh";
  return std::stoll(box.output_of(walk));
}

inline std::string accounts(const Sandbox& box) {
  const Json report = box.report();
  return report["launches"].text + " stored, " + report["lost"]["launches"].text + " lost";
}

inline int64_t stored_plus_lost(const Json& report) {
  return report["launches"].number() + report["lost"]["launches"].number();
}

// Without asking the collector for anything.
inline int64_t stored_so_far(const Sandbox& box) {
  const Outcome copy = box.run("rm -rf copy; cp -r trace copy 2>/dev/null; gputap report --json copy");
  return copy.status == 0 ? Json::parse(copy.out)["launches"].number() : 0;
}
