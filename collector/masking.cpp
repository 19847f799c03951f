#include "collector/masking.h"

#include <regex>

namespace gputap::collector {

std::vector<std::string> mask_secrets(std::vector<std::string> arguments) {
  // The word must end the name, which spares --tokenizer and --max-num-batched-tokens.
  const std::string name = R"((?:token|secret|password|passwd|credentials?|auth|authorization|(?:api|[-_.])key))";
  const auto pattern = [](const std::string& text) { return std::regex(text, std::regex::icase); };
  static const std::regex kOption = pattern(R"(-[-\w.]{0,64})" + name);
  static const std::regex kAssignment = pattern(R"(^([-\w.]{0,64})" + name + R"(=)[\s\S]+)");
  // Within one argument, as in `sh -c '...'` or inline JSON.
  static const std::regex kEmbedded =
      pattern("(" + name + R"((?:["']?[=:] ?| )(?:bearer )?)("[^"]*"?|'[^']*'?|[^-\s]\S*))");
  static const std::regex kUrlUser = pattern(R"((://)[^/@\s]+(@))");
  static const std::regex kKnownToken(R"(\b(?:hf_|sk-|gh[pous]_|github_pat_|glpat-|xox[bp]-|AKIA)[-\w]{16,})");

  bool follows_option = false;
  for (std::string& argument : arguments) {
    const bool is_value = follows_option && !argument.starts_with("--");
    follows_option = std::regex_match(argument, kOption);
    if (is_value) argument = "***";
    argument = std::regex_replace(argument, kAssignment, "$1***");
    argument = std::regex_replace(argument, kEmbedded, "$1***");
    argument = std::regex_replace(argument, kUrlUser, "$1***$2");
    argument = std::regex_replace(argument, kKnownToken, "***");
  }
  return arguments;
}

}  // namespace gputap::collector
