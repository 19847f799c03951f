// Plays out the open work of every rank, to see what could still finish if nothing more were issued.
#pragma once

#include <array>
#include <map>

#include "tools/hangs/scene.h"

namespace gputap::hangs {

// A send, or a collective with a root, may end into a buffer before its peers come. NCCL does not promise that.
enum Buffering : uint8_t { kBuffered, kUnbuffered };

class Queues {
 public:
  using Index = uint32_t;
  static constexpr Index kNone = UINT32_MAX;

  // The lists are linked through the indices, since there may be millions of items.
  struct Task {
    const Actor* actor;
    const store::Work* work;
    Index first_step;
    Index end_step;
    Index next_in_stream = kNone;
    Index blocker = kNone;  // another thread's launch, which has to return first
  };
  struct Step {
    const store::Work::Part* part;
    Index task;
    Index end;
    Index next_of_end = kNone;
  };
  // One rank's side of a meeting.
  struct End {
    const Member* member;
    const store::Sequence* sequence;  // may be null
    Index meeting;
    Index first_step = kNone;
    Index last_step = kNone;

    [[nodiscard]] bool is_uncertain() const {
      return sequence != nullptr ? sequence->is_uncertain : member->actor->standing->lacks_sequences;
    }
  };
  // A channel that has open work.
  struct Meeting {
    Channel channel;
    Index first_end;
    Index end_end;
    uint64_t mismatch_at = UINT64_MAX;
    int64_t last_ns = 0;      // when anybody last issued on it, by the common clock
    bool lacks_ends = false;  // some are not traced
    bool is_uncertain = false;
  };

  Queues(const Scene& scene, const std::map<Channel, uint64_t>& mismatches);

  [[nodiscard]] const std::vector<Task>& tasks() const { return tasks_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  [[nodiscard]] const std::vector<End>& ends() const { return ends_; }
  [[nodiscard]] const std::vector<Meeting>& meetings() const { return meetings_; }
  [[nodiscard]] std::span<const Step> steps_of(Index task) const {
    return std::span(steps_).subspan(tasks_[task].first_step, tasks_[task].end_step - tasks_[task].first_step);
  }
  // All that a wait for these marks waits for, the oldest first.
  [[nodiscard]] std::vector<Index> awaited(const Actor& actor, const store::Marks& marks) const;

  // The rest tell how things stand once all that can finish has.
  // The first work in the mark's stream that holds it up, if any. A folded one counts only if all of it would.
  [[nodiscard]] Index first_stuck(Buffering buffering, const Actor& actor, const store::Mark& mark,
                                  bool counts_part = false) const;
  [[nodiscard]] bool has_started(Buffering buffering, Index task) const {
    return outcomes_[buffering].stages[task] != kQueued;
  }
  [[nodiscard]] bool has_finished(Buffering buffering, Index task) const {
    return outcomes_[buffering].stages[task] == kFinished;
  }
  [[nodiscard]] bool is_stuck(Buffering buffering, const Step& step) const;
  // How many operations every end has been able to start.
  [[nodiscard]] uint64_t floor(Buffering buffering, Index meeting) const {
    return outcomes_[buffering].floors[meeting].first;
  }
  [[nodiscard]] uint64_t reach(Buffering buffering, Index end) const;
  // Its first that could not start; kNone if it has issued no more.
  [[nodiscard]] Index queued_step(Buffering buffering, Index end) const { return outcomes_[buffering].queued[end]; }

 private:
  enum Stage : uint8_t { kQueued, kStarted, kFinished };
  struct Stream {
    uint64_t number;
    Index first;
    Index last;
  };
  struct Outcome {
    std::vector<Stage> stages;                        // by task
    std::vector<Index> heads;                         // by stream: its first task that has not finished
    std::vector<Index> queued;                        // by end
    std::vector<std::pair<uint64_t, size_t>> floors;  // by meeting, with the number of ends that are at it
  };

  void add_tasks(const Actor& actor);
  Index end_of(const Member& member, const store::SequenceKey& key);
  Index meeting_of(const Channel& channel);
  void order_blocking_launches(const Actor& actor);
  [[nodiscard]] size_t index_of(const Actor& actor) const { return &actor - scene_.actors().data(); }
  [[nodiscard]] Index stream_of(const Actor& actor, uint64_t number) const;

  void play(Buffering buffering);
  bool advance(Buffering buffering, const Actor& actor, Index stream);
  void start(Buffering buffering, Index task);
  void find_floor(Buffering buffering, Index meeting);
  void wake(const Actor& actor);

  const Scene& scene_;
  std::vector<Task> tasks_;
  std::vector<Step> steps_;
  std::vector<End> ends_;
  std::vector<Meeting> meetings_;
  std::map<Channel, Index> meeting_by_channel_;
  std::vector<Stream> streams_;
  std::vector<Index> first_stream_;  // by actor, and one more
  std::array<Outcome, 2> outcomes_;
  std::deque<const Actor*> awake_;
  std::vector<bool> is_awake_;
};

}  // namespace gputap::hangs
