#include <fmt/core.h>

#include <algorithm>

#include "tools/hangs/causes.h"
#include "tools/text/text.h"

namespace gputap::hangs {
namespace {

using analysis::Finding;
using Index = WaitGraph::Index;
using enum WaitGraph::Kind;

constexpr size_t kMostHops = 6;

// An operation that waits for another rank.
struct Hop {
  Stuck stuck;
  const Member* absent;
  std::optional<Stuck> queued;  // its part, if it has issued that
  const Wait* blocker;          // else what keeps it from doing so
};

const Queues::Step& step_in(const Queues& queues, Index task, Index meeting) {
  return *std::ranges::find(queues.steps_of(task), meeting,
                            [&](const Queues::Step& step) { return queues.ends()[step.end].meeting; });
}

// The rank that a meeting's edge leads to.
const Member* absent_at(const WaitGraph& graph, Index meeting, Index next) {
  const Queues& queues = graph.queues();
  const WaitGraph::Node& node = graph.nodes()[next];
  return queues.ends()[node.kind == kAbsence ? node.item : step_in(queues, node.item, graph.nodes()[meeting].item).end]
      .member;
}

std::vector<Hop> hops_of(const WaitGraph& graph, const std::vector<Index>& cycle) {
  const Queues& queues = graph.queues();
  const auto node_at = [&](size_t place) -> const WaitGraph::Node& {
    return graph.nodes()[cycle[place % cycle.size()]];
  };
  std::vector<Hop> hops;
  for (size_t place = 0; place < cycle.size(); ++place) {
    const WaitGraph::Node& meeting = node_at(place);
    if (meeting.kind != kMeeting) continue;
    const auto stuck_in = [&](const WaitGraph::Node& task) {
      return Stuck(queues, step_in(queues, task.item, meeting.item), queues.floor(meeting.buffering, meeting.item));
    };
    const bool has_issued = node_at(place + 1).kind == kTask;
    hops.push_back({stuck_in(node_at(place + cycle.size() - 1)),
                    absent_at(graph, cycle[place], cycle[(place + 1) % cycle.size()]),
                    has_issued ? std::optional(stuck_in(node_at(place + 1))) : std::nullopt,
                    has_issued ? nullptr : &graph.waits()[node_at(place + 2).item]});
  }
  return hops;
}

// A cycle that rests on what a rank has yet to issue, or on full buffers, has to show itself by lasting.
bool has_lasted(const WaitGraph& graph, const std::vector<Index>& cycle, bool is_sure) {
  return std::ranges::all_of(cycle, [&](Index index) {
    const WaitGraph::Node& node = graph.nodes()[index];
    const Wait& wait = node.kind == kWait ? graph.waits()[node.item] : graph.longest_at(index);
    return (node.kind != kWait && node.buffering == kBuffered && is_sure) ||
           wait.waited_ns >= wait.actor().patience_ns();
  });
}

bool frees(const Hop& hop) {
  return hop.blocker != nullptr && hop.blocker->waiter->info().waits_for_whole_gpu() &&
         hop.blocker->waiter->info().role != wire::Role::synchronize_device;
}

std::string hop_text(const Hop& hop, const Hop& next) {
  const std::string absent = Crowd(Who::of(hop.absent)).name();
  const std::string text =
      fmt::format("{}: {}, which is {}, waits for {}; ", Crowd(Who::of(hop.stuck.member)).name_and_place(),
                  hop.stuck.text(), position_text(hop.stuck.channel, hop.stuck.seq), absent);
  const std::string_view next_call =
      next.stuck.call != nullptr ? store::info_of(next.stuck.call->api).name() : "operation";
  const std::string owner =
      next.stuck.member->actor == hop.absent->actor && Who::of(next.stuck.member).label() == Who::of(hop.absent).label()
          ? "its"
          : Crowd(Who::of(next.stuck.member)).name() + "'s";
  if (hop.queued) return text + fmt::format("there, {}, is queued behind {} {}", hop.queued->text(), owner, next_call);
  return text + fmt::format("that has not issued it, and {}, which waits for {} {}",
                            waiter_text(hop.blocker->actor(), *hop.blocker->waiter), owner, next_call);
}

std::string path_text(const std::vector<Hop>& hops) {
  std::vector<std::string> stops;
  const auto stop_at = [&](const Member* member) {
    const std::string label = std::to_string(Who::of(member).label().value_or(member->rank()));
    if (stops.empty() || stops.back() != label) stops.push_back(label);
  };
  for (const Hop& hop : hops) stop_at(hop.stuck.member), stop_at(hop.absent);
  stop_at(hops[0].stuck.member);
  if (stops.size() == 1) stops.push_back(stops[0]);
  if (stops.size() > kMostHops + 3) stops.erase(stops.begin() + kMostHops, stops.end() - 3), stops[kMostHops] = "...";
  std::string text;
  for (const std::string& stop : stops) text += (text.empty() ? "" : " -> ") + stop;
  return text;
}

std::string advice_for(const std::vector<Hop>& hops, bool launches_block) {
  if (std::ranges::any_of(hops, frees))
    return "a free or an unload waits for every kernel in the process; make it before any rank issues the collective, "
           "or after all have";
  if (std::ranges::none_of(hops, [](const Hop& hop) { return hop.stuck.channel.is_of_collectives(); }))
    return "put the sends and the receives between one ncclGroupStart and ncclGroupEnd, as PyTorch's batch_isend_irecv "
           "does";
  return std::string("issue operations on different communicators in the same order on every rank") +
         (launches_block ? ", or turn blocking launches off" : "");
}

Finding describe(const WaitGraph& graph, const std::vector<Index>& cycle, bool is_sure) {
  std::vector<Hop> hops = hops_of(graph, cycle);
  // The first hop waits for a culprit. Begin with that one's own operation.
  const Hop blamed = hops[0];
  std::ranges::rotate(hops, hops.begin() + 1);
  const Wait& longest = graph.longest_at(cycle[0]);
  Finding finding = new_finding(kDeadlock, is_sure ? analysis::Severity::error : analysis::Severity::warning,
                                longest.actor(), longest.waiter->since_ns);
  finding.message =
      fmt::format("ranks {} for each other in a cycle: {}", is_sure ? "wait" : "seem to wait", path_text(hops));
  for (size_t index = 0; index < std::min(hops.size(), kMostHops); ++index)
    finding.evidence.push_back(hop_text(hops[index], hops[(index + 1) % hops.size()]));
  if (hops.size() > kMostHops)
    finding.evidence.push_back("and so on, through " + count_of(hops.size() - kMostHops, "more rank"));
  const bool launches_block =
      std::ranges::any_of(hops, [](const Hop& hop) { return hop.absent->actor->standing->launches_block; });
  if (launches_block)
    finding.evidence.emplace_back(
        "launches are blocking, as with CUDA_LAUNCH_BLOCKING=1, so one waiting kernel holds up every thread");
  if (!is_sure) finding.evidence.emplace_back("this is not proven, since another thread may yet issue what is missing");
  finding.help = {{advice_for(hops, launches_block)}};
  hops[0].stuck.set_in(finding);
  if (frees(blamed))
    set_call(finding, blamed.blocker->actor(), blamed.blocker->waiter->api, blamed.blocker->waiter->stack);
  return finding;
}

// Where seven ranks wait for one and it waits for seven, the one is named. The first of these meetings is returned.
Index blame(const WaitGraph& graph, const WaitGraph::Knot& knot, std::vector<Who>& culprits) {
  Index first = Queues::kNone;
  size_t fewest = SIZE_MAX;
  for (const Index node : knot) {
    if (graph.nodes()[node].kind != kMeeting) continue;
    std::vector<Who> absent;
    for (const WaitGraph::Edge& edge : graph.nodes()[node].edges) {
      if (std::ranges::binary_search(knot, edge.to)) absent.push_back(Who::of(absent_at(graph, node, edge.to)));
    }
    if (absent.size() < fewest) fewest = absent.size(), first = node, culprits.clear();
    if (absent.size() > fewest) continue;
    if (!culprits.empty() && absent[0].label() < culprits[0].label()) first = node;
    culprits.insert(first == node ? culprits.begin() : culprits.end(), absent.begin(), absent.end());
  }
  return first;
}

}  // namespace

void find_deadlock(WaitGraph& graph, bool is_sure, Findings& findings) {
  std::optional<Finding> finding;
  std::vector<Who> culprits;
  std::vector<Who> waiting;
  const Group* group = nullptr;
  int64_t waited_ns = 0;
  uint64_t cycles = 0;
  for (const WaitGraph::Knot& knot : graph.knots(is_sure)) {
    if (!is_sure && std::ranges::any_of(knot, [&](Index node) { return graph.is_claimed(node); })) continue;
    std::vector<Who> blamed;
    const Index start = blame(graph, knot, blamed);
    if (start == Queues::kNone) continue;
    const std::vector<Index> cycle = graph.shortest_cycle(knot, start, is_sure);
    if (!has_lasted(graph, cycle, is_sure)) continue;
    if (cycles++ == 0) {
      finding = describe(graph, cycle, is_sure);
      const std::vector<Hop> hops = hops_of(graph, cycle);
      group = hops[1 % hops.size()].stuck.channel.group;
    }
    culprits.insert(culprits.end(), blamed.begin(), blamed.end());
    waited_ns = std::max(waited_ns, graph.longest_at(start).waited_ns);
    graph.claim(start, waiting);
  }
  if (!finding) return;
  const Crowd blamed(std::move(culprits));
  const Crowd held(std::move(waiting));
  if (cycles > 1)
    finding->evidence.push_back(
        fmt::format("there are {} such cycles, through {}", with_commas(cycles), blamed.name()));
  if (!held.empty())
    finding->evidence.push_back(
        fmt::format("held up for up to {}: {}", human_duration(waited_ns), held.name_and_place()));
  finding->culprits = blamed.parties(group);
  set_waiting(*finding, held, group, waited_ns);
  findings.push_back(std::move(*finding));
}

}  // namespace gputap::hangs
