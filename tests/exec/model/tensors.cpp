#include <array>
#include <sstream>
#include <vector>

#include <doctest/doctest.h>

#include <tenon/tenon.hpp>

using namespace tenon;

namespace {

std::string text_of(const auto& x) {
  std::ostringstream stream;
  stream << x;
  return stream.str();
}

template <Index N> auto doubled_local(float value) {
  Tensor<float, N> local;
  local = value;
  const auto sum = local + Tensor<float, N>(local);
  return transpose(sum);
}

} // namespace

TEST_CASE("tensors print readably") {
  CHECK(text_of(Tensor<float, 2, 2>{{1, -2.5}, {30, 4}}) == "[[   1, -2.5],\n [  30,    4]]");
  CHECK(text_of(Tensor<bool, 2>{true, false}) == "[ true, false]");
  CHECK(text_of(Tensor<std::int8_t>{65}) == "65");
  CHECK(text_of(Tensor<int, 2000>{}) == "[0, 0, 0, ..., 0, 0, 0]");
  CHECK(text_of(Tensor<int, 0, 3>{}) == "[]");
}

TEST_CASE("views carry their strides in their type and write to the caller's memory") {
  std::array<int, 6> memory{0, 1, 2, 3, 4, 5};
  const auto matrix = view<2, 3>(memory);
  const auto turned = slice<0, -1, to_end, -2>(transpose(matrix));
  static_assert(std::is_same_v<decltype(turned), const View<int, Shape<2, 2>, Strides<-2, 3>>>);
  CHECK(text_of(turned) == "[[2, 5],\n [0, 3]]");
  turned *= 10;
  CHECK(memory == std::array{0, 1, 20, 30, 4, 50});
  static_assert(std::is_same_v<decltype(reshape<3, -1>(matrix)), View<int, Shape<3, 2>>>);
  CHECK(broadcast<4, 2, 3>(matrix)(3, 1, 2) == 50);
}

TEST_CASE("bad sizes and indices are errors") {
  std::vector<float> five(5);
  CHECK_THROWS_WITH((view<2, 3>(five)), "view: 5 elements do not fill the shape [2,3]");
  CHECK(view<2, 2>(std::span(five).last(4)).data() == &five[1]);
  Tensor<std::uint8_t, 2, 3> bytes;
  CHECK_THROWS_WITH(bytes(1, 3), "index [1,3] is outside the shape [2,3]");
  CHECK_THROWS_WITH((void)(bytes < 300), "the number 300 does not fit in uint8");
  CHECK_THROWS_WITH((Tensor<std::uint8_t, 2>{1, -1}), "the number -1 does not fit in uint8");
  CHECK_THROWS_WITH(bytes = bytes / bytes, "div: integer division by zero");
}

TEST_CASE("a returned expression keeps its tensors alive") {
  const auto small = doubled_local<3>(2);
  const auto large = doubled_local<5000>(3);
  (void)doubled_local<3>(7);
  (void)doubled_local<5000>(7);
  CHECK(item(sum(small)) == 12);
  CHECK(item(sum(large)) == 30000);
}

