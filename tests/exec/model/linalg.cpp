// Linear algebra and NumPy's vocabulary in their typed forms, with the kernels for fixed sizes.
#include <support/arrays.hpp>

#include <tenon/eval/evaluate.hpp>
#include <tenon/tenon.hpp>

#include "counting.hpp"

using namespace tenon;

namespace {

void check_values(const auto& expression, std::initializer_list<double> expected) {
  const auto actual = eval(expression);
  REQUIRE(actual.size == std::ssize(expected));
  for (Index i = 0; i < actual.size; ++i)
    CHECK(static_cast<double>(actual.data()[i]) == doctest::Approx(expected.begin()[i]));
}

template <class T, Index N> [[gnu::noinline]] Tensor<T, N, N> inverted(const Tensor<T, N, N>& a) {
  return inverse(a);
}

/// Each side has a method of its own, which must hand hard matrices on to elimination.
template <class T, Index N> void check_inverses() {
  Graph graph;
  graph.output("y", inverse(graph.input("a", dtype_of<T>, {N, N})));
  Tensor<T, N, N> a;
  const auto check = [&](double tolerance) {
    support::check_close(inverted(a).array().view(), evaluate(graph, {a.array()})[0].view(),
                         tolerance * std::numeric_limits<T>::epsilon());
  };
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Array random = support::random_array(dtype_of<T>, {N, N}, seed);
    const auto fill = [&](double offset, double scale) {
      for (Index i = 0; i < N * N; ++i)
        a.data()[i] = static_cast<T>(offset + random.get<double>(i) * scale);
    };
    for (const double exponent : {0.0, -0.8, -0.5, -0.2, 0.2, 0.5, 0.8}) {
      fill(0, std::pow(std::numeric_limits<T>::max(), exponent));
      check(1e3);
    }
    fill(1, 1e-3); // nearly of rank 1
    check(1e6);
    fill(0, 0.3);
    for (Index j = 0; j < N; ++j) a(N - 1, j) = a(0, j);
    for (const T element : inverted(a)) CHECK(std::isnan(element));
  }
}

constexpr auto factors = graph([](Graph& g) {
  const auto a = input<double, 2, 2>(g, "a");
  const auto b = constant<double, 2>(g, {2, -3});
  return stack(solve(a, b), cholesky_solve(cholesky(a), b), lstsq(a, b), eigh(a).values) * det(a);
});

} // namespace

TEST_CASE("small inverses are right at any scale, and NaN for two equal rows") {
  check_inverses<float, 2>();
  check_inverses<float, 3>();
  check_inverses<float, 4>();
  check_inverses<double, 3>();
  check_inverses<double, 5>();
}

TEST_CASE("a model factorises without allocating, and gives NaN where it cannot") {
  Model<factors> model;
  Tensor<double, 2, 2> a{{5, 2}, {2, 2}};
  Tensor<double, 4, 2> y;
  const long before = support::allocations_and_locks();
  model(a, y);
  CHECK(support::allocations_and_locks() == before);
  check_values(y, {10, -19, 10, -19, 10, -19, 6, 36});
  a(1, 1) = -1;
  model(a, y);
  CHECK(y(0, 0) == doctest::Approx(4));
  CHECK(std::isnan(y(1, 0)));
}

TEST_CASE("the vocabulary on tensors") {
  const Tensor<float, 2, 3> a{{3, 1, 2}, {6, 5, 4}};
  const auto [left, right] = split<1, 1, 2>(a.view());
  static_assert(
      std::is_same_v<decltype(right), const View<const float, Shape<2, 2>, Strides<3, 1>>>);
  check_values(einsum<"ij,ik->kj">(left, right), {33, 30});
  check_values(roll<1>(flip<0>(sort(a))), {6, 4, 5, 3, 1, 2});
  check_values(eye<float, 2, 3>() + arange<float, 4, 1, -1>() * linspace<float, 3>(0, 1),
               {1, 1.5, 2, 0, 2.5, 2});
  check_values(one_hot<3>(Tensor<int, 3>{1, -1, 3}), {0, 1, 0, 0, 0, 1, 0, 0, 0});
  check_values(apply_op<ops::transpose, list_of<1, 0>>(a), {3, 6, 1, 5, 2, 4});
}

TEST_CASE("a fill value and the arrays of a sparse tensor may be operands") {
  const Tensor<float, 2> x{5, 2};
  check_values(pad_with<2, -1>(x, amin(x)), {2, 2, 5});
  const Tensor<std::int32_t, 2> columns{1, 0};
  const Tensor<std::int32_t, 3> row_starts{0, 1, 2};
  check_values(block_sparse<2, 2>(reshape<2, 1, 1>(x), columns, row_starts), {0, 5, 2, 0});
}
