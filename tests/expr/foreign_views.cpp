// Each library's tests run where it is installed.
#include <array>

#include <doctest/doctest.h>

#include <tenon/expr/foreign_views.hpp>

using namespace tenon;

#if __has_include(<eigen3/Eigen/Core>)
#include <eigen3/Eigen/Core>

TEST_CASE("a view of an Eigen matrix shares its elements, in either order") {
  Eigen::Matrix<float, 2, 3> by_columns{{1, 2, 3}, {4, 5, 6}};
  CHECK(view_of<2, 3>(by_columns)(0, 2) == 3);
  view_of<2, 3>(by_columns)(1, 0) = 40;
  CHECK(by_columns(1, 0) == 40);

  const Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_rows = by_columns;
  CHECK(view_of<2, 3>(by_rows)(1, 1) == 5);
  CHECK(view_of<3>(by_rows.row(1))(2) == 6);
  CHECK(view_of<2, 2>(by_rows.rightCols(2), Strides<3, 1>{})(1, 0) == 5);
  CHECK_THROWS_WITH((view_of<3, 2>(by_rows)), "view: the shape is [2,3], not [3,2]");
  CHECK_THROWS_WITH((view_of<2>(by_rows.col(0))),
                    doctest::Contains("the strides are [3], not [1]"));
}
#else
TEST_CASE("a view of Eigen") { MESSAGE("skipped: Eigen is not available"); }
#endif

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>

TEST_CASE("a view of a DLPack tensor honours its offset and strides, and checks its type") {
  std::array<float, 7> elements{0, 1, 2, 3, 4, 5, 6};
  std::array<Index, 2> shape{2, 3};
  DLTensor tensor{elements.data(), {kDLCPU, 0},  2, {kDLFloat, 32, 1}, shape.data(),
                  nullptr,         sizeof(float)};
  CHECK(view_of<float, 2, 3>(tensor)(1, 0) == 4);
  CHECK_THROWS_WITH((view_of<int, 2, 3>(tensor)), "view: the DLPack tensor does not hold int32");

  std::array<Index, 2> strides{1, 2};
  tensor.strides = strides.data();
  CHECK(view_of<float, 2, 3>(tensor, Strides<1, 2>{})(1, 0) == 2);
  CHECK_THROWS_AS((view_of<float, 2, 3>(tensor)), Error);

  tensor.device.device_type = kDLCUDA;
  CHECK_THROWS_WITH((view_of<float, 2, 3>(tensor)), doctest::Contains("processor's memory"));
}
#else
TEST_CASE("a view of DLPack") { MESSAGE("skipped: DLPack is not available"); }
#endif

#if __has_include(<mdspan>) && __cplusplus > 202002L
#include <mdspan>

TEST_CASE("a view of an mdspan") {
  std::array<float, 6> elements{0, 1, 2, 3, 4, 5};
  CHECK(view_of<2, 3>(std::mdspan(elements.data(), 2, 3))(1, 0) == 3);
  const std::mdspan<float, std::extents<int, 2, 3>, std::layout_left> columns(elements.data());
  CHECK(view_of<2, 3>(columns, Strides<1, 2>{})(1, 0) == 1);
  CHECK_THROWS_AS((view_of<2, 3>(columns)), Error);
}
#else
TEST_CASE("a view of std::mdspan") { MESSAGE("skipped: std::mdspan is not available"); }
#endif
