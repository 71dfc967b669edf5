#pragma once

#include <cmath>
#include <numbers>
#include <random>

#include <tenon/core/weights.hpp>
#include <tenon/ops/common.hpp>
#include <tenon/ops/recurrent.hpp>
#include <tenon/train/initializers.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// In (0, 1]. The standard's distributions differ between libraries, and its engines do not.
inline double draw_unit(std::mt19937_64& random) {
  return static_cast<double>((random() >> 11U) + 1) * 0x1p-53;
}

template <class Draw>
Array drawn(DType dtype, IntSpan shape, std::uint64_t seed, const Draw& draw) {
  std::mt19937_64 random(seed);
  const Array array = Array::uninitialized(dtype, shape);
  for (Index i = 0; i < array.size(); ++i) array.set(i, draw(random));
  return array;
}

/// The inputs of each output, for a weight laid out [outputs, inputs, window...].
inline double fan_in(IntSpan shape) {
  if (shape.size() < 2)
    fail(ErrorKind::bad_input, "a weight of the shape ", describe(shape),
         " has no inputs and outputs");
  return static_cast<double>(product(shape.from(1)));
}

} // namespace detail

namespace init {

TENON_DECL Array constant(IntSpan shape, double value, DType dtype) {
  return detail::drawn(dtype, shape, 0, [&](auto& /*random*/) { return value; });
}

TENON_DECL Array uniform(IntSpan shape, double bound, std::uint64_t seed, DType dtype) {
  return detail::drawn(dtype, shape, seed,
                       [&](auto& random) { return (2 * detail::draw_unit(random) - 1) * bound; });
}

TENON_DECL Array normal(IntSpan shape, double deviation, std::uint64_t seed, DType dtype) {
  return detail::drawn(dtype, shape, seed, [&](auto& random) {
    const double radius = std::sqrt(-2 * std::log(detail::draw_unit(random)));
    return deviation * radius * std::cos(2 * std::numbers::pi * detail::draw_unit(random));
  });
}

TENON_DECL Array kaiming(IntSpan shape, std::uint64_t seed, DType dtype) {
  return uniform(shape, std::sqrt(6 / detail::fan_in(shape)), seed, dtype);
}

TENON_DECL Array xavier(IntSpan shape, std::uint64_t seed, DType dtype) {
  const double inputs = detail::fan_in(shape);
  const auto outputs = static_cast<double>(shape[0] * detail::product(shape.from(2)));
  return uniform(shape, std::sqrt(6 / (inputs + outputs)), seed, dtype);
}

} // namespace init

namespace detail {

/// The first operator that computes with a weight, and the weight as that operator sees it.
struct WeightUse {
  const Node* user = nullptr;
  const Node* seen = nullptr;
  Index position = 0;
};

inline Vec<WeightUse> first_uses(const Graph& graph) {
  Vec<WeightUse> uses = Vec<WeightUse>::filled(graph.size(), {});
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const bool only_passes = node.is(ops::reshape) || node.is(ops::transpose) || node.is(ops::cast);
    for (Index i = 0; i < node.operands.size() && !node.is(ops::shape_of); ++i)
      uses[node.operands[i]] =
          only_passes ? uses[id] : WeightUse{&node, &graph[node.operands[i]], i};
  }
  return uses;
}

/// How many inputs meet in each output of the product that the weight is in; 0 if it is in none.
inline Index inputs_through(const WeightUse& use) {
  const Node& user = *use.user;
  const IntSpan shape = use.seen->shape;
  if (user.is(ops::matmul)) return shape[shape.size() - 1 - use.position];
  if ((user.is(ops::conv) || user.is(ops::conv_transpose)) && use.position == 1)
    return product(shape.from(1));
  return is_recurrent(*user.op) && (use.position == 1 || use.position == 2) ? user.shape[2] : 0;
}

inline bool is_a_scale(const Node& weight, const WeightUse& use) {
  const Node& user = *use.user;
  const bool is_norm =
      user.is(ops::batch_norm) || user.is(ops::layer_norm) || user.is(ops::rms_norm);
  return (is_norm && (use.position == 1 || use.position == 4)) || user.is(ops::mul) ||
         user.is(ops::div) || weight.name.ends_with("running_var");
}

inline Array initial_value(const Node& weight, const WeightUse& use, std::uint64_t seed) {
  if (use.user == nullptr || !is_floating(weight.dtype)) return {weight.dtype, weight.shape};
  if (const Index inputs = inputs_through(use); inputs > 0)
    return init::uniform(weight.shape, 1 / std::sqrt(inputs), seed, weight.dtype);
  if (use.user->is(ops::gather)) return init::normal(weight.shape, 1, seed, weight.dtype);
  return init::constant(weight.shape, is_a_scale(weight, use) ? 1 : 0, weight.dtype);
}

} // namespace detail

TENON_DECL Weights initial_weights(const Graph& graph, std::uint64_t seed) {
  const Vec<detail::WeightUse> uses = detail::first_uses(graph);
  Weights weights;
  for (const NodeId id : graph.params()) {
    const Node& weight = graph[id];
    if (graph.value_of(weight).has_value()) continue;
    const std::uint64_t own_seed = detail::mix(detail::hash_text(weight.name), seed);
    weights.emplace(weight.name, detail::initial_value(weight, uses[id], own_seed));
  }
  return weights;
}

} // namespace tenon::inline TENON_ABI
