// Gathers and scatters, against plain loops.
#include <doctest/doctest.h>

#include <tenon/kernels/movement/indexed.hpp>

#include "strided.hpp"

using namespace strided;

TEST_CASE("gathers and scatter-adds along an axis, over random strides") {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    CAPTURE(round);
    const Ints shape = random_shape(random, random.between(1, 3), round % 8 == 0 ? 30000 : 2000);
    const Index axis = random.between(0, shape.size() - 1);
    Ints data_shape = shape;
    const Index extent = data_shape[axis] = random.between(1, 9);
    auto data = random_operand<float>(random, data_shape);
    auto values = random_operand<float>(random, shape);
    auto indices = random_operand<Index>(random, shape, round % 2 == 0 ? ~(1U << axis) : 0);
    for (Index& index : indices.memory) index = random.between(-extent, extent - 1);
    Indexing indexing{
        shape, values.strides, indices.strides, data.strides, {{extent, data.strides[axis]}}};
    indexing.data_strides[axis] = 0;
    indexing.combine = Function::add;
    const IndexedSpec spec = indexed_spec(indexing, dense_strides(shape));

    auto gathered = values;
    auto scattered = data;
    for_each_position(shape, [&](IntSpan i) {
      Ints place = i;
      place[axis] = (indices.at(i) + extent) % extent;
      gathered.at(i) = data.at(place);
      scattered.at(place) += gathered.at(i);
    });
    CHECK(gather_values(Given{spec}, data.data(), indices.data(), values.data(),
                        PretendWorkers()) == Status::ok);
    CHECK((values.memory == gathered.memory));
    CHECK(scatter_values(Given{spec}, data.data(), indices.data(), values.data()) == Status::ok);
    CHECK((data.memory == scattered.memory));
  }
}

TEST_CASE("index tuples are checked against each axis") {
  constexpr auto make = [] {
    return indexed_spec({{2}, {1}, {2}, {0}, {{2, 3}, {3, 1}}, 1, DType::u8}, {1});
  };
  const std::uint8_t data[] = {10, 11, 12, 13, 14, 15};
  std::uint8_t values[2] = {};
  const auto gather = [&](Index row, Index col) {
    const Index tuples[] = {0, 1, row, col};
    return gather_values(Fixed<make>{}, data, tuples, values, {});
  };
  CHECK(gather(-1, 2) == Status::ok);
  CHECK(values[0] == 11);
  CHECK(values[1] == 15);
  CHECK(gather(0, 3) == Status::index_out_of_range);
  CHECK(gather(-3, 0) == Status::index_out_of_range);
  CHECK(gather(0, std::numeric_limits<Index>::min()) == Status::index_out_of_range);
}
