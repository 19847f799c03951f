// The signatures that the shim declares by hand, against the newest NCCL's header.
#include "shim/hooks/signatures.h"

#include "tests/support/test.h"

namespace {

using namespace gputap::shim;

// A pointer to a type that older headers lack is declared as a pointer to void.
template <class Declared, class Real>
constexpr bool kPassesAs = std::is_same_v<Declared, Real> ||
                           (std::is_void_v<std::remove_pointer_t<Declared>> && std::is_convertible_v<Real, Declared>);

template <class... Declared, class... Real>
constexpr bool matches(ncclResult_t (* /*declared*/)(Declared...), ncclResult_t (* /*real*/)(Real...)) {
  return (kPassesAs<Declared, Real> && ...);
}

}  // namespace

#define CHECK_SIGNATURE(declared, function) CHECK(matches(std::type_identity_t<declared>(), decltype (&(function))()))

TEST_CASE("hand-declared signatures match the newest header") {
  CHECK_SIGNATURE(WithConfig<decltype(&ncclAllReduce)>, ncclAllReduceConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclBroadcast)>, ncclBroadcastConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclReduce)>, ncclReduceConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclAllGather)>, ncclAllGatherConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclReduceScatter)>, ncclReduceScatterConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclAlltoAll)>, ncclAlltoAllConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclGather)>, ncclGatherConfig);
  CHECK_SIGNATURE(WithConfig<decltype(&ncclScatter)>, ncclScatterConfig);
  CHECK_SIGNATURE(PutSignal, ncclPutSignal);
  CHECK_SIGNATURE(Signal, ncclSignal);
  CHECK_SIGNATURE(WaitSignal, ncclWaitSignal);
  CHECK_SIGNATURE(CommRevoke, ncclCommRevoke);
  CHECK_SIGNATURE(CommGrow, ncclCommGrow);
}
