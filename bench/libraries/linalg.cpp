// Eager linear algebra beside Eigen's, on matrices of fixed sizes.
#include <cstdio>
#include <random>

#include <Eigen/Dense>

#include <tenon/tenon.hpp>

#include "turns.hpp"

namespace {

using namespace turns;

/// The general matrix is random, so it needs row exchanges.
template <class T, int Side> void compare_all() {
  using Matrix = Eigen::Matrix<T, Side, Side>;
  std::mt19937 random(Side);
  const auto draw = [&] { return std::normal_distribution<T>()(random); };
  Matrix general = Matrix::NullaryExpr(draw);
  Matrix definite = general * general.transpose() + Matrix::Identity();
  Matrix matrix;
  Eigen::Vector<T, Side> right = decltype(right)::NullaryExpr(draw);
  Eigen::Vector<T, Side> vector;
  tenon::Tensor t_general = tenon::view_of<Side, Side>(general, tenon::Strides<1, Side>{});
  tenon::Tensor t_definite = tenon::view<Side, Side>(definite.data());
  tenon::Tensor t_right = tenon::view<Side>(right.data());
  tenon::Tensor<T, Side, Side> t_matrix;
  tenon::Tensor<T, Side> t_vector;
  escape(general, definite, matrix, right, vector, t_general, t_definite, t_right, t_matrix,
         t_vector);

  compare(
      "solve", Side, [&]() TENON_INLINE_LAMBDA { t_vector = solve(t_general, t_right); },
      [&]() TENON_INLINE_LAMBDA { vector = general.partialPivLu().solve(right); });
  compare(
      "inverse", Side, [&]() TENON_INLINE_LAMBDA { t_matrix = inverse(t_general); },
      [&]() TENON_INLINE_LAMBDA { matrix = general.inverse(); });
  compare(
      "cholesky", Side, [&]() TENON_INLINE_LAMBDA { t_matrix = cholesky(t_definite); },
      [&]() TENON_INLINE_LAMBDA { matrix = definite.llt().matrixL(); });
}

template <class T, int... Sides> void compare_sides(const char* type) {
  std::printf("%-12s %5s %12s %9s\n", type, "side", "tenon us", "Eigen");
  (compare_all<T, Sides>(), ...);
}

} // namespace

int main() {
  compare_sides<float, 2, 3, 4, 6, 8, 12, 16>("float");
  compare_sides<double, 2, 3, 4, 6, 8, 12, 16>("double");
}
