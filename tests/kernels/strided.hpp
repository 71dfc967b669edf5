// Random strided operands, and a thread runner that only pretends, for the kernels' tests.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include <support/dice.hpp>
#include <tenon/core/extents.hpp>
#include <tenon/core/workers.hpp>

namespace strided {

using namespace tenon;
using namespace tenon::detail;
using Random = support::Dice;

/// Mostly short extents, some of them around a multiple of the vector width.
inline Ints random_shape(Random& random, Index rank, Index most = 30000) {
  const Index extents[] = {1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64, 70, 129, 600, 1100, 9001};
  Ints shape;
  while (shape.size() < rank) {
    const Index extent = extents[random.between(0, std::ssize(extents) - 1)];
    if (product(shape) * extent <= most) shape.push_back(extent);
  }
  return shape;
}

template <class T> struct Operand {
  Ints strides;
  Index offset = 0;
  std::vector<T> memory;

  T* data() { return memory.data() + offset; }
  T& at(IntSpan position) {
    Index element = offset;
    for (Index i = 0; i < strides.size(); ++i) element += position[i] * strides[i];
    return memory.at(static_cast<std::size_t>(element));
  }
};

/// Small whole numbers, laid out densely in the given order of axes, with stride 0 where `skipped`.
template <class T>
Operand<T> make_operand(Random& random, IntSpan shape, IntSpan order, unsigned skipped,
                        bool is_odd) {
  Operand<T> operand{Ints::filled(shape.size(), 0), 0, {}};
  Index size = 1;
  for (const Index axis : order) {
    if ((skipped >> axis & 1U) != 0) continue;
    if (is_odd && random.between(0, 5) == 0) size *= 2;
    const bool is_reversed = is_odd && random.between(0, 7) == 0;
    operand.strides[axis] = is_reversed ? -size : size;
    if (is_reversed) operand.offset += size * (shape[axis] - 1);
    size *= shape[axis];
  }
  operand.memory.resize(static_cast<std::size_t>(size));
  for (T& element : operand.memory) element = convert<T>(random.between(-9, 9));
  return operand;
}

template <class T> Operand<T> dense_operand(Random& random, IntSpan shape, unsigned skipped = 0) {
  Ints order;
  for (Index axis = shape.size() - 1; axis >= 0; --axis) order.push_back(axis);
  return make_operand<T>(random, shape, order, skipped, false);
}

/// Half the time dense; otherwise transposed, and perhaps sliced or reversed.
template <class T> Operand<T> random_operand(Random& random, IntSpan shape, unsigned skipped = 0) {
  if (random.between(0, 1) == 0) return dense_operand<T>(random, shape, skipped);
  Ints order = Ints::filled(shape.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random.engine);
  return make_operand<T>(random, shape, order, skipped, true);
}

template <class Body> void for_each_position(IntSpan shape, const Body& body) {
  Ints position = Ints::filled(shape.size(), 0);
  for (Index left = product(shape); left > 0; --left) {
    body(position.span());
    for (Index axis = shape.size() - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis)
      position[axis] = 0;
  }
}

/// Three workers that take turns, last task first.
class PretendWorkers : public Workers {
public:
  explicit PretendWorkers(Index scratch_bytes = 0)
      : memory_(static_cast<std::size_t>(3 * ceil_div(scratch_bytes, 64))) {
    pretender_.threads = 3;
    pretender_.run = [](TaskRunner&, Index count, TaskRunner::Task task, const void* closure) {
      while (count-- > 0) task(closure, count, static_cast<int>(count % 3));
    };
    runner = &pretender_;
    scratch = reinterpret_cast<std::byte*>(memory_.data());
    scratch_stride = round_up(scratch_bytes, 64);
  }

private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  TaskRunner pretender_;
  std::vector<Line> memory_;
};

template <auto Make> struct Fixed {
  static constexpr auto value = Make();
};

} // namespace strided
