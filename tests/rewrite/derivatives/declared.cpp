// Derivatives taken during compilation.
#include <tenon/tenon.hpp>

#include "cases.hpp"

using namespace cases;

namespace {

constexpr auto small_net = graph([](Graph& g) {
  const auto image = input<float, 1, 4, 12, 11>(g, "image");
  const auto filters = param<float, 4, 1, 3, 3>(g, "filters");
  const auto pooled = max_pool(relu(conv<{.stride = 2, .pad = 1, .groups = 4}>(image, filters)));
  return tanh(linear(flatten(pooled), param<float, 3, 36>(g, "head")));
});

constexpr auto squares = graph([](Graph& g) {
  const auto x = input<float, 2>(g, "x");
  return x * x;
});

} // namespace

TEST_CASE("a declared gradient is the one taken at run time") {
  const Weights weights = initial_weights(small_net);
  Model<grad<"@inputs", "filters">(small_net)> backward(weights);
  const Array image = support::random_array(DType::f32, {1, 4, 12, 11}, 1);
  const auto [scores, by_image, by_filters] =
      backward(View<float, Shape<1, 4, 12, 11>>(image.values<float>().data()));

  Graph bound = small_net;
  for (const auto& [name, value] : weights) bound.set_weight(name, value);
  CHECK(check_gradients(bound, {image}, {"image", "filters"}).passed);
  const Vec<Array> expected = evaluate(grad(bound, {"image", "filters"}), {image});
  support::check_close({DType::f32, by_image.shape, const_cast<float*>(by_image.data())},
                       expected[1].view());
  support::check_close({DType::f32, by_filters.shape, const_cast<float*>(by_filters.data())},
                       expected[2].view());
}

TEST_CASE("the other modes are recipes too") {
  const Tensor<float, 2> x{3, 5};
  const Tensor<float, 2> direction{1, -2};
  const auto tangent = std::get<1>(Model<jvp<"x">(squares)>()(x, direction));
  CHECK(tangent(1) == -20);
  const auto curvature = std::get<2>(Model<hvp<"x">(squares)>()(x, direction));
  CHECK(curvature(1) == -4);
  const auto matrix = std::get<1>(Model<jacobian<"x">(squares)>()(x));
  CHECK(std::vector(matrix.data(), matrix.data() + 4) == std::vector<float>{6, 0, 0, 10});
}
