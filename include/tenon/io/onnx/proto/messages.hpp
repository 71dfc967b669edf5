// The messages of onnx.proto as plain structs. Fields keep the names they have there.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <tenon/core/array.hpp>
#include <tenon/io/file.hpp>

namespace tenon::inline TENON_ABI::detail::proto {

/// How deep graphs and types may nest, which bounds the recursion of all that reads them.
inline constexpr int max_nesting = TENON_MAX_NESTING;

/// The `producer_name` of what Tenon saves.
inline constexpr std::string_view own_producer = "tenon";

/// The operators of classical machine learning.
inline constexpr std::string_view ml_domain = "ai.onnx.ml";

struct KeyValue {
  std::string key;
  std::string value;
};

/// The file that tensors were parsed from, kept mapped for as long as any of them lives.
struct Source {
  explicit Source(const std::string& path) : path(path), file(path) {}

  std::string path;
  InputFile file;
};

/// `to_array` gives the elements, wherever they are stored.
struct Tensor {
  std::string name;
  int data_type = 0;
  Ints dims;
  std::vector<KeyValue> external_data;
  bool is_external = false;
  std::string doc_string;
  std::vector<KeyValue> metadata;

  std::string_view encoded;             ///< the whole message, if it was parsed
  std::shared_ptr<const Source> source; ///< what `encoded` points into, if that is a file
  Array elements;                       ///< if it was made by `to_tensor`
};

struct SparseTensor {
  Tensor values; ///< its name is the sparse tensor's
  Tensor indices;
  Ints dims;
};

/// A number, a name, or unknown.
struct Dimension {
  std::optional<Index> value;
  std::string param;
  std::string denotation = {};
};

struct Type {
  enum class Kind : std::uint8_t { absent, tensor, sparse_tensor, sequence, map, optional, opaque };

  Kind kind = Kind::absent;
  int elem_type = 0;
  std::optional<std::vector<Dimension>> shape; ///< absent if even the rank is unknown
  std::vector<Type> element;                   ///< one item, for a sequence or an optional
  std::string denotation;
};

struct ValueInfo {
  std::string name;
  Type type;
  std::string doc_string = {};
  std::vector<KeyValue> metadata = {};
};

struct Graph;

/// A single tensor, graph, sparse tensor or type is held as a list of one.
struct Attribute {
  /// Numbered as in the file.
  enum class Kind : std::uint8_t {
    undefined,
    f,
    i,
    s,
    t,
    g,
    floats,
    ints,
    strings,
    tensors,
    graphs,
    sparse_tensor,
    sparse_tensors,
    type_proto,
    type_protos
  };

