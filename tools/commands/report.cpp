// gputap report: what ran.
#include "tools/analysis/summary.h"
#include "tools/commands/command.h"
#include "tools/commands/trace_arguments.h"
#include "tools/writers/output.h"
#include "tools/writers/report_json.h"
#include "tools/writers/report_text.h"

namespace gputap::commands {
namespace {

struct Options {
  TraceArguments traces;
  bool json = false;
  bool all = false;
};

int report(const Options& options) {
  const model::Trace trace = options.traces.open();
  const analysis::Summary summary = analysis::summarise(trace);
  writers::TextLayout layout = writers::TextLayout::for_terminal(STDOUT_FILENO);
  layout.everything = options.all;
  writers::Output().write(options.json ? writers::report_json(trace, summary) : report_text(trace, summary, layout));
  return 0;
}

}  // namespace

Command add_report(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("report", "Summarise a trace: collectives, kernels, processes and losses");
  options->traces.add_to(*command);
  command->add_flag("--json", options->json, "Print one JSON object, with every row");
  command->add_flag("--all", options->all, "Print every row and whole names, not just a screenful");
  return {command, [options] { return report(*options); }};
}

}  // namespace gputap::commands
