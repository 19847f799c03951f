#include "tools/writers/steps_text.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "tools/model/range_pattern.h"
#include "tools/writers/collectives_text.h"

namespace gputap::writers {
namespace {

using analysis::CollectiveRow;
using Cells = std::vector<std::string>;
using enum Table::Align;

constexpr size_t kRows = 8;

// The least and the most of something, over the steps that had any.
struct Spread {
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  uint64_t steps = 0;

  void add(uint64_t value) {
    least = std::min(least, value);
    most = std::max(most, value);
    ++steps;
  }

  [[nodiscard]] std::string text(uint64_t all_steps, std::string (*format)(uint64_t)) const {
    if (steps == 0) return "-";
    const uint64_t low = steps < all_steps ? 0 : least;
    return low == most ? format(most) : format(low) + " to " + format(most);
  }
};

// The steps, or the graphs, that are shown as one.
class Group {
 public:
  std::string name;

  // `times` is how often this process did that work.
  void add(const model::Process* process, const analysis::Work& work, uint64_t times) {
    uint64_t& most = most_times_by_run_[process->run];
    most = std::max(most, times_by_process_[process] += times);
    launches_.add(work.launches);
    for (const CollectiveRow& row : work.collectives) {
      Collective& collective = collectives_[label_of(row)];
      collective.calls.add(row.calls > 0 ? row.calls : row.kernels);
      if (row.bytes) collective.bytes.add(*row.bytes);
    }
  }

  [[nodiscard]] uint64_t times() const {
    uint64_t total = 0;
    for (const auto& [run, most] : most_times_by_run_) total += most;
    return total;
  }

  void append_rows(std::vector<Cells>& rows) const {
    const uint64_t all = launches_.steps;
    Cells first{name, with_commas(times()), launches_.text(all, with_commas)};
    for (const auto& [label, collective] : collectives_) {
      Cells& cells = rows.emplace_back(std::exchange(first, {"", "", ""}));
      cells.insert(cells.end(),
                   {label, collective.calls.text(all, with_commas), collective.bytes.text(all, human_bytes)});
    }
    if (collectives_.empty()) rows.push_back({first[0], first[1], first[2], "-", "-", "-"});
  }

 private:
  struct Collective {
    Spread calls;
    Spread bytes;
  };

  std::map<const model::Process*, uint64_t> times_by_process_;
  std::map<int, uint64_t> most_times_by_run_;
  Spread launches_;
  std::map<std::string, Collective> collectives_;
};

// vLLM and SGLang put the batch's sizes in a step's name. Zeros stay, since they tell decode from prefill.
std::string without_sizes(std::string_view name) {
  std::string kind;
  for (size_t at = 0; at < name.size();) {
    const size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
    const std::string_view part = name.substr(at, std::max<size_t>(digits, 1));
    const bool is_size =
        digits > 0 && part != "0" && (at == 0 || isalpha(static_cast<unsigned char>(name[at - 1])) == 0);
    kind += is_size ? "*" : part;
    at += part.size();
  }
  return kind;
}

template <class Key>
std::string render(const std::map<Key, Group>& groups, const Cells& headings, const TextLayout& layout) {
  std::vector<const Group*> most_often_first;
  most_often_first.reserve(groups.size());
  for (const auto& [key, group] : groups) most_often_first.push_back(&group);
  std::ranges::stable_sort(most_often_first, std::greater<>(), &Group::times);
  std::vector<Cells> rows;
  for (const Group* group : most_often_first) group->append_rows(rows);
  const Table table({{headings[0], left},
                     {headings[1], right},
                     {"launches", right},
                     {"collective", left},
                     {"calls", right},
                     {"bytes", right}});
  return layout.render(table, rows, kRows, [](const Cells& cells) { return cells; });
}

}  // namespace

std::string steps_text(const analysis::Summary& summary, const TextLayout& layout) {
  std::map<std::string, Group> steps;
  for (const analysis::StepRow& row : summary.steps) {
    const std::string name = std::string(model::without_counter(row.name)) + (row.is_whole() ? "" : " (cut)");
    const std::string kind = without_sizes(name);
    Group& group = steps[kind];
    group.name = group.name.empty() || group.name == name ? name : kind;  // the name itself, if all have the same
    group.add(row.process, row, 1);
  }
  if (!steps.empty()) return render(steps, {"In each step", "steps"}, layout);
  std::map<uint64_t, Group> graphs;
  for (const analysis::GraphRow& row : summary.graphs) {
    if (!row.is_known) continue;
    Group& group = graphs[row.number];
    group.name = fmt::format("graph {}", row.number);
    group.add(row.process, row, row.replays);
  }
  return graphs.empty() ? "" : render(graphs, {"In each replay", "replays"}, layout);
}

}  // namespace gputap::writers
