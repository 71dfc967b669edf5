// Small graphs on seeded operands of any layout, run by a session and by the reference evaluator.
#pragma once

#include <algorithm>
#include <string>

#include <support/arrays.hpp>
#include <support/dice.hpp>

#include <tenon/runtime.hpp>

namespace support {

using namespace tenon;

class Trial {
public:
  explicit Trial(unsigned seed) : random_(seed) {}

  Index between(Index low, Index high) { return random_.between(low, high); }

  Ints shape(Index rank, Index low, Index high) { return random_.numbers(rank, low, high); }

  /// A weight or an input, stored with its axes in any order. Integers are from 0 to 3.
  Var operand(IntSpan shape, DType dtype = DType::f32) {
    Ints order = detail::iota(0, shape.size());
    if (between(0, 1) == 0) std::shuffle(order.begin(), order.end(), random_.engine);
    Ints stored = shape;
    for (Index axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
    const Array array = random_array(dtype, stored, static_cast<unsigned>(random_.engine()));
    const std::string name = "x" + std::to_string(graph_.size());
    if (!inputs_.empty() && between(0, 1) == 0) return transpose(graph_.param(name, array), order);
    inputs_.push_back(array);
    return transpose(graph_.input(name, dtype, stored), order);
  }

  /// Also checks that `kernel` ran, and no reference loop.
  void check(Span<Var> results, const char* kernel, double tolerance = 2e-5) {
    for (Index i = 0; i < results.size(); ++i) graph_.output("y" + std::to_string(i), results[i]);
    Profile profile;
    const Vec<Array> actual = Session(graph_).run(inputs_, {}, &profile);
    const Vec<Array> expected = evaluate(graph_, inputs_);
    for (Index i = 0; i < results.size(); ++i)
      check_close(actual[i].view(), expected[i].view(), tolerance);
    std::string kernels;
    for (const ProfileEvent& event : profile) kernels += event.kernel + " ";
    CHECK(kernels.find(kernel) != std::string::npos);
    CHECK(kernels.find("reference") == std::string::npos);
  }

private:
  Dice random_;
  Graph graph_;
  Vec<Array> inputs_;
};

template <class Body> void for_each_trial(unsigned count, const Body& body) {
  for (unsigned seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    body(trial);
  }
}

} // namespace support
