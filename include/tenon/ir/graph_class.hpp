// The IR's classes; include graph.hpp, which completes them. One `Graph` type serves declared
// models during compilation and imported ones at run time.
//
// Nodes are only ever added, after their operands, and each is checked by its shape rule on the
// way in; an equal node is shared rather than added again. A transformation builds a new graph.
#pragma once

#include <tenon/core/weights.hpp>
#include <tenon/ir/inference.hpp>
#include <tenon/ir/node_table.hpp>
#include <tenon/ir/text.hpp>
#include <tenon/ir/weight_notes.hpp>

namespace tenon::inline TENON_ABI {

namespace detail {
struct VarFamily;
class GraphInternals;

/// The contents of integer tensors up to this size are followed through shape rules.
inline constexpr Index max_traced_size = 2 * Index{max_rank};

/// Where in the source an input is declared.
struct Place {
  Hash function = 0;
  Index position = 0;
};
/// The line that called a function whose last parameter defaults to `here()`.
struct Caller {
  const char* file;
  int line;

  static constexpr Caller here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};
} // namespace detail

/// A value in a graph under construction, with its type known at run time. Operators on `Var`s add
/// nodes to that graph, which must stay where it is.
///
///     const Var x = g.input("x", DType::f32, {2, 3});
///     const Index columns = transpose(x).extent(-1); // 2
class Var {
public:
  using Family = detail::VarFamily;

