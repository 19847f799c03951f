#include "collector/session.h"

#include "collector/drainer.h"
#include "collector/store/directory.h"
#include "collector/store_thread.h"
#include "collector/translate.h"

namespace gputap::collector {
namespace {

// With the time to write, this keeps a quiet process's records under a second from the disk.
constexpr timespec kTick{0, 500'000'000};
constexpr int64_t kStateIntervalNs = 200'000'000;

void wait_for_doorbell(wire::RingHeader& header, uint32_t last_heard) {
  syscall(SYS_futex, &header.doorbell, FUTEX_WAIT, last_heard, &kTick, nullptr, 0);
}

void make_pass(Drainer& drainer, StoreThread& storing, bool writer_alive) {
  // Bounded, since a fast writer could keep one pass going for ever.
  bool caught_up = false;
  for (size_t round = 0; !caught_up && round < drainer.most_batches_in_ring(); ++round) {
    caught_up = drainer.drain(writer_alive);
    if (drainer.has_batch()) storing.push(drainer.take_batch());
    drainer.release_chunks(storing.progress().last_stored);
  }
}

}  // namespace

Session::Session(std::unique_ptr<RingFile> ring, std::function<void()> on_done) : ring_(std::move(ring)) {
  state_.folder = store::process_folder_name(ring_->process());
  thread_ = std::thread([this, on_done = std::move(on_done)] {
    try {
      serve();
    } catch (const std::exception& error) {
      const std::lock_guard lock(state_mutex_);
      state_.error = error.what();
    }
    done_.store(true);
    on_done();
  });
}

Session::~Session() { stop(); }

void Session::stop() {
  stopping_.store(true);
  nudge();
  if (thread_.joinable()) thread_.join();
}

store::ProcessState Session::state() {
  const std::lock_guard lock(state_mutex_);
  state_.ring = ring_->is_linked() ? ring_->name() : "";
  return state_;
}

void Session::serve() {
  wire::RingHeader& header = *ring_->view().header;
  Drainer drainer(ring_->view());
  store::ProcessWriter writer(ring_->trace(), ring_->process(), header.max_trace_bytes);
  if (const std::optional<store::Batch> last = writer.resume()) {
    if ((last->header.flags & store::kFinal) != 0) return ring_->remove();
    drainer.resume(*last);
  }
  if (header.passes.load() != 0) header.takeovers.fetch_add(1);
  StoreThread storing(std::move(writer));

  int64_t next_state_ns = 0;
  for (bool saw_alive = false;; saw_alive = true) {
    const uint32_t doorbell = header.doorbell.load();
    const uint32_t flush = header.flush_requested.load();
    const bool stopping = stopping_.load();
    const bool alive = ring_->is_writer_alive();
    header.passes.fetch_add(1);
    make_pass(drainer, storing, alive);
    if (!alive) {
      drainer.finish(saw_alive);
      storing.push(drainer.take_batch());
    }

    const bool must_settle = stopping || !alive || flush != header.flush_done.load();
    if (must_settle) storing.wait_until_idle();
    const StoreThread::Progress progress = storing.progress();
    if (const int64_t now = wire::clock_ns(CLOCK_MONOTONIC); must_settle || now >= next_state_ns) {
      publish_state(drainer, progress.error);
      next_state_ns = now + kStateIntervalNs;
    }
    // A ring that could not be stored stays, for when there is room again.
    if (!alive && progress.error.empty()) ring_->remove();
    if (must_settle) {
      drainer.release_chunks(progress.last_stored);
      header.flush_done.store(flush);
    }
    if (stopping || !alive) return;
    wait_for_doorbell(header, doorbell);
  }
}

void Session::publish_state(const Drainer& drainer, std::string error) {
  const wire::RingView& ring = ring_->view();
  const std::lock_guard lock(state_mutex_);
  state_.error = std::move(error);
  state_.calls.clear();
  for (const wire::ThreadSlot& thread : std::span(ring.threads, ring.chunk_count)) {
    for (const wire::CallSlot* slot : {&thread.library, &thread.driver}) {
      const std::optional call = open_call(thread, *slot, drainer.clock());
      if (!call) continue;
      const std::string_view name = wire::find_api(static_cast<wire::Api>(call->api))->symbol;
      state_.calls.push_back({call->tid, std::string(name), call->time_ns});
    }
  }
  state_.comms.clear();
  for (const wire::CommSlot& comm : std::span(ring.comms, wire::kCommSlots)) {
    const uint32_t number = comm.number.load();
    if (number != 0) state_.comms.push_back({number, comm.collectives.load(), comm.sends.load(), comm.recvs.load()});
  }
}

}  // namespace gputap::collector
