// Which operations each kernel carried, on released NCCL libraries. trace_scripts checks every tag against the driver.
#include <algorithm>

#include "tests/support/script.h"

namespace {

constexpr int kA = 1;
constexpr int kB = 2;
constexpr int kNonBlocking = 3;
constexpr int kSolo = 4;
constexpr int kStream1 = 0x100;
constexpr int kStream2 = 0x200;

// `write` adds to the script of each of two ranks, which have communicators A and B.
std::vector<Script> two_ranks(const std::function<void(Script&, int rank)>& write) {
  std::vector<Script> scripts{Script(0), Script(1)};
  for (int rank = 0; rank < 2; ++rank) write(scripts[rank].init(kA, 2, rank).init(kB, 2, rank), rank);
  return scripts;
}

void check_tags(const NcclRelease& release, const std::vector<Script>& scripts, const Words& expected,
                const ScriptOptions& options = {}) {
  const Sandbox box;
  for (const TracedScript& traced : trace_scripts(box, release, scripts, options)) CHECK(traced.tags() == expected);
}

void write_tour(Script& script, int rank, int minor) {
  script.op({"ncclAllReduce", kA, kStream1, 4096, kBfloat16})
      .op({"ncclAllReduce", kA, kStream1, 4096, kFloat32, kMax})
      .op({"ncclBroadcast", kA, kStream1, 4001, kInt32})
      .op({"ncclBcast", kA, kStream1, 4001, kInt32})
      .op({"ncclReduce", kA, kStream1, 4096, kFloat32, kAvg})
      .op({"ncclAllGather", kA, kStream1, 1 << 20, kFloat16})
      .op({"ncclReduceScatter", kA, kStream1, 1 << 20, kBfloat16})
      .op({"ncclAllReduce", kA, kStream1, 0})
      .add("kernel", {kStream1});
  // Before 2.15, NCCL never returns from a group that gives one communicator two streams.
  const int second_stream = minor >= 15 ? kStream2 : kStream1;
  script
      .group({{"ncclAllReduce", kA},
              {"ncclBroadcast", kA, kStream1, 16, kInt32},
              {"ncclAllGather", kA, second_stream, 1024, kFloat16}})
      .group({{"ncclAllReduce", kA}, {"ncclBroadcast", kB, kStream2, 16, kInt32}})
      .group({{"ncclAllReduce", kA}, {"ncclBroadcast", kB, kStream1, 16, kInt32}})
      .group({{.call = "ncclSend", .comm = kA, .peer = 1 - rank},
              {.call = "ncclRecv", .comm = kA, .peer = 1 - rank},
              {"ncclAllReduce", kA}})
      .group(std::vector<Op>(300, {"ncclAllReduce", kA, kStream1, 1 << 20}));
  if (minor >= 18) script.add("split", {kSolo, kA, rank, 0}).op({"ncclAllReduce", kSolo});
  // These two crash, traced or not, if a blocking communicator is destroyed after a non-blocking one was used.
  const bool destroys_early = minor == 24 || minor == 25;
  if (destroys_early) script.add("destroy", {kA});
  if (minor >= 14) {
    script.init(kNonBlocking, 2, rank, "init_nonblocking");
    for (int repeat = 0; repeat < 2; ++repeat) script.op({"ncclAllReduce", kNonBlocking}).add("settle", {kNonBlocking});
  }
  if (!destroys_early) script.add("destroy", {kA});
}

void check_tour(const NcclRelease& release, const std::string& interpreter) {
  const Sandbox box;
  const auto scripts = two_ranks([&](Script& script, int rank) { write_tour(script, rank, release.minor); });
  const std::vector<TracedScript> ranks = trace_scripts(box, release, scripts, {interpreter});
  for (const TracedScript& rank : ranks) {
    CHECK(where(rank.launches, "tag", "candidates").empty());
    CHECK(where(rank.launches, "tag", "none").size() == 1);
    CHECK(rank.launches[1]["ops"].at(0).pick({"op", "reduction"}) == "all_reduce max");
    CHECK(std::ranges::count(rank.tags(), "exact all_reduce broadcast all_gather") == 1);
    CHECK(std::ranges::count(rank.tags(), "exact send recv all_reduce") == 1);
    if (release.minor >= 20) CHECK(rank.ops[7].pick({"count", "kernels"}) == "0 0");
    if (release.minor >= 23) CHECK(rank.launches.back()["tid"].text != rank.ops.back()["tid"].text);
  }
  std::map<int, std::string> ids;
  for (size_t index = 0; index < scripts[0].ops.size(); ++index) {
    const int comm = scripts[0].ops[index].comm;
    const Json& first = ranks[0].ops[index];
    const Json& second = ranks[1].ops[index];
    CHECK(ids.try_emplace(comm, first["comm"].text).first->second == first["comm"].text);
    CHECK((first["comm"].text == second["comm"].text) == (comm != kSolo));
    CHECK(first["seq"].number() == second["seq"].number());
    CHECK(first.pick({"rank", "nranks"}) + ", " + second.pick({"rank", "nranks"}) ==
          (comm == kSolo ? "0 1, 0 1" : "0 2, 1 2"));
  }
  CHECK(ids[kA] != ids[kB]);
}

}  // namespace

