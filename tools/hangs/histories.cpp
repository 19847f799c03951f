#include "tools/hangs/histories.h"

#include "collector/store/tracker.h"

namespace gputap::hangs {
namespace {

constexpr size_t kMostCalls = 1U << 20;
constexpr size_t kMostDistinct = 1U << 16;
constexpr size_t kMostSkimmedRead = 8;
constexpr size_t kMostRead = 64;
constexpr uint64_t kSkimmedBytes = 4U << 20;

}  // namespace

void History::add(uint64_t seq, const store::Issued& call) {
  // A group that failed gives its numbers back.
  if (seq >= first_ && seq < first_ + calls_.size()) calls_.resize(seq - first_);
  if (seq != first_ + calls_.size() || distinct_.size() == kMostDistinct) *this = History(), first_ = seq;
  if (calls_.size() == kMostCalls) calls_.pop_front(), ++first_;
  calls_.push_back(&*distinct_.insert(call).first);
}

const store::Issued* History::at(uint64_t seq) const {
  return seq >= first_ && seq - first_ < calls_.size() ? calls_[seq - first_] : nullptr;
}

const History* Histories::of(const Actor& actor, const store::SequenceKey& key) {
  const bool is_skimmed = actor.process->is_skimmed;
  if (!read_.contains(&actor)) {
    if (read_.size() >= (is_skimmed ? kMostSkimmedRead : kMostRead)) return nullptr;
    std::map<store::SequenceKey, History>& sequences = read_[&actor];
    store::Tracker tracker({}, [&](const store::SequenceKey& each, uint64_t seq, const store::Issued& call) {
      sequences[each].add(seq, call);
    });
    try {
      tracker.replay(actor.process->folder, is_skimmed ? kSkimmedBytes : UINT64_MAX);
    } catch (const store::TraceError&) {
      // What was read still holds.
    }
  }
  const auto found = read_[&actor].find(key);
  return found != read_[&actor].end() ? &found->second : nullptr;
}

}  // namespace gputap::hangs
