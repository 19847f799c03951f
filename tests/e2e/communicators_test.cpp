// Every way that a communicator is made or ended gives its ranks one id, and different communicators different ones.
#include <netinet/in.h>
#include <unistd.h>

#include "tests/support/script.h"

namespace {

constexpr int kWorld = 1;

// Each process's operations as "<communicator>:<rank>/<nranks>", with communicators lettered as they first appear.
Words memberships(const std::vector<TracedScript>& processes) {
  std::map<std::string, char> letters;
  Words lines;
  for (const TracedScript& process : processes) {
    std::string& line = lines.emplace_back();
    for (const Json& op : process.ops) {
      const char letter = letters.try_emplace(op["comm"].text, 'a' + letters.size()).first->second;
      line += (line.empty() ? "" : " ") + std::string(1, letter) + ":" + op["rank"].text + "/" + op["nranks"].text;
    }
  }
  return lines;
}

Words run_ranks(const NcclRelease& release, int count, const std::function<void(Script&, int)>& write,
                const ScriptOptions& options = {}) {
  const Sandbox box;
  std::vector<Script> scripts;
  for (int rank = 0; rank < count; ++rank) write(scripts.emplace_back(rank), rank);
  return memberships(trace_scripts(box, release, scripts, options));
}

Script& use(Script& script, int comm) { return script.op({"ncclAllReduce", comm}).add("settle", {comm}); }

int free_loopback_port() {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (fd < 0) throw std::runtime_error("cannot make a socket");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(bind(fd, reinterpret_cast<sockaddr*>(&address), size) == 0);
  getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
  close(fd);
  return ntohs(address.sin_port);
}

}  // namespace

TEST_CASE("splits: repeated, with a rank left out, reordered, and inside a group") {
  for_each_nccl(18, [](const NcclRelease& release) {
    const Words seen = run_ranks(release, 3, [](Script& script, int rank) {
      script.init(kWorld, 3, rank)
          .add("split", {2, kWorld, rank == 0 ? -1 : 0, rank})
          .add("split", {3, kWorld, 0, -rank});
      script.add("group_start")
          .add("split", {4, kWorld, 0, rank})
          .add("group_end")
          .add("split", {5, 4, rank / 2, rank});
      for (const int comm : {kWorld, 3, 4, 5, 2}) {
        if (comm != 2 || rank != 0) use(script, comm);
      }
    });
    CHECK(seen == Words{"a:0/3 b:2/3 c:0/3 d:0/2", "a:1/3 b:1/3 c:1/3 d:1/2 e:0/2", "a:2/3 b:0/3 c:2/3 f:0/1 e:1/2"});
  });
}

TEST_CASE("a non-blocking split, whose handle arrives from another thread") {
  // 2.23 to 2.25 crash here on the simulator, traced or not.
  for_each_nccl(26, [](const NcclRelease& release) {
    const Words seen = run_ranks(release, 2, [](Script& script, int rank) {
      script.init(kWorld, 2, rank, "init_nonblocking");
      script.add("split_and_wait", {2, kWorld, 0, rank}).add("split_and_wait", {3, kWorld, 0, -rank});
      use(use(script, rank == 0 ? 2 : 3), rank == 0 ? 3 : 2);
    });
    CHECK(seen == Words{"a:0/2 b:1/2", "b:0/2 a:1/2"});
  });
}

TEST_CASE("ranks of one process initialised in a group") {
  for_each_nccl(0, [](const NcclRelease& release) {
    const Words seen = run_ranks(release, 1, [](Script& script, int) {
      script.add("id", {9}).add("group_start").add("init_with_id", {1, 2, 0, 9}).add("device", {1});
      script.add("init_with_id", {2, 2, 1, 9}).add("group_end").group({{"ncclAllReduce", 1}, {"ncclAllReduce", 2}});
    });
    CHECK(seen == Words{"a:0/2 a:1/2"});
  });
}

TEST_CASE("the scalable initialisation") {
  for_each_nccl(23, [](const NcclRelease& release) {
    const Words seen = run_ranks(
        release, 2, [](Script& script, int rank) { use(script.init(kWorld, 2, rank, "init_scalable"), kWorld); });
    CHECK(seen == Words{"a:0/2", "a:1/2"});
  });
}