TEST_CASE("a tour of NCCL's calls is tagged exactly, from a linked program") {
  for_each_nccl(0, [](const NcclRelease& release) { check_tour(release, "nccl_script"); });
}

TEST_CASE("a tour of NCCL's calls is tagged exactly, through ctypes") {
  for_each_nccl(0, [](const NcclRelease& release) { check_tour(release, kThroughCtypes); });
}

TEST_CASE("two communicators on one stream are candidates until one has been seen alone") {
  for_each_nccl(0, [](const NcclRelease& release) {
    const Sandbox box;
    const std::vector<Op> both{{"ncclAllReduce", kA}, {"ncclAllGather", kB}};
    const auto scripts = two_ranks([&](Script& script, int) { script.group(both).op({"ncclReduce", kA}).group(both); });
    for (const TracedScript& rank : trace_scripts(box, release, scripts)) {
      Words tags = rank.tags();
      std::sort(tags.begin() + 3, tags.end());  // NCCL picks the order of communicators
      CHECK(tags == Words{"candidates all_reduce all_gather", "candidates all_reduce all_gather", "exact reduce",
                          "exact all_gather", "exact all_reduce"});
    }
    CHECK(where(box.report()["collectives"].items, "op", "all_gather+all_reduce").at(0).pick({"calls", "kernels"}) ==
          "4 4");
  });
}

TEST_CASE("communicators that share two streams are told apart by the one that each launches on") {
  for_each_nccl(15, [](const NcclRelease& release) {
    const Sandbox box;
    const auto scripts = two_ranks([](Script& script, int) {
      script.group({{"ncclAllReduce", kA, kStream1},
                    {"ncclReduce", kA, kStream2},
                    {"ncclAllGather", kB, kStream2},
                    {"ncclBcast", kB, kStream1}});
    });
    for (const TracedScript& rank : trace_scripts(box, release, scripts))
      CHECK(where(rank.launches, "tag", "exact").size() == 2);
  });
}

TEST_CASE("ranks that share a process and a stream are told apart by device") {
  for_each_nccl(0, [](const NcclRelease& release) {
    const Sandbox box;
    Script script(0);
    script.add("init_all", {10, 3})
        .group({{"ncclAllReduce", 10, 0}, {"ncclAllReduce", 11, 0}, {"ncclAllReduce", 12, 0}});
    const TracedScript traced = trace_scripts(box, release, {script})[0];
    REQUIRE(traced.tags() == Words(3, "exact all_reduce"));
    for (const Json& launch : traced.launches) {
      CHECK(launch["ops"].at(0).pick({"rank", "comm"}) == launch["device"].text + " " + traced.ops[0]["comm"].text);
    }
  });
}

TEST_CASE("a group that NCCL splits over several kernels gives candidates") {
  // 2.22 fits this group in one kernel.
  for_each_nccl(23, [](const NcclRelease& release) {
    const Sandbox box;
    const auto scripts = two_ranks([](Script& script, int) {
      script.group(std::vector<Op>(500, {"ncclAllReduce", kA}));
    });
    for (const TracedScript& rank :
         trace_scripts(box, release, scripts, {.environment = "NCCL_WORK_FIFO_BYTES=65536"})) {
      CHECK(pick(rank.launches, {"tag"}) == Words(2, "candidates"));
      CHECK(rank.ops[0]["kernels"].text == "null");
    }
    CHECK(box.report()["collectives"].at(0).pick({"op", "calls", "kernels"}) == "all_reduce 1000 4");
  });
}

TEST_CASE("once a communicator has a window, an operation that may use the copy engine makes its group candidates") {
  for_each_nccl(28, [](const NcclRelease& release) {
    check_tags(release, two_ranks([](Script& script, int) {
                 script.add("window", {kA})
                     .group({{"ncclAllGather", kA}, {"ncclAllReduce", kA}})
                     .group({{"ncclReduce", kA}, {"ncclAllReduce", kA}})
                     .group({{"ncclAllGather", kB}, {"ncclAllReduce", kB}})
                     .op({"ncclAllGather", kA});
               }),
               {"candidates all_gather all_reduce", "exact reduce all_reduce", "exact all_gather all_reduce",
                "exact all_gather"},
               {.environment = "NCCL_LOCAL_REGISTER=0"});  // or 2.28 needs memory calls that the simulator lacks
  });
}

TEST_CASE("operations with no kernel lend their names to none") {
  for_each_nccl(20, [](const NcclRelease& release) {
    check_tags(release, two_ranks([](Script& script, int rank) {
                 script.add("split", {kSolo, kA, rank, 0})
                     .op({"ncclAllGather", kSolo})
                     .add("kernel", {kStream1})
                     .group({{"ncclBroadcast", kSolo}, {"ncclAllGather", kA, kStream2, 0}, {"ncclReduce", kA}})
                     .group({{"ncclAllReduce", kSolo, kStream1, 64, kFloat32, kAvg}, {"ncclAllGather", kA}});
               }),
               {"none", "exact reduce", "exact all_reduce", "exact all_gather"});
  });
}

