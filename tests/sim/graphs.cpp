// Stream capture. A graph is its host callbacks and user objects: enough for NCCL, which hangs in ncclCommDestroy
// unless those objects are destroyed with the last graph that holds them.
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "tests/sim/sim.h"

namespace {

struct Graph {
  cuuint64_t id;
  std::vector<std::pair<CUhostFn, void*>> callbacks;
  std::vector<std::shared_ptr<void>> user_objects;
};

std::mutex mutex;
std::atomic<int> open_captures{0};
auto& capture_of_handle = *new std::map<const void*, Graph*>;  // streams, and the events recorded in them
cuuint64_t last_capture_id = 0;

Graph* capture_of(const void* handle) {
  if (open_captures.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(mutex);
  const auto found = capture_of_handle.find(handle);
  return found != capture_of_handle.end() ? found->second : nullptr;
}

template <class Handle>
CUresult destroy(Handle graph) {
  delete reinterpret_cast<Graph*>(graph);
  return CUDA_SUCCESS;
}

}  // namespace

bool sim::add_to_capture(CUstream stream, CUhostFn callback, void* data) {
  Graph* graph = capture_of(stream);
  if (graph != nullptr && callback != nullptr) graph->callbacks.emplace_back(callback, data);
  return graph != nullptr;
}

void sim::follow_event(const void* from, const void* to) {
  Graph* graph = capture_of(from);
  if (graph == nullptr) return;
  const std::lock_guard lock(mutex);
  capture_of_handle[to] = graph;
}

using sim::answer;

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (capture_of(stream) != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  const std::lock_guard lock(mutex);
  capture_of_handle[stream] = new Graph{++last_capture_id, {}, {}};
  ++open_captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* out) {
  Graph* graph = capture_of(stream);
  if (graph == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  const std::lock_guard lock(mutex);
  std::erase_if(capture_of_handle, [&](const auto& entry) { return entry.second == graph; });
  --open_captures;
  return answer(out, reinterpret_cast<CUgraph>(graph));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return answer(status,
                capture_of(stream) != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* out,
                                   const CUgraphNode** dependencies, const CUgraphEdgeData** edges, size_t* count) {
  Graph* graph = capture_of(stream);
  answer(id, graph != nullptr ? graph->id : 0);
  answer(out, reinterpret_cast<CUgraph>(graph));
  answer(dependencies, nullptr);
  answer(edges, nullptr);
  answer(count, 0);
  return cuStreamIsCapturing(stream, status);
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destructor, unsigned /*references*/,
                            unsigned /*flags*/) {
  *object = reinterpret_cast<CUuserObject>(new std::shared_ptr<void>(data, destructor));
  return CUDA_SUCCESS;
}

// Only as NCCL uses it, to move its one reference.
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned /*count*/, unsigned flags) {
  if (flags != CU_GRAPH_USER_OBJECT_MOVE) return CUDA_ERROR_NOT_SUPPORTED;
  const std::unique_ptr<std::shared_ptr<void>> reference(reinterpret_cast<std::shared_ptr<void>*>(object));
  reinterpret_cast<Graph*>(graph)->user_objects.push_back(*reference);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  *executable = reinterpret_cast<CUgraphExec>(new Graph(*reinterpret_cast<Graph*>(graph)));
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  sim::log_call(__func__, stream);
  for (const auto& [callback, data] : reinterpret_cast<Graph*>(executable)->callbacks) callback(data);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }
