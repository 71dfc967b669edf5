// expect: "conv"
// expect: channels do not fit the weight
// expect: Shape<1, 3, 8, 8>
// expect: Shape<4, 2, 3, 3>
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr auto net = graph([](Graph& g) {
  auto x = conv(input<float, 1, 3, 8, 8>(g, "x"), param<float, 4, 2, 3, 3>(g, "w"));
  for (int i = 0; i < 3; ++i) x = relu(x) + x;
  return softmax(x);
});

int main() {
  Model<net> model;
  Tensor<float, 1, 3, 8, 8> image;
  Tensor<float, 1, 4, 6, 6> features;
  model(image, features);
}