TEST_CASE("a group that fails or is only simulated is recorded as dropped, and takes no seq") {
  for_each_nccl(22, [](const NcclRelease& release) {
    const Sandbox box;
    const auto scripts = two_ranks([](Script& script, int) {
      script.op({"ncclAllReduce", kA})
          .op({.call = "ncclBroadcast", .comm = kA, .peer = 7}, true)
          .add("group_start")
          .op({"ncclAllGather", kA})
          .op({.call = "ncclBroadcast", .comm = kA, .peer = 7}, true)
          .add("!group_end")
          .add("!group_end")
          .group({{"ncclAllGather", kB}, {"ncclReduce", kB}}, "group_simulate")
          .op({"ncclReduce", kA})
          .op({"ncclAllReduce", kB});
    });
    for (const TracedScript& rank : trace_scripts(box, release, scripts)) {
      CHECK(rank.tags() == Words{"exact all_reduce", "exact reduce", "exact all_reduce"});
      CHECK(pick(rank.ops, {"result", "dropped", "seq", "kernels"}) ==
            Words{"0 false 0 1", "4 true null 0", "0 true null 0", "4 true null 0", "0 true null 0", "0 true null 0",
                  "0 false 1 1", "0 false 0 1"});
    }
    CHECK(box.report()["not_counted"]["dropped_ops"].number() == 10);
  });
}

TEST_CASE("nested groups launch at the outermost end, and sends and receives count by peer") {
  for_each_nccl(0, [](const NcclRelease& release) {
    const Sandbox box;
    const auto scripts = two_ranks([](Script& script, int rank) {
      const auto exchange = [](int peer) {
        return std::vector<Op>{{.call = "ncclSend", .comm = kA, .peer = peer},
                               {.call = "ncclRecv", .comm = kA, .peer = peer}};
      };
      script.add("group_start")
          .op({"ncclAllReduce", kA})
          .group(exchange(1 - rank))
          .add("kernel", {kStream1})
          .add("group_end");
      script.group(exchange(rank)).group(exchange(1 - rank)).op({"ncclAllReduce", kA});
    });
    for (const TracedScript& rank : trace_scripts(box, release, scripts)) {
      CHECK(rank.tags() ==
            Words{"none", "exact all_reduce send recv", "exact send recv", "exact send recv", "exact all_reduce"});
      CHECK(pick(rank.ops, {"seq"}) == Words{"0", "0", "0", "0", "0", "1", "1", "1"});
    }
  });
}

TEST_CASE("a captured collective is tagged, and counted when it is replayed") {
  // Earlier releases keep captured work where the driver's log does not look.
  for_each_nccl(22, [](const NcclRelease& release) {
    const Sandbox box;
    const auto scripts = two_ranks([](Script& script, int) {
      script.op({"ncclReduce", kA}).add("capture", {kStream1}).op({"ncclAllReduce", kA}).add("kernel", {kStream2});
      script.add("replay", {kStream1}).op({"ncclReduce", kA});
    });
    for (const TracedScript& rank : trace_scripts(box, release, scripts)) {
      CHECK(pick(rank.launches, {"tag", "captured"}) ==
            Words{"exact false", "exact true", "none false", "exact false"});
      CHECK(pick(rank.ops, {"captured", "seq"}) == Words{"false 0", "true null", "false 2"});
    }
    const Json report = box.report();
    CHECK(pick(report["collectives"].items, {"op", "calls"}) == Words{"reduce 4", "all_reduce 2"});
    CHECK(report["not_counted"].pick({"captured_launches", "unknown_replays"}) == "2 0");
  });
}

TEST_CASE("a one-sided operation is recorded even when NCCL refuses it") {
  for_each_nccl(29, [](const NcclRelease& release) {
    check_tags(release, two_ranks([](Script& script, int) {
                 script.op({"ncclSignal", kA}, true).op({"ncclReduce", kA});
               }),
               {"exact reduce"});
  });
}

TEST_CASE("a rank's copy to itself in place has no kernel, but its stream counts") {
  for_each_nccl(22, [](const NcclRelease& release) {
    const auto scripts = two_ranks([](Script& script, int rank) {
      const Op send{.call = "ncclSend", .comm = kA, .stream = kStream2, .peer = rank};
      const Op copy{.call = "ncclRecv", .comm = kA, .stream = kStream2, .peer = rank};
      const Op in_place{.call = "ncclRecv", .comm = kA, .stream = kStream2, .peer = rank, .in_place = true};
      script.group({{"ncclAllReduce", kA}, send, in_place}).group({send, in_place}).group({send, in_place, send, copy});
    });
    check_tags(release, scripts, {"exact all_reduce", "exact send recv"});
  });
}
