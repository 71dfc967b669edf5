// Sparse values in declared models.
#include <tenon/tenon.hpp>

#include "support.hpp"

using namespace sparse_support;

namespace {

using Image = Value<float, 1, 3, 224, 224>;
constexpr ConvOptions thirds{.stride = 3, .pad = 1};

template <class Weight>
using Convolved = decltype(conv<thirds>(std::declval<Image>(), std::declval<Weight>()));
using DenseWeight = decltype(param<float, 8, 3, 3, 3>(std::declval<Graph&>(), "w"));
using SparseWeight =
    decltype(sparse_param<float, {.block = {4, 1}}, 8, 3, 3, 3>(std::declval<Graph&>(), "w"));
static_assert(std::is_same_v<SparseWeight, SparseValue<float, SparseFormat{{4, 1}}, 8, 3, 3, 3>>);
static_assert(SparseWeight::format.block == BlockShape{4, 1});
static_assert(decltype(sparse_input<float, {.capacity = 4}, 3, 2>(std::declval<Graph&>(),
                                                                  "a"))::format ==
              SparseFormat{{1, 1}, 4});
static_assert(!std::is_convertible_v<DenseWeight, SparseWeight>);
static_assert(std::is_same_v<Convolved<DenseWeight>, Value<float, 1, 8, 75, 75>>);
static_assert(std::is_same_v<Convolved<SparseWeight>, Value<float, 1, 8, 75, 75>>);

template <bool IsSparse>
constexpr auto block = graph([](Graph& g) {
  const auto expand_weight = [&] {
    if constexpr (!IsSparse) return param<float, 6, 5, 1, 1>(g, "expand");
    else return sparse_param<float, {.block = {4, 1}, .capacity = 7}, 6, 5, 1, 1>(g, "expand");
  }();
  const auto project_weight = [&] {
    if constexpr (!IsSparse) return param<float, 3, 6, 1, 1>(g, "project");
    else return sparse_param<float, {}, 3, 6, 1, 1>(g, "project");
  }();
  const auto x = input<float, 1, 5, 6, 6>(g, "x");
  const auto wide = relu(conv(x, expand_weight) * param<float, 6, 1, 1>(g, "scale"));
  return conv(conv<{.pad = 1, .groups = 6}>(wide, param<float, 6, 1, 3, 3>(g, "window")),
              project_weight);
});

constexpr auto jacobian_product = graph([](Graph& g) {
  const auto slopes = input<double, 4>(g, "slopes");
  const auto matrix = with_pattern<3, 2>(slopes, {{2, 1}, {0, 0}, {0, 1}, {2, 1}});
  return std::tuple(matmul(matrix, input<double, 2>(g, "v")),
                    matmul(transpose(matrix), input<double, 3>(g, "u")));
});

constexpr auto stencil_of_product = graph([](Graph& g) {
  const auto stencil = sparse_constant<float, 2, 3>(g, {1, 0, -1, 0, 2, 0});
  return relu(
      linear(matmul(sparse_input<float, {.capacity = 4}, 3, 2>(g, "a"), input<float, 2>(g, "x")),
             stencil));
});

constexpr auto chosen_or_squared = graph([](Graph& g) {
  const auto a = sparse_constant<float, 2, 2>(g, {0, 2, 3, 0});
  const auto go = input<bool>(g, "go");
  return std::tuple(
      if_else(
          go, [&] { return a; }, [&] { return -a; }),
      while_loop(1, std::tuple(a), [&](auto m) { return std::tuple(go, matmul(m, a)); }));
});

} // namespace

TEST_CASE("branches and loops take sparse values, and give dense ones") {
  const auto [chosen, squared] = Model<chosen_or_squared>()(Tensor<bool>{true});
  support::check_close(chosen.array().view(), Array::of<float>({2, 2}, {0, 2, 3, 0}).view(), 0);
  support::check_close(squared.array().view(), Array::of<float>({2, 2}, {6, 0, 0, 6}).view(), 0);
}

