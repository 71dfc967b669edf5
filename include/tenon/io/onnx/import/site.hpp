// One node being imported, as an operator's entry sees it. Reads are tracked, so that an input or
// an attribute that the entry did not look at is refused rather than ignored.
#pragma once

#include <optional>

#include <tenon/io/onnx/import/scope.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

using AttributeKind = proto::Attribute::Kind;

/// ONNX leaves such names to tools' own notes. Before opset 6, one told which memory to reuse.
inline bool is_annotation(const proto::Attribute& attribute) {
  return attribute.name.starts_with("__") || attribute.name == "consumed_inputs";
}

/// The attributes of a node, with references to a function's arguments followed.
inline AttributeMap attributes_of(const proto::Node& node, const Context& context) {
  AttributeMap attributes;
  for (const proto::Attribute& attribute : node.attributes) {
    if (is_annotation(attribute)) continue;
    const proto::Attribute* value = &attribute;
    if (!attribute.ref_attr_name.empty()) {
      const auto argument = context.arguments.find(attribute.ref_attr_name);
      if (argument == context.arguments.end()) continue;
      value = argument->second;
    }
    if (!attributes.emplace(attribute.name, value).second)
      fail("attribute '", attribute.name, "' is given twice");
  }
  return attributes;
}

/// Thrown by an entry that cannot go on until it knows a condition which only the run decides.
struct OpenQuestion {
  QuestionId id;
  Var condition;
  bool likely_answer = false;
  std::string other_fault = {}; ///< why the other answer cannot be imported, if that is known
};

class Site {
public:
  Site(Scope& where, const proto::Node& source, Index version, std::string label)
      : scope(where), graph(where.graph()), node(source), opset(version),
        origin(static_cast<std::string&&>(label)),
        attributes_(attributes_of(source, where.context)) {
    for (const std::string& name : source.inputs) inputs_.push_back(where.find(name));
    for (const auto& entry : attributes_) unread_.insert(entry.first);
  }

  Scope& scope;
  Graph& graph;
  const proto::Node& node;
  const Index opset;
  const std::string origin;

  Index input_count() const { return inputs_.size(); }
  Index output_count() const { return static_cast<Index>(node.outputs.size()); }
  bool wants(Index output) const {
    return output < output_count() && !node.outputs[static_cast<std::size_t>(output)].empty();
  }

  Value value(Index i) {
    inputs_read_ = greater_of(inputs_read_, i + 1);
    return i < inputs_.size() ? inputs_[i] : Value();
  }
  bool has(Index i) { return value(i).kind != Value::Kind::absent; }

  Var input(Index i = 0) {
    return with_context([&] { return join("input ", i); }, [&] { return value(i).tensor(); });
  }
  /// Lets one operator's entry stand on another's.
  void replace_input(Index i, Var replacement) { inputs_[i] = replacement; }
  /// Holds nothing if the input is omitted.
  Var optional_input(Index i) { return has(i) ? input(i) : Var(); }
  template <Element T> Var input_or(Index i, DType dtype, T fallback) {
    return has(i) ? input(i) : graph.scalar(dtype, fallback);
  }
  Vec<Var> inputs() {
    Vec<Var> all{input(0)};
    for (Index i = 1; i < input_count(); ++i) all.push_back(input(i));
    return all;
  }

  /// Input `i`, in single precision if it and the first input are 16-bit floats of one type. A
  /// mixture of types is left for shape rules to refuse.
  Var wide_input(Index i = 0) {
    return input(i).dtype() == input().dtype() ? at_least_single(input(i)) : input(i);
  }
  /// `result` in the type of the first input.
  Var narrowed(Var result) { return cast(result, input().dtype()); }

  /// Holds nothing unless `value` is a weight.
  Array stored_value(Var value) const {
    const Var source = scope.closure.source_of(value);
    const bool is_fixed = source->is(ops::param) && !source.graph().is_overridable(source->name);
    return is_fixed ? source.graph().weight(source->name) : Array();
  }

  /// An input whose contents decide a shape: a literal, if the file fixes them.
  Var sizing_input(Index i) {
    const Var given = input(i);
    const Array stored = stored_value(given);
    if (!stored.has_value() || stored.size() > max_traced_size) return folded(given);
    scope.importer.incidental_params.insert(scope.closure.source_of(given).id());
    return make_literal(graph, stored);
  }

  /// A list of int64 that was an attribute until it became input `i` in opset `moved`. Holds
  /// nothing if it is omitted.
  Var list(std::string_view name, Index i, Index moved) {
    if (opset >= moved) return has(i) ? as_vector(as_int64(input(i))) : Var();
    return is_set(name) ? graph.integers(integers(name)) : Var();
  }
  Var required_list(std::string_view name, Index i, Index moved) {
    const Var found = list(name, i, moved);
    if (!found.has_value()) fail("'", name, "' is missing");
    return found;
  }

  bool is_set(std::string_view name) const { return attributes_.contains(name); }
  /// For an attribute that cannot change the result here.
  void ignore(std::string_view name) { unread_.erase(name); }

  const proto::Attribute& attribute(std::string_view name, AttributeKind kind) {
    const auto entry = attributes_.find(name);
    if (entry == attributes_.end()) fail("attribute '", name, "' is missing");
    if (entry->second->kind != kind) fail("attribute '", name, "' has the wrong type");
    unread_.erase(name);
    return *entry->second;
  }

