#include "collector/store/open_work.h"

#include <algorithm>

namespace gputap::store {
namespace {

constexpr size_t kMostParts = 384;
constexpr size_t kMostKeptAtEachEnd = 128;
constexpr size_t kMostEvents = 1U << 16;
constexpr size_t kMostStreams = 4096;

StreamName plain(StreamName name) {
  return {name.handle, name.handle <= wire::kPerThreadStream ? name.device : -1,
          name.handle == wire::kPerThreadStream ? name.tid : 0};
}

uint64_t reach_in(const Marks& marks, uint64_t stream) {
  const auto mark = std::ranges::find(marks, stream, &Mark::stream);
  return mark != marks.end() ? mark->work : 0;
}

void absorb(QueuedWork& work, const QueuedWork& later) {
  work.id = later.id;
  work.waits_for_all |= later.waits_for_all;
  std::unordered_map<uint64_t, size_t> places;
  for (size_t place = 0; work.parts.size() > 8 && place < work.parts.size(); ++place)
    places[work.parts[place].sequence] = place;
  for (const Work::Part& part : later.parts) {
    const auto same = places.empty() ? std::ranges::find(work.parts, part.sequence, &Work::Part::sequence)
                      : places.contains(part.sequence)
                          ? work.parts.begin() + static_cast<ptrdiff_t>(places[part.sequence])
                          : work.parts.end();
    if (same == work.parts.end()) {
      work.parts.push_back(part);
      continue;
    }
    same->end = std::max(same->end, part.end);
    same->sure_end = std::max(same->sure_end, part.sure_end);
  }
}

}  // namespace

Marks OpenWork::unfinished(Marks marks) const {
  std::erase_if(marks, [&](const Mark& mark) { return mark.work <= numbered_[mark.stream].done; });
  return marks;
}

void OpenWork::merge(Marks& marks, const Marks& more) const {
  for (const Mark& mark : more) {
    const auto same = std::ranges::find(marks, mark.stream, &Mark::stream);
    same != marks.end() ? void(same->work = std::max(same->work, mark.work)) : marks.push_back(mark);
  }
  marks = unfinished(std::move(marks));
}

// Anything that is given to the legacy stream waits for its device's blocking streams, and the other way round.
OpenWork::Stream& OpenWork::enter(StreamName name) {
  Stream& stream = streams_[plain(name)];
  stream.is_blocking |= name.handle == wire::kPerThreadStream;
  if (name.handle == wire::kLegacyStream) {
    for (const auto& [other_name, other] : streams_) {
      if (other.is_blocking && other.number != 0 && numbered_[other.number].device == name.device)
        merge(stream.marks, other.marks);
    }
  } else if (stream.is_blocking) {
    const auto legacy = streams_.find({wire::kLegacyStream, name.device, 0});
    if (legacy != streams_.end()) merge(stream.marks, legacy->second.marks);
  }
  return stream;
}

Marks OpenWork::add(std::vector<Launch> launches) {
  for (Launch& launch : launches) {
    for (const StreamName& name : launch.streams) merge(launch.work.after, enter(name).marks);
  }
  Marks own;
  for (auto& [work, names] : launches) {
    Stream& home = streams_[plain(names.back())];
    if (home.number == 0) home.number = numbered_.size(), numbered_.push_back({names.back().device});
    work.stream = home.number;
    work.first_id = work.id = numbered_[home.number].newest = ++last_id_;
    own.push_back({work.stream, work.id});
    for (const StreamName& name : names) {
      Marks& marks = streams_[plain(name)].marks;
      merge(marks, work.after);
      merge(marks, {own.back()});
    }
    parts_ += work.parts.size();
    works_.push_back(std::move(work));
  }
  if (parts_ > std::max(kMostParts, 2 * folded_parts_)) fold();
  return own;
}

// The oldest are where a job is stuck, and the newest are what its calls wait for.
void OpenWork::fold() {
  const size_t kept = std::max<size_t>(1, kMostKeptAtEachEnd * works_.size() / std::max(parts_, works_.size()));
  std::deque<QueuedWork> folded;
  std::map<std::pair<uint64_t, int64_t>, size_t> places;
  for (size_t place = 0; place < works_.size(); ++place) {
    QueuedWork& work = works_[place];
    const bool is_in_middle = place >= kept && place + kept < works_.size();
    const size_t into =
        is_in_middle ? places.try_emplace({work.stream, work.comm}, folded.size()).first->second : folded.size();
    into < folded.size() ? absorb(folded[into], work) : folded.push_back(std::move(work));
  }
  works_ = std::move(folded);
  std::ranges::sort(works_, {}, &Work::id);
  parts_ = 0;
  for (const QueuedWork& work : works_) parts_ += work.parts.size();
  folded_parts_ = parts_ > kMostParts ? parts_ : 0;
}

void OpenWork::drop(const Marks& own) {
  std::erase_if(works_, [&](const QueuedWork& work) {
    const bool is_own = work.first_id == work.id && std::ranges::count(own, work.id, &Mark::work) > 0;
    parts_ -= is_own ? work.parts.size() : 0;
    return is_own;
  });
}

void OpenWork::mark_timed(const Marks& own) {
  for (const Mark& mark : own) {
    const auto work = std::ranges::lower_bound(works_, mark.work, {}, &Work::id);
    if (work != works_.end() && work->id == mark.work) work->is_timed = true;
  }
}

void OpenWork::create_stream(StreamName name, bool is_blocking) {
  if (streams_.size() > kMostStreams)
    std::erase_if(streams_, [&](const auto& entry) { return unfinished(entry.second.marks).empty(); });
  streams_.erase(plain(name));
  if (is_blocking) streams_[plain(name)].is_blocking = true;
}

void OpenWork::record_event(uint64_t event, StreamName stream) {
  Marks marks = marks_of_stream(stream);
  if (marks.empty()) return forget_event(event);
  events_[event] = std::move(marks);
  if (events_.size() <= most_events_) return;
  std::erase_if(events_, [&](const auto& entry) { return unfinished(entry.second).empty(); });
  if (events_.size() > kMostEvents) events_.clear();
  most_events_ = std::max<size_t>(1024, 2 * events_.size());
}

void OpenWork::wait_for_event(StreamName stream, uint64_t event) {
  if (const Marks marks = marks_of_event(event); !marks.empty()) merge(enter(stream).marks, marks);
}

Marks OpenWork::marks_of_stream(StreamName stream) {
  return works_.empty() ? Marks() : unfinished(enter(stream).marks);
}

Marks OpenWork::marks_of_event(uint64_t event) const {
  const auto found = events_.find(event);
  return found != events_.end() ? unfinished(found->second) : Marks();
}

Marks OpenWork::marks_of_device(int64_t device) const {
  Marks marks;
  for (const QueuedWork& work : works_) {
    const bool is_there = device < 0 || numbered_[work.stream].device == device;
    if (is_there && reach_in(marks, work.stream) == 0) marks.push_back({work.stream, numbered_[work.stream].newest});
  }
  return marks;
}

Marks OpenWork::as_of(Marks marks, int64_t tid, int64_t time_ns) const {
  for (auto work = works_.rbegin(); work != works_.rend() && work->time_ns > time_ns; ++work) {
    const auto mark = std::ranges::find(marks, work->stream, &Mark::stream);
    if (work->tid != tid && mark != marks.end()) mark->work = std::min(mark->work, work->first_id - 1);
  }
  return unfinished(std::move(marks));
}

std::vector<QueuedWork> OpenWork::finish(const Marks& marks, int64_t time_ns) {
  std::vector<QueuedWork> finished;
  Marks reached = unfinished(marks);
  if (reached.empty()) return finished;
  // The newest first, since what a work came after has finished too.
  uint64_t newest = 0;
  for (const Mark& mark : reached) newest = std::max(newest, mark.work);
  const auto end = std::ranges::upper_bound(works_, newest, {}, &Work::id);
  auto kept = end;
  for (auto work = end; work != works_.begin();) {
    if (--work; work->id <= reach_in(reached, work->stream)) {
      merge(reached, work->after);
      parts_ -= work->parts.size();
      finished.push_back(std::move(*work));
    } else if (--kept != work) {
      *kept = std::move(*work);
    }
  }
  works_.erase(works_.begin(), kept);
  for (const Mark& mark : reached) numbered_[mark.stream].done = mark.work, numbered_[mark.stream].moved_ns = time_ns;
  return finished;
}

int64_t OpenWork::moved_ns(const Marks& marks) const {
  int64_t moved_ns = 0;
  for (const Mark& mark : marks) moved_ns = std::max(moved_ns, numbered_[mark.stream].moved_ns);
  return moved_ns;
}

}  // namespace gputap::store
