// Turns the latest nodes of a graph into a subgraph, so that the body of a loop or a branch can be
// written as an ordinary lambda that uses whatever is around it.
#pragma once

#include <concepts>
#include <tuple>

#include <tenon/ops/control.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct LoopState {
  Index number = 0;
  TENON_ATTRIBUTES(number)
};

/// Stands for a loop's state while its body is being written. The attribute makes each distinct.
inline constexpr Op loop_state = built_in(
    {.name = "loop_state",
     .attributes = fields_of<LoopState>,
     .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); },
     .reference = [](const Call&) { fail("a value from inside a loop is used outside it"); }});

class Outline {
public:
  /// Nodes that are added from now on are inside.
  constexpr explicit Outline(Graph& graph) : graph_(graph), first_inside_(graph.size()) {}

  constexpr Var add_state(Var initial) {
    const Var state = graph_.add(loop_state, {initial}, LoopState{graph_.size()});
    state_.push_back(state.id());
    return state;
  }

  /// Adds to `captures()` what computing `results` takes from outside.
  constexpr void capture_for(Span<Var> results) {
    const Vec<bool> needed = needed_for(results);
    for (NodeId id = 0; id < needed.size(); ++id) {
      if (!needed[id] || is_copied(id) || state_.contains(id) || captured_.contains(id)) continue;
      captured_.push_back(id);
    }
  }

  constexpr Vec<Var> captures() const { return values_at(graph_, captured_); }

  /// Computes `results` again in `subgraph`, from its own `state` and `captures`.
  constexpr Vec<Var> copy_into(Graph& subgraph, Span<Var> results, Span<Var> state,
                               Span<Var> captures) const {
    Copier copier(graph_, subgraph);
    for (Index i = 0; i < state.size(); ++i) copier.bind(state_[i], state[i]);
    for (Index i = 0; i < captures.size(); ++i) copier.bind(captured_[i], captures[i]);
    const Vec<bool> needed = needed_for(results);
    for (NodeId id = 0; id < needed.size(); ++id)
      if (needed[id] && !copier.has(id)) copier.copy(id);
    Vec<Var> copies;
    for (const Var result : results) copies.push_back(copier[result.id()]);
    return copies;
  }

private:
  constexpr bool is_copied(NodeId id) const {
    const Node& node = graph_[id];
    return node.is(ops::literal) || (id >= first_inside_ && !node.is(ops::input) &&
                                     !node.is(ops::param) && !state_.contains(id));
  }

  constexpr Vec<bool> needed_for(Span<Var> results) const {
    Vec<bool> needed = Vec<bool>::filled(graph_.size(), false);
    for (const Var result : results) needed[result.id()] = true;
    for (NodeId id = graph_.size() - 1; id >= first_inside_; --id) {
      if (!needed[id] || !is_copied(id)) continue;
      for (const NodeId operand : graph_[id].operands) needed[operand] = true;
    }
    return needed;
  }

  Graph& graph_;
  NodeId first_inside_;
  Ints state_;
  Ints captured_;
};

/// A branch between two lists of values that were computed inside `outline`.
constexpr Vec<Var> outline_branches(Outline& outline, Var condition, Span<Var> if_true,
                                    Span<Var> if_false) {
  outline.capture_for(if_true);
  outline.capture_for(if_false);
  Graph& graph = condition.graph();
  const Vec<Var> captures = outline.captures();
  Vec<Graph> branches;
  for (const Span<Var> results : {if_true, if_false}) {
    Graph branch = empty_subgraph(graph);
    add_subgraph_outputs(
        branch, outline.copy_into(branch, results, {}, add_subgraph_inputs(branch, captures)));
    branches.push_back(static_cast<Graph&&>(branch));
  }
  Vec<Var> operands{condition};
  operands.append(captures);
  return results_of(graph.add(ops::if_else, operands, {}, branches));
}

/// A loop whose body computed `results` inside `outline`: whether to go on, then the next state.
constexpr Vec<Var> outline_loop(Outline& outline, Var max_trips, Span<Var> initial,
                                Span<Var> results) {
  outline.capture_for(results);
  return tenon::loop(max_trips, initial, outline.captures(),
                     [&](Var trip, Span<Var> state, Span<Var> captures) {
                       return outline.copy_into(trip.graph(), results, state, captures);
                     });
}

/// A `Var`, or a tuple of them, as a list.
template <class Values> constexpr Vec<Var> listed_vars(const Values& values) {
  if constexpr (std::is_convertible_v<Values, Var>) return {values};
  else return std::apply([](const auto&... each) { return Vec<Var>{each...}; }, values);
}

/// One `Var`, or a tuple of several.
template <std::size_t... I>
constexpr auto var_or_tuple(Span<Var> vars, std::index_sequence<I...> /*all*/) {
  if constexpr (sizeof...(I) == 1) return vars[0];
  else return std::tuple(vars[I]...);
}

} // namespace detail

/// As the typed `if_else`: runs only the branch that `condition` picks. Each takes nothing, may use
/// any value around it, and returns a `Var` or a tuple of them.
///
///     if_else(sum(x) > 0, [&] { return x; }, [&] { return -x; })
template <class Then, class Else>
constexpr auto if_else(Var condition, const Then& then_branch, const Else& else_branch) {
  detail::Outline outline(condition.graph());
  const auto first = then_branch();
  const Vec<Var> results = detail::outline_branches(outline, condition, detail::listed_vars(first),
                                                    detail::listed_vars(else_branch()));
  if constexpr (std::is_convertible_v<decltype(first), Var>) return results[0];
  else
    return detail::var_or_tuple(results,
                                std::make_index_sequence<std::tuple_size_v<decltype(first)>>{});
}

/// As the typed `while_loop`: calls `body(state...)`, which returns a tuple of whether to go on and
/// the next state, at most `max_trips` times, a number or a `Var`. Returns the last state.
///
///     while_loop(10, std::tuple(x), [](Var y) { return std::tuple(amax(y) > 2, y / 2); })
template <class Trips, class Body, std::same_as<Var>... State>
  requires(sizeof...(State) > 0)
constexpr auto while_loop(Trips max_trips, const std::tuple<State...>& initial, const Body& body) {
  const Vec<Var> first = detail::listed_vars(initial);
  Var trips;
  if constexpr (std::is_integral_v<Trips>) trips = first[0].graph().scalar(DType::i64, max_trips);
  else trips = max_trips;
  detail::Outline outline(first[0].graph());
  const auto state = std::apply(
      [&](State... each) { return std::tuple<State...>{outline.add_state(each)...}; }, initial);
  return detail::var_or_tuple(
      detail::outline_loop(outline, trips, first, detail::listed_vars(std::apply(body, state))),
      std::index_sequence_for<State...>{});
}

} // namespace tenon::inline TENON_ABI
