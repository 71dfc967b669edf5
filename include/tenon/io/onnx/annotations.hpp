// What a model file says beside its computation, carried from loading to saving.
//
// A graph holds it as the bytes of a model without operators or weights. Values and nodes are found
// again by name, or as value_anchors.hpp says, so transformations need not know of it.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tenon/io/onnx/import/order.hpp>
#include <tenon/io/onnx/inner_notes.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/serialize.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/io/onnx/training_info.hpp>
#include <tenon/ops/block_sparse.hpp>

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

/// The values that the file says more of than their type.
inline NameSet described_values(const proto::Model& model) {
  NameSet names = names_for_training(model);
  for (const proto::ValueInfo& info : model.graph.value_infos)
    if (has_notes(info)) names.insert(info.name);
  for (const proto::TensorAnnotation& annotation : model.graph.quantization_annotation)
    names.insert(annotation.tensor_name);
  return names;
}

/// The initializers that annotations need, whatever passes do: the parameters of quantisation, and
/// those that only the training reads.
inline NameSet cited_initializers(const proto::Model& model) {
  NameSet names = names_for_training(model);
  for (const proto::Node& node : model.graph.nodes)
    for (const std::string_view name :
         names.empty() ? importer::Names() : importer::names_read_by(node))
      names.erase(std::string(name));
  for (const proto::TensorAnnotation& annotation : model.graph.quantization_annotation)
    for (const proto::KeyValue& parameter : annotation.parameters) names.insert(parameter.value);
  return names;
}

/// Initializers that the graph may have no place for are kept whole: the defaults of its inputs,
/// those that are `cited`, and strings, in which files keep such things as labels. Of the others,
/// only the notes are.
inline void collect_initializers(const proto::Graph& file, const Graph& graph, const NameSet& cited,
                                 proto::Graph& kept) {
  constexpr int string_type = 8;
  const auto keep_text = [&](const proto::Tensor& tensor) {
    if (has_text(tensor))
      kept.value_infos.push_back({tensor.name, {}, tensor.doc_string, tensor.metadata});
  };
  for (const proto::Tensor& tensor : file.initializers) {
    const bool is_strings =
        tensor.data_type == string_type && !tensor.is_external && !tensor.encoded.empty();
    const bool is_cited =
        cited.contains(tensor.name) && !(lacks_dtype(tensor) && tensor.is_external);
    if (is_strings || is_cited || is_leaf(graph, tensor.name, ops::input))
      kept.initializers.push_back(tensor);
    keep_text(tensor);
  }
  for (const proto::SparseTensor& tensor : file.sparse_initializers) keep_text(tensor.values);
}

