// gputap export: the records, for other tools.
#include <fmt/core.h>

#include "tools/commands/command.h"
#include "tools/commands/say.h"
#include "tools/commands/trace_arguments.h"
#include "tools/writers/jsonl.h"

namespace gputap::commands {
namespace {

struct Options {
  TraceArguments traces;
  std::string format;
  std::string file;
};

int export_trace(const Options& options) {
  const model::Trace trace = options.traces.open();
  for (const std::string& folder : trace.unreadable) {
    say(fmt::format("nothing could be read from {}, so it is left out", folder));
  }
  writers::write_jsonl(trace, writers::Output(options.file));
  return 0;
}

}  // namespace

Command add_export(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("export", "Write a trace's records for other tools");
  options->traces.add_to(*command);
  command->add_option("--format", options->format, "jsonl: a JSON object for each call")
      ->required()
      ->check(CLI::IsMember({"jsonl"}))
      ->type_name("FORMAT");
  command->add_option("-o,--out", options->file, "Where to write (default: standard output)")->type_name("FILE");
  return {command, [options] { return export_trace(*options); }};
}

}  // namespace gputap::commands
