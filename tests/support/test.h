// doctest, able to print the lists that these tests compare.
#pragma once

#include <doctest/doctest.h>

#include <ostream>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/json.h"
#include "tests/support/skip.h"

template <class Item>
struct doctest::StringMaker<std::vector<Item>> {
  static String convert(const std::vector<Item>& items) {
    std::ostringstream text;
    for (const Item& item : items) text << "\n    " << item;
    return (text.str() + "\n").c_str();
  }
};

inline bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// The text is copied once: doctest makes a message under a lock, and a command run there could check something itself.
#define CHECK_CONTAINS(text, part)                                                                \
  do {                                                                                            \
    const std::string whole_text(text); /* NOLINT(performance-unnecessary-copy-initialization) */ \
    CHECK_MESSAGE(contains(whole_text, (part)), whole_text);                                      \
  } while (false)

inline Words split_lines(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// With single spaces, wherever it was wrapped.
inline std::string unwrapped(const std::string& text) {
  std::string joined;
  std::istringstream words(text);
  for (std::string word; words >> word;) joined += word + " ";
  return joined;
}
