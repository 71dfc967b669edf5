// The gradients of windowed operators that no forward operator expresses. A convolution's gradient
// by its input is `conv_transpose`, and so is an average pool's.
#pragma once

#include <tenon/ops/conv.hpp>
#include <tenon/ops/pool.hpp>

namespace tenon::inline TENON_ABI {

namespace ops {
struct ConvWeightGradient : Conv {
  IntSpan window = {};
  TENON_ATTRIBUTES(strides, pads, dilations, groups, window)
};
} // namespace ops

namespace detail {

/// Checks that operand 1 has one element for each window over operand 0, in each of its channels.
constexpr bool require_window_counts(Inference& in, IntSpan kernel, bool rounds_up) {
  const auto window = in.attributes.as<Window>();
  if (!require_same_dtype(in, 2) || !require_floating(in) ||
      !in.require(is_static(kernel), "window is empty or too large") ||
      !require_window(in, window, kernel) ||
      !in.require(in[1].rank() == in[0].rank(), "gradient and input ranks differ"))
    return false;
  Ints shape{in[0].shape[0], in[1].shape[1]};
  return append_window_counts(in, shape, window, kernel, rounds_up) &&
         in.require(may_equal(shape, in[1].shape), "gradient and windows differ");
}

constexpr void infer_conv_weight_gradient(Inference& in) {
  const Index groups = in.attributes.as<ops::Conv>().groups;
  const IntSpan kernel = in.attributes.as<ops::ConvWeightGradient>().window;
  if (!require_window_counts(in, kernel, false)) return;
  const auto divides = [&](Index channels) {
    return is_symbolic(channels) || channels % groups == 0;
  };
  const Index inputs = in[0].shape[1];
  if (!in.require(groups >= 1 && divides(inputs) && divides(in[1].shape[1]),
                  "groups do not divide channels"))
    return;
  Ints shape{in[1].shape[1], is_symbolic(inputs) && groups > 1 ? unknown : inputs / groups};
  shape.append(kernel);
  in.result(in[0].dtype, shape);
}

TENON_DECL void reference_conv_weight_gradient(const Call& call);

constexpr void infer_max_pool_gradient(Inference& in) {
  if (require_window_counts(in, in.attributes.as<ops::Pool>().window,
                            in.attributes.as<ops::Pool>().rounds_up) &&
      in.require(may_equal(in[0].shape[1], in[1].shape[1]), "gradient and windows differ"))
    in.result(in[0].dtype, in[0].shape);
}

TENON_DECL void reference_max_pool_gradient(const Call& call);

constexpr void infer_max_pool_select(Inference& in) {
  if (require_same_dtype(in, 2) && require_floating(in) &&
      in.require(may_equal(in[0].shape, in[1].shape), "shapes differ"))
    infer_pool(in);
}

TENON_DECL void reference_max_pool_select(const Call& call);

} // namespace detail

namespace ops {

/// (x, the gradient of `conv(x, weight)`): the gradient of a weight with that window.
inline constexpr Op conv_weight_gradient =
    detail::built_in({.name = "conv_weight_gradient",
                      .min_operands = 2,
                      .attributes = fields_of<ConvWeightGradient>,
                      .infer = detail::infer_conv_weight_gradient,
                      .reference = detail::reference_conv_weight_gradient});

/// (x, the gradient of `max_pool(x)`): each window's share goes to its first largest element.
inline constexpr Op max_pool_gradient =
    detail::built_in({.name = "max_pool_gradient",
                      .min_operands = 2,
                      .attributes = max_pool.attributes,
                      .infer = detail::infer_max_pool_gradient,
                      .reference = detail::reference_max_pool_gradient});

/// (x, other): the elements of `other` at the places that `max_pool(x)` picks. This is the
/// transpose of `max_pool_gradient`, for forward mode and second derivatives.
inline constexpr Op max_pool_select =
    detail::built_in({.name = "max_pool_select",
                      .min_operands = 2,
                      .attributes = max_pool.attributes,
                      .infer = detail::infer_max_pool_select,
                      .reference = detail::reference_max_pool_select});

} // namespace ops
} // namespace tenon::inline TENON_ABI

#ifndef TENON_SEPARATE_COMPILATION
#include <tenon/ops/reference/window_gradients.ipp>
#endif
