#include "tools/hangs/hangs.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/hangs/causes.h"
#include "tools/hangs/exit_hang.h"
#include "tools/hangs/mismatch.h"
#include "tools/hangs/straggler.h"
#include "tools/text/text.h"

namespace gputap::hangs {
namespace {

using analysis::Finding;
using analysis::Party;

constexpr size_t kMostMismatches = 3;

bool shares_a_culprit(const Finding& one, const Finding& other) {
  const auto is_in_other = [&](const Party& party) {
    return std::ranges::count(other.culprits, party.process, &Party::process) > 0;
  };
  return std::ranges::any_of(std::span(one.culprits).first(std::min<size_t>(one.culprits.size(), 8)), is_in_other);
}

// A rank that goes astray does so on all its communicators. `graph` is null if nobody waits.
void add_mismatches(Mismatches& mismatches, WaitGraph* graph, Findings& findings) {
  std::map<Channel, std::vector<WaitGraph::Index>> meetings;
  for (WaitGraph::Index node = 0; graph != nullptr && node < graph->nodes().size(); ++node) {
    if (graph->is_mismatch(node)) meetings[graph->meeting_at(node).channel].push_back(node);
  }
  std::vector<Mismatches::value_type*> in_order;
  for (auto& entry : mismatches) in_order.push_back(&entry);
  // The fewest culprits say the most, and a mismatch that somebody waits at came before those queued behind it.
  std::ranges::stable_sort(in_order, {}, [&](const auto* entry) {
    return std::tuple(!meetings.contains(entry->first), entry->second.finding.culprits.size(),
                      entry->second.finding.time_ns);
  });
  struct Shown {
    Finding finding;
    const Group* group;
    std::vector<Who> waiting;
    int64_t waited_ns = 0;
    uint64_t folded = 0;
  };
  std::vector<Shown> shown;
  for (auto* entry : in_order) {
    auto into = std::ranges::find_if(
        shown, [&](const Shown& each) { return shares_a_culprit(entry->second.finding, each.finding); });
    if (into == shown.end() && shown.size() == kMostMismatches) --into;
    into != shown.end() ? void(++into->folded)
                        : void(into = shown.insert(into, {std::move(entry->second.finding), entry->first.group}));
    for (const WaitGraph::Index node : meetings[entry->first]) {
      graph->claim(node, into->waiting);
      into->waited_ns = std::max(into->waited_ns, graph->longest_at(node).waited_ns);
    }
  }
  for (auto& [finding, group, waiting, waited_ns, folded] : shown) {
    if (folded > 0)
      finding.evidence.push_back(fmt::format(
          "ranks also differ on {}", count_of(folded, "other communicator or pair", "other communicators or pairs")));
    if (const Crowd held(std::move(waiting)); !held.empty()) {
      finding.evidence.push_back(
          fmt::format("held up for up to {}: {}", human_duration(waited_ns), held.name_and_place()));
      set_waiting(finding, held, group, waited_ns);
    }
    findings.push_back(std::move(finding));
  }
}

void explain_waits(const Scene& scene, Mismatches& mismatches, Findings& findings) {
  std::map<Channel, uint64_t> limits;
  for (const auto& [channel, mismatch] : mismatches) limits[channel] = mismatch.seq;
  const Queues queues(scene, limits);
  WaitGraph graph(scene, queues);
  const auto missing = [&](Absence absence) { find_missing_ranks(graph, absence, false, findings); };
  add_mismatches(mismatches, &graph, findings);
  missing(Absence::faulted);
  missing(Absence::ended);
  find_deadlock(graph, true, findings);
  missing(Absence::destroyed);
  find_deadlock(graph, false, findings);
  missing(Absence::late);
  missing(Absence::ended_just_before);
  if (findings.empty() || findings[0].severity != analysis::Severity::error)
    find_stall(graph, Standstill::of_own_work, findings);
  find_stall(graph, Standstill::of_all, findings);
  missing(Absence::stale);
  find_stall(graph, Standstill::unknown, findings);
  // What those ranks wait for in turn has not lasted, as when they are busy with each other.
  find_missing_ranks(graph, Absence::late, true, findings);
  if (findings.empty()) find_stall(graph, Standstill::of_lost_work, findings);
  find_stuck_creation(scene, graph, findings);
}

}  // namespace

std::vector<Finding> find_hangs(const Scene& scene) {
  Findings findings;
  Mismatches mismatches = find_mismatches(scene);
  const bool does_any_wait =
      std::ranges::any_of(scene.actors(), [](const Actor& actor) { return !actor.standing->waiters.empty(); });
  does_any_wait ? explain_waits(scene, mismatches, findings) : add_mismatches(mismatches, nullptr, findings);
  find_exit_hangs(scene, findings);
  if (std::optional<Finding> straggler = find_straggler(scene)) findings.push_back(std::move(*straggler));
  return findings;
}

std::vector<Finding> find_hangs(const model::Trace& trace) {
  Findings all;
  for (const auto& processes : runs_of(trace))
    std::ranges::move(find_hangs(Scene(processes, trace.hang_timeout_ns)), std::back_inserter(all));
  return all;
}

}  // namespace gputap::hangs
