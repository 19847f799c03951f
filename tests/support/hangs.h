// What the tests of hangs share.
#pragma once

#include <csignal>
#include <optional>
#include <utility>

#include "tests/support/sandbox.h"

constexpr const char* kImpatient = "SIM_MEETINGS=meetings GPUTAP_HANG_TIMEOUT=0.4 ";
constexpr const char* kStory = " python3 $PY/hang_stories.py ";

inline Lines findings_in(const Sandbox& box, const std::string& arguments = "trace") {
  const Outcome outcome = box.run("gputap diagnose --json " + arguments);
  return outcome.out.empty() ? Lines() : Json::parse(outcome.out)["findings"].items;
}

// Such as "error deadlock 0,1; note mismatch 0".
inline std::string gist_of(const Lines& findings) {
  std::string gist;
  for (const Json& finding : findings) {
    gist += (gist.empty() ? "" : "; ") + finding.pick({"severity", "kind"});
    char separator = ' ';
    for (const Json& culprit : finding["culprits"].items) {
      const bool has_rank = culprit.has("rank") && culprit["rank"].text != "null";
      gist += std::exchange(separator, ',') + culprit[has_rank ? "rank" : "global_rank"].text;
    }
  }
  return gist;
}

inline Lines await_findings(const Sandbox& box, const std::string& gist, const std::string& arguments = "trace") {
  Lines findings;
  try {
    wait_until("diagnose says " + gist, [&] { return gist_of(findings = findings_in(box, arguments)) == gist; });
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + (", and not " + box.run("gputap diagnose " + arguments).out));
  }
  return findings;
}

inline std::string await_verdict(const Sandbox& box) {
  wait_until("there is a verdict", [&] { return std::filesystem::exists(box.path() / "trace/diagnosis.txt"); });
  return read_text(box.path() / "trace/diagnosis.txt");
}

inline void kill_all(const Sandbox& box, Job& job) {
  REQUIRE(kill(-job.pid(), SIGKILL) == 0);
  job.finish();
  box.await_clean_shm();
}
