// A small convolutional network that tells ten kinds of clothing apart.
#pragma once

#include "../layers.hpp"

namespace example {

template <Index Outputs> constexpr auto conv_relu_pool(auto x, const Text& name) {
  const auto weight = tenon::param<float, Outputs, x.extent(1), 3, 3>(x.graph(), name + ".weight");
  const auto bias = tenon::param<float, Outputs>(x.graph(), name + ".bias");
  return max_pool(relu(conv<{.pad = 1}>(x, weight, bias)));
}

template <Index Batch = 1>
inline constexpr auto fashion_cnn = tenon::graph([](tenon::Graph& g) {
  const auto image = tenon::input<float, Batch, 1, 28, 28>(g, "image");
  const auto features = conv_relu_pool<32>(conv_relu_pool<16>(image, "conv1"), "conv2");
  output(g, "scores", dense<10>(flatten(features), "head"));
});

} // namespace example
