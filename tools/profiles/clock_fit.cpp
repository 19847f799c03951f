// One tool's record of a call lies inside the other's. A job repeats itself, so many offsets pair its calls roughly,
// but only the true one also reproduces the jitter between them.
#include "tools/profiles/clock_fit.h"

#include <algorithm>
#include <array>
#include <set>

namespace gputap::profiles {
namespace {

constexpr int64_t kToleranceNs = 10'000;
constexpr int64_t kNsPerNsOfDrift = 5000;
constexpr int64_t kSameClockNs = 1'000'000;
constexpr size_t kAnchors = 5;
constexpr size_t kProbeLength = 48;
constexpr size_t kFinalists = 12;

struct Walk : ClockFit {
  size_t paired = 0;
  size_t covered = 0;  // by the time of the other tool's trace
  int64_t moved_ns = 0;
  int64_t cost_ns = 0;
};

class Walker {
 public:
  Walker(const std::vector<TimedCall>& some, const std::vector<TimedCall>& all) : some_(some), all_(all) {}

  // Pairs `count` calls from `first` on, forwards or backwards, letting the offset drift. Gives up past `most_ns`.
  void walk(Walk& walk, size_t first, size_t count, int direction, int64_t offset_ns,
            int64_t most_ns = INT64_MAX) const {
    int64_t last_ns = some_[first].start_ns;
    std::optional<size_t> last_partner;
    for (size_t step = 0; step < count && walk.cost_ns <= most_ns; ++step) {
      const size_t place = first + step * direction;
      const TimedCall& call = some_[place];
      const int64_t tolerance_ns = kToleranceNs + std::abs(call.start_ns - last_ns) / kNsPerNsOfDrift;
      const std::optional<size_t> partner = nearest(call, offset_ns, tolerance_ns, last_partner);
      walk.covered +=
          call.end_ns + offset_ns >= all_.front().start_ns && call.start_ns + offset_ns <= all_.back().end_ns ? 1 : 0;
      if (!partner) {
        walk.cost_ns += kToleranceNs;
        continue;
      }
      const int64_t move_ns = miss_of(call, all_[*partner], offset_ns);
      offset_ns += move_ns;
      walk.cost_ns += std::min(std::abs(move_ns), kToleranceNs);
      walk.moved_ns += std::min(std::abs(move_ns), kToleranceNs);
      ++walk.paired;
      last_ns = call.start_ns;
      last_partner = partner;
      if (!walk.partners.empty()) walk.partners[place] = partner;
    }
    if (direction < 0) walk.offset_ns = offset_ns;
  }

  static bool may_pair(const TimedCall& call, const TimedCall& other) {
    return call.kind == other.kind && (call.tid == 0 || call.tid == other.tid);
  }

  static int64_t centre_offset(const TimedCall& call, const TimedCall& other) {
    return (other.start_ns - call.start_ns) / 2 + (other.end_ns - call.end_ns) / 2;
  }

 private:
  // How far the offset has to move for one to lie inside the other.
  static int64_t miss_of(const TimedCall& call, const TimedCall& other, int64_t offset_ns) {
    const auto [least, most] = std::minmax({other.start_ns - call.start_ns, other.end_ns - call.end_ns});
    return std::clamp(offset_ns, least, most) - offset_ns;
  }

  // Nothing unless one is clearly the nearest.
  [[nodiscard]] std::optional<size_t> nearest(const TimedCall& call, int64_t offset_ns, int64_t tolerance_ns,
                                              std::optional<size_t> taken) const {
    constexpr size_t kMostEarlier = 8;  // that may have begun sooner, and still be in progress
    const auto place_of = [&](int64_t time_ns) -> size_t {
      return std::ranges::lower_bound(all_, time_ns, {}, &TimedCall::start_ns) - all_.begin();
    };
    const size_t from = place_of(call.start_ns + offset_ns - tolerance_ns);
    std::optional<size_t> best;
    std::array<int64_t, 2> misses_ns{INT64_MAX, INT64_MAX};
    for (size_t place = from - std::min(from, kMostEarlier);
         place < all_.size() && all_[place].start_ns <= call.end_ns + offset_ns + tolerance_ns; ++place) {
      if (place == taken || !may_pair(call, all_[place])) continue;
      const int64_t miss_ns = std::abs(miss_of(call, all_[place], offset_ns));
      if (miss_ns < misses_ns[0]) best = place;
      misses_ns = {std::min(misses_ns[0], miss_ns), std::clamp(miss_ns, misses_ns[0], misses_ns[1])};
    }
    return misses_ns[0] <= tolerance_ns && misses_ns[1] > 2 * misses_ns[0] ? best : std::nullopt;
  }

