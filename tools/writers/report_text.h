#pragma once

#include <string>

#include "tools/analysis/summary.h"

namespace gputap::writers {

struct TextLayout {
  size_t width = 100;
  bool everything = false;  // every row, and whole names

  // As wide as the terminal on `fd`, if it is one.
  static TextLayout for_terminal(int fd);
};

std::string report_text(const model::Trace& trace, const analysis::Summary& summary, const TextLayout& layout);

}  // namespace gputap::writers
