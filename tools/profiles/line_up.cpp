// Ranks start recording at different collectives, and their clocks differ. But they all finish an all-reduce together,
// so two ranks' lists are shifted against each other until their ends keep a constant distance.
#include "tools/profiles/line_up.h"

#include <algorithm>
#include <map>
#include <set>

#include "tools/model/names.h"

namespace gputap::profiles {
namespace {

constexpr int64_t kMostShift = 32;
constexpr int64_t kSamples = 64;
constexpr int64_t kSameClockNs = 1'000'000;

struct Entry {
  const KernelRun* run;
  wire::Role role;
};

// One rank's collectives in one group or, where the file names none, in one stream.
struct List {
  const Profile* profile = nullptr;
  std::string comm;
  std::string_view library;
  std::vector<Entry> entries;
  int64_t shift = 0;      // from its own places to those in its group's first list
  int64_t offset_ns = 0;  // from its ends to theirs
};

// Nothing if they cannot be one collective, else whether their ends should coincide.
std::optional<bool> must_end_together(const Entry& one, const Entry& other) {
  const auto& size = one.run->label->in_elements;
  const auto& other_size = other.run->label->in_elements;
  const bool may_be_uneven = one.role != wire::Role::all_reduce && one.role != wire::Role::broadcast;
  if (one.role != other.role || (size && other_size && size != other_size && !may_be_uneven)) return std::nullopt;
  return wire::waits_for_all(one.role);
}

// 0 if they end together, and 1 if they are as far apart as is allowed, or further.
double miss_of(const KernelRun& one, const KernelRun& other, int64_t offset_ns, const Profile& profile) {
  constexpr int64_t kNsPerNsOfDrift = 100'000;
  const int64_t shorter_ns = std::min(one.end_ns - one.start_ns, other.end_ns - other.start_ns);
  const int64_t allowed_ns = 50'000 + shorter_ns / 10 + (profile.end_ns - profile.start_ns) / kNsPerNsOfDrift;
  return std::min(1.0, std::abs(static_cast<double>(one.end_ns - other.end_ns) - static_cast<double>(offset_ns)) /
                           static_cast<double>(allowed_ns));
}

struct Fit {
  int64_t shift;
  int64_t offset_ns;
  double miss;
};

std::optional<Fit> fit_at(const List& first, const List& list, int64_t shift) {
  const int64_t begin = std::max<int64_t>(0, -shift);
  const int64_t count = std::min(std::ssize(list.entries), std::ssize(first.entries) - shift) - begin;
  if (2 * count < std::min(std::ssize(list.entries), std::ssize(first.entries))) return std::nullopt;
  std::vector<std::pair<const KernelRun*, const KernelRun*>> pairs;
  for (int64_t sample = 0; sample < std::min(count, kSamples); ++sample) {
    const int64_t place = begin + sample * count / std::min(count, kSamples);
    const std::optional<bool> together = must_end_together(first.entries[place + shift], list.entries[place]);
    if (!together) return std::nullopt;
    if (*together) pairs.emplace_back(first.entries[place + shift].run, list.entries[place].run);
  }
  if (pairs.empty()) return std::nullopt;
  const auto distance = [](const auto& pair) { return pair.first->end_ns - pair.second->end_ns; };
  std::ranges::nth_element(pairs, pairs.begin() + std::ssize(pairs) / 2, {}, distance);
  Fit fit{shift, distance(pairs[pairs.size() / 2]), 0};
  // Any one or two can be made to coincide.
  if (pairs.size() < 3 && std::abs(fit.offset_ns) > kSameClockNs) return std::nullopt;
  for (const auto& [one, other] : pairs)
    fit.miss += miss_of(*one, *other, fit.offset_ns, *list.profile) / static_cast<double>(pairs.size());
  return fit.miss <= (list.comm.empty() ? 0.3 : 0.6) ? std::optional(fit) : std::nullopt;
}

// Of the shifts that fit about equally well, the one that makes the clocks differ least.
bool fit_to(const List& first, List& list) {
  if (first.comm != list.comm || first.library != list.library) return false;
  const int64_t middle = std::ssize(list.entries) / 2;
  const int64_t by_time =
      std::ranges::partition_point(
          first.entries, [&](const Entry& entry) { return entry.run->end_ns < list.entries[middle].run->end_ns; }) -
      first.entries.begin() - middle;
  std::set<int64_t> shifts;
  for (int64_t shift = -kMostShift; shift <= kMostShift; ++shift) shifts.insert({shift, by_time + shift});
  std::vector<Fit> fits;
  for (const int64_t shift : shifts) {
    if (const std::optional<Fit> fit = fit_at(first, list, shift)) fits.push_back(*fit);
  }
  if (fits.empty()) return false;
  const double least = std::ranges::min(fits, {}, &Fit::miss).miss;
  std::erase_if(fits, [&](const Fit& fit) { return fit.miss > 2 * least + 0.02; });
  const Fit best = std::ranges::min(fits, {}, [](const Fit& fit) { return std::abs(fit.offset_ns); });
  list.shift = best.shift;
  list.offset_ns = best.offset_ns;
  return true;
}

std::vector<List> lists_of(const Profile& profile) {
  std::map<std::tuple<std::string, std::string_view, std::optional<int64_t>, int64_t>, List> lists;
  for (const KernelRun& run : profile.runs) {
    const std::optional<wire::Role> role = run.label != nullptr ? role_in(run.label->name) : std::nullopt;
    if (!role || !wire::is_collective(*role) || run.label->seq || !run.label->calls.empty()) continue;
    const std::string& comm = run.label->comm;
    const std::string_view library = run.shape->kernel->library;
    List& list = lists[{comm, library, run.shape->device, comm.empty() ? run.shape->stream : 0}];
    if (list.entries.empty()) list = {&profile, comm, library};
    // Of a call's kernels, the last says when it ended.
    if (!list.entries.empty() && list.entries.back().run->label == run.label) list.entries.pop_back();
    list.entries.push_back({&run, *role});
  }
  std::vector<List> all;
  all.reserve(lists.size());
  for (auto& entry : lists) all.push_back(std::move(entry.second));
  return all;
}

void number(const std::vector<List>& group, const std::string& inferred_comm) {
  const List& first = group[0];
  const int64_t least_shift = std::ranges::min_element(group, {}, &List::shift)->shift;
  for (const List& list : group) {
    for (int64_t place = 0; place < std::ssize(list.entries); ++place) {
      const Entry& entry = list.entries[place];
      Label& label = *entry.run->label;
      const int64_t other = place + list.shift;
      if (other >= 0 && other < std::ssize(first.entries)) {
        const std::optional<bool> together = must_end_together(first.entries[other], entry);
        // A stream may also carry another group's collectives.
        const bool is_apart = list.comm.empty() && together == true &&
                              miss_of(*first.entries[other].run, *entry.run, list.offset_ns, *list.profile) == 1;
        if (!together || is_apart) continue;
      }
      label.seq = other - least_shift;
      if (!list.comm.empty()) continue;
      label.comm = inferred_comm;
      if (list.profile->world_size != std::ssize(group) || (label.group_size && label.group_size != std::ssize(group)))
        continue;
      label.group_size = list.profile->world_size;
      label.rank = list.profile->rank;
      complete_sizes(label);
    }
  }
}

}  // namespace

void line_up(std::span<const std::unique_ptr<Profile>> profiles) {
  if (profiles.size() < 2) return;
  std::vector<std::vector<List>> groups;
  for (const auto& profile : profiles) {
    for (List& list : lists_of(*profile)) {
      auto group = std::ranges::find_if(groups, [&](const std::vector<List>& each) {
        return (each.back().profile != list.profile || !list.comm.empty()) && fit_to(each[0], list);
      });
      if (group == groups.end()) group = groups.emplace(group);
      group->push_back(std::move(list));
    }
  }
  std::ranges::stable_sort(groups, std::greater<>(), &std::vector<List>::size);
  std::set<std::string> numbered;
  size_t inferred = 0;
  for (const std::vector<List>& group : groups) {
    const std::string& comm = group[0].comm;
    // Parts of one group that do not line up with each other would number different collectives alike.
    if (group.size() < 2 || (!comm.empty() && !numbered.insert(comm).second)) continue;
    number(group, comm.empty() ? std::string(kInferredComm) + std::to_string(++inferred) : "");
  }
}

}  // namespace gputap::profiles
