#include "tools/hangs/queues.h"

#include <algorithm>
#include <utility>

namespace gputap::hangs {

using store::SequenceKey;

Queues::Queues(const Scene& scene, const std::map<Channel, uint64_t>& mismatches)
    : scene_(scene), is_awake_(scene.actors().size()) {
  size_t works = 0;
  for (const Actor& actor : scene.actors()) works += actor.standing->works.size();
  tasks_.reserve(works);
  steps_.reserve(works);
  first_stream_.push_back(0);
  for (const Actor& actor : scene.actors()) add_tasks(actor);
  for (const auto& [channel, seq] : mismatches) {
    if (meeting_by_channel_.contains(channel)) meetings_[meeting_by_channel_[channel]].mismatch_at = seq;
  }
  play(kBuffered);
  play(kUnbuffered);
}

Queues::Index Queues::meeting_of(const Channel& channel) {
  const auto [known, is_new] = meeting_by_channel_.try_emplace(channel, meetings_.size());
  if (!is_new) return known->second;
  Meeting& meeting = meetings_.emplace_back(Meeting{channel, static_cast<Index>(ends_.size())});
  const auto add_end = [&](const Member* member, const store::Sequence* sequence) {
    meeting.is_uncertain |= ends_.emplace_back(End{member, sequence, known->second}).is_uncertain();
    if (sequence != nullptr) meeting.last_ns = std::max(meeting.last_ns, member->actor->common_ns(sequence->last_ns));
  };
  const Group& group = *channel.group;
  if (channel.is_of_collectives()) {
    for (const Member* member : group.members) add_end(member, member->collectives);
  } else {
    if (const Member* sender = group.member(channel.from))
      add_end(sender, sender->sequence(SequenceKey::sends, channel.to));
    if (const Member* receiver = group.member(channel.to))
      add_end(receiver, receiver->sequence(SequenceKey::recvs, channel.from));
  }
  meeting.end_end = ends_.size();
  meeting.lacks_ends = meeting.end_end - meeting.first_end < (channel.is_of_collectives() ? group.nranks : 2);
  return known->second;
}

Queues::Index Queues::end_of(const Member& member, const SequenceKey& key) {
  const Meeting& meeting = meetings_[meeting_of(Channel::of(member, key))];
  if (key.kind != SequenceKey::collectives)
    return key.kind == SequenceKey::sends ? meeting.first_end : meeting.end_end - 1;
  const std::vector<const Member*>& members = member.group->members;
  return meeting.first_end +
         (meeting.lacks_ends ? std::ranges::lower_bound(members, member.rank(), {}, &Member::rank) - members.begin()
                             : member.rank());
}

Queues::Index Queues::stream_of(const Actor& actor, uint64_t number) const {
  for (Index stream = first_stream_[index_of(actor)]; stream < first_stream_[index_of(actor) + 1]; ++stream) {
    if (streams_[stream].number == number) return stream;
  }
  return kNone;
}

void Queues::add_tasks(const Actor& actor) {
  const store::Standing& standing = *actor.standing;
  const Index first = tasks_.size();
  for (const store::Work& work : standing.works) tasks_.push_back({&actor, &work});
  std::ranges::sort(tasks_.begin() + first, tasks_.end(), {}, [](const Task& task) { return task.work->first_id; });
  first_stream_.push_back(streams_.size());
  std::vector<Index> ends(standing.works.empty() ? 0 : standing.sequences.size(), kNone);
  for (Index index = first; index < tasks_.size(); ++index) {
    Task& task = tasks_[index];
    if (const Index stream = stream_of(actor, task.work->stream); stream != kNone) {
      tasks_[std::exchange(streams_[stream].last, index)].next_in_stream = index;
    } else {
      streams_.push_back({task.work->stream, index, index});
      ++first_stream_.back();
    }
    task.first_step = steps_.size();
    for (const store::Work::Part& part : task.work->parts) {
      if (ends[part.sequence] == kNone) {
        const SequenceKey& key = standing.sequences[part.sequence].key;
        const Member* member = actor.member(key.comm);
        if (member == nullptr || key.peer < 0) continue;
        ends[part.sequence] = end_of(*member, key);
      }
      End& end = ends_[ends[part.sequence]];
      (end.last_step != kNone ? steps_[end.last_step].next_of_end : end.first_step) = steps_.size();
      end.last_step = steps_.size();
      steps_.push_back({&part, index, ends[part.sequence]});
    }
    task.end_step = steps_.size();
  }
  if (standing.launches_block) order_blocking_launches(actor);
}

// While one thread's blocking launch waits for its kernel, no other thread's gets to the device.
void Queues::order_blocking_launches(const Actor& actor) {
  std::vector<const store::Waiter*> launchers;
  for (const store::Waiter& waiter : actor.standing->waiters) {
    if (waiter.how == store::Waiter::blocked && !wire::is_of_driver(waiter.info().role)) launchers.push_back(&waiter);
  }
  std::ranges::stable_sort(launchers, {}, &store::Waiter::since_ns);
  std::map<int64_t, Index> first_by_device;
  for (const store::Waiter* waiter : launchers) {
    const std::vector<Index> own = awaited(actor, waiter->awaits);
    if (own.empty()) continue;
    const Index first = first_by_device.try_emplace(waiter->device, own.back()).first->second;
    if (first != own.back() && tasks_[first].work->stream != tasks_[own.back()].work->stream)
      tasks_[own.back()].blocker = first;
  }
}

std::vector<Queues::Index> Queues::awaited(const Actor& actor, const store::Marks& marks) const {
  std::vector<Index> found;
  for (const store::Mark& mark : marks) {
    const Index stream = stream_of(actor, mark.stream);
    for (Index task = stream != kNone ? streams_[stream].first : kNone;
         task != kNone && tasks_[task].work->first_id <= mark.work; task = tasks_[task].next_in_stream)
      found.push_back(task);
  }
  std::ranges::sort(found);
  return found;
}

Queues::Index Queues::first_stuck(Buffering buffering, const Actor& actor, const store::Mark& mark,
                                  bool counts_part) const {
  const Index stream = stream_of(actor, mark.stream);
  if (stream == kNone) return kNone;
  for (Index task = outcomes_[buffering].heads[stream]; task != kNone && tasks_[task].work->first_id <= mark.work;
       task = tasks_[task].next_in_stream) {
    if (!has_finished(buffering, task) && (counts_part || tasks_[task].work->id <= mark.work)) return task;
  }
  return kNone;
}

uint64_t Queues::reach(Buffering buffering, Index end) const {
  if (ends_[end].is_uncertain()) return UINT64_MAX;
  if (const Index step = queued_step(buffering, end); step != kNone) return steps_[step].part->first;
  return ends_[end].sequence != nullptr ? ends_[end].sequence->launched : 0;
}

bool Queues::is_stuck(Buffering buffering, const Step& step) const {
  const Index meeting = ends_[step.end].meeting;
  return step.part->end > meetings_[meeting].mismatch_at ||
         floor(buffering, meeting) < (buffering == kBuffered ? step.part->sure_end : step.part->end);
}

void Queues::wake(const Actor& actor) {
  if (is_awake_[index_of(actor)]) return;
  is_awake_[index_of(actor)] = true;
  awake_.push_back(&actor);
}

void Queues::find_floor(Buffering buffering, Index meeting) {
  auto& [floor, count] = outcomes_[buffering].floors[meeting] = {UINT64_MAX, 0};
  for (Index end = meetings_[meeting].first_end; end < meetings_[meeting].end_end; ++end) {
    const uint64_t its = reach(buffering, end);
    if (its < floor) floor = its, count = 0;
    count += its == floor ? 1 : 0;
    wake(*ends_[end].member->actor);
  }
}

void Queues::start(Buffering buffering, Index task) {
  Outcome& outcome = outcomes_[buffering];
  outcome.stages[task] = kStarted;
  for (const Step& step : steps_of(task)) {
    const uint64_t before = reach(buffering, step.end);
    Index& queued = outcome.queued[step.end];
    while (queued != kNone && has_started(buffering, steps_[queued].task)) queued = steps_[queued].next_of_end;
    const Index meeting = ends_[step.end].meeting;
    auto& [floor, count] = outcome.floors[meeting];
    if (before == floor && reach(buffering, step.end) > floor && --count == 0) find_floor(buffering, meeting);
  }
}

// Whether anything finished.
bool Queues::advance(Buffering buffering, const Actor& actor, Index stream) {
  Outcome& outcome = outcomes_[buffering];
  bool has_moved = false;
  for (Index index = outcome.heads[stream]; index != kNone; index = tasks_[index].next_in_stream) {
    const Task& task = tasks_[index];
    if (outcome.stages[index] == kQueued) {
      const auto holds_it = [&](const store::Mark& mark) { return first_stuck(buffering, actor, mark) != kNone; };
      if (std::ranges::any_of(task.work->after, holds_it)) break;
      if (buffering == kUnbuffered && task.blocker != kNone && !has_finished(buffering, task.blocker)) break;
      start(buffering, index);
    }
    if (outcome.stages[index] == kStarted &&
        std::ranges::none_of(steps_of(index), [&](const Step& step) { return is_stuck(buffering, step); })) {
      outcome.stages[index] = kFinished;
      has_moved = true;
    }
    if (outcome.stages[index] == kFinished && outcome.heads[stream] == index)
      outcome.heads[stream] = task.next_in_stream;
  }
  return has_moved;
}

void Queues::play(Buffering buffering) {
  Outcome& outcome = outcomes_[buffering];
  outcome.stages.assign(tasks_.size(), kQueued);
  for (const Stream& stream : streams_) outcome.heads.push_back(stream.first);
  for (const End& end : ends_) outcome.queued.push_back(end.first_step);
  outcome.floors.resize(meetings_.size());
  for (const Actor& actor : scene_.actors()) wake(actor);
  for (Index meeting = 0; meeting < meetings_.size(); ++meeting) find_floor(buffering, meeting);
  for (; !awake_.empty(); awake_.pop_front()) {
    const Actor& actor = *awake_.front();
    is_awake_[index_of(actor)] = false;
    // What a process had open when it died may or may not have run.
    if (buffering == kUnbuffered && (actor.has_left || actor.has_faulted())) continue;
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (Index stream = first_stream_[index_of(actor)]; stream < first_stream_[index_of(actor) + 1]; ++stream)
        has_moved |= advance(buffering, actor, stream);
    }
  }
}

}  // namespace gputap::hangs
