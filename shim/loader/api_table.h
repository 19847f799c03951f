// wire::kApis as the shim reads it at run time. That table's pointers would need relocating in every process that the
// shim is loaded into, so this one has none.
#pragma once

#include <algorithm>
#include <array>

#include "shim/wire/api.h"

namespace gputap::shim {

class ApiTable {
 public:
  consteval ApiTable() {
    uint16_t end = 0;
    for (size_t row = 0; row < rows_.size(); ++row) {
      const wire::ApiInfo& info = wire::kApis[row];
      rows_[row] = {info.api, info.role, info.version, end, static_cast<uint16_t>(info.symbol.size())};
      std::ranges::copy(info.symbol, &symbols_[end]);
      end += info.symbol.size() + 1;
    }
  }

  // Its symbol is followed by a zero, and it has no role_name.
  [[nodiscard]] wire::ApiInfo operator[](size_t row) const { return unpack(rows_[row]); }
  [[nodiscard]] wire::ApiInfo of(wire::Api api) const {
    return unpack(*std::ranges::lower_bound(rows_, api, {}, &Row::api));
  }
  [[nodiscard]] constexpr size_t size() const { return rows_.size(); }

 private:
  struct Row {
    wire::Api api;
    wire::Role role;
    int version;
    uint16_t symbol_start;
    uint16_t symbol_size;
  };

  static constexpr size_t kSymbolBytes = [] {
    size_t bytes = 0;
    for (const wire::ApiInfo& info : wire::kApis) bytes += info.symbol.size() + 1;
    return bytes;
  }();
  static_assert(kSymbolBytes <= UINT16_MAX);

  [[nodiscard]] wire::ApiInfo unpack(const Row& row) const {
    return {row.api, {&symbols_[row.symbol_start], row.symbol_size}, row.role, {}, row.version};
  }

  std::array<Row, wire::kApis.size()> rows_{};
  std::array<char, kSymbolBytes> symbols_{};
};

inline constexpr ApiTable kApiTable;

}  // namespace gputap::shim
