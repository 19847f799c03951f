// Not std::regex, which recurses for each character and can overflow a small stack.
#include "collector/masking.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>

namespace gputap::collector {
namespace {

constexpr std::string_view kMask = "***";
constexpr std::string_view kSpaces = " \t\r\n";
constexpr size_t kEnd = std::string::npos;

bool is_name_letter(unsigned char letter) {
  return isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
}

size_t end_of_name(std::string_view text, size_t from) {
  return std::find_if_not(text.begin() + from, text.end(), is_name_letter) - text.begin();
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return tolower(letter); });
  return lower;
}

bool is_secret_name(std::string_view written) {
  std::string name = "_" + lower_case(written);
  std::ranges::replace_if(
      name, [](char letter) { return letter == '-' || letter == '.'; }, '_');
  constexpr std::array kAnywhere{"secret", "passw", "credential"};
  // Only at the end, which spares --tokenizer, --pad-token-id and --max-num-batched-tokens.
  constexpr std::array kAtTheEnd{"token", "_key", "apikey", "_pass", "_auth", "authorization"};
  return std::ranges::any_of(kAnywhere, [&](const char* word) { return name.find(word) != kEnd; }) ||
         std::ranges::any_of(kAtTheEnd, [&](const char* word) { return name.ends_with(word); });
}

bool is_known_token(std::string_view word) {
  constexpr std::array kPrefixes{"hf_",         "sk-",    "ghp_",  "gho_",  "ghs_",
                                 "github_pat_", "glpat-", "xoxb-", "xoxp-", "AKIA"};
  return word.size() >= 20 &&
         std::ranges::any_of(kPrefixes, [&](const char* prefix) { return word.starts_with(prefix); });
}

// Where the value after a name starts, as in `name=v`, `"name": "v"`, `Name: Bearer v` or `--name v`; kEnd if nowhere.
size_t start_of_value(std::string_view text, size_t name_end, bool is_option) {
  size_t at = std::min(text.find_first_not_of("\"'", name_end), text.size());
  const bool is_assigned = text.substr(at).starts_with('=') || text.substr(at).starts_with(':');
  at = text.find_first_not_of(kSpaces, at + (is_assigned ? 1 : 0));
  if (at == kEnd || (!is_assigned && (!is_option || at == name_end || text[at] == '-'))) return kEnd;
  return lower_case(text.substr(at, 7)) == "bearer " ? at + 7 : at;
}

size_t end_of_value(std::string_view text, size_t start) {
  const bool is_quoted = start < text.size() && (text[start] == '"' || text[start] == '\'');
  if (!is_quoted) return text.find_first_of(kSpaces, start);
  const size_t closing = text.find(text[start], start + 1);
  return closing == kEnd ? kEnd : closing + 1;
}

// An argument may hold a whole command, as after `sh -c`, or JSON.
void mask_within(std::string& text) {
  for (size_t at = 0; at < text.size();) {
    const size_t end = end_of_name(text, at);
    const std::string name = text.substr(at, end - at);
    const size_t value = is_secret_name(name) ? start_of_value(text, end, name.starts_with('-')) : kEnd;
    if (is_known_token(name) && value == kEnd) {
      text.replace(at, name.size(), kMask);
      at += kMask.size();
    } else if (value != kEnd) {
      const bool takes_the_rest = at == 0 && text[end] == '=';
      text.replace(value, (takes_the_rest ? kEnd : end_of_value(text, value)) - value, kMask);
      at = value + kMask.size();
    } else {
      at = end + 1;
    }
  }
}

void mask_url_users(std::string& text) {
  for (size_t at = text.find("://"); at != kEnd; at = text.find("://", at)) {
    at += 3;
    const size_t stop = text.find_first_of("/@ \t\r\n", at);
    if (stop != kEnd && text[stop] == '@') text.replace(at, stop - at, kMask);
  }
}

}  // namespace

std::vector<std::string> mask_secrets(std::vector<std::string> arguments) {
  // An option may take several values, as vLLM's --api-key does.
  bool follows_secret_option = false;
  for (std::string& argument : arguments) {
    if (argument.starts_with('-')) {
      follows_secret_option = end_of_name(argument, 0) == argument.size() && is_secret_name(argument);
    } else if (follows_secret_option) {
      argument = kMask;
    }
    mask_within(argument);
    mask_url_users(argument);
  }
  return arguments;
}

}  // namespace gputap::collector
