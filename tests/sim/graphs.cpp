// Making, changing and replaying graphs. A replay logs each kernel that it runs.
#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "tests/sim/clock.h"
#include "tests/sim/graph.h"
#include "tests/sim/streams.h"
#include "tests/sim/tool.h"
#include "tests/sim/variants.h"

namespace sim {
namespace {

std::mutex mutex;
auto& graphs = *new std::deque<Graph>;

Graph& graph_at(const void* handle) { return *static_cast<Graph*>(const_cast<void*>(handle)); }
bool is_live(const void* handle) { return handle != nullptr && graph_at(handle).is_live; }
Node& node_at(CUgraphNode handle) { return *reinterpret_cast<Node*>(handle); }

Node child_node(const Graph& child);

Graph& copy_into(Graph& copy, const Graph& original) {
  copy.user_objects = original.user_objects;
  for (const Node& node : original.nodes) {
    Node same = node.child ? child_node(*node.child) : node;
    same.branch = node.branch;
    same.original = &node;
    copy.add(std::move(same));
  }
  return copy;
}

Node child_node(const Graph& child) {
  Node node{.type = CU_GRAPH_NODE_TYPE_GRAPH, .child = std::make_shared<Graph>()};
  copy_into(*node.child, child);
  return node;
}

Node* find_copy(Graph& copy, CUgraphNode original) {
  for (Node& node : copy.nodes) {
    if (node.original == &node_at(original)) return &node;
    if (Node* inside = node.child ? find_copy(*node.child, original) : nullptr) return inside;
  }
  return nullptr;
}

bool has_same_shape(const Graph& one, const Graph& other) {
  return std::ranges::equal(one.nodes, other.nodes, [](const Node& left, const Node& right) {
    return left.type == right.type && (!left.child || has_same_shape(*left.child, *right.child));
  });
}

// The nodes keep their first handles, and whether they are enabled.
void update(Graph& executable, const Graph& graph) {
  executable.user_objects = graph.user_objects;
  auto given = graph.nodes.begin();
  for (Node& node : executable.nodes) {
    if (node.child) update(*node.child, *given->child);
    std::tie(node.kernel, node.callback, node.data) = std::tie(given->kernel, given->callback, given->data);
    ++given;
  }
}

void run(const Graph& graph, CUstream stream) {
  for (const Node& node : graph.nodes) {
    if (node.child) run(*node.child, stream);
    if (node.callback != nullptr) node.callback(node.data);
    if (node.type != CU_GRAPH_NODE_TYPE_KERNEL || !node.is_enabled) continue;
    log_call("replayed", stream, node.kernel);
    if (const Fault fault = fault_of(node.kernel); fault.error != CUDA_SUCCESS) start_fault(fault, stream, true);
  }
}

// Returns when the last branch ends.
int64_t take_time(const Graph& graph, CUstream stream, int64_t start) {
  std::map<CUstream, int64_t> branches;
  int64_t last = start;
  for (const Node& node : graph.nodes) {
    int64_t& end = branches.try_emplace(node.branch, start).first->second;
    if (node.child) end = take_time(*node.child, stream, end);
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL && node.is_enabled) {
      end =
          run_kernel(std::string_view(node.kernel).substr(0, node.kernel.find(' ')), node.grid_x, stream, end, node.id);
    }
    last = std::max(last, end);
  }
  return last;
}

CUresult destroy(const void* handle) {
  if (!is_live(handle)) return CUDA_ERROR_INVALID_VALUE;
  Graph dead{.is_live = false};
  const std::lock_guard lock(mutex);
  std::swap(graph_at(handle), dead);
  return CUDA_SUCCESS;
}

template <class Edit>
CUresult edit(Node* node, CUgraphNodeType type, Edit apply) {
  if (node == nullptr || node->type != type) return CUDA_ERROR_INVALID_VALUE;
  apply(*node);
  return CUDA_SUCCESS;
}

CUresult set_kernel(Node* found, const CUDA_KERNEL_NODE_PARAMS* given) {
  return edit(found, CU_GRAPH_NODE_TYPE_KERNEL,
              [&](Node& node) { node.kernel = kernel_node(given->func, given->kernelParams, given->extra).kernel; });
}

}  // namespace

