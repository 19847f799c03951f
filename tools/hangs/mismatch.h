// The first position at which the ranks of a communicator issued different operations.
#pragma once

#include <map>

#include "tools/hangs/words.h"

namespace gputap::hangs {

struct Mismatch {
  uint64_t seq = 0;  // nothing from here on can be relied on to finish
  analysis::Finding finding;
};
using Mismatches = std::map<Channel, Mismatch>;

Mismatches find_mismatches(const Scene& scene);

// A note, if `ahead` waits at `seq` and one of the collectives just before that came from another line than on
// `behind`.
std::optional<analysis::Finding> find_differing_sites(const Crowd& ahead, const Crowd& behind, const Channel& channel,
                                                      uint64_t seq);

}  // namespace gputap::hangs