  std::string name;
  std::string
      ref_attr_name; ///< in a function's body: takes the value of that attribute of the call
  Kind kind = Kind::undefined;
  float f = 0;
  Index i = 0;
  std::string s;
  std::vector<float> floats;
  Ints ints;
  std::vector<std::string> strings;
  std::vector<Tensor> tensors;
  std::vector<Graph> graphs;
  std::vector<SparseTensor> sparse_tensors;
  std::vector<Type> type_protos;
};

struct Node {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string doc_string;
  std::vector<KeyValue> metadata;
};

/// Names the initializers that hold a value's scale, zero point and the like.
struct TensorAnnotation {
  std::string tensor_name;
  std::vector<KeyValue> parameters;
};

struct Graph {
  std::string name;
  std::string doc_string;
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<SparseTensor> sparse_initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_infos;
  std::vector<TensorAnnotation> quantization_annotation;
  std::vector<KeyValue> metadata;
};

/// Calls `visit` with each node of the graph, which may be `const`, and of its subgraphs.
template <class AnyGraph, class Visit> void for_each_node(AnyGraph& graph, const Visit& visit) {
  for (auto& node : graph.nodes) {
    visit(node);
    for (auto& attribute : node.attributes)
      for (auto& subgraph : attribute.graphs) for_each_node(subgraph, visit);
  }
}

/// Calls `visit` with each tensor that the model, which may be `const`, stores anywhere.
template <class AnyModel, class Visit> void for_each_tensor(AnyModel& model, const Visit& visit) {
  const auto visit_all = [&](auto& dense, auto& sparse) {
    for (auto& tensor : dense) visit(tensor);
    for (auto& tensor : sparse) {
      visit(tensor.values);
      visit(tensor.indices);
    }
  };
  const auto visit_attributes = [&](auto& attributes) {
    for (auto& attribute : attributes) {
      visit_all(attribute.tensors, attribute.sparse_tensors);
      for (auto& graph : attribute.graphs) visit_all(graph.initializers, graph.sparse_initializers);
    }
  };
  const auto visit_node = [&](auto& node) { visit_attributes(node.attributes); };
  visit_all(model.graph.initializers, model.graph.sparse_initializers);
  for_each_node(model.graph, visit_node);
  for (auto& function : model.functions) {
    for_each_node(function, visit_node);
    visit_attributes(function.attribute_defaults);
    for (auto& attribute : function.attribute_defaults)
      for (auto& graph : attribute.graphs) for_each_node(graph, visit_node);
  }
}

/// For some of a file's values, by name, the nodes that they are in a `tenon::Graph`.
using ValueNodes = std::map<std::string, Index, std::less<>>;

using Renaming = std::unordered_map<std::string, std::string>;

/// Renames values where nodes and initializers name them, in subgraphs too.
inline void rename_values(Graph& graph, const Renaming& renaming) {
  const auto apply = [&](std::string& name) {
    if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
  };
  for (Tensor& constant : graph.initializers) apply(constant.name);
  for (Node& node : graph.nodes) {
    for (std::string& name : node.inputs) apply(name);
    for (std::string& name : node.outputs) apply(name);
    for (Attribute& attribute : node.attributes)
      for (Graph& subgraph : attribute.graphs) rename_values(subgraph, renaming);
  }
}

inline std::unordered_set<std::string_view> initializer_names(const Graph& graph) {
  std::unordered_set<std::string_view> weights;
  for (const Tensor& weight : graph.initializers) weights.insert(weight.name);
  for (const SparseTensor& weight : graph.sparse_initializers) weights.insert(weight.values.name);
  return weights;
}

/// The inputs that have no initializer. Old files list every weight as an input too.
inline std::vector<const ValueInfo*> required_inputs(const Graph& graph) {
  const std::unordered_set<std::string_view> weights = initializer_names(graph);
  std::vector<const ValueInfo*> inputs;
  for (const ValueInfo& input : graph.inputs)
    if (!weights.contains(input.name)) inputs.push_back(&input);
  return inputs;
}

struct Opset {
  std::string domain;
  Index version = 0;
};

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> attribute_names;  ///< those without a default
  std::vector<Attribute> attribute_defaults; ///< the others
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::string doc_string = {};
  std::vector<ValueInfo> value_infos = {};
  std::vector<KeyValue> metadata = {};
};

inline constexpr std::string_view training_domain = "ai.onnx.preview.training";

struct TrainingInfo {
  Graph initialization; ///< without outputs if there is none
  Graph algorithm;
  std::vector<KeyValue> initialization_binding;
  std::vector<KeyValue> update_binding;
};

struct Model {
  Index ir_version = 0;
  std::vector<Opset> opsets;
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  Index model_version = 0;
  std::string doc_string;
  Graph graph;
  std::vector<KeyValue> metadata;
  std::vector<TrainingInfo> training_info;
  std::vector<Function> functions;
};

/// The inputs whose initializers are only defaults. Up to IR version 3 every initializer had to be
/// listed as an input, so there it means nothing.
inline std::vector<const ValueInfo*> inputs_with_defaults(const Model& model) {
  constexpr Index last_to_list_all = 3;
  if (model.ir_version > 0 && model.ir_version <= last_to_list_all) return {};
  const std::unordered_set<std::string_view> weights = initializer_names(model.graph);
  std::vector<const ValueInfo*> inputs;
  for (const ValueInfo& input : model.graph.inputs)
    if (weights.contains(input.name)) inputs.push_back(&input);
  return inputs;
}

/// Makes required inputs of those that `is_chosen(name)` picks.
template <class Choose> void drop_defaults(Graph& graph, const Choose& is_chosen) {
  std::unordered_set<std::string_view> chosen;
  for (const ValueInfo& input : graph.inputs)
    if (is_chosen(input.name)) chosen.insert(input.name);
  std::erase_if(graph.initializers, [&](const Tensor& held) { return chosen.contains(held.name); });
  std::erase_if(graph.sparse_initializers,
                [&](const SparseTensor& held) { return chosen.contains(held.values.name); });
}

} // namespace tenon::inline TENON_ABI::detail::proto
