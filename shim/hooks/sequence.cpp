#include "shim/hooks/sequence.h"

#include <vector>

#include "shim/process/guest.h"

namespace gputap::shim {
namespace {

struct Taken {
  Communicator* communicator;
  wire::Role role;
  int peer;
};

// A lone operation needs no allocation, and a group's list is freed at its end, so threads leave nothing behind.
constinit thread_local Taken first_taken{};
constinit thread_local std::vector<Taken>* more_taken = nullptr;

// Returns the number before the step.
uint64_t advance(const Taken& taken, int step) {
  Communicator& communicator = *taken.communicator;
  uint64_t* counter = &communicator.collectives;
  if (wire::is_point_to_point(taken.role)) {
    const bool sends = taken.role == wire::Role::send;
    (sends ? communicator.sends : communicator.recvs) += step;
    counter = &communicator.with_peer[taken.peer][sends ? 0 : 1];
  }
  const uint64_t before = *counter;
  *counter += step;
  if (wire::CommSlot* slot = communicator.slot.load(std::memory_order_relaxed)) {
    slot->collectives.store(communicator.collectives, std::memory_order_relaxed);
    slot->sends.store(communicator.sends, std::memory_order_relaxed);
    slot->recvs.store(communicator.recvs, std::memory_order_relaxed);
  }
  return before;
}

}  // namespace

std::optional<uint64_t> take_seq(Communicator& communicator, wire::Role role, int peer) try {
  const KeepErrno keep_errno;
  if (wire::is_point_to_point(role)) {
    if (peer < 0 || peer >= communicator.description.nranks) return std::nullopt;
    communicator.with_peer.resize(communicator.description.nranks);
  } else if (!wire::is_collective(role)) {
    return std::nullopt;
  }
  const Taken taken{&communicator, role, peer};
  if (first_taken.communicator == nullptr) {
    first_taken = taken;
  } else {
    if (more_taken == nullptr) more_taken = new std::vector<Taken>;
    more_taken->push_back(taken);
  }
  return advance(taken, 1);
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

void settle_seqs(bool ran) {
  if (!ran && first_taken.communicator != nullptr) advance(first_taken, -1);
  first_taken = {};
  if (more_taken == nullptr) return;
  const KeepErrno keep_errno;
  for (const Taken& taken : *more_taken) advance(taken, ran ? 0 : -1);
  delete more_taken;
  more_taken = nullptr;
}

}  // namespace gputap::shim
