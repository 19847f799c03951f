#pragma once

#include "tools/model/tagging.h"

namespace gputap::model {

// Tags a graph's kernels by the same rules as any others. Null if the process has no such definition.
// Throws store::MalformedBlock.
std::shared_ptr<const Graph> read_graph(uint64_t id, const Process& process, Tagger& tagger);

}  // namespace gputap::model
