// A graph with the lifetimes of a training step.
#pragma once

#include <tenon/runtime.hpp>

namespace support {

inline constexpr tenon::Index there_and_back_side = 128;

/// The way there keeps `layers` square matrices, and the way back turns each into an output.
inline tenon::Graph there_and_back(int layers) {
  using namespace tenon;
  Graph graph;
  Vec<Var> kept{graph.input("x", DType::f32, {there_and_back_side, there_and_back_side})};
  for (int i = 0; i < layers; ++i) kept.push_back(log_softmax(transpose(kept.back()) * 1.25 + 4));
  Var back = kept.back();
  for (int i = layers - 1; i >= 0; --i) {
    back = log_softmax(tanh(back + 5) + kept[i]);
    graph.output(Text("y", i), back);
  }
  return graph;
}

} // namespace support
