// Whether a file's `training_info` is still true of the model that is saved. Its graphs are carried
// as they are, and refer to the model's values by name.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/export/node.hpp>
#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/value_anchors.hpp>

namespace tenon::inline TENON_ABI::detail::annotating {

/// The last opset in which an operator's existing nodes changed their meaning or became invalid.
/// It starts at 12, with which `training_info` came.
inline Index last_breaking_opset(std::string_view op_type) {
  constexpr std::pair<std::string_view, Index> changes[] = {
      {"Hardmax", 13},           {"LogSoftmax", 13}, {"ReduceSum", 13},  {"Resize", 13},
      {"Softmax", 13},           {"Squeeze", 13},    {"Unsqueeze", 13},  {"BatchNormalization", 14},
      {"RoiAlign", 16},          {"Split", 18},      {"GridSample", 20}, {"DFT", 20},
      {"GroupNormalization", 21}};
  constexpr Index axes_became_inputs = 18;
  constexpr Index first_with_training = 12;
  for (const auto& [name, opset] : changes)
    if (name == op_type) return opset;
  return op_type.starts_with("Reduce") ? axes_became_inputs : first_with_training;
}

/// Whether the nodes, written for `opset`, mean the same under the opsets of a saved file.
inline bool suits_saved_opsets(const proto::Graph& graph, Index opset) {
  for (const proto::Node& node : graph.nodes) {
    const bool is_standard = node.domain.empty() || node.domain == "ai.onnx";
    if (is_standard ? opset < last_breaking_opset(node.op_type) || opset > exporting::opset
                    : node.domain != proto::training_domain)
      return false;
    for (const proto::Attribute& attribute : node.attributes)
      for (const proto::Graph& subgraph : attribute.graphs)
        if (!suits_saved_opsets(subgraph, opset)) return false;
  }
  return true;
}

inline bool has_portable_training(const proto::Model& model) {
  Index opset = 0;
  for (const proto::Opset& stated : model.opsets)
    if (stated.domain.empty() || stated.domain == "ai.onnx") opset = stated.version;
  return std::ranges::all_of(model.training_info, [&](const proto::TrainingInfo& info) {
    return suits_saved_opsets(info.initialization, opset) &&
           suits_saved_opsets(info.algorithm, opset);
  });
}

/// The values that the training defines for itself.
inline NameSet names_of_training(const proto::Model& model) {
  NameSet names;
  for (const proto::TrainingInfo& info : model.training_info)
    add_defined_names(info.algorithm, names);
  return names;
}

/// The values of the model that its training reads, updates or differentiates by.
inline NameSet names_for_training(const proto::Model& model) {
  importer::Names named;
  for (const proto::TrainingInfo& info : model.training_info) {
    importer::append_outer_names(info.algorithm, named);
    for (const proto::KeyValue& binding : info.initialization_binding)
      named.emplace_back(binding.key);
    for (const proto::KeyValue& binding : info.update_binding)
      named.insert(named.end(), {binding.key, binding.value});
    for (const proto::Node& node : info.algorithm.nodes) {
      if (node.op_type != "Gradient") continue;
      for (const proto::Attribute& attribute : node.attributes) {
        named.emplace_back(attribute.s);
        named.insert(named.end(), attribute.strings.begin(), attribute.strings.end());
      }
    }
  }
  const NameSet own = names_of_training(model);
  NameSet names;
  for (const std::string_view name : named)
    if (!name.empty() && !own.contains(std::string(name))) names.emplace(name);
  return names;
}

} // namespace tenon::inline TENON_ABI::detail::annotating
