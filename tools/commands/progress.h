// A bar on stderr, if that is a terminal, which follows the reading of a trace.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "tools/model/trace.h"

namespace gputap::commands {

class Progress {
 public:
  // The command is about to read each process `readings` times. This must outlive that.
  Progress(model::Trace& trace, size_t readings, bool is_wanted) : parts_(trace.processes.size() * readings) {
    if (!is_wanted || isatty(STDERR_FILENO) == 0) return;
    for (const auto& process : trace.processes) {
      process->read = [this, read = std::move(process->read), &life = *process](const model::EventSink& sink) {
        const double length = std::max(1.0, static_cast<double>(life.until_ns) - static_cast<double>(life.start_ns));
        read([&](const model::Event& event) {
          const int64_t time_ns = model::time_of(event);
          show(std::clamp((static_cast<double>(time_ns) - static_cast<double>(life.start_ns)) / length, 0.0, 1.0));
          sink(event);
        });
        show(1);
        ++parts_done_;
      };
    }
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (percent_ >= 0) (void)fprintf(stderr, "\r%*s\r", kWidth + 7, "");
  }

 private:
  static constexpr int kWidth = 30;

  void show(double of_part) {
    const auto percent =
        static_cast<int>(100 * (static_cast<double>(parts_done_) + of_part) / static_cast<double>(parts_));
    if (percent <= percent_ || percent > 100) return;
    percent_ = percent;
    (void)fprintf(stderr, "\r[%-*s] %3d%%", kWidth, std::string(percent * kWidth / 100, '#').c_str(), percent);
  }

  size_t parts_;
  size_t parts_done_ = 0;
  int percent_ = -1;
};

}  // namespace gputap::commands
