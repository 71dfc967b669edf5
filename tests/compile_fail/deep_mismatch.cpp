// A mismatch several layers down, whose result feeds further layers of every kind.
// expect: "matmul"
// expect: inner extents differ
// expect: Shape<1, 32>
// expect: deep_mismatch.cpp:17:
#include <tenon/tenon.hpp>

using namespace tenon;

template <Index Outputs> constexpr auto dense(auto x, const Text& name) {
  return linear(x, param<float, Outputs, x.extent(-1)>(x.graph(), name + ".weight"));
}

constexpr auto projection(auto x, const Text& name) {
  const auto weight = param<float, 16, 32>(x.graph(), name + ".weight");
  // The weight is the wrong way round.
  return matmul(x, weight);
}

template <Index Width> constexpr auto gate(Value<float, 1, Width> x) { return x * sigmoid(x); }

constexpr auto feed_forward(auto x, const Text& name) {
  return dense<16>(gate(projection(relu(dense<32>(x, name + ".up")), name + ".mix")),
                   name + ".down");
}

constexpr auto block(auto x, const Text& name) { return x + feed_forward(x, name + ".ffn"); }

constexpr auto encoder(auto x) {
  for (int i = 0; i < 2; ++i) x = block(x, Text("block", i));
  return block(x, "last");
}

constexpr auto net = graph([](Graph& g) {
  const auto x = encoder(input<float, 1, 16>(g, "x"));
  const auto total = state<float, 1, 4>(g, "total");
  const Value<float, 1, 4> y = dense<4>(with_history<1, 16>(x, "history"), "head");
  update(total, total + y);
  output(g, "y", if_else(sum(y) > 0, [&] { return y; }, [&] { return total; }));
});

int main() {
  Model<net> model;
  Tensor<float, 1, 16> x;
  Tensor<float, 1, 4> y;
  model(x, y);
}
