// gputap annotate: the profiler's own file, with every collective named.
#include <fmt/core.h>

#include "tools/commands/command.h"
#include "tools/commands/say.h"
#include "tools/commands/trace_arguments.h"
#include "tools/profiles/join.h"
#include "tools/profiles/ranks.h"
#include "tools/writers/annotated.h"
#include "tools/writers/notes.h"
#include "tools/writers/whole_file.h"

namespace gputap::commands {
namespace {

namespace fs = std::filesystem;
using writers::count_of;

struct Options {
  std::string profile;
  std::string trace;
  std::string out;
};

void check_paths(const Options& options) {
  std::error_code unknown;
  if (fs::equivalent(options.profile, options.out, unknown))
    throw store::TraceError(fmt::format("-o {} is the input, which is never overwritten; name another", options.out));
  if (fs::is_other(options.profile, unknown))
    throw store::TraceError(options.profile + " has to be read twice, so it must be a file and not a pipe");
  if (fs::is_directory(options.profile, unknown) && options.out == "-")
    throw store::TraceError("for a directory of ranks, -o must name a directory");
}

fs::path target_of(const Options& options, const profiles::Profile& profile) {
  if (!fs::is_directory(options.profile) && !fs::is_directory(options.out)) return options.out;
  store::make_directories(options.out);
  fs::path target = options.out / profile.path.filename();
  if (std::error_code unknown; fs::equivalent(profile.path, target, unknown))
    throw store::TraceError(target.native() + " is the input, which is never overwritten; name another with -o");
  return target;
}

void say_outcome(const profiles::Profile& profile, const fs::path& target, const std::optional<profiles::Join>& join) {
  analysis::Naming naming;
  uint64_t named = 0;
  uint64_t all = 0;
  for (const profiles::KernelRun& run : profile.runs) {
    all += run.communicates() ? 1 : 0;
    named += run.is_named() ? 1 : 0;
    if (run.is_named()) ++naming.named[run.label->source];
    // After a join, its own reasons say more.
    if (run.communicates() && !run.is_named() && (!join || run.call == nullptr)) ++naming.unnamed[run.why_unnamed()];
  }
  say(fmt::format("{}: named {} of {}", target == "-" ? profile.path.native() : target.native(),
                  writers::with_commas(named), count_of(all, "communication kernel")));
  for (const std::string& note : writers::naming_notes(naming)) say(note);
  if (!join) return;
  if (join->joined > 0) {
    say(fmt::format("Joined {} to the trace, whose clock is {} {}.", count_of(join->joined, "kernel"),
                    writers::precise_duration(std::abs(join->offset_ns)), join->offset_ns < 0 ? "behind" : "ahead"));
  }
  for (const auto& [why, count] : join->doubtful)
    say(fmt::format("Doubtful, and so not joined: {}, since {}.", count_of(count, "kernel"), why));
}

int annotate(const Options& options) {
  check_paths(options);
  const model::Trace trace = options.trace.empty() ? model::Trace() : open_own_traces({options.trace});
  const profiles::Ranks ranks = profiles::load_ranks({options.profile});
  for (const std::string& warning : ranks.warnings) say("warning: " + warning);
  std::vector<std::optional<profiles::Join>> joins(ranks.profiles.size());
  for (size_t index = 0; !options.trace.empty() && index < joins.size(); ++index)
    joins[index] = profiles::join(*ranks.profiles[index], trace);
  for (size_t index = 0; index < joins.size(); ++index) {
    const profiles::Profile& profile = *ranks.profiles[index];
    const fs::path target = target_of(options, profile);
    writers::WholeFile file(target);
    writers::write_annotated(profile, [&](std::string_view text) { file.write(text); });
    file.finish();
    say_outcome(profile, target, joins[index]);
  }
  return 0;
}

}  // namespace

Command add_annotate(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("annotate", "Write a PyTorch profiler file back with its collectives named");
  command->add_option("PROFILE", options->profile, "The profiler's file, or a directory of ranks")
      ->required()
      ->type_name("");
  command
      ->add_option(
          "--trace", options->trace,
          "A gputap trace of the same run, which names ctypes calls, fused groups and replays, and adds call sites")
      ->type_name("DIR");
  command
      ->add_option("-o,--out", options->out,
                   "Where to write: gzipped if it ends in .gz, standard output for -, and a directory for a directory")
      ->required()
      ->type_name("FILE");
  return {command, [options] { return annotate(*options); }};
}

}  // namespace gputap::commands
