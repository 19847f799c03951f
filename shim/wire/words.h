// The words that settings take, which the shim and `gputap run` must read alike.
#pragma once

#include <strings.h>

#include <algorithm>
#include <optional>

namespace gputap::wire {

inline bool is_one_of(const char* text, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return strcasecmp(text, word) == 0; });
}

inline std::optional<bool> parse_switch(const char* text) {
  if (text == nullptr) return std::nullopt;
  if (is_one_of(text, {"1", "on", "true", "yes"})) return true;
  if (is_one_of(text, {"0", "off", "false", "no"})) return false;
  return std::nullopt;
}

}  // namespace gputap::wire
