// What a model file says beside its computation, carried from loading to saving.
//
// A graph holds it as the bytes of a model without operators or weights. Values and nodes are found
// again by name, so transformations need not know of it.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/graph.hpp>

namespace tenon::inline TENON_ABI::detail {
namespace annotating {

/// Null for a name that no item has.
template <class Item> class ByName {
public:
  explicit ByName(const std::vector<Item>& items) {
    for (const Item& item : items) items_.emplace(item.name, &item);
  }
  const Item* operator[](std::string_view name) const {
    const auto found = items_.find(name);
    return found == items_.end() ? nullptr : found->second;
  }

private:
  std::unordered_map<std::string_view, const Item*> items_;
};

inline bool is_leaf(const Graph& graph, std::string_view name, const Op& kind) {
  const NodeId id = graph.find(name);
  return id != no_node && graph[id].is(kind);
}

/// Graphs, nodes, values and tensors all have these two fields.
template <class From, class To> void copy_text(const From& from, To& to) {
  to.doc_string = from.doc_string;
  to.metadata = from.metadata;
}

template <class Message> bool has_text(const Message& message) {
  return !message.doc_string.empty() || !message.metadata.empty();
}

inline void copy_descriptions(const proto::Model& from, proto::Model& to) {
  to.domain = from.domain;
  to.model_version = from.model_version;
  to.doc_string = from.doc_string;
  if (!from.graph.name.empty()) to.graph.name = from.graph.name;
  copy_text(from.graph, to.graph);
}

/// All but the name and the type itself.
inline void copy_notes(const proto::ValueInfo& from, proto::ValueInfo& to) {
  copy_text(from, to);
  to.type.denotation = from.type.denotation;
  if (!to.type.shape) return;
  const bool has_axes = from.type.shape && from.type.shape->size() == to.type.shape->size();
  for (std::size_t axis = 0; axis < to.type.shape->size(); ++axis)
    (*to.type.shape)[axis].denotation = has_axes ? (*from.type.shape)[axis].denotation : "";
}

inline bool has_notes(const proto::ValueInfo& info) {
  bool has_any = has_text(info) || !info.type.denotation.empty();
  if (info.type.shape)
    for (const proto::Dimension& axis : *info.type.shape)
      has_any = has_any || !axis.denotation.empty();
  return has_any;
}

/// A weight's type, with the notes of `stated`.
inline proto::ValueInfo described(const proto::Tensor& weight, const proto::ValueInfo* stated) {
  proto::ValueInfo info;
  info.name = weight.name;
  info.type.kind = proto::Type::Kind::tensor;
  info.type.elem_type = weight.data_type;
  info.type.shape.emplace();
  for (const Index extent : weight.dims) info.type.shape->push_back({extent, {}});
  if (stated != nullptr) copy_notes(*stated, info);
  return info;
}

/// Initializers that the graph has no place for are kept whole: the defaults of its inputs, and
/// strings, in which files keep such things as labels. Of the others, only the notes are.
inline void collect_initializers(const proto::Graph& file, const Graph& graph, proto::Graph& kept) {
  constexpr int string_type = 8;
  const auto keep_text = [&](const proto::Tensor& tensor) {
    if (has_text(tensor))
      kept.value_infos.push_back({tensor.name, {}, tensor.doc_string, tensor.metadata});
  };
  for (const proto::Tensor& tensor : file.initializers) {
    const bool is_strings =
        tensor.data_type == string_type && !tensor.is_external && !tensor.encoded.empty();
    if (is_strings || is_leaf(graph, tensor.name, ops::input)) kept.initializers.push_back(tensor);
    else keep_text(tensor);
  }
  for (const proto::SparseTensor& tensor : file.sparse_initializers) keep_text(tensor.values);
}

inline void restore_initializers(const proto::Graph& kept, const Graph& graph, proto::Graph& file) {
  std::unordered_set<std::string> taken;
  for (const proto::Tensor& tensor : file.initializers) taken.insert(tensor.name);
  for (const proto::Node& node : file.nodes) taken.insert(node.outputs.begin(), node.outputs.end());
  for (const proto::Tensor& tensor : kept.initializers) {
    if (taken.contains(tensor.name)) continue;
    const bool is_default = is_leaf(graph, tensor.name, ops::input);
    if (is_default == lacks_dtype(tensor)) continue;
    if (const NodeId id = graph.find(tensor.name);
        is_default && !may_equal(graph[id].shape, tensor.dims))
      fail(ErrorKind::bad_input, "the default of input '", tensor.name, "' is ",
           describe(tensor.dims), ", which does not fit the sizes that it was given");
    file.initializers.push_back(tensor);
  }
}

/// The inputs, with the overridable weights where the file had them.
inline std::vector<proto::ValueInfo> with_defaults(const proto::Graph& kept, const Graph& graph,
                                                   const proto::Graph& file) {
  std::unordered_set<std::string_view> unlisted;
  for (const Text& name : graph.overridable)
    if (is_leaf(graph, name, ops::param)) unlisted.insert(name);
  const ByName weights(file.initializers);
  std::vector<proto::ValueInfo> inputs;
  auto next = file.inputs.begin();
  for (const proto::ValueInfo& stated : kept.inputs) {
    if (unlisted.erase(stated.name) != 0) inputs.push_back(described(*weights[stated.name], {}));
    else if (next != file.inputs.end() && next->name == stated.name) inputs.push_back(*next++);
  }
  inputs.insert(inputs.end(), next, file.inputs.end());
  for (const proto::Tensor& weight : file.initializers)
    if (unlisted.contains(weight.name)) inputs.push_back(described(weight, {}));
  return inputs;
}

inline void restore_notes(const std::vector<proto::ValueInfo>& kept,
                          std::vector<proto::ValueInfo>& values) {
  const ByName stated(kept);
  for (proto::ValueInfo& value : values)
    if (stated[value.name] != nullptr) copy_notes(*stated[value.name], value);
}

/// The notes of a weight's tensor come first, and have no type; those of its value follow.
inline void restore_weight_notes(const proto::Graph& kept, const Graph& graph, proto::Graph& file) {
  std::unordered_map<std::string_view, proto::Tensor*> weights;
  for (proto::Tensor& tensor : file.initializers)
    if (is_leaf(graph, tensor.name, ops::param)) weights.emplace(tensor.name, &tensor);
  for (const proto::ValueInfo& stated : kept.value_infos) {
    const auto weight = weights.find(stated.name);
    if (weight == weights.end()) continue;
    if (stated.type.kind == proto::Type::Kind::absent) copy_text(stated, *weight->second);
    else file.value_infos.push_back(described(*weight->second, &stated));
  }
}

} // namespace annotating

/// For `graph`, which was imported from `model`.
inline Array collect_annotations(const proto::Model& model, const Graph& graph) {
  using namespace annotating;
  proto::Model kept;
  copy_descriptions(model, kept);
  const auto as_tensor = [](proto::ValueInfo info) {
    info.type.kind = proto::Type::Kind::tensor;
    info.type.element.clear();
    return info;
  };
  for (const proto::ValueInfo& input : model.graph.inputs)
    kept.graph.inputs.push_back(as_tensor(input));
  kept.graph.outputs = model.graph.outputs;
  collect_initializers(model.graph, graph, kept.graph);
  for (const proto::ValueInfo& info : model.graph.value_infos)
    if (has_notes(info) && is_leaf(graph, info.name, ops::param))
      kept.graph.value_infos.push_back(as_tensor(info));
  for (const proto::Node& node : model.graph.nodes) {
    if (!has_text(node)) continue;
    kept.graph.nodes.emplace_back().name = importer::label_of(node);
    copy_text(node, kept.graph.nodes.back());
  }
  const std::string bytes = serialize(kept);
  return array_from_bytes(DType::u8, {std::ssize(bytes)}, bytes);
}

/// Adds them to `model`, which was exported from `graph` and may then point into it.
inline void restore_annotations(const Graph& graph, proto::Model& model) {
  using namespace annotating;
  proto::Model kept;
  if (graph.annotations.has_value()) kept = proto::parse_model(bytes_of(graph.annotations.view()));
  copy_descriptions(kept, model);
  proto::Graph& file = model.graph;
  file.inputs = with_defaults(kept.graph, graph, file);
  restore_notes(kept.graph.inputs, file.inputs);
  restore_notes(kept.graph.outputs, file.outputs);
  restore_weight_notes(kept.graph, graph, file);
  restore_initializers(kept.graph, graph, file);
  const ByName nodes(kept.graph.nodes);
  for (proto::Node& node : file.nodes)
    if (!node.name.empty() && nodes[node.name] != nullptr) copy_text(*nodes[node.name], node);
}

/// From the inputs, outputs and nodes.
inline void remove_annotations(proto::Graph& graph) {
  for (proto::ValueInfo& input : graph.inputs) annotating::copy_notes({}, input);
  for (proto::ValueInfo& output : graph.outputs) annotating::copy_notes({}, output);
  for (proto::Node& node : graph.nodes) annotating::copy_text(proto::Node(), node);
}

} // namespace tenon::inline TENON_ABI::detail
