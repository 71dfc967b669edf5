// Derivatives of matrix products, convolutions and pooling, and of their own backward operators.
#pragma once

#include <tenon/rewrite/derivatives/shaping.hpp>

namespace tenon::inline TENON_ABI::detail::derivatives {

/// `left * right`, as the gradient of `operand`. If that is a transpose, the product is made the
/// other way round and so needs no copy.
constexpr Var product_for(Var operand, Var left, Var right) {
  const bool is_swapped = operand->is(ops::transpose) && operand.rank() == 2 && left.rank() == 2;
  if (!is_swapped) return matmul(left, right);
  const Var first = transpose(right);
  return transpose(matmul(first, transpose(left)));
}

constexpr Var sum_over_batches(Var gradient, Var operand, Var other) {
  return sum_to(gradient, operand, concatenated(batch_shape(other.shape()), {1, 1}));
}

constexpr Var matmul_by_left(Match& m) {
  return sum_over_batches(product_for(m[x], m[dy], transpose(m[b])), m[x], m[b]);
}

constexpr Var matmul_by_right(Match& m) {
  if (m[x].rank() > 2) return sum_over_batches(matmul(transpose(m[a]), m[dy]), m[x], m[a]);
  // One matrix serves every batch, so the batches are just more rows.
  const auto rows = [](Var value) { return value.rank() == 2 ? value : flatten(value, -1); };
  const Var left = transpose(rows(m[a]));
  return product_for(m[x], left, rows(m[dy]));
}

constexpr Ints spatial_axes(Var x) { return iota(2, x.rank()); }

constexpr Var crop_space_like(Var value, Var like) {
  if (must_equal(value.shape().from(2), like.shape().from(2))) return value;
  const Var starts = value.graph().integers(Ints::filled(like.rank() - 2, 0));
  return slice_between(value, starts, concat(extents_between(like, 2, like.rank()), 0),
                       spatial_axes(like));
}

/// Spreads `gradient` back over the windows that slid across `input`. What a stride left over at
/// the end of an axis gets zeros, through negative padding.
constexpr Var spread_over_windows(Var gradient, Var weight, Var input, const Window& window,
                                  Index groups) {
  Ints pads = window.pads;
  for (Index axis = 0; axis < window.axes(); ++axis) {
    const Index count = gradient.extent(2 + axis);
    const Index taps = weight.extent(2 + axis);
    Index& after = pads[window.axes() + axis];
    if (is_static({count, taps, input.extent(2 + axis)}))
      after = window.source(axis, count - 1, taps - 1) + 1 - input.extent(2 + axis);
    else after = 1 - window.strides[axis];
  }
  const Var spread = input.graph().add(ops::conv_transpose, {gradient, weight},
                                       {window.strides, pads, window.dilations, groups});
  return crop_space_like(spread, input);
}

/// `node` is a convolution or its weight gradient.
constexpr Var conv_by_input(Var node, Var gradient, Var weight, Var input) {
  return spread_over_windows(gradient, weight, input, node->attributes.as<Window>(),
                             node->attributes.as<ops::Conv>().groups);
}

/// An image, and the geometry of a convolution that slides over it.
struct Sliding {
  Var image;
  ops::Conv window;
  Ints pads;

  /// Only a transposed convolution takes negative padding, so that is done beforehand.
  constexpr Sliding(Var over, Attributes attributes)
      : image(over), window(attributes.as<ops::Conv>()), pads(window.pads) {
    if (are_within(pads, 0)) return;
    image = pad(image, window.pads_on_every_axis());
    pads = Ints::filled(pads.size(), 0);
  }

  constexpr ops::Conv conv() const {
    return {{window.strides, pads, window.dilations}, window.groups};
  }

  constexpr Var convolved(Var weight) const {
    return image.graph().add(ops::conv, {image, weight}, conv());
  }

