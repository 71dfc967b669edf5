// The copy kernel, against plain loops.
#include <doctest/doctest.h>

#include <tenon/kernels/movement/copy.hpp>

#include "strided.hpp"

using namespace strided;

TEST_CASE_TEMPLATE("copies between random strides", T, std::uint8_t, std::int16_t, float, double) {
  Random random(4);
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    const Ints shape = random_shape(random, random.between(0, 4), 20000);
    Operand<T> from = random_operand<T>(random, shape, round % 4 == 0 ? random.engine() : 0);
    Operand<T> to = random_operand<T>(random, shape);
    Operand<T> expected = to;
    for_each_position(shape, [&](IntSpan i) { expected.at(i) = from.at(i); });
    const CopySpec spec = copy_spec(sizeof(T), shape, from.strides, to.strides);
    copy(Given{spec}, from.data(), to.data(), PretendWorkers());
    CHECK((to.memory == expected.memory));
  }
}

TEST_CASE("a fixed copy transposes") {
  Random random(5);
  const Ints shape{2, 19, 70};
  Operand<float> from = make_operand<float>(random, shape, {1, 2, 0}, 0, false);
  Operand<float> to = dense_operand<float>(random, shape);
  constexpr auto make = [] { return copy_spec(4, {2, 19, 70}, {1330, 1, 19}, {1330, 70, 1}); };
  copy(Fixed<make>{}, from.data(), to.data(), {});
  for_each_position(shape, [&](IntSpan i) { CHECK(to.at(i) == from.at(i)); });
}

TEST_CASE_TEMPLATE("pairs are parted and joined", T, std::uint8_t, std::int16_t, float, double) {
  Random random(6);
  for (const Index count : {3, 8, 33, 64, 131, 5000}) {
    CAPTURE(count);
    const Ints shape{count, 2};
    for (const bool parts : {true, false}) {
      Operand<T> pairs = dense_operand<T>(random, shape);
      Operand<T> planes = make_operand<T>(random, shape, {1, 0}, 0, false);
      Operand<T>& from = parts ? pairs : planes;
      Operand<T>& to = parts ? planes : pairs;
      Operand<T> expected = to;
      for_each_position(shape, [&](IntSpan i) { expected.at(i) = from.at(i); });
      const CopySpec spec = copy_spec(sizeof(T), shape, from.strides, to.strides);
      copy(Given{spec}, from.data(), to.data(), PretendWorkers());
      CHECK((to.memory == expected.memory));
    }
  }
}
