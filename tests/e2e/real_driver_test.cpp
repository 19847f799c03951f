// The shim on NVIDIA's own libcuda.
#include <algorithm>
#include <map>

#include "shim/hooks/signatures.h"
#include "shim/wire/api.h"
#include "tests/support/sandbox.h"

namespace {

constexpr const char* kNoDriver = "there is no libcuda.so.1; `scripts/setup test` says how to get one";
constexpr const char* kFindDriver = "driver=$(\"$ROOT\"/scripts/find-nvidia libcuda) && ";
constexpr const char* kExports = "nm -D --defined-only --format=just-symbols \"$driver\" | grep ^cu | ";

bool has_driver(const Sandbox& box) { return box.run(kFindDriver + std::string("true")).status == 0; }

template <class Result, class... Arguments>
int arity(Result (* /*function*/)(Arguments...)) {
  return sizeof...(Arguments);
}

std::map<std::string, int> hooked_driver_calls() {
  using namespace gputap::shim;
  std::map<std::string, int> arities;
#define HOOK(id, symbol, role, version, signature) \
  arities[#symbol] = arity(std::add_pointer_t<std::remove_pointer_t<signature>>());
#include "shim/wire/hooks.def"
#undef HOOK
  std::erase_if(arities, [](const auto& entry) { return !entry.first.starts_with("cu"); });
  return arities;
}

}  // namespace

TEST_CASE("the real driver answers every lookup as it does without the shim") {
  const Sandbox box;
  if (!has_driver(box)) return skip(kNoDriver);
  const std::string feed = std::string(kFindDriver) + kExports;
  const std::string plain = box.output_of(feed + "real_driver lookups \"$driver\"");
  const bool same = plain == box.output_of(feed + "LD_PRELOAD=$SHIM real_driver lookups \"$driver\"");
  CHECK(same);
  CHECK(split_lines(plain).size() > 40'000);
  CHECK(contains(plain, "cuLaunchKernel 7000 2: 0 0 0 11\n"));
  CHECK(contains(plain, "cuLaunchKernel 4000 2: 0 2 "));
  CHECK(box.files().empty());
}

TEST_CASE("on the real driver, every hooked variant reaches its own function through each door, with its arguments") {
  const Sandbox box;
  if (!has_driver(box)) return skip(kNoDriver);
  const std::string feed = std::string(kFindDriver) + kExports;
  const Words exported = split_lines(box.output_of(feed + "cat"));
  std::map<std::string, Words> reached;
  const std::map<std::string, int> arities = hooked_driver_calls();
  for (const std::string& line :
       split_lines(box.output_of(feed + "LD_PRELOAD=$SHIM real_driver forwarding \"$driver\""))) {
    std::string door;
    std::string symbol;
    int arguments = 0;
    std::istringstream(line) >> door >> symbol >> arguments;
    REQUIRE_MESSAGE(arities.contains(symbol), line);
    CHECK_MESSAGE(arguments >= arities.at(symbol), line);
    if (reached[door].empty() || reached[door].back() != symbol) reached[door].push_back(symbol);
  }
  Words expected;
  for (const auto& [symbol, count] : arities) {
    if (std::ranges::count(exported, symbol) > 0) expected.push_back(symbol);
  }
  CHECK(expected.size() > 80);
  for (const char* door : {"export", "dlsym", "resolver"}) CHECK_MESSAGE(reached[door] == expected, std::string(door));
  box.await_clean_shm();
}

TEST_CASE("a program with a static CUDA runtime fails without a GPU exactly as it does untraced") {
  const Sandbox box;
  if (!has_driver(box)) return skip(kNoDriver);
  for (const std::string libraries : {"${driver%/*}", "/nonexistent"}) {
    const std::string command = kFindDriver + ("CUDA_VISIBLE_DEVICES= LD_LIBRARY_PATH=" + libraries);
    const Outcome plain = box.run(command + " static_runtime");
    const Outcome traced = box.run(command + " LD_PRELOAD=$SHIM static_runtime");
    CHECK(plain.status > 0);
    CHECK_CONTAINS(plain.out, "cudaMalloc: cudaError");
    CHECK(traced.status == plain.status);
    CHECK(traced.out == plain.out);
    CHECK(traced.err == plain.err);
    CHECK(box.files().empty());
  }
}
