// The names that a node can see, and the graph that it is imported into.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <tenon/io/onnx/import/value.hpp>
#include <tenon/io/onnx/tensor.hpp>
#include <tenon/ops/control.hpp>

namespace tenon::inline TENON_ISA::detail::importer {

class Scope;

/// The state of one model's import.
class Importer {
public:
  /// The model's graph, which holds every parameter, those of subgraphs too.
  Graph root;
  bool assumes_ranks = false;
  /// Parameters to drop if nothing uses them: constants, and weights copied into literals.
  std::unordered_set<NodeId> incidental_params;

  /// Imports the initializers and nodes of a subgraph whose inputs `scope` defines.
  virtual Vec<Value> import_body(const proto::Graph& body, Scope& scope) = 0;

  /// `read()` as a value of `root`: a literal if it is small, unless it is a floating-point weight.
  /// A body may be imported many times, but each `source` in the file is read once.
  template <class Read>
  Var stored(const void* source, std::string_view name, bool is_weight, const Read& read) {
    if (const auto known = stored_.find(source); known != stored_.end()) return known->second;
    const Array value = read();
    if (value.size() <= max_traced_size &&
        !(is_weight && (is_floating(value.dtype()) || root.is_overridable(name))))
      return stored_[source] = make_literal(root, value);
    std::string unique(name);
    while (unique.empty() || root.find(unique) != no_node)
      unique = join(name, '#', ++generated_names_);
    const Var param = root.param(unique, value);
    if (!is_weight) incidental_params.insert(param.id());
    return stored_[source] = param;
  }

protected:
  ~Importer() = default;

private:
  std::unordered_map<const void*, Var> stored_;
  Index generated_names_ = 0;
};

/// A graph being built. A subgraph gains an input for each outer value that it turns out to use.
class Closure {
public:
  explicit Closure(Graph& built, Closure* outer = nullptr) : graph(built), outer_(outer) {}

  Graph& graph;
  /// What the outer graph must pass for those inputs.
  Vec<Var> captured;

  /// `value`, of this graph or any around it, as a value of this one.
  Var reach(Var value) {
    if (&value.graph() == &graph) return value;
    if (value->is(ops::literal)) return internals(graph).copy_literal(value.graph()[value.id()]);
    const Var outside = outer_->reach(value);
    const auto [entry, is_new] = inputs_.try_emplace(outside.id());
    if (is_new) {
      captured.push_back(outside);
      entry->second = add_subgraph_input(graph, outside.dtype(), outside.shape());
    }
    return entry->second;
  }

  /// The outer value that `value` stands for, or else `value`.
  Var source_of(Var value) const {
    for (const auto& [id, input] : inputs_)
      if (input.id() == value.id()) return outer_->source_of({outer_->graph, id});
    return value;
  }

private:
  Closure* outer_;
  std::unordered_map<NodeId, Var> inputs_;
};

using AttributeMap = std::unordered_map<std::string_view, const proto::Attribute*>;

/// What the nodes of the model, or of one call of a function, are read against.
struct Context {
  const std::vector<proto::Opset>* opsets = nullptr;
  AttributeMap arguments = {};
  std::string prefix = {}; ///< of the nodes' names
};

class Scope {
public:
  Scope(Importer& owner, Closure& target, const Context& reading, const Scope* parent = nullptr)
      : importer(owner), closure(target), context(reading), parent_(parent) {}

  Importer& importer;
  Closure& closure;
  const Context& context;
  /// What the file says of the values here; of use only where a rank is in doubt.
  const proto::Graph* declarations = nullptr;

  Graph& graph() const { return closure.graph; }
  bool defines(std::string_view name) const { return values_.contains(name); }

  /// `name` must outlive the scope. An empty name is an output that nobody wants.
  void define(std::string_view name, const Value& value) {
    if (!name.empty() && !values_.emplace(name, value).second)
      fail("the value '", name, "' is defined twice");
  }

  Value find(std::string_view name) const {
    if (name.empty()) return {};
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      const auto entry = scope->values_.find(name);
      if (entry == scope->values_.end()) continue;
      Value value = entry->second;
      for (Var& part : value.parts) part = closure.reach(part);
      return value;
    }
    fail("nothing defines the value '", name, "'");
  }

private:
  const Scope* parent_;
  std::unordered_map<std::string_view, Value> values_;
};

} // namespace tenon::inline TENON_ISA::detail::importer
