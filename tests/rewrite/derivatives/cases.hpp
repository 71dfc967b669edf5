// Small random graphs for the derivative rules.
#pragma once

#include <functional>
#include <string>

#include <support/dice.hpp>
#include <tenon/runtime.hpp>
#include <tenon/train.hpp>

#include "support/arrays.hpp"

namespace cases {

using namespace tenon;

/// A graph under construction, with a value for each of its inputs.
class Case {
public:
  /// With `has_symbols`, the extents of inputs are known only when it runs.
  explicit Case(unsigned seed, bool has_symbols = false)
      : random_(seed), has_symbols_(has_symbols) {}

  Graph graph;
  Vec<Array> inputs;

  Index pick(Index lowest, Index highest) { return random_.between(lowest, highest); }
  bool flip() { return pick(0, 1) == 1; }
  Ints picks(Index count, Index lowest, Index highest) {
    return random_.numbers(count, lowest, highest);
  }
  Ints shape(Index rank) { return picks(rank, 1, 4); }
  /// A shape that broadcasts to `whole`.
  Ints part_of(IntSpan whole) {
    Ints part = whole.from(pick(0, whole.size()));
    for (Index& extent : part) extent = flip() ? extent : 1;
    return part;
  }

  Var given(const Array& value, bool may_be_symbolic = true) {
    const Text name("x", inputs.size());
    Ints declared = value.shape();
    for (Index axis = 0; axis < declared.size() && has_symbols_ && may_be_symbolic; ++axis)
      if (const Index kind = pick(0, 3); kind != 0)
        declared[axis] = kind == 1 ? unknown : graph.symbol(Text(name, '_', axis));
    inputs.push_back(value);
    return graph.input(name, value.dtype(), declared);
  }
  /// Within `radius` of `centre`.
  Array numbers(IntSpan shape, double centre = 0, double radius = 1) {
    const Array values = init::uniform(shape, radius, random_.engine(), DType::f64);
    for (double& value : values.values<double>()) value += centre;
    return values;
  }
  Var input(IntSpan shape, double centre = 0, double radius = 1) {
    return given(numbers(shape, centre, radius));
  }
  Var weight(IntSpan shape, double centre = 0, double radius = 1) {
    return graph.param(Text("w", graph.params().size()), numbers(shape, centre, radius));
  }
  /// With repeats, and negative ones.
  Var indices(IntSpan shape, Index extent) {
    return given(Array::of<Index>(shape, picks(detail::product(shape), -extent, extent - 1)),
                 false);
  }

private:
  support::Dice random_;
  bool has_symbols_;
};

using Build = std::function<Var(Case&)>;

/// Checks reverse and forward mode against finite differences for many seeds, with constant and
/// with symbolic extents; and that a session and a saved file give the same gradients.
void check_derivatives(const std::string& name, const Build& build, unsigned seeds = 12);

/// The gradient of the sum of `function`, in float32 on a session.
std::vector<float> slopes(Span<float> at, const std::function<Var(Var)>& function);

} // namespace cases
