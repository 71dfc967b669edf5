#include <support/arrays.hpp>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

template <class T, Index... Extents>
void check_equal(const auto& expression, const Tensor<T, Extents...>& expected) {
  const Tensor<T, Extents...> actual = expression;
  support::check_close(actual.array().view(), expected.array().view());
}

} // namespace

TEST_CASE("broadcasting, comparisons, where and casts") {
  const Tensor<float, 2, 1> column{1, 4};
  const Tensor<float, 3> row{1, 2, 5};
  check_equal(where(column >= row, column - row, -1) * 2,
              Tensor<float, 2, 3>{{0, -2, -2}, {6, 4, -2}});
  check_equal(cast<int>(row * 1.5) % 4 + cast<int>(row != 2), Tensor<int, 3>{2, 3, 4});
  check_equal(leaky_relu(row - 2, 0.5) + hard_sigmoid(row + 2) + elu(row),
              Tensor<float, 3>{1.5, 3, 9});
}

TEST_CASE("products, with vectors and batches") {
  const Tensor<double, 2, 2> m{{1, 2}, {3, 4}};
  const Tensor<double, 2> v{1, -1};
  check_equal(relu(matmul(m, m) + 12 * v), Tensor<double, 2, 2>{{19, 0}, {27, 10}});
  check_equal(matmul(v, m) + matmul(m, v) + matmul(v, v), Tensor<double, 2>{-1, -1});
  const Tensor<int, 2, 1, 2> batch{1, 2, 3, 4};
  check_equal(linear(batch, cast<int>(m)), Tensor<int, 2, 1, 2>{5, 11, 11, 25});
}

TEST_CASE("reductions and rearrangements") {
  const Tensor<float, 2, 3> a{{1, 9, 2}, {8, 3, 4}};
  check_equal(a - mean<1>(a, keep_axes), Tensor<float, 2, 3>{{-3, 5, -2}, {3, -2, -1}});
  check_equal(argmax(a), Tensor<Index, 2>{1, 0});
  check_equal(concat<0>(prod<0>(a), squeeze<1>(slice<1, 2>(a))), Tensor<float, 5>{8, 27, 8, 2, 4});
  check_equal(pad<{.before = 1, .mode = PadMode::reflect}>(gather(a, Tensor<int, 1>{-1})),
              Tensor<float, 1, 4>{3, 8, 3, 4});
}

TEST_CASE("layers") {
  const Tensor<float, 1, 1, 5> x{1, 2, 3, 4, 5};
  const Tensor<float, 1, 1, 2> w{1, 10};
  check_equal(conv<{.stride = 2, .pad = 1, .dilation = 2}>(x, w, Tensor<float, 1>{0.5}),
              Tensor<float, 1, 1, 3>{20.5, 42.5, 4.5});
  check_equal(max_pool<{.rounds_up = true}>(x), Tensor<float, 1, 1, 3>{2, 4, 5});
  check_equal(softmax(log(x)), Tensor<float, 1, 1, 5>(x / 15));
  const Tensor<float, 2> pair{1, 3};
  check_equal(layer_norm<{.epsilon = 0}>(pair, pair, pair), Tensor<float, 2>{0, 6});
}
