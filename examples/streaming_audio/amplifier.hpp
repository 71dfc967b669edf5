// A guitar amplifier's kind of network: dilated causal convolutions, then a GRU. It takes a block
// of samples at a time, and all that it remembers between blocks is in tensors that the caller
// keeps.
#pragma once

#include <tenon/tenon.hpp>

namespace amplifier {

using namespace tenon;

inline constexpr Index channels = 16;
inline constexpr Index taps = 3;

/// A residual layer over [time, channels]. `past` is the end of its earlier input; it returns its
/// output and the next `past`.
template <Index Dilation> constexpr auto causal_layer(auto x, auto past, const Text& name) {
  const auto weight = param<float, channels, channels, taps>(x.graph(), name + ".weight");
  const auto bias = param<float, channels>(x.graph(), name + ".bias");
  const auto seen = concat<0>(past, x);
  const auto filtered = conv<{.dilation = Dilation}>(unsqueeze<0>(transpose(seen)), weight, bias);
  return std::tuple(x + transpose(squeeze<0>(tanh(filtered))), slice<0, x.extent(0), to_end>(seen));
}

template <Index Dilation> using Past = Tensor<float, (taps - 1) * Dilation, channels>;

/// The inputs are the samples and then the state, and so are the outputs.
template <Index Block>
inline constexpr auto network = graph([](Graph& g) {
  const auto samples = input<float, Block>(g, "samples");
  const auto past_1 = input<float, Past<1>::extent(0), channels>(g, "past_1");
  const auto past_4 = input<float, Past<4>::extent(0), channels>(g, "past_4");
  const auto past_16 = input<float, Past<16>::extent(0), channels>(g, "past_16");
  const auto hidden = input<float, 1, channels>(g, "hidden");

  const auto x = unsqueeze<1>(samples) * param<float, channels>(g, "in.weight");
  const auto [x_1, next_1] = causal_layer<1>(x, past_1, "conv_1");
  const auto [x_4, next_4] = causal_layer<4>(x_1, past_4, "conv_4");
  const auto [x_16, next_16] = causal_layer<16>(x_4, past_16, "conv_16");

  const auto weight_ih = param<float, 3 * channels, channels>(g, "gru.weight_ih");
  const auto weight_hh = param<float, 3 * channels, channels>(g, "gru.weight_hh");
  const auto bias_ih = param<float, 3 * channels>(g, "gru.bias_ih");
  const auto bias_hh = param<float, 3 * channels>(g, "gru.bias_hh");
  const auto [steps, next_hidden] =
      gru(unsqueeze<1>(x_16), weight_ih, weight_hh, bias_ih, bias_hh, hidden);
  const auto out = linear(steps, param<float, 1, channels>(g, "out.weight"));
  return std::tuple(reshape<Block>(out), next_1, next_4, next_16, next_hidden);
});

/// `process` is fit for an audio callback: it neither allocates nor locks.
template <Index Block> class Amplifier {
public:
  explicit Amplifier(const Weights& weights) : model_(weights) {}

  /// `out` may be `in`.
  void process(const float* in, float* out) {
    const FlushSubnormals flush;
    model_(view<Block>(in), past_1_, past_4_, past_16_, hidden_, view<Block>(out), past_1_, past_4_,
           past_16_, hidden_);
  }

private:
  Model<network<Block>> model_;
  Past<1> past_1_;
  Past<4> past_4_;
  Past<16> past_16_;
  Tensor<float, 1, channels> hidden_;
};

} // namespace amplifier
