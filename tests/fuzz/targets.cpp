#include "targets.hpp"

#include <stdexcept>

#include <tenon/bench/inputs.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

#include "../../tools/tenon/npz.hpp"

using namespace tenon;
using namespace tenon::detail;

namespace {

/// Larger tensors find no more faults, and slow the search.
constexpr Index memory_cap = 1 << 20;
constexpr RunLimits limits{.max_loop_iterations = 8};

Vec<Array> made_up_inputs(const Graph& graph) {
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs()) {
    Ints shape = graph[id].shape;
    for (Index& extent : shape) extent = is_symbolic(extent) ? 3 : extent;
    inputs.push_back(random_input(graph[id].dtype, shape, id));
  }
  return inputs;
}

void run_model(std::string_view bytes) {
  const Graph graph = import_model(proto::parse_model(bytes), {.max_expanded_nodes = 2000}).graph;
  const Vec<Array> inputs = made_up_inputs(graph);
  const Vec<Array> planned = Session(graph, {.backend = Backend::kernels}).run(inputs, limits);
  const Vec<Array> evaluated = evaluate(graph, inputs, limits);
  for (Index i = 0; i < planned.size(); ++i)
    if (planned[i].dtype() != evaluated[i].dtype() || planned[i].rank() != evaluated[i].rank())
      throw std::logic_error("the plan and the evaluator disagree on an output's type");
  proto::serialize(export_model(optimize(graph)));
}

void run_with(const Array& array) {
  Graph graph;
  const Var x = graph.input("x", array.dtype(), array.shape());
  graph.output("total", sum(cast(x, DType::f32), iota(0, x.rank())));
  Session(graph, {.backend = Backend::kernels}).run({array});
}

void read_and_run(std::string_view target, std::string_view bytes) {
  if (target == "onnx") {
    run_model(bytes);
  } else if (target == "tensor_proto") {
    run_with(to_array(proto::parse_tensor(bytes)));
  } else if (target == "npy") {
    run_with(parse_npy(bytes));
  } else if (target == "npz") {
    for (const tool::NamedArray& entry : tool::parse_npz(bytes)) run_with(entry.array);
  } else if (target == "safetensors") {
    for (const auto& entry : parse_safetensors(bytes)) run_with(entry.second);
  } else {
    throw std::logic_error(join("there is no fuzz target '", target, "'"));
  }
}

} // namespace

bool fuzz::feed(std::string_view target, std::string_view bytes) {
  set_memory_limit(memory_cap);
  try {
    read_and_run(target, bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}
