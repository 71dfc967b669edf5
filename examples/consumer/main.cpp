// Declares one dense layer, gives it weights, and runs it.
#include <iostream>

#include <tenon/tenon.hpp>

inline constexpr auto net = tenon::graph([](tenon::Graph& g) {
  const auto x = tenon::input<float, 1, 3>(g, "x");
  const auto weight = tenon::param<float, 2, 3>(g, "weight");
  return relu(linear(x, weight) + 1);
});

int main() {
  const tenon::Tensor<float, 2, 3> weight{{1, 2, 3}, {-1, -1, -1}};
  tenon::Model<net> model({{"weight", weight.array()}});

  const tenon::Tensor<float, 1, 3> x{1, 10, 100};
  const tenon::Tensor y = model(x);
  std::cout << y(0, 0) << ' ' << y(0, 1) << '\n';
}
