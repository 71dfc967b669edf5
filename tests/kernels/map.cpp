// The map kernel's walks, against plain loops.
#include <doctest/doctest.h>

#include <tenon/kernels/map/map.hpp>

#include "strided.hpp"

using namespace strided;

namespace {

/// `a < b ? a * 2 : b + c`, with `c` a byte.
constexpr MapProgram mixed_program() {
  MapProgram p;
  const int a = p.input(DType::f32);
  const int b = p.input(DType::f32);
  const int c = p.cast(p.input(DType::i8), DType::f32);
  const int doubled = p.apply(Function::mul, a, p.constant(DType::f32, 2));
  p.finish(p.apply(Function::where, p.apply(Function::less, a, b), doubled,
                   p.apply(Function::add, b, c)));
  return p;
}

constexpr MapProgram summed(MapProgram program) {
  program.finish(program.result, Reduction::sum);
  return program;
}

struct Operands {
  Ints shape;
  Operand<float> a;
  Operand<float> b;
  Operand<std::int8_t> c;
  Operand<float> y;
};

void check_result(Operands& x, bool reduces, Operand<float> before, Status status) {
  if (reduces) for_each_position(x.shape, [&](IntSpan i) { before.at(i) = 0; });
  for_each_position(x.shape, [&](IntSpan i) {
    const float value =
        x.a.at(i) < x.b.at(i) ? x.a.at(i) * 2 : x.b.at(i) + static_cast<float>(x.c.at(i));
    before.at(i) = reduces ? before.at(i) + value : value;
  });
  CHECK(status == Status::ok);
  CHECK((x.y.memory == before.memory));
}

template <class Holder> void check_mixed(Holder holder, Operands& x) {
  const Operand<float> before = x.y;
  const void* inputs[] = {x.a.data(), x.b.data(), x.c.data()};
  const Status status = map(holder, inputs, x.y.data(), PretendWorkers());
  check_result(x, holder.value.program.reduces || x.y.strides.contains(0), before, status);
}

struct Strides {
  Index row;
  Index col;
};

template <class T> Operand<T> matrix(Random& random, IntSpan shape, Strides strides) {
  Operand<T> operand =
      dense_operand<T>(random, {(shape[0] - 1) * strides.row + (shape[1] - 1) * strides.col + 1});
  operand.strides = {strides.row, strides.col};
  return operand;
}

template <Index Rows, Index Cols, Strides A, Strides B, Strides Y> void check_fixed() {
  constexpr auto make = [] {
    const MapProgram program = Y.row * Y.col == 0 ? summed(mixed_program()) : mixed_program();
    return map_spec(program, {Rows, Cols}, {Ints{A.row, A.col}, Ints{B.row, B.col}, Ints{0, 0}},
                    {Y.row, Y.col});
  };
  Random random(Rows);
  const Ints shape{Rows, Cols};
  Operands x{shape, matrix<float>(random, shape, A), matrix<float>(random, shape, B),
             matrix<std::int8_t>(random, shape, {0, 0}), matrix<float>(random, shape, Y)};
  Operands again = x;
  check_mixed(Fixed<make>{}, x);

  const Operand<float> before = again.y;
  const void* inputs[] = {again.a.data(), again.b.data(), again.c.data()};
  const Status status = run_shared<SharedFormOf<Fixed<make>>>(FusedSpec<Fixed<make>>::value, inputs,
                                                              again.y.data(), PretendWorkers());
  check_result(again, again.y.strides.contains(0), before, status);
}

template <class T>
T reduce_all(Reduction reduction, const std::vector<T>& data, const Workers& workers = {}) {
  MapProgram program;
  program.finish(program.input(dtype_of<T>), reduction);
  const void* inputs[] = {data.data()};
  T result{};
  const MapSpec spec = map_spec(program, {std::ssize(data)}, {Ints{1}}, {0});
  CHECK(map(Given{spec}, inputs, &result, workers) == Status::ok);
  return result;
}

} // namespace