  constexpr Var weight_gradient(Var gradient, Var weight) const {
    return image.graph().add(ops::conv_weight_gradient, {image, gradient},
                             ops::ConvWeightGradient{conv(), weight.shape().from(2)});
  }
};

/// How many elements each window of an average pool is divided by.
constexpr Var window_sizes(Var pool) {
  Graph& graph = pool.graph();
  const auto window = pool->attributes.as<ops::AveragePool>();
  const bool rounds_up = window.rounds_up;
  const IntSpan kernel = window.window;
  if (!rounds_up && (window.counts_padding || !window.is_padded()))
    return graph.scalar(pool.dtype(), product(kernel));

  const Var one = graph.scalar(pool.dtype(), 1);
  Vec<Var> plane = extents_between(pool.operand(0), 2, pool.rank());
  plane.insert(0, graph.integers({1, 1}));
  Var counted = expand(one, concat(plane, 0));
  Ints pads = window.pads;
  if (window.counts_padding) {
    counted = pad(counted, window.pads_on_every_axis(), PadMode::constant, 1);
    pads = Ints::filled(pads.size(), 0);
  }
  for (Index axis = 0; axis < window.axes() && rounds_up; ++axis)
    pads[window.axes() + axis] += window.strides[axis] - 1;
  const Var sizes = graph.add(ops::conv, {counted, expand(one, concatenated({1, 1}, kernel))},
                              ops::Conv{{window.strides, pads, window.dilations}});
  return max(crop_space_like(sizes, pool), 1);
}

/// A transposed convolution with ones, each channel by itself.
constexpr Var unpool_average(Match& m) {
  const auto pool = m.root()->attributes.as<ops::Pool>();
  Var shares = m[dy] / window_sizes(m.root());
  Index channels = m[x].extent(1);
  if (is_symbolic(channels)) {
    Vec<Var> planes = extents_between(shares, 0, shares.rank());
    planes[0] = planes[0] * planes[1];
    planes[1] = m.graph().integers({1});
    shares = reshape(shares, concat(planes, 0));
    channels = 1;
  }
  const Var ones =
      expand(m.graph().scalar(m[x].dtype(), 1), concatenated({channels, 1}, pool.window));
  return reshape_like(spread_over_windows(shares, ones, m[x], pool, channels), m[x]);
}

/// `Operator` on the matched image and `dy`, with the matched node's window.
template <const Op& Operator> constexpr Var at_largest(Match& m) {
  return internals(m.graph()).add_encoded(Operator, {m.root().operand(0), m[dy]},
                                          m.root()->attributes);
}

constexpr Sliding sliding(Match& m, const Variable& image) {
  return {m[image], m.root()->attributes};
}

// clang-format off
template <class = void>
inline constexpr auto products = rule_set(
    rule("matmul-left", node(ops::matmul, x, b), matmul_by_left),
    rule("matmul-right", node(ops::matmul, a, x), matmul_by_right),
    rule("conv-input", node(ops::conv, x, w),
         [](Match& m) { return conv_by_input(m.root(), m[dy], m[w], m[x]); }),
    rule("conv-weight", node(ops::conv, a, x),
         [](Match& m) { return sliding(m, a).weight_gradient(m[dy], m[x]); }),
    rule("conv-transpose-input", node(ops::conv_transpose, x, w),
         [](Match& m) { return sliding(m, dy).convolved(m[w]); }),
    rule("conv-transpose-weight", node(ops::conv_transpose, a, x),
         [](Match& m) { return sliding(m, dy).weight_gradient(m[a], m[x]); }),
    rule("conv-weight-gradient-input", node(ops::conv_weight_gradient, x, b),
         [](Match& m) { return conv_by_input(m.root(), m[b], m[dy], m[x]); }),
    rule("conv-weight-gradient-gradient", node(ops::conv_weight_gradient, a, x),
         [](Match& m) { return sliding(m, a).convolved(m[dy]); }),
    rule("average-pool", node(ops::average_pool, x), unpool_average),
    rule("max-pool", node(ops::max_pool, x), at_largest<ops::max_pool_gradient>),
    rule("max-pool-gradient-input", node(ops::max_pool_gradient, x, any), zero),
    rule("max-pool-gradient", node(ops::max_pool_gradient, any, x), at_largest<ops::max_pool_select>),
    rule("max-pool-select-input", node(ops::max_pool_select, x, any), zero),
    rule("max-pool-select", node(ops::max_pool_select, any, x), at_largest<ops::max_pool_gradient>));
// clang-format on

} // namespace tenon::inline TENON_ABI::detail::derivatives
