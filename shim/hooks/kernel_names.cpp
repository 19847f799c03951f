#include "shim/hooks/kernel_names.h"

#include <string>
#include <string_view>
#include <unordered_map>

#include "shim/hooks/driver.h"
#include "shim/process/guest.h"
#include "shim/process/writer.h"
#include "shim/wire/hash.h"

namespace gputap::shim {

constinit SentKernels sent_kernels;

namespace {

constexpr size_t kNamePartBytes = 2048;

// The type of both is a stand-in: CUfunction and CUkernel are each one pointer.
constinit DriverQuery<CUresult (*)(const char**, uint64_t)> get_function_name("cuFuncGetName");
constinit DriverQuery<CUresult (*)(const char**, uint64_t)> get_kernel_name("cuKernelGetName");

struct NotedName {
  uint64_t owner;
  std::string name;
};
using NameMap = std::unordered_map<uint64_t, NotedName>;

struct NotedNames {
  NameMap functions;
  NameMap kernels;
};

void note(NameMap NotedNames::*kind, uint64_t handle, uint64_t owner, const char* name) try {
  if (name == nullptr || process.tracing.load() == Tracing::off) return;
  const ShimLock lock;
  auto& noted = immortal<NotedNames>();
  NotedName entry{owner, name};
  const auto old = (noted.*kind).find(handle);
  if (old == (noted.*kind).end() || old->second.name != entry.name) sent_kernels.ids.forget(handle);
  noted.functions.erase(handle);
  noted.kernels.erase(handle);
  (noted.*kind)[handle] = std::move(entry);
} catch (const std::bad_alloc&) {
  // The driver is asked at the launch instead.
}

std::string noted_name(uint64_t handle) {
  const ShimLock lock;
  const auto& noted = immortal<NotedNames>();
  for (const NameMap* names : {&noted.functions, &noted.kernels}) {
    if (const auto found = names->find(handle); found != names->end()) return found->second.name;
  }
  return {};
}

std::string ask_name(uint64_t handle, const void* sibling) {
  for (const auto query : {get_function_name.get(sibling), get_kernel_name.get(sibling)}) {
    const char* name = nullptr;
    if (query != nullptr && query(&name, handle) == CUDA_SUCCESS && name != nullptr) return name;
  }
  return {};
}

uint64_t id_of(std::string_view name) {
  const std::string_view plain = name.substr(std::min(name.find_first_not_of("_Z0123456789"), name.size()));
  const bool keyed = plain.starts_with("ncclDevKernel") || plain.starts_with("ncclKernel");
  return wire::hash_text(name) << 2 | 2 | (keyed ? kKeyedKernel : 0);
}

bool send(uint64_t id, std::string_view name, uint64_t time) {
  for (size_t offset = 0; offset < name.size(); offset += kNamePartBytes) {
    const std::string_view part = name.substr(offset, kNamePartBytes);
    const wire::Name record{{.kind = wire::Kind::name, .time = time},
                            id,
                            static_cast<uint32_t>(offset),
                            static_cast<uint16_t>(part.size()),
                            static_cast<uint16_t>(offset + part.size() == name.size())};
    if (!writer.append(record, part)) return false;
  }
  return true;
}

}  // namespace

uint64_t send_kernel_name(uint64_t handle, bool accepted, const void* sibling, uint64_t time) try {
  const SlowPath slow_path;
  std::string name = noted_name(handle);
  if (name.empty() && accepted) name = ask_name(handle, sibling);
  if (name.empty() && !accepted) return 0;
  const uint32_t epoch = process.epoch.load();
  const uint64_t id = id_of(name);
  if (send(id, name, time)) {
    const ShimLock lock;
    if (sent_kernels.epoch.load() != epoch) sent_kernels.ids.clear();
    sent_kernels.epoch.store(epoch);
    sent_kernels.ids.put(handle, id);
  }
  return id;
} catch (const std::bad_alloc&) {
  return 0;
}

void note_function(uint64_t function, uint64_t module, const char* name) {
  note(&NotedNames::functions, function, module, name);
}

void note_library_kernel(uint64_t kernel, uint64_t library, const char* name) {
  note(&NotedNames::kernels, kernel, library, name);
}

void note_function_of_kernel(uint64_t function, uint64_t kernel) try {
  const ShimLock lock;
  const NameMap& kernels = immortal<NotedNames>().kernels;
  if (const auto found = kernels.find(kernel); found != kernels.end()) {
    note_function(function, found->second.owner, found->second.name.c_str());
  }
} catch (const std::bad_alloc&) {
  // As in note().
}

void forget_kernels(uint64_t owner, const void* sibling) try {
  const bool can_ask_again = get_function_name.get(sibling) != nullptr;
  const ShimLock lock;
  auto& noted = immortal<NotedNames>();
  const auto is_owned = [&](const auto& entry) { return entry.second.owner == owner; };
  // Which functions go with a context or a library is not known, so drop them all where that loses nothing.
  if (can_ask_again) noted.functions.clear();
  std::erase_if(noted.functions, is_owned);
  std::erase_if(noted.kernels, is_owned);
  sent_kernels.ids.clear();
} catch (const std::bad_alloc&) {
  // Only the first use allocates, and then there is nothing to forget.
}

}  // namespace gputap::shim
