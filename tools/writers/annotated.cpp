#include "tools/writers/annotated.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/store/json.h"
#include "tools/profiles/trace_events.h"

namespace gputap::writers {
namespace {

using profiles::Label;

// A replay launches many, so it gets only their names.
Label label_of_launch(const std::vector<const Label*>& kernels) {
  return kernels.size() == 1 ? *kernels[0] : Label{profiles::joined_names(kernels), kernels[0]->source};
}

class Copier : public profiles::EventVisitor {
 public:
  Copier(const profiles::Profile& profile, const std::function<void(std::string_view)>& write) : write_(write) {
    for (const profiles::KernelRun& run : profile.runs) {
      if (!run.is_named()) continue;
      labels_[run.event].push_back(run.label);
      if (run.call != nullptr) labels_[run.call->event].push_back(run.label);
    }
  }

  void on_member(std::string_view key, std::string_view json) override {
    begin_member(key);
    add(json);
  }

  void on_events_start(bool is_bare) override {
    if (!is_bare) begin_member("traceEvents");
    text_ += '[';
  }

  void on_event(const profiles::TraceEvent& event) override {
    text_ += event.index == 0 ? "\n  " : ",\n  ";
    const auto labels = labels_.find(event.index);
    labels == labels_.end() ? add(event.json) : add_labelled(event, label_of_launch(labels->second));
    if (text_.size() >= kEnough) write_(std::exchange(text_, {}));
  }

  void on_events_end() override { text_ += "\n]"; }
  void finish() { write_(text_ + (has_members_ ? "\n}\n" : "\n")); }

 private:
  static constexpr size_t kEnough = 1U << 18;

  void add(std::string_view json) { store::is_ascii(json) ? text_ += json : text_ += store::valid_utf8(json); }

  void begin_member(std::string_view key) {
    store::JsonWriter quoted;
    quoted.value(key);
    text_.append(std::exchange(has_members_, true) ? ",\n" : "{\n").append(quoted.text()).append(": ");
  }

  void add_labelled(const profiles::TraceEvent& event, const Label& label) {
    rapidjson::Document parsed;
    parsed.Parse(event.json.data(), event.json.size());
    const rapidjson::Value& args = store::member_of(parsed, "args");
    std::string more;
    for (const auto& [key, json] : profiles::args_of(label)) {
      if (store::member_of(args, std::string(key).c_str()).IsNull()) more += fmt::format(", \"{}\": {}", key, json);
    }
    const bool has_args = event.numbers.args_end != 0;
    const size_t brace = (has_args ? event.numbers.args_end : event.json.size()) - 1;
    const size_t end = event.json.find_last_not_of(" \t\r\n", brace - 1) + 1;
    add(event.json.substr(0, end));
    if (!more.empty())
      add(!has_args ? ", \"args\": {" + more.substr(2) + "}" : more.substr(event.json[end - 1] == '{' ? 2 : 0));
    add(event.json.substr(end));
  }

  const std::function<void(std::string_view)>& write_;
  std::map<uint64_t, std::vector<const Label*>> labels_;  // by event
  std::string text_;
  bool has_members_ = false;
};

}  // namespace

void write_annotated(const profiles::Profile& profile, const std::function<void(std::string_view)>& write) {
  Copier copier(profile, write);
  profiles::read_trace_events(profile.path, copier);
  copier.finish();
}

}  // namespace gputap::writers
