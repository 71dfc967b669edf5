// Applies a derivative to every unit tensor, with many of those directions at once as a batch.
#pragma once

#include <tenon/rewrite/batching/batch.hpp>
#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// `map` is a function of some arguments and then a direction, and has one output.
class Directions {
public:
  constexpr Directions(const Graph& map, Span<Var> arguments, Var like)
      : map_(map), arguments_(arguments), like_(like), graph_(like.graph()) {
    Vec<bool> inputs = Vec<bool>::filled(arguments.size(), false);
    inputs.push_back(true);
    varies_ = batching::varying_nodes(map, inputs);
  }

  /// The result for each unit tensor that is shaped like `like`, along a first axis.
  constexpr Var results() const {
    const Index size = batch_size();
    if (size == like_->size()) return applied(map_, arguments_, all_units());
    Vec<Var> constants;
    const Graph rest = hoisted(constants);
    constants.push_back(positions_of(like_));
    const Var count = element_count(like_);
    const auto body = [&](Var trip, Span<Var> /*state*/, Span<Var> given) {
      const Var directions = units(given.back(), trip * size, size);
      const Var results = applied(rest, given.first(given.size() - 1), directions);
      return Vec<Var>{trip.graph().scalar(DType::boolean, true), results};
    };
    const Var rows = flatten(loop((count + (size - 1)) / size, {}, constants, body)[0], 2);
    return slice_between(rows, graph_.integers({0}), count, {0});
  }

private:
  /// A batch gains nothing once its values are this large, and would only take memory.
  static constexpr Index most_elements = Index{1} << 20;
  static constexpr Index size_for_open_shapes = 16;
  /// A literal needs no kernel, and so compiles faster, unless it is long.
  static constexpr Index most_literal_units = 32;

  constexpr Index batch_size() const {
    Index size = like_->is_static() ? like_->size() : size_for_open_shapes;
    for (NodeId id = 0; id < map_.size(); ++id) {
      if (!varies_[id]) continue;
      const ElementCount count(map_[id].shape);
      size = lesser(size, most_elements / greater_of<Index>(count.constant, 1));
    }
    if (size <= 1) return 1;
    // The batches are made even, as the last is filled up with zeros.
    return like_->is_static() ? ceil_div(like_->size(), ceil_div(like_->size(), size)) : size;
  }

  constexpr Var units(Var positions, Var first, Index count) const {
    const Var chosen = range(first.graph().integers({count})) + first;
    return cast(unsqueeze(chosen, iota(1, 1 + positions.rank())) == positions, like_.dtype());
  }

  constexpr Var all_units() const {
    const Index count = like_->size();
    if (count > most_literal_units) {
      const Var positions = positions_of(like_);
      return units(positions, graph_.scalar(DType::i64, 0), count);
    }
    Ints words = Ints::filled(count * count, 0);
    for (Index i = 0; i < count; ++i) words[i * count + i] = to_word(like_.dtype(), 1);
    return internals(graph_).literal_from_words(like_.dtype(), concatenated({count}, like_.shape()),
                                                words);
  }

  static constexpr Var applied(const Graph& map, Span<Var> arguments, Var directions) {
    batching::Batch batch{arguments, Vec<bool>::filled(arguments.size(), false)};
    batch.push_back(directions, true);
    const Index size = directions.extent(0);
    return batching::inline_batched(directions.graph(), map, batch, size).for_each_sample(0, size);
  }

  /// Adds to the graph what no direction changes, and returns the rest of the map, which takes
  /// `constants` and then a direction. Lists of sizes stay in it, where shape rules can read them.
  constexpr Graph hoisted(Vec<Var>& constants) const {
    const NodeId direction = map_.inputs().back();
    Vec<bool> is_read = Vec<bool>::filled(map_.size(), false);
    is_read[map_.outputs()[0].id] = true;
    Ints passed;
    for (NodeId id = map_.size() - 1; id >= 0; --id) {
      const Node& node = map_[id];
      if (!is_read[id]) continue;
      if (!varies_[id] && !node.is_traced && !node.is(ops::literal)) passed.push_back(id);
      else
        for (const NodeId operand : node.operands) is_read[operand] = true;
    }

    Graph shared = map_;
    for (const NodeId id : passed) add_subgraph_outputs(shared, {Var(shared, id)});
    Vec<Var> inputs = arguments_;
    inputs.push_back(like_);
    // The first output is the map's own, and dead code here.
    constants = inline_graph(graph_, shared, inputs).span().from(1);

    Graph rest = empty_subgraph(map_);
    Copier copier(map_, rest);
    for (const NodeId id : concatenated(passed, {direction}))
      copier.bind(id, add_subgraph_input(rest, map_[id].dtype, map_[id].shape));
    for (NodeId id = 0; id < map_.size(); ++id) {
      if (!is_read[id] || copier.has(id)) continue;
      rest.set_origin(map_[id].name);
      copier.copy(id);
    }
    copier.copy_outputs();
    return rest;
  }

  const Graph& map_;
  Span<Var> arguments_;
  Var like_;
  Graph& graph_;
  Vec<bool> varies_; ///< for each node of the map
};

} // namespace tenon::inline TENON_ABI::detail::derivatives
