// Redirects the runtime inside a loaded libnccl, in memory only. NCCL's own code runs as released. x86-64 only.
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "tests/sim/sim.h"

namespace sim {
namespace {

auto& symbols_by_address = *new std::map<const void*, const char*>;

bool is_runtime_entry(std::string_view name) {
  return name.size() > 4 && name.starts_with("cuda") && isupper(name[4]) != 0 &&
         name.find('.') == std::string_view::npos;
}

void redirect(char* function, const void* target) {
  std::array<unsigned char, 13> jump{0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};  // r11 = target; jump r11
  memcpy(&jump[2], &target, sizeof target);
  const size_t into_page = reinterpret_cast<uintptr_t>(function) % getpagesize();
  // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec)
  if (mprotect(function - into_page, into_page + jump.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) abort();
  memcpy(function, jump.data(), jump.size());
}

// The runtime's symbols are local, so they are only in the file's full symbol table.
void bind(const std::string& path, uintptr_t base) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) abort();
  const auto* file = static_cast<char*>(mmap(nullptr, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0));
  if (file == MAP_FAILED) abort();
  close(fd);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(file);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file + header->e_shoff), header->e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const char* names = file + sections[section.sh_link].sh_offset;
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(file + section.sh_offset), section.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      const char* name = names + symbol.st_name;
      auto* function = reinterpret_cast<char*>(base + symbol.st_value);
      symbols_by_address[function] = name;
      if (is_runtime_entry(name)) redirect(function, runtime_entry(name));
    }
  }
}

}  // namespace

void bind_nccl() {
  static std::mutex mutex;
  static auto& bound = *new std::set<uintptr_t>;
  std::map<uintptr_t, std::string> loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        if (strstr(object->dlpi_name, "libnccl") != nullptr)
          (*static_cast<decltype(loaded)*>(data))[object->dlpi_addr] = object->dlpi_name;
        return 0;
      },
      &loaded);
  const std::lock_guard lock(mutex);
  for (const auto& [base, path] : loaded) {
    if (bound.insert(base).second) bind(path, base);
  }
}

const char* symbol_at(const void* host_stub) { return symbols_by_address.at(host_stub); }

}  // namespace sim
