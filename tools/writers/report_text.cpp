#include "tools/writers/report_text.h"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <set>

#include "tools/model/names.h"
#include "tools/writers/text.h"

namespace gputap::writers {
namespace {

using analysis::Summary;
using enum Table::Align;

// Together with the headings and notes, about forty lines.
constexpr size_t kCollectiveRows = 12;
constexpr size_t kKernelRows = 5;
constexpr size_t kProcessRows = 8;

std::string or_dash(const std::optional<int64_t>& number) { return number ? std::to_string(*number) : "-"; }

template <class Row, class Cells>
std::string render(Table table, const std::vector<Row>& rows, size_t most, const TextLayout& layout, Cells cells_of) {
  // One more row takes no more room than saying that it was left out.
  const size_t shown = layout.everything || rows.size() <= most + 1 ? rows.size() : most;
  for (size_t row = 0; row < shown; ++row) table.add(cells_of(rows[row]));
  const std::string rest =
      shown < rows.size() ? fmt::format("... and {} more (--all shows them)\n", with_commas(rows.size() - shown)) : "";
  return "\n" + table.render(layout.everything ? SIZE_MAX : layout.width) + rest;
}

size_t count_runs(const model::Trace& trace) {
  std::set<int> runs;
  for (const auto& process : trace.processes) runs.insert(process->run);
  return runs.size();
}

std::string headline(const model::Trace& trace, const Summary& summary) {
  std::set<std::string_view> hosts;
  int64_t start = INT64_MAX;
  int64_t end = 0;
  for (const auto& process : trace.processes) {
    hosts.insert(process->host);
    start = std::min(start, std::max<int64_t>(process->start_ns, 0));
    end = std::max(end, process->until_ns);
  }
  const size_t runs = count_runs(trace);
  return fmt::format("{}: {} on {}, {} in {}", trace.name, count_of(trace.processes.size(), "process", "processes"),
                     count_of(hosts.size(), "host"), count_of(summary.launches, "launch", "launches"),
                     runs > 1 ? fmt::format("{} runs (--run N picks one)", runs) : human_duration(end - start));
}

std::string collectives(const Summary& summary, const TextLayout& layout) {
  if (summary.sizes.empty()) {
    return summary.graph_launches > 0
               ? "\nNo collectives were recorded outside graph replays, whose contents are not counted.\n"
               : "\nNo collectives were recorded.\n";
  }
  const Table table({{"Collective", left},
                     {"size", right},
                     {"comm", left},
                     {"ranks", right},
                     {"calls", right},
                     {"kernels", right},
                     {"total", right}});
  return render(table, summary.sizes, kCollectiveRows, layout, [&](const analysis::SizeRow& row) {
    const bool has_calls = row.calls > 0;
    const std::string several = has_calls ? "mixed" : "-";
    return std::vector{row.op,
                       row.size ? human_bytes(*row.size) : several,
                       row.comm != nullptr ? row.comm->id.substr(0, layout.everything ? SIZE_MAX : 8) : several,
                       or_dash(row.comm != nullptr ? row.comm->nranks : std::nullopt),
                       with_commas(row.calls),
                       with_commas(row.kernels),
                       has_calls ? human_bytes(row.bytes) : "-"};
  });
}

// Without the return type and the parameters, which take the room and say the least.
std::string_view short_name(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  int depth = 0;
  for (size_t at = name.size(); name.ends_with(')') && at-- > 1;) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string kernels(const Summary& summary, const TextLayout& layout) {
  if (summary.kernels.empty()) return "";
  const Table table({{"Kernel", left}, {"launches", right}});
  return render(table, summary.kernels, kKernelRows, layout, [&](const analysis::KernelRow& row) {
    const std::string name = row.name.value_or("(name unknown)");
    return std::vector{layout.everything ? name : std::string(short_name(name)), with_commas(row.launches)};
  });
}

std::string status_of(const analysis::ProcessRow& row) {
  const std::string status(name_of(row.process->status));
  return row.unfinished.empty() ? status : fmt::format("{} in {}", status, row.unfinished[0].api->symbol);
}

std::string command_of(const model::Process& process) {
  std::string command;
  for (const std::string& argument : process.command) {
    command += command.empty() ? argument.substr(argument.rfind('/') + 1) : " " + argument;
  }
  return command;
}

std::string processes(const model::Trace& trace, const Summary& summary, const TextLayout& layout) {
  std::vector<analysis::ProcessRow> rows = summary.processes;
  if (!layout.everything && rows.size() > kProcessRows + 1) {
    // The ones in trouble must not be among those left out.
    std::stable_partition(rows.begin(), rows.end(), [](const analysis::ProcessRow& row) {
      return row.process->status == model::Status::cut || store::sum(row.lost) > 0 || !row.unfinished.empty();
    });
  }
  const bool has_runs = count_runs(trace) > 1;
  const Table table({{"Process", left},
                     {has_runs ? "run/rank" : "rank", right},
                     {"launches", right},
                     {"ops", right},
                     {"lost", right},
                     {"status", left},
                     {"command", left}});
  return render(table, rows, kProcessRows, layout, [&](const analysis::ProcessRow& row) {
    const model::Process& process = *row.process;
    const std::string host = layout.everything ? process.host : process.host.substr(0, process.host.find('.'));
    return std::vector{fmt::format("{}:{}", host, process.pid),
                       (has_runs ? fmt::format("{}/", process.run) : "") + or_dash(process.global_rank),
                       with_commas(row.launches),
                       with_commas(row.ops),
                       with_commas(store::sum(row.lost)),
                       status_of(row),
                       command_of(process)};
  });
}

std::string_view explain(store::LossCause cause) {
  switch (cause) {
    case store::LossCause::ring_full:
      return "the ring was full; raise GPUTAP_RING_SIZE, or check that a collector was running";
    case store::LossCause::collector_failed:
      return "a collector died holding them, or the ring was damaged";
    case store::LossCause::disk:
      return "the disk was full or could not be written";
    case store::LossCause::rotated:
      return "they were the oldest when the trace reached GPUTAP_MAX_SIZE";
    default:
      return "part of a segment file is missing or damaged";
  }
}

std::vector<std::string> loss_notes(const model::Trace& trace, const Summary& summary) {
  std::vector<std::string> notes;
  for (const auto& [cause, lost] : summary.lost_by_cause) {
    notes.push_back(fmt::format("Lost {}, {} and {}: {}.", count_of(lost[wire::kLaunches], "launch", "launches"),
                                count_of(lost[wire::kOps], "operation"), count_of(lost[wire::kOthers], "other record"),
                                explain(cause)));
  }
  const auto cut = std::ranges::count(trace.processes, model::Status::cut, &model::Process::status);
  if (cut > 0) {
    notes.push_back(fmt::format("Cut: the end of {} was never stored, so what was lost there is unknown.",
                                count_of(cut, "process", "processes")));
  }
  const auto failing =
      std::ranges::find_if(trace.processes, [](const auto& process) { return !process->store_error.empty(); });
  if (failing != trace.processes.end()) notes.push_back(fmt::format("Not being stored: {}.", (*failing)->store_error));
  if (!trace.unreadable.empty()) {
    notes.push_back(fmt::format("Left out: nothing could be read from {}, such as {}.",
                                count_of(trace.unreadable.size(), "process folder"), trace.unreadable[0]));
  }
  if (notes.empty()) notes.emplace_back("No records were lost.");
  return notes;
}

std::vector<std::string> count_notes(const Summary& summary) {
  std::vector<std::string> notes;
  if (summary.exact + summary.candidates + summary.untagged > 0) {
    notes.push_back(
        fmt::format("NCCL kernels: {} tagged exactly, {} with candidates, {} untagged. Totals are over all ranks.",
                    with_commas(summary.exact), with_commas(summary.candidates), with_commas(summary.untagged)));
  }
  std::string left_out;
  const auto leave_out = [&](uint64_t count, std::string_view singular, std::string_view plural) {
    if (count > 0) left_out += (left_out.empty() ? "" : ", ") + count_of(count, singular, plural);
  };
  leave_out(summary.graph_launches, "graph replay's kernels", "graph replays' kernels");
  leave_out(summary.captured_launches, "captured launch", "captured launches");
  leave_out(summary.failed_launches, "failed launch", "failed launches");
  leave_out(summary.dropped_ops, "operation that NCCL dropped", "operations that NCCL dropped");
  if (!left_out.empty()) notes.push_back("Not counted: " + left_out + ".");
  return notes;
}

}  // namespace

TextLayout TextLayout::for_terminal(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? TextLayout{size.ws_col} : TextLayout{};
}

std::string report_text(const model::Trace& trace, const Summary& summary, const TextLayout& layout) {
  std::string text =
      wrap(trace.processes.empty() ? trace.name + ": no processes" : headline(trace, summary), layout.width);
  if (!trace.processes.empty())
    text += collectives(summary, layout) + kernels(summary, layout) + processes(trace, summary, layout);
  text += "\n";
  for (const std::string& note : loss_notes(trace, summary)) text += wrap(note, layout.width);
  for (const std::string& note : count_notes(summary)) text += wrap(note, layout.width);
  return text;
}

}  // namespace gputap::writers
