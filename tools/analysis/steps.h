// What each step launched, where a step is a range that a framework or the user has named as one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/collectives.h"
#include "tools/model/trace.h"

namespace gputap::analysis {

// What a step or a replay ran.
struct Work {
  uint64_t launches = 0;
  uint64_t replays = 0;
  CollectiveRows collectives;
};

struct StepRow : Work {
  const model::Process* process = nullptr;
  std::string name;
  int64_t start_ns = 0;
  std::optional<int64_t> end_ns;
  bool is_missing_work = false;  // it was lost, or is outside the window

  [[nodiscard]] bool is_whole() const { return end_ns && !is_missing_work; }
};

using Steps = std::vector<StepRow>;

// Follows every known marker at once, since which of them a process has is known only at its end.
class StepFinder {
 public:
  // Without a pattern, the known markers are tried.
  explicit StepFinder(const std::optional<std::string>& pattern);

  void begin_process(const model::Process& process);
  void start(const model::RangeStart& range);
  void end(const model::RangeEnd& range);
  void note_loss();

  // Calls `add(work)` for the steps that a call of this thread's belongs to.
  template <class Add>
  void in_steps(int64_t tid, Add add) {
    for (size_t index = 0; open_count_ > 0 && index < markers_.size(); ++index) {
      if (Work* step = markers_[index].step_of(tid)) add(*step);
    }
  }

  Steps finish();

 private:
  struct Marker {
    struct Open {
      uint64_t range;
      int64_t tid;
      bool is_pushed;
      size_t row;
    };

    std::string pattern;
    Steps rows;
    std::vector<Open> open;

    // A thread's own newest step, else any thread's: the backward pass runs on threads that mark nothing.
    Work* step_of(int64_t tid);
  };

  void end_process();

  std::vector<Marker> markers_;  // the best first
  Steps steps_;
  const model::Process* process_ = nullptr;
  size_t open_count_ = 0;
};

// How to make the job's framework mark its steps.
std::string step_advice(const model::Trace& trace);

}  // namespace gputap::analysis
