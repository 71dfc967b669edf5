// Typed layers: products, convolutions, pooling, normalisation and attention.
#pragma once

#include <tenon/expr/family.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/conv.hpp>
#include <tenon/ops/norm.hpp>
#include <tenon/ops/pool.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct Linear {
  static constexpr Var build(auto... operands) { return tenon::linear(operands...); }
};
template <ConvOptions Options> struct ConvLayer {
  static constexpr Var build(auto... operands) { return tenon::conv(operands..., Options); }
};
template <ConvOptions Options> struct ConvTransposeLayer {
  static constexpr Var build(auto... operands) {
    return tenon::conv_transpose(operands..., Options);
  }
};
template <PoolOptions Options> struct MaxPoolLayer {
  static constexpr Var build(auto... operands) { return tenon::max_pool(operands..., Options); }
};
template <PoolOptions Options> struct AveragePoolLayer {
  static constexpr Var build(auto... operands) { return tenon::average_pool(operands..., Options); }
};
template <float Epsilon> struct BatchNormLayer {
  static constexpr Var build(auto... operands) { return tenon::batch_norm(operands..., Epsilon); }
};
template <NormOptions Options> struct LayerNormLayer {
  static constexpr Var build(auto... operands) { return tenon::layer_norm(operands..., Options); }
};
template <NormOptions Options> struct RmsNormLayer {
  static constexpr Var build(auto... operands) { return tenon::rms_norm(operands..., Options); }
};
template <Index Axis> struct SoftmaxLayer {
  static constexpr Var build(auto... operands) { return tenon::softmax(operands..., Axis); }
};
template <Index Axis> struct LogSoftmaxLayer {
  static constexpr Var build(auto... operands) { return tenon::log_softmax(operands..., Axis); }
};

template <double Scale> struct AttentionLayer {
  static constexpr Var build(auto... operands) { return tenon::attention(operands..., Scale); }
};

} // namespace detail

/// `x * transpose(weight)`, plus a bias if given; the weight is [outputs, inputs] as in PyTorch.
template <detail::Typed X, detail::Typed Weight, detail::Typed... Bias>
TENON_INLINE constexpr detail::Applied<detail::Linear, X, Weight, Bias...>
linear(X&& x, Weight&& weight, Bias&&... bias) {
  return detail::apply_to<detail::Linear>(static_cast<X&&>(x), static_cast<Weight&&>(weight),
                                          static_cast<Bias&&>(bias)...);
}

/// x is [batch, channels, space...] and the weight [outputs, channels / groups, window...].
template <ConvOptions Options = {}, detail::Typed X, detail::Typed Weight, detail::Typed... Bias>
TENON_INLINE constexpr detail::Applied<detail::ConvLayer<Options>, X, Weight, Bias...>
conv(X&& x, Weight&& weight, Bias&&... bias) {
  return detail::apply_to<detail::ConvLayer<Options>>(
      static_cast<X&&>(x), static_cast<Weight&&>(weight), static_cast<Bias&&>(bias)...);
}

/// The weight is [channels, outputs / groups, window...].
template <ConvOptions Options = {}, detail::Typed X, detail::Typed Weight, detail::Typed... Bias>
TENON_INLINE constexpr detail::Applied<detail::ConvTransposeLayer<Options>, X, Weight, Bias...>
conv_transpose(X&& x, Weight&& weight, Bias&&... bias) {
  return detail::apply_to<detail::ConvTransposeLayer<Options>>(
      static_cast<X&&>(x), static_cast<Weight&&>(weight), static_cast<Bias&&>(bias)...);
}

template <PoolOptions Options = {}, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::MaxPoolLayer<Options>, X> max_pool(X&& x) {
  return detail::apply_to<detail::MaxPoolLayer<Options>>(static_cast<X&&>(x));
}

template <PoolOptions Options = {}, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::AveragePoolLayer<Options>, X> average_pool(X&& x) {
  return detail::apply_to<detail::AveragePoolLayer<Options>>(static_cast<X&&>(x));
}

template <float Epsilon = 1e-5F, detail::Typed X, detail::Typed Scale, detail::Typed Bias,
          detail::Typed Mean, detail::Typed Variance>
TENON_INLINE constexpr detail::Applied<detail::BatchNormLayer<Epsilon>, X, Scale, Bias, Mean,
                                       Variance>
batch_norm(X&& x, Scale&& scale, Bias&& bias, Mean&& mean, Variance&& variance) {
  return detail::apply_to<detail::BatchNormLayer<Epsilon>>(
      static_cast<X&&>(x), static_cast<Scale&&>(scale), static_cast<Bias&&>(bias),
      static_cast<Mean&&>(mean), static_cast<Variance&&>(variance));
}

template <NormOptions Options = {}, detail::Typed X, detail::Typed Scale, detail::Typed Bias>
TENON_INLINE constexpr detail::Applied<detail::LayerNormLayer<Options>, X, Scale, Bias>
layer_norm(X&& x, Scale&& scale, Bias&& bias) {
  return detail::apply_to<detail::LayerNormLayer<Options>>(
      static_cast<X&&>(x), static_cast<Scale&&>(scale), static_cast<Bias&&>(bias));
}

template <NormOptions Options = {}, detail::Typed X, detail::Typed Scale>
TENON_INLINE constexpr detail::Applied<detail::RmsNormLayer<Options>, X, Scale>
rms_norm(X&& x, Scale&& scale) {
  return detail::apply_to<detail::RmsNormLayer<Options>>(static_cast<X&&>(x),
                                                         static_cast<Scale&&>(scale));
}

template <Index Axis = -1, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::SoftmaxLayer<Axis>, X> softmax(X&& x) {
  return detail::apply_to<detail::SoftmaxLayer<Axis>>(static_cast<X&&>(x));
}

template <Index Axis = -1, detail::Typed X>
TENON_INLINE constexpr detail::Applied<detail::LogSoftmaxLayer<Axis>, X> log_softmax(X&& x) {
  return detail::apply_to<detail::LogSoftmaxLayer<Axis>>(static_cast<X&&>(x));
}

/// `softmax(query * transpose(key) * Scale + mask) * values`. The usual scale, which 0 stands for,
/// is one over the square root of the width.
template <double Scale = 0.0, detail::Typed Query, detail::Typed Key, detail::Typed Values,
          detail::Typed... Mask>
TENON_INLINE constexpr detail::Applied<detail::AttentionLayer<Scale>, Query, Key, Values, Mask...>
attention(Query&& query, Key&& key, Values&& values, Mask&&... mask) {
  return detail::apply_to<detail::AttentionLayer<Scale>>(
      static_cast<Query&&>(query), static_cast<Key&&>(key), static_cast<Values&&>(values),
      static_cast<Mask&&>(mask)...);
}

} // namespace tenon::inline TENON_ABI
