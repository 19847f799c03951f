// The parts of an event that its own record gives.
#pragma once

#include "tools/model/events.h"

namespace gputap::model {

// A shim newer than this reader may record calls that it does not know. Their groups then count as incomplete.
inline const wire::ApiInfo& api_of(const store::Record& record) {
  static constexpr wire::ApiInfo kUnknownApi{wire::Api::none, "unknown", wire::Role::resolver, "unknown", 0};
  const wire::ApiInfo* known = wire::find_api(static_cast<wire::Api>(record.api));
  return known != nullptr ? *known : kUnknownApi;
}

template <class Map>
auto* find_in(const Map& definitions, typename Map::key_type id) {
  const auto found = definitions.find(id);
  return found != definitions.end() ? &found->second : nullptr;
}

template <class Derived>
Derived host_call(const store::Record& record) {
  using enum store::Kind;
  Derived event;
  event.api = &api_of(record);
  event.tid = record.tid;
  event.time_ns = record.time_ns;
  event.stream = record.stream;
  event.captured = record.has(wire::kCaptured);
  if (record.kind == call || record.kind == launch || record.kind == replay) {
    event.host_ns = record.duration_ns;
    event.result = record.result;
  }
  return event;
}

inline Call make_call(const store::Record& record, const Process& process) {
  auto call = host_call<Call>(record);
  call.handle = call.api->role == wire::Role::launch ? 0 : record.subject;
  call.bytes = record.amount;
  call.comm = find_in(process.comms, record.comm);
  call.in_library = record.has(wire::kInLibrary);
  return call;
}

inline Operation make_operation(const store::Record& record, const Process& process) {
  auto operation = host_call<Operation>(record);
  operation.comm = find_in(process.comms, record.comm);
  if (record.has(wire::kHasSeq)) operation.seq = record.seq;
  operation.count = record.amount;
  operation.dtype = record.dtype;
  operation.reduction = record.reduction;
  operation.peer = record.peer;
  operation.group = record.group;
  operation.stack = find_in(process.stacks, record.stack);
  return operation;
}

inline Launch make_launch(const store::Record& record, const Process& process) {
  auto launch = host_call<Launch>(record);
  launch.kernel = find_in(process.kernels, record.subject);
  if (record.device >= 0) launch.device = record.device;
  launch.grid = record.grid;
  launch.block = record.block;
  launch.shared_bytes = record.shared_bytes;
  if (record.stack != 0) launch.stack = find_in(process.stacks, record.stack);
  return launch;
}

}  // namespace gputap::model
