// The names that a node can see, and the graph that it is imported into.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <tenon/io/onnx/import/value.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ops/control.hpp>
#include <tenon/ops/reshape_to_any_rank.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

class Scope;

/// The state of one model's import.
class Importer {
public:
  /// The model's graph, which holds every parameter, those of subgraphs too.
  Graph root;
  bool assumes_ranks = false;
  /// Whether the error on its way is the file's as a whole, and not only of a branch.
  bool is_refused = false;
  /// Parameters to drop if nothing uses them: constants, and weights copied into literals.
  std::unordered_set<NodeId> incidental_params;

  /// Takes what `fail` does.
  template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) {
    is_refused = true;
    fail(parts...);
  }

  /// Runs `work`, and returns the error that stops it, if that need not stop the import as a whole.
  template <class Work> std::optional<Error> fault_of_branch(const Work& work) const {
    try {
      work();
      return std::nullopt;
    } catch (const Error& error) {
      if (is_refused || is_interruption(error)) throw;
      return error;
    }
  }

  /// Whether an `OpenQuestion` would be followed both ways.
  virtual bool may_fork() const = 0;

  /// Imports the initializers and nodes of a subgraph whose inputs `scope` defines.
  virtual Vec<Value> import_body(const proto::Graph& body, Scope& scope) = 0;
  /// The parts of that, for an entry that walks a subgraph by itself.
  virtual void define_initializers(const proto::Graph& body, Scope& scope) = 0;
  virtual void import_node(const proto::Node& node, Scope& scope) = 0;

  /// `read()` as a value of `root`: a literal if it is small, unless it is a floating-point weight.
  /// A body may be imported many times, but each `source` in the file is read once.
  template <class Read>
  Var stored(const void* source, std::string_view name, bool is_weight, const Read& read) {
    if (const auto known = stored_.find(source); known != stored_.end()) return known->second;
    const Array value = read();
    if (value.size() <= max_traced_size &&
        !(is_weight && (is_floating(value.dtype()) || root.is_overridable(name))))
      return stored_[source] = make_literal(root, value);
    return stored_[source] = add_param(name, value, is_weight);
  }

  /// A parameter of `root`, under a name that is made unique. Only a weight stays if it is unused.
  Var add_param(std::string_view name, const Array& value, bool is_weight) {
    std::string unique(name);
    while (unique.empty() || root.find(unique) != no_node)
      unique = join(name, '#', ++generated_names_);
    const Var param = root.param(unique, value);
    if (!is_weight) incidental_params.insert(param.id());
    return param;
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
  /// The number of the trip, if the graph is the body of a loop.
  Var trip;
  /// Whether that loop carries a value that starts empty, and then changes along several axes.
  bool starts_shapeless = false;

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

  /// The trips of all the loops around this graph, from the outermost in, as values of this one.
  Vec<Var> trips() {
    Vec<Var> all = outer_ == nullptr ? Vec<Var>() : outer_->trips();
    for (Var& outside : all) outside = reach(outside);
    if (trip.has_value()) all.push_back(trip);
    return all;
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
  const proto::Function* function = nullptr;
  const Context* caller = nullptr;
};

/// A question that a node, in one call of its function, puts to the run; see fork.hpp.
struct QuestionId {
  const proto::Node* node = nullptr;
  std::string origin;
  int number = 0;
  /// Set if it asks whether that size is 1, which is one question wherever it is put.
  Index symbol = unknown;

  bool operator==(const QuestionId& other) const {
    return must_equal(symbol, other.symbol) ||
           (node == other.node && origin == other.origin && number == other.number);
  }
};

struct Answer {
  QuestionId question;
  bool holds = false;
};

/// `x`, by way of a node that fails, with that name, if `is_wrong` is true when it runs.
inline Var failing_if(Var is_wrong, Var x, std::string_view name) {
  const Var choice = as_int64(as_scalar(is_wrong));
  x.graph().set_origin(name);
  return gather(unsqueeze(x, {0}), choice);
}

class Scope {
public:
  Scope(Importer& owner, Closure& target, const Context& reading, const Scope* parent = nullptr)
      : importer(owner), closure(target), context(reading), parent_(parent) {
    if (parent == nullptr) return;
    answers = parent->answers;
    is_inline = &parent->closure == &target;
  }

  Importer& importer;
  Closure& closure;
  const Context& context;
  /// What the file says of the values here; of use only where a rank is in doubt.
  const proto::Graph* declarations = nullptr;
  /// What the nodes here may take for granted.
  std::vector<Answer> answers;
  /// Whether its nodes go into the graph of the node that it belongs to, as a function's do.
  bool is_inline = false;

  Graph& graph() const { return closure.graph; }
  bool defines(std::string_view name) const { return values_.contains(name); }

  /// The rank that the file declares for a value, or -1.
  Index declared_rank(std::string_view name) const {
    if (declarations == nullptr) return -1;
    for (const auto* list : {&declarations->outputs, &declarations->value_infos})
      for (const proto::ValueInfo& info : *list)
        if (info.name == name && info.type.shape) return std::ssize(*info.type.shape);
    return -1;
  }

  /// `name` must outlive the scope. An empty name is an output that nobody wants.
  void define(std::string_view name, const Value& value) {
    if (!name.empty() && !values_.emplace(name, value).second)
      importer.refuse("the value '", name, "' is defined twice");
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
    importer.refuse("nothing defines the value '", name, "'");
  }

  /// Makes the run fail if `is_wrong`: where `names` are read, and at the latest in the results.
  void require_not(Var is_wrong, const std::string& complaint,
                   const std::vector<std::string>& names) {
    requirements_.push_back({is_wrong, complaint});
    for (const std::string& name : names) {
      if (!defines(name)) continue;
      Value value = find(name);
      requirements_.back().impose_on(value);
      values_.find(name)->second = value;
    }
  }

  /// A value that leaves the scope.
  Value result(std::string_view name) const {
    Value value = find(name);
    for (const Requirement& requirement : requirements_) requirement.impose_on(value);
    return value;
  }

private:
  struct Requirement {
    Var is_wrong;
    std::string complaint;

    void impose_on(Value& value) const {
      for (Var& part : value.parts) {
        if (!part->is(ops::reshape_to_any_rank)) {
          part = failing_if(is_wrong, part, complaint);
          continue;
        }
        const Var elements = failing_if(is_wrong, part.operand(0), complaint);
        part = part.graph().add(*part->op, {elements, part.operand(1)},
                                ops::ReshapeToAnyRank{part.rank()});
      }
    }
  };

  std::vector<Requirement> requirements_;
  const Scope* parent_;
  std::unordered_map<std::string_view, Value> values_;
};

} // namespace tenon::inline TENON_ABI::detail::importer