  constexpr Var() = default;
  constexpr Var(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  constexpr bool has_value() const { return id_ != detail::no_node; }
  constexpr Graph& graph() const { return *graph_; }
  constexpr NodeId id() const { return id_; }
  /// Valid until the next node is added; the spans in it last.
  constexpr const Node* operator->() const;

  constexpr DType dtype() const { return (*this)->dtype; }
  constexpr IntSpan shape() const { return (*this)->shape; }
  constexpr Index rank() const { return (*this)->rank(); }
  /// A negative axis counts from the end.
  constexpr Index extent(Index axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  constexpr Var operand(Index i) const { return {*graph_, (*this)->operands[i]}; }
  /// One result of an operator that has several.
  constexpr Var result(Index i) const { return {*graph_, id_ + i}; }

private:
  Graph* graph_ = nullptr;
  NodeId id_ = detail::no_node;
};

/// A model: its inputs, its weights, the nodes that compute from them, and its outputs. Copies
/// share the elements of their weights.
///
///     Graph g;
///     const Var x = g.input("x", DType::f32, {g.symbol("batch"), 3});
///     g.output("y", relu(matmul(x, g.param("w", DType::f32, {3, 2}))));
class Graph {
public:
  struct Output {
    Text name;
    NodeId id = detail::no_node;
    Ints declared_shape = {}; ///< as a model file states it, where that says more than inference
  };
  struct Property {
    Text key;
    Text value;
  };

  constexpr Graph() = default;
  // What graph-building code calls most is not inlined, which halves that code.
  [[gnu::noinline]] constexpr Graph(const Graph&) = default;
  constexpr Graph(Graph&&) = default;
  constexpr Graph& operator=(const Graph& other) { return *this = Graph(other); }
  [[gnu::noinline]] constexpr Graph& operator=(Graph&&) = default;
  [[gnu::noinline]] constexpr ~Graph() = default;

  constexpr Index size() const { return nodes_.size; }
  constexpr const Node& operator[](NodeId id) const { return nodes_.nodes[id]; }
  constexpr IntSpan inputs() const { return inputs_; }
  constexpr IntSpan params() const { return params_; }
  constexpr Span<Output> outputs() const { return outputs_; }
  constexpr Span<Graph> subgraphs(const Node& node) const {
    if (node.subgraph_count == 0) return {};
    return {subgraphs_.data() + node.payload, node.subgraph_count};
  }

  /// A dimension that the inputs fix at run time. Equal names are equal sizes.
  constexpr Index symbol(std::string_view name) {
    const Index dimension = detail::symbol_for(name);
    if (symbol_name(dimension).empty()) symbols_.push_back(name);
    return dimension;
  }
  /// Empty unless `dimension` is a symbol of this graph.
  constexpr std::string_view symbol_name(Index dimension) const {
    for (const Text& name : symbols_)
      if (detail::symbol_for(name) == detail::with_uses(dimension, 1)) return name;
    return {};
  }

  /// The next argument of a run. An extent is a number, a `symbol` or `unknown`.
  constexpr Var input(std::string_view name, DType dtype, IntSpan shape);
  /// A weight whose value is bound later. Asking for a name again gives the same node.
  constexpr Var param(std::string_view name, DType dtype, IntSpan shape);
  /// A weight with its value.
  Var param(std::string_view name, const Array& value) {
    const Var weight = param(name, value.dtype(), value.shape());
    values_[weight->payload] = detail::weight_as(value.dtype(), value);
    return weight;
  }

  /// A literal with no axes: `g.scalar(DType::f32, 0.5)`.
  template <Element T> [[gnu::noinline]] constexpr Var scalar(DType dtype, T value) {
    return literal_from_words(dtype, {}, {detail::to_word(dtype, value)});
  }
  /// A literal list of int64s, such as a shape: `g.integers({2, 3})`.
  constexpr Var integers(IntSpan values) {
    return literal_from_words(DType::i64, {values.size()}, values);
  }

  /// Applies an operator, or raises an `Error` that names it and shows its operands. Subgraphs are
  /// closed: what they use from outside is an operand of the node and an input of theirs.
  [[gnu::noinline]] constexpr Var add(const Op& op, Span<Var> operands,
                                      Span<Attribute> attributes = {}, Span<Graph> subgraphs = {},
                                      detail::Caller caller = detail::Caller::here()) {
    const Ints words = detail::encode(attributes);
    const Var result = add_encoded(op, operands, {words}, subgraphs);
    if (awaits_caller_) blame(caller);
    return result;
  }

  /// The same, with the operator's struct of attributes: `g.add(ops::softmax, {x}, ops::Axis{1})`.
  template <detail::AttributeStruct Fields>
  [[gnu::noinline]] constexpr Var add(const Op& op, Span<Var> operands, const Fields& attributes,
                                      Span<Graph> subgraphs = {},
                                      detail::Caller caller = detail::Caller::here()) {
    const Ints words = detail::encode(attributes);
    const Var result = add_encoded(op, operands, {words}, subgraphs);
    if (awaits_caller_) blame(caller);
    return result;
  }

  /// A node points at its operator, which a temporary would not outlive.
  template <detail::AttributeStruct Fields>
  Var add(const Op&& op, Span<Var> operands, const Fields& attributes,
          Span<Graph> subgraphs = {}) = delete;
  Var add(const Op&& op, Span<Var> operands, Span<Attribute> attributes = {},
          Span<Graph> subgraphs = {}) = delete;

  /// Makes `value`, which must be of this graph, the next result of a run.
  constexpr void output(std::string_view name, Var value, IntSpan declared_shape = {}) {
    require_own(value, "output");
    outputs_.push_back({name, value.id(), declared_shape});
  }

  /// The input or parameter of that name, or a negative number.
  constexpr NodeId find(std::string_view name) const { return find(name, detail::hash_text(name)); }

  /// The value of a parameter; it holds nothing until one is bound.
  constexpr const Array& value_of(const Node& parameter) const {
    return values_[parameter.payload];
  }
  const Array& weight(std::string_view name) const { return value_of(param_named(name)); }
  /// Binds or replaces a parameter's value, which must have its type and shape. 16-bit floats
  /// are widened for a float32 parameter.
  TENON_DECL void set_weight(std::string_view name, const Array& value);

  /// Replaces the weights that are named, all or none, and keeps the others. Entries that the
  /// model has no use for are refused; see `weights_for`.
  TENON_DECL void set_weights(const Weights& weights);

  /// Records in the metadata what is known of a weight's name; see weight_notes.hpp.
  constexpr void note_weight(std::string_view kind, std::string_view name,
                             std::string_view remark = {}) {
    const Text line(detail::note_head(kind, name), detail::counted(remark), '\n');
    const Index position = notes_position();
    if (position == metadata.size()) metadata.push_back({detail::weight_notes_key, {}});
    metadata[position].value += line;
  }
  constexpr std::string_view weight_notes() const {
    const Index position = notes_position();
    return position == metadata.size() ? std::string_view() : metadata[position].value.view();
  }

  /// Nodes added from now on carry this name in messages and profiles.
  constexpr void set_origin(std::string_view name) {
    if (origin_.view() != name) origin_ = name;
  }

  /// What a model file says about itself.
  Vec<Property> metadata;
  /// The rest of what it says, such as documentation strings, encoded for `onnx::save`.
  Array annotations;
  /// The weights that it also lists as inputs. Their values are only defaults, which passes keep.
  Vec<Text> overridable;

  constexpr bool is_overridable(std::string_view name) const {
    for (const Text& listed : overridable)
      if (listed.view() == name) return true;
    return false;
  }

  /// A graph with no nodes, and this one's symbols and all that its file said.
  constexpr Graph empty_like() const {
    Graph graph;
    graph.symbols_ = symbols_;
    graph.metadata = metadata;
    if (annotations.has_value()) graph.annotations = annotations;
    graph.overridable = overridable;
    return graph;
  }

private:
  friend Var;
  friend detail::GraphInternals;

  constexpr Index notes_position() const {
    Index position = 0;
    while (position < metadata.size() && metadata[position].key.view() != detail::weight_notes_key)
      ++position;
    return position;
  }

  const Node& param_named(std::string_view name) const {
    const NodeId id = find(name);
    if (id == detail::no_node || !(*this)[id].is(ops::param))
      detail::fail(ErrorKind::bad_input, "the model has no weight '", name, "'");
    return (*this)[id];
  }

  constexpr void require_own(Var value, std::string_view user) const {
    if (!value.has_value() || &value.graph() != this)
      detail::fail(user, ": an operand is not a value of this graph");
  }

  constexpr Var literal_from_words(DType dtype, IntSpan shape, IntSpan words);
  constexpr Var checked_literal(DType dtype, IntSpan shape, IntSpan words);
  constexpr Var add_by_shape_rule(const Op& op, Span<Var> operands, Attributes attributes,
                                  Span<Graph> subgraphs);
  constexpr Var add_literal(const Node& literal);
  constexpr Var add_encoded(const Op& op, Span<Var> operands, Attributes attributes,
                            Span<Graph> subgraphs);
  constexpr Var refuse(std::string_view user, std::string_view fault, Span<Var> operands,
                       std::string_view details, ErrorKind kind = ErrorKind::bad_model);
  constexpr Var report_mistake(std::string_view message, ErrorKind kind = ErrorKind::bad_model);
  constexpr void blame(detail::Caller caller);
  constexpr Var add_named(const Op& op, std::string_view name, detail::Hash hash, DType dtype,
                          IntSpan shape);
  constexpr Var add_param(std::string_view name, detail::Hash hash, DType dtype, IntSpan shape);
  constexpr NodeId find(std::string_view name, detail::Hash hash) const {
    return nodes_.find(hash, [&](const Node& node) { return node.name == name; });
  }
  constexpr Var add_results(Node node, const Inference& inference);
  constexpr NodeId add_like(const Node* model, IntSpan operands, bool has_its_hash);
  constexpr NodeId find_equal(const Op& op, IntSpan operands, Attributes attributes,
                              detail::Hash& hash) const;
  constexpr void add_result(NodeId first, Index index, DType dtype, IntSpan shape);
  static constexpr void run_shape_rule(const Op& op, Inference& inference);

  // The ways in which nodes enter a graph, compiled once.
  TENON_DECL Var add_at_run_time(const Op& op, Span<Var> operands, Attributes attributes,
                                 Span<Graph> subgraphs);
  TENON_DECL Var leaf_at_run_time(const Op& op, std::string_view name, DType dtype, IntSpan shape);
  TENON_DECL Var literal_at_run_time(DType dtype, IntSpan shape, IntSpan words);

  detail::NodeTable nodes_;
  Ints inputs_;
  Vec<detail::Place> input_places_;
  Ints params_;
  Vec<Output> outputs_;
  Vec<Array> values_;
  Vec<Graph> subgraphs_;
  Vec<Text> symbols_;
  Text origin_;
  bool records_faults_ = false;
  std::string_view fault_;
  std::string_view refuser_;
  bool keeps_mistakes_ = false;
  bool awaits_caller_ = false; ///< the mistake does not say yet where it was made
  Text mistake_;
};

constexpr const Node* Var::operator->() const { return graph_->nodes_.nodes + id_; }

/// The entries of `weights` that concern `model`: the way to load only part of a file.
///
///     graph.set_weights(weights_for(graph, load_weights("whole.safetensors")));
TENON_DECL Weights weights_for(const Graph& model, Weights weights);

} // namespace tenon::inline TENON_ABI