TEST_CASE("a value known at run time has its format, which is printed and checked") {
  Graph g;
  const Var a = sparse_input(g, "a", DType::f32, {6, 4}, {2, 1});
  const Var w = sparse_param<float, {.block = {4, 2}}, 6, 4>(g, "w");
  CHECK(sparse_format(a) == SparseFormat{.block = {2, 1}});
  CHECK(sparse_format(w) == SparseFormat{.block = {4, 2}, .capacity = 4});
  CHECK_FALSE(sparse_format(a + w).has_value());
  CHECK(to_text(g).view().find("float32[6,4] sparse 2x1 = block_sparse") != std::string::npos);
  using Csr = SparseValue<float, SparseFormat{}, 6, 4>;
  CHECK_THROWS_WITH(Csr{a}, "SparseValue: float32[6,4] sparse 2x1 is not sparse 1x1");
}

TEST_CASE("a declared sparse parameter gets its pattern at load") {
  Dice dice(4);
  Weights weights{{"expand", dice.thin(DType::f32, {6, 5, 1, 1}, 20)},
                  {"scale", dice.dense(DType::f32, {6, 1, 1})},
                  {"window", dice.dense(DType::f32, {6, 1, 3, 3})},
                  {"project", dice.thin(DType::f32, {3, 6, 1, 1}, 50)}};
  // A scale that comes at load is folded only on request.
  using Folded = Model<block<true>, {.rewrites = {.may_change_special_values = true}}>;
  static_assert(Folded::kernel_count == 2);
  Folded model(weights);
  const Array x = dice.dense(DType::f32, {1, 5, 6, 6});
  const auto check = [&] {
    Graph dense = block<false>;
    Graph sparse = block<true>;
    for (const auto& [name, value] : weights) dense.set_weight(name, value);
    for (const auto& [name, value] : sparse_weights(sparse, weights))
      sparse.set_weight(name, value);
    const Array expected = evaluate(dense, {x})[0];
    support::check_close(model(view<float, 1, 5, 6, 6>(x)).array().view(), expected.view());
    support::check_close(Session(sparse).run({x})[0].view(), expected.view());
  };
  check();
  weights["project"] = dice.dense(DType::f32, {3, 6, 1, 1});
  model.set_weights({{"project", weights["project"]}});
  check();

  CHECK_THROWS_WITH(model.set_weights({{"expand", dice.dense(DType::f32, {6, 5, 1, 1})}}),
                    "weight 'expand': it has 10 blocks, but there is room for 7");
  CHECK_THROWS_WITH(model.set_weights({{"expand", dice.dense(DType::f32, {6, 4, 1, 1})}}),
                    "weight 'expand': it is [6,4,1,1], but the model needs [6,5,1,1]");
  check();
}

TEST_CASE("a constant pattern takes its values from the graph") {
  // The matrix is {{2, 3}, {0, 0}, {0, 1 + 4}}.
  const auto [product, transposed] = Model<jacobian_product>()(
      Tensor<double, 4>{1, 2, 3, 4}, Tensor<double, 2>{10, 100}, Tensor<double, 3>{1, 10, 100});
  support::check_close(product.array().view(), Array::of<double>({3}, {320, 0, 500}).view(), 0);
  support::check_close(transposed.array().view(), Array::of<double>({2}, {2, 503}).view(), 0);
  static_assert(Model<jacobian_product>::flops == 2 * (4 + 4));
}

TEST_CASE("a declared model takes a sparse input with room to spare") {
  const SparseArray a =
      SparseArray::from_dense(Array::of<float>({3, 2}, {1, 0, 0, 2, 3, 0})).with_capacity(4);
  const auto y =
      Model<stencil_of_product>()(view<float, 4, 1, 1>(a.values), view<int, 4>(a.columns),
                                  view<int, 4>(a.row_starts), Tensor<float, 2>{10, 100});
  // The input's product is {10, 200, 30}.
  support::check_close(y.array().view(), Array::of<float>({2}, {0, 400}).view(), 0);
}
