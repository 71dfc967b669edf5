// A guitar amplifier's kind of network: dilated causal convolutions, then a GRU. It is written as
// it would be trained, over a whole signal, and the compiler makes it take a block at a time.
#pragma once

#include <tenon/stream.hpp>
#include <tenon/tenon.hpp>

namespace amplifier {

using namespace tenon;

inline constexpr Index channels = 16;
inline constexpr int taps = 3;

/// A residual layer over [1, channels, time].
template <int Dilation> constexpr auto causal_layer(auto x, const Text& name) {
  const auto weight = param<float, channels, channels, taps>(x.graph(), name + ".weight");
  const auto bias = param<float, channels>(x.graph(), name + ".bias");
  return x + tanh(conv<{.pad = {(taps - 1) * Dilation, 0}, .dilation = Dilation}>(x, weight, bias));
}

/// Any length will do for streaming.
inline constexpr Index length = 256;

inline constexpr auto network = graph([](Graph& g) {
  const auto samples = input<float, length>(g, "samples");
  const auto wide = unsqueeze<1>(samples) * param<float, channels>(g, "in.weight");
  auto x = unsqueeze<0>(transpose(wide));
  x = causal_layer<1>(x, "conv_1");
  x = causal_layer<4>(x, "conv_4");
  x = causal_layer<16>(x, "conv_16");

  const auto weight_ih = param<float, 3 * channels, channels>(g, "gru.weight_ih");
  const auto weight_hh = param<float, 3 * channels, channels>(g, "gru.weight_hh");
  const auto bias_ih = param<float, 3 * channels>(g, "gru.bias_ih");
  const auto bias_hh = param<float, 3 * channels>(g, "gru.bias_hh");
  const auto zeros = broadcast<1, channels>(constant<float>(g, {0}));
  const auto steps =
      std::get<0>(gru(transpose<2, 0, 1>(x), weight_ih, weight_hh, bias_ih, bias_hh, zeros));
  return reshape<length>(linear(steps, param<float, 1, channels>(g, "out.weight")));
});

/// `process` is fit for an audio callback: it neither allocates nor locks.
template <Index Block> class Amplifier {
public:
  explicit Amplifier(const Weights& weights) : stream_(weights) {}

  /// Takes any number of samples, and is fastest with whole blocks. `out` may be `in`.
  void process(Index count, const float* in, float* out) {
    const FlushSubnormals flush;
    stream_.process(count, in, out);
  }

private:
  Stream<streamed<"samples", 0, Block>(network)> stream_;
};

} // namespace amplifier