CUgraphNode Graph::add(Node node) {
  node.owner = this;
  needs_running =
      needs_running || node.callback != nullptr || node.child || fault_of(node.kernel).error != CUDA_SUCCESS;
  static std::atomic<uint64_t> made{0};
  node.id = ++made * 0x9e3779b97f4a7c15;
  Node& added = nodes.emplace_back(std::move(node));
  auto* handle = reinterpret_cast<CUgraphNode>(&added);
  if (Tool* attached = tool.load())
    attached->on_node(handle, reinterpret_cast<CUgraphNode>(const_cast<Node*>(added.original)));
  return handle;
}

Graph& new_graph() {
  const std::lock_guard lock(mutex);
  const auto dead = std::ranges::find(graphs, false, &Graph::is_live);
  return dead != graphs.end() ? *dead = {} : graphs.emplace_back();
}

CUresult launch_graph(CUgraphExec executable, CUstream stream) {
  if (!is_live(executable)) return CUDA_ERROR_INVALID_VALUE;
  RETURN_IF_STICKY();
  if (disturbs_blocking_capture("cuGraphLaunch", stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  if (keeps_time.load(std::memory_order_relaxed))
    enqueue(stream, [&](int64_t start) { return take_time(graph_at(executable), stream, start); });
  log_call("cuGraphLaunch", stream);
  if (is_logging() || graph_at(executable).needs_running) run(graph_at(executable), stream);
  meet_in(stream);
  return CUDA_SUCCESS;
}

}  // namespace sim

using namespace sim;

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return answer(graph, reinterpret_cast<CUgraph>(&new_graph()));
}

CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  return answer(clone, reinterpret_cast<CUgraph>(&copy_into(new_graph(), graph_at(original))));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return graph != nullptr ? cuGraphClone(reinterpret_cast<CUgraph*>(executable), graph) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* /*outcome*/) {
  if (!has_same_shape(graph_at(executable), graph_at(graph))) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  update(graph_at(executable), graph_at(graph));
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (Tool* attached = tool.load(std::memory_order_relaxed)) attached->on_call(__func__);
  if (!is_live(executable)) return CUDA_ERROR_INVALID_VALUE;
  CUresult result = CUDA_SUCCESS;
  if (is_capturing(stream) && add_to_capture(stream, child_node(graph_at(executable)), result)) return result;
  return launch_graph(executable, stream);
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/, size_t /*count*/,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
  return answer(node, graph_at(graph).add(kernel_node(given->func, given->kernelParams, given->extra)));
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                                  size_t /*count*/, CUgraph child) {
  return answer(node, graph_at(graph).add(child_node(graph_at(child))));
}

// Only a conditional node, whose body never runs here.
CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                           const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUgraphNodeParams* given) {
  if (given->type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return CUDA_ERROR_NOT_SUPPORTED;
  return answer(node, graph_at(graph).add({.type = given->type}));
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  size_t found = 0;
  for (Node& node : graph_at(graph).nodes) {
    if (nodes != nullptr && found == *count) break;
    if (nodes != nullptr) nodes[found] = reinterpret_cast<CUgraphNode>(&node);
    ++found;
  }
  return answer(count, found);
}

CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  Node* found = find_copy(graph_at(clone), original);
  return found != nullptr ? answer(node, reinterpret_cast<CUgraphNode>(found)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return answer(graph, reinterpret_cast<CUgraph>(node_at(node).child.get()));
}

CUresult cuGraphDestroyNode(CUgraphNode handle) {
  const Node* node = &node_at(handle);
  node->owner->nodes.remove_if([&](const Node& each) { return &each == node; });
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* given) {
  return set_kernel(&node_at(node), given);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* given) {
  return set_kernel(find_copy(graph_at(executable), node), given);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  Node* found = find_copy(graph_at(executable), node);
  if (found == nullptr || !found->child) return CUDA_ERROR_INVALID_VALUE;
  return cuGraphExecUpdate(reinterpret_cast<CUgraphExec>(found->child.get()), child, nullptr);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode handle, unsigned is_enabled) {
  return edit(find_copy(graph_at(executable), handle), CU_GRAPH_NODE_TYPE_KERNEL,
              [&](Node& node) { node.is_enabled = is_enabled != 0; });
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
  graph_at(graph).user_objects.push_back(*reference);
  return CUDA_SUCCESS;
}
