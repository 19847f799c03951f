// The totals behind `gputap report`. They count what ran: not what was captured, refused or only simulated.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/model/trace.h"

namespace gputap::analysis {

struct Totals {
  uint64_t calls = 0;
  uint64_t calls_without_kernel = 0;
  uint64_t kernels = 0;
  uint64_t bytes = 0;
};

struct CollectiveRow : Totals {
  std::string op;
};

struct SizeRow : CollectiveRow {
  std::optional<uint64_t> size;       // of each call, if they are equal
  const model::Comm* comm = nullptr;  // null if several, or unknown
};

struct KernelRow {
  std::optional<std::string> name;
  uint64_t launches = 0;
};

struct ProcessRow {
  const model::Process* process = nullptr;
  uint64_t launches = 0;
  uint64_t ops = 0;
  store::Counts lost{};
  std::vector<model::Unfinished> unfinished;
};

// Tables come with their largest rows first.
struct Summary {
  std::vector<CollectiveRow> collectives;
  std::vector<SizeRow> sizes;
  std::vector<KernelRow> kernels;
  std::vector<ProcessRow> processes;

  uint64_t launches = 0;
  // Communication kernels, by tag.
  uint64_t exact = 0;
  uint64_t candidates = 0;
  uint64_t untagged = 0;
  // Seen, and left out of the tables.
  uint64_t captured_launches = 0;
  uint64_t failed_launches = 0;
  uint64_t dropped_ops = 0;
  uint64_t graph_launches = 0;

  store::Counts lost{};
  std::map<store::LossCause, store::Counts> lost_by_cause;
};

Summary summarise(const model::Trace& trace);

}  // namespace gputap::analysis
