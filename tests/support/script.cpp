#include "tests/support/script.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

namespace {

const std::vector<const char*> kOperationKeys{"op",     "count", "dtype", "bytes",     "comm", "rank",
                                              "nranks", "seq",   "root",  "reduction", "peer"};

struct LoggedLaunch {
  std::string summary;  // as kLaunchKeys would pick it from the trace
  std::vector<size_t> marks;
};
const std::vector<const char*> kLaunchKeys{"call", "kernel", "stream", "tid", "device", "captured"};

std::string demangled(const std::string& symbol) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    free);
  return name ? name.get() : symbol;
}

std::string stream_text(uint64_t stream) { return stream == 0 ? "default" : fmt::format("{:#x}", stream); }

std::vector<LoggedLaunch> read_launch_log(const std::filesystem::path& path) {
  std::vector<LoggedLaunch> launches;
  for (const std::string& line : split_lines(read_text(path))) {
    if (!contains(line.substr(0, line.find(' ')), "LaunchKernel")) continue;
    std::istringstream words(line);
    std::string call;
    uint64_t stream = 0;
    std::string tid;
    std::string device;
    std::string kernel;
    bool captured = false;
    words >> call >> stream >> tid >> device >> captured >> kernel;
    launches.push_back(
        {fmt::format("{} {} {} {} {} {}", call, demangled(kernel), stream_text(stream), tid, device, captured),
         {std::istream_iterator<size_t>(words), {}}});
  }
  return launches;
}

void check_operation(const Op& called, const Json& traced) {
  static const std::map<std::string, std::string> kKinds{{"AllReduce", "all_reduce"},
                                                         {"Broadcast", "broadcast"},
                                                         {"Bcast", "broadcast"},
                                                         {"Reduce", "reduce"},
                                                         {"AllGather", "all_gather"},
                                                         {"ReduceScatter", "reduce_scatter"},
                                                         {"AlltoAll", "all_to_all"},
                                                         {"AllToAll", "all_to_all"},
                                                         {"Gather", "gather"},
                                                         {"Scatter", "scatter"},
                                                         {"Send", "send"},
                                                         {"Recv", "recv"},
                                                         {"Signal", "signal"}};
  static const std::map<int, std::pair<std::string, int64_t>> kTypes{
      {kInt8, {"int8", 1}},       {kInt32, {"int32", 4}},     {kFloat16, {"float16", 2}},
      {kFloat32, {"float32", 4}}, {kFloat64, {"float64", 8}}, {kBfloat16, {"bfloat16", 2}}};
  static const Words kReductions{"sum", "prod", "max", "min", "avg"};
  const std::string& kind = kKinds.at(called.call.substr(4, called.call.find("Config") - 4));
  const auto is_one_of = [&](const Words& kinds) { return std::ranges::count(kinds, kind) > 0; };
  const std::string peer = std::to_string(called.peer);

  CHECK(traced.pick({"call", "op", "stream"}) == called.call + " " + kind + " " + stream_text(called.stream));
  if (kind == "signal") return;
  const auto& [dtype, size] = kTypes.at(called.dtype);
  const bool per_rank = is_one_of({"all_gather", "reduce_scatter", "all_to_all", "gather", "scatter"});
  CHECK(traced.pick({"count", "dtype", "bytes", "reduction", "root", "peer"}) ==
        fmt::format("{} {} {} {} {} {}", called.count, dtype,
                    called.count * size * (per_rank ? traced["nranks"].number() : 1),
                    contains(kind, "reduce") ? kReductions[called.reduction] : "-",
                    is_one_of({"broadcast", "reduce", "gather", "scatter"}) ? peer : "-",
                    is_one_of({"send", "recv"}) ? peer : "-"));
}

void check_tag(const Json& launch, const LoggedLaunch& logged, const Lines& ops) {
  Words truth;
  for (const size_t mark : logged.marks) truth.push_back(ops.at(mark).pick(kOperationKeys));
  Words tagged = pick(launch["ops"].items, kOperationKeys);
  std::ranges::sort(truth);
  std::ranges::sort(tagged);
  INFO(logged.summary);
  if (launch["tag"].text == "candidates") {
    CHECK(!truth.empty());
    CHECK_MESSAGE(std::ranges::includes(tagged, truth), doctest::toString(tagged), doctest::toString(truth));
  } else {
    CHECK(launch["tag"].text == std::string(truth.empty() ? "none" : "exact"));
    CHECK(tagged == truth);
  }
}

