#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "shim/wire/neighbours.h"
#include "tools/hangs/causes.h"
#include "tools/text/text.h"

namespace gputap::hangs {
namespace {

using analysis::Finding;
using analysis::Severity;
using Index = WaitGraph::Index;

constexpr int64_t kMostListedUntraced = 1 << 20;

struct Stalled {
  Index wait;
  const Queues::Step* step;  // the oldest that it waits for, or else the first whose peers are unknown; may be null
  int64_t still_ns;
};

const Queues::Meeting& meeting_of(const Queues& queues, const Queues::Step& step) {
  return queues.meetings()[queues.ends()[step.end].meeting];
}

bool has_lost_work(const Actor& actor) {
  return !actor.members.empty() && actor.standing->lost[wire::kOps] + actor.standing->lost[wire::kLaunches] > 0;
}

std::optional<Stalled> stalled_at(const WaitGraph& graph, Index index, Standstill standstill) {
  const Wait& wait = graph.waits()[index];
  const Actor& actor = wait.actor();
  if (!graph.nodes()[index].edges.empty() || graph.is_claimed(index) || !wait.is_for_gpu() ||
      wait.waited_ns < actor.timeout_ns)
    return std::nullopt;
  Stalled stalled{index, nullptr, wait.waited_ns};
  Standstill found = Standstill::of_own_work;
  for (const Index task : graph.queues().awaited(actor, wait.waiter->awaits)) {
    for (const Queues::Step& step : graph.queues().steps_of(task)) {
      const Queues::Meeting& meeting = meeting_of(graph.queues(), step);
      const Standstill its = meeting.lacks_ends || meeting.is_uncertain ? Standstill::unknown : Standstill::of_all;
      if (its > found) found = its, stalled.step = &step;
      // The last rank may only just have come.
      stalled.still_ns = std::min(stalled.still_ns, actor.now_ns() - meeting.last_ns);
    }
  }
  if (found == Standstill::of_own_work && has_lost_work(actor)) found = Standstill::of_lost_work;
  // ncu replays each kernel many times.
  const bool is_excused = (actor.standing->neighbours & wire::kNcu) != 0;
  return found == standstill && stalled.still_ns >= actor.timeout_ns && !is_excused ? std::optional(stalled)
                                                                                    : std::nullopt;
}

Ranges untraced_in(const Channel& channel) {
  Ranges ranges;
  if (!channel.is_of_collectives()) {
    const int64_t peer = channel.group->member(channel.from) == nullptr ? channel.from : channel.to;
    if (channel.group->member(peer) == nullptr) ranges.emplace_back(peer, peer);
    return ranges;
  }
  int64_t next = 0;
  for (const Member* member : channel.group->members) {
    if (member->rank() > next) ranges.emplace_back(next, member->rank() - 1);
    next = member->rank() + 1;
  }
  if (next < channel.group->nranks) ranges.emplace_back(next, channel.group->nranks - 1);
  return ranges;
}

void describe_own_work(Finding& finding, const Crowd& stalled, const Wait& wait) {
  finding.message = fmt::format("{} {} waited {} for the GPU, {}", stalled.name(),
                                wait.actor().standing->has_ended ? "had" : stalled.verb("has", "have"),
                                human_duration(wait.waited_ns),
                                has_lost_work(wait.actor()) ? "and what for cannot be known, since records were lost"
                                                            : "with no collective open");
  finding.evidence.push_back(Crowd(wait.who).name_and_place() + " " + waiter_text(wait.actor(), *wait.waiter));
  if (stalled.all().size() > 1) finding.evidence.push_back("the same on " + stalled.name_and_place());
  finding.help = {
      {"unless that much work was queued, a kernel does not end: it may spin on a peer, as custom all-reduces do, or "
       "the GPU has failed",
       "nvidia-smi; dmesg | grep Xid"}};
  if (wait.waiter->info().is_hip()) finding.help[0].command = "amd-smi monitor; dmesg | grep amdgpu";
  finding.culprits = stalled.parties(nullptr);
  set_call(finding, wait.actor(), wait.waiter->api, wait.waiter->stack);
}

void describe_unknown(Finding& finding, const Crowd& stalled, const Stuck& stuck, int64_t still_ns) {
  const Ranges untraced = untraced_in(stuck.channel);
  const bool is_one = untraced.size() == 1 && untraced[0].first == untraced[0].second;
  finding.message = fmt::format("{} waited {} in {}, and {}", stalled.name(), human_duration(still_ns),
                                position_text(stuck.channel, stuck.seq),
                                untraced.empty() ? "who is missing cannot be known, since records were lost"
                                                 : fmt::format("its {} {} {} not traced", is_one ? "rank" : "ranks",
                                                               ranges_text(untraced), is_one ? "is" : "are"));
  finding.help = {{untraced.empty()
                       ? "raise GPUTAP_RING_SIZE, or check that a collector was running"
                       : "trace every rank into one directory, or give `gputap diagnose` all their directories"}};
  for (const auto& [first, last] : untraced) {
    for (int64_t rank = first; rank <= last && std::ssize(finding.culprits) < kMostListedUntraced; ++rank)
      finding.culprits.push_back({nullptr, rank});
  }
}

void describe_all(Finding& finding, const Stuck& stuck, const Queues::Meeting& meeting, const Queues& queues,
                  int64_t still_ns) {
  finding.message = fmt::format("every rank has issued {}, and nothing has completed for {}",
                                position_text(stuck.channel, stuck.seq), human_duration(still_ns));
  std::vector<Who> open;
  std::vector<Who> past;
  std::vector<Who> unknown;
  uint64_t issued = 0;
  for (const Queues::End& end :
       std::span(queues.ends()).subspan(meeting.first_end, meeting.end_end - meeting.first_end)) {
    const bool has_it_open = end.first_step != Queues::kNone && queues.steps()[end.first_step].part->first <= stuck.seq;
    (has_it_open ? open : has_lost_work(*end.member->actor) ? unknown : past).push_back(Who::of(end.member));
    if (end.member == stuck.member && end.sequence != nullptr) issued = end.sequence->next;
  }
  if (issued > stuck.seq + 1)
    finding.evidence.push_back(
        fmt::format("that is the oldest that is not known to have finished; {} has issued up to {}",
                    Crowd(Who::of(stuck.member)).name(), with_commas(issued - 1)));
  if (!unknown.empty())
    finding.evidence.push_back(
        fmt::format("what {} issued there, and whether that has finished, cannot be known, since records were lost",
                    Crowd(std::move(unknown)).name()));
  if (!past.empty()) {
    const Crowd behind(std::move(open));
    finding.evidence.push_back(
        fmt::format("it has finished on {}, and not on {}", Crowd(std::move(past)).name(), behind.name_and_place()));
    finding.culprits = behind.parties(stuck.channel.group);
  }
  finding.help = {
      {"the calls agree, so unless that much work was queued, look at the GPUs and the network: NCCL_DEBUG=WARN, each "
       "host's kernel log, and the links' error counters"}};
}

}  // namespace

void find_stall(WaitGraph& graph, Standstill standstill, Findings& findings) {
  std::vector<Stalled> all;
  std::vector<Who> direct;
  std::set<const Group*> groups;
  for (Index index = 0; index < graph.waits().size(); ++index) {
    const std::optional<Stalled> stalled = stalled_at(graph, index, standstill);
    if (!stalled) continue;
    all.push_back(*stalled);
    direct.push_back(graph.waits()[index].who);
    if (stalled->step != nullptr) groups.insert(meeting_of(graph.queues(), *stalled->step).channel.group);
  }
  if (all.empty()) return;
  std::vector<Who> waiting;
  for (const Stalled& each : all) graph.claim(each.wait, waiting);

  // The one that is furthest behind on the longest wait's channel.
  const Stalled* first =
      &*std::ranges::max_element(all, {}, [&](const Stalled& each) { return graph.waits()[each.wait].waited_ns; });
  for (const Stalled& each : all) {
    if (each.step != nullptr && &meeting_of(graph.queues(), *each.step) == &meeting_of(graph.queues(), *first->step) &&
        each.step->part->first < first->step->part->first)
      first = &each;
  }
  const Wait& wait = graph.waits()[first->wait];
  const Crowd stalled(std::move(direct));
  const bool is_unknown = standstill == Standstill::unknown;
  Finding finding = new_finding(is_unknown ? kMissingRank : kStall, is_unknown ? Severity::note : Severity::warning,
                                wait.actor(), wait.waiter->since_ns);
  const Group* group = nullptr;
  if (first->step == nullptr) {
    describe_own_work(finding, stalled, wait);
  } else {
    const Stuck stuck(graph.queues(), *first->step, 0);
    group = stuck.channel.group;
    stuck.set_in(finding);
    finding.evidence = {fmt::format("{} issued {}", Crowd(Who::of(stuck.member)).name_and_place(), stuck.text())};
    is_unknown
        ? describe_unknown(finding, stalled, stuck, first->still_ns)
        : describe_all(finding, stuck, meeting_of(graph.queues(), *first->step), graph.queues(), first->still_ns);
    finding.evidence.push_back(Crowd(wait.who).name() + " " + waiter_text(wait.actor(), *wait.waiter));
    if (groups.size() > 1)
      finding.evidence.push_back("likewise on " + count_of(groups.size() - 1, "more communicator"));
  }
  const Crowd held(std::move(waiting));
  if (held.all().size() > (first->step == nullptr ? stalled.all().size() : 1))
    finding.evidence.push_back("held up: " + held.name_and_place());
  set_waiting(finding, held, group, wait.waited_ns);
  findings.push_back(std::move(finding));
}

}  // namespace gputap::hangs
