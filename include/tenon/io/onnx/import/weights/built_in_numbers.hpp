// The numbers of a file that no entry of a weight file can replace. A retrained file in which they
// differ must be refused, or the model would run its weights with the old ones.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/weights/pytorch.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline bool has_at_most(const proto::Tensor& tensor, Index elements) {
  return is_valid_shape(tensor.dims) && is_static(tensor.dims) && product(tensor.dims) <= elements;
}

/// The tensor of a `Constant` node of which the import makes a weight, or else null.
inline const proto::Tensor* large_constant_of(const proto::Node& node) {
  if (node.op_type != "Constant" || node.outputs.size() != 1 || node.attributes.size() != 1 ||
      node.attributes[0].tensors.size() != 1)
    return nullptr;
  const proto::Tensor& tensor = node.attributes[0].tensors[0];
  return is_float(tensor) && !has_at_most(tensor, max_traced_size) ? &tensor : nullptr;
}

class BuiltInNumbers {
public:
  explicit BuiltInNumbers(const proto::Model& model) {
    std::set<const proto::Node*> entries;
    for (const proto::Node& node : model.graph.nodes)
      if (large_constant_of(node) != nullptr) entries.insert(&node);
    const auto collect = [&](const proto::Node& node) {
      if (!entries.contains(&node)) nodes_.push_back(&node);
    };
    for_each_node(model.graph, collect);
    for (const proto::Function& function : model.functions) for_each_node(function, collect);
    find_data(model);
    for (const proto::Node* node : nodes_) add(*node);
  }

  /// Empty if there are none.
  std::string fingerprint() const { return hash_ == 0 ? "" : join(hash_); }

private:
  /// Whether the input only gives the result its shape. A file that was exported for another batch
  /// differs there, and its weights still fit.
  static bool is_shape(const proto::Node& node, std::size_t input) {
    if (node.op_type == "ConstantOfShape") return true;
    return input == 1 && (node.op_type == "Reshape" || node.op_type == "Expand");
  }

  void find_data(const proto::Model& model) {
    NameList pending;
    const auto add_outputs = [&](const proto::Graph& graph) {
      for (const proto::ValueInfo& output : graph.outputs) pending.push_back(output.name);
    };
    add_outputs(model.graph);
    for (const proto::Function& function : model.functions)
      pending.insert(pending.end(), function.outputs.begin(), function.outputs.end());
    std::multimap<std::string_view, const proto::Node*> producers; // Bodies may repeat a name.
    for (const proto::Node* node : nodes_) {
      for (const std::string& output : node->outputs) producers.emplace(output, node);
      for (const proto::Attribute& attribute : node->attributes)
        std::ranges::for_each(attribute.graphs, add_outputs);
    }
    std::set<const proto::Node*> followed;
    while (!pending.empty()) {
      const std::string_view name = pending.back();
      pending.pop_back();
      if (name.empty() || !data_.insert(name).second) continue;
      for (auto [at, end] = producers.equal_range(name); at != end; ++at) {
        const proto::Node& node = *at->second;
        if (!followed.insert(&node).second) continue;
        for (std::size_t i = 0; i < node.inputs.size(); ++i)
          if (!is_shape(node, i)) pending.push_back(node.inputs[i]);
      }
    }
  }

  void add(const Array& value) { hash_ = mix(hash_, hash_text(digest(value))); }

  void add(const proto::Tensor& tensor) {
    if (!lacks_dtype(tensor)) add(to_stored_array(tensor));
  }

  void add(const proto::Attribute& attribute) {
    add(Array::of<float>({}, {attribute.f}));
    add(Array::of<Index>({}, {attribute.i}));
    add(Array::of<float>({std::ssize(attribute.floats)}, attribute.floats));
    add(Array::of<Index>({attribute.ints.size()}, attribute.ints));
    for (const proto::Tensor& tensor : attribute.tensors) add(tensor);
    for (const proto::SparseTensor& tensor : attribute.sparse_tensors) {
      add(tensor.values);
      add(tensor.indices);
    }
  }

  void add(const proto::Node& node) {
    const bool is_constant =
        node.op_type == "Constant" && node.outputs.size() == 1 && data_.contains(node.outputs[0]);
    for (const proto::Attribute& attribute : node.attributes) {
      if (is_constant || node.domain == proto::ml_domain) add(attribute);
      for (const proto::Graph& body : attribute.graphs)
        for (const proto::Tensor& tensor : body.initializers)
          if (data_.contains(tensor.name)) add(tensor);
    }
  }

  std::vector<const proto::Node*> nodes_;
  std::set<std::string_view> data_; ///< the values that reach an output other than as a shape
  Hash hash_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail::importer
