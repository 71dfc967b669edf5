#include <support/arrays.hpp>

#include <tenon/eval/evaluate.hpp>
#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

constexpr auto net = graph([](Graph& g) {
  const auto hidden = relu(matmul(input<float, 9, 8>(g, "x"), param<float, 8, 32>(g, "a")));
  const auto y = matmul(hidden, param<float, 32, 32>(g, "b"));
  pin(g, "a", {.tile_vectors = 1, .one_thread = true});
  // As `tenon emit` writes a tuning. The second is for no processor that there is.
  g.metadata.push_back({{"tenon.followed.", detail::simd::instruction_set}, {}});
  g.metadata.back().value += "block_depth=16: matmul float32 [9,32] [32,32] -> [9,32]\n";
  g.metadata.push_back({"tenon.followed.other", {}});
  g.metadata.back().value += "block_depth=8: matmul float32 [9,32] [32,32] -> [9,32]\n";
  return y;
});

} // namespace

TEST_CASE("a declared model follows its pins and its built-in tuning") {
  constexpr const auto& plan =
      detail::ExecutorFor<std::remove_const_t<decltype(net)>, ModelOptions{}>::plan();
  static_assert(plan.spec<detail::MatmulStep>(0).panels.vectors == 1);
  static_assert(plan.spec<detail::MatmulStep>(1).panels.vectors > 1);
  static_assert(plan.spec<detail::MatmulStep>(1).block_depth == 16);

  const Weights weights{{"a", support::random_array(DType::f32, {8, 32}, 1)},
                        {"b", support::random_array(DType::f32, {32, 32}, 2)}};
  const Array values = support::random_array(DType::f32, {9, 8}, 3);
  const View<float, Shape<9, 8>> x(values.values<float>().data());
  Graph reference = net;
  reference.set_weights(weights);
  const auto y = Model<net>(weights)(x);
  support::check_close(y.array().view(), evaluate(reference, {values})[0].view());
}
