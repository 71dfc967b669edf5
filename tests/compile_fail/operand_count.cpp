// expect: operand_count.cpp:12: cube: wrong number of operands
// expect: it takes 1, not 2
#include <tenon/tenon.hpp>

using namespace tenon;

constexpr Op cube{.name = "cube",
                  .infer = [](Inference& in) { in.result(in[0].dtype, in[0].shape); }};

constexpr auto net = graph([](Graph& g) {
  const auto x = relu(input<float, 2, 3>(g, "x"));
  return sum<1>(Value<float, 2, 3>(g.add(cube, {x, x})));
});

int main() {
  Model<net> model;
  Tensor y = model(Tensor<float, 2, 3>());
}
