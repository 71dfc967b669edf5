#include "signals.hpp"

#include <tenon/bench/inputs.hpp>
#include <tenon/exec/block_adapter.hpp>

namespace tool {

using namespace tenon;
using namespace tenon::detail;

bool has_whole_signals(const ModelFile& model, const GivenInputs& given) {
  const Graph& graph = model.interface();
  StreamLayout layout;
  // A model that was changed since it was streamed still runs on the shapes that it states.
  if (!is_accepted([&] { layout = stream_layout(graph); })) return false;
  for (Index i = 0; i < layout.input_axes.size(); ++i) {
    const Node& input = graph[graph.inputs()[i]];
    const auto found = given.find(input.name);
    if (layout.input_axes[i] != StreamLayout::no_axis && found != given.end() &&
        found->second.array.shape() != input.shape)
      return true;
  }
  return false;
}

Vec<Array> run_whole_signals(const ModelFile& model, const GivenInputs& given,
                             const EngineOptions& engine) {
  Graph graph = model.interface();
  const StreamLayout layout = stream_layout(graph);
  for (const auto& [name, item] : given) {
    const NodeId id = graph.find(name);
    if (id != no_node && graph[id].is(ops::input)) continue;
    Array value = item.array; // in place of a default
    if (id != no_node)
      value = fit_signal(value, graph[id].dtype, graph[id].shape, StreamLayout::no_axis,
                         join(item.path, ": input '", name, "'"));
    graph.set_weight(name, value);
  }
  Session session = make_session(graph, engine);
  Weights state = session.state();
  Vec<Array> signals;
  Vec<BlockType> ports;
  for (const NodeId id : graph.inputs()) {
    const Node& input = graph[id];
    const bool is_state = input.payload >= layout.input_axes.size();
    const Index axis = is_state ? StreamLayout::no_axis : layout.input_axes[input.payload];
    Array value;
    if (const auto found = given.find(input.name); found != given.end())
      value = fit_signal(found->second.array, input.dtype, input.shape, axis,
                         join(found->second.path, ": input '", input.name, "'"));
    if (is_state && value.has_value()) state[join(input.name)] = value;
    if (is_state) continue;
    signals.push_back(value);
    ports.push_back({input.dtype, input.shape});
  }
  require_all_inputs(model, signals);
  for (const Graph::Output& output : graph.outputs().first(layout.output_axes.size()))
    ports.push_back({graph[output.id].dtype, graph[output.id].shape});
  session.set_state(state);
  return run_in_blocks(layout, ports, signals, session);
}

} // namespace tool
