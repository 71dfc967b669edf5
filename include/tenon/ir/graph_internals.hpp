// What only the library may do to a graph.
#pragma once

#include <tenon/ir/graph_class.hpp>

namespace tenon::inline TENON_ABI::detail {

class GraphInternals {
public:
  constexpr explicit GraphInternals(Graph& graph) : graph_(graph) {}

  /// A small constant kept in the graph; see `to_word`.
  constexpr Var literal_from_words(DType dtype, IntSpan shape, IntSpan words) const {
    return graph_.literal_from_words(dtype, shape, words);
  }

  constexpr Var copy_literal(const Node& literal) const { return graph_.add_literal(literal); }

  constexpr Var add_encoded(const Op& op, Span<Var> operands, Attributes attributes,
                            Span<Graph> subgraphs = {}) const {
    return graph_.add_encoded(op, operands, attributes, subgraphs);
  }

  /// Copies an operation of another graph without running its shape rule again, which is most of
  /// what a copy costs. It has no subgraphs, and `operands` have the types that its own have.
  constexpr NodeId add_like(const Node& model, IntSpan operands, bool has_its_hash) const {
    return graph_.add_like(&model, operands, has_its_hash);
  }

  constexpr void reserve(Index nodes) const { graph_.nodes_.reserve(nodes); }

  constexpr Var copy_param(const Node& param) const {
    return graph_.add_param(param.name, param.hash, param.dtype, param.shape);
  }

  /// Reports, as a failed shape rule does, that `user` cannot take these operands.
  constexpr Var refuse(std::string_view user, std::string_view fault, Span<Var> operands,
                       std::string_view details = {}, ErrorKind kind = ErrorKind::bad_model) const {
    return graph_.refuse(user, fault, operands, details, kind);
  }

  /// Makes a failed shape rule set a fault instead of raising, so that a `static_assert` can report
  /// it. The graph is of no other use afterwards.
  constexpr void record_faults() const { graph_.records_faults_ = true; }
  static constexpr std::string_view fault(const Graph& graph) { return graph.fault_; }
  static constexpr std::string_view refuser(const Graph& graph) { return graph.refuser_; }

  /// Raises an `Error` with that message, unless the graph keeps mistakes. It then has a fault, and
  /// whatever compiles it shows the first message as a compile error.
  constexpr Var report_mistake(std::string_view message,
                               ErrorKind kind = ErrorKind::bad_model) const {
    return graph_.report_mistake(message, kind);
  }
  constexpr void keep_mistakes(bool keeps) const { graph_.keeps_mistakes_ = keeps; }
  static constexpr std::string_view mistake(const Graph& graph) { return graph.mistake_; }
  /// Says where a mistake was made, if one has just been.
  constexpr void blame(Caller caller) const {
    if (graph_.awaits_caller_) graph_.blame(caller);
  }

  /// After a compile error: gives the graph a fault, so that nothing adds another, and returns a
  /// value that stands for any.
  constexpr Var abandon() const {
    record_faults();
    return refuse("graph", "is invalid", {});
  }

  // Compilers differ in which argument of `f(input(...), input(...))` they evaluate first. These
  // keep that out of the order of a declared graph's inputs and weights.

  /// Moves the newest input before those that are written further on in the same function.
  static constexpr void put_in_written_order(Var input, Place place) {
    Graph& graph = input.graph();
    Vec<Place>& places = graph.input_places_;
    places.resize(input->payload);
    bool is_in_loop = false;
    for (const Place& other : places)
      is_in_loop =
          is_in_loop || (other.function == place.function && other.position == place.position);
    places.push_back(place);
    for (Index at = places.size() - 1; at > 0 && !is_in_loop; --at) {
      const Place before = places[at - 1];
      if (before.function != place.function || before.position < place.position) break;
      places[at] = before;
      places[at - 1] = place;
      move_input(graph, input.id(), at - 1);
    }
  }

  /// An input that the same call of `input` has declared as the one before it, or `no_node`.
  static constexpr NodeId input_of_open_order(const Graph& graph) {
    const Span<Place> places = graph.input_places_;
    for (Index i = 1; i < places.size(); ++i)
      if (places[i].position != 0 && places[i].function == places[i - 1].function &&
          places[i].position == places[i - 1].position)
        return graph.inputs_[i];
    return no_node;
  }

  /// Gives an input a position, for which it trades places with another.
  static constexpr void move_input(Graph& graph, NodeId id, Index position) {
    const NodeId displaced = graph.inputs_[position];
    graph.inputs_[graph[id].payload] = displaced;
    graph.nodes_.set_payload(displaced, graph[id].payload);
    graph.inputs_[position] = id;
    graph.nodes_.set_payload(id, position);
  }

  /// Orders the weights as the outputs read them, depth first and from left to right.
  static constexpr void order_weights_by_use(Graph& graph) {
    Ints pending;
    for (Index i = graph.params_.size() - 1; i >= 0; --i) pending.push_back(graph.params_[i]);
    for (Index i = graph.outputs_.size() - 1; i >= 0; --i) pending.push_back(graph.outputs_[i].id);
    Vec<bool> is_seen = Vec<bool>::filled(graph.size(), false);
    const Vec<Array> values = graph.values_;
    for (Index next = 0; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (is_seen[id]) continue;
      is_seen[id] = true;
      const Node& node = graph[id];
      for (Index i = node.operands.size() - 1; i >= 0; --i) pending.push_back(node.operands[i]);
      if (!node.is(ops::param)) continue;
      graph.values_[next] = values[node.payload];
      graph.params_[next] = id;
      graph.nodes_.set_payload(id, next++);
    }
  }

private:
  Graph& graph_;
};

constexpr GraphInternals internals(Graph& graph) { return GraphInternals(graph); }
constexpr std::string_view fault_of(const Graph& graph) { return GraphInternals::fault(graph); }

} // namespace tenon::inline TENON_ABI::detail
