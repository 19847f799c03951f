#pragma once

#include <string>

namespace gputap::collector {

// Gets everything that the scope's rings hold onto the disk, itself or through the collector that owns each.
// Returns false, having said why, if some ring could not be stored.
bool collect_once(const std::string& scope);

// The same for processes that have ended, without waiting for anyone. A ring that cannot be stored is removed too.
bool sweep_once(const std::string& scope);

}  // namespace gputap::collector
