#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tools/model/events.h"

namespace gputap::model {

struct TracedProcess : Process {
  // Streams its events, in the order of the calls. Nothing keeps them, so a trace may be larger than memory.
  std::function<void(const EventSink&)> read;
};

struct Trace {
  std::string name;
  std::string narrowed_to;  // such as "from 2 s"; empty if all of it is read
  // By run, then rank. Events point into these.
  std::vector<std::unique_ptr<TracedProcess>> processes;
  // Process folders that do not even say whose they are.
  std::vector<std::string> unreadable;
};

}  // namespace gputap::model
