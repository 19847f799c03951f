// Bytes as text, with no padding.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace gputap::store {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string to_base64(std::string_view bytes) {
  std::string text;
  uint32_t bits = 0;
  int spare = 0;
  for (const unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (spare += 8; spare >= 6; spare -= 6) text += kBase64Digits[bits >> (spare - 6) & 63];
  }
  if (spare > 0) text += kBase64Digits[bits << (6 - spare) & 63];
  return text;
}

// Any other character counts as 0.
inline std::string from_base64(std::string_view text) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values{};
    for (size_t value = 0; value < kBase64Digits.size(); ++value) values[kBase64Digits[value]] = value;
    return values;
  }();
  const auto value_at = [&](size_t at) -> uint32_t {
    return at < text.size() ? kValues[static_cast<uint8_t>(text[at])] : 0;
  };
  std::string bytes(text.size() / 4 * 3 + 3, '\0');
  char* out = bytes.data();
  for (size_t at = 0; at < text.size(); at += 4) {
    const uint32_t bits = value_at(at) << 18 | value_at(at + 1) << 12 | value_at(at + 2) << 6 | value_at(at + 3);
    for (const int shift : {16, 8, 0}) *out++ = static_cast<char>(bits >> shift);
  }
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

}  // namespace gputap::store
