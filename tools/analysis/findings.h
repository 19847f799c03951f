// Finds what went wrong in a trace. A healthy process costs only a look at each of its events.
#pragma once

#include <map>
#include <vector>

#include "tools/analysis/finding.h"
#include "tools/analysis/tensor_map_faults.h"
#include "tools/analysis/waits.h"
#include "tools/model/trace.h"

namespace gputap::analysis {

class Examiner {
 public:
  explicit Examiner(const model::Trace& trace) : trace_(trace) {}

  void add(const model::TracedProcess& process, const model::Event& event);
  // By run, then the worst first, then causes before their effects. Reads again each process that had a sticky error.
  std::vector<Finding> finish(const Waits& waits);

 private:
  const model::Trace& trace_;
  TensorMapFaults tensor_maps_;
  std::map<const model::Process*, const wire::ApiInfo*> with_sticky_error_;  // and the first call to return it
};

}  // namespace gputap::analysis
