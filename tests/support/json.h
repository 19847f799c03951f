// JSON for assertions: parsed strictly, and compared as text.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

class Json {
 public:
  // Throws unless the text is valid JSON in valid UTF-8.
  static Json parse(const std::string& text);

  // These throw if the value is missing, or of another type.
  const Json& operator[](const char* key) const;
  [[nodiscard]] const Json& at(size_t index) const { return items.at(index); }
  [[nodiscard]] int64_t number() const;

  [[nodiscard]] bool has(const char* key) const;
  // The values of the keys, in one line; "-" for a key that is missing.
  [[nodiscard]] std::string pick(const std::vector<const char*>& wanted) const;

  std::string text;               // a string's contents, or any other scalar as written
  std::vector<Json> items;        // of an array, or the values of an object
  std::vector<std::string> keys;  // of an object
};

using Lines = std::vector<Json>;
using Words = std::vector<std::string>;

Lines where(const Lines& lines, const char* key, const std::string& value);
Words pick(const Lines& lines, const std::vector<const char*>& keys);
