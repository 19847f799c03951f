#include "shim/process/attach.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/interprocess/shared_memory_object.hpp>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>

#include "shim/process/collector_start.h"
#include "shim/process/description.h"
#include "shim/process/exit_marks.h"
#include "shim/process/guest.h"
#include "shim/process/notice.h"
#include "shim/process/settings.h"
#include "shim/process/writer.h"
#include "shim/wire/rendezvous.h"
#include "shim/wire/slurm_step.h"

namespace gputap::shim {

constinit Process process;

namespace {

namespace ipc = boost::interprocess;

// A collector that keeps dying should not cost the job a spawn for ever.
constexpr int kMostCollectorStarts = 16;

struct Attachment {
  Settings settings;
  int collector_starts = 0;
};

[[noreturn]] void fail(const std::string& what, int error) { throw std::runtime_error(what + ": " + strerror(error)); }

std::span<std::byte> ring_memory() {
  return {reinterpret_cast<std::byte*>(process.ring.header), wire::RingView::bytes_for(process.ring.chunk_count)};
}

// Returns the directory's canonical path.
std::string make_directory(const std::string& path) {
  int first_error = 0;
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST && first_error == 0) first_error = errno;
  }
  std::array<char, PATH_MAX> canonical{};
  const std::string inside = path + "/.";
  if (realpath(inside.c_str(), canonical.data()) == nullptr || access(canonical.data(), W_OK | X_OK) != 0) {
    fail("cannot write to the trace directory " + path, errno == ENOENT && first_error != 0 ? first_error : errno);
  }
  return canonical.data();
}

uint64_t random_id() {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) == sizeof id) return id;
  return wire::derive_identity(wire::clock_ns(CLOCK_REALTIME), getpid());
}

// Reserves every page now, since touching an unreserved one on a full tmpfs is a SIGBUS. Returns an errno value.
int reserve(int fd, size_t bytes) {
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) return EFBIG;  // or SIGXFSZ would come
  int error = EINTR;
  for (int attempt = 0; attempt < 100 && error == EINTR; ++attempt) {
    error = posix_fallocate(fd, 0, static_cast<off_t>(bytes));
  }
  return error;
}

// The mapping keeps the writer's lock, so the job is left with no descriptor of ours to close or inherit.
void* map_new_ring(const std::string& name, size_t bytes) {
  const std::string what = "cannot make a ring of " + std::to_string((bytes + 1023) >> 10) + " KiB in /dev/shm";
  int error = 0;
  try {
    const ipc::shared_memory_object file(ipc::create_only, name.c_str(), ipc::read_write, ipc::permissions(0600));
    const int fd = file.get_mapping_handle().handle;
    error = wire::try_lock(fd, wire::Lock::writer) ? reserve(fd, bytes) : errno;
    // Not Boost's mapped_region, whose initializer would run in every process that the shim is loaded into.
    void* memory =
        error == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0) : MAP_FAILED;
    if (memory != MAP_FAILED) return memory;
    if (error == 0) error = errno;
  } catch (const ipc::interprocess_exception& exception) {
    error = exception.get_native_error();
  }
  ipc::shared_memory_object::remove(name.c_str());
  fail(what, error);
}

void create_ring(const Settings& settings) {
  const uint32_t chunks = wire::RingView::chunks_in(settings.ring_bytes);
  process.ring_id = settings.slurm_step.empty() ? random_id() : wire::id_in_step(random_id(), settings.slurm_step);
  process.takes_stacks = settings.takes_stacks;
  const std::string name = wire::ring_name(wire::scope_of(settings.directory), process.ring_id);
  process.ring = wire::RingView(map_new_ring(name, wire::RingView::bytes_for(chunks)), chunks);

  wire::RingHeader& header = *process.ring.header;
  header.version = wire::kRingVersion;
  header.chunk_count = chunks;
  header.ring_id = process.ring_id;
  header.max_trace_bytes = settings.max_trace_bytes;
  settings.directory.copy(header.directory.data(), header.directory.size() - 1);
  header.timing = process.timing = settings.timing;
  header.hang_timeout_ns = settings.hang_timeout_ns;
  settings.metrics_directory.copy(header.metrics_directory.data(), header.metrics_directory.size() - 1);
  header.pid_namespace = wire::pid_namespace();
  header.exit_status = -1;
  describe_process(header);
  process.tick_source = header.tick_source;
  header.magic.store(wire::kRingMagic, std::memory_order_release);
}

bool try_attach() try {
  Attachment& attachment = immortal<Attachment>() = {.settings = read_settings()};
  Settings& settings = attachment.settings;
  const bool existed = access(settings.directory.c_str(), F_OK) == 0;
  settings.directory = make_directory(settings.directory);
  try {
    create_ring(settings);
  } catch (const std::exception&) {
    if (!existed) rmdir(settings.directory.c_str());
    throw;
  }
  watch_exit();
  // After the ring exists: a collector that is leaving looks for rings once more after it gives up its lock.
  ensure_collector();
  return true;
} catch (const std::exception& error) {
  notice("%s; this process runs untraced", error.what());
  return false;
}

}  // namespace

bool attach() {
  if (process.tracing.load(std::memory_order_acquire) == Tracing::not_yet) {
    const ShimLock lock;
    if (process.tracing.load() == Tracing::not_yet) {
      process.tracing.store(is_enabled() && try_attach() ? Tracing::on : Tracing::off, std::memory_order_release);
    }
  }
  return process.tracing.load(std::memory_order_acquire) == Tracing::on;
}

void ensure_collector() {
  const ShimLock lock;
  auto& [settings, collector_starts] = immortal<Attachment>();
  if (!settings.start_collector || collector_starts == kMostCollectorStarts) return;
  try {
    const std::string scope = wire::scope_of(settings.directory);
    const std::string& step = settings.slurm_step;
    if (wire::has_collector(step.empty() ? scope : wire::step_scope(scope, step))) return;
    if (wire::has_collector(wire::kAllScopes)) return;
    // One that is still loading has no lock yet either, so give a second its chance.
    if (collector_starts++ == 2 && process.ring.header->passes.load() == 0) {
      throw std::runtime_error("gputap-collector ends as soon as it starts (run it by hand to see why)");
    }
    start_collector(settings.directory, step, ring_memory());
  } catch (const std::exception& error) {
    collector_starts = kMostCollectorStarts;
    notice("%s; records stay in /dev/shm until `gputap report` or a collector stores them", error.what());
  }
}

void detach_in_child() {
  if (process.tracing.load() != Tracing::on) return;
  // Replaced, not unmapped: the fork may have come from inside a hooked call that still holds pointers into it.
  const std::span memory = ring_memory();
  (void)mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  process.tracing.store(Tracing::not_yet);
  process.epoch.fetch_add(1);
  reset_writer_in_child();
}

}  // namespace gputap::shim