inline void restore_initializers(const proto::Graph& kept, const Graph& graph, const NameSet& cited,
                                 proto::Graph& file) {
  NameSet taken;
  for (const proto::Tensor& tensor : file.initializers) taken.insert(tensor.name);
  for (const proto::Node& node : file.nodes) taken.insert(node.outputs.begin(), node.outputs.end());
  for (const proto::Tensor& tensor : kept.initializers) {
    if (taken.contains(tensor.name)) continue;
    const bool is_default = is_leaf(graph, tensor.name, ops::input);
    if (is_default == lacks_dtype(tensor) && (is_default || !cited.contains(tensor.name))) continue;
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

/// Nodes of different subgraphs may share a name, and could then not be told apart.
inline void collect_node_notes(const proto::Graph& file, proto::Graph& kept) {
  std::unordered_map<std::string_view, int> counts;
  for_each_node(file, [&](const proto::Node& node) { ++counts[importer::label_of(node)]; });
  for_each_node(file, [&](const proto::Node& node) {
    if (!has_text(node) || counts[importer::label_of(node)] > 1) return;
    kept.nodes.emplace_back().name = importer::label_of(node);
    copy_text(node, kept.nodes.back());
  });
}

inline void collect_anchors(const proto::Model& model, const Graph& graph,
                            const proto::ValueNodes& values, proto::Graph& kept) {
  const NameSet described = described_values(model);
  if (described.empty()) return;
  const Vec<std::string> anchors = anchors_of(graph);
  for (const auto& [name, id] : values) {
    const bool is_alias = graph[id].is(ops::param) && graph[id].name != name;
    if (described.contains(name) && !anchors[id].empty() && !is_alias)
      kept.nodes.push_back(anchor_record(name, anchors[id], graph[id].shape));
  }
}

/// Gives the anchored values between nodes their old names, where those are free. Returns what each
/// value of the old file that is still there is now called, inputs, outputs and weights included.
inline proto::Renaming restore_names(const proto::ValueNodes& anchored, const Graph& graph,
                                     Span<std::string> written, proto::Graph& file) {
  proto::Renaming survivors;
  for (const auto* list : {&file.inputs, &file.outputs})
    for (const proto::ValueInfo& value : *list) survivors.emplace(value.name, value.name);
  for (const NodeId id : graph.params())
    if (!is_leaf(graph, columns_name(graph[id].name), ops::param)) // blocks are not the same tensor
      survivors.emplace(graph[id].name, graph[id].name);
  if (anchored.empty()) return survivors;

  NameSet taken;
  add_defined_names(file, taken);
  NameSet unnamed;
  for (const proto::Node& node : file.nodes)
    unnamed.insert(node.outputs.begin(), node.outputs.end());
  for (const proto::ValueInfo& output : file.outputs) unnamed.erase(output.name);
  proto::Renaming renaming;
  for (const auto& [name, id] : anchored) {
    if (survivors.contains(name) || unnamed.erase(written[id]) == 0) continue;
    if (!taken.contains(name)) renaming.emplace(written[id], name);
    survivors.emplace(name, taken.contains(name) ? written[id] : name);
  }
  rename_values(file, renaming);
  return survivors;
}

inline void restore_value_notes(const proto::Graph& kept, const Graph& graph,
                                const proto::ValueNodes& anchored, const proto::Renaming& survivors,
                                proto::Graph& file) {
  for (const proto::ValueInfo& stated : kept.value_infos) {
    const auto node = anchored.find(stated.name);
    if (node == anchored.end() || graph[node->second].is(ops::param) ||
        !survivors.contains(stated.name))
      continue;
    const Node& value = graph[node->second];
    file.value_infos.push_back(
        exporting::value_info(survivors.at(stated.name), value.dtype, graph, value.shape));
    copy_notes(stated, file.value_infos.back());
  }
  if (kept.quantization_annotation.empty()) return;
  NameSet taken;
  add_defined_names(file, taken);
  // A name that saving made up may by chance be that of a parameter.
  const auto is_displaced = [&](const proto::KeyValue& parameter) {
    return taken.contains(parameter.value) && !survivors.contains(parameter.value);
  };
  for (const proto::TensorAnnotation& annotation : kept.quantization_annotation) {
    const auto name = survivors.find(annotation.tensor_name);
    if (name != survivors.end() && std::ranges::none_of(annotation.parameters, is_displaced))
      file.quantization_annotation.push_back({name->second, annotation.parameters});
  }
}

/// It stays only if each value that it names is still the same under that name, and no trained
/// weight has been folded into another.
inline void restore_training(const proto::Model& kept, const Graph& graph,
                             const proto::ValueNodes& anchored, const proto::Renaming& survivors,
                             proto::Model& model) {
  if (kept.training_info.empty()) return;
  const ByName whole(kept.graph.initializers);
  NameSet taken;
  add_defined_names(model.graph, taken);
  for (const std::string& name : names_for_training(kept)) {
    const auto now = survivors.find(name);
    const bool is_same = now != survivors.end() && now->second == name &&
                         (!is_leaf(graph, name, ops::param) || anchored.contains(name));
    if (!is_same && (whole[name] == nullptr || taken.contains(name))) return;
  }
  for (const std::string& name : names_of_training(kept))
    if (taken.contains(name)) return;
  model.training_info = kept.training_info;
  for (const proto::Opset& opset : kept.opsets)
    if (opset.domain == proto::training_domain) model.opsets.push_back(opset);
}

/// A licence may stand on a weight that a pass has since replaced. The properties of values and
/// nodes are an exporter's bookkeeping, and go with them.
inline void move_orphaned_notes(const proto::Graph& kept, proto::Graph& file) {
  std::unordered_set<std::string_view> described;
  std::unordered_set<std::string_view> noted_weights;
  for (const auto* list : {&file.inputs, &file.outputs, &file.value_infos})
    for (const proto::ValueInfo& value : *list) described.insert(value.doc_string);
  for (const proto::Tensor& tensor : file.initializers)
    if (has_text(tensor)) noted_weights.insert(tensor.name);
  for_each_node(file, [&](const proto::Node& node) { described.insert(node.doc_string); });

  GraphProperties notes(file);
  for (const proto::ValueInfo& value : kept.value_infos) {
    if (value.type.kind != proto::Type::Kind::absent) {
      if (!described.contains(value.doc_string))
        notes.add(join("value ", value.name), value.doc_string);
    } else if (!noted_weights.contains(value.name)) {
      notes.add(join("weight ", value.name), value.doc_string, value.metadata);
    }
  }
  for (const proto::Node& node : kept.nodes)
    if (!described.contains(node.doc_string)) notes.add(join("node ", node.name), node.doc_string);
}

} // namespace annotating

/// For `graph`, which was imported from `model`.
inline Array collect_annotations(const proto::Model& model, const Graph& graph,
                                 const proto::ValueNodes& values) {
  using namespace annotating;
  proto::Model kept;
  copy_descriptions(model, kept);
  InnerNotes(kept.graph).collect(model);
  const auto as_tensor = [](proto::ValueInfo info) {
    info.type.kind = proto::Type::Kind::tensor;
    info.type.element.clear();
    return info;
  };
  for (const proto::ValueInfo& input : model.graph.inputs)
    kept.graph.inputs.push_back(as_tensor(input));
  kept.graph.outputs = model.graph.outputs;
  collect_initializers(model.graph, graph, cited_initializers(model), kept.graph);
  const ByName inputs(model.graph.inputs);
  const ByName outputs(model.graph.outputs);
  for (const proto::ValueInfo& info : model.graph.value_infos)
    if (has_notes(info) && (is_leaf(graph, info.name, ops::param) ||
                            (values.contains(info.name) && inputs[info.name] == nullptr &&
                             outputs[info.name] == nullptr)))
      kept.graph.value_infos.push_back(as_tensor(info));
  collect_node_notes(model.graph, kept.graph);
  collect_anchors(model, graph, values, kept.graph);
  kept.graph.quantization_annotation = model.graph.quantization_annotation;
  if (!model.training_info.empty() && has_portable_training(model)) {
    kept.training_info = model.training_info;
    kept.opsets = model.opsets;
  }
  const std::string bytes = serialize(kept);
  return array_from_bytes(DType::u8, {std::ssize(bytes)}, bytes);
}

/// Adds them to `model`, which was exported from `graph` and may then point into it. `written` has
/// the name of each node's value there.
inline void restore_annotations(const Graph& graph, Span<std::string> written,
                                proto::Model& model) {
  using namespace annotating;
  proto::Model kept;
  if (graph.annotations.has_value()) kept = proto::parse_model(bytes_of(graph.annotations.view()));
  copy_descriptions(kept, model);
  proto::Graph& file = model.graph;
  file.inputs = with_defaults(kept.graph, graph, file);
  restore_notes(kept.graph.inputs, file.inputs);
  restore_notes(kept.graph.outputs, file.outputs);
  restore_weight_notes(kept.graph, graph, file);
  const proto::ValueNodes anchored = find_anchored(kept.graph, graph);
  const proto::Renaming survivors = restore_names(anchored, graph, written, file);
  restore_value_notes(kept.graph, graph, anchored, survivors, file);
  restore_training(kept, graph, anchored, survivors, model);
  restore_initializers(kept.graph, graph, cited_initializers(model), file);
  const ByName nodes(kept.graph.nodes);
  for_each_node(file, [&](proto::Node& node) {
    if (!node.name.empty() && nodes[node.name] != nullptr) copy_text(*nodes[node.name], node);
  });
  move_orphaned_notes(kept.graph, file);
}

/// From the inputs, outputs and nodes.
inline void remove_annotations(proto::Graph& graph) {
  for (proto::ValueInfo& input : graph.inputs) annotating::copy_notes({}, input);
  for (proto::ValueInfo& output : graph.outputs) annotating::copy_notes({}, output);
  for_each_node(graph, [](proto::Node& node) { annotating::copy_text(proto::Node(), node); });
}

} // namespace tenon::inline TENON_ABI::detail
