// What a rank issued before the few operations that its standing lists, read again from its records.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "tools/hangs/scene.h"

namespace gputap::hangs {

// An unbroken stretch of one sequence.
class History {
 public:
  void add(uint64_t seq, const store::Issued& call);
  // Null if it is not in the stretch.
  [[nodiscard]] const store::Issued* at(uint64_t seq) const;
  [[nodiscard]] uint64_t first() const { return first_; }

 private:
  uint64_t first_ = 0;
  std::deque<const store::Issued*> calls_;
  std::set<store::Issued> distinct_;
};

class Histories {
 public:
  // Null once a few processes have been read, so that the cost does not grow with the job.
  const History* of(const Actor& actor, const store::SequenceKey& key);

 private:
  std::map<const Actor*, std::map<store::SequenceKey, History>> read_;
};

}  // namespace gputap::hangs