TEST_CASE("with NCCL_COMM_ID, which makes every unique id the same") {
  // Earlier releases do not finish making the two communicators here.
  for_each_nccl(24, [](const NcclRelease& release) {
    const auto write = [](Script& script, int rank) {
      use(script.init(1, 2, rank), 1);
      use(script.init(2, 2, 1 - rank), 2);
    };
    const std::string environment = "NCCL_COMM_ID=127.0.0.1:" + std::to_string(free_loopback_port());
    CHECK(run_ranks(release, 2, write, {.environment = environment}) == Words{"a:0/2 b:1/2", "a:1/2 b:0/2"});
  });
}

TEST_CASE("a shrink does not disturb the splits that the rank left out takes part in") {
  for_each_nccl(27, [](const NcclRelease& release) {
    const Words seen = run_ranks(release, 3, [](Script& script, int rank) {
      script.init(kWorld, 3, rank);
      if (rank != 1) use(script.add("shrink", {2, kWorld, 1}), 2);
      use(script.add("split", {3, kWorld, 0, rank}), 3);
    });
    CHECK(seen == Words{"a:0/2 b:0/3", "b:1/3", "a:1/2 b:2/3"});
  });
}

TEST_CASE("a grown communicator and its children have one id on old ranks and new") {
  for_each_nccl(29, [](const NcclRelease& release) {
    const Words seen = run_ranks(release, 3, [](Script& script, int rank) {
      if (rank < 2) script.init(kWorld, 2, rank);
      if (rank == 0) script.add("grow_id", {2, kWorld});
      script.add("grow", {2, rank < 2 ? kWorld : -1, 3, rank < 2 ? -1 : rank, rank == 1 ? 0 : 1});
      use(use(script, 2).add("split", {3, 2, 0, rank}), 3);
    });
    CHECK(seen == Words{"a:0/3 b:0/3", "a:1/3 b:1/3", "a:2/3 b:2/3"});
  });
}

TEST_CASE("each way of ending a communicator is recorded, and its successor starts afresh") {
  for_each_nccl(28, [](const NcclRelease& release) {
    const Sandbox box;
    std::vector<Script> scripts{Script(0), Script(1)};
    for (int rank = 0; rank < 2; ++rank) {
      use(scripts[rank].init(1, 2, rank), 1).add("finalize", {1}).add("destroy", {1});
      use(scripts[rank].init(2, 2, rank), 2).add("abort", {2});
      use(scripts[rank].init(3, 2, rank), 3).add("revoke", {3}).add("destroy", {3});
    }
    const std::vector<TracedScript> ranks = trace_scripts(box, release, scripts);
    CHECK(memberships(ranks) == Words{"a:0/2 b:0/2 c:0/2", "a:1/2 b:1/2 c:1/2"});
    CHECK(pick(ranks[1].ops, {"seq"}) == Words(3, "0"));
    const auto calls_on = [&](size_t op) {
      return pick(where(ranks[1].lines, "comm", ranks[1].ops[op]["comm"].text), {"call", "result"});
    };
    CHECK(calls_on(0) == Words{"ncclAllReduce 0", "ncclCommFinalize 0", "ncclCommDestroy 0"});
    CHECK(calls_on(1) == Words{"ncclAllReduce 0", "ncclCommAbort 0"});
    CHECK(calls_on(2) == Words{"ncclAllReduce 0", "ncclCommRevoke 0", "ncclCommDestroy 0"});
  });
}

TEST_CASE("a process's global rank is RANK, else its rank in its widest communicator") {
  const Sandbox box;
  std::vector<Script> scripts{Script(0), Script(1)};
  for (int rank = 0; rank < 2; ++rank) scripts[rank].add("init_all", {5, 1}).init(kWorld, 2, 1 - rank);
  const std::vector<TracedScript> ranks = trace_scripts(box, nccl_releases()[0], scripts);
  CHECK(ranks[0].lines[0].pick({"type", "global_rank"}) == "process 1");
  CHECK(ranks[1].lines[0].pick({"type", "global_rank"}) == "process 0");

  box.write("solo", "device 0\ninit_all 1 1\n");
  box.output_of("GPUTAP_OUT=named RANK=17 traced nccl_script solo; GPUTAP_OUT=named traced steps launch=1");
  CHECK(pick(box.report("named")["processes"].items, {"global_rank"}) == Words{"17", "null"});
}
