// Joins two models into one, since rewrites and fusion need operators that follow one another.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/proto/messages.hpp>

namespace fuzz {

namespace proto = tenon::detail::proto;

template <class Rename> void rename_values(proto::Graph& graph, const Rename& rename) {
  for (proto::ValueInfo& input : graph.inputs) rename(input.name);
  for (proto::ValueInfo& output : graph.outputs) rename(output.name);
  for (proto::Tensor& weight : graph.initializers) rename(weight.name);
  for (proto::Node& node : graph.nodes) {
    for (std::string& name : node.inputs) rename(name);
    for (std::string& name : node.outputs) rename(name);
    for (proto::Attribute& attribute : node.attributes)
      for (proto::Graph& body : attribute.graphs) rename_values(body, rename);
  }
}

/// The first output of `model` becomes the first input of `next`, whose names end in `suffix`.
inline void chain(proto::Model& model, proto::Model next, const std::string& suffix) {
  proto::Graph& head = model.graph;
  proto::Graph& tail = next.graph;
  if (head.outputs.empty() || tail.inputs.empty() || model.opsets.empty() || next.opsets.empty())
    return;
  const std::string link = tail.inputs.front().name;
  tail.inputs.erase(tail.inputs.begin());
  rename_values(tail, [&](std::string& name) {
    if (!name.empty()) name = name == link ? head.outputs.front().name : name + suffix;
  });
  head.inputs.insert(head.inputs.end(), tail.inputs.begin(), tail.inputs.end());
  head.initializers.insert(head.initializers.end(), tail.initializers.begin(),
                           tail.initializers.end());
  head.nodes.insert(head.nodes.end(), tail.nodes.begin(), tail.nodes.end());
  head.outputs = tail.outputs;
  for (proto::ValueInfo& output : head.outputs) output.type = {};
  model.opsets[0].version = std::max(model.opsets[0].version, next.opsets[0].version);
  model.metadata.clear();
}

} // namespace fuzz