void check_against_truth(const Script& script, const TracedScript& traced, const std::vector<LoggedLaunch>& logged) {
  CHECK(where(traced.lines, "type", "loss").empty());
  REQUIRE(traced.ops.size() == script.ops.size());
  REQUIRE(traced.launches.size() == logged.size());
  std::vector<int64_t> kernels_of_op(script.ops.size());
  for (size_t index = 0; index < logged.size(); ++index) {
    CHECK(traced.launches[index].pick(kLaunchKeys) == logged[index].summary);
    check_tag(traced.launches[index], logged[index], traced.ops);
    for (const size_t mark : logged[index].marks) ++kernels_of_op.at(mark);
  }
  for (size_t index = 0; index < script.ops.size(); ++index) {
    check_operation(script.ops[index], traced.ops[index]);
    const Json& kernels = traced.ops[index]["kernels"];
    if (kernels.text != "null") CHECK(kernels.number() == kernels_of_op[index]);
  }
}

}  // namespace

std::vector<NcclRelease> nccl_releases() {
  const std::filesystem::path root = build_directory().parent_path();
  std::vector<std::string> folders{split_lines(Sandbox().output_of("\"$ROOT\"/scripts/find-nvidia nccl-lib"))[0]};
  const char* listed = getenv("NCCL_RELEASES");
  std::istringstream versions(listed != nullptr ? listed : "");
  for (std::string version; versions >> version;)
    folders.push_back(root / (".deps/nccl-" + version) / "nvidia/nccl/lib");

  std::vector<NcclRelease> releases;
  for (const std::string& folder : folders) {
    const std::string header = read_text(folder + "/../include/nccl.h");
    const auto macro = [&](const std::string& name) {
      return std::stoi(header.substr(header.find("#define " + name) + 8 + name.size()));
    };
    releases.push_back({fmt::format("NCCL 2.{}.{}", macro("NCCL_MINOR"), macro("NCCL_PATCH")),
                        "SIM_NCCL='" + folder + "'", macro("NCCL_MINOR")});
  }
  return releases;
}

void for_each_nccl(int first_minor, const std::function<void(const NcclRelease&)>& test) {
  static const std::vector<NcclRelease> kReleases = nccl_releases();
  if (std::ranges::max(kReleases, {}, &NcclRelease::minor).minor < first_minor) {
    return skip(fmt::format("NCCL_RELEASES has no release from 2.{} on", first_minor));
  }
  for (const NcclRelease& release : kReleases) {
    if (release.minor < first_minor) continue;
    SUBCASE(release.name.c_str()) { test(release); }
  }
}

void for_each_rccl(const std::function<void(const NcclRelease&)>& test) {
  SUBCASE("simulated RCCL of ROCm 6") { test({"RCCL", "SIM_ROCM=6", 20}); }
  SUBCASE("simulated RCCL of ROCm 7") { test({"RCCL", "SIM_ROCM=7", 31}); }
}

void for_each_vendor(int first_minor, const std::function<void(const NcclRelease&)>& test) {
  for_each_nccl(first_minor, test);
  for_each_rccl(test);
}

Script& Script::add(const std::string& command, const std::vector<int>& numbers) {
  text += command;
  for (const int number : numbers) text += " " + std::to_string(number);
  text += "\n";
  return *this;
}

Script& Script::op(const Op& op, bool must_fail) {
  const int mark = static_cast<int>(ops.size());
  ops.push_back(op);
  return add((must_fail ? "!" : "") + op.call,
             {op.comm, op.stream, op.count, op.dtype, op.reduction, op.peer, op.in_place ? -mark : mark});
}

Script& Script::group(const std::vector<Op>& group_ops, const std::string& end) {
  add("group_start");
  for (const Op& each : group_ops) op(each);
  return add(end);
}

Script& Script::init(int comm, int nranks, int rank, const std::string& command) {
  if (rank == 0) add("id", {comm});
  add(command, {comm, nranks, rank});
  return command == "init_nonblocking" ? add("settle", {comm}) : *this;
}

Words TracedScript::tags() const {
  Words tags;
  for (const Json& launch : launches) {
    tags.push_back(launch["tag"].text);
    for (const Json& op : launch["ops"].items) tags.back() += " " + op["op"].text;
  }
  return tags;
}

std::vector<TracedScript> trace_scripts(const Sandbox& box, const NcclRelease& release,
                                        const std::vector<Script>& scripts, const ScriptOptions& options) {
  std::vector<std::unique_ptr<Job>> jobs;
  for (const Script& script : scripts) {
    const std::string name = "script" + std::to_string(jobs.size());
    box.write(name, script.text);
    jobs.push_back(box.start(fmt::format("SIM_LOG=. {} {} exec traced {} {}", release.environment, options.environment,
                                         options.interpreter, name)));
  }
  for (const auto& job : jobs) {
    const Outcome outcome = job->finish();
    REQUIRE_MESSAGE(outcome.status == 0, outcome.out, outcome.err);
  }
  const Lines all = box.exported();
  std::vector<TracedScript> traced;
  for (const auto& job : jobs) {
    const std::string pid = std::to_string(job->pid());
    const Lines lines = where(all, "pid", pid);
    traced.push_back({lines, where(lines, "type", "op"), where(lines, "type", "launch")});
    check_against_truth(scripts[traced.size() - 1], traced.back(), read_launch_log(box.path() / (pid + ".log")));
  }
  return traced;
}
