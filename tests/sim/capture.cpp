// Stream capture. Other streams join one by waiting for its events.
#include <atomic>
#include <map>
#include <mutex>

#include "tests/sim/graph.h"
#include "tests/sim/variants.h"

namespace sim {
namespace {

struct Capture {
  cuuint64_t id;
  Graph* graph;
  CUstream origin;
  CUgraphNode last_node = nullptr;
  bool is_invalidated = false;
};

std::mutex mutex;
std::atomic<int> open_captures{0};
auto& capture_of_handle = *new std::map<const void*, std::shared_ptr<Capture>>;  // streams, and their events
cuuint64_t last_capture_id = 0;

std::shared_ptr<Capture> capture_of(const void* handle) {
  if (open_captures.load(std::memory_order_relaxed) == 0) return nullptr;
  const std::lock_guard lock(mutex);
  const auto found = capture_of_handle.find(handle);
  return found != capture_of_handle.end() ? found->second : nullptr;
}

CUresult begin_capture(CUstream stream, CUgraph given) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  Graph* graph = given != nullptr ? reinterpret_cast<Graph*>(given) : &new_graph();
  const std::lock_guard lock(mutex);
  capture_of_handle[stream] = std::make_shared<Capture>(Capture{++last_capture_id, graph, stream});
  ++open_captures;
  return CUDA_SUCCESS;
}

}  // namespace

bool is_capturing(CUstream stream) { return open_captures.load(std::memory_order_relaxed) != 0 && capture_of(stream); }

bool add_to_capture(CUstream stream, const Node& node, CUresult& result) {
  const std::shared_ptr<Capture> capture = capture_of(stream);
  if (!capture) return false;
  result = capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) capture->last_node = capture->graph->add(node);
  return true;
}

bool invalidate_capture(CUstream stream) {
  const std::shared_ptr<Capture> capture = capture_of(stream);
  if (capture) capture->is_invalidated = true;
  return capture != nullptr;
}

void record_event(CUevent event, CUstream stream) {
  if (open_captures.load(std::memory_order_relaxed) == 0) return;
  const std::shared_ptr<Capture> capture = capture_of(stream);
  const std::lock_guard lock(mutex);
  capture_of_handle[event] = capture;
}

void wait_for_event(CUstream stream, CUevent event) {
  const std::shared_ptr<Capture> capture = capture_of(event);
  if (!capture) return;
  const std::lock_guard lock(mutex);
  capture_of_handle[stream] = capture;
}

}  // namespace sim

using sim::answer;

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return sim::begin_capture(stream, nullptr);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*dependencies*/,
                                     const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUstreamCaptureMode /*mode*/) {
  return sim::begin_capture(stream, graph);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* out) {
  const std::shared_ptr<sim::Capture> capture = sim::capture_of(stream);
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->origin != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  {
    const std::lock_guard lock(sim::mutex);
    std::erase_if(sim::capture_of_handle, [&](const auto& entry) { return !entry.second || entry.second == capture; });
    --sim::open_captures;
  }
  auto* graph = reinterpret_cast<CUgraph>(capture->graph);
  if (!capture->is_invalidated) return answer(out, graph);
  cuGraphDestroy(graph);
  answer(out, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const std::shared_ptr<sim::Capture> capture = sim::capture_of(stream);
  if (!capture) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
  return answer(status,
                capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

// Only the status is given unless the capture is active.
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, const CUgraphEdgeData** edges, size_t* count) {
  static constexpr CUgraphEdgeData kPlainEdge{};
  if (const auto capture = sim::capture_of(stream); capture && !capture->is_invalidated) {
    answer(id, capture->id);
    answer(graph, reinterpret_cast<CUgraph>(capture->graph));
    answer(dependencies, &capture->last_node);
    answer(edges, &kPlainEdge);
    answer(count, capture->last_node != nullptr ? 1 : 0);
  }
  return cuStreamIsCapturing(stream, status);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, count);
}
