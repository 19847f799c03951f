#include "tools/hangs/exit_hang.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "collector/store/tasks.h"
#include "shim/wire/clock.h"
#include "shim/wire/neighbours.h"
#include "shim/wire/out_pattern.h"
#include "shim/wire/rendezvous.h"
#include "tools/text/text.h"

namespace gputap::hangs {
namespace {

using analysis::Finding;
using store::Task;
using store::Waiter;

constexpr size_t kMostThreadRows = 8;

// In the order in which a process goes through them.
enum class Stage { teardown, exit, kernel, profiler };

struct Lingering {
  Who who;
  const Waiter* call;  // may be null
  int64_t for_ns;
  std::vector<Task> threads;
  std::vector<Task> profilers;
};

class LocalProc {
 public:
  // The task as it is now, if this is where it ran and it is still there.
  [[nodiscard]] std::optional<Task> find(const store::Standing& standing, int64_t id, uint64_t start) const {
    if (standing.pid_namespace != pid_namespace_ || standing.proc_start == 0 || standing.host != host_)
      return std::nullopt;
    std::optional<Task> task = store::look_at_process(id);
    return task && task->start == start ? task : std::nullopt;
  }

 private:
  std::string host_ = wire::host_name();
  uint64_t pid_namespace_ = wire::pid_namespace();
};

bool is_dead(const Task& task) { return task.state == "Z" || task.state == "X"; }

// A process lets go of its ring early in the kernel's exit, and the driver may hold it up after that.
std::optional<std::pair<Stage, Lingering>> after_its_end(const Actor& actor, const LocalProc& proc) {
  const store::Standing& standing = *actor.standing;
  const int64_t ended_ns = wire::clock_ns(CLOCK_REALTIME) - standing.now_ns;
  if (!standing.has_ended || ended_ns < actor.timeout_ns) return std::nullopt;
  Lingering lingering{{&actor}, nullptr, ended_ns};
  for (const Task& profiler : standing.profilers) {
    if (const auto now = proc.find(standing, profiler.id, profiler.start); now && !is_dead(*now))
      lingering.profilers.push_back(*now);
  }
  // After an exec it is there too, but not exiting.
  if (proc.find(standing, standing.pid, standing.proc_start) && store::is_exiting(standing.pid))
    lingering.threads = store::threads_of(standing.pid);
  if (!std::ranges::all_of(lingering.threads, is_dead)) return std::pair(Stage::kernel, std::move(lingering));
  if (lingering.profilers.empty() ||
      proc.find(standing, standing.pid, standing.proc_start).value_or(Task{.state = "Z"}).state != "Z")
    return std::nullopt;
  lingering.threads = store::threads_of(lingering.profilers[0].id);
  return std::pair(Stage::profiler, std::move(lingering));
}

std::optional<std::pair<Stage, Lingering>> before_its_end(const Actor& actor) {
  const store::Standing& standing = *actor.standing;
  if (actor.is_stale) return std::nullopt;
  for (const Waiter& waiter : standing.waiters) {
    if (waiter.tears_down() &&
        actor.since(waiter.since_ns) >= (waiter.graphs > 0 ? actor.patience_ns() : actor.timeout_ns))
      return std::pair(Stage::teardown, Lingering{{&actor, actor.member(waiter.comm)},
                                                  &waiter,
                                                  actor.since(waiter.since_ns),
                                                  standing.threads,
                                                  standing.profilers});
  }
  const int64_t still_ns = actor.since(std::max(standing.exit_ns, standing.progress_ns));
  if ((standing.exit_stage == wire::ExitStage::none && !standing.is_main_thread_gone()) || still_ns < actor.timeout_ns)
    return std::nullopt;
  return std::pair(standing.exit_stage != wire::ExitStage::none ? Stage::exit : Stage::kernel,
                   Lingering{{&actor}, blocked_call_of({&actor}), still_ns, standing.threads, standing.profilers});
}

std::string_view meaning_of(std::string_view state) {
  static const std::map<std::string_view, std::string_view> kMeanings{
      {"R", "running"}, {"S", "sleeping"}, {"D", "uninterruptible"},
      {"Z", "gone"},    {"T", "stopped"},  {"t", "stopped by a tracer"}};
  return kMeanings.contains(state) ? kMeanings.at(state) : "other";
}

// Threads that are alike share a line, and those that cannot be interrupted come first.
void add_threads(const Lingering& lingering, std::string_view whose, std::vector<std::string>& evidence) {
  if (lingering.threads.empty())
    return evidence.emplace_back("its threads are unknown, since /proc did not show them"), void();
  std::map<std::tuple<bool, std::string, std::string, std::string>, std::vector<int64_t>> alike;
  for (const Task& thread : lingering.threads)
    alike[{thread.state != "D", thread.state, thread.name, thread.where}].push_back(thread.id);
  evidence.push_back(fmt::format("the threads of {}:", whose));
  size_t rows = 0;
  for (const auto& [key, ids] : alike) {
    const auto& [is_ordinary, state, name, where] = key;
    if (rows++ == kMostThreadRows)
      return evidence.push_back(fmt::format("  and {} more kinds", alike.size() - kMostThreadRows));
    evidence.push_back(fmt::format("  {} {}{}: {} ({}){}{}", ids[0], name,
                                   ids.size() > 1 ? fmt::format(" and {} more", ids.size() - 1) : "", state,
                                   meaning_of(state), where.empty() ? "" : " in ", where));
  }
}

std::string profilers_text(const std::vector<Task>& profilers) {
  std::vector<std::string> names;
  names.reserve(profilers.size());
  for (const Task& profiler : profilers) names.push_back(fmt::format("{} (pid {})", profiler.name, profiler.id));
  return joined(names, " and ");
}

// Returns those to blame.
Crowd describe_teardown(Finding& finding, const std::vector<Lingering>& all, const Crowd& stuck) {
  const Lingering& first = all[0];
  const Group* group = first.who.member != nullptr ? first.who.member->group : nullptr;
  std::vector<Who> holders;
  uint64_t graphs = 0;
  for (const Lingering& each : all) {
    if (each.call->graphs > 0) holders.push_back(each.who);
    graphs = std::max(graphs, each.call->graphs);
  }
  std::vector<Who> gone;
  std::vector<Who> late;
  for (const Member* member : group != nullptr ? group->members : std::vector<const Member*>()) {
    if (!member->end->is_destroyed && !stuck.has(Who::of(member)))
      (member->actor->has_left || member->actor->has_faulted() ? gone : late).push_back(Who::of(member));
  }
  const Crowd holding(std::move(holders));
  const Crowd peers(!gone.empty() ? gone : late);
  if (!gone.empty()) {
    finding.message += fmt::format(", and {} ended without destroying the communicator", peers.name());
    finding.help.push_back(
        {"have every rank destroy its communicators before it exits, or use ncclCommAbort once a peer may be gone"});
  } else if (graphs > 0) {
    finding.message += fmt::format(", while {} that captured the communicator still {}", count_of(graphs, "graph"),
                                   graphs == 1 ? "exists" : "exist");
  } else if (!late.empty()) {
    finding.message += fmt::format(", which {} {} not called", peers.name(), peers.verb("has", "have"));
    finding.help.push_back(
        {"NCCL may wait for the other ranks here, so have every rank destroy its communicators, in the same order"});
  }
  add_activities(peers, finding.evidence);
  if (graphs > 0) {
    finding.evidence.push_back(fmt::format("graphs that hold the communicator: {}{} on {}",
                                           holding.all().size() > 1 ? "up to " : "", graphs, holding.name_and_place()));
    finding.help.push_back(
        {"destroy the graphs first, with their executables, since even ncclCommAbort waits for them; in PyTorch, reset "
         "or delete each CUDAGraph"});
  }
  if (group != nullptr) set_position(finding, {group}, std::nullopt);
  return !gone.empty() || (graphs == 0 && !late.empty()) ? peers : graphs > 0 ? holding : stuck;
}

std::string stage_text(Stage stage, const Lingering& first, const Crowd& stuck) {
  const store::Standing& standing = *first.who.actor->standing;
  const std::string time = human_duration(first.for_ns);
  const bool is_over = standing.has_ended && stage <= Stage::exit;
  const std::string_view has = is_over ? "had" : stuck.verb("has", "have");
  if (stage == Stage::teardown)
    return fmt::format("{} {} been in {} for {}", stuck.name(), has, first.call->info().name(), time);
  if (stage == Stage::profiler)
    return fmt::format("{} is still there, {} after {} ended", profilers_text(first.profilers), time, stuck.name());
  if (stage == Stage::kernel)
    return fmt::format("the main thread of {} has ended, but the process has stayed for {}", stuck.name(), time);
  const std::string where =
      standing.exit_stage == wire::ExitStage::python ? "past the end of the Python program" : "past exit()";
  return fmt::format("{} {} been {} for {}{}", stuck.name(), has, where, time,
                     first.call != nullptr ? fmt::format(", in {}", first.call->info().name()) : "");
}

Finding describe(Stage stage, std::vector<Lingering>& all) {
  std::ranges::stable_sort(all, std::greater<>(), &Lingering::for_ns);
  std::vector<Who> whos(all.size());
  std::ranges::transform(all, whos.begin(), &Lingering::who);
  const Crowd stuck(std::move(whos));
  const Lingering& first = all[0];
  const Actor& actor = *first.who.actor;
  Finding finding = new_finding(
      kExitHang, analysis::Severity::warning, actor,
      first.call != nullptr ? first.call->since_ns : std::max(actor.standing->exit_ns, actor.standing->progress_ns));
  finding.message = stage_text(stage, first, stuck);
  finding.evidence.push_back(
      Crowd(first.who).name_and_place() + " " +
      (first.call != nullptr ? waiter_text(actor, *first.call)
       : actor.standing->last_api == 0
           ? "is in no traced call"
           : fmt::format("is in no traced call; its last was {}", store::info_of(actor.standing->last_api).name())));
  if (all.size() > 1) finding.evidence.push_back("the same on " + stuck.name_and_place());
  const Crowd blamed = stage == Stage::teardown ? describe_teardown(finding, all, stuck) : stuck;
  const auto undestroyed = std::ranges::count_if(
      actor.members, [](const Member& member) { return member.group != nullptr && !member.end->is_destroyed; });
  if (stage == Stage::exit && undestroyed > 0)
    finding.evidence.push_back(fmt::format("it has not destroyed {}", count_of(undestroyed, "communicator")));
  const std::string attached = !first.profilers.empty() ? profilers_text(first.profilers)
                                                        : wire::names_of_neighbours(actor.standing->neighbours);
  if (stage != Stage::profiler)
    finding.evidence.push_back(attached.empty() ? "there was no sign of a profiler" : attached + " was attached");
  add_threads(first, stage == Stage::profiler ? first.profilers[0].name : Crowd(first.who).name(), finding.evidence);

  if (!attached.empty())
    finding.help.push_back(
        {"a profiler may still be writing its report; if it is stuck, it can hold up every later CUDA process, so see "
         "what it holds",
         "gputap doctor"});
  if (std::ranges::count(first.threads, "D", &Task::state) > 0)
    finding.help.push_back(
        {"a thread that cannot be interrupted is in the kernel, often in the GPU driver; if SIGKILL does not end it, "
         "the GPU needs a reset"});
  if (finding.help.empty())
    finding.help.push_back(
        {"see where its threads are", fmt::format("gdb -p {} -batch -ex 'thread apply all bt'", actor.process->pid)});
  const Group* group = first.who.member != nullptr ? first.who.member->group : nullptr;
  if (first.call != nullptr) set_call(finding, actor, first.call->api, first.call->stack);
  finding.culprits = blamed.parties(group);
  finding.waiting = stuck.parties(group);
  finding.waited_ns = first.for_ns;
  return finding;
}

}  // namespace

void find_exit_hangs(const Scene& scene, std::vector<Finding>& findings) {
  const LocalProc proc;
  std::set<int64_t> busy_profilers;
  std::vector<std::pair<Stage, Lingering>> found;
  for (const Actor& actor : scene.actors()) {
    for (const Task& profiler : actor.standing->profilers) {
      if (!actor.standing->has_ended || wire::clock_ns(CLOCK_REALTIME) - actor.standing->now_ns < actor.timeout_ns)
        busy_profilers.insert(profiler.id);
    }
    auto lingering = after_its_end(actor, proc);
    if (!lingering) lingering = before_its_end(actor);
    if (lingering) found.push_back(std::move(*lingering));
  }
  std::unordered_set<const model::Process*> accounted;
  for (const Finding& finding : found.empty() ? std::span<Finding>() : findings) {
    for (const analysis::Party& party : finding.waiting) accounted.insert(party.process);
    for (const analysis::Party& party :
         finding.kind == kMissingRank ? std::span(finding.culprits) : std::span<const analysis::Party>())
      accounted.insert(party.process);
  }
  std::map<Stage, std::vector<Lingering>> by_stage;
  for (auto& [stage, lingering] : found) {
    const bool is_echo = stage == Stage::profiler ? busy_profilers.contains(lingering.profilers[0].id)
                                                  : stage != Stage::kernel && lingering.call != nullptr &&
                                                        accounted.contains(lingering.who.actor->process);
    if (!is_echo) by_stage[stage].push_back(std::move(lingering));
  }
  for (auto& [stage, all] : by_stage) findings.push_back(describe(stage, all));
}

}  // namespace gputap::hangs
