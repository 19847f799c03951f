#include "shim/loader/resolver.h"

#include <utility>

#include "shim/loader/objects.h"

namespace gputap::shim {

std::optional<size_t> expected_variant(const char* name, int version, cuuint64_t flags) {
  if (name == nullptr) return std::nullopt;
  const std::string_view wanted(name);
  const bool per_thread = (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  // A call with no per-thread twin answers a per-thread request with its only form.
  const auto preference = [](const wire::ApiInfo& api) { return std::pair(api.per_thread_stream(), api.version); };
  std::optional<size_t> best;
  for (size_t row = 0; row < kApiTable.size(); ++row) {
    const wire::ApiInfo api = kApiTable[row];
    if (api.version == 0 || api.version > version || (api.per_thread_stream() && !per_thread)) continue;
    if (api.base_name() == wanted && (!best || preference(api) > preference(kApiTable[*best]))) best = row;
  }
  return best;
}

void wrap_hip_entry(const char* name, void** entry) {
  if (name == nullptr || entry == nullptr || *entry == nullptr) return;
  const KeepErrno keep_errno;
  const std::string_view wanted(name);
  for (size_t row = 0; row < kApiTable.size(); ++row) {
    const wire::ApiInfo api = kApiTable[row];
    if (api.symbol != wanted && api.base_name() != wanted) continue;
    const std::optional<LoadedObject> library = object_at(*entry);
    if (library && library->function(api.symbol.data()) == *entry) {
      *entry = wrap(row, *entry);
      return;
    }
  }
}

}  // namespace gputap::shim
