// The causes at which waits end. Each gives at most one finding, and claims the waits that lead to it, so that a later
// one does not report them again.
#pragma once

#include <optional>

#include "tools/hangs/wait_graph.h"

namespace gputap::hangs {

using Findings = std::vector<analysis::Finding>;

// The operation that a step is stuck at.
struct Stuck {
  const Member* member;
  Channel channel;
  uint64_t seq;
  const store::Issued* call;  // null if its standing does not list it

  Stuck(const Queues& queues, const Queues::Step& step, uint64_t floor);
  static Stuck at_meeting(const WaitGraph& graph, WaitGraph::Index node);
  // With its site.
  [[nodiscard]] std::string text() const;
  void set_in(analysis::Finding& finding) const;
};

void set_waiting(analysis::Finding& finding, const Crowd& waiting, const Group* group, int64_t waited_ns);

void find_deadlock(WaitGraph& graph, bool is_sure, Findings& findings);

enum class Absence { faulted, ended, destroyed, ended_just_before, late, stale };
// With `any`, a rank counts even though it is itself waiting for something.
void find_missing_ranks(WaitGraph& graph, Absence absence, bool any, Findings& findings);

enum class Standstill {
  of_own_work,   // no communication is open
  of_lost_work,  // or the records of it were lost
  of_all,        // every rank has issued it
  unknown,       // every rank that can be seen has
};
void find_stall(WaitGraph& graph, Standstill standstill, Findings& findings);

void find_stuck_creation(const Scene& scene, WaitGraph& graph, Findings& findings);

}  // namespace gputap::hangs
