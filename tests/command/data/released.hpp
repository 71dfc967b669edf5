// Written by `tenon emit`. Use it as:
//
//   released::Model run(released::load_weights());
//   run(inputs..., outputs...);
#pragma once

#include <tenon/tenon.hpp>

namespace released {

inline constexpr auto net = tenon::graph([](tenon::Graph& g) {
  using namespace tenon;
  const auto x_0 = input<float, 1, 1>(g, "x");
  const auto w_1 = param<float, 1, 1>(g, "w");
  const auto one_2 = param<float, 1>(g, "one");
  const Value<float, 1, 1> y_3 = matmul(x_0, w_1) + reshape<>(one_2);
  output(g, "y", y_3);
});

using Model = tenon::Model<net>;

inline tenon::Weights load_weights() {
  tenon::Weights weights;
  static constexpr float one_0[] = {
      3.0F,
  };
  weights.emplace("one", tenon::Array::borrow(tenon::dtype_of<float>, {1}, one_0));
  static constexpr float w_1[] = {
      6.0F,
  };
  weights.emplace("w", tenon::Array::borrow(tenon::dtype_of<float>, {1, 1}, w_1));
  return weights;
}

} // namespace released
