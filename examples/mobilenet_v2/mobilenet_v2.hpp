// MobileNetV2, with the weight names of torchvision's `mobilenet_v2`.
#pragma once

#include "../layers.hpp"

namespace example {

constexpr auto relu6(auto x) { return clip(x, 0, 6); }

/// Widens the channels, filters each on its own, and narrows them again.
template <Index Outputs, int Stride, Index Expansion>
constexpr auto inverted_residual(auto x, const Text& name) {
  constexpr Index inputs = x.extent(1);
  constexpr int hidden = inputs * Expansion;
  const Text first = name + ".conv.0";
  const Text filter(name, ".conv.", Expansion == 1 ? 0 : 1);
  const int last = Expansion == 1 ? 1 : 2;

  const auto wide = [&] {
    if constexpr (Expansion == 1) return x;
    else return relu6(conv_norm<hidden, 1>(x, first + ".0", first + ".1"));
  }();
  const auto filtered =
      relu6(conv_norm<hidden, 3, Stride, hidden>(wide, filter + ".0", filter + ".1"));
  const auto y =
      conv_norm<Outputs, 1>(filtered, Text(name, ".conv.", last), Text(name, ".conv.", last + 1));
  if constexpr (Stride == 1 && inputs == Outputs) return x + y;
  else return y;
}

/// The blocks numbered `First` to `Last`. Only the first changes the shape.
template <int First, int Last, Index Outputs, int Stride, Index Expansion = 6>
constexpr auto stage(auto x) {
  auto y = inverted_residual<Outputs, Stride, Expansion>(x, Text("features.", First));
  for (int block = First + 1; block <= Last; ++block)
    y = inverted_residual<Outputs, 1, Expansion>(y, Text("features.", block));
  return y;
}

inline constexpr auto mobilenet_v2 = tenon::graph([](tenon::Graph& g) {
  const auto image = tenon::input<float, 1, 3, 224, 224>(g, "image");
  const auto stem = relu6(conv_norm<32, 3, 2>(image, "features.0.0", "features.0.1"));
  const auto at_112 = stage<1, 1, 16, 1, 1>(stem);
  const auto at_56 = stage<2, 3, 24, 2>(at_112);
  const auto at_28 = stage<4, 6, 32, 2>(at_56);
  const auto at_14 = stage<11, 13, 96, 1>(stage<7, 10, 64, 2>(at_28));
  const auto at_7 = stage<17, 17, 320, 1>(stage<14, 16, 160, 2>(at_14));
  const auto features = relu6(conv_norm<1280, 1>(at_7, "features.18.0", "features.18.1"));
  return dense<1000>(mean<2, 3>(features), "classifier.1");
});

} // namespace example
