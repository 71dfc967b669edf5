// What a model says of itself, in the forms that ONNX Runtime gives.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <tenon/io/onnx/convert.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>

namespace binding {

struct NodeArg {
  using Extent = std::optional<std::variant<tenon::Index, std::string>>;

  std::string name;
  std::string type;
  std::vector<Extent> shape;

  explicit NodeArg(const tenon::detail::proto::ValueInfo& value) : name(value.name) {
    std::string element = tenon::detail::proto::data_type_name(value.type.elem_type);
    if (element == "float32") element = "float";
    if (element == "float64") element = "double";
    type = "tensor(" + element + ")";
    if (!value.type.shape) return;
    for (const auto& axis : *value.type.shape) {
      if (axis.value.value_or(-1) >= 0) shape.emplace_back(axis.value);
      else shape.push_back(axis.param.empty() ? Extent() : axis.param);
    }
  }
};

struct ModelMetadata {
  std::string producer_name;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  tenon::Index version = 0;
  std::map<std::string, std::string> custom_metadata_map = {};
};

struct Description {
  std::vector<NodeArg> inputs;
  std::vector<NodeArg> defaults;
  std::vector<NodeArg> outputs;
  ModelMetadata metadata;

  Description() = default;

  explicit Description(const tenon::detail::proto::Model& file)
      : metadata{file.producer_name, file.graph.name, file.graph.doc_string,
                 file.domain,        file.doc_string, file.model_version} {
    for (const auto* input : required_inputs(file.graph)) inputs.emplace_back(*input);
    for (const auto* input : inputs_with_defaults(file)) defaults.emplace_back(*input);
    for (const auto& output : file.graph.outputs) outputs.emplace_back(output);
    for (const auto& [key, value] : file.metadata)
      if (!tenon::detail::is_reserved_key(key)) metadata.custom_metadata_map[key] = value;
  }

  /// Puts sizes in place of their names, and returns those that an input has. ONNX Runtime passes
  /// over the others, so that one set of options can serve several models.
  std::map<std::string, tenon::Index> fix_sizes(const std::map<std::string, tenon::Index>& sizes) {
    std::map<std::string, tenon::Index> used;
    for (auto* const listed : {&inputs, &outputs})
      for (NodeArg& value : *listed)
        for (NodeArg::Extent& extent : value.shape) {
          const auto* const name = extent ? std::get_if<std::string>(&*extent) : nullptr;
          const auto found = name == nullptr ? sizes.end() : sizes.find(*name);
          if (found == sizes.end()) continue;
          if (listed == &inputs) used.insert(*found);
          if (used.contains(*name)) extent = found->second;
        }
    return used;
  }
};

} // namespace binding
