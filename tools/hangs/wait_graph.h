// Who waits for what, starting from the calls that are blocked on work or keep polling it.
#pragma once

#include "tools/hangs/queues.h"
#include "tools/hangs/words.h"

namespace gputap::hangs {

struct Wait {
  Who who;
  const store::Waiter* waiter;
  int64_t waited_ns;

  [[nodiscard]] const Actor& actor() const { return *who.actor; }
  // It can be a stall. NCCL's making and ending of communicators wait for other things.
  [[nodiscard]] bool is_for_gpu() const;
};

class WaitGraph {
 public:
  using Index = Queues::Index;
  enum Kind : uint8_t {
    kWait,     // leads to the tasks that hold it up; to none if all could finish
    kTask,     // to those that it is queued behind, or else to the meetings that it is in
    kMeeting,  // to a task or an absence for each end that has not come
    kAbsence,  // an end that has not issued it; to the wait that keeps it from doing so, if any
  };
  struct Edge {
    Index to;
    bool is_sure = true;
  };
  struct Node {
    Kind kind;
    Buffering buffering;
    Index item;                     // a wait, a task, a meeting or an end
    Index longest = Queues::kNone;  // of the waits that lead here
    Index step = Queues::kNone;     // for a meeting: the one by which that wait does
    std::vector<Edge> edges;
    std::vector<Index> sources;
  };
  // Nodes that all lead to each other.
  using Knot = std::vector<Index>;

  WaitGraph(const Scene& scene, const Queues& queues);

  [[nodiscard]] const Queues& queues() const { return queues_; }
  // The first are the waits, in their order.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<Wait>& waits() const { return waits_; }
  [[nodiscard]] const Wait& longest_at(Index node) const { return waits_[nodes_[node].longest]; }
  [[nodiscard]] const Queues::Meeting& meeting_at(Index node) const { return queues_.meetings()[nodes_[node].item]; }
  [[nodiscard]] bool is_mismatch(Index node) const {
    return nodes_[node].kind == kMeeting && nodes_[node].edges.empty();
  }

  [[nodiscard]] std::vector<Knot> knots(bool is_sure) const;
  // From `start`, which is in the knot, round to the node before it.
  [[nodiscard]] std::vector<Index> shortest_cycle(const Knot& knot, Index start, bool is_sure) const;
  // The waits that lead to the node, without those that an earlier call gave.
  void claim(Index node, std::vector<Who>& waiting);
  [[nodiscard]] bool is_claimed(Index node) const { return is_claimed_[node]; }

 private:
  Index node_of(Kind kind, Buffering buffering, Index item);
  [[nodiscard]] std::vector<std::pair<Buffering, Index>> stuck_tasks(const Wait& wait) const;
  std::vector<Edge> edges_of_task(const Node& node);
  std::vector<Edge> edges_of_meeting(const Node& node);
  [[nodiscard]] std::vector<Edge> edges_of_absence(const Node& node) const;
  void explore(Index wait);

  const Queues& queues_;
  std::vector<Wait> waits_;  // by actor
  std::vector<Node> nodes_;
  std::array<std::array<std::vector<Index>, 2>, 4> places_;  // by kind, buffering and item
  std::vector<bool> is_claimed_;
};

}  // namespace gputap::hangs
