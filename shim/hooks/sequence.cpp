#include "shim/hooks/sequence.h"

#include <vector>

#include "shim/process/guest.h"

namespace gputap::shim {
namespace {

// A lone operation needs no allocation, and a group's list is freed at its end, so threads leave nothing behind.
constinit thread_local Sequence first_taken{};
constinit thread_local std::vector<Sequence>* more_taken = nullptr;

void give_back(const Sequence& sequence) { sequence.advance(*sequence.counter(), -1); }

}  // namespace

uint64_t* Sequence::counter() const {
  if (wire::is_collective(role)) return &communicator->collectives;
  if (!wire::is_point_to_point(role) || peer < 0 || peer >= communicator->description.nranks) return nullptr;
  if (communicator->with_peer.empty()) {
    const KeepErrno keep_errno;
    communicator->with_peer.resize(communicator->description.nranks);
  }
  return peer < std::ssize(communicator->with_peer) ? &communicator->with_peer[peer][role == wire::Role::send ? 0 : 1]
                                                    : nullptr;
}

std::optional<uint64_t> take_seq(Sequence sequence) try {
  uint64_t* counter = sequence.counter();
  if (counter == nullptr) return std::nullopt;
  if (first_taken.communicator == nullptr) {
    first_taken = sequence;
  } else {
    const KeepErrno keep_errno;
    if (more_taken == nullptr) more_taken = new std::vector<Sequence>;
    more_taken->push_back(sequence);
  }
  return sequence.advance(*counter, 1);
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

void settle_seqs(bool ran) {
  if (!ran && first_taken.communicator != nullptr) give_back(first_taken);
  first_taken.communicator = nullptr;
  if (more_taken == nullptr) return;
  const KeepErrno keep_errno;
  for (const Sequence& sequence : *more_taken) {
    if (!ran) give_back(sequence);
  }
  delete more_taken;
  more_taken = nullptr;
}

}  // namespace gputap::shim
