// Numbers operations in the job, so that `seq` stays right when records are lost.
#pragma once

#include <cstdint>
#include <optional>

#include "shim/hooks/communicator.h"
#include "shim/wire/api.h"

namespace gputap::shim {

// The operation's place among its communicator's collectives, or among its sends or its receives with that peer.
std::optional<uint64_t> take_seq(Communicator& communicator, wire::Role role, int peer);

// At the end of this thread's group. Operations that NCCL dropped give their numbers back.
void settle_seqs(bool ran);

}  // namespace gputap::shim
