// Finds which of a decoder's sizes follow the length of its caches, by trying two lengths.
//
// That makes them guesses. What is built on them checks them at each run; see split.hpp.
#pragma once

#include <tenon/eval/evaluate.hpp>
#include <tenon/ir/print.hpp>
#include <tenon/ir/rebuild.hpp>

namespace tenon::inline TENON_ABI::detail {

inline constexpr Index no_axis = -1;

/// The shape of an input, of which one extent may be the caches' length plus what is stored here.
struct GrowingShape {
  Ints extents;
  Index axis = no_axis;

  Ints at(Index length) const {
    Ints shape = extents;
    if (axis != no_axis) shape[axis] += length;
    return shape;
  }
};

/// State whose next value is itself with more appended.
struct CacheSite {
  Index input = 0;  ///< its number
  Index output = 0; ///< and that of its next value
  Index axis = 0;
};

/// Says why a decoder cannot work in place. It then runs as any other graph does.
template <class... Parts> [[noreturn]] void decline(const Parts&... parts) {
  fail(ErrorKind::unsupported, parts...);
}

/// Gives sizes as forms: a number, one of the two symbols, or `unknown` for any other that varies.
class Growth {
public:
  static constexpr Index past = symbol_for("past");   ///< the caches' length before the run
  static constexpr Index total = symbol_for("total"); ///< and after it

  Growth(const Graph& graph, Span<GrowingShape> inputs, Span<CacheSite> caches)
      : shorter_(graph, inputs, tried_length), longer_(graph, inputs, tried_length + 1) {
    new_rows_ = shorter_[graph.outputs()[caches[0].output].id].shape[caches[0].axis] - tried_length;
    for (const CacheSite& cache : caches) {
      const NodeId next = graph.outputs()[cache.output].id;
      if (new_rows_ <= 0 || shorter_[next].size() == 0 || shape(next)[cache.axis] != total)
        decline("the caches do not all grow by the same number of positions");
    }
  }

  Index new_rows() const { return new_rows_; }

  Ints shape(NodeId id) const { return forms(shorter_[id].shape, longer_[id].shape); }
  bool is_fixed(NodeId id) const { return shorter_[id].shape == longer_[id].shape; }

  /// The node as a literal, if it is the same one at both lengths.
  const Node* constant(NodeId id) const {
    const bool is_same = shorter_[id].is(ops::literal) && shorter_[id].hash == longer_[id].hash;
    return is_same ? &shorter_[id] : nullptr;
  }

  /// The elements of a list of sizes.
  Ints contents(NodeId id) const {
    if (!is_fixed(id) || !shorter_[id].has_integers() || !longer_[id].has_integers())
      return {unknown};
    return forms(shorter_[id].traced, longer_[id].traced);
  }

  /// A number that divides no fixed extent, and so is never mistaken for a product of some.
  Index distinct_extent() const {
    const auto is_distinct = [&](Index candidate) {
      for (Index divisor = 2; divisor * divisor <= candidate; ++divisor)
        if (candidate % divisor == 0) return false;
      for (NodeId id = 0; id < shorter_.images.size(); ++id)
        for (Index axis = 0; shorter_.images[id] != no_node && axis < shorter_[id].rank(); ++axis)
          if (const Index extent = shorter_[id].shape[axis];
              extent != 0 && extent % candidate == 0 && extent == longer_[id].shape[axis])
            return false;
      return true;
    };
    Index candidate = 3;
    while (!is_distinct(candidate)) ++candidate;
    return candidate;
  }

private:
  /// Short, as a model has only so many positions, but not 1, which would broadcast.
  static constexpr Index tried_length = 2;

  /// The graph at one length.
  struct Trial {
    Graph sized;
    Ints images;

    Trial(const Graph& graph, Span<GrowingShape> inputs, Index length) {
      Copier copier(graph, sized);
      for (Index i = 0; i < inputs.size(); ++i) {
        const Node& input = graph[graph.inputs()[i]];
        copier.bind(graph.inputs()[i], sized.input(input.name, input.dtype, inputs[i].at(length)));
      }
      copier.for_each_needed([&](NodeId id) {
        if (graph[id].op->kind == Op::Kind::dynamic || !copier.copy(id)->is_static())
          decline(describe(graph[id]), " branches, loops, or has sizes that depend on data");
        copier.bind(id, fold_literals(copier[id]));
      });
      for (NodeId id = 0; id < graph.size(); ++id) images.push_back(copier[id].id());
    }

    const Node& operator[](NodeId id) const { return sized[images[id]]; }
  };

  Ints forms(IntSpan shorter, IntSpan longer) const {
    Ints result = shorter;
    for (Index i = 0; i < result.size(); ++i) {
      if (shorter[i] == longer[i]) continue;
      result[i] = unknown;
      for (const Index added : {Index{0}, new_rows_})
        if (shorter[i] == tried_length + added && longer[i] == shorter[i] + 1)
          result[i] = added == 0 ? past : total;
    }
    return result;
  }

  Trial shorter_;
  Trial longer_;
  Index new_rows_ = 0;
};

} // namespace tenon::inline TENON_ABI::detail