  const std::vector<TimedCall>& some_;
  const std::vector<TimedCall>& all_;
};

struct Start {
  int64_t cost_ns;
  int64_t distance_ns;  // between the clocks
  size_t anchor;
  int64_t offset_ns;

  auto operator<=>(const Start&) const = default;
};

// For a few calls, each partner that it may have is tried on the calls that follow.
std::vector<Start> likely_starts(const std::vector<TimedCall>& some, const std::vector<TimedCall>& all) {
  const Walker walker(some, all);
  const size_t length = std::min(some.size(), kProbeLength);
  std::set<size_t> anchors;
  for (size_t part = 0; part < kAnchors; ++part) anchors.insert((some.size() - length / 2 - 1) * part / (kAnchors - 1));
  std::vector<Start> starts;
  for (const size_t anchor : anchors) {
    std::set<Start> best;
    std::optional<Start> nearest;
    for (const TimedCall& other : all) {
      if (!Walker::may_pair(some[anchor], other)) continue;
      const int64_t offset_ns = Walker::centre_offset(some[anchor], other);
      Walk probe;
      walker.walk(probe, anchor, std::min(length, some.size() - anchor), 1, offset_ns,
                  best.size() < kFinalists ? INT64_MAX : best.rbegin()->cost_ns);
      const Start start{probe.cost_ns, std::abs(offset_ns), anchor, offset_ns};
      if (!nearest || start.distance_ns < nearest->distance_ns) nearest = start;
      best.insert(start);
      if (best.size() > kFinalists) best.erase(std::prev(best.end()));
    }
    if (nearest) best.insert(*nearest);
    starts.insert(starts.end(), best.begin(), best.end());
  }
  return starts;
}

bool disagree(const Walk& one, const Walk& other) {
  size_t different = 0;
  for (size_t place = 0; place < one.partners.size(); ++place)
    different += one.partners[place] && other.partners[place] && one.partners[place] != other.partners[place] ? 1 : 0;
  return 2 * different > std::min(one.paired, other.paired);
}

}  // namespace

std::optional<ClockFit> fit_clocks(const std::vector<TimedCall>& some, const std::vector<TimedCall>& all) {
  if (some.empty() || all.empty()) return std::nullopt;
  const Walker walker(some, all);
  std::vector<Walk> walks;
  for (const Start& start : likely_starts(some, all)) {
    Walk walk{{0, std::vector<std::optional<size_t>>(some.size())}};
    walker.walk(walk, start.anchor, start.anchor + 1, -1, start.offset_ns);
    --walk.paired, --walk.covered;  // the anchor comes again
    walker.walk(walk, start.anchor, some.size() - start.anchor, 1, start.offset_ns);
    if (2 * walk.paired >= walk.covered) walks.push_back(std::move(walk));
  }
  if (walks.empty()) return std::nullopt;
  std::ranges::stable_sort(walks, {}, &Walk::cost_ns);
  // What is left fits about as well as the best. If any of that pairs differently, only agreeing clocks can decide.
  const int64_t most_ns = walks[0].cost_ns + walks[0].moved_ns + kToleranceNs / 2;
  std::erase_if(walks, [&](const Walk& walk) { return walk.cost_ns > most_ns; });
  const bool is_close_fit = walks[0].paired >= 8 && 10 * walks[0].paired >= 9 * walks[0].covered &&
                            walks[0].moved_ns <= 3000 * static_cast<int64_t>(walks[0].paired);
  const auto disagrees = [&](const Walk& walk) { return disagree(walk, walks[0]); };
  if (!is_close_fit || std::ranges::any_of(walks, disagrees))
    std::erase_if(walks, [](const Walk& walk) { return std::abs(walk.offset_ns) > kSameClockNs; });
  if (walks.empty() || std::ranges::any_of(walks, disagrees)) return std::nullopt;

  // Two calls that claim one partner leave both in doubt.
  ClockFit fit = std::move(walks[0]);
  std::vector<uint8_t> claims(all.size());
  for (const std::optional<size_t> partner : fit.partners) {
    if (partner) claims[*partner] = std::min(2, claims[*partner] + 1);
  }
  for (std::optional<size_t>& partner : fit.partners) {
    if (partner && claims[*partner] > 1) partner.reset();
  }
  return fit;
}

}  // namespace gputap::profiles