TEST_CASE("the destination may be an operand") {
  Tensor<double, 3, 3> a{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
  a.view() = transpose(a.view());
  CHECK(text_of(a) == "[[1, 4, 7],\n [2, 5, 8],\n [3, 6, 9]]");

  Tensor<int, 40, 40> large;
  for (int i = 0; i < 1600; ++i) large(i / 40, i % 40) = i;
  large = transpose(large);
  for (int i = 0; i < 1600; ++i) REQUIRE(large(i % 40, i / 40) == i);

  Tensor<float, 4096> y;
  y = 2;
  y = y / sum(y);
  CHECK(item(amin(y)) == 1.0F / 4096);
  CHECK(item(amax(y)) == 1.0F / 4096);

  Tensor<int, 200> counts;
  counts = 1;
  slice<0, 1>(counts.view()) += slice<0, 0, -1>(counts.view());
  CHECK(item(sum(counts)) == 1 + 2 * 199);
}

TEST_CASE("a 100 MB tensor is not on the stack") {
  Tensor<float, 25, 1000, 1000> huge;
  static_assert(sizeof huge <= 16);
  huge = huge + 1;
  Tensor moved = std::move(huge);
  CHECK(moved(24, 999, 999) == 1);
}

TEST_CASE_TEMPLATE("an expression has the values that its tensors had when it was made", X,
                   Tensor<float, 128>, Tensor<float, 129>) {
  X x;
  const float* const elements = x.data();
  const auto is_unmoved_by = [&](const auto& change) {
    const float before = elements[0];
    const auto expression = x + 1;
    change(expression);
    return elements[0] != before && X(expression)(0) == before + 1;
  };
  CHECK(is_unmoved_by([&](const auto&) { x(0) += 1; }));
  CHECK(is_unmoved_by([&](const auto&) { *x.begin() += 1; }));
  CHECK(is_unmoved_by([&](const auto&) { x = x + 1; }));
  CHECK(is_unmoved_by([&](const auto&) { x += 1; }));
  CHECK(is_unmoved_by([&](const auto&) { x = X(); }));
  CHECK(is_unmoved_by([&](const auto& expression) { x = expression; }));
  float* const earlier_pointer = x.data();
  CHECK(is_unmoved_by([&](const auto&) { *earlier_pointer += 1; }));
  const auto earlier_view = x.view();
  CHECK(is_unmoved_by([&](const auto&) { earlier_view(0) += 1; }));
  CHECK(x.data() == elements);
}

TEST_CASE_TEMPLATE("a write through an earlier reference reaches no expression that waits", X,
                   Tensor<float, 128>, Tensor<float, 129>) {
  X x;
  X y;
  float& first = x(0);
  // Each has a type of its own, so that one way of using it does not cover for another.
  auto assigned = x + 2 * x;
  auto viewed = x - 1;
  auto operand = x / 2;
  auto added = x * 3;
  auto summed = sum(x);
  const auto later = [captured = -x] { return eval(captured)(0); };
  const auto returned = [&] {
    auto waiting = relu(x);
    first = 8;
    return waiting;
  };
  CHECK((y = returned())(0) == 0);
  CHECK((y = assigned)(0) == 0);
  CHECK((y.view() = viewed)(0) == -1);
  CHECK(X(operand + x)(0) == 8);
  CHECK((y += added)(0) == -1);
  CHECK(item(summed) == 0);
  CHECK(later() == 0);
}

TEST_CASE("an expression that is only moved or forwarded keeps the values that it was made with") {
  // Each has a type of its own, so that no other use makes it safe.
  using X = Tensor<float, 130>;
  X x;
  X y;
  float* const first = x.data();
  auto assigned = x + 1;
  auto viewed = x - 1;
  auto added = x * 2;
  auto left = x / 2;
  auto right = -x;
  auto third = abs(x);
  auto summed = relu(x);
  auto joined = floor(x);
  auto evaluated = ceil(x);
  auto&& bound = round(x);
  *first = 8;
  CHECK((y = std::move(assigned))(0) == 1);
  CHECK((y.view() = std::move(viewed))(0) == -1);
  CHECK((y += std::move(added))(0) == -1);
  CHECK(X(std::move(left) + std::move(right))(0) == 0);
  CHECK(X(where(x < 0, x, std::move(third)))(0) == 0);
  CHECK(item(sum(std::move(summed))) == 0);
  CHECK(eval(concat<0>(x, std::move(joined)))(130) == 0);
  CHECK(eval(std::move(evaluated))(0) == 0);
  CHECK(X(std::forward<decltype(bound)>(bound) * x)(0) == 0);
}

TEST_CASE("an expression that runs in the statement that makes it copies no tensor") {
  Tensor<float, 129> x;
  x(0) = 3;
  const Tensor y = abs(x * x) - x;
  x += abs(x) * 2;
  CHECK(y(0) == 6);
  CHECK(item(amax(abs(x))) == 9);
  x.view() = where(x * x > abs(x), abs(x) * 2, -abs(x));
  CHECK(item(sum<0>(flip<0>(abs(x)))) == 18);
  CHECK(item(sum<0>(abs(x), keep_axes)) == 18);
  CHECK(!detail::is_ever_named<decltype(-abs(x))>);
  CHECK(!detail::is_ever_named<decltype(x * x)>);
  CHECK(!detail::is_ever_named<decltype(abs(x * x) - x)>);
  CHECK(!detail::is_ever_named<decltype(abs(x))>);
  CHECK(!detail::is_ever_named<decltype(abs(x) * 2)>);
  CHECK(!detail::is_ever_named<decltype(amax(abs(x)))>);
}

TEST_CASE("an eager product is finite if the whole of it is") {
  Tensor<double, 2, 34> x;
  for (Index i = 0; i < 34; ++i) {
    x(0, i) = i % 2 == 0 ? 0x1p600 : 0x1p-600;
    x(1, i) = i == 33 ? 0 : 0x1p600;
  }
  const Tensor rows = prod<1>(x);
  CHECK(rows(0) == 1);
  CHECK(rows(1) == 0);
  CHECK(item(prod(x)) == 0);
  CHECK(eval(prod<0>(x))(1) == 1);
}

TEST_CASE("min and max of two expressions are Tenon's, beside the standard library's") {
  using std::max;
  using std::min;
  const Tensor<float, 2> a{1, 4};
  const Tensor<float, 2> b{3, 2};
  CHECK(eval(max(a * 2, b * 2))(0) == 6);
  CHECK(eval(min(a * 2, b * 2))(1) == 4);
}
