// Seeded random programs of calls and groups. trace_scripts checks every tag against the driver.
#include <random>

#include "tests/support/script.h"

namespace {

constexpr int kSteps = 150;

// Every rank of a communicator, whichever process it is in.
struct Clique {
  std::vector<std::pair<size_t, int>> members;  // a script, and its number for the communicator
  bool is_blocking = true;
};

class Generator {
 public:
  Generator(int seed, int minor, std::vector<Script> scripts, std::vector<Clique> cliques)
      : random_(seed), minor_(minor), scripts_(std::move(scripts)), cliques_(std::move(cliques)) {
    if (minor >= 28) calls_.insert(calls_.end(), {"ncclAlltoAll", "ncclGather", "ncclScatter"});
  }

  std::vector<Script> generate(bool see_each_alone_first) {
    for (const Clique& clique : cliques_) {
      if (see_each_alone_first) add_step({&clique}, 1, true);
    }
    for (int step = 0; step < kSteps; ++step) {
      // NCCL does not let one group mix blocking and non-blocking communicators.
      const bool is_blocking = one_of(cliques_).is_blocking;
      std::vector<const Clique*> usable;
      for (const Clique& clique : cliques_) {
        if (clique.is_blocking == is_blocking) usable.push_back(&clique);
      }
      add_step(usable, below(2) == 0 ? 1 : 2 + below(7), false);
      if (below(4) == 0) scripts_[0].add("kernel", {one_of(streams_)});
    }
    // NCCL joins a group's thread at the next call, so every larger group is seen to its end.
    for (const Clique& clique : cliques_) add_step({&clique}, 1, true);
    return scripts_;
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  template <class Item>
  const Item& one_of(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  void add_step(const std::vector<const Clique*>& usable, int operations, bool must_launch) {
    const bool grouped = operations > 1 || scripts_.size() == 1 || below(4) == 0;
    for (Script& script : scripts_) {
      if (grouped) script.add("group_start");
    }
    for (int made = 0; made < operations; ++made) {
      const Clique& clique = *one_of(usable);
      // Before 2.15, NCCL never returns from a group that gives one communicator two streams.
      const int stream = minor_ >= 15 ? one_of(streams_) : streams_[clique.members[0].second % 2];
      const Op op{"", 0, stream, 1 + below(size_t{1} << below(20)), one_of(dtypes_), static_cast<Reduction>(below(5))};
      grouped&& below(4) == 0 ? add_exchange(clique, op) : add_collective(clique, op, must_launch);
    }
    for (Script& script : scripts_) {
      if (grouped) script.add("group_end");
    }
    for (const Clique* clique : usable) {
      for (const auto& [script, comm] : clique->members) {
        if (!clique->is_blocking) scripts_[script].add("settle", {comm});
      }
    }
  }

  void add_collective(const Clique& clique, Op op, bool must_launch) {
    op.call = one_of(calls_);
    if (minor_ >= 31 && op.call != "ncclBcast" && below(3) == 0) op.call += "Config";
    // 2.19 fails on an empty average over one rank.
    if (!must_launch && below(8) == 0 && minor_ != 19) op.count = 0;
    op.peer = below(clique.members.size());
    for (const auto& [script, comm] : clique.members) {
      op.comm = comm;
      scripts_[script].op(op);
    }
  }

  void add_exchange(const Clique& clique, const Op& op) {
    const int size = static_cast<int>(clique.members.size());
    const int distance = below(size);
    for (int rank = 0; rank < size; ++rank) {
      const auto& [script, comm] = clique.members[rank];
      scripts_[script].op({"ncclSend", comm, op.stream, op.count, op.dtype, kSum, (rank + distance) % size});
      scripts_[script].op({"ncclRecv", comm, op.stream, op.count, op.dtype, kSum, (rank + size - distance) % size});
    }
  }

  std::mt19937 random_;
  int minor_;
  std::vector<Script> scripts_;
  std::vector<Clique> cliques_;
  Words calls_{"ncclAllReduce", "ncclBroadcast", "ncclBcast", "ncclReduce", "ncclAllGather", "ncclReduceScatter"};
  std::vector<int> streams_{0, 0x100, 0x200};
  std::vector<Dtype> dtypes_{kInt8, kInt32, kFloat16, kFloat32, kFloat64, kBfloat16};
};

Generator a_process_for_each_rank(int seed, int minor) {
  std::vector<Script> scripts{Script(0), Script(1)};
  std::vector<Clique> cliques;
  // 2.19 to 2.25 crash on these programs, traced or not, if they have non-blocking communicators.
  const bool has_nonblocking = minor >= 14 && (minor < 19 || minor > 25);
  for (int comm = 1; comm <= (has_nonblocking ? 5 : 3); ++comm) {
    cliques.push_back({{{0, comm}, {1, comm}}, comm <= 3});
    for (int rank = 0; rank < 2; ++rank) scripts[rank].init(comm, 2, rank, comm <= 3 ? "init" : "init_nonblocking");
  }
  return {seed, minor, scripts, cliques};
}

Generator all_ranks_in_one_process(int seed, int minor) {
  Script script(0);
  script.add("init_all", {10, 3}).add("init_all", {20, 2}).add("init_all", {31, 1});
  return {seed, minor, {script}, {{{{0, 10}, {0, 11}, {0, 12}}}, {{{0, 20}, {0, 21}}}, {{{0, 31}}}}};
}

// That is, each list of candidates is one communicator's, and stands on more than one kernel.
void check_only_split_groups_are_candidates(const Lines& launches) {
  std::map<Words, int> kernels;
  for (const Json& launch : where(launches, "tag", "candidates")) {
    const Words owners = pick(launch["ops"].items, {"comm", "rank"});
    CHECK(owners == Words(owners.size(), owners.at(0)));
    ++kernels[pick(launch["ops"].items, {"comm", "rank", "op", "seq", "peer"})];
  }
  for (const auto& [operations, count] : kernels) CHECK(count > 1);
}

// RANDOM_SEEDS=N tries more.
void check_programs(const NcclRelease& release, Generator (*make)(int, int), const ScriptOptions& options = {}) {
  const char* wanted = getenv("RANDOM_SEEDS");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 2); ++seed) {
    CAPTURE(seed);
    const Sandbox box;
    const bool seen_alone = seed % 2 == 0;
    const std::vector<Script> scripts = make(seed + 1000 * release.minor, release.minor).generate(seen_alone);
    for (const TracedScript& traced : trace_scripts(box, release, scripts, options)) {
      CHECK(where(traced.launches, "tag", "exact").size() > kSteps / 2);
      // MSCCL's kernels do not say whose they are.
      if (seen_alone && !contains(options.environment, "MSCCL"))
        check_only_split_groups_are_candidates(traced.launches);
    }
  }
}

}  // namespace

TEST_CASE("random programs with a process for each rank") {
  for_each_nccl(0, [](const NcclRelease& release) { check_programs(release, a_process_for_each_rank); });
}

TEST_CASE("random programs with all ranks in one process") {
  for_each_nccl(0, [](const NcclRelease& release) { check_programs(release, all_ranks_in_one_process); });
}

TEST_CASE("random programs through ctypes") {
  for_each_nccl(28,
                [](const NcclRelease& release) { check_programs(release, a_process_for_each_rank, {kThroughCtypes}); });
}

TEST_CASE("random programs on RCCL, with and without MSCCL") {
  for_each_rccl([](const NcclRelease& release) {
    const auto with_plain_calls = [](int seed, int /*minor*/) { return a_process_for_each_rank(seed, 20); };
    check_programs(release, with_plain_calls, {kThroughCtypes});
    check_programs(release, with_plain_calls, {kThroughCtypes, "RCCL_MSCCL_ENABLE=1"});
  });
}

TEST_CASE("random programs on NCCL's second enqueue path") {
  for_each_nccl(31, [](const NcclRelease& release) {
    check_programs(release, a_process_for_each_rank, {.environment = "NCCL_ENQUEUE_REARCH_ENABLE=1"});
  });
}