TEST_CASE("maps and sums over random shapes and strides") {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    CAPTURE(round);
    const Ints shape = random_shape(random, random.between(0, 4), round % 16 < 2 ? 100000 : 8000);
    const unsigned reduced = round % 2 == 0 ? 0 : random.engine();
    Operands x{shape, random_operand<float>(random, shape),
               random_operand<float>(random, shape, random.engine() & random.engine()),
               random_operand<std::int8_t>(random, shape, random.engine()),
               random_operand<float>(random, shape, reduced)};
    const MapSpec spec = map_spec(reduced == 0 ? mixed_program() : summed(mixed_program()), shape,
                                  {x.a.strides, x.b.strides, x.c.strides}, x.y.strides);
    REQUIRE(spec.fits);
    check_mixed(Given{spec}, x);
  }
}

TEST_CASE("fixed maps and sums") {
  check_fixed<4, 4, {4, 1}, {1, 4}, {4, 1}>();
  check_fixed<9, 21, {21, 1}, {1, 0}, {42, 2}>();
  check_fixed<700, 3, {3, 1}, {0, 1}, {3, 1}>();
  check_fixed<150, 130, {1, 150}, {0, 1}, {130, 1}>();
  check_fixed<13, 75, {75, 1}, {0, 1}, {1, 0}>();
  check_fixed<500, 75, {75, 1}, {1, 500}, {0, 1}>();
  check_fixed<300, 200, {200, 1}, {200, 1}, {0, 0}>();
}

TEST_CASE("a map may overwrite its input") {
  Random random(2);
  const Ints shape{40, 21};
  Operands x{shape,
             dense_operand<float>(random, shape),
             dense_operand<float>(random, shape, 1),
             dense_operand<std::int8_t>(random, shape),
             {}};
  x.y = x.a;
  const MapSpec spec =
      map_spec(mixed_program(), shape, {x.a.strides, x.b.strides, x.c.strides}, x.y.strides);
  const void* inputs[] = {x.y.data(), x.b.data(), x.c.data()};
  check_result(x, false, x.a, map(Given{spec}, inputs, x.y.data(), {}));
}

TEST_CASE("a spec says when it does not fit") {
  MapProgram program;
  program.finish(program.input(DType::f32));
  const Ints shape = Ints::filled(9, 2);
  Ints reversed = dense_strides(shape);
  std::reverse(reversed.begin(), reversed.end());
  CHECK(map_spec(program, shape, {dense_strides(shape)}, dense_strides(shape)).fits);
  CHECK_FALSE(map_spec(program, shape, {reversed}, dense_strides(shape)).fits);
  for (int i = 0; i < max_map_values; ++i) program.apply(Function::neg, i);
  CHECK_FALSE(program.fits());
}

TEST_CASE("long sums are accurate and do not depend on the threads") {
  std::vector<float> data(3'000'001);
  Random random(3);
  for (float& value : data) value = 1000 + static_cast<float>(random.engine() % 1000) / 1000;
  const double exact = std::accumulate(data.begin(), data.end(), 0.0);
  const float sum = reduce_all(Reduction::sum, data);
  CHECK(std::abs(sum - exact) < 2e-7 * exact);
  CHECK(sum == reduce_all(Reduction::sum, data, PretendWorkers()));
}

TEST_CASE_TEMPLATE("every reduction", T, float, double, std::int8_t, std::uint64_t) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> data(37, T{1});
  data[5] = 3;
  data[36] = 36;
  CHECK(reduce_all(Reduction::sum, data) == 74);
  CHECK(reduce_all(Reduction::mean, data) == 2);
  CHECK(reduce_all(Reduction::prod, data) == 108);
  CHECK(reduce_all(Reduction::min, data) == 1);
  CHECK(reduce_all(Reduction::max, data) == 36);
  CHECK(reduce_all<T>(Reduction::prod, {}) == 1);
  CHECK(reduce_all<T>(Reduction::min, {}) >= Limits::max());
  CHECK(reduce_all<T>(Reduction::max, {}) <= Limits::lowest());
  if constexpr (Limits::has_quiet_NaN) {
    data[20] = Limits::quiet_NaN();
    CHECK(std::isnan(reduce_all(Reduction::min, data)));
    CHECK(std::isnan(reduce_all(Reduction::max, data)));
    CHECK(std::isnan(reduce_all<T>(Reduction::mean, {})));
  }
}
