// A declared model folds its batch norms before it has seen their statistics.
#include <doctest/doctest.h>

#include <tenon/grad.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto normed = graph([](Graph& g) {
  const auto x = input<float, 1, 1>(g, "x");
  const auto weight = param<float, 1, 1>(g, "weight");
  return batch_norm<0.F>(linear(x, weight), param<float, 1>(g, "scale"), param<float, 1>(g, "bias"),
                         param<float, 1>(g, "mean"), param<float, 1>(g, "variance"));
});

Weights weights_of(float weight, float scale, float variance) {
  const auto one = [](float value) { return Array::of<float>({1}, {value}); };
  return {{"weight", Array::of<float>({1, 1}, {weight})},
          {"scale", one(scale)},
          {"bias", one(1)},
          {"mean", one(2)},
          {"variance", one(variance)}};
}

} // namespace

TEST_CASE("statistics that the folded weights cannot hold are refused, and the old ones stay") {
  Model<normed> model(weights_of(3, 8, 4));
  const Tensor<float, 1, 1> x{2};
  CHECK(item(model(x)) == (2 * 3 - 2) / 2 * 8 + 1);
  for (const Weights& extreme :
       {weights_of(1e30F, 1e10F, 1), weights_of(1e-30F, 1, 1e30F), weights_of(3, 8, 0)})
    CHECK_THROWS_WITH(model.set_weights(extreme), doctest::Contains("batch norm of 'variance'"));
  CHECK(item(model(x)) == 17);

  model.set_weights(weights_of(1e-20F, 1e-25F, 1));
  CHECK(item(model(x)) == 1);
  model.set_weights(weights_of(3, 8, -1));
  CHECK(std::isnan(item(model(x))));

  Model<normed, {.rewrites = {.may_change_rounding = false}}> as_written(
      weights_of(0x1p100F, 0x1p40F, 1));
  CHECK(item(as_written(Tensor<float, 1, 1>{0x1p-98F})) == 0x1p41F);
}

TEST_CASE("a batch norm that the user's pass or a derivative folded is checked too") {
  constexpr auto simplified = transformed(normed, [](const Graph& g) { return simplify(g); });
  const Weights extreme = weights_of(1e30F, 1e10F, 1);
  CHECK_THROWS_WITH(Model<simplified>{extreme}, doctest::Contains("batch norm of 'variance'"));
  CHECK_THROWS_WITH(Model<grad<"x">(normed)>{extreme},
                    doctest::Contains("batch norm of 'variance'"));
}
