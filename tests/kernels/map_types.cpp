// What the map kernel's functions and casts mean for each element type.
#include <array>
#include <bit>

#include <doctest/doctest.h>

#include <tenon/kernels/map/map.hpp>

#include "strided.hpp"

using namespace strided;

namespace {

template <class T> bool same_bits(T a, T b) {
  using Bytes = std::array<std::byte, sizeof(T)>;
  return std::bit_cast<Bytes>(a) == std::bit_cast<Bytes>(b);
}

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr Index count = 71;

Status run(const MapProgram& program, const void* a, const void* b, void* result, Index size) {
  const Vec<Ints> strides = Vec<Ints>::filled(program.inputs, Ints{1});
  const MapSpec spec = map_spec(program, {size}, strides, {1});
  const void* inputs[] = {a, b};
  return map(Given{spec}, inputs, result, {});
}

/// `function` of `a` and `b`, which must be the same in every lane and in the tail.
template <class Result, class A, class B = A> Result result_of(Function function, A a, B b = {}) {
  MapProgram program;
  const int first = program.input(dtype_of<A>);
  program.finish(program.apply(function, first, program.input(dtype_of<B>)));
  REQUIRE(program.output_type == dtype_of<Result>);
  A as[count];
  B bs[count];
  Result results[count];
  std::fill_n(as, count, a);
  std::fill_n(bs, count, b);
  REQUIRE(run(program, as, bs, results, count) == Status::ok);
  for (const Result result : results) CHECK(same_bits(result, results[0]));
  return results[0];
}

template <class T, class B = T> T of(Function function, T a, std::type_identity_t<B> b = {}) {
  return result_of<T>(function, a, b);
}

/// Compares casts of awkward values with `convert`.
template <class To, class From> bool casts_agree() {
  const double numbers[] = {0,    -0.0, 1,     -1,     0.5,         -0.9,   2.5,  127,
                            128,  -129, 255.9, 256,    32768,       65504,  7e4,  1e-6,
                            3e9,  -3e9, 5e9,   1e19,   -1e19,       0x1p31, 1e30, inf,
                            -inf, 2049, 1e-8,  0x1p63, not_a_number};
  constexpr Index size = std::ssize(numbers);
  From from[size];
  To to[size];
  for (Index i = 0; i < size; ++i) from[i] = convert<From>(numbers[i]);
  MapProgram program;
  program.finish(program.cast(program.input(dtype_of<From>), dtype_of<To>));
  bool agree = run(program, from, nullptr, to, size) == Status::ok;
  for (Index i = 0; i < size; ++i) {
    const To expected = convert<To>(from[i]);
    agree = agree && same_bits(expected, to[i]);
  }
  return agree;
}

} // namespace

TEST_CASE("every cast means convert") {
  for (int pair = 0; pair < dtype_count * dtype_count; ++pair) {
    CAPTURE(pair);
    CHECK(visit_dtype(static_cast<DType>(pair / dtype_count), [pair]<class To>(To) {
      return visit_dtype(static_cast<DType>(pair % dtype_count),
                         []<class From>(From) { return casts_agree<To, From>(); });
    }));
  }
}

TEST_CASE_TEMPLATE("signed integers", T, std::int8_t, std::int16_t, std::int32_t, std::int64_t) {
  using F = Function;
  constexpr T low = std::numeric_limits<T>::min();
  constexpr T high = std::numeric_limits<T>::max();
  CHECK(of<T>(F::add, high, 1) == low);
  CHECK(of<T>(F::mul, high, 2) == -2);
  CHECK(of<T>(F::neg, low) == low);
  CHECK(of<T>(F::abs, -5) == 5);
  CHECK(of<T>(F::sign, -5) == -1);
  CHECK(of<T>(F::sign, 5) == 1);
  CHECK(of<T>(F::relu, -5) == 0);
  CHECK(of<T>(F::div, -7, 2) == -3);
  CHECK(of<T>(F::div, low, -1) == low);
  CHECK(of<T>(F::mod, -7, 3) == 2);
  CHECK(of<T>(F::mod, low, -1) == 0);
  CHECK(of<T>(F::fmod, -7, 3) == -1);
  CHECK(of<T>(F::pow, -3, 3) == -27);
  CHECK(of<T>(F::pow, 2, -1) == 0);
  CHECK(of<T>(F::pow, -1, -3) == -1);
  CHECK(of<T, float>(F::pow, 9, 0.5F) == 3);
  CHECK(of<T>(F::min, -7, 3) == -7);
  CHECK(of<T>(F::shift_right, -8, 1) == -4);
  CHECK(of<T>(F::shift_left, 1, 64) == 0);
  CHECK(of<T>(F::sqrt, 50) == 7);
  CHECK(of<T>(F::floor, high) == high);
  CHECK(result_of<bool, T, T>(F::less, -1, 1));
}

TEST_CASE_TEMPLATE("unsigned integers", T, std::uint8_t, std::uint32_t, std::uint64_t) {
  using F = Function;
  constexpr T high = std::numeric_limits<T>::max();
  CHECK(of<T>(F::sub, 0, 1) == high);
  CHECK(of<T>(F::max, high, 1) == high);
  CHECK(of<T>(F::div, high, high) == 1);
  CHECK(of<T>(F::bit_not, 0) == high);
  CHECK(of<T>(F::shift_right, high, 1) == high / 2);
  CHECK(of<T>(F::shift_right, high, 8 * sizeof(T)) == 0);
  CHECK_FALSE(result_of<bool, T, T>(F::less_equal, high, 1));
}

TEST_CASE("bools, and floats of each width") {
  using F = Function;
  CHECK(of(F::bit_not, false));
  CHECK_FALSE(of(F::bit_xor, true, true));
  CHECK(of(F::max, false, true));
  CHECK(of(F::less, false, true));
  CHECK(of(F::mod, -7.5F, 2.0F) == 0.5F);
  CHECK(of(F::fmod, -7.5, 2.0) == -1.5);
  CHECK(of<float, std::int64_t>(F::pow, -2.0F, 3) == -8);
  CHECK(std::isnan(of(F::max, 1.0, not_a_number)));
  CHECK(std::isnan(of(F::min, not_a_number, 1.0)));
  CHECK(result_of<bool>(F::is_inf, -inf));
  CHECK(result_of<bool>(F::is_nan, convert<Float16>(not_a_number)));
  CHECK(convert<float>(of(F::add, Float16(2048), Float16(1))) == 2048);
  CHECK(convert<float>(of(F::add, BFloat16(256), BFloat16(3))) == 260);
}

TEST_CASE("an integer division by zero is reported") {
  constexpr auto make = [] {
    MapProgram program;
    const int dividend = program.input(DType::i32);
    program.finish(program.apply(Function::div, dividend, program.input(DType::i32)));
    return map_spec(program, {3}, {Ints{1}, Ints{1}}, {1});
  };
  const MapSpec spec = make();
  const std::int32_t dividends[] = {6, 6, 6};
  std::int32_t divisors[] = {1, 2, 3};
  std::int32_t quotients[3];
  const void* inputs[] = {dividends, divisors};
  CHECK(map(Fixed<make>{}, inputs, quotients, {}) == Status::ok);
  CHECK(quotients[2] == 2);
  divisors[2] = 0;
  CHECK(map(Fixed<make>{}, inputs, quotients, {}) == Status::division_by_zero);
  CHECK(map(Given{spec}, inputs, quotients, {}) == Status::division_by_zero);
}
