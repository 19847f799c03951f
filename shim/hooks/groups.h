// Follows NCCL's groups, and hands a closing one to the thread that NCCL starts to launch it.
#pragma once

#include "shim/hooks/thread_context.h"
#include "shim/wire/records.h"

namespace gputap::shim {

void begin_group();

// Fills in the counts of a closing group's Leave record, and leaves the group.
void end_group(wire::Leave& leave);

inline void count_closing_launch() {
  Group& group = context.group;
  if (group.handover != nullptr) {
    group.handover->launches.fetch_add(1);
  } else {
    ++group.launches;
  }
}

}  // namespace gputap::shim
