// Random graphs and single operators, on the numbers that fast methods get wrong.
#pragma once

#include <doctest/doctest.h>

#include <support/random_graph.hpp>
#include <support/rounding.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/ir/print.hpp>

namespace support {

enum class Hazard : std::uint8_t { nan, infinity, zeros, spikes, ties, offset, tiny, mixed, count };

/// One in `rarity` is spoilt, so that there are results which see no such element.
inline double hazardous(double value, Hazard hazard, DType dtype, Index rarity, Dice& dice) {
  const bool is_narrow = dtype == DType::f16;
  const double sign = dice.one_in(2) ? 1 : -1;
  const bool is_chosen = dice.one_in(rarity);
  switch (hazard) {
  case Hazard::nan: return is_chosen ? std::nan("") : value;
  case Hazard::infinity: return is_chosen ? sign * std::numeric_limits<double>::infinity() : value;
  case Hazard::zeros: return dice.one_in(4) ? value : sign * 0.0;
  case Hazard::spikes: return is_chosen ? sign * (is_narrow ? 3e4 : dice.pick({1e8, 1e30})) : value;
  case Hazard::ties: return std::round(value) / 2;
  case Hazard::offset: return value + (size_of(dtype) == 2 ? 20 : 1e4);
  case Hazard::tiny: return value * (is_narrow ? 1e-3 : 1e-12);
  default: return hazardous(value, static_cast<Hazard>(dice.between(0, 3)), dtype, rarity, dice);
  }
}

/// A copy with the hazard in it. Integers may be indices, and stay as they are.
inline Array with_hazard(const Array& given, Hazard hazard, Dice& dice) {
  Array array = given.clone();
  const Index rarity = std::max<Index>(8, array.size() / dice.pick({2, 8}));
  for (Index i = 0; i < array.size() && is_floating(array.dtype()); ++i)
    array.set(i, hazardous(array.get<double>(i), hazard, array.dtype(), rarity, dice));
  return array;
}

inline bool is_filter(const Graph& graph, NodeId input) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if ((graph[id].is(ops::conv) || graph[id].is(ops::conv_transpose)) &&
        graph[id].operands[1] == input)
      return true;
  return false;
}

/// Filters stay finite: whether they are multiplied by a convolution's padding is left open.
inline Vec<Array> with_hazards(const Graph& graph, Vec<Array> inputs, unsigned seed) {
  Dice dice(seed);
  const auto hazard = static_cast<Hazard>(dice.between(0, static_cast<Index>(Hazard::count) - 1));
  const bool is_finite = hazard > Hazard::infinity && hazard != Hazard::mixed;
  for (Index i = 0; i < inputs.size(); ++i)
    if (is_finite || !is_filter(graph, graph.inputs()[i]))
      inputs[i] = with_hazard(inputs[i], hazard, dice);
  return inputs;
}

inline DType any_floating_type(Dice& dice) {
  return dice.pick({DType::f32, DType::f32, DType::f32, DType::f64, DType::f16, DType::bf16});
}

/// `op` on an input of the shape that `draw_shape` gives, with nothing to keep it in its domain.
inline RandomGraph one_node(const Op& op, unsigned seed, Ints (*draw_shape)(RandomSource&)) {
  for (unsigned attempt = 0;; ++attempt) {
    Graph graph;
    RandomSource random(graph, seed * 64 + attempt);
    // The operators on bits take no floats.
    random.usual_dtype = attempt < 32 ? any_floating_type(random) : DType::i32;
    random.usual_shape = draw_shape(random);
    std::vector<Slot> slots(static_cast<std::size_t>(op.min_operands));
    slots[0].source = Slot::Source::input;
    try {
      graph.output("y", RandomNode(random, slots).apply(op));
      return {graph, random.inputs};
    } catch (const Error& error) {
      if (detail::is_interruption(error)) throw;
      continue;
    }
  }
}

/// Each of the common operators in turn.
inline RandomGraph single_operator(unsigned seed) {
  return one_node(*common_operators[seed % std::size(common_operators)], seed,
                  [](RandomSource& random) { return random.any_shape(random.between(1, 4)); });
}

/// Large enough for whole tiles with some left over, and for threads.
inline RandomGraph large_operator(unsigned seed) {
  constexpr const Op* heavy[] = {&ops::matmul,     &ops::conv,         &ops::conv_transpose,
                                 &ops::max_pool,   &ops::average_pool, &ops::attention,
                                 &ops::softmax,    &ops::layer_norm,   &ops::reduce_sum,
                                 &ops::reduce_max, &ops::argmax};
  return one_node(*heavy[seed % std::size(heavy)], seed, [](RandomSource& random) {
    const auto channels = random.pick<Index>({3, 8, 16, 17, 32});
    return Ints{random.between(1, 2), channels, random.between(8, 20), random.between(8, 20)};
  });
}

inline RandomGraph floating_graph(unsigned seed) {
  Dice dice(seed);
  return random_graph(seed,
                      {.steps = 8, .has_symbols = seed % 4 == 0, .dtype = any_floating_type(dice)});
}

/// Runs `count` samples with hazards in their inputs on sessions with each of these options.
inline void check_hazards(RandomGraph (*make)(unsigned seed), unsigned count,
                          std::initializer_list<SessionOptions> choices) {
  Index elements = 0;
  Index judged = 0;
  for (unsigned seed = first_seed(); seed < first_seed() + seed_count(count); ++seed) {
    const RandomGraph sample = make(seed);
    const Vec<Array> inputs = with_hazards(sample.graph, sample.inputs, seed);
    INFO("seed ", seed, ":\n", std::string(to_text(sample.graph).view()));
    std::optional<Expectation> expected;
    try {
      expected.emplace(sample.graph, inputs);
    } catch (const Error& error) {
      if (detail::is_interruption(error)) throw;
      continue; // A cast has made an integer divisor zero.
    }
    for (const SessionOptions& options : choices) {
      INFO("back end ", static_cast<int>(options.backend), " on ", options.threads, " threads");
      expected->check(Session(sample.graph, options).run(inputs));
    }
    elements += expected->elements();
    judged += expected->judged();
  }
  CHECK(judged > elements * 9 / 10);
}

} // namespace support
