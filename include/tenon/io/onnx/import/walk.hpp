// The walk over a model's nodes, its subgraphs and the functions that it calls.
#pragma once

#include <algorithm>

#include <tenon/io/onnx/import/catalog.hpp>
#include <tenon/io/onnx/import/order.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

class Walk final : public Importer {
public:
  Walk(const proto::Model& model, Index max_expanded_nodes)
      : model_(model), catalog_(model), max_expanded_nodes_(max_expanded_nodes) {}

  Vec<Value> import_body(const proto::Graph& body, Scope& scope) override {
    const Nesting nesting(*this, body.nodes);
    scope.declarations = &body;
    define_initializers(body, scope);
    import_nodes(body.nodes, scope);
    Vec<Value> outputs;
    for (const proto::ValueInfo& output : body.outputs) outputs.push_back(scope.find(output.name));
    return outputs;
  }

private:
  /// Bounds the depth and the total size of what the model expands to.
  class Nesting {
  public:
    Nesting(Walk& walk, const std::vector<proto::Node>& nodes) : walk_(walk) {
      if (walk.depth_ > 0) walk.expanded_nodes_ += 1 + std::ssize(nodes);
      walk.require_within_limits(walk.depth_, 0);
      ++walk.depth_;
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --walk_.depth_; }

  private:
    Walk& walk_;
  };

  void require_within_limits(int depth, Index more_nodes) const {
    if (depth > proto::max_nesting)
      fail("functions and subgraphs nest more than ", proto::max_nesting, " deep");
    if (more_nodes > max_expanded_nodes_ - expanded_nodes_)
      fail("functions and subgraphs expand to more than ", max_expanded_nodes_, " nodes");
  }

  /// The nodes that a call expands to, outside subgraphs. Counting them refuses a tree of calls
  /// before the time and memory to build it are spent.
  Index count_expansion(const proto::Function& function, int depth) {
    if (const auto [known, is_new] = expansions_.try_emplace(&function, 0); !is_new)
      return known->second;
    Index count = 1 + std::ssize(function.nodes);
    for (const proto::Node& node : function.nodes) {
      require_within_limits(depth, count);
      if (Catalog::entry(node) == nullptr)
        count = lesser(count + count_expansion(*catalog_.function(node), depth + 1), max_elements);
    }
    return expansions_[&function] = count;
  }

  template <class Tensor> Var initializer(const Tensor& tensor, const std::string& name) {
    return stored(&tensor, name, true, [&] { return to_array(tensor); });
  }

  void define_initializers(const proto::Graph& graph, Scope& scope) {
    for (const proto::Tensor& tensor : graph.initializers)
      if (!lacks_dtype(tensor)) scope.define(tensor.name, initializer(tensor, tensor.name));
    for (const proto::SparseTensor& tensor : graph.sparse_initializers)
      if (!lacks_dtype(tensor.values))
        scope.define(tensor.values.name, initializer(tensor, tensor.values.name));
  }

  void import_nodes(const std::vector<proto::Node>& nodes, Scope& scope) {
    for (const proto::Node* node : sorted_nodes(nodes))
      with_context([&] { return join("node '", label_of(*node), "' (", node->op_type, ")"); },
                   [&] { import_node(*node, scope); });
  }

  void import_node(const proto::Node& node, Scope& scope) {
    const std::string origin = join(scope.context.prefix, label_of(node));
    scope.graph().set_origin(origin);
    const Entry* entry = Catalog::entry(node);
    const Vec<Value> results =
        entry != nullptr ? apply(*entry, node, scope, origin) : call(node, scope, origin);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (static_cast<Index>(i) >= results.size())
        fail("there are ", node.outputs.size(), " outputs, but it gives ", results.size());
      scope.define(node.outputs[i], results[static_cast<Index>(i)]);
    }
  }

  static Vec<Value> apply(const Entry& entry, const proto::Node& node, Scope& scope,
                          const std::string& origin) {
    Site site(scope, node, opset_version(*scope.context.opsets, node.domain), origin);
    Vec<Value> results = entry.build(site).values;
    site.finish();
    // Sizes and conditions are often computed by way of floats, which shape rules do not follow.
    for (Value& result : results)
      for (Var& part : result.parts)
        if (!is_floating(part.dtype())) part = folded(part);
    return results;
  }

  Context context_of_call(const proto::Node& node, const proto::Function& function,
                          const Scope& caller, const std::string& origin) const {
    Context context{.opsets = function.opsets.empty() ? &model_.opsets : &function.opsets,
                    .arguments = attributes_of(node, caller.context),
                    .prefix = origin + '/'};
    std::unordered_set<std::string_view> known(function.attribute_names.begin(),
                                               function.attribute_names.end());
    for (const proto::Attribute& fallback : function.attribute_defaults) {
      known.insert(fallback.name);
      context.arguments.emplace(fallback.name, &fallback);
    }
    for (const proto::Attribute& given : node.attributes)
      if (!known.contains(given.name) && !is_annotation(given))
        fail("the function has no attribute '", given.name, "'");
    return context;
  }

  Vec<Value> call(const proto::Node& node, const Scope& caller, const std::string& origin) {
    const proto::Function& function = *catalog_.function(node);
    if (std::find(calls_.begin(), calls_.end(), &function) != calls_.end())
      fail("the function '", function.name, "' calls itself");
    if (node.inputs.size() > function.inputs.size())
      fail("there are ", node.inputs.size(), " inputs, but it takes ", function.inputs.size());
    require_within_limits(depth_, count_expansion(function, depth_));
    const Nesting nesting(*this, function.nodes);
    const Context context = context_of_call(node, function, caller, origin);
    Scope scope(*this, caller.closure, context);
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      scope.define(function.inputs[i],
                   i < node.inputs.size() ? caller.find(node.inputs[i]) : Value());
    calls_.push_back(&function);
    import_nodes(function.nodes, scope);
    calls_.pop_back();
    Vec<Value> results;
    for (const std::string& name : function.outputs) results.push_back(scope.find(name));
    return results;
  }

  const proto::Model& model_;
  Catalog catalog_;
  std::vector<const proto::Function*> calls_;
  std::unordered_map<const proto::Function*, Index> expansions_;
  Index max_expanded_nodes_;
  Index expanded_nodes_ = 0;
  int depth_ = 0;
};

} // namespace tenon::inline TENON_ISA::detail::importer
