// expect: weight_shapes.cpp:9: the weight
// expect: encoder.layers.0.feed_forward.weight
// expect: is used as float32[4,8], but it is float32[8,16] at an earlier use
#include <tenon/tenon.hpp>

using namespace tenon;

template <Index Outputs> constexpr auto dense(auto x, const Text& name) {
  return linear(x, param<float, Outputs, x.extent(-1)>(x.graph(), name + ".weight"));
}

constexpr auto net = graph([](Graph& g) {
  const Text name("encoder.layers.", 0, ".feed_forward");
  return softmax(dense<4>(relu(dense<8>(input<float, 1, 16>(g, "x"), name)), name));
});

int main() {
  Model<net> model;
  Tensor y = model(Tensor<float, 1, 16>());
}
