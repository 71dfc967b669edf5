// Quantised operators in a declared model.
#include <doctest/doctest.h>

#include <support/arrays.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto net = graph([](Graph& g) {
  const auto x = input<float, 1, 2, 4, 4>(g, "x");
  const auto step = param<float>(g, "step");
  const auto middle = constant<std::uint8_t>(g, {128});
  const auto none = constant<std::int8_t>(g, {0});
  const auto filters = param<std::int8_t, 3, 2, 3, 3>(g, "filters");
  const auto weight = dequantize<{.axis = 0}>(filters, param<float, 3>(g, "scales"), none);
  const auto image = dequantize(quantize(x, step, middle), step, middle);
  const auto bytes = quantize(relu(conv(image, weight, param<float, 3>(g, "bias"))), step, middle);
  static_assert(std::is_same_v<decltype(bytes), const Value<std::uint8_t, 1, 3, 2, 2>>);

  const auto packed = unpack_int4(param<std::uint8_t, 32, 2>(g, "packed"));
  const auto table =
      dequantize<{.axis = 0, .block = 16}>(packed, param<float, 2, 4>(g, "blocks"), none);
  const auto [values, scale, zero_point] = dynamic_quantize(reshape<4, 8>(x));
  const auto sums = integer_matmul(values, transpose(values), zero_point, zero_point);
  return std::tuple(bytes, matmul(reshape<1, 32>(x), table), sums);
});

constexpr bool has_node(const Op& op) {
  const Graph planned = detail::simplify_quantized(decltype(net)::build(), {});
  for (NodeId id = 0; id < planned.size(); ++id)
    if (planned[id].is(op)) return true;
  return false;
}
static_assert(has_node(ops::requantize) && has_node(ops::dequantize_matmul));

} // namespace

TEST_CASE("a declared model makes the same integer layers as a session, and gives the same bits") {
  Graph open = decltype(net)::build();
  Weights weights;
  unsigned seed = 0;
  for (const NodeId id : open.params())
    weights[std::string(open[id].name)] =
        support::random_array(open[id].dtype, open[id].shape, ++seed);
  weights["step"] = Array::of<float>({}, {0.03F});
  open.set_weights(weights);
  const Array x = support::random_array(DType::f32, {1, 2, 4, 4}, 0);
  const Vec<Array> expected = Session(open).run({x});

  using Net = Model<net>;
  Net model(weights);
  Net::Output<0> bytes;
  Net::Output<1> product;
  Net::Output<2> sums;
  model(view<1, 2, 4, 4>(x.values<float>()), bytes, product, sums);
  support::check_close({DType::u8, {1, 3, 2, 2}, bytes.data()}, expected[0].view(), 0);
  support::check_close({DType::f32, {1, 4}, product.data()}, expected[1].view());
  support::check_close({DType::i32, {4, 4}, sums.data()}, expected[2].view(), 0);
}
