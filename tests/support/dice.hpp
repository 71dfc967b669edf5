// Seeded choices. The standard's distributions differ between libraries, so none is used.
#pragma once

#include <initializer_list>
#include <iterator>
#include <random>

#include <tenon/core/vec.hpp>

namespace support {

class Dice {
public:
  explicit Dice(unsigned seed) : engine(seed) {}

  std::mt19937 engine;

  /// Both ends are included. An empty range gives `low`.
  tenon::Index between(tenon::Index low, tenon::Index high) {
    if (high < low) return low;
    return low + static_cast<tenon::Index>(engine() % static_cast<unsigned>(high - low + 1));
  }

  bool one_in(tenon::Index count) { return between(1, count) == 1; }

  template <class T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  tenon::Ints numbers(tenon::Index count, tenon::Index low, tenon::Index high) {
    tenon::Ints list;
    for (tenon::Index i = 0; i < count; ++i) list.push_back(between(low, high));
    return list;
  }
};

} // namespace support