  Index integer(std::string_view name) {
    return ordinary(name, {attribute(name, AttributeKind::i).i})[0];
  }
  Index integer(std::string_view name, Index fallback) {
    return is_set(name) ? integer(name) : fallback;
  }
  Index positive(std::string_view name, Index fallback = 0) {
    const Index number = fallback == 0 ? integer(name) : integer(name, fallback);
    if (!are_within({number}, 1)) fail("attribute '", name, "' cannot be ", number);
    return number;
  }
  bool flag(std::string_view name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  Index axis(Index fallback, Index rank) { return checked_axis(integer("axis", fallback), rank); }

  double real(std::string_view name, float fallback) {
    return is_set(name) ? attribute(name, AttributeKind::f).f : fallback;
  }
  Ints integers(std::string_view name) {
    return ordinary(name, attribute(name, AttributeKind::ints).ints);
  }
  Ints integers(std::string_view name, IntSpan fallback) {
    return is_set(name) ? integers(name) : Ints(fallback);
  }
  DType dtype(std::string_view name, DType fallback) {
    const Index data_type = integer(name, 0);
    return data_type == 0 ? fallback : proto::to_dtype(data_type);
  }
  Array tensor(std::string_view name) {
    return to_array(attribute(name, AttributeKind::t).tensors[0]);
  }
  const proto::Graph& body(std::string_view name) {
    return attribute(name, AttributeKind::g).graphs[0];
  }

  /// A string that must be one of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, Span<std::string_view> choices) {
    if (!is_set(name)) return choices[0];
    const std::string_view chosen = attribute(name, AttributeKind::s).s;
    if (!choices.contains(chosen)) fail("attribute '", name, "' cannot be '", chosen, "'");
    return chosen;
  }

  /// `x`, by way of a node that fails, quoting `complaint`, if `is_wrong` is true when it runs.
  Var checked(Var x, Var is_wrong, std::string_view complaint) {
    const Var choice = as_int64(as_scalar(is_wrong));
    if (choice->has_integers() && choice->traced[0] != 0) fail(complaint);
    if (choice->has_integers()) return x;
    const Var result = failing_if(choice, x, join(origin, ": ", complaint));
    graph.set_origin(origin);
    return result;
  }

  /// Whether `condition` holds, if that is a constant or has been asked before.
  std::optional<bool> answer_to(Var condition) {
    ++questions_;
    if (condition->has_integers()) return condition->traced[0] != 0;
    for (const Answer& answer : scope.answers)
      if (answer.question == question_of(condition)) return answer.holds;
    return std::nullopt;
  }

  /// Has the node imported again with each answer to the condition last given to `answer_to`.
  [[noreturn]] void ask(Var condition, bool likely_answer, std::string other_fault = {}) const {
    // NOLINTNEXTLINE(hicpp-exception-baseclass): it is no error, and the walk always catches it.
    throw OpenQuestion{question_of(condition), condition, likely_answer, std::move(other_fault)};
  }

  /// Refuses what the entry did not read.
  void finish() const {
    for (const proto::Attribute& given : node.attributes)
      if (unread_.contains(given.name))
        fail("attribute '", given.name, "' does not apply here, in opset ", opset);
    for (Index i = inputs_read_; i < inputs_.size(); ++i)
      if (inputs_[i].kind != Value::Kind::absent)
        fail("there are ", inputs_.size(), " inputs, but opset ", opset, " allows ", inputs_read_);
  }

private:
  QuestionId question_of(Var condition) const {
    QuestionId id{&node, origin, questions_};
    while (condition->is(ops::reshape) || condition->is(ops::cast))
      condition = condition.operand(0);
    for (Index side = 0; side < 2 && condition->is(ops::equal); ++side)
      if (condition.operand(side)->traced.size() == 1 &&
          condition.operand(1 - side)->traced == IntSpan{1})
        id.symbol = condition.operand(side)->traced[0];
    return id;
  }

  /// Refuses the few, hugely negative, numbers that would be taken for symbols.
  static Ints ordinary(std::string_view name, IntSpan numbers) {
    if (!is_static(numbers)) fail("attribute '", name, "' is out of range");
    return numbers;
  }

  AttributeMap attributes_;
  std::unordered_set<std::string_view> unread_;
  Vec<Value> inputs_;
  Index inputs_read_ = 0;
  int questions_ = 0;
};

/// A node's outputs.
struct Results {
  Results(Var only) : values{only} {}
  Results(const Value& only) : values{only} {}
  Results(std::initializer_list<Value> all) : values(all) {}
  Results(const Vec<Value>& all) : values(all) {}
  Results(const Vec<Var>& all) {
    for (const Var value : all) values.push_back(value);
  }

  Vec<Value> values;
};

/// All that the importer knows of one operator.
struct Entry {
  std::string_view name;       ///< with its domain before a dot, unless that is ONNX's own
  Index since;                 ///< the oldest opset whose meaning `build` has
  std::string_view attributes; ///< those of any opset, separated by spaces
  Results (*build)(Site&);
};

} // namespace tenon::inline TENON_ABI::detail::importer
