// Looks symbols up in the loaded objects' own tables. Unlike dlsym, this leaves dlerror alone, sees libraries that
// were opened RTLD_LOCAL, and works before the real dlsym is known.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>
#include <optional>

namespace gputap::shim {

struct LoadedObject {
  const char* name;
  uintptr_t base;
  uintptr_t begin;
  uintptr_t end;
  const ElfW(Dyn) * dynamic;

  [[nodiscard]] bool contains(uintptr_t address) const { return address >= begin && address < end; }
  [[nodiscard]] bool contains(const void* address) const { return contains(reinterpret_cast<uintptr_t>(address)); }
  // The default version of a function that this object defines, or null.
  [[nodiscard]] void* function(const char* symbol) const;
};

LoadedObject own_object();
std::optional<LoadedObject> object_at(const void* address);

// The definitions of a function in the objects that were loaded after the shim.
struct Definitions {
  void* first = nullptr;
  int count = 0;
};
Definitions definitions_of(const char* symbol);

// How many objects the process has unloaded.
uint64_t unload_count();

// The next definition of a function of the C library. Calls nothing, so sanitizers can ask while they start.
void* next_in_libc(const char* symbol, std::atomic<void*>& cache);

}  // namespace gputap::shim
