// ResNet-18, with the weight names of torchvision's and timm's `resnet18`.
#pragma once

#include "../layers.hpp"

namespace example {

template <Index Outputs, int Stride> constexpr auto basic_block(auto x, const Text& name) {
  const auto inner = relu(conv_norm<Outputs, 3, Stride>(x, name + ".conv1", name + ".bn1"));
  const auto y = conv_norm<Outputs, 3>(inner, name + ".conv2", name + ".bn2");
  if constexpr (Stride == 1) return relu(y + x);
  else
    return relu(y +
                conv_norm<Outputs, 1, Stride>(x, name + ".downsample.0", name + ".downsample.1"));
}

template <Index Outputs, int Stride> constexpr auto two_blocks(auto x, const Text& name) {
  return basic_block<Outputs, 1>(basic_block<Outputs, Stride>(x, name + ".0"), name + ".1");
}

inline constexpr auto resnet18 = tenon::graph([](tenon::Graph& g) {
  const auto image = tenon::input<float, 1, 3, 224, 224>(g, "image");
  const auto stem = relu(conv_norm<64, 7, 2>(image, "conv1", "bn1"));
  const auto pooled = max_pool<{.window = 3, .stride = 2, .pad = 1}>(stem);
  const auto at_56 = two_blocks<64, 1>(pooled, "layer1");
  const auto at_28 = two_blocks<128, 2>(at_56, "layer2");
  const auto at_14 = two_blocks<256, 2>(at_28, "layer3");
  const auto at_7 = two_blocks<512, 2>(at_14, "layer4");
  return dense<1000>(mean<2, 3>(at_7), "fc");
});

} // namespace example
