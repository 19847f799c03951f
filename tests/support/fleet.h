// Writes the states of a large job that trains with tensor, pipeline and data parallelism, with no job behind them.
#pragma once

#include <cstdint>
#include <filesystem>

struct Fleet {
  enum Fault { none, late, different_count, stall };

  int64_t ranks = 32;   // a multiple of 32: eight on a host, in four stages
  int64_t steps = 100;  // before the one that it is in
  Fault fault = none;   // in that step's all-reduce of gradients
  int64_t culprit = 13;
  // These two are about the culprit's host.
  int64_t clock_lead_ns = 0;
  int64_t staleness_ns = 0;

  // All that wait have done so for two minutes.
  void write(const std::filesystem::path& trace) const;
};
