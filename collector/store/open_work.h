// Follows a process's streams and events, to know which of its communication is still open, and what waits for it.
// Where it has to simplify, it leaves out an order between two works, and never invents one.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "collector/store/standing.h"

namespace gputap::store {

// A stream as a call names it. The device and the thread count only for the default streams.
struct StreamName {
  uint64_t handle = 0;
  int64_t device = -1;
  int64_t tid = 0;

  auto operator<=>(const StreamName&) const = default;
};

struct QueuedWork : Work {
  int64_t comm = 0;
  int64_t tid = 0;
  int64_t time_ns = 0;
  bool waits_for_all = false;
  bool is_timed = false;
};

class OpenWork {
 public:
  struct Launch {
    QueuedWork work;
    std::vector<StreamName> streams;  // it runs in the last, and is in order with them all
  };

  // Those of one group, which are in no known order among themselves. Returns their marks.
  Marks add(std::vector<Launch> launches);
  void drop(const Marks& own);
  void mark_timed(const Marks& own);

  void create_stream(StreamName name, bool is_blocking);
  void record_event(uint64_t event, StreamName stream);
  void wait_for_event(StreamName stream, uint64_t event);
  void forget_event(uint64_t event) { events_.erase(event); }
  void forget_events() { events_.clear(); }

  // What a wait for each would wait for. A device of -1 is every one.
  Marks marks_of_stream(StreamName stream);
  [[nodiscard]] Marks marks_of_event(uint64_t event) const;
  [[nodiscard]] Marks marks_of_device(int64_t device) const;
  // Without what other threads queued once the call had begun.
  [[nodiscard]] Marks as_of(Marks marks, int64_t tid, int64_t time_ns) const;

  // Returns the works that this finishes.
  std::vector<QueuedWork> finish(const Marks& marks, int64_t time_ns);
  // When any of that work last finished; 0 if none has.
  [[nodiscard]] int64_t moved_ns(const Marks& marks) const;
  [[nodiscard]] Marks unfinished(Marks marks) const;

  [[nodiscard]] const std::deque<QueuedWork>& works() const { return works_; }

 private:
  struct Stream {
    Marks marks;
    bool is_blocking = false;
    uint64_t number = 0;  // from 1, once it has had work
  };
  struct Numbered {
    int64_t device = -1;
    uint64_t done = 0;
    uint64_t newest = 0;
    int64_t moved_ns = 0;
  };

  Stream& enter(StreamName name);
  void merge(Marks& marks, const Marks& more) const;
  void fold();

  std::map<StreamName, Stream> streams_;
  std::vector<Numbered> numbered_{1};
  std::unordered_map<uint64_t, Marks> events_;
  size_t most_events_ = 1024;
  std::deque<QueuedWork> works_;
  size_t parts_ = 0;
  size_t folded_parts_ = 0;
  uint64_t last_id_ = 0;
};

}  // namespace gputap::store
